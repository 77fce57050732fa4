"""What a recursion takes and gives, whichever way it is run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likely.symbolic import Expr


class Rule(NamedTuple):
    """One step. `outputs` are the next state, then `summed` terms, then `kept` values."""

    state: Sequence[Expr]
    constants: Sequence[Expr]
    inputs: Sequence[Sequence[Expr]]
    picked: Sequence[Expr]
    outputs: Sequence[Expr]
    summed: int
    kept: int
    backwards: bool


class Runs(NamedTuple):
    """Run i is the steps from `first[i]` up to `stop[i]` of `member[i]`. None is empty."""

    member: np.ndarray
    first: np.ndarray
    stop: np.ndarray


class Picked(NamedTuple):
    """An input that differs by lane: lane i reads `values[:, choice[i]]`."""

    values: np.ndarray
    choice: np.ndarray


class Passed(NamedTuple):
    """`sums` is (members, summed, lanes), `kept` (members, kept, steps, lanes), and `last`, the state in
    which each run ended, (runs, states, lanes)."""

    sums: np.ndarray
    kept: np.ndarray
    last: np.ndarray


class Job(NamedTuple):
    """The arguments of one call of a `Recursion`."""

    runs: Runs
    start: np.ndarray
    start_by_run: bool
    constants: np.ndarray
    inputs: Sequence[np.ndarray]
    picked: Sequence[Picked]
    steps: int
    ends: bool
