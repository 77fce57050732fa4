"""Functions of a fit's parameters, with their derivatives."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.families.distribution import common_shape
from likely.families.links import LINKS, Link
from likely.families.parts import Support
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
    def own_error(self) -> Numbers:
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

    def level_change(self, theta: np.ndarray) -> Numbers:
        """On the link scale, by one standard error of a common level that is no part of theta."""
        return 0.0

    def each_at(self, theta: np.ndarray) -> np.ndarray:
        """Each target at a theta of its own, on the link scale: (batch, targets, size) to (batch,
        targets)."""
        every = np.arange(theta.shape[1])
        return np.array([self(one, every).value for one in theta])

    def take(self, targets: np.ndarray) -> Functional:
        """These targets alone, as a flat array."""
        return Selected(self, targets)

    def only(self, target: int) -> Functional:
        """This target alone, as one number."""
        return Selected(self, np.array(target)) if self.shape else self


class Selected(Functional):
    """Some targets of a `whole`, which are not worth working out apart."""

    def __init__(self, whole: Functional, targets: np.ndarray) -> None:
        self.whole, self.targets, self.shape = whole, targets.ravel(), targets.shape
        self.link, self.smooth, self.profiled = whole.link, whole.smooth, whole.profiled

    @property
    def own_error(self) -> Numbers:
        return np.broadcast_to(self.whole.own_error, math.prod(self.whole.shape))[self.targets]

    def values(self, theta: np.ndarray) -> np.ndarray:
        return self.whole.values(theta)[:, self.targets]

    def changes(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return self.whole.changes(theta, directions)[self.targets]

    def level_change(self, theta: np.ndarray) -> Numbers:
        return np.broadcast_to(self.whole.level_change(theta), math.prod(self.whole.shape))[self.targets]

    def take(self, targets: np.ndarray) -> Functional:
        return self.whole.take(self.targets[targets])

    def __call__(self, theta: np.ndarray, targets: np.ndarray) -> Evaluation:
        return self.whole(theta, self.targets[targets])


class OfParameters(Functional):
    """An expression in the reported parameters."""

    shape: tuple[int, ...] = ()
    link, smooth, profiled, own_error = IDENTITY, True, True, 0.0

    def __init__(self, expression: Expr) -> None:
        self.expression = expression

    @classmethod
    def parsed(cls, result: Result, formula: str | Callable[..., object]) -> OfParameters:
        parameters = result.parameters
        if not isinstance(formula, str):
            expression = trace(formula, relative=True).expression
        else:
            expression = parse_expression(formula, (*parameters.positions, *result.fixed))
        meaning: dict[str, Value] = {"pi": math.pi, **result.fixed}
        for name in expression.symbols - (meaning.keys() - parameters.positions.keys()):
            meaning[name] = parameters.named(name).response_scale
        return cls(substitute(expression, meaning))

    def values(self, theta: np.ndarray) -> np.ndarray:
        return function_of_theta(self.expression)(theta, 0).value[:, None]

    def changes(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return function_of_theta(self.expression)(theta[None], 1).gradient @ directions

    def __call__(self, theta: np.ndarray, targets: np.ndarray) -> Evaluation:
        return function_of_theta(self.expression)(theta)


def link_for(support: Support) -> Link:
    """That on which a value of the response, or its mean, has an interval that stays in its range."""
    return LINKS[
        "logit" if (support.lower, support.upper) == (0, 1) else "log" if support.lower == 0 else "identity"
    ]


class OfRows(Functional):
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
        self.link = LINKS[{"sf": "logit", "hazard": "log"}.get(method) or link_for(support).name]
        if method == "mean" and model.family.trials and np.all(distributions.rows.trials(model) == 1):
            self.link = LINKS["logit"]
        self.smooth = not (method == "ppf" and support.discrete)
        self._result = result
        self.profiled = not distributions.conditional

    def take(self, targets: np.ndarray) -> OfRows:
        some = copy.copy(self)
        for cached in ("_scales", "_forms"):
            vars(some).pop(cached, None)
        rows = self._row[targets]
        some.shape, some.distributions = targets.shape, self.distributions.at(rows)
        some._row = np.arange(len(rows)) if self.distributions.shape else rows
        some._argument = None if self._argument is None else self._argument[targets]
        return some

    def only(self, target: int) -> Functional:
        return Selected(self.take(np.array([target])), np.array(0)) if self.shape else self

    def each_at(self, theta: np.ndarray) -> np.ndarray:
        predictors = list(np.einsum("tps,bts->pbt", self._forms, theta))
        return self.link.forward(self._at(predictors, slice(None)))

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
        """A known group's effects are uncertain even if theta is not."""
        predictors, total = self._predictors(self._result.theta[None]), np.zeros((1, 1))
        for name, root in self.distributions.input_errors.items():
            step = _STEP * np.linalg.norm(root[:, self._row], axis=0)
            values = self.link.forward(self._at(predictors, slice(None), {name: stencil(1)[1:] * step}))
            slope = along_lines(np.broadcast_to(values, (4, len(step)))[None])[0] / step
            total = total + np.where(step > 0, slope, 0.0) * root[:, self._row]
        return np.linalg.norm(total, axis=0)

    def _at(
        self, predictors: list[Numbers], targets: Any, moves: Mapping[str, np.ndarray] | None = None
    ) -> np.ndarray:
        distributions, row = self.distributions, self._row[targets]
        inputs = {name: v[:, row] if v.ndim else v for name, v in distributions.inputs().items()}
        inputs |= {name: inputs[name] + move for name, move in (moves or {}).items()}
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


class OfSeries(Functional):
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
