"""Recursions, compiled and on NumPy, against plain loops."""

import numpy as np
import pytest

from likely.kernels import recursion
from likely.kernels.recursion import Recursion, Step, with_two_derivatives
from likely.kernels.runs import Picked, Runs
from likely.symbolic import ops

RUNS = Runs(np.array([0, 0, 1, 1]), np.array([0, 3, 0, 1]), np.array([3, 700, 1, 650]))


@pytest.fixture(params=["compiled", "numpy"])
def route(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(recursion, "can_compile", lambda: False)


def step(state, constants, inputs, picked):
    level = constants[0] * state[0] + inputs[0] * picked
    return Step([level, state[0]], [ops.log(1 + level * level)], [level - state[1] + inputs[1]])


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("lanes", [1, 3, 11])
@pytest.mark.parametrize("backwards", [False, True])
def test_a_recursion_is_a_loop_over_its_runs(lanes, backwards):
    rng = np.random.default_rng(lanes)
    start, constants = rng.normal(size=(4, 2, lanes)), rng.uniform(-1, 1, (2, 1, lanes))
    inputs, picked = (
        rng.normal(size=(1, 2, 700)),
        Picked(rng.normal(size=(2, 5, 700)), rng.integers(5, size=lanes)),
    )
    found = Recursion(step, 2, 1, [2], 1, backwards)(
        RUNS, start, constants, [inputs], [picked], start_by_run=True, ends=True
    )
    sums = np.zeros((2, 1, lanes))
    for run, (member, first, stop) in enumerate(zip(*RUNS)):
        state = start[run]
        for t in range(first, stop)[:: -1 if backwards else 1]:
            state, (term,), (kept,) = step(
                state, constants[member], inputs[0, :, t], picked.values[member, picked.choice, t]
            )
            sums[member] += term
            np.testing.assert_allclose(found.kept[member, 0, t], kept, atol=1e-13)
        np.testing.assert_allclose(found.last[run], state, atol=1e-13)
    np.testing.assert_allclose(found.sums, sums, rtol=1e-13)


@pytest.mark.skipif(not recursion.can_compile(), reason="needs the compiler")
def test_machine_code_is_never_run_past_the_end_of_an_array():
    short = np.ones((1, 2, 699))
    with pytest.raises(ValueError, match="do not suit"):
        Recursion(step, 2, 1, [2], 1)(
            RUNS, np.ones((2, 2, 1)), np.ones((2, 1, 1)), [short], [Picked(short, np.zeros(1, int))]
        )


def test_two_derivatives_follow_the_chain_rule():
    found = with_two_derivatives(lambda x: [x[0] * x[0] * x[0]], [[2.0], [3.0], [5.0], [7.0]])
    assert [part[0].number for part in found] == [8, 12 * 3, 12 * 5, 12 * 3 * 5 + 12 * 7]
