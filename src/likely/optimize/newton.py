"""One safeguarded Newton loop for a whole batch. Members leave it as they finish."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from likely.optimize import tolerances as tol
from likely.optimize.objective import Evaluation, Objective, Request, apply
from likely.optimize.space import Space
from likely.optimize.state import Iterate, Outcome, SearchEnd, Step
from likely.optimize.steps import bounded_step, newton_step
from likely.optimize.stopping import GO_ON, outcomes
from likely.optimize.sum_bounds import with_slacks


def newton(
    objective: Objective,
    starts: np.ndarray,
    members: np.ndarray,
    space: Space,
    request: Request,
    precision: float,
    max_passes: int,
) -> SearchEnd:
    """Maximise a smooth objective within the bounds of `space`."""
    now = _first_iterate(objective, starts, members, space, request)
    finished: list[tuple[np.ndarray, SearchEnd]] = []

    usable = _usable(now.value, now.gradient, now.hessian)
    leaving = ~usable | (not starts.shape[1])
    if leaving.any():
        outcome = np.select([usable, now.value == np.inf], [Outcome.PEAK, Outcome.SPIKE], Outcome.INFEASIBLE)
        ended = _ended(now, outcome)
        if leaving.all():
            return ended
        finished.append((now.position[leaving], ended.take(leaving)))
        now, space = now.take(~leaving), space.take(~leaving)

    for passes in range(1, max_passes + 1):
        step = _propose(now, space)
        outcome = outcomes(now, step, space, precision, passes == max_passes)
        leaving = outcome != GO_ON
        if leaving.all():
            finished.append((now.position, _ended(now, outcome, step)))
            break
        if leaving.any():
            finished.append((now.position[leaving], _ended(now, outcome, step).take(leaving)))
            now, step, space = now.take(~leaving), step.take(~leaving), space.take(~leaving)
        _try(objective, now, step, space, request)

    if len(finished) == 1:
        return finished[0][1]
    order = np.argsort(np.concatenate([position for position, _ in finished]))
    return SearchEnd.join([ended for _, ended in finished]).take(order)


def _first_iterate(
    objective: Objective, starts: np.ndarray, members: np.ndarray, space: Space, request: Request
) -> Iterate:
    point, ones = space.clip(starts), np.ones(len(starts))
    value, gradient, hessian = objective(point, members, request)
    value = value - space.penalty(point)
    return Iterate(
        position=np.arange(len(starts)),
        member=members,
        point=point,
        value=value,
        gradient=gradient,
        hessian=hessian,
        scale=_scales(space, point, hessian),
        radius=space.first_radius * ones,
        share=ones,
        idle=0 * ones,
        blocked=0 * ones,
        last_gain=np.inf * ones,
        last_rounding=np.inf * ones,
        first_value=value,
    )


def _scales(space: Space, point: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    from_curvature = np.sqrt(space.observations[:, None] / np.abs(hessian.diagonal(0, 1, 2)))
    usable = (from_curvature > 0) & (from_curvature < np.inf)
    fallback = np.where(usable, from_curvature, np.where(point != 0, np.abs(point), 1.0))
    return np.where(space.scale > 0, space.scale, fallback.clip(space.smallest_scale, space.largest_scale))


def _usable(value: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    return np.isfinite(value + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))


def _ended(now: Iterate, outcome: np.ndarray, last: Step | None = None) -> SearchEnd:
    nowhere = np.zeros(len(outcome), bool)
    if last is None:
        free = np.zeros(now.point.shape, bool)
        point, gradient, hessian = now.point.copy(), now.gradient.copy(), now.hessian.copy()
        return SearchEnd(point, now.value, gradient, hessian, now.scale, outcome, free, nowhere)
    # The last Newton step is too short to need checking, and doubles the correct digits.
    peak = outcome == Outcome.PEAK
    point = np.where(peak[:, None], last.target, now.point)
    gradient = now.gradient + apply(now.hessian, point - now.point)
    value = np.where(peak, now.value + last.gain, now.value)
    return SearchEnd(point, value, gradient, now.hessian, now.scale, outcome, last.active, nowhere)


def _propose(now: Iterate, space: Space) -> Step:
    if not space.sums:
        return _propose_in_box(now, space)
    # Where a slack is a coordinate, its bound is an ordinary one.
    lower, upper = space.box()
    basis, is_slack, slacks = with_slacks(space.sums, now.point, lower, upper)
    _, gradient, hessian = Evaluation(now.value, now.gradient, now.hessian).through(basis)
    turned = replace(now, point=np.where(is_slack, slacks, now.point), gradient=gradient, hessian=hessian)
    box = replace(space, lower=np.where(is_slack, 0.0, lower), upper=np.where(is_slack, np.inf, upper))
    step = _propose_in_box(turned, box)
    target = np.where(is_slack, now.point + apply(basis, step.target - turned.point), step.target)
    return replace(step, target=space.clip(target), active=step.active & ~is_slack)


def _propose_in_box(now: Iterate, space: Space) -> Step:
    scale, point = now.scale, now.point
    information = now.hessian * (-scale[:, :, None] * scale[:, None, :])
    if space.lower is None and space.kink_rate is None:
        gradient = now.gradient * scale
        step, plain = newton_step(gradient, information, now.radius, space.least_pivot)
        target, active = point + step * scale, np.zeros(point.shape, bool)
        departing = np.zeros(len(point), bool)
    else:
        gradient, lower, upper = space.smooth_piece(point, now.gradient)
        gradient, least, most = gradient * scale, (lower - point) / scale, (upper - point) / scale
        step, plain, active = bounded_step(gradient, information, now.radius, least, most, space.least_pivot)
        target = np.where(step <= least, lower, np.where(step >= most, upper, point + step * scale))
        departing = (np.where(step > 0, -least, most) < 2 * np.abs(step)).any(axis=1)
    slope = np.vecdot(gradient, step)
    gain = slope - 0.5 * np.vecdot(step, apply(information, step))
    rounding = tol.EPSILON**2 * np.vecdot(np.abs(information.diagonal(0, 1, 2)), 1 + (point / scale) ** 2)
    return Step(target, np.abs(step).max(axis=1), slope, gain, plain, active, departing, rounding)


def _try(objective: Objective, now: Iterate, step: Step, space: Space, request: Request) -> None:
    """Evaluate the step, or the share of it that the line search has come to, and take it where it gains."""
    whole = (now.share == 1).all()
    trial = step.target if whole else space.clip(now.point + now.share[:, None] * (step.target - now.point))
    value, gradient, hessian = objective(trial, now.member, request)
    value = value - space.penalty(trial)
    rise = value - now.value
    accepted = (rise >= _required_rise(now, step, space)) & _usable(value, gradient, hessian)
    hopeless_start = rise > 10 * space.observations

    if whole and (accepted & step.plain & ~hopeless_start).all():
        now.point, now.value, now.gradient, now.hessian = trial, value, gradient, hessian
        now.last_gain = step.gain
        return

    # Newton's method descends an exponential wall one unit at a time: from a hopeless start, stride.
    stride = hopeless_start & (rise > 1.1 * step.gain) & (now.share >= 1)
    next_share = np.where(stride, np.minimum(2 * now.share, 16), 1.0)
    now.radius = np.where(accepted, _next_radius(now, step, rise), now.radius)
    now.share = np.where(accepted, next_share, _shortened(now.share, step, rise))
    now.blocked = now.blocked + ~(value > -np.inf)
    now.last_gain = np.where(accepted, step.gain, now.last_gain)
    moved = accepted | (value == np.inf)
    now.point, now.value = np.where(moved[:, None], trial, now.point), np.where(moved, value, now.value)
    now.gradient = np.where(accepted[:, None], gradient, now.gradient)
    now.hessian = np.where(accepted[:, None, None], hessian, now.hessian)


def _required_rise(now: Iterate, step: Step, space: Space) -> np.ndarray:
    """Armijo's condition, less the noise in the values."""
    noise = 0.1 * tol.SUM_ROUNDING * (np.abs(now.value) + space.observations) + np.sqrt(step.rounding)
    # So close to a maximum, the gradient is a better guide than a value from quadrature or a solver.
    nearly_there = step.plain & (step.gain < space.value_noise / 100) & (step.length**2 < space.value_noise)
    return 1e-4 * now.share * step.slope - noise - nearly_there * (space.value_noise / 10)


def _next_radius(now: Iterate, step: Step, rise: np.ndarray) -> np.ndarray:
    """Shrink the trust region after a step that had to be cut, and widen it after one that kept its
    promise."""
    taken = now.share * step.length
    widened = np.where(rise > 0.25 * step.gain, np.maximum(now.radius, 4 * taken), now.radius)
    return np.where(now.share < 1, np.maximum(2 * taken, 0.1 * now.radius), widened)


def _shortened(share: np.ndarray, step: Step, rise: np.ndarray) -> np.ndarray:
    """The maximum of the parabola through what is known of the line, within the usual safeguards."""
    promised = share * step.slope
    factor = np.clip(np.nan_to_num(0.5 * promised / (promised - rise), nan=0.3), 0.1, 0.5)
    return np.minimum(share * np.where(np.isfinite(rise), factor, 0.3), 1.0)
