"""One shared pool of threads for work that releases the interpreter lock."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from likely.errors import LikelyError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Returned = TypeVar("Returned")


def thread_count() -> int:
    """`LIKELY_THREADS` if it is set, or else the number of cores that this process may use."""
    text = os.environ.get("LIKELY_THREADS", "").strip()
    if not text:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not text.isdecimal() or int(text) < 1:
        raise LikelyError(f"LIKELY_THREADS is {text!r}. Set it to a whole number from 1 up, or unset it.")
    return int(text)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _Shared:
    """What all calling threads have in common."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start afresh. A forked child inherits no threads, and perhaps a lock that is held."""
        self.lock = threading.Lock()
        self.executor: ThreadPoolExecutor | None = None
        self.size = 0

    def pool(self, size: int) -> ThreadPoolExecutor:
        from concurrent.futures import ThreadPoolExecutor

        with self.lock:
            if self.executor is None or self.size != size:
                # The threads of a replaced pool end when its last user lets go of it.
                self.executor, self.size = ThreadPoolExecutor(size, "likely"), size
            return self.executor


class _SerialBlas:
    """One thread's hold on BLAS.

    Some libraries keep a limit for each thread. Others keep one for the process, which only the thread that
    set it can lift. So a thread takes hold whenever it finds BLAS free, and undoes only what it did.
    """

    def __init__(self) -> None:
        self.limit: Any = None

    def ensure(self) -> None:
        if self.limit is None:
            with _shared.lock:
                if any(library.get_num_threads() != 1 for library in _blas().lib_controllers):
                    self.limit = _blas().limit(limits=1)

    def close(self) -> None:
        if self.limit is not None:
            with _shared.lock:
                self.limit.__exit__(None, None, None)


_shared = _Shared()
_this_thread = threading.local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


@contextlib.contextmanager
def numerics(rows: int = 10**6, parameters: int = 0) -> Iterator[None]:
    """The setting for a fit: no floating-point warnings, and BLAS on one thread.

    Its threads spin while ours work, and on a busy machine they make a small product a hundred times slower.
    Tiny jobs never start them, and only the algebra of very many parameters gains from them.
    """
    with np.errstate(all="ignore"), contextlib.closing(_SerialBlas()) as serial:
        if (rows > 2000 or parameters > 30) and parameters < 600:
            serial.ensure()
        yield


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread. Long work calls this, so that the pool's threads stop too."""
    if (abandoned := getattr(_this_thread, "abandoned", None)) is not None and abandoned.is_set():
        raise InterruptedError


def map_blocks(function: Callable[[Item], Returned], items: Iterable[Item]) -> list[Returned]:
    """`function` of each item, in order, on all cores and with floating-point warnings silenced.

    Several items see BLAS on one thread even when run inline, so the number of threads changes no result.
    """
    items = list(items)
    if len(items) <= 1 or getattr(_this_thread, "abandoned", None) is not None:
        with np.errstate(all="ignore"):
            return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    failures: dict[int, BaseException] = {}
    pending = list(range(len(items)))[::-1]
    abandoned = threading.Event()

    def work() -> None:
        _this_thread.abandoned = abandoned
        try:
            with np.errstate(all="ignore"), contextlib.closing(_SerialBlas()) as serial:
                while not failures:
                    try:
                        index = pending.pop()
                    except IndexError:
                        return
                    serial.ensure()
                    try:
                        results[index] = function(items[index])
                    except Exception as failure:
                        failures[index] = failure
        finally:
            _this_thread.abandoned = None

    def finish() -> None:
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    others = thread_count() - 1
    helpers: list[Future[None]] = []
    with contextlib.closing(_SerialBlas()) as serial:
        try:
            serial.ensure()
            for _ in range(min(others, len(items) - 1)):
                helpers.append(_shared.pool(others).submit(work))
            # The caller works too: it never waits for a pool that other callers have filled.
            work()
            finish()
        except BaseException:
            pending.clear()
            abandoned.set()
            finish()
            raise
    if failures:
        raise failures[min(failures)]
    return results
