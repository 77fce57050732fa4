"""The mean and variance of any family, by integrating or summing its density outward from the median."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from likely.families.distribution import Distribution
from likely.families.parts import Known
from likely.types import Numbers

_LANES = 256  # distributions handled at once
_POWERS = np.arange(3.0)[:, None, None]


def mean_and_variance(family: Distribution, params: Known) -> tuple[Numbers, Numbers]:
    """Infinite, or NaN, where they do not exist."""
    shape = np.broadcast(0.0, *params.values()).shape
    columns = {name: np.full(shape, value, np.float64).reshape(-1, 1) for name, value in params.items()}
    result = np.empty((2, math.prod(shape)))
    with np.errstate(all="ignore"):
        for first in range(0, result.shape[1], _LANES):
            lanes = result[:, first : first + _LANES]
            block = {name: column[first : first + _LANES] for name, column in columns.items()}
            quartiles = family.quantile(np.tile([0.25, 0.5, 0.75], (lanes.shape[1], 1)), **block)
            about_median = _summed if family.support.discrete else _integrated
            mass, offset, square = about_median(family, block, quartiles)
            lanes[0] = quartiles[:, 1] + offset / mass
            lanes[1] = np.where(np.isinf(square), math.inf, square / mass - (offset / mass) ** 2)
    return result[0].reshape(shape), result[1].reshape(shape)


def _integrated(family: Distribution, params: Known, quartiles: np.ndarray) -> np.ndarray:
    median, width = quartiles[:, 1:2], quartiles[:, 2:] - quartiles[:, :1]
    width = np.where(width > 0, width, 1.0)
    ends = family.ends(**params)
    on_atom = np.zeros((3, len(median)))
    if family.support.atom:
        log_mass = family.at("log_cdf", ends[0] + 0 * median, params)
        on_atom = (np.exp(log_mass) * (ends[0] - median) ** _POWERS)[:, :, 0]
    total = np.full_like(on_atom, np.nan)
    for step in 2.0 ** -np.arange(3, 10):
        coarser = total
        total = on_atom + sum(_one_side(family, params, median, width, end, step) for end in ends)
        if np.all((np.abs(total - coarser) <= 1e-9 * np.abs(total))[::2] | np.isinf(total[::2])):
            break
    return total


def _one_side(
    family: Distribution, params: Known, median: np.ndarray, width: np.ndarray, end: Numbers, step: float
) -> np.ndarray:
    """Moments 0, 1 and 2 about the median, between it and an end, by a double-exponential rule."""
    t = np.arange(-4.5, 6.25, step)
    u, span = np.sinh(t), end - median
    endless = np.isinf(span)
    u_bounded = u - np.log(np.maximum(np.abs(span) / width, 1.0))
    distance = np.where(endless, width * np.exp(u), np.abs(span) * special.expit(u_bounded))
    near_end = end - span * special.expit(-u_bounded)
    y = np.where(endless | (u_bounded < 0), median + np.sign(span) * distance, near_end)
    log_mass = family.at("log_density", y, params) + np.where(endless, 0.0, special.log_expit(-u_bounded))
    logs = np.where(log_mass < math.inf, log_mass, -math.inf) + (_POWERS + 1) * np.log(distance)
    sums = np.exp(logs) @ (step * np.cosh(t))
    diverges = endless[:, 0] & (logs[:, :, -1] > logs[:, :, -2] - 1e-6)
    return np.where(diverges, math.inf, sums) * np.sign(span[:, 0]) ** _POWERS[:, 0]


def _summed(family: Distribution, params: Known, quartiles: np.ndarray) -> np.ndarray:
    """Counts near the median one by one, and thousands away in widening strides."""
    median = quartiles[:, 1:2]
    lowest, highest = (end + 0 * median for end in family.ends(**params))
    reach = np.array([8.0, 32, 128, 512, 2.0**11, 2.0**13, 2.0**16, 2.0**20, 2.0**30, 2.0**60])
    probes = median + np.concatenate([-reach, reach]) * (quartiles[:, 2:] - quartiles[:, :1] + 1).max()
    weight = family.at("log_density", probes, params) + 3 * np.log(np.abs(probes - median))
    matters = (weight > -50).any(axis=0).reshape(2, -1).any(axis=0)
    needed = min(int(np.flatnonzero(matters).max(initial=-1)) + 1, len(reach) - 1)
    far = np.nanmax(np.abs(probes - median)[:, needed], initial=1.0)
    side = np.floor(2048 * np.sinh(np.arange(2048 * np.arcsinh(far / 2048) + 2) / 2048))
    y = np.clip(median + np.concatenate([-side[:0:-1], side]), lowest, highest)
    padded = np.concatenate([y[:, :1] - 1, y, y[:, -1:] + 1], axis=1)
    terms = np.exp(family.at("log_density", y, params)) * (y - median) ** _POWERS
    terms *= 0.5 * (padded[:, 2:] - padded[:, :-2])
    sums = terms.sum(axis=2)
    if matters[-1]:
        sums[np.abs(terms[:, :, -2]) > 0.999 * np.abs(terms[:, :, -2050])] = math.inf
    return sums
