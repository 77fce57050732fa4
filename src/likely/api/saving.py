"""`load`."""

from __future__ import annotations

import os
from pathlib import Path

from likely.api.arguments import checked
from likely.api.fit import Fit
from likely.errors import LikelyError
from likely.saving import from_text


@checked
def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `fit.save` wrote to `path`. Nothing in the file is run.

    The fit summarises, predicts and compares as it did. What needs the rows again says so.
    """
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise LikelyError(f"Cannot read the saved fit `{path}`: {error.strerror}.") from None
    return from_text(Fit, content, f"`{path}`")
