"""One shared pool of threads for work that releases the interpreter lock."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..errors import LikelyError

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """`LIKELY_THREADS` if it is set, or else the number of cores that this process may use."""
    text = os.environ.get("LIKELY_THREADS", "").strip()
    if not text:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not text.isdecimal() or int(text) < 1:
        raise LikelyError(f"LIKELY_THREADS is {text!r}. Set it to a whole number from 1 up, or unset it.")
    return int(text)


@functools.cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Shared:
    """What all calling threads have in common: the pool, and the hold on BLAS."""

    def __init__(self) -> None:
        self.blas_threads: list[tuple[Any, int]] = []
        self.reset()

    def reset(self) -> None:
        """Start afresh. A forked child inherits no threads, and perhaps a lock that is held."""
        self.lock = threading.Lock()
        self.executor: ThreadPoolExecutor | None = None
        self.size = self.holders = 0
        self.release_blas()

    def pool(self, size: int) -> ThreadPoolExecutor:
        from concurrent.futures import ThreadPoolExecutor

        with self.lock:
            if self.executor is None or self.size != size:
                # The threads of a replaced pool end when its last user lets go of it.
                self.executor, self.size = ThreadPoolExecutor(size, "likely"), size
            return self.executor

    def release_blas(self) -> None:
        while self.blas_threads:
            library, count = self.blas_threads.pop()
            library.set_num_threads(count)

    @contextlib.contextmanager
    def serial_blas(self) -> Iterator[None]:
        """The setting belongs to the process, so the first caller in sets it and the last out restores it."""
        try:
            with self.lock:
                self.holders += 1
                if self.holders == 1:
                    for library in _blas_libraries():
                        self.blas_threads.append((library, library.get_num_threads()))
                        library.set_num_threads(1)
            yield
        finally:
            with self.lock:
                self.holders = max(self.holders - 1, 0)
                if not self.holders:
                    self.release_blas()


_shared = _Shared()
_this_thread = threading.local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


def map_blocks(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, in order, on all cores and with floating-point warnings silenced.

    Several items always see BLAS on one thread, so their results do not depend on the number of threads.
    """
    items = list(items)
    if len(items) <= 1 or getattr(_this_thread, "busy", False):
        with np.errstate(all="ignore"):
            return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    failures: dict[int, BaseException] = {}
    pending = list(range(len(items)))[::-1]

    def work() -> None:
        _this_thread.busy = True
        try:
            with np.errstate(all="ignore"):
                while not failures:
                    try:
                        index = pending.pop()
                    except IndexError:
                        return
                    try:
                        results[index] = function(items[index])
                    except Exception as failure:
                        failures[index] = failure
        finally:
            _this_thread.busy = False

    others = thread_count() - 1
    with _shared.serial_blas():
        helpers = []
        try:
            for _ in range(min(others, len(items) - 1)):
                helpers.append(_shared.pool(others).submit(work))
            # The caller works too: it never waits for a pool that other callers have filled.
            work()
        finally:
            pending.clear()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
    if failures:
        raise failures[min(failures)]
    return results
