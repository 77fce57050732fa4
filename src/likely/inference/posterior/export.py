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
    return arviz.convert_to_inference_data(chains)
