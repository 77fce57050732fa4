"""What a benchmark job is, and how one is timed. `run.py` runs each in a fresh process."""

from __future__ import annotations

import importlib
import resource
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

JOBS: dict[str, Job] = {}


@dataclass(frozen=True)
class Entrant:
    """`run` is timed. `reached(result)` is not: it gives the log-likelihood, or whatever must agree.

    With `self_timed`, `run` returns (seconds, result), for a peer in another process. A peer that is too
    slow to run in full does a `share` of the work, and its time is scaled up.
    """

    run: Callable[[], Any]
    reached: Callable[[Any], Any] | None = None
    self_timed: bool = False
    share: float = 1.0
    once: bool = False  # its first call is the one that counts


@dataclass(frozen=True)
class Race:
    """`tolerance` is how far a peer's `reached` may lie from ours."""

    ours: Entrant
    peers: Mapping[str, Entrant]
    tolerance: float = 0.05


@dataclass(frozen=True)
class Job:
    """`build` returns a `Race`, or for a measurement with no peer a line of text."""

    title: str
    build: Callable[[], Race | str]
    target: float | None
    slow: bool


def job(title: str, target: float | None = None, slow: bool = False) -> Callable[[Any], Any]:
    """Register a job. `target` is the least ratio of the fastest peer's time to ours."""

    def register(build: Callable[[], Race | str]) -> Any:
        JOBS[f"{build.__module__.split('.')[-1]}.{build.__name__}"] = Job(title, build, target, slow)
        return build

    return register


def loglik(fit: Any) -> float:
    return fit.loglik


def clock(run: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = run()
    return time.perf_counter() - began, result


def timed(entrant: Entrant) -> tuple[float, float, Any]:
    """The first call's seconds; the best of the later calls that fit into a second (2 to 300); the result."""

    def call() -> tuple[float, Any]:
        seconds, result = entrant.run() if entrant.self_timed else clock(entrant.run)
        return seconds / entrant.share, result

    first, result = call()
    later: list[float] = []
    while not entrant.once and (
        len(later) < (1 if first > 3 else 2) or (sum(later) < 1 and len(later) < 300)
    ):
        later.append(call()[0])
    return first, min(later, default=first), result


def peak_megabytes() -> float:
    """The most memory that this process has held so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(name: str) -> dict[str, Any]:
    importlib.import_module("likely.api.fitting")  # the first call is timed without imports
    importlib.import_module("llvmlite.binding")
    race = JOBS[name].build()
    if isinstance(race, str):
        return {"text": race}
    before = peak_megabytes()
    first, best, result = timed(race.ours)
    added = peak_megabytes() - before
    ours = race.ours.reached and np.asarray(race.ours.reached(result), float)
    peers = {}
    for peer, entrant in race.peers.items():
        _, seconds, result = timed(entrant)
        gap = 0.0
        if entrant.reached is not None and ours is not None:
            gap = float(np.max(np.abs(ours - np.asarray(entrant.reached(result), float))))
        peers[peer] = {"seconds": seconds, "gap": gap, "agrees": gap <= race.tolerance}
    return {"first": first, "seconds": best, "added": added, "peers": peers}


def columns(rng: np.random.Generator, rows: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Correlated, unscaled, off-centre columns sorted by the first, and a predictor of unit spread."""
    standard = rng.standard_normal((count, rows))
    standard[0].sort()
    for j in range(1, count):
        standard[j] = 0.6 * standard[j - 1] + 0.8 * standard[j]
    predictor = rng.normal(size=count) @ standard
    standard += rng.uniform(-3, 3, (count, 1))
    standard *= 10 ** rng.uniform(-1, 2, (count, 1))
    return standard.T, predictor / predictor.std()


def table(rng: np.random.Generator, rows: int, count: int) -> tuple[Any, list[str], np.ndarray]:
    """The same as a DataFrame, with its column names."""
    import pandas as pd

    values, predictor = columns(rng, rows, count)
    names = [f"x{j}" for j in range(count)]
    return pd.DataFrame(values, columns=names, copy=False), names, predictor


def logistic_table(rows, count):
    rng = np.random.default_rng(0)
    frame, names, predictor = table(rng, rows, count)
    frame["y"] = (rng.random(rows) < special.expit(predictor)) * 1.0
    return frame, names
