import os
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from likely.errors import LikelyError
from likely.kernels import Kernel, map_blocks, thread_count, threads
from likely.symbolic import symbol


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("LIKELY_THREADS", "3")


def on_three_threads(function):
    """The barrier opens only if three items run at once."""
    barrier = threading.Barrier(3, timeout=20)
    return map_blocks(lambda item: (barrier.wait(), function(item))[1], range(3))


def blas_threads(_=None):
    return {library.get_num_threads() for library in threads._blas().lib_controllers}


def test_results_come_in_order():
    assert map_blocks(lambda k: time.sleep(k % 3 / 1e4) or k * k, range(50)) == [k * k for k in range(50)]
    assert map_blocks(abs, []) == []


def test_the_environment_sets_the_number_of_threads(monkeypatch):
    assert len(set(on_three_threads(lambda _: threading.get_ident()))) == 3
    monkeypatch.setenv("LIKELY_THREADS", "1")
    assert set(map_blocks(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs processor affinity")
def test_the_default_is_the_cores_that_may_be_used(monkeypatch):
    monkeypatch.delenv("LIKELY_THREADS")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {1, 4, 5, 6, 9})
    assert thread_count() == 5


@pytest.mark.parametrize("text", ["0", "-2", "many", "1.5"])
def test_a_bad_setting_is_named(monkeypatch, text):
    monkeypatch.setenv("LIKELY_THREADS", text)
    with pytest.raises(LikelyError, match="LIKELY_THREADS"):
        map_blocks(abs, [1, 2])


def test_nested_calls_run_inline():
    inner = on_three_threads(lambda _: set(map_blocks(lambda _: threading.get_ident(), range(9))))
    assert [len(idents) for idents in inner] == [1, 1, 1]


def test_workers_do_not_warn():
    with warnings.catch_warnings(action="error"):
        assert on_three_threads(lambda _: np.log(np.float64(0))) == [-np.inf] * 3


def test_blas_is_held_to_one_thread_and_then_restored():
    before = blas_threads()
    assert all(counts <= {1} for counts in on_three_threads(blas_threads))
    assert blas_threads() == before
    with ThreadPoolExecutor(4) as callers:
        # Holding from here shows that the call above left no claim behind.
        assert all(counts <= {1} for counts in callers.submit(on_three_threads, blas_threads).result())
        list(callers.map(lambda k: map_blocks(time.sleep, [k % 3 / 1e4] * 4), range(200)))
        assert blas_threads() == before


def test_the_first_failure_is_raised():
    with pytest.raises(KeyError, match="7"):
        map_blocks(dict.fromkeys(range(7)).__getitem__, range(100))


def test_an_interrupt_cancels_what_is_pending():
    started, before, interrupted = [], blas_threads(), threading.Event()

    def work(item):
        started.append(item)
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            signal.raise_signal(signal.SIGINT)
        interrupted.wait(20)
        time.sleep(0.01)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            map_blocks(work, range(1000))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(started) < 500
    assert blas_threads() == before
    assert on_three_threads(abs) == [0, 1, 2]


def test_an_interrupt_stops_the_work_that_other_threads_have_begun():
    begun, stopped = threading.Event(), []

    def work(_):
        if threading.current_thread() is threading.main_thread():
            begun.wait(20)
            raise KeyboardInterrupt
        begun.set()
        with pytest.raises(InterruptedError):
            for _ in range(2000):
                Kernel([symbol("y")], [])({"y": np.ones((1, 2))}, (1, 2))
                time.sleep(0.01)
        stopped.append(True)

    with pytest.raises(KeyboardInterrupt):
        map_blocks(work, range(2))
    assert stopped


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_threads_of_its_own():
    on_three_threads(abs)
    if (child := os.fork()) == 0:
        try:
            os._exit(on_three_threads(abs) != [0, 1, 2])
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
