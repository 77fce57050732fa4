"""The passes over a series: forward and backward (Baum and Welch), their derivative, and Viterbi's.

Each takes the transitions as constants, row by row. `density` is each state's, times any factor that all
share. `predicted` has the chances of the states given the steps before, and `scale` is the inverse of the
step's density given those.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from likely.kernels.recursion import Recursion, Step
from likely.models.hidden_markov.chain import moves
from likely.symbolic import ZERO, Expr, ops


def _dot(first: Iterable[Expr], second: Iterable[Expr]) -> Expr:
    return sum((a * b for a, b in zip(first, second)), ZERO)


def _moved_on(chances: Sequence[Expr], transitions: Sequence[Expr]) -> list[Expr]:
    count = len(chances)
    return [_dot(chances, transitions[j : count * count : count]) for j in range(count)]


@functools.cache
def forward(count: int, keep: bool) -> Recursion:
    """It sums the log-likelihood, and may `keep` each step's `predicted` and `scale`."""

    def step(predicted: list[Expr], transitions: list[Expr], density: list[Expr]) -> Step:
        joint = [a * b for a, b in zip(predicted, density)]
        total = sum(joint, ZERO)
        following = [chance * (1 / total) for chance in _moved_on(joint, transitions)]
        return Step(following, [ops.log(total)], [*predicted, 1 / total] * keep)

    return Recursion(step, count, count * count, [count])


@functools.cache
def backward(count: int) -> Recursion:
    """From ones, it keeps how much likelier each state makes this step and all later ones. That `evidence`,
    times `predicted`, is the state's chance given all steps. It keeps the next step's too."""

    def step(later: list[Expr], transitions: list[Expr], density: list[Expr], filtered: list[Expr]) -> Step:
        evidence = [density[i] * filtered[-1] * _dot(transitions[i * count :], later) for i in range(count)]
        return Step(evidence, kept=[*evidence, *later])

    return Recursion(step, count, count * count, [count, count + 1], backwards=True)


@functools.lru_cache(maxsize=64)
def tangent(count: int, owners: tuple[int, ...], by_step: bool = False) -> Recursion:
    """The derivative of the forward pass, with its `scale` held. Each lane is a direction: a coefficient of
    one state, whose score it picks, or a move.

    Score i belongs to the state `owners[i]`. For each score and then each move, it sums the expected product
    with the lane's own score over all earlier steps, and half of that at the same step (Louis 1982).

    After the transitions, a lane's constants mark its state, the origin of its move, and what that move adds
    to each state. With `by_step`, it keeps the lane's slope of the log-likelihood so far.
    """

    def step(
        slope: list[Expr],
        constants: list[Expr],
        density: list[Expr],
        filtered: list[Expr],
        smoothed: list[Expr],
        scores: list[Expr],
        own_score: Expr,
    ) -> Step:
        is_own, is_origin, added = (constants[(count + i) * count :][:count] for i in range(3))
        (*predicted, scale), evidence, later = filtered, smoothed[:count], smoothed[count:]
        ratio = [each * scale for each in density]
        direct = [predicted[j] * is_own[j] * own_score for j in range(count)]
        updated = [ratio[j] * (slope[j] + direct[j]) for j in range(count)]
        flow = _dot(is_origin, (a * b for a, b in zip(predicted, ratio)))
        following = [each + flow * added[j] for j, each in enumerate(_moved_on(updated, constants))]
        with_scores = [(slope[j] + 0.5 * direct[j]) * evidence[j] * score for j, score in zip(owners, scores)]
        with_moves = [updated[i] * (later[j] - later[i]) for i, j in moves(count)]
        return Step(following, with_scores + with_moves, [sum(updated, ZERO)] * by_step)

    return Recursion(step, count, (count + 3) * count, [count, count + 1, 2 * count, len(owners)], picked=1)


@functools.cache
def likeliest_so_far(count: int) -> Recursion:
    """All in logarithms, it keeps the chance of the likeliest path to each state, against the best one."""

    def step(reaching: list[Expr], transitions: list[Expr], density: list[Expr]) -> Step:
        joint = [a + b for a, b in zip(reaching, density)]
        best = [each - functools.reduce(ops.maximum, joint) for each in joint]
        ways = ([a + b for a, b in zip(best, transitions[j::count])] for j in range(count))
        return Step([functools.reduce(ops.maximum, way) for way in ways], kept=best)

    return Recursion(step, count, count * count, [count])


@functools.cache
def traced_back(count: int) -> Recursion:
    """From -1, it keeps the state, counted from 0, that leads best to the next."""

    def step(later: list[Expr], transitions: list[Expr], so_far: list[Expr]) -> Step:
        def onward(origin: int) -> Expr:
            chosen = (ops.where(later[0] == j, transitions[origin * count + j], 0.0) for j in range(count))
            return sum(chosen, so_far[origin])

        state, best = ZERO, onward(0)
        for origin in range(1, count):
            state, best = (
                ops.where(onward(origin) > best, float(origin), state),
                ops.maximum(onward(origin), best),
            )
        return Step([state], kept=[state])

    return Recursion(step, 1, count * count, [count], backwards=True)
