"""Posterior draws for ArviZ."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...errors import LikelyError

if TYPE_CHECKING:
    from .record import PosteriorRecord


def to_arviz(record: PosteriorRecord) -> Any:
    try:
        import arviz
    except ImportError:
        raise LikelyError("Exporting to ArviZ needs it installed: pip install 'likely[arviz]'.") from None
    chains = {name: draws.reshape(record.chosen.shape).copy() for name, draws in record.draws.items()}
    # ArviZ 1 holds draws in another container, and Python 3.11 can only install the versions before it.
    container = "inference_data" if arviz.__version__.startswith("0.") else "datatree"
    return getattr(arviz, f"convert_to_{container}")(chains)
