"""Counting how the fits of a batch ended, so that none is dropped in silence."""

from __future__ import annotations

import numpy as np

from likely.errors import warn
from likely.estimation.solutions import STATUS_NAMES


def status_counts(status: np.ndarray) -> dict[str, int]:
    counts = np.bincount(status, minlength=len(STATUS_NAMES))
    return {str(name): int(count) for name, count in zip(STATUS_NAMES, counts) if count}


def irregular(counts: dict[str, int], noun: str) -> str:
    """ "3 of 2,000 replicates are not converged (2 separated, 1 failed)", or nothing if all are."""
    others = {name: count for name, count in counts.items() if name != "converged"}
    if not others:
        return ""
    kinds = ", ".join(f"{count:,} {name}" for name, count in others.items())
    total = sum(others.values())
    return f"{total:,} of {sum(counts.values()):,} {noun} did not end as `converged` ({kinds})."


def warn_of(counts: dict[str, int], noun: str, consequence: str) -> None:
    if summary := irregular(counts, noun):
        warn(f"{summary} {consequence}")
