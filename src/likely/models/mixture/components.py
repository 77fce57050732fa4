"""Where a mixture has missed a small component."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import special

from likely.families import Mixture
from likely.kernels import evaluate
from likely.models.membership import membership_expressions
from likely.regression.row_sum import predictor_inputs
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint, candidates_by
from likely.symbolic import symbol

# Fewer values than this make a chance cluster.
LEAST_ROWS = 10
# Of m windows of one size, chance lets the best gain about log(m). Narrow windows must gain more, as
# a chance cluster is no use. Wide ones do no harm, and get an allowance.
_ABOVE_CHANCE, _ALLOWANCE = 2.0, 4.0
_WINDOWS = 3
# The share of every value that a new component takes, so that it never starts on none.
_TRACE = 1e-9


def split_and_merge(problem: Standardised, family: Mixture, points: np.ndarray) -> list[StartingPoint]:
    """Starts that merge two components of a fit, and put the spare one where the fit expects too few values.

    Cutting a sample into cells finds large components. This finds small ones (after Ueda and others, 2000).
    """
    model, rows, sets = problem.model, problem.rows, np.arange(problem.rows.sets)
    if family.support.discrete or model.specification.start:
        return []
    shape = (rows.sets, rows.length)
    inputs = rows.inputs(model) | predictor_inputs(
        model.predictors, rows.matrices, problem.centred_point(points, sets)
    )
    log_cdf = family.anywhere("log_cdf", symbol("y"), model.response_scale)
    probabilities = np.broadcast_to(np.exp(evaluate(log_cdf, inputs | {"y": rows.typical_values()})), shape)
    weights = np.broadcast_to(1.0 if rows.weights is None else rows.weights, shape)
    windows = np.stack([_crowded_windows(*one) for one in zip(np.nan_to_num(probabilities), weights)], axis=1)
    if not windows.any():
        return []
    expressions = membership_expressions(model, rows.columns)
    memberships = np.nan_to_num([np.broadcast_to(evaluate(e, inputs), shape) for e in expressions])
    trials = [
        _rearranged(memberships, spare, heir, window)
        for (spare, heir), window in itertools.product(_mergers(family, memberships, weights), windows)
        if window.any()
    ]
    return candidates_by(problem, lambda sample, known: [family.start_from(sample, known, t) for t in trials])


def _crowded_windows(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For the stretches of the fitted cdf that hold most values in excess: each row's share in that
    excess."""
    values, place = np.unique(probabilities, return_inverse=True)
    seen = np.r_[0.0, np.bincount(place, weights).cumsum()]
    # Cutting midway between distinct values lets rounded data pass.
    due = np.r_[0.0, (values[1:] + values[:-1]) / 2, 1.0] * seen[-1]
    widths = np.unique(np.rint(4 * 1.5 ** np.arange(40))).astype(int)
    firsts = [np.arange(0, len(values) - width + 1, width // 4) for width in widths]
    first = np.concatenate(firsts)
    last = first + np.repeat(widths, list(map(len, firsts)))
    observed, expected = seen[last] - seen[first], np.maximum(due[last] - due[first], _TRACE)
    crowded = (observed > expected) & (observed >= LEAST_ROWS) & (observed < seen[-1] / 2)
    by_chance = _ABOVE_CHANCE * np.log(seen[-1] / observed) - _ALLOWANCE
    gain = np.r_[np.where(crowded, special.kl_div(observed, expected) - by_chance, 0.0), 0.0]
    found = np.zeros((_WINDOWS, len(place)))
    for shares in found:
        if gain[best := gain.argmax()] > 0:
            shares[(place >= first[best]) & (place < last[best])] = 1 - expected[best] / observed[best]
            gain[:-1][(first < last[best]) & (last > first[best])] = 0.0
    return found


def _mergers(
    family: Mixture, memberships: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each set, the two components that another overlaps most, each with that other."""
    count, by_set = len(memberships), memberships.swapaxes(0, 1)
    weighted = by_set * weights[:, None]
    overlap = (weighted @ by_set.mT) / (weighted.sum(axis=2, keepdims=True) + _TRACE) - 2 * np.eye(count)
    twins = count == 2 and len(set(map(repr, family.components))) == 1
    for pair in np.argsort(-overlap.reshape(len(overlap), -1), axis=1).T[: 1 if twins else 2]:
        yield pair // count, pair % count


def _rearranged(
    memberships: np.ndarray, spare: np.ndarray, heir: np.ndarray, window: np.ndarray
) -> list[np.ndarray]:
    sets, shares = np.arange(len(spare)), memberships.copy()
    shares[heir, sets] += shares[spare, sets]
    shares *= 1 - window
    shares[spare, sets] = window
    # A set with no such window starts where it is.
    return list(np.where(window.any(axis=1, keepdims=True), shares, memberships) + _TRACE)
