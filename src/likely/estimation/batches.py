"""Long work in chunks: on threads or on an executor, with a progress bar, and the same result either way."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from likely.kernels import map_blocks, numerics
from likely.types import Executor, Seed

Item = TypeVar("Item")
Done = TypeVar("Done")

# A chunk takes a fraction of a second, which is how long Ctrl-C may have to wait.
_CHUNK_CELLS, _CHUNK_MEMBERS = 400_000, 20_000


def chunk_size(length: int, parameters: int = 1) -> int:
    """How many data sets of this many rows to fit at once. It depends on the job alone."""
    return max(1, min(_CHUNK_CELLS // max(length, 1), _CHUNK_MEMBERS, 1_000_000 // (1 + parameters**2)))


@contextlib.contextmanager
def progress(label: str, total: int, chunks: int) -> Iterator[Callable[[int], object]]:
    """A bar that appears once the work has taken a second, in terminals and notebooks only."""
    notebook = "ipykernel" in sys.modules
    if chunks < 3 or not (notebook or (sys.stderr is not None and sys.stderr.isatty())):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, desc=label, unit=" fits", delay=1.0, leave=False) as bar:
        yield bar.update


def map_chunks(
    work: Callable[[Item], Done],
    items: Sequence[Item],
    sizes: Sequence[int],
    label: str,
    executor: Executor | None = None,
) -> list[Done]:
    """`work` on each item, in order. An executor needs `work` and the items to pickle."""
    with progress(label, sum(sizes), len(items)) as advance:
        if executor is not None:
            return _on_executor(work, items, sizes, executor, advance)

        def counted(position: int) -> Done:
            done = work(items[position])
            advance(sizes[position])
            return done

        with numerics():
            return map_blocks(counted, range(len(items)))


def _on_executor(
    work: Callable[[Item], Done],
    items: Sequence[Item],
    sizes: Sequence[int],
    executor: Executor,
    advance: Callable[[int], object],
) -> list[Done]:
    options: dict[str, object] = {}
    shared: object = work
    if hasattr(executor, "scatter"):
        # One task holds the rows for all others. Unlike scattered data, it is made again if its worker dies.
        options = {"pure": False}
        shared = executor.submit(_Holding(work), **options)
    futures = [executor.submit(_run, shared, _Holding(item), **options) for item in items]
    try:
        results = []
        for future, size in zip(futures, sizes):
            results.append(future.result())
            advance(size)
        return results
    finally:
        for future in futures:
            future.cancel()


class _Holding:
    """Hides a value from Dask, which would take tuples and dataclasses apart."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __call__(self) -> object:
        return self.value


def _run(work: Callable[[object], Done], item: _Holding) -> Done:
    with numerics():  # as for a local chunk, so that it rounds alike
        return work(item())


@dataclass(frozen=True)
class Draws:
    """One chunk of replicates, with a random stream of its own. `cells` is the size of the whole job."""

    count: int
    seed: np.random.SeedSequence
    cells: int

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


def map_replicates(
    work: Callable[[Draws], Done],
    reps: int,
    length: int,
    parameters: int,
    rng: Seed,
    label: str,
    executor: Executor | None = None,
) -> list[Done]:
    """`work` on chunks of `reps` replicates of `length` rows each."""
    size = chunk_size(length, parameters)
    sizes = [min(size, reps - first) for first in range(0, reps, size)]
    seeds = np.random.SeedSequence(np.random.default_rng(rng).integers(2**63, size=2)).spawn(len(sizes))
    chunks = [Draws(count, seed, reps * length) for count, seed in zip(sizes, seeds)]
    return map_chunks(work, chunks, sizes, label, executor)
