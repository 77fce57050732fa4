"""A model that is any Python function of named parameters. The function holds the data."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from likely.errors import LikelyError, unknown
from likely.families.links import between, link_named
from likely.families.saved import priors_from, priors_to
from likely.models.abilities import SelfNesting
from likely.models.function.differences import DifferencedFunction, check_gradient
from likely.models.function.signatures import Gradient, LogLikelihood
from likely.models.protocols import Data, Likelihood, Model
from likely.optimize import FULL, VALUE, Evaluation, Objective, Request
from likely.regression.blocks import Scalar, parameter_space
from likely.regression.coordinates import Restrictions
from likely.regression.parameters import IDENTITY, Parameters, Reported
from likely.regression.row_sum import Scores
from likely.regression.specification import Options, numbers_by_name
from likely.regression.starts import StartingPoint
from likely.strict_json import JsonObject, read_number
from likely.symbolic.numeric import along_lines, stencil

MAX_PARAMETERS = 200
# On a log or logit scale, a start on a bound moves to this, just inside it.
_JUST_INSIDE = 7.0
# Where the function gives one number and no `nobs`, units are taken as if from this many observations.
_NOMINAL_OBSERVATIONS = 10.0
# In standard errors, the step of the differences that give each term's score.
_SCORE_STEP = 0.01


@dataclass(frozen=True)
class UserFunction:
    """`shapes` gives each keyword's shape, and `start` is a theta. `nobs` is NaN if it is not known."""

    loglik: LogLikelihood
    grad: Gradient | None
    shapes: Mapping[str, tuple[int, ...]]
    start: np.ndarray
    nobs: float
    sets = 1


@dataclass(frozen=True, eq=False)
class FunctionModel(Model, SelfNesting):
    """Bounds are kept by links, so the function is never called outside them."""

    parameters: Parameters
    specification: Options
    function_name: str
    why_unbounded = "Check that the function is a log-likelihood, not its negative, or bound the parameters."

    @property
    def name(self) -> str:
        return self.function_name

    def bind(self, data: Data, restrictions: Restrictions, cells: int = 0) -> Likelihood:
        assert isinstance(data, UserFunction)
        return FunctionLikelihood(self.parameters, data, restrictions)

    def without_priors(self) -> Self:
        return replace(self, specification=replace(self.specification, priors=None))

    @property
    def reachable_ranges(self) -> Mapping[str, tuple[float, float]]:
        return {p.name: (p.lower, p.upper) for p in self.parameters.reported}

    def is_the_same(self, data: Data, other: Model, other_data: Data) -> bool:
        if not (isinstance(data, UserFunction) and isinstance(other_data, UserFunction)):
            return False
        return (
            data.loglik.__wrapped__ is other_data.loglik.__wrapped__
            and self.reachable_ranges == other.reachable_ranges
        )

    def saved(self) -> JsonObject:
        """Only its name and its priors: a saved fit holds no code."""
        return {
            "model": None,
            "function": {"name": self.name, "priors": priors_to(self.specification.priors)},
        }

    @classmethod
    def from_saved(cls, saved: JsonObject) -> Self:
        entries, function = saved["parameters"], saved["function"]
        reported = []
        for entry in entries:
            lower, upper = map(read_number, entry["range"])
            reported.append(Reported(entry["name"], entry["theta"], link_named(entry["link"]), lower, upper))
        options = Options(priors=priors_from(function["priors"]))
        return cls(Parameters(len(entries), tuple(reported)), options, function["name"])


class FunctionLikelihood(Likelihood):
    kinked = False

    def __init__(self, parameters: Parameters, given: UserFunction, restrictions: Restrictions) -> None:
        self._given, self._function = given, _differenced(parameters, given)
        self.coordinates = restrictions.plain_coordinates()
        scale = np.array([[1.0 if parameter.link.unitless else np.nan for parameter in parameters.reported]])
        observations = np.array([np.nan_to_num(given.nobs, nan=_NOMINAL_OBSERVATIONS)])
        self.space = restrictions.space(self.coordinates, observations, scale).around(given.start)
        self.sets, self.length, self.cost, self.differenced = 1, 0, 3000.0 * parameters.size**2, True

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        return self._function(points, members, request)

    def nobs(self) -> float:
        return self._given.nobs

    def scores(self, point: np.ndarray, directions: np.ndarray) -> Scores:
        def terms(theta: np.ndarray) -> np.ndarray:
            return np.ravel(self._given.loglik(**self._function.keywords(theta)))

        if len(terms(point)) < 2:
            raise LikelyError(
                "Robust errors need each observation's part of the log-likelihood.",
                "Return one term for each, and not their sum.",
            )
        lines = [[terms(point + _SCORE_STEP * step * way) for step in stencil(1)[1:]] for way in directions.T]
        return Scores(along_lines(np.array(lines)).T / _SCORE_STEP, 1.0)

    def starts(self, objective: Objective, warm: bool = False) -> list[StartingPoint]:
        written = self.space.clip(self._given.start[None])
        if warm:
            return [StartingPoint(written)]
        return [
            StartingPoint(written),
            StartingPoint(self._simplex_search(objective, written[0]), origin=written),
        ]

    def _simplex_search(self, objective: Objective, theta: np.ndarray) -> np.ndarray:
        """A second start, from a search that needs no derivatives and so steps over kinks and small bumps."""
        from scipy.optimize import minimize

        stride = np.where(self.space.scale[0] > 0, 1.0, self._function.sizes / 2)

        def point(step: np.ndarray) -> np.ndarray:
            return self.space.clip((theta + stride * step)[None])

        def loss(step: np.ndarray) -> float:
            value = objective(point(step), np.zeros(1, int), VALUE).value - self.space.penalty(point(step))
            return float(np.nan_to_num(-value[0], nan=1e300))

        simplex = np.r_[np.zeros((1, len(theta))), np.eye(len(theta))]
        options = {"initial_simplex": simplex, "adaptive": len(theta) > 2, "fatol": 0.01, "xatol": np.inf}
        return point(
            minimize(loss, simplex[0], method="Nelder-Mead", options=options | {"maxfev": 60 * len(theta)}).x
        )


def _differenced(parameters: Parameters, given: UserFunction) -> DifferencedFunction:
    sizes = np.where(given.start != 0, np.abs(given.start), 1.0)
    return DifferencedFunction(given.loglik, given.grad, parameters, given.shapes, sizes)


def function_model(
    loglik: Callable[..., object],
    grad: Callable[..., object] | None,
    start: Mapping[str, ArrayLike],
    options: Options,
    nobs: float | None,
) -> tuple[FunctionModel, UserFunction]:
    """A fixed keyword needs no start. Without `nobs`, the length of what `loglik` returns gives it."""
    if not start:
        raise LikelyError(
            "`maximize` takes a function and a start for each of its parameters: maximize(f, {'a': 1})."
        )
    start = {
        **start,
        **{name: v for name, v in options.fixed.items() if name not in start and "[" not in name},
    }
    parameters, theta = _parameters(start, options)
    shapes = {keyword: np.shape(value) for keyword, value in start.items()}
    slopes = None if grad is None else Gradient(grad, list(start))
    given = UserFunction(LogLikelihood(loglik, list(start)), slopes, shapes, theta, math.nan)
    function = _differenced(parameters, given)
    with np.errstate(all="ignore"):
        first = given.loglik(**function.keywords(theta))  # unguarded, so that a mistake in it shows as itself
        if not np.isfinite(np.sum(first)):
            raise LikelyError(
                f"The log-likelihood is {np.sum(first)} at `start`.", "Choose a start where it is finite."
            )
        if grad is not None:
            check_gradient(function, theta)
    if nobs is not None or np.size(first) > 1:
        given = replace(given, nobs=np.size(first) if nobs is None else nobs)
    name = getattr(loglik, "__name__", "a function")
    return FunctionModel(parameters, replace(options, bounds={}), name), given


def _parameters(start: Mapping[str, ArrayLike], options: Options) -> tuple[Parameters, np.ndarray]:
    """One for each number in `start`, and their theta there."""
    entries = [
        (keyword, f"{keyword}[{','.join(map(str, at))}]" if at else keyword, np.asarray(value)[at])
        for keyword, value in start.items()
        for at in np.ndindex(np.shape(value))
    ]
    if len(entries) > MAX_PARAMETERS:
        raise LikelyError(f"`maximize` takes up to {MAX_PARAMETERS} parameters, not {len(entries):,}.")
    values, bounds = numbers_by_name("start", {name: value for _, name, value in entries}), options.bounds
    for name in bounds.keys() - start.keys() - values.keys():
        raise unknown("parameter, for `bounds`,", name, values)
    blocks = []
    for keyword, name, _ in entries:
        ends = bounds.get(name, bounds.get(keyword, (-np.inf, np.inf)))
        # A fixed value needs no link to keep it in range, and may lie on its bound.
        blocks.append(Scalar(name, IDENTITY if name in options.fixed else between(*ends), *ends))
    parameters = parameter_space(blocks)
    for name in options.fixed:
        parameters.position(name)
    theta = np.array([p.to_link(values[p.name], "`start`", closed=True) for p in parameters.reported])
    return parameters, np.nan_to_num(theta, posinf=_JUST_INSIDE, neginf=-_JUST_INSIDE)
