"""One row's log-likelihood as an expression, and the kernel of its derivatives."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from likely.families import Family
from likely.kernels import Kernel
from likely.regression.regression import Regression
from likely.regression.symbols import fixed_input, is_estimated
from likely.symbolic import (
    ZERO,
    Expr,
    Operation,
    Value,
    as_expr,
    derivatives,
    differentiate,
    ops,
    symbol,
    transform,
    walk,
)


def response_symbols(columns: Collection[str]) -> Any:
    """The symbol "y", or a tuple of symbols for a vector response."""
    if "y" in columns:
        return symbol("y")
    return tuple(symbol(f"y[{j}]") for j in range(sum(name.startswith("y[") for name in columns)))


def row_log_likelihood(model: Regression, columns: Collection[str], curvature: bool = False) -> Expr:
    """Unweighted, for rows with these columns. With `curvature`, a kink gives way to expected information."""
    params, shared = tuple(model.response_scale.items()), model.family.shared
    if shared is None:
        return model.guard(_of_family(model.family, params, frozenset(columns), curvature))
    return model.guard(_of_shared_family(shared, params, frozenset(columns), curvature))


def _of_family(
    family: Family, pairs: tuple[tuple[str, Expr], ...], columns: frozenset[str], curvature: bool
) -> Expr:
    y, params = response_symbols(columns), dict(pairs)
    exact = family.curvature_density(y, **params) if curvature else None
    if exact is None:
        exact = as_expr(family.log_density(y, **params))
    censored = censored_log_likelihood(family, params, columns)
    return exact if censored is None else ops.where(y == y, exact, censored)


_of_shared_family = functools.lru_cache(maxsize=256)(_of_family)


def censored_log_likelihood(
    family: Family, params: Mapping[str, Expr], columns: Collection[str]
) -> Expr | None:
    result = None
    for ends in (("from", "to"), (None, "below"), ("above", None)):
        if (present := ends[0] or ends[1] or "") in columns:
            lower, upper = (None if end is None else symbol(end) for end in ends)
            applies = symbol(present) == symbol(present)  # false for NaN
            result = ops.where(
                applies, family.log_between(lower, upper, params), ZERO if result is None else result
            )
    return result


@functools.lru_cache(maxsize=512)
def kinks(expression: Expr) -> tuple[Expr, ...]:
    """The absolute values whose argument moves with the parameters."""
    return tuple(node for node in walk([expression]) if node.is_a("absolute") and is_estimated(node))


def rounded(expression: Expr, width: Mapping[Expr, Value] | None = None) -> Expr:
    """With each kink |x| as sqrt(x^2 + w^2) - w, where w is "smoothing" times that kink's `width`."""
    moving = set(kinks(expression))

    def rule(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if node not in moving:
            return None
        radius = symbol("smoothing") * (1.0 if width is None else width[node])
        return _hyperbola(args[0], radius) - radius

    return transform([expression], rule)[0]


def smoothed(model: Regression, expression: Expr) -> Expr:
    """`rounded` in units of the response's "spread". A residual that a scale has standardised needs none."""
    scales = {predictor.symbol for predictor in model.predictors if predictor.link.unitless}
    scales |= {fixed_input(p.name) for p in model.family.parameters if p.link == "log"}
    return rounded(
        expression, {kink: 1.0 if kink.symbols & scales else symbol("spread") for kink in kinks(expression)}
    )


# Its own derivative rules, because the curvature w^2 / r^3 cancels to noise when derived step by step.
_hyperbola = ops.define(
    "hyperbola",
    lambda x, w: ops.sqrt(x * x + w * w),
    lambda _, x, w: (_soft_sign(x, w), 0),
    expansion=lambda x, w: ops.sqrt(x * x + w * w),
)
_soft_sign: Operation = ops.define(
    "soft_sign",
    lambda x, w: x / _hyperbola(x, w),
    lambda _, x, w: (w * w / _hyperbola(x, w) ** 3, 0),
    expansion=lambda x, w: x / _hyperbola(x, w),
)


@dataclass(frozen=True)
class RowKernel:
    """A kernel whose outputs are labelled: () is the value, (a,) a slope and (a, b) a curvature."""

    kernel: Kernel
    kept: tuple[tuple[int, ...], ...]
    summed: tuple[tuple[int, ...], ...]


@functools.lru_cache(maxsize=512)
def row_kernel(
    expression: Expr,
    predictors: Sequence[str],
    by_row: Sequence[bool] | None,
    order: int,
    weighted: bool,
    outer_product: bool = False,
) -> RowKernel:
    """Outputs that involve only predictors that are the same in every row are summed; with no `by_row`, none.

    With `outer_product`, minus the products of the slopes stand in for the curvatures.
    """
    outputs: dict[tuple[int, ...], Expr] = {(): expression}
    if order == 2 and not outer_product:
        gradient, hessian = derivatives(expression, predictors)
        outputs |= {(a,): slope for a, slope in enumerate(gradient)}
        outputs.update(hessian.items())
    elif order:
        gradient = [differentiate([expression], predictor)[0] for predictor in predictors]
        outputs |= {(a,): slope for a, slope in enumerate(gradient)}
        if order == 2:
            outputs |= {
                (a, b): -gradient[a] * gradient[b] for b in range(len(predictors)) for a in range(b + 1)
            }
    if weighted:
        # Selecting, since a row of weight 0 may be impossible under the current parameters.
        weight = symbol("weight")
        outputs = {label: ops.where(weight > 0, weight * output, 0.0) for label, output in outputs.items()}
    kept = tuple(label for label in outputs if by_row is None or any(by_row[a] for a in label))
    summed = tuple(label for label in outputs if label not in kept)
    return RowKernel(
        Kernel([outputs[label] for label in kept], [outputs[label] for label in summed]), kept, summed
    )
