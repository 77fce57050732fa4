"""Functions of a fit's parameters, with delta-method and profile intervals."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.estimation.solutions import undetermined
from likely.families.distribution import common_shape
from likely.families.links import LINKS, Link
from likely.inference.competing_modes import with_competing_modes
from likely.inference.constrained import PenalisedConstraint
from likely.inference.intervals import wald_ends
from likely.inference.profile_ends import EXPONENT_LIMIT, profile_ends
from likely.inference.profiles import (
    fall_for,
    in_coordinates,
    only_surface,
    profile_intervals,
    warn_if_adrift,
    warn_if_higher,
)
from likely.optimize import Evaluation
from likely.regression.distributions import RowDistributions
from likely.regression.parameters import IDENTITY, function_of_theta
from likely.symbolic import Expr, Value, substitute
from likely.symbolic.numeric import along_lines, from_stencil, stencil
from likely.symbolic.text import parse_expression
from likely.symbolic.tracing import trace
from likely.types import Numbers

_STEP = 1e-3


class Functional(Protocol):
    """An array of `shape`, flattened to targets, as a function of theta; smooth on the scale of `link`."""

    shape: tuple[int, ...]
    link: Link
    smooth: bool
    profiled: bool  # whether it is a function of theta alone, and so has a profile

    @property
    def own_error(self) -> Any:
        """On the link scale, from what is uncertain besides theta."""

    def values(self, theta: np.ndarray) -> np.ndarray:
        """(batch, targets) on the response scale."""
        ...

    def changes(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Slopes on the link scale at one theta, along (size, m) directions: (targets, m)."""
        ...

    def __call__(self, theta: np.ndarray, targets: np.ndarray) -> Evaluation:
        """Target `targets[i]` at `theta[i]`, on the link scale."""
        ...


class OfParameters:
    """An expression in the reported parameters."""

    shape: tuple[int, ...] = ()
    link, smooth, profiled, own_error = IDENTITY, True, True, 0.0

    def __init__(self, result: Result, formula: str | Callable[..., object]) -> None:
        parameters = result.parameters
        if not isinstance(formula, str):
            expression = trace(formula, relative=True).expression
        else:
            expression = parse_expression(formula, (*parameters.positions, *result.fixed))
        meaning: dict[str, Value] = {"pi": math.pi, **result.fixed}
        for name in expression.symbols - (meaning.keys() - parameters.positions.keys()):
            meaning[name] = parameters.named(name).response_scale
        self.expression: Expr = substitute(expression, meaning)

    def values(self, theta: np.ndarray) -> np.ndarray:
        return function_of_theta(self.expression)(theta, 0).value[:, None]

    def changes(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return function_of_theta(self.expression)(theta[None], 1).gradient @ directions

    def __call__(self, theta: np.ndarray, targets: np.ndarray) -> Evaluation:
        return function_of_theta(self.expression)(theta)


class OfRows:
    """A feature of each row's distribution: `method` of the fitted family, at `argument` if it takes one.

    Its derivatives are differences in the few predictors that a row sees, over a fraction of their own
    errors.
    """

    def __init__(
        self, result: Result, distributions: RowDistributions, method: str, argument: Any = None
    ) -> None:
        self.distributions, self.method, model = distributions, method, distributions.model
        support = model.family.support
        if model.family.response == "vector":
            raise LikelyError(
                "A vector response has no single such quantity. Use `predict().mean()`, or `derive`."
            )
        try:
            self.shape = np.broadcast_shapes(distributions.shape, np.shape(argument))
        except ValueError:
            raise LikelyError(
                f"{np.size(argument)} values do not pair up with {distributions.rows.length} rows. Give one "
                "value, one for each row, or a column `values[:, None]` for every combination."
            ) from None
        self._row = np.broadcast_to(
            np.arange(distributions.rows.length).reshape(distributions.shape), self.shape
        ).ravel()
        self._argument = None if argument is None else np.broadcast_to(argument, self.shape).ravel()
        self._require_in_range(result.theta)
        unit_range = method == "sf" or (support.lower, support.upper) == (0, 1)
        self.link = LINKS["logit" if unit_range else "log" if support.lower == 0 else "identity"]
        self.smooth = not (method == "ppf" and support.discrete)
        self._result = result
        self.profiled = not distributions.conditional

    def _require_in_range(self, theta: np.ndarray) -> None:
        if self.distributions.model.guarded:
            with np.errstate(all="ignore"):
                self.distributions.checked_nodes(theta[None])

    @property
    def may_be_on_edge(self) -> bool:
        model = self.distributions.model
        return bool(model.guarded) and model.family.support.discrete

    def unlinked(self) -> tuple[OfRows, np.ndarray]:
        """The same on its own scale, with its limits, (targets, 2). A row on its edge is at an end of the
        link."""
        plain, limits = (
            copy.copy(self),
            np.tile(self.link.inverse(np.array([-np.inf, np.inf])), (len(self._row), 1)),
        )
        plain.link, family = IDENTITY, self.distributions.model.family
        if self.method == "mean" and family.trials is not None:
            limits[:, 1] = np.broadcast_to(
                self.distributions.rows.trials(self.distributions.model), (1, self.distributions.rows.length)
            )[0, self._row]
        return plain, limits

    @property
    def own_error(self) -> Numbers:
        """A known group's effect, in the first parameter's predictor, is uncertain even if theta is not."""
        distributions = self.distributions
        main = [
            i
            for i, predictor in enumerate(distributions.model.predictors)
            if predictor.name in distributions.model.family.main
        ]
        if distributions.predictor_errors is None or self.profiled or not main:
            return 0.0
        slope = self._slope(self._predictors(self._result.theta[None]), main[0])
        return slope * distributions.predictor_errors[self._row]

    def _at(self, predictors: list[Numbers], targets: Any) -> np.ndarray:
        distributions, row = self.distributions, self._row[targets]
        inputs = {name: v[:, row] if v.ndim else v for name, v in distributions.inputs().items()}
        named = {
            predictor.symbol: values for predictor, values in zip(distributions.model.predictors, predictors)
        }
        distribution = distributions.given(inputs | named)
        values = getattr(distribution, self.method)(
            *([] if self._argument is None else [self._argument[targets]])
        )
        return np.broadcast_to(values, np.broadcast_shapes(np.shape(values), (1, len(row))))

    def _predictors(self, theta: np.ndarray) -> list[Numbers]:
        predictors = self.distributions.predictors(theta).values()
        return [
            values[:, self._row] if np.ndim(values) and values.shape[1] > 1 else values
            for values in predictors
        ]

    @cached_property
    def _scales(self) -> list[np.ndarray]:
        """For each predictor, the distance of which the differences take a small share."""
        result, scales = self._result, []
        moves = self._predictors(
            np.concatenate(
                [result.cov_factor, result.null_directions[:, result.null_directions.any(axis=0)]], axis=1
            ).T
        )
        for predictor, move in zip(self.distributions.model.predictors, moves):
            error = 30 * np.linalg.norm(np.atleast_2d(move), axis=0)
            error = np.minimum(error, 5.0) if predictor.link.unitless else error
            scales.append(np.broadcast_to(np.where(error > 0, error, 1e-3), self._row.shape))
        return scales

    def _slope(self, predictors: list[Numbers], by: int) -> np.ndarray:
        step = _STEP * self._scales[by]
        moved = [*predictors[:by], predictors[by] + stencil(1)[1:] * step, *predictors[by + 1 :]]
        values = self.link.forward(self._at(moved, slice(None)))
        return along_lines(np.broadcast_to(values, (4, len(step)))[None])[0] / step

    def values(self, theta: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self._at(self._predictors(theta), slice(None)), (len(theta), len(self._row)))

    def changes(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        predictors, total = self._predictors(theta[None]), np.zeros((directions.shape[1], len(self._row)))
        for i, move in enumerate(self._predictors(directions.T)):
            if np.any(move):
                total += move * self._slope(predictors, i)
        return total.T

    @cached_property
    def _forms(self) -> np.ndarray:
        """Each predictor of each target as a linear form in theta: (targets, predictors, size)."""
        size = self.distributions.model.parameters.size
        return np.stack(
            [np.broadcast_to(form, (size, len(self._row))) for form in self._predictors(np.eye(size))]
        ).transpose(2, 0, 1)

    def __call__(self, theta: np.ndarray, targets: np.ndarray) -> Evaluation:
        forms = self._forms[targets]
        predictors = list((forms @ theta[:, :, None]).transpose(1, 2, 0))
        steps = _STEP * np.array([scale[targets] for scale in self._scales])
        moved = [
            predictor + offsets[:, None] * step
            for predictor, offsets, step in zip(predictors, stencil(len(predictors)).T, steps)
        ]
        values = self.link.forward(self._at(moved, targets))
        gradient, hessian = from_stencil(values, len(predictors))
        return Evaluation(values[0], (gradient / steps).T, (hessian / steps / steps[:, None]).T).through(
            forms
        )


class OfSeries:
    """As `OfRows`, where a row's distribution depends on all of theta, through the rows before it."""

    smooth, profiled, own_error = True, False, 0.0

    def __init__(self, distributions: RowDistributions, method: str, argument: np.ndarray | None) -> None:
        self.distributions, self.method = distributions, method
        self.arguments = [] if argument is None else [argument]
        self.shape = common_shape(
            "these rows", () if argument is None else argument.shape, distributions.shape
        )
        self.link = LINKS["logit" if method == "sf" else "identity"]

    def values(self, theta: np.ndarray) -> np.ndarray:
        features = (getattr(self.distributions.distribution(one), self.method) for one in theta)
        return np.array([np.ravel(feature(*self.arguments)) for feature in features])

    def changes(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        self.distributions.require_slopes(self.method)
        ahead, behind = (
            self.link.forward(self.values(theta + step * directions.T)) for step in (_STEP, -_STEP)
        )
        return ((ahead - behind) / (2 * _STEP)).T

    def __call__(self, theta: np.ndarray, targets: np.ndarray) -> Evaluation:
        raise NotImplementedError("it is not `profiled`")


def functional_of(
    result: Result, distributions: RowDistributions, method: str, argument: np.ndarray | None = None
) -> Functional:
    if distributions.by_row:
        return OfRows(result, distributions, method, argument)
    return OfSeries(distributions, method, argument)


@dataclass(frozen=True, eq=False, repr=False)
class Derived:
    """A quantity at the estimates. `value` and `se` are numbers, or arrays for several rows."""

    result: Result
    functional: Functional
    name: str
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)  # what tells its values apart

    def shaped(self, values: np.ndarray) -> Numbers:
        return values.reshape(self.functional.shape).copy() if self.functional.shape else float(values.item())

    @cached_property
    def _undetermined(self) -> np.ndarray:
        """Whether each value would change if another of some aliased columns had been left out."""
        result = self.result
        if not (aliasing := result.aliasing).size:
            return np.zeros(math.prod(self.functional.shape), bool)
        with np.errstate(all="ignore"):
            if not self.functional.smooth:
                here, moved = (self.functional.values(result.theta + step * aliasing.T) for step in (0, 10))
                return (here != moved).any(axis=0)
            changes = self.functional.changes(result.theta, np.c_[result.cov_factor, aliasing])
        return undetermined(*np.split(changes, [len(result.theta)], axis=1))

    @cached_property
    def _values(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.where(self._undetermined, np.nan, self.functional.values(self.result.theta[None])[0])

    @cached_property
    def _link_errors(self) -> np.ndarray:
        result, size = self.result, len(self.result.theta)
        if not self.functional.smooth or not size:
            return np.full(len(self._values), np.nan if size else 0.0)
        with np.errstate(all="ignore"):
            changes = self.functional.changes(
                result.theta,
                np.c_[result.cov_factor, result.null_directions[:, result.null_directions.any(axis=0)]],
            )
            spread, null_directions = changes[:, :size], changes[:, size:]
            return np.where(
                undetermined(spread, null_directions),
                np.nan,
                np.hypot(np.linalg.norm(spread, axis=1), self.functional.own_error),
            )

    @property
    def value(self) -> Any:
        return self.shaped(self._values)

    @property
    def se(self) -> Any:
        """By the delta method; NaN where that does not apply."""
        link = self.functional.link
        with np.errstate(all="ignore"):
            errors = self._link_errors * link.slope(link.forward(self._values))
        # A value that is certain, such as the chance of surviving time 0, sits at the end of its link.
        certain = np.isinf(self._linked) & np.isfinite(self._values) & (self.result.status == "converged")
        return self.shaped(np.where(certain, 0.0, errors))

    @property
    def _linked(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.functional.link.forward(self._values)

    def interval(self, level: float, method: str) -> tuple[Numbers, Numbers]:
        link = self.functional.link
        if not self.functional.smooth:
            raise LikelyError(
                'A quantile of counts moves in steps, so its interval needs method="bootstrap".'
            )
        if method == "profile" and not self.functional.profiled:
            raise LikelyError(
                'This quantity depends on the data as well as on the parameters: use method="wald".'
            )
        with np.errstate(all="ignore"):
            ends = (
                wald_ends(self._linked, self._link_errors, level)
                if method == "wald"
                else self._profile(level)
            )
            ends = np.where(
                np.isinf(self._linked)
                & (self.se == 0 if not self.functional.shape else self.se.ravel() == 0),
                self._linked,
                ends,
            )
            low, high = link.inverse(np.where(self._undetermined, [[-np.inf], [np.inf]], ends))
        return self.shaped(low), self.shaped(high)

    def _profile(self, level: float) -> np.ndarray:
        result, count = self.result, len(self._values)
        for position, parameter in enumerate(result.parameters.reported):
            if parameter.response_scale is getattr(self.functional, "expression", None):
                return profile_intervals(result, [position], lambda df: float(fall_for(level, df))).T
        problem, surface = only_surface(result, "profile intervals")
        if not result.k:
            return np.array([self._linked, self._linked])
        functional, reach = self.functional, np.inf if self.functional.link is IDENTITY else EXPONENT_LIMIT
        limits = np.tile([-reach, reach], (count, 1))
        if isinstance(functional, OfRows) and functional.may_be_on_edge:
            (functional, limits), reach = functional.unlinked(), np.inf
        constraint = with_competing_modes(
            PenalisedConstraint(surface, in_coordinates(problem, surface, functional), count), problem
        )
        regular = np.linalg.norm(constraint.gradient[:, 0] @ surface.point_factor[0], axis=1) > 0
        edges = any(parameter.edge for parameter in result.parameters.reported)
        finite = np.isfinite(constraint.centre) & np.isfinite(constraint.gradient).all(axis=2)
        finite &= ~self._undetermined[:, None]
        found = profile_ends(
            constraint, fall_for(level, 1 + (edges & ~regular)), limits, finite & [True, True]
        )
        warn_if_higher(problem, found.higher)
        warn_if_adrift([self.name] * bool(found.adrift.any()))
        ends = np.where(np.abs(found.values) >= reach, np.copysign(np.inf, found.values), found.values)
        ends = ends if functional is self.functional else self.functional.link.forward(ends)
        return np.where(finite, ends, np.nan).T


def derived(result: Result, formula: str | Callable[..., object]) -> Derived:
    result.require_maximum("derived quantities")
    return Derived(result, OfParameters(result, formula), formula if isinstance(formula, str) else "derived")
