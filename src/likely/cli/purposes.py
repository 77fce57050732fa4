"""What a fit is for: the means, quantiles and chances that the options ask of a fit or of an average."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from likely import LikelyError
from likely.cli.outputs import Shown
from likely.errors import listed, warn


def label(number: float) -> str:
    return f"{number:.15g}"


def asks_of_rows(options: dict[str, object]) -> bool:
    return bool(options["mean"] or options["quantile"] or options["survival"] or options["at"] is not None)


def check_at(fits: Iterable[Any], rows: Any, remedy: str) -> None:
    """Without rows the library would answer for every fitted one, which is no use in a terminal."""
    records = [fit.model.design_spec for fit in fits if fit.model]
    needs = list(dict.fromkeys(name for design_spec in records for name in design_spec.needs))
    if rows is None and needs:
        example = ",".join(f"{name}=VALUE" for name in needs[:3])
        raise LikelyError(f"The answer depends on {listed(needs)}. {remedy} --at {example}")
    groupings = [name for design_spec in records for name in design_spec.plan.random_columns]
    used = {name.casefold() for name in (*needs, *groupings)}
    if idle := [name for name in (() if rows is None else rows.names) if name.casefold() not in used]:
        warn(f"The model does not use {listed(idle)}, so its value in --at changes nothing.")


def of_rows(model: Any, options: dict[str, Any], **shown: float) -> dict[str, Any]:
    """`--at` alone asks for the mean."""
    rows, found = options["at"], {}
    effects = {"effects": options["effects"]} if options.get("effects") else {}
    for name in ("quantile", "survival"):
        if options[name]:
            found[name] = {
                label(x): Shown(getattr(model, name)(x, rows, **effects), **shown) for x in options[name]
            }
    if options["mean"] or (rows is not None and not found):
        return {"mean": Shown(model.mean(rows, **effects), **shown), **found}
    return found
