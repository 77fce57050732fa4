"""One safeguarded Newton loop for a whole batch. Members leave it as they finish."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Self

import numpy as np

from .objective import FULL, Objective, Request, apply
from .space import Space
from .steps import bounded_step, newton_step

MAX_PASSES = 400
# A Newton step this short, in units, leaves estimates right to its square and errors right to its size.
PRECISION = 1e-8
_NEGLIGIBLE_GAIN = 1e-11
_NOTABLE_GAIN = 1e-4
_FIRST_RADIUS = 3.0
_EPS = float(np.finfo(float).eps)


class Outcome(IntEnum):
    PEAK = 0  # Newton's method converged at a well-conditioned maximum
    LEVEL = 1  # nothing more to gain, but the top may be flat or infinitely far away
    SPIKE = 2  # the objective rose until floating point could no longer resolve its peak
    STUCK = 3  # no step gained although the gradient promised it, or the passes ran out
    INFEASIBLE = 4  # the start was outside the domain


@dataclass
class Batch:
    """Arrays that all have one entry per member."""

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(array[which] for array in vars(self).values()))

    def put(self, which: np.ndarray, other: Self) -> None:
        for name, array in vars(self).items():
            array[which] = getattr(other, name)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))


@dataclass
class Climb(Batch):
    """Where each member ended. `drift` is how far it has moved since it last gained anything notable."""

    point: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    unit: np.ndarray
    outcome: np.ndarray
    pressed: np.ndarray
    drift: np.ndarray
    passes: np.ndarray

    @property
    def settled(self) -> np.ndarray:
        return self.outcome <= Outcome.LEVEL


@dataclass
class _Walkers(Batch):
    """The members still climbing."""

    position: np.ndarray  # in the batch
    member: np.ndarray
    point: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    unit: np.ndarray
    radius: np.ndarray
    share: np.ndarray  # of the proposed step that the line search tries next
    idle: np.ndarray  # passes in a row with a negligible gain
    last_gain: np.ndarray
    last_grain: np.ndarray
    anchor: np.ndarray  # the point after the last notable gain
    first_value: np.ndarray


def climb(
    objective: Objective,
    starts: np.ndarray,
    members: np.ndarray,
    space: Space,
    precision: float = PRECISION,
    max_passes: int = MAX_PASSES,
) -> Climb:
    """Maximise each member from its start. The caller silences floating-point warnings."""
    if not objective.kinked:
        return _newton(objective, starts, members, space, FULL, precision, max_passes)
    # Newton cannot climb a kink: round it off, and follow the maximum as the rounding shrinks.
    point, previous = starts, None
    for smoothing in 10.0 ** -np.arange(0, 11):
        found = _newton(objective, point, members, space, Request(2, smoothing), 0.1 * smoothing, max_passes)
        space = replace(space, unit=found.unit)
        # The path is nearly straight in the smoothing, so the next point can be foreseen.
        point = found.point if previous is None else found.point + (found.point - previous) / 10
        previous = found.point
    value, _, found.hessian = objective(found.point, members, FULL)
    found.value = value - space.penalty(found.point)
    return found


def _newton(
    objective: Objective,
    starts: np.ndarray,
    members: np.ndarray,
    space: Space,
    request: Request,
    precision: float,
    max_passes: int,
) -> Climb:
    count = len(starts)
    point = space.clip(starts)
    value, gradient, hessian = objective(point, members, request)
    value = value - space.penalty(point)
    unit = _units(space, point, hessian)
    ones = np.ones(count)
    now = _Walkers(
        position=np.arange(count),
        member=members,
        point=point,
        value=value,
        gradient=gradient,
        hessian=hessian,
        unit=unit,
        radius=_FIRST_RADIUS * ones,
        share=ones,
        idle=0 * ones,
        last_gain=np.inf * ones,
        last_grain=np.inf * ones,
        anchor=point,
        first_value=value,
    )
    finished: list[tuple[np.ndarray, Climb]] = []

    def retire(leaving: np.ndarray, ended: Climb) -> None:
        nonlocal now, space
        if leaving.all():
            finished.append((now.position, ended))
            now = replace(now, position=now.position[:0])
        else:
            finished.append((now.position[leaving], ended.take(leaving)))
            staying = np.flatnonzero(~leaving)
            now, space = now.take(staying), space.take(staying)

    usable = _usable(value, gradient, hessian)
    if not usable.all() or not point.shape[1]:
        outcome = np.select([usable, value == np.inf], [Outcome.PEAK, Outcome.SPIKE], Outcome.INFEASIBLE)
        retire(~usable | (not point.shape[1]), _ended(now, point, value, outcome, None, 1))

    passes = 1
    while len(now.position):
        move = _propose(now, space)
        outcome = _judge(now, space, move, precision, passes >= max_passes)
        leaving = outcome >= 0
        if leaving.any():
            # The last Newton step is too short to need checking, and doubles the correct digits.
            peak = outcome == Outcome.PEAK
            point = np.where(peak[:, None], move.target, now.point)
            gradient = now.gradient + apply(now.hessian, point - now.point)
            retire(
                leaving,
                _ended(
                    replace(now, gradient=gradient),
                    point,
                    now.value + peak * move.gain,
                    outcome,
                    move.pressed,
                    passes,
                ),
            )
            if not len(now.position):
                break
            move = move.take(~leaving)
        _advance(objective, now, space, move, request)
        passes += 1

    if len(finished) == 1:
        return finished[0][1]
    order = np.argsort(np.concatenate([position for position, _ in finished]))
    return Climb.join([ended for _, ended in finished]).take(order)


def _units(space: Space, point: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    from_curvature = np.sqrt(space.observations[:, None] / np.abs(hessian.diagonal(0, 1, 2)))
    usable = (from_curvature > 0) & (from_curvature < np.inf)
    fallback = np.where(usable, from_curvature, np.where(point != 0, np.abs(point), 1.0))
    return np.where(space.unit > 0, space.unit, fallback)


def _usable(value: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    return np.isfinite(value + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))


def _ended(
    now: _Walkers,
    point: np.ndarray,
    value: np.ndarray,
    outcome: np.ndarray,
    pressed: np.ndarray | None,
    passes: int,
) -> Climb:
    pressed = np.zeros(point.shape, bool) if pressed is None else pressed
    counts = np.full(len(point), passes)
    return Climb(
        point, value, now.gradient, now.hessian, now.unit, outcome, pressed, point - now.anchor, counts
    )


@dataclass
class _Move(Batch):
    target: np.ndarray
    length: np.ndarray  # in units
    slope: np.ndarray  # of the objective along the whole step
    gain: np.ndarray  # that the quadratic model promises
    plain: np.ndarray
    pressed: np.ndarray
    departing: np.ndarray  # from a bound, by a step as long as its distance from that bound
    grain: np.ndarray  # what the objective loses when the point moves by one rounding error


def _propose(now: _Walkers, space: Space) -> _Move:
    unit, point = now.unit, now.point
    information = now.hessian * (-unit[:, :, None] * unit[:, None, :])
    if space.lower is None and space.kink_rate is None:
        gradient = now.gradient * unit
        step, plain = newton_step(gradient, information, now.radius)
        target, pressed = point + step * unit, np.zeros(point.shape, bool)
        departing = np.zeros(len(point), bool)
    else:
        gradient, lower, upper = space.smooth_piece(point, now.gradient)
        gradient, least, most = gradient * unit, (lower - point) / unit, (upper - point) / unit
        step, plain, pressed = bounded_step(gradient, information, now.radius, least, most)
        target = np.where(step <= least, lower, np.where(step >= most, upper, point + step * unit))
        departing = (np.where(step > 0, -least, most) < 2 * np.abs(step)).any(axis=1)
    slope = np.vecdot(gradient, step)
    gain = slope - 0.5 * np.vecdot(step, apply(information, step))
    grain = _EPS**2 * np.vecdot(np.abs(information.diagonal(0, 1, 2)), 1 + (point / unit) ** 2)
    return _Move(target, np.abs(step).max(axis=1), slope, gain, plain, pressed, departing, grain)


def _judge(now: _Walkers, space: Space, move: _Move, precision: float, exhausted: bool) -> np.ndarray:
    """The outcome of each member that should stop here, and -1 for the others."""
    rows = space.observations
    # No step can be surer than the rounding of the point itself.
    allowed = precision**2 + 16 * move.grain / rows
    peak = move.plain & (move.length**2 <= allowed) & (move.gain <= 10 * allowed * rows)
    # An end of the support is a wall: the steps away from it start as small as rounding, yet each one gains.
    escaping = move.departing & move.plain & (move.gain > _NOTABLE_GAIN) & (now.share >= 1) & (not exhausted)
    peak &= ~escaping
    outcome = peak - 1
    # Far from any trouble, which is nearly always, the tests below need not run.
    gaining = (move.gain > 1e-7) | move.plain & (move.gain < 1e-3 * now.last_gain)
    if ((peak | gaining) & (move.grain < 1e-12) & (now.share >= 1)).all() and not exhausted:
        now.idle = 0 * now.idle
        return outcome
    # Against a cliff the radius shrinks, and the gain with it: judge by what a whole unit would promise.
    reined = ~move.plain & (move.length > 0.2 * now.radius)
    gain = move.gain / np.where(reined, np.minimum(now.radius, 1.0), 1.0)
    returning = escaping | (move.gain > 1.5 * now.last_gain) & (move.length > 0.3)  # or from a plateau
    now.idle = np.where((gain <= _NEGLIGIBLE_GAIN + 16 * move.grain) & ~returning, now.idle + 1, 0)
    blocked = (now.share < 1e-12) | (now.share * move.length < 1e-15) & (now.share < 1)
    # A line search cannot see gains below the noise in the objective's value.
    within_noise = (now.share < 0.01) & (gain < 1e-6 + np.sqrt(move.grain))
    outcome[blocked | exhausted] = Outcome.STUCK
    outcome[(now.idle >= 3) | within_noise | exhausted & (gain < 1e-8)] = Outcome.LEVEL
    outcome[peak] = Outcome.PEAK
    unresolved = (move.grain > 1e-2 * rows) | (move.grain > 0.3) & (now.value > now.first_value + 10)
    # Leaving a wall, where the objective falls to -inf, the curvature is huge too, but it shrinks.
    unresolved &= ((move.grain > 0.5 * now.last_grain) | (outcome >= 0)) & ~escaping
    now.last_grain = move.grain
    ending = (move.gain < 100 * rows) | (outcome == Outcome.LEVEL)
    outcome[unresolved & ending | (now.value == np.inf)] = Outcome.SPIKE
    return outcome


def _advance(objective: Objective, now: _Walkers, space: Space, move: _Move, request: Request) -> None:
    """Try the move, and keep it for the members that gain."""
    share = now.share
    whole = (share == 1).all()
    trial = move.target if whole else space.clip(now.point + share[:, None] * (move.target - now.point))
    value, gradient, hessian = objective(trial, now.member, request)
    value = value - space.penalty(trial)
    rise = value - now.value
    noise = 1e-13 * (np.abs(now.value) + space.observations) + np.sqrt(move.grain)
    # So close to a top, the gradient is a better guide than a value that comes from quadrature or a solver.
    noise += 1e-7 * (move.plain & (move.gain < 1e-8) & (move.length < 1e-3))
    accepted = (rise >= 1e-4 * share * move.slope - noise) & _usable(value, gradient, hessian)
    if whole and (accepted & move.plain & (rise < 10 * space.observations)).all():
        now.anchor = np.where((rise > _NOTABLE_GAIN)[:, None], trial, now.anchor)
        now.point, now.value, now.gradient, now.hessian, now.last_gain = (
            trial,
            value,
            gradient,
            hessian,
            move.gain,
        )
        return

    def where_accepted(new: np.ndarray, old: np.ndarray) -> np.ndarray:
        return np.where(accepted.reshape(-1, *[1] * (new.ndim - 1)), new, old)

    taken = share * move.length
    grown = np.where(rise > 0.25 * move.gain, np.maximum(now.radius, 4 * taken), now.radius)
    now.radius = where_accepted(
        np.where(share < 1, np.maximum(2 * taken, 0.1 * now.radius), grown), now.radius
    )
    # Newton's method descends an exponential wall one unit at a time: from a hopeless start, stride.
    stride = (rise > 10 * space.observations) & (rise > 1.1 * move.gain) & (share >= 1)
    interpolated = np.nan_to_num(0.5 * share * move.slope / (share * move.slope - rise), nan=0.3)
    shortened = np.minimum(share * np.where(np.isfinite(value), np.clip(interpolated, 0.1, 0.5), 0.3), 1.0)
    now.share = where_accepted(np.where(stride, np.minimum(2 * share, 16), 1.0), shortened)
    now.anchor = np.where((accepted & (rise > _NOTABLE_GAIN))[:, None], trial, now.anchor)
    now.last_gain = where_accepted(move.gain, now.last_gain)
    now.point = np.where((accepted | (value == np.inf))[:, None], trial, now.point)
    now.value = np.where(accepted | (value == np.inf), value, now.value)
    now.gradient, now.hessian = where_accepted(gradient, now.gradient), where_accepted(hessian, now.hessian)
