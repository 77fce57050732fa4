"""A recursion as machine code. Its state stays in registers while the steps stream past."""

from __future__ import annotations

import numpy as np

from likely.kernels.code import LANES, Bits, Code, Integer, Pointer, Vector
from likely.kernels.machine import Function, array_argument, with_contiguous_rows
from likely.kernels.runs import Job, Passed, Rule
from likely.kernels.steps import Schedule
from likely.symbolic import Expr

# Steps are summed in chunks, so that rounding grows slowly with the length of a series.
_CHUNK = 512


class RecursionLoop:
    """A `single` lane keeps one number for each step, where several keep whole vectors."""

    def __init__(self, rule: Rule, single: bool) -> None:
        self.rule, self.single = rule, single
        self._function = Function(_Writer(rule, single).text())

    def __call__(self, job: Job) -> Passed:
        rule, members, lanes = self.rule, len(job.constants), job.start.shape[2]
        width, count = -(-lanes // LANES) * LANES, len(job.runs.member)
        origins = np.arange(count) if job.start_by_run else job.runs.member
        runs = np.column_stack([*job.runs, origins]).astype(np.int64)
        start, constants = _padded(job.start, width), _padded(job.constants, width)
        sums = np.zeros((members, rule.summed, width))
        kept = np.zeros((members, rule.kept, job.steps, 1 if self.single else width))
        last = np.empty((count if job.ends else 1, len(rule.state), width))
        arrays = [with_contiguous_rows(array) for array in (*job.inputs, *(p.values for p in job.picked))]
        offsets = np.zeros((len(job.picked), width), np.int64)
        for own, (_, choice), array in zip(offsets, job.picked, arrays[len(job.inputs) :]):
            own[:lanes] = choice * (array.strides[1] // 8)
        self._require_sound(job, arrays)
        words = [count, width, job.steps, int(job.ends)]
        words += map(id, (runs, start, constants, offsets, sums, kept, last))
        for array in arrays:
            words += id(array), array.strides[0] // 8 if len(array) > 1 else 0, array.strides[1] // 8
        self._function(words)
        return Passed(sums[..., :lanes], kept[..., :lanes], last[..., :lanes])

    def _require_sound(self, job: Job, arrays: list[np.ndarray]) -> None:
        """Machine code would read past the end of an array without a word."""
        rule, (member, first, stop), members = self.rule, job.runs, len(job.constants)
        sizes = [len(rule.constants), *map(len, rule.inputs)]
        if not (
            job.start.shape[:2] == (len(member) if job.start_by_run else members, len(rule.state))
            and [array.shape[1] for array in (job.constants, *job.inputs)] == sizes
            and len(job.picked) == len(rule.picked)
            and all(len(array) in (1, members) and array.shape[2] == job.steps for array in arrays)
            and all(0 <= choice.min() <= choice.max() < values.shape[1] for values, choice in job.picked)
            and len(member)
            and (
                (member >= 0) & (member < members) & (first >= 0) & (first < stop) & (stop <= job.steps)
            ).all()
        ):
            raise ValueError("the arrays do not suit the recursion")


def _padded(values: np.ndarray, width: int) -> np.ndarray:
    """Spare lanes repeat the first, so that they take no slow path that it does not."""
    padded = np.empty((*values.shape[:2], width))
    padded[...] = values[..., :1]
    padded[..., : values.shape[2]] = values
    return padded


class _Writer:
    """Loops over runs, over vectors of lanes, and over the steps."""

    def __init__(self, rule: Rule, single: bool) -> None:
        self.rule, self.single, self.code = rule, single, Code()
        code = self.code
        self.count, self.width, self.steps, self.ends = (code.argument(Integer) for _ in range(4))
        self.runs, self.start, self.constants, self.offsets = (array_argument(code) for _ in range(4))
        self.sums, self.kept, self.last = (array_argument(code) for _ in range(3))
        self.arrays = [
            (array_argument(code), code.argument(Integer), code.argument(Integer))
            for _ in range(len(rule.inputs) + len(rule.picked))
        ]
        self.plan = Schedule(rule.outputs, frozenset().union(*(e.symbols for e in rule.outputs)))

    def text(self) -> str:
        with self.code.loop(0, self.count) as run, self.code.loop(0, self.width, LANES) as lanes:
            self._run(run.index, lanes.index)
        return self.code.text()

    def _places(self, table: Pointer, owner: Integer, size: int, lane: Integer) -> list[Pointer]:
        """Of one vector of lanes, in a table of shape (owners, size, width)."""
        return [table + ((owner * size + i) * self.width + lane) for i in range(size)]

    def _run(self, run: Integer, lane: Integer) -> None:
        rule, code, states = self.rule, self.code, len(self.rule.state)
        member, first, stop, origin = ((self.runs + (run * 4 + i)).read(Integer) for i in range(4))
        start = [place.read(Vector) for place in self._places(self.start, origin, states, lane)]
        places = self._places(self.constants, member, len(rule.constants), lane)
        constants = {name: place.read(Vector) for name, place in zip(rule.constants, places)}
        with code.loop(first, stop, _CHUNK, carried=start) as chunk:
            end = (chunk.index + _CHUNK).at_most(stop)
            with code.loop(chunk.index, end, 1, rule.summed, chunk.carried) as loop:
                step = first + stop - 1 - loop.index if rule.backwards else loop.index
                known = constants | dict(zip(rule.state, loop.carried)) | self._read(member, step, lane)
                found = self.plan.write(code, known)
                loop.carried = found[:states]
                loop.sums = [total + term for total, term in zip(loop.sums, found[states:])]
                self._keep(found[states + rule.summed :], member, step, lane)
            for place, total in zip(self._places(self.sums, member, rule.summed, lane), loop.sums):
                place.write(place.read(Vector) + total)
            chunk.carried = loop.carried
        for place, value in zip(self._places(self.last, run * self.ends, states, lane), chunk.carried):
            place.write(value)

    def _read(self, member: Integer, step: Integer, lane: Integer) -> dict[Expr, Vector]:
        rule, read = self.rule, {}
        for names, (first, by_member, by_row) in zip(rule.inputs, self.arrays):
            for i, name in enumerate(names):
                read[name] = (first + (member * by_member + by_row * i) + step).read_one()
        picked = zip(rule.picked, self.arrays[len(rule.inputs) :])
        for i, (name, (first, by_member, _)) in enumerate(picked):
            offsets = (self.offsets + (self.width * i + lane)).read(Bits)
            read[name] = (first + member * by_member + step).gather(offsets)
        return read

    def _keep(self, values: list[Vector], member: Integer, step: Integer, lane: Integer) -> None:
        for i, value in enumerate(values):
            position = (member * len(values) + i) * self.steps + step
            if self.single:
                (self.kept + position).write_one(value)
            else:
                (self.kept + (position * self.width + lane)).write(value)
