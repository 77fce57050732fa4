"""Recursions over the steps of a series. One step is written as expressions, and run compiled or on NumPy.

No loop over steps can use SIMD, so the lanes hold variants of one recursion, such as its derivatives in
several directions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from likely.kernels.interpreted import Program, numpy_program
from likely.kernels.machine import building, can_compile
from likely.kernels.runs import Job, Passed, Picked, Rule, Runs
from likely.kernels.threads import stop_if_abandoned
from likely.symbolic import ZERO, Expr, Value, as_expr, differentiate, symbol, transform

if TYPE_CHECKING:
    from likely.kernels.compiled_recursion import RecursionLoop


class Step(NamedTuple):
    """The next `state`, terms that are `summed` over the steps, and values that are `kept` for each."""

    state: Sequence[Value]
    summed: Sequence[Value] = ()
    kept: Sequence[Value] = ()


class Recursion:
    """`step(state, constants, *inputs, *picked)` takes a list of expressions for each argument, of the sizes
    given here, and one expression for each input that is picked."""

    def __init__(
        self,
        step: Callable[..., Step],
        states: int,
        constants: int,
        inputs: Sequence[int],
        picked: int = 0,
        backwards: bool = False,
    ) -> None:
        state, held, picks = (
            _symbols("state", states),
            _symbols("constant", constants),
            _symbols("picked", picked),
        )
        read = [_symbols(f"input {i}", size) for i, size in enumerate(inputs)]
        found = step(state, held, *read, *picks)
        outputs = [as_expr(value) for part in found for value in part]
        self.rule = Rule(state, held, read, picks, outputs, len(found.summed), len(found.kept), backwards)
        self._loops: dict[bool, RecursionLoop | None] = {}

    def __call__(
        self,
        runs: Runs,
        start: np.ndarray,
        constants: np.ndarray,
        inputs: Sequence[np.ndarray],
        picked: Sequence[Picked] = (),
        *,
        start_by_run: bool = False,
        ends: bool = False,
    ) -> Passed:
        """`start` is (members or runs, states, lanes), `constants` (members, constants, lanes or 1), and each
        input (members or 1, size, steps). Only with `ends` is the `last` state of the runs given."""
        stop_if_abandoned()
        job = Job(runs, start, start_by_run, constants, inputs, picked, inputs[0].shape[2], ends)
        loop = self._loop(single=start.shape[2] == 1)
        return self._on_numpy(job) if loop is None else loop(job)

    def _loop(self, single: bool) -> RecursionLoop | None:
        """A step on NumPy takes so long that compiling pays on the shortest series."""
        from likely.kernels.compiled_recursion import RecursionLoop

        with building:
            if single not in self._loops:
                self._loops[single] = RecursionLoop(self.rule, single) if can_compile() else None
        return self._loops[single]

    @functools.cached_property
    def _program(self) -> Program:
        return numpy_program(self.rule.outputs)

    def _on_numpy(self, job: Job) -> Passed:
        """All runs take each step together, the longest first."""
        rule = self.rule
        lengths, states, lanes = job.runs.stop - job.runs.first, len(rule.state), job.start.shape[2]
        order = np.argsort(-lengths, kind="stable")
        member, first, stop = (values[order] for values in job.runs)
        state = job.start[order if job.start_by_run else member].swapaxes(0, 1).copy()
        constants, totals = job.constants[member].swapaxes(0, 1), np.zeros((rule.summed, len(member), lanes))
        kept = np.zeros((len(job.constants), rule.kept, job.steps, lanes))
        symbols = [*rule.state, *rule.constants, *(s for some in rule.inputs for s in some), *rule.picked]
        names = [str(each.name) for each in symbols]
        for taken in range(lengths.max()):
            going = np.count_nonzero(lengths > taken)
            at, owner = (stop - 1 - taken if rule.backwards else first + taken)[:going], member[:going]
            values = [*state[:, :going], *constants[:, :going]]
            for array in job.inputs:
                values += list(array[owner % len(array), :, at].T[:, :, None])
            values += [array[owner % len(array), :, at][:, choice] for array, choice in job.picked]
            found = np.empty((len(rule.outputs), going, lanes))
            for position, output in enumerate(self._program(dict(zip(names, values)))):
                found[position] = output
            state[:, :going] = found[:states]
            totals[:, :going] += found[states : states + rule.summed]
            kept[owner, :, at] = found[states + rule.summed :].swapaxes(0, 1)
        sums = np.zeros((len(job.constants), rule.summed, lanes))
        np.add.at(sums, member, totals.swapaxes(0, 1))
        return Passed(sums, kept, state.swapaxes(0, 1)[np.argsort(order)])


def _symbols(name: str, count: int) -> list[Expr]:
    return [symbol(f"{name}:{i}") for i in range(count)]


def with_two_derivatives(
    function: Callable[..., Sequence[Value]], *arguments: Sequence[Sequence[Value]]
) -> list[list[Expr]]:
    """The values of a function, their slopes in two directions a and b, and their mixed second derivatives.

    Each argument is a list of numbers, given in the same four parts.
    """
    a, b = symbol("along a"), symbol("along b")
    moved = (
        [x + a * by_a + b * by_b + a * b * by_both for x, by_a, by_b, by_both in zip(*parts, strict=True)]
        for parts in arguments
    )
    values = [as_expr(value) for value in function(*moved)]
    by_a = differentiate(values, "along a")
    parts = [*values, *by_a, *differentiate(values, "along b"), *differentiate(by_a, "along b")]
    parts = transform(parts, lambda node, _: ZERO if node is a or node is b else None)
    return [parts[i * len(values) : (i + 1) * len(values)] for i in range(4)]
