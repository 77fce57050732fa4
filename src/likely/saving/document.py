"""The outside of the file: what it is, its version, and the checksum that shows damage."""

from __future__ import annotations

import hashlib
import json
from importlib import metadata
from typing import TypeVar

from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.saving.migrations import upgraded
from likely.saving.results import result_from, result_to

FORMAT = 2
_KIND = "likely fit"
_WIDTH = 110

Fitted = TypeVar("Fitted", bound=Result)


def to_text(result: Result) -> str:
    fit = result_to(result)
    try:
        result_from(Result, fit)
    except ValueError as error:
        # Found now, while the fit still exists, and not when the file is needed.
        raise LikelyError(f"This fit cannot be saved so that it loads again ({error}). Pickle it.") from error
    head = {"kind": _KIND, "format": FORMAT, "written_by": f"likely {metadata.version('likely')}"}
    return _laid_out({**head, "checksum": checksum(fit), "fit": fit}, "") + "\n"


def from_text(kind: type[Fitted], text: str | bytes, label: str) -> Fitted:
    """`label` names the file in messages."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise LikelyError(
            f"{label} is not a saved fit, or is damaged: it is not whole JSON ({error})."
        ) from None
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise LikelyError(f"{label} is not a saved fit. Such a file is written by `fit.save` or `--save`.")
    if type(version := document.get("format")) is int and version > FORMAT:
        raise LikelyError(
            f"{label} has format {version}, and this version of likely reads up to format {FORMAT}. "
            "Upgrade likely to open it."
        )
    try:
        if type(version) is not int or version < 1:
            raise ValueError("it does not state its format")
        if checksum(document["fit"]) != document["checksum"]:
            raise ValueError("it has changed since it was saved")
        return result_from(kind, upgraded(document["fit"], version))
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise LikelyError(
            f"{label} is damaged: {cause}. Restore it from a copy, or fit and save the model again."
        ) from None


def checksum(fit: object) -> str:
    """Of the values alone, so that a tool may lay the file out anew, or write 1.0 as 1."""
    values = json.loads(json.dumps(fit), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _laid_out(value: object, indent: str) -> str:
    """JSON for people and for `diff`: what is short, or is one list of numbers, stays on a line."""
    line, deeper = json.dumps(value, allow_nan=False), indent + "  "
    if len(indent + line) <= _WIDTH:
        return line
    if isinstance(value, dict):
        items = [f"{deeper}{json.dumps(key)}: {_laid_out(item, deeper)}" for key, item in value.items()]
    elif isinstance(value, list) and any(isinstance(item, list | dict) for item in value):
        items = [deeper + json.dumps(item) for item in value]
    else:
        return line
    return "\n".join([line[0], ",\n".join(items), indent + line[-1]])
