"""When Newton's method stops, and why."""

from __future__ import annotations

import numpy as np

from likely.optimize import tolerances as tol
from likely.optimize.space import Space
from likely.optimize.state import Iterate, Outcome, Step

GO_ON = -1


def outcomes(now: Iterate, step: Step, space: Space, precision: float, exhausted: bool) -> np.ndarray:
    """The outcome of each member that should stop here, and GO_ON for the others. Keeps `now`'s counts."""
    converged = _converged(step, space, precision)
    if not exhausted and _untroubled(now, step, converged):
        now.idle = 0 * now.idle
        return np.where(converged, Outcome.PEAK, GO_ON)

    leaving_wall = _leaving_a_bound(now, step) | _leaving_an_exponential_wall(now, step, space)
    leaving_wall &= not exhausted
    gain = _gain_of_a_whole_unit(now, step)
    idle = (gain <= tol.NEGLIGIBLE_GAIN + 16 * step.rounding) & ~leaving_wall & ~_leaving_a_plateau(now, step)
    now.idle = np.where(idle, now.idle + 1, 0)

    outcome = np.full(len(gain), GO_ON)
    jammed = _jammed(now, step, space)
    outcome[jammed | exhausted] = Outcome.STUCK
    outcome[jammed & (gain < tol.NOTABLE_GAIN) & (now.blocked == 0)] = Outcome.LEVEL
    outcome[(now.idle >= tol.IDLE_PASSES) | _lost_in_noise(now, step, gain)] = Outcome.LEVEL
    if exhausted:
        outcome[gain < tol.VALUE_NOISE / 100] = Outcome.LEVEL
    outcome[converged & ~leaving_wall] = Outcome.PEAK
    outcome[_unresolved(now, step, space, outcome) & ~leaving_wall | (now.value == np.inf)] = Outcome.SPIKE
    now.last_rounding = step.rounding
    return outcome


def _converged(step: Step, space: Space, precision: float) -> np.ndarray:
    rows = space.observations
    # No step can be surer than the rounding of the point itself.
    noise = 16 * step.rounding
    short = step.length**2 <= precision**2 + noise / rows
    largest_gain = np.minimum(precision * rows, 1.0) * (tol.LAST_GAIN * precision)
    return step.plain & short & (step.gain <= largest_gain + tol.LAST_GAIN * noise)


def _untroubled(now: Iterate, step: Step, converged: np.ndarray) -> bool:
    """Whether all members gain, or converge quadratically, as they nearly always do."""
    quadratic = step.gain < 1e-3 * now.last_gain
    progress = (step.gain > tol.VALUE_NOISE / 10) & ~converged | step.plain & quadratic
    return bool((progress & (step.rounding < 1e-12) & (now.share >= 1) & (now.blocked == 0)).all())


def _leaving_a_bound(now: Iterate, step: Step) -> np.ndarray:
    """The steps away from an end of the support start as small as rounding, yet each one gains."""
    return step.departing & step.plain & (step.gain > tol.NOTABLE_GAIN) & (now.share >= 1)


def _leaving_an_exponential_wall(now: Iterate, step: Step, space: Space) -> np.ndarray:
    """One far row can hold all the curvature. The steps that take it out of play gain next to nothing, but
    the slope shows what the other rows have yet to gain."""
    visible = (step.slope > tol.VISIBLE_SLOPE * step.length) & (step.gain > 16 * step.rounding)
    return space.far_rows & visible & (step.gain > 0.05 * now.last_gain) & (now.share >= 1)


def _leaving_a_plateau(now: Iterate, step: Step) -> np.ndarray:
    return step.gain > 1.5 * now.last_gain + 16 * step.rounding


def _gain_of_a_whole_unit(now: Iterate, step: Step) -> np.ndarray:
    """Against a boundary of the domain the trust region shrinks, and the gain with it."""
    confined = ~step.plain & (step.length > 0.2 * now.radius)
    return step.gain / np.where(confined, np.minimum(now.radius, 1.0), 1.0)


def _jammed(now: Iterate, step: Step, space: Space) -> np.ndarray:
    no_step = (now.share < tol.SMALLEST_SHARE) | (now.share * step.length < 5 * tol.EPSILON) & (now.share < 1)
    return no_step | space.inequalities & (now.blocked >= tol.BLOCKED_STEPS)


def _lost_in_noise(now: Iterate, step: Step, gain: np.ndarray) -> np.ndarray:
    """A line search cannot see gains below the noise in the objective's value."""
    return (now.share < 0.01) & (gain < tol.VALUE_NOISE + np.sqrt(step.rounding))


def _unresolved(now: Iterate, step: Step, space: Space, outcome: np.ndarray) -> np.ndarray:
    """Whether the peak has become narrower than the rounding of the point, for all rows or for a few."""
    rows = space.observations
    for_all = step.rounding > tol.UNRESOLVED_ROUNDING * rows
    for_a_few = (step.rounding > 0.3) & (now.value > now.first_value + 10)
    # Near a boundary where the objective falls to -inf the curvature is huge too, but it shrinks.
    narrowing = (step.rounding > 0.5 * now.last_rounding) | (outcome != GO_ON)
    near_the_end = (step.gain < 100 * rows) | (outcome == Outcome.LEVEL)
    return (for_all | for_a_few) & narrowing & near_the_end
