"""Posterior draws for ArviZ."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from likely.errors import LikelyError, warn

# ArviZ drops a variable that has the name of one of its dimensions.
_DIMENSIONS = ("chain", "draw")


def to_arviz(parameters: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> Any:
    """Each parameter's draws have the `shape` (chains, draws in each)."""
    try:
        import arviz
    except ImportError:
        raise LikelyError("Exporting to ArviZ needs it installed: pip install 'likely[arviz]'.") from None
    chains = {}
    for name, draws in parameters.items():
        key = name
        while key in _DIMENSIONS or (key != name and key in parameters):
            key += "_"
        if key != name:
            warn(f"ArviZ has a dimension named `{name}`, so that parameter is exported as `{key}`.")
        chains[key] = draws.reshape(shape).copy()
    # ArviZ 1 holds draws in another container, and Python 3.11 can only install the versions before it.
    container = "inference_data" if arviz.__version__.startswith("0.") else "datatree"
    return getattr(arviz, f"convert_to_{container}")(chains)
