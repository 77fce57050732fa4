"""Any Python function of named parameters as a problem. Its derivatives come from differences."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import LikelyError, unknown
from ..families.links import between
from ..optimize import FULL, VALUE, Evaluation, Request
from ..symbolic.numeric import along_lines, from_stencil, stencil
from .modes import find_mode
from .parameters import IDENTITY, Parameters, Reported
from .priors import Prior
from .problem import Coordinates, Problem, constraints, space_of
from .range_ends import with_ends_tried
from .solutions import Solutions
from .specification import bounds_by_name, numbers_by_name
from .starts import Candidate

MAX_PARAMETERS = 200
# Steps aim at a second difference of this size: far above noise, and a tenth of a standard error.
_BEND = 0.01
# Doubling the step makes a parabola's second difference 4 times as large.
_PARABOLIC = 4.4


@dataclass(frozen=True)
class Function:
    """An `Objective` in theta. `shapes` gives each keyword's shape; `sizes` a typical size of each entry."""

    loglik: Callable[..., Any]
    grad: Callable[..., Any] | None
    parameters: Parameters
    shapes: Mapping[str, tuple[int, ...]]
    sizes: np.ndarray

    kinked = independent_rows = False
    differenced = True

    @property
    def cost(self) -> float:
        return 3000.0 * self.parameters.size**2

    def keywords(self, theta: np.ndarray) -> dict[str, Any]:
        values = iter(self.parameters.natural(theta).tolist())
        return {
            name: np.fromiter(values, float, int(np.prod(shape))).reshape(shape) if shape else next(values)
            for name, shape in self.shapes.items()
        }

    def value(self, theta: np.ndarray) -> float:
        try:
            return float(np.sum(self.loglik(**self.keywords(theta))))
        except (ArithmeticError, ValueError):  # how most numerical code says "outside my domain"
            return np.nan

    def stated_gradient(self, theta: np.ndarray) -> np.ndarray:
        assert self.grad is not None
        found = self.grad(**self.keywords(theta))
        parts = [found[name] for name in self.shapes] if isinstance(found, Mapping) else np.atleast_1d(found)
        flat = np.concatenate([np.ravel(part) for part in parts])
        if flat.shape != theta.shape:
            raise LikelyError(
                f"`grad` must give {len(theta)} derivatives, by name or in the order of `start`."
            )
        return flat * self.parameters.slopes(theta)

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        found = [self._at(point, request.order) for point in points]
        return Evaluation(*map(np.array, zip(*found)))

    def _at(self, theta: np.ndarray, order: int, stated: bool = True) -> tuple[float, np.ndarray, np.ndarray]:
        size, centre = len(theta), self.value(theta)
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        if not order or not np.isfinite(centre):
            return centre, gradient, hessian
        steps, lines = map(np.array, zip(*(self._step(theta, j, centre) for j in range(size))))
        lengths = steps.diagonal()
        if stated and self.grad is not None:
            slopes = [
                [self.stated_gradient(theta + multiple * step) for multiple in stencil(1)[1:]]
                for step in steps
            ]
            hessian = along_lines(np.array(slopes)) / lengths[:, None]
            return centre, self.stated_gradient(theta), (hessian + hessian.T) / 2
        diagonals = [self.value(theta + offsets * lengths) for offsets in stencil(size)[1 + 4 * size :]]
        gradient, hessian = from_stencil(np.r_[centre, lines.ravel(), diagonals], size)
        return centre, gradient / lengths, hessian / np.outer(lengths, lengths)

    def _line(self, theta: np.ndarray, step: np.ndarray) -> list[float]:
        return [self.value(theta + multiple * step) for multiple in stencil(1)[1:]]

    def _step(self, theta: np.ndarray, j: int, centre: float) -> tuple[np.ndarray, list[float]]:
        unitless = self.parameters.reported[j].link.unitless
        length = 0.02 * (1.0 if unitless else max(abs(theta[j]), self.sizes[j]))
        step, may_grow = np.zeros(len(theta)), not unitless
        for _ in range(12):
            step[j] = (theta[j] + length) - theta[j]
            line = self._line(theta, step)
            bend = abs(line[0] + line[3] - 2 * centre) / 4
            if not np.isfinite(sum(line)):
                length, may_grow = length / 30, False
            elif bend > 4 * _BEND * max(1.0, 1e-6 * abs(centre)):
                length, may_grow = length * np.sqrt(_BEND * max(1.0, 1e-6 * abs(centre)) / bend), False
            elif _steeper_than_a_parabola(line, centre):
                length, may_grow = length / 4, False
            elif may_grow and np.ptp(line) < 1e-7 and length < 1e12 * self.sizes[j]:
                length *= 100
            else:
                break
        return step, line


def _steeper_than_a_parabola(line: list[float], centre: float) -> bool:
    """Whether a step spans an exponential tail, where differences are far from the derivatives."""
    outer, inner = line[0] + line[3] - 2 * centre, line[1] + line[2] - 2 * centre
    return abs(outer) > _PARABOLIC * abs(inner) + 1e-12 * abs(centre)


def maximize_function(
    loglik: Callable[..., Any],
    start: Mapping[str, Any],
    bounds: Any,
    grad: Any,
    nobs: float | None,
    priors: Any,
    fixed: Any,
) -> tuple[Problem, Solutions, float]:
    """Also gives the number of observations: as stated, or the length of what `loglik` returns, or NaN."""
    fixed = numbers_by_name("fixed", fixed)
    function, theta = _function(
        loglik, grad, _with_fixed(loglik, start, fixed), bounds_by_name(bounds), fixed
    )
    parameters = function.parameters
    with np.errstate(all="ignore"):
        first = loglik(**function.keywords(theta))  # unguarded, so that a mistake in it shows as itself
        if not np.isfinite(np.sum(first)):
            raise LikelyError(
                f"The log-likelihood is {np.sum(first)} at `start`. Choose a start where it is finite."
            )
        if grad is not None:
            _check_gradient(function, theta)
        observations = nobs if nobs is not None else np.size(first) if np.size(first) > 1 else np.nan
        prior = Prior.of(priors, parameters, None)
        if prior is not None and prior.jeffreys:
            raise LikelyError(
                "Jeffreys' prior needs a distribution for the data, which `maximize` does not have."
            )
        for name in fixed:
            parameters.position(name)
        origin, held, lower, upper = constraints(parameters, fixed, {}, prior)
        coordinates = Coordinates(origin, held, np.zeros_like(held))
        unit = np.array([[1.0 if parameter.link.unitless else np.nan for parameter in parameters.reported]])
        space = space_of(
            coordinates, np.array([np.nan_to_num(observations, nan=10.0)]), unit, lower, upper, prior
        )
        problem = Problem(parameters, 1, coordinates, space.around(theta), function, prior, stored=function)
        starts = [Candidate(space.clip(theta[None]))]
        starts.append(
            Candidate(
                _simplex_search(problem, starts[0].points[0], function.sizes)[None], origin=starts[0].points
            )
        )
        return problem, with_ends_tried(problem, find_mode(problem, starts)), observations


def _with_fixed(loglik: Any, start: Any, fixed: Mapping[str, float]) -> Mapping[str, Any]:
    """A start for every keyword of the function: a fixed one needs none of its own."""
    if not callable(loglik) or not isinstance(start, Mapping) or not start:
        raise LikelyError(
            "`maximize` takes a function and a start for each of its parameters: maximize(f, {'a': 1})."
        )
    whole = {
        **start,
        **{name: value for name, value in fixed.items() if name not in start and "[" not in name},
    }
    try:
        inspect.signature(loglik).bind(**whole)
    except TypeError as error:
        raise LikelyError(f"The names in `start` and `fixed` must be the function's own: {error}.") from None
    return whole


def _function(
    loglik: Callable[..., Any],
    grad: Any,
    start: Mapping[str, Any],
    bounds: Mapping[str, tuple[float, float]],
    fixed: Mapping[str, float],
) -> tuple[Function, np.ndarray]:
    entries = [
        (keyword, f"{keyword}[{','.join(map(str, at))}]" if at else keyword, np.asarray(value)[at])
        for keyword, value in start.items()
        for at in np.ndindex(np.shape(value))
    ]
    if len(entries) > MAX_PARAMETERS:
        raise LikelyError(f"`maximize` takes up to {MAX_PARAMETERS} parameters, not {len(entries):,}.")
    values = numbers_by_name("start", {name: value for _, name, value in entries})
    for name in bounds.keys() - start.keys() - values.keys():
        raise unknown("parameter, for `bounds`,", name, values)
    ends = [bounds.get(name, bounds.get(keyword, (-np.inf, np.inf))) for keyword, name, _ in entries]
    # A fixed value needs no link to keep it in range, and may lie on its bound.
    reported = [
        Reported(name, i, IDENTITY if name in fixed else between(*end), *end)
        for i, (name, end) in enumerate(zip(values, ends))
    ]
    theta = np.array([p.to_link(values[p.name], "`start`", closed=True) for p in reported])
    theta = np.nan_to_num(theta, posinf=7.0, neginf=-7.0)  # a start on a bound moves just inside it
    shapes = {keyword: np.shape(value) for keyword, value in start.items()}
    return Function(
        loglik, grad, Parameters(len(theta), tuple(reported)), shapes, np.where(theta != 0, abs(theta), 1.0)
    ), theta


def _check_gradient(function: Function, theta: np.ndarray) -> None:
    _, expected, hessian = function._at(theta, 2, stated=False)
    found = function.stated_gradient(theta)
    wrong = np.abs(found - expected) > 1e-3 * (np.abs(expected) + np.sqrt(np.abs(hessian.diagonal())))
    if wrong.any():
        j = int(np.argmax(wrong))
        slope = function.parameters.slopes(theta)[j]
        raise LikelyError(
            f"`grad` gives {found[j] / slope:.6g} for `{function.parameters.names[j]}` at the start, but "
            f"the function's own slope is {expected[j] / slope:.6g}. Mend it, or leave it out."
        )


def _simplex_search(problem: Problem, theta: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A second start, from a search that needs no derivatives and so steps over kinks and small bumps."""
    from scipy.optimize import minimize

    scale = np.where(problem.space.unit[0] > 0, 1.0, sizes / 2)

    def point(step: np.ndarray) -> np.ndarray:
        return problem.space.clip((theta + scale * step)[None])

    def loss(step: np.ndarray) -> float:
        value = problem.objective(point(step), np.zeros(1, int), VALUE).value - problem.space.penalty(
            point(step)
        )
        return float(np.nan_to_num(-value[0], nan=1e300))

    simplex = np.r_[np.zeros((1, len(theta))), np.eye(len(theta))]
    options = {
        "initial_simplex": simplex,
        "adaptive": len(theta) > 2,
        "fatol": 0.01,
        "xatol": np.inf,
        "maxfev": 60 * len(theta),
    }
    return point(minimize(loss, simplex[0], method="Nelder-Mead", options=options).x)[0]
