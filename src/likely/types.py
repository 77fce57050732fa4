"""The types that several layers share."""

from __future__ import annotations

from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Protocol, TypeVar

import numpy as np

# A number, or an array that broadcasts against the other arguments.
Numbers = float | np.ndarray
# A column's name, or one label for each row.
Labels = str | Collection[object]
Seed = int | np.random.Generator | np.random.SeedSequence | None

_Done = TypeVar("_Done")


class Executor(Protocol):
    """One of `concurrent.futures`, or a Dask client."""

    def submit(
        self, function: Callable[..., _Done], /, *arguments: object, **options: object
    ) -> Future[_Done]: ...
