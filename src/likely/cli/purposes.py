"""What a fit is for: the means, quantiles and chances that the options ask of a fit or of an average."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from likely import LikelyError
from likely.errors import listed

from .outputs import Shown


def label(number: float) -> str:
    return f"{number:.15g}"


def asks_of_rows(options: dict[str, Any]) -> bool:
    return bool(options["mean"] or options["quantile"] or options["survival"] or options["at"] is not None)


def require_rows(fits: Iterable[Any], remedy: str) -> None:
    """The library would answer for every fitted row, which is no use in a terminal."""
    needs = dict.fromkeys(name for fit in fits if fit.model for name in fit.model.record.needs)
    if needs:
        example = ",".join(f"{name}=VALUE" for name in list(needs)[:3])
        raise LikelyError(f"The answer depends on {listed(needs)}. {remedy} --at {example}")


def of_rows(model: Any, options: dict[str, Any], **shown: Any) -> dict[str, Any]:
    """`--at` alone asks for the mean."""
    rows, found = options["at"], {}
    for name in ("quantile", "survival"):
        if options[name]:
            found[name] = {label(x): Shown(getattr(model, name)(x, rows), **shown) for x in options[name]}
    if options["mean"] or (rows is not None and not found):
        return {"mean": Shown(model.mean(rows), **shown), **found}
    return found
