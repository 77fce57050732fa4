"""Picking among a quantity's values, and arithmetic on quantities of one fit."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from likely.errors import LikelyError, unknown
from likely.families.distribution import common_shape
from likely.families.links import LINKS
from likely.inference.composites import Combined
from likely.inference.derived import Derived
from likely.inference.quantities import Functional, Selected
from likely.regression.parameters import IDENTITY
from likely.symbolic import Expr

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


def position_of(key: Hashable, keys: Sequence[Hashable]) -> int:
    """A level may be asked for by its text, as a column's name would spell it."""
    if key in keys:
        return keys.index(key)
    texts = [tuple(map(str, one)) if isinstance(one, tuple) else str(one) for one in keys]
    if (text := tuple(map(str, key)) if isinstance(key, tuple) else str(key)) in texts:
        return texts.index(text)
    raise unknown("key", str(key), list(map(str, keys[:1000])))


def picked(quantity: Derived, key: object) -> Derived:
    """By key, or by position. Where keys are numbers, a number is a key."""
    shape = quantity.functional.shape
    if not shape:
        raise LikelyError(f"`{quantity.name}` is one number, so there is nothing to pick from.")
    if quantity.keys and not isinstance(key, slice):
        several = isinstance(key, list | np.ndarray)
        key = [_position(quantity.keys, one) for one in key] if several else _position(quantity.keys, key)  # type: ignore[attr-defined]
    try:
        targets = np.asarray(np.arange(math.prod(shape)).reshape(shape)[key])  # type: ignore[call-overload]
    except (IndexError, TypeError, ValueError):
        raise LikelyError(f"{key!r} is no position among values of shape {shape}.") from None
    if targets.ndim == 1:
        functional, keys = (
            quantity.functional.take(targets),
            tuple(quantity.keys[i] for i in targets if quantity.keys),
        )
    else:
        functional, keys = _shaped(quantity.functional, targets), ()
    labels = {
        name: np.broadcast_to(at, shape).ravel()[targets[..., None]][..., 0]
        for name, at in quantity.labels.items()
    }
    if (adjustment := quantity.adjustment) is not None:
        positions = targets.ravel() if adjustment.positions is None else adjustment.positions[targets.ravel()]
        adjustment = replace(adjustment, positions=positions)
    return replace(quantity, functional=functional, labels=labels, keys=keys, adjustment=adjustment)


def _position(keys: Sequence[Hashable], key: object) -> int:
    numbered = any(isinstance(one, int | float) for one in keys)
    if isinstance(key, int | np.integer) and not isinstance(key, bool) and not numbered:
        return int(key)
    return position_of(key if isinstance(key, Hashable) else str(key), keys)


def _shaped(functional: Functional, targets: np.ndarray) -> Functional:
    return Selected(functional, targets) if targets.ndim else functional.only(int(targets))


def combined(sign: str, first: Derived | float, second: Derived | float) -> Derived:
    quantities = [one for one in (first, second) if isinstance(one, Derived)]
    _require_combinable(quantities)
    shape = common_shape("these quantities", *(one.functional.shape for one in quantities))
    operation = _OPERATIONS[sign]

    def function(*values: Expr) -> object:
        symbols = iter(values)
        return operation(*(next(symbols) if isinstance(one, Derived) else one for one in (first, second)))

    positive = all(
        one.functional.link is not IDENTITY if isinstance(one, Derived) else one > 0
        for one in (first, second)
    )
    link = LINKS["log"] if positive and sign != "-" else IDENTITY
    functional = Combined(function, [_broadcast(one.functional, shape) for one in quantities], link)
    name = f"{_written(first)} {sign} {_written(second)}"
    whole = next((one for one in quantities if one.functional.shape == shape and shape), None)
    labels, keys = ({}, ()) if whole is None else (whole.labels, whole.keys)
    if len(quantities) == 2:
        if keys and any(one.functional.shape == shape and one.keys != keys for one in quantities):
            labels, keys = {}, ()
        return Derived(quantities[0].result, functional, name, labels, keys, float(sign == "/"))
    (own,) = quantities
    null, adjustment = own.null, own.adjustment
    if sign in "+-":
        null, adjustment = 0.0, adjustment and replace(adjustment, same_nulls=False)
    elif null:
        null = operation(*(null if isinstance(one, Derived) else one for one in (first, second)))
    return Derived(own.result, functional, name, labels, keys, null, own.notes, adjustment)


def _require_combinable(quantities: Sequence[Derived]) -> None:
    first = quantities[0].result
    if any(one.result.cov_factor is not first.cov_factor for one in quantities):
        raise LikelyError(
            "These quantities come from different fits, so their covariance is not known.",
            "Fit one model that has both.",
        )
    if any(np.any(one.functional.own_error) for one in quantities):
        raise LikelyError(
            "Arithmetic cannot carry the error that a known group's effect gives this quantity.",
            "Use `means`, or rows of no particular group.",
        )


def _broadcast(functional: Functional, shape: tuple[int, ...]) -> Functional:
    if functional.shape == shape:
        return functional
    return Selected(
        functional, np.broadcast_to(np.arange(math.prod(functional.shape)).reshape(functional.shape), shape)
    )


def _written(operand: Derived | float) -> str:
    if not isinstance(operand, Derived):
        return f"{operand:g}"
    if operand.labels and not operand.functional.shape:
        return ", ".join(str(np.ravel(at)[0]) for at in operand.labels.values()).join("[]")
    return f"({operand.name})" if " " in operand.name else operand.name
