"""The ends of profile intervals: where the profile has fallen by a given amount. All ends are one batch.

The signed root of the fall is nearly linear, so Newton's method on it needs two or three points. Any point
found is a lower bound on the profile: one above the cut is certain, and one below it may be on another
branch.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from likely.inference.constrained import Constraint, ProfilePoints, step_towards, tangents, tops
from likely.optimize import Batch, Outcome, pick
from likely.optimize.batch import first_that_holds

# As far as a logarithm or a logit can go.
EXPONENT_LIMIT = 700.0
# A profile above the maximum by this much has found a better one.
ABOVE_THE_MAXIMUM = 1e-3
_SOARING = 10.0
_MAX_STEPS = 120
# From a signed root this near to its goal, one more Newton step is right to seven digits.
_ROOT_TOLERANCE = 3e-4
# A step that is this share of the way so far cannot have jumped over anything.
_SHORT_STEP = 0.02
# A value that differs from what the slopes at both ends of its step imply, by this share of the change or by
# this much outright, is on another branch.
_BRANCH_SHARE, _BRANCH_GAP = 0.15, 0.02
# A profile is level when doubling the distance would use up less than this share of the fall that remains.
_LEVEL = 2e-4
# It falls briskly when doubling the distance would lose more than this.
_BRISK = 0.01
# A signed root below this is noise.
_NO_FALL = 0.01
# So an end that is nearer than this is found in proportion.
_LEAST_GOAL = 0.05
# A step that gets less than this share of the way has met the limit of what the rows' ranges allow.
_STALLED = 1e-3


@dataclass
class _Ends(Batch):
    """The ends still sought. Distances are from the maximum, outward."""

    position: np.ndarray
    target: np.ndarray
    side: np.ndarray
    goal: np.ndarray  # the signed root that is sought
    exponent: np.ndarray  # whether the quantity is a logarithm or a logit
    scale: np.ndarray
    row_scale: np.ndarray  # the least step that can matter to a single row
    plateau: np.ndarray  # a profile that has not begun to fall by this distance never will
    furthest: np.ndarray
    inside: np.ndarray  # the end lies between this and `outside`
    outside: np.ndarray
    unseen: np.ndarray  # the nearest distance at which a step told nothing
    adrift: np.ndarray  # whether the branch of regular maxima has ended, so that such steps count as inside
    stalls: np.ndarray
    pace: np.ndarray  # the last slope, times its distance
    next: np.ndarray
    tangent: np.ndarray


@dataclass
class _Reading:
    """What one more point of each profile shows."""

    distance: np.ndarray
    root: np.ndarray
    descent: np.ndarray  # the slope, downward and outward
    newton: np.ndarray  # where that slope puts the end
    pace: np.ndarray
    infeasible: np.ndarray
    soars: np.ndarray  # far above the maximum and still rising, as up a spike
    blind: np.ndarray  # the point tells nothing
    within: np.ndarray
    settled: np.ndarray  # the search found a maximum, though perhaps on another branch


@dataclass(frozen=True)
class Ends:
    """`values` is (targets, 2), infinite where open. `higher` is a point above the maximum, if one turned up.

    An end is `adrift` if the branch of regular maxima gave way, as to a spike, before it had fallen far
    enough.
    """

    values: np.ndarray
    adrift: np.ndarray
    higher: np.ndarray | None


class Foreseen(NamedTuple):
    """The `distances` of some ends from the estimate, (targets, 2), or NaN. Those that are `sure` need no
    search. The others' starts from `near`, a point below and a point above each estimate."""

    distances: np.ndarray
    sure: np.ndarray
    near: ProfilePoints


def profile_ends(
    constraint: Constraint,
    roots: np.ndarray,
    limits: np.ndarray,
    reached: np.ndarray,
    foreseen: Foreseen | None = None,
) -> Ends:
    """Where each target's signed root takes its two `roots`. Every array is (targets, 2).

    `limits` are as far down and up as each quantity can go, and an estimate may have `reached` one.
    """
    upward = (roots > 0).astype(int)
    limits = np.take_along_axis(limits, upward, axis=1).astype(float)
    target, column = np.nonzero(np.isfinite(roots) & ~np.take_along_axis(reached, upward, axis=1))
    side, goal, limit = (
        2.0 * upward[target, column] - 1,
        np.abs(roots[target, column]),
        limits[target, column],
    )
    ends = _first_steps(constraint, target, side, np.maximum(goal, _LEAST_GOAL), limit)
    distances, adrift, higher = np.where(ends.next > 0, np.inf, 0.0), np.zeros(roots.shape, bool), None
    sought, anchor = ends.next > 0, tops(constraint, ends.target)
    if foreseen is not None:
        guess = foreseen.distances[target, column]
        guessed = (guess < ends.furthest) & (goal >= _LEAST_GOAL)
        ends.next = np.where(guessed, guess, ends.next)
        anchor.put(guessed, foreseen.near.take((2 * target + (side > 0))[guessed]))
        settled = guessed & foreseen.sure[target, column]
        distances[settled], sought = guess[settled], sought & ~settled
    ends, anchor = ends.take(sought), anchor.take(sought)
    for _ in range(_MAX_STEPS):
        if not len(ends.position):
            break
        at = constraint.centre[ends.target] + (ends.side * ends.next)[:, None]
        found = step_towards(constraint, ends.target, anchor, at, ends.tangent)
        rise = found.value - constraint.surface.of("value", ends.target)
        if (above := (rise > ABOVE_THE_MAXIMUM) & (found.outcome == Outcome.PEAK)).any():
            higher = found.point[np.argmax(np.where(above, rise, 0))]
        reading = _read(constraint, ends, anchor, found, rise)
        _bracket(ends, reading)
        _move_anchor(ends, reading, anchor, found)
        end = _verdict(ends, reading)
        _choose_next(ends, reading)
        done = ~np.isnan(end)
        distances[ends.position[done]] = end[done]
        adrift[target[ends.position], column[ends.position]] = _lost(ends, reading, anchor, constraint)
        ends, anchor = ends.take(~done), anchor.take(~done)
    distances[ends.position] = ends.outside
    distances *= np.where(np.isfinite(distances), np.minimum(goal / _LEAST_GOAL, 1.0), 1.0)
    centre = constraint.centre[target, 0]
    limits[target, column] = np.where(distances < np.abs(limit - centre), centre + side * distances, limit)
    return Ends(limits, adrift, higher)


def _first_steps(
    constraint: Constraint, target: np.ndarray, side: np.ndarray, goal: np.ndarray, limit: np.ndarray
) -> _Ends:
    """To Wald's end where there is a standard error, and otherwise a step that matters to one row."""
    surface, gradient, count = constraint.surface, constraint.gradient[target, 0], len(target)
    scale = np.linalg.norm(gradient * pick(surface.space.scale, target), axis=1)
    se = np.linalg.norm((gradient[:, None] @ surface.of("point_factor", target))[:, 0], axis=1)
    rows = pick(surface.space.observations, target)
    room, row_scale = np.abs(limit - constraint.centre[target, 0]), scale / np.sqrt(rows)
    first = np.where(se > 1e-4 * scale / rows, np.minimum(goal * se, 3 * scale), row_scale)
    return _Ends(
        position=np.arange(count),
        target=target,
        side=side,
        goal=goal,
        exponent=np.abs(limit) == EXPONENT_LIMIT,
        scale=scale,
        row_scale=row_scale,
        plateau=2 * np.abs(constraint.centre[target, 0]) + np.minimum(3 * scale, 300 * row_scale),
        furthest=np.minimum(room, 1e10 * scale),
        inside=np.zeros(count),
        outside=np.full(count, np.inf),
        unseen=np.full(count, np.inf),
        adrift=np.zeros(count, bool),
        stalls=np.zeros(count, int),
        pace=np.zeros(count),
        next=np.minimum(first, room),
        tangent=tangents(constraint, target),
    )


def _read(
    constraint: Constraint, ends: _Ends, anchor: ProfilePoints, found: ProfilePoints, rise: np.ndarray
) -> _Reading:
    distance = ends.side * (found.at - constraint.centre[ends.target])[:, 0]
    root, descent = np.sqrt(np.maximum(-2 * rise, 0.0)), -ends.side * found.slope[:, 0]
    within, step = root < ends.goal, (found.at - anchor.at)[:, 0]
    long = np.abs(step) > _SHORT_STEP * (ends.inside + ends.row_scale)
    # A spike rules nothing out. A search that has not finished may be far below the profile, or on its way up
    # one.
    unfinished = (found.outcome == Outcome.STUCK) & (~within | (rise > ABOVE_THE_MAXIMUM))
    blind = (found.outcome == Outcome.SPIKE) | unfinished
    ends.adrift |= blind & (ends.next - ends.inside <= _SHORT_STEP * (ends.inside + ends.row_scale))
    if constraint.surface.several:
        blind |= _off_the_branch(anchor, found, step) & long & ~ends.adrift
    distance = np.where(blind, ends.next, distance)
    return _Reading(
        distance=distance,
        root=root,
        descent=descent,
        newton=distance + (ends.goal - root) * root / descent,
        pace=np.abs((found.value - anchor.value) / step) * distance,
        infeasible=found.outcome == Outcome.INFEASIBLE,
        soars=(rise > _SOARING) & (descent < 0) & ~blind,
        blind=blind,
        within=np.where(blind, ends.adrift, within),
        settled=found.outcome <= Outcome.LEVEL,
    )


def _off_the_branch(anchor: ProfilePoints, found: ProfilePoints, step: np.ndarray) -> np.ndarray:
    """Along one branch, the trapezoid rule on the slopes gives the change in value."""
    change, implied = found.value - anchor.value, step * (anchor.slope + found.slope)[:, 0] / 2
    return np.abs(change - implied) > _BRANCH_SHARE * np.abs(change) + _BRANCH_GAP


def _bracket(ends: _Ends, new: _Reading) -> None:
    progress = (new.distance - ends.inside) / (ends.next - ends.inside)
    ends.stalls = np.where(new.within & ~new.blind & (progress < _STALLED), ends.stalls + 1, 0)
    ends.inside = np.where(new.within, np.maximum(new.distance, ends.inside), ends.inside)
    ends.outside = np.where(new.within | new.blind, ends.outside, np.minimum(new.distance, ends.outside))
    # What seemed outside was on a lower branch.
    ends.outside[ends.inside >= ends.outside * (1 - 1e-12)] = np.inf
    ends.unseen = np.where(new.blind & ~new.within, new.distance, ends.unseen)
    ends.unseen[ends.inside >= (1 - _SHORT_STEP / 2) * ends.unseen] = np.inf


def _move_anchor(ends: _Ends, new: _Reading, anchor: ProfilePoints, found: ProfilePoints) -> None:
    """Go on from points inside, or close outside: one far outside may lie on another branch."""
    moves = ~new.blind & ~new.infeasible & (new.root < 1.5 * ends.goal) & (found.at != anchor.at)[:, 0]
    moves &= ends.stalls == 0
    secant = (found.point - anchor.point)[:, :, None] / (found.at - anchor.at)[:, None, :]
    ends.tangent = np.where(moves[:, None, None], secant, ends.tangent)
    anchor.put(moves, found.take(moves))


def _crossed(ends: _Ends, new: _Reading) -> np.ndarray:
    return (np.abs(new.root - ends.goal) < _ROOT_TOLERANCE) & (new.descent > 0) & ~new.blind


def _lost(ends: _Ends, new: _Reading, anchor: ProfilePoints, constraint: Constraint) -> np.ndarray:
    """Whether an end, if found now, is not where a regular profile crosses the cut."""
    last_root = np.sqrt(np.maximum(2 * (constraint.surface.of("value", ends.target) - anchor.value), 0.0))
    jumps = (ends.outside < np.inf) & (np.abs(last_root - ends.goal) > 0.1) & np.isfinite(new.root)
    return (ends.adrift | new.soars | jumps) & ~_crossed(ends, new)


def _verdict(ends: _Ends, new: _Reading) -> np.ndarray:
    """The distance of each end, or NaN while it is unknown."""
    unbracketed, far = ends.outside == np.inf, ends.inside > 30 * ends.row_scale
    level = new.pace < _LEVEL * (ends.goal**2 - new.root**2)
    # Coming back from a limit a profile is level too, but there it gathers pace.
    slowing = (new.root > _NO_FALL) & (new.pace <= 2 * ends.pace) & (new.distance > 3 * ends.scale)
    never_fell = (new.root < _NO_FALL) & (new.distance > 0.99 * ends.plateau)
    levels_off = new.within & ~new.blind & level & (slowing | never_fell)
    at_the_limit = ends.inside >= ends.furthest * (1 - 1e-12)
    # At a sharp limit the scale is tiny, so a profile can be that far out and still fall briskly.
    lost = new.blind & (ends.inside > 30 * ends.scale) & ~(new.settled & (ends.pace > _BRISK))
    # The arithmetic gives out far along a level profile. Elsewhere, an infeasible step has met a real limit.
    overflowed = new.infeasible & far & ((ends.pace < _LEVEL) | (ends.inside > 30 * ends.scale))
    width = np.where(ends.adrift, _SHORT_STEP / 2 * np.minimum(ends.inside, ends.scale), 1e-11 * ends.inside)
    verdicts: list[tuple[np.ndarray, np.ndarray | float]] = [
        (overflowed | new.soars, np.inf),
        (new.infeasible, ends.inside),
        (_crossed(ends, new), new.newton),
        (ends.outside - ends.inside < width, ends.outside),
        (unbracketed & (at_the_limit | levels_off | lost), np.inf),
        (unbracketed & (ends.stalls >= 2), ends.inside),
    ]
    return first_that_holds(verdicts, np.nan)


def _choose_next(ends: _Ends, new: _Reading) -> None:
    """Newton's step if it stays in the bracket; otherwise bisect, or stride outward."""
    trusted = (new.descent > 0) & (new.newton > ends.inside) & (new.newton < ends.outside) & ~new.blind
    ahead = np.where(trusted & (ends.stalls == 0), new.newton, (ends.inside + ends.outside) / 2)
    # If the slope points past a point that seemed outside, that may have been a poor local maximum.
    doubted = new.within & ~new.blind & ~(new.newton < ends.outside) & (ends.outside < 1.5 * ends.inside)
    ahead = np.where(doubted, ends.outside, ahead)
    # An exponent must grow in steps, or it would leap from the shoulder into rounding noise.
    stride = np.where(ends.inside > ends.next / 2, 4 * ends.inside, ends.next)
    stride = np.where(ends.exponent & (ends.inside < 40), np.minimum(stride, ends.inside + 3), stride)
    stride = np.where(ends.inside < 0.99 * ends.plateau, np.minimum(stride, ends.plateau), stride)
    ahead = np.minimum(ahead, np.where(ends.outside < np.inf, np.inf, stride))
    ahead = np.minimum(ahead, np.minimum(ends.furthest, ends.unseen))
    ends.next = np.where(new.blind & ~new.within, (ends.inside + ends.unseen) / 2, ahead)
    ends.pace = np.where(new.blind, ends.pace, new.pace)
