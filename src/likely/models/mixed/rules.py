"""Rules for the integral of a function near exp(-t't / 2), from the coarsest to the finest."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

# Nodes along each axis. Past Gauss-Hermite come even grids, for integrands far from normal.
LADDER = (5, 7, 9, 11, 15, 21, 31, 51, 101, 201, 801)
FOR_A_KINK = 1601
_MOST_HERMITE = 51
# Of all tiers together. Each of a row's terms is worked out at every one.
MOST_NODES = 20_000
_SAMPLED = 4096


class Rule(NamedTuple):
    """`nodes` is (dimensions, count). The weights allow for the constant of the normal density."""

    nodes: np.ndarray
    log_weights: np.ndarray


def _along_one_axis(count: int) -> tuple[np.ndarray, np.ndarray]:
    if count > _MOST_HERMITE:
        # Spread by sinh, so that it reaches as far as the prior when the mode is much narrower.
        even = np.linspace(-3, 3, count)
        return 3 * np.sinh(even), np.log(3 * np.cosh(even) * (even[1] - even[0]))
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, np.log(weights) + nodes**2 / 2


@functools.cache
def rule(count: int, dimensions: int) -> Rule:
    """With `count` nodes along each axis. Where that is too many, it is a sample: good only to show whether
    Laplace's method is far off."""
    if count**dimensions > MOST_NODES:
        half = np.random.default_rng(0).standard_normal((dimensions, _SAMPLED // 2))
        half = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half)
        nodes = np.hstack([half, -half])  # with the normal's first three moments
        return Rule(nodes, (nodes**2).sum(axis=0) / 2 - math.log(_SAMPLED))
    nodes, log_weights = _along_one_axis(count)
    picks = np.indices((count,) * dimensions).reshape(dimensions, -1)
    return Rule(nodes[picks], (log_weights[picks] - math.log(2 * math.pi) / 2).sum(axis=0))
