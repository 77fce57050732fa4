"""Where to search an ARMA likelihood from.

Its competing maxima are a smaller model times a pair of factors, one in each part, that nearly cancel: a
narrow peak or notch in the spectrum. The periodogram shows where those would gain most (Whittle 1953). On a
long series, all starts are first followed to their maxima on the periodogram, and only the best are kept.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likely.families.parts import Known, Start
from likely.families.sample import Sample
from likely.models.arma.whittle import Whittle, powers
from likely.models.series.lags import lagged, regressed, stable_beside, within
from likely.optimize import Space, maximise

# How near to the unit circle a start's roots may be.
_AR_RADIUS, _MA_RADIUS = 0.998, 0.98
# The sizes of the inverse roots of a pair of factors, AR then MA: peaks, and notches.
_PEAKS, _NOTCHES = ((0.85, 0.6), (0.97, 0.9)), ((0.6, 0.9), (0.9, 0.98))
# Frequencies at which pairs are tried, how many of each shape are kept, and the periodogram's bands.
_FREQUENCIES, _KEPT, _BANDS = 96, 3, 512
# The least share of the series' variance that a start leaves to the innovations.
_LEAST_SHARE = 1e-10
# From this length, Whittle's likelihood tells which maxima are worth an exact search: those within reach of
# its best, give or take one for each break in the series. Maxima that are nearer in value are the same.
_LONG, _OUT_OF_REACH, _SAME_VALUE = 4000, 15.0, 1e-3
_PRECISION, _PASSES, _FIRST_STEP = 1e-3, 25, 0.25


class Polynomials(NamedTuple):
    """For each set, the coefficients after the leading 1 of both parts."""

    ar: np.ndarray
    ma: np.ndarray

    def times(self, other: Polynomials) -> Polynomials:
        return Polynomials(*map(_product, self, other))

    def whitening(self, z: np.ndarray) -> np.ndarray:
        """The inverse of their spectrum, (sets, frequencies), from the `powers` of those."""
        ar, ma = (1 + part @ z[: part.shape[1]] for part in self)
        return np.abs(ar / ma) ** 2


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    count, order = max(len(first), len(second)), second.shape[1]
    product = np.zeros((count, first.shape[1] + order))
    product[:, : first.shape[1]] = first
    product[:, :order] += second
    for lag in range(1, first.shape[1] + 1):
        product[:, lag : lag + order] += first[:, lag - 1, None] * second
    return product


class _Series:
    """`values` is (sets, steps), about their mean, and 0 in any gap."""

    def __init__(self, values: np.ndarray, longest_lag: int) -> None:
        self.values, length = values, values.shape[1]
        order = min(longest_lag + int(2 * np.log(length)), max(length // 3, 1))
        ar, self.innovations = regressed(values, lagged(values, order))
        bands = min(_BANDS, 1 << length.bit_length())
        size = 2 * bands << max(length // (2 * bands), 0).bit_length()
        self.z = powers(
            (np.arange(bands) + 0.5 - bands / size) * np.pi / bands, max(order, 2 * longest_lag, 2)
        )
        # That of the residuals, coloured again: a strong peak of the series' own would leak into all bands.
        power = np.abs(np.fft.rfft(self.innovations, size)[:, :-1]) ** 2
        colour = Polynomials(np.zeros((1, 0)), -ar).whitening(self.z)
        self.periodogram = power.reshape(len(values), bands, -1).mean(axis=2) * colour

    def fitted(self, p: int, q: int) -> Polynomials:
        """By regression on past values and the residuals of a long autoregression (Hannan and Rissanen)."""
        columns = np.concatenate([lagged(self.values, p), lagged(self.innovations, q)], axis=1)
        ar, ma = np.split(regressed(self.values, columns)[0], [p], axis=1)
        return Polynomials(within(-ar, _AR_RADIUS), within(ma, _MA_RADIUS))

    def residual_power(self, model: Polynomials) -> np.ndarray:
        return self.periodogram * model.whitening(self.z)

    def with_complex_pairs(self, smaller: Polynomials) -> Iterator[Polynomials]:
        power, angles = self.residual_power(smaller), (np.arange(_FREQUENCIES) + 0.5) * np.pi / _FREQUENCIES
        for sizes in _PEAKS + _NOTCHES:
            pairs = Polynomials(
                *(np.c_[-2 * size * np.cos(angles), np.full(len(angles), size**2)] for size in sizes)
            )
            left = power @ pairs.whitening(self.z).T
            beside = np.pad(left, ((0, 0), (1, 1)), constant_values=np.inf)
            is_least = (left <= beside[:, :-2]) & (left <= beside[:, 2:])
            for best in np.argsort(np.where(is_least, left, np.inf), axis=1, kind="stable").T[:_KEPT]:
                yield smaller.times(Polynomials(pairs.ar[best], pairs.ma[best]))


def _candidates(series: _Series, p: int, q: int) -> Iterator[Polynomials]:
    yield series.fitted(p, q)
    if not q:
        return
    none = np.zeros((1, 0))
    yield series.fitted(p, 0).times(Polynomials(none, np.zeros((1, q))))
    smaller = series.fitted(p, q - 1)
    for side in (-1, 1):
        yield smaller.times(Polynomials(none, np.array([[side * _MA_RADIUS]])))
    if q > 1:
        smaller = series.fitted(p, q - 2)
        for angle in np.pi * np.array([0.1, 0.5, 0.9]):
            yield smaller.times(Polynomials(none, np.array([[-1.8 * np.cos(angle), 0.81]])))
    if p:
        smaller = series.fitted(p - 1, q - 1)
        for side in (-1, 1):
            for ar, ma in _PEAKS + _NOTCHES:
                yield smaller.times(Polynomials(np.array([[side * ar]]), np.array([[side * ma]])))
    if min(p, q) > 1:
        yield from series.with_complex_pairs(series.fitted(p - 2, q - 2))


def _contenders(whittle: Whittle, points: np.ndarray, held: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """From starts, (candidates, sets, lags), to the distinct maxima that are within reach, the best first."""
    count, sets, size = points.shape
    members, flat = np.arange(count * sets) % sets, points.reshape(-1, size)
    space = Space(whittle.count[members], np.ones((1, size))).fixing(~np.isnan(held[members]), flat)
    ended = maximise(whittle, flat, members, replace(space, first_radius=_FIRST_STEP), _PRECISION, _PASSES)
    value = np.nan_to_num(ended.value, nan=-np.inf).reshape(count, sets)
    order = np.argsort(-value, axis=0, kind="stable")
    value = np.take_along_axis(value, order, axis=0)
    keep = (value >= value[0] - _OUT_OF_REACH - breaks) & (
        -np.diff(value, axis=0, prepend=np.inf) > _SAME_VALUE
    )
    return np.take_along_axis(ended.point.reshape(points.shape), order[..., None], axis=0)[keep.any(axis=1)]


def starts_for(
    ar: Sequence[str],
    ma: Sequence[str],
    steps: np.ndarray,
    sample: Sample,
    known: Known,
    series_count: int = 1,
) -> list[Start]:
    """`steps` are the values of the `sample` in order of time, with NaN in any gap."""
    level = sample.typical(known["mu"]) if "mu" in known else sample.mean
    spread = sample.nonzero(np.sqrt(sample.average((sample.values - level) ** 2)))
    series = _Series(np.nan_to_num((steps - level) / spread), len(ar) + len(ma))
    p, names, signs = len(ar), [*ar, *ma], np.repeat([-1.0, 1.0], [len(ar), len(ma)])
    held = np.full((len(spread), len(names)), np.nan)
    for lag, name in enumerate(names):
        held[:, lag] = signs[lag] * np.ravel(known.get(name, np.nan))
    points = np.array(
        [
            np.hstack([*map(stable_beside, found, np.split(held, [p], axis=1))])
            for found in _candidates(series, p, len(ma))
        ]
    )
    if ma and steps.shape[1] >= _LONG:
        whittle = Whittle(series.periodogram, sample.size[:, 0], series.z, p)
        points = _contenders(whittle, points, held, series_count + np.isnan(steps).sum(axis=1))
    starts = []
    for point in points:
        power = series.residual_power(Polynomials(*np.split(point, [p], axis=1)))
        share = np.clip(np.nan_to_num(power.mean(axis=1, keepdims=True) / sample.size), _LEAST_SHARE, 1.0)
        lags = dict(zip(names, (signs * point).T[..., None]))
        starts.append(Start({"mu": level, "sigma": spread * np.sqrt(share), **lags}))
    return starts
