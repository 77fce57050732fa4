"""`save` and `load`."""

from __future__ import annotations

import os
from pathlib import Path

from ..data.writing import write_atomically
from ..errors import LikelyError
from ..inference.saved import from_text, to_text
from .arguments import checked
from .fit import Fit


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    write_atomically(path, to_text(fit))


@checked
def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `fit.save` wrote. Nothing in the file is run.

    The fit summarises, predicts and compares as it did. What needs the rows again says so.
    """
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise LikelyError(f"Cannot read the saved fit `{path}`: {error.strerror}.") from None
    return from_text(Fit, content, f"`{path}`")
