"""Users' functions for `maximize`, held to what they must take and give."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from likely.arguments import shown
from likely.errors import LikelyError, listed
from likely.types import Numbers


class _Given:
    """`inspect` sees the function itself. A mistake inside it shows as itself."""

    role = ""

    def __init__(self, function: Callable[..., object], names: list[str]) -> None:
        self.__wrapped__ = function
        try:
            inspect.signature(function).bind(**dict.fromkeys(names))
        except (TypeError, ValueError) as error:
            raise LikelyError(
                f"The names in `start` and `fixed` must be the function's own, and `{self.role}` cannot take "
                f"{listed(names)}: {error}."
            ) from None

    def _numbers(self, found: Any) -> Numbers:
        if isinstance(found, float) or (isinstance(found, np.ndarray) and found.dtype.kind == "f"):
            return found
        try:
            if found is not None and not isinstance(found, str) and not np.iscomplexobj(found):
                return np.asarray(found, np.float64)
        except (TypeError, ValueError):
            pass
        hint = " Does it lack a `return`?" if found is None else ""
        raise LikelyError(f"`{self.role}` must return real numbers, not {shown(found)}.{hint}")


class LogLikelihood(_Given):
    role = "loglik"

    def __call__(self, /, **params: Numbers) -> Numbers:
        return self._numbers(self.__wrapped__(**params))


class Gradient(_Given):
    role = "grad"

    def __call__(self, /, **params: float) -> np.ndarray:
        found = self.__wrapped__(**params)
        if isinstance(found, Mapping):
            if lacking := [name for name in params if name not in found]:
                raise LikelyError(f"`grad` gives no derivative for {listed(lacking)}.")
            found = [found[name] for name in params]
        parts = found if isinstance(found, list | tuple) else [found]
        return np.concatenate([np.empty(0), *(np.ravel(self._numbers(part)) for part in parts)])
