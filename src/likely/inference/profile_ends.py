"""The ends of profile intervals: where the profile has fallen by a given amount. All ends are one batch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..optimize import Batch, Outcome, pick
from .constrained import Holder, Points, step_towards, tangents, tops

_MAX_STEPS = 120
# As far as a logarithm or a logit can go.
EXPONENT_LIMIT = 700.0


@dataclass
class _Walks(Batch):
    """Distances are from the top, outward. The end lies between `inside` and `outside`."""

    position: np.ndarray
    target: np.ndarray
    side: np.ndarray
    height: np.ndarray  # the square root of twice the fall that is sought
    exponent: np.ndarray  # whether the quantity is a logarithm or a logit
    unit: np.ndarray
    furthest: np.ndarray
    inside: np.ndarray
    outside: np.ndarray
    murky: np.ndarray  # where a step told nothing; the walk creeps up to it
    lenient: np.ndarray  # past the murk, where such steps count as inside
    pace: np.ndarray  # the last slope, times its distance
    next: np.ndarray
    tangent: np.ndarray


@dataclass(frozen=True)
class Ends:
    """`values` is (targets, 2), infinite where open. `higher` is a point above the top, if one turned up."""

    values: np.ndarray
    higher: np.ndarray | None


def profile_ends(holder: Holder, fall: np.ndarray, limits: np.ndarray, wanted: np.ndarray) -> Ends:
    """`limits`, (targets, 2), is as far as each quantity can go; ends that are not `wanted` are put there.

    The signed root of the fall is nearly linear, so Newton's method on it needs two or three points.
    """
    target, column = np.nonzero(wanted)
    side, centre = 2.0 * column - 1, holder.centre[target, 0]
    gradient, surface = holder.gradient[target, 0], holder.surface
    unit = np.linalg.norm(gradient * pick(surface.space.unit, target), axis=1)
    se = np.linalg.norm((gradient[:, None] @ surface.of("spread", target))[:, 0], axis=1)
    height, room = np.sqrt(2 * fall[target]), np.abs(limits[target, column] - centre)
    rows = pick(surface.space.observations, target)
    regular = se > 1e-4 * unit / rows
    first = np.minimum(np.where(regular, np.minimum(height * se, 3 * unit), unit / np.sqrt(rows)), room)
    walks = _Walks(
        position=np.arange(len(target)),
        target=target,
        side=side,
        height=height,
        exponent=np.abs(limits[target, column]) == EXPONENT_LIMIT,
        unit=unit,
        furthest=np.minimum(room, 1e10 * unit),
        inside=np.zeros(len(target)),
        outside=np.full(len(target), np.inf),
        murky=np.full(len(target), np.inf),
        lenient=np.zeros(len(target), bool),
        pace=np.zeros(len(target)),
        next=first,
        tangent=tangents(holder, target),
    )
    distances, higher = np.where(first > 0, np.inf, 0.0), None
    walks = walks.take(first > 0)
    last = tops(holder, walks.target)
    for _ in range(_MAX_STEPS):
        if not len(walks.position):
            break
        goal = holder.centre[walks.target] + (walks.side * walks.next)[:, None]
        found = step_towards(holder, walks.target, last, goal, walks.tangent)
        rise = found.value - surface.of("value", walks.target)
        if (above := (rise > 1e-3) & (found.outcome == Outcome.PEAK)).any():
            higher = found.point[np.argmax(np.where(above, rise, 0))]
        end = _update(holder, walks, last, found, rise)
        done = ~np.isnan(end)
        distances[walks.position[done]] = end[done]
        walks, last = walks.take(~done), last.take(~done)
    distances[walks.position] = np.where(walks.outside < np.inf, walks.outside, np.inf)
    values = limits.astype(float)
    values[target, column] = np.where(distances < room, centre + side * distances, limits[target, column])
    return Ends(values, higher)


def _update(holder: Holder, walks: _Walks, last: Points, found: Points, rise: np.ndarray) -> np.ndarray:
    """Take in the new points and choose the next. Gives each end's distance, or NaN while unknown."""
    distance = walks.side * (found.at - holder.centre[walks.target])[:, 0]
    height = np.sqrt(np.maximum(-2 * rise, 0.0))
    descent = -walks.side * found.slope[:, 0]
    newton = distance + (walks.height - height) * height / descent
    cliff, within = found.outcome == Outcome.INFEASIBLE, height < walks.height
    # A spike rules nothing out; an unfinished climb may be far below the profile; and where the profile
    # rises again after a long step, the step may have jumped the dip that holds the end.
    jumped = within & (descent * distance < -1e-3) & (distance > 1.1 * walks.inside) & ~walks.lenient
    blind = (found.outcome == Outcome.SPIKE) | (found.outcome == Outcome.STUCK) & ~within | jumped
    distance = np.where(blind, walks.next, distance)
    walks.lenient |= blind & (distance < 1.1 * walks.inside + 1e-3 * walks.unit)
    creeping, within = blind & ~walks.lenient, np.where(blind, walks.lenient, within)
    pace = np.abs(found.value - last.value) * distance / np.abs(found.at - last.at)[:, 0]
    stalled = within & ~blind & (distance <= walks.inside * (1 + 1e-9)) & (walks.inside > 0)
    walks.inside = np.where(within, np.maximum(distance, walks.inside), walks.inside)
    walks.outside = np.where(within | blind, walks.outside, np.minimum(distance, walks.outside))
    walks.outside[within & (distance >= walks.outside * (1 - 1e-12))] = np.inf
    walks.murky = np.where(
        creeping, distance, np.where(walks.inside >= 0.99 * walks.murky, np.inf, walks.murky)
    )

    # Continue from points inside, or close outside: one far outside may lie on another branch.
    follow = ~blind & ~cliff & (height < 1.5 * walks.height) & (found.at != last.at)[:, 0]
    secant = (found.point - last.point)[:, :, None] / (found.at - last.at)[:, None, :]
    walks.tangent = np.where(follow[:, None, None], secant, walks.tangent)
    last.put(follow, found.take(follow))

    bracketed = walks.outside < np.inf
    trusted = (descent > 0) & (newton > walks.inside) & (newton < walks.outside) & ~blind
    ahead = np.where(trusted, newton, (walks.inside + walks.outside) / 2)
    # A point reached by a long step may have been a poor local maximum. If the slope points past it, look
    # again.
    doubted = within & ~blind & ~(newton < walks.outside) & (walks.outside < 1.5 * walks.inside)
    ahead = np.where(doubted, walks.outside, ahead)
    # A link's exponent must grow in steps, or it would leap from the shoulder into rounding noise.
    exponent = walks.exponent & (walks.inside < 40)
    stride = np.where(exponent, np.minimum(4 * walks.inside, walks.inside + 3), 4 * walks.inside)
    ahead = np.minimum(
        np.minimum(ahead, np.where(bracketed, np.inf, stride)), np.minimum(walks.furthest, walks.murky)
    )
    walks.next = np.where(creeping, (walks.inside + walks.murky) / 2, ahead)

    # The profile is nearing a limit, and what is left of its fall is far from enough. Coming back from a
    # limit it is level too, but there it gathers pace.
    slowing = (height > 0.01) & (pace <= 2 * walks.pace) & (distance > 3 * walks.unit) & ~blind
    levelled = slowing & (pace < 2e-4 * (walks.height**2 - height**2))
    walks.pace = np.where(blind, walks.pace, pace)
    lost = blind & (walks.inside > 30 * walks.unit)
    exhausted = ~bracketed & ((walks.inside >= walks.furthest * (1 - 1e-12)) | within & levelled | lost)
    closed = walks.outside - walks.inside < np.where(
        blind, 1e-2 * np.minimum(walks.inside, walks.unit), 1e-11 * walks.inside
    )
    crossed = (np.abs(height - walks.height) < 3e-4) & (descent > 0) & ~blind
    return np.select(
        [cliff, crossed, closed, exhausted, stalled & ~bracketed],
        [
            np.where(walks.inside > 30 * walks.unit, np.inf, walks.inside),
            newton,
            walks.outside,
            np.inf,
            walks.inside,
        ],
        np.nan,
    )
