"""Bounds on sums of coordinates, which Newton's method keeps to as it does to those on single ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likely.optimize import tolerances as tol


class SumBound(NamedTuple):
    """`constant` plus `sign` times the sum of some coordinates is not negative. That is its slack.

    The coordinates are of about size 1, and none is in two such bounds.
    """

    entries: tuple[int, ...]
    sign: float
    constant: float

    def slack(self, points: np.ndarray) -> np.ndarray:
        return self.constant + self.sign * points[:, self.entries].sum(axis=1)

    def leeway(self, points: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """How far each coordinate is above its lower bound; 0 on an upper one that this does not imply."""
        held = (points >= upper) & ((self.sign > 0) | (upper < self.constant))
        return np.where(held, 0.0, points - lower)[:, self.entries]

    def restored(self, points: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Points that break it, moved back by each coordinate in proportion to its room."""
        if not (broken := self.slack(points) < -tol.SLACK_ROUNDING).any():
            return points
        room, points = (upper - points if self.sign > 0 else points - lower)[:, self.entries], points.copy()
        room = np.where(np.isinf(room).any(axis=1, keepdims=True), np.isinf(room), room)
        moves = room * (self.slack(points) / np.maximum(room.sum(axis=1), tol.SLACK_ROUNDING))[:, None]
        points[:, self.entries] -= np.where(broken[:, None], self.sign * moves, 0.0)
        return np.clip(points, lower, upper)


def with_slacks(
    sums: Sequence[SumBound], points: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coordinates for a step, in which each near bound's slack takes the place of the entry with most leeway.

    Gives the basis that turns such a step into one of the points, the places that slacks have taken, and
    those slacks.
    """
    count, size = points.shape
    basis, is_slack, slacks = np.tile(np.eye(size), (count, 1, 1)), np.zeros((count, size), bool), 0 * points
    for bound in sums:
        leeway, slack = bound.leeway(points, lower, upper), np.maximum(bound.slack(points), 0.0)
        near = np.flatnonzero(slack < leeway.max(axis=1))
        place = np.take(bound.entries, leeway[near].argmax(axis=1))
        basis[near[:, None], place[:, None], bound.entries] = -1.0
        basis[near, place, place], is_slack[near, place], slacks[near, place] = bound.sign, True, slack[near]
    return basis, is_slack, slacks
