"""Compiled kernels against NumPy, and the promises that the model relies on."""

import ctypes
import math
import mmap
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special as scipy_special
from scipy import stats

from likely.kernels import Kernel, compiled, evaluate, gram, machine, tiled
from likely.symbolic import Operation, constant, derivatives, ops, special, symbol

x, y, z = map(symbol, "xyz")
bessel = Operation("bessel", scipy_special.i0e)


@pytest.fixture(autouse=True)
def silent():
    with np.errstate(all="ignore"):
        yield


def assert_paths_agree(kernel, inputs, shape, tolerance=1e-10):
    for fused, plain in zip(kernel(inputs, shape, compiled=True), kernel(inputs, shape)):
        assert fused.shape == plain.shape
        np.testing.assert_allclose(fused, plain, rtol=tolerance, atol=tolerance)


def random_expressions(rng, count):
    """Bounded steps, so that rounding is not amplified, with conditions shared as derivatives share them."""
    conditions = [x < 0.8, y < -1.5, z < 0, (x < y) & ~(z == 0)]
    steps = [
        lambda a, b: a + b,
        lambda a, b: ops.arctan(a * b),
        lambda a, b: a / (1 + b * b),
        lambda a, b: ops.softplus(a) - ops.expit(b),
        lambda a, b: ops.sin(a) * ops.cos(b),
        lambda a, b: special.gammaln(1 + ops.expit(a)) + special.digamma(2 + b * b),
        lambda a, b: special.ndtr(a) * ops.stop_gradient(b),
        lambda a, b: ops.log_sum_exp(a, b) - (x < z),
        lambda a, b: bessel(a) - b,
        lambda a, b: ops.where(y < 0, a, ops.log(y)),
        *[lambda a, b: ops.where(conditions[rng.integers(len(conditions))], a, b)] * 6,
    ]
    nodes = [x, y, z, constant(0.5)]
    for _ in range(count):
        a, b = (nodes[-1 - rng.integers(min(len(nodes), reach))] for reach in (2, 12))
        nodes.append(steps[rng.integers(len(steps))](a, b))
        if rng.random() < 0.1:
            conditions.append(nodes[-1] < 0.123)
    return nodes


def random_input(rng, members, rows):
    kind = rng.integers(7)
    if kind == 0:
        return np.float64(rng.normal())
    # Sorted rows make whole vectors fall on one side of a condition.
    whole = np.sort(rng.normal(size=(2 * members, 2 * rows + 3)))
    whole.flags.writeable = False
    views = [whole[:1, :1], whole[:members, :1], whole[:1, 3 : 3 + rows], whole[::-2, rows : 2 * rows]]
    return [*views, whole[::2, : 2 * rows : 2], np.broadcast_to(whole[0, :rows], (members, rows))][kind - 1]


@pytest.mark.parametrize("seed", range(40))
def test_random_expressions_and_shapes(seed):
    rng = np.random.default_rng(seed)
    nodes = random_expressions(rng, 25)
    kept, summed = ([nodes[k] for k in rng.integers(len(nodes), size=rng.integers(2))] for _ in range(2))
    kernel = Kernel([*kept, nodes[-1]], [*summed, nodes[-2]])
    for shape in [(1, 1), (1, 1543), (30, 5), (3, 64)]:
        assert_paths_agree(kernel, {name: random_input(rng, *shape) for name in "xyz"}, shape)


def test_a_likelihood_with_its_derivatives_at_every_row_count():
    size, mean = ops.exp(z), ops.exp(x)
    loglik = special.gammaln(y + size) - special.gammaln(size) + y * x + size * z
    gradient, hessian = derivatives(loglik - (y + size) * ops.log(mean + size), "xz")
    outputs = [loglik, *gradient, *hessian.values()]
    kernel, rng = Kernel(gradient, [*outputs, *(output * x for output in outputs)]), np.random.default_rng(0)
    for rows in [*range(20), 511, 512, 513, 1025]:
        inputs = {"x": rng.normal(size=(3, rows)), "y": rng.poisson(3, (1, rows)) * 1.0}
        assert_paths_agree(kernel, inputs | {"z": rng.normal(size=(3, 1))}, (3, rows))


def test_sums_are_as_accurate_as_pairwise_ones():
    for values in (np.full((1, 1_000_003), 0.1), np.random.default_rng(0).random((1, 1_000_003))):
        total = Kernel([], [x])({"x": values}, values.shape, compiled=True)[1][0, 0]
        assert total == pytest.approx(math.fsum(values[0]), rel=2e-15)


def test_infinities_and_nan_reach_only_their_own_sums():
    values = np.ones((4, 701))
    values[1, -1], values[2, 0], values[3, :2] = np.inf, np.nan, (np.inf, -np.inf)
    sums = Kernel([], [x])({"x": values}, values.shape, compiled=True)[1]
    np.testing.assert_array_equal(sums, [[701, np.inf, np.nan, np.nan]])


@pytest.mark.parametrize("rows", [5, 700, 9001])
def test_a_member_does_not_depend_on_its_company(rows):
    rng = np.random.default_rng(0)
    terms = [special.gammaln(x + ops.exp(y)), ops.exp(x * ops.log1p(y * y))]
    kernel, inputs = Kernel(terms, terms), {"x": rng.random((9, rows)), "y": rng.normal(size=(9, 1))}
    inputs["x"][4, 2] = -30.5  # This member goes to NumPy.
    assert_paths_agree(kernel, inputs, (9, rows))
    together = kernel(inputs, (9, rows), compiled=True)
    for k in range(9):
        alone = kernel({name: value[k : k + 1] for name, value in inputs.items()}, (1, rows), compiled=True)
        for one, many in zip(alone, together):
            np.testing.assert_array_equal(one[:, 0], many[:, k])


def test_an_argument_on_the_side_not_taken_sends_nothing_to_numpy():
    values = np.linspace([-9.5, 1], 9.5, 50, axis=1).copy()
    for condition, redone in ((x > 0, []), (x > -5, [0])):
        loop = compiled.FusedLoop([ops.where(condition, special.gammaln(x), 0)], [], frozenset("x"))
        assert loop({"x": values}, 2, 50)[2] == redone


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_nothing_is_read_outside_an_array():
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.float64).reshape(3, -1)
    memory[1] = 1
    for fence in memory[::2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(page), 0) == 0
    for rows in range(2, 20):
        for values in (memory[1:2, :rows], memory[1:2, -rows:]):
            assert Kernel([x], [x])({"x": values}, (1, rows), compiled=True)[1] == rows
            if rows >= 8:
                X = values[None]
                assert tiled.tiled_gram(X, values, X, 1) == rows


def test_inputs_of_another_type_or_shape_never_reach_machine_code():
    kernel = Kernel([], [x * x])
    assert kernel({"x": np.full((1, 9), 2)}, (1, 9), compiled=True)[1] == 36
    assert kernel({"x": np.full((1, 9), 2, np.float32)}, (1, 9), compiled=True)[1] == 36
    with pytest.raises(ValueError, match="shape"):
        kernel({"x": np.ones((1, 9))}, (1, 10), compiled=True)


def test_threads_share_one_compilation(monkeypatch):
    built = []
    monkeypatch.setattr(compiled, "Function", lambda text: built.append(text) or machine.Function(text))
    kernel, values = Kernel([], [x * 1.2345]), np.ones((1, 5000))
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda k: kernel({"x": values * k}, (1, 5000), True)[1][0, 0], range(40)))
    np.testing.assert_allclose(sums, np.arange(40) * 5000 * 1.2345)
    assert len(built) == 1


def test_a_used_kernel_can_be_pickled():
    kernel, inputs = Kernel([], [x + 1]), {"x": np.ones((1, 9))}
    assert kernel(inputs, (1, 9), compiled=True)[1] == kernel(inputs, (1, 9))[1] == 18
    assert pickle.loads(pickle.dumps(kernel))(inputs, (1, 9), compiled=True)[1] == 18


@pytest.mark.parametrize(
    "shapes",
    [
        [(), (), ()],
        [(0,), (), (1,)],
        [(7,), (3, 1), ()],
        [(70_001,), (), (70_001,)],
        [(), (), (40_000,)],
        [(300, 1), (200,), ()],
        [(20_000, 3), (3,), (20_000, 1)],
        [(2, 1, 50), (1, 700, 1), (2, 700, 50)],
    ],
)
@pytest.mark.parametrize("compile_from", [0, math.inf])
def test_evaluate_broadcasts(shapes, compile_from, monkeypatch):
    monkeypatch.setattr("likely.kernels.kernel.COMPILE_ONE_PASS_FROM_STEPS", compile_from)
    a, b, unused = (np.random.default_rng(k).normal(size=shape) for k, shape in enumerate(shapes))
    result = evaluate(special.ndtr(x - y), {"x": a, "y": b, "z": unused})
    assert result.shape == np.broadcast_shapes(*shapes)
    assert result.flags.writeable
    np.testing.assert_allclose(result, np.broadcast_to(stats.norm.cdf(a, b), result.shape), rtol=1e-13)


def test_small_jobs_do_not_load_the_compiler():
    script = """
import sys, numpy as np
from likely.kernels import Kernel, evaluate
from likely.symbolic import symbol
evaluate(symbol("x") + 1, {"x": np.ones(100)})
Kernel([], [symbol("x")])({"x": np.ones((1, 100))}, (1, 100))
assert not {"llvmlite", "threadpoolctl"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def narrow_registers(monkeypatch):
    triple, _, features = machine._host()
    if "+avx512f" not in features:
        pytest.skip("the other tests already run on narrow registers")
    monkeypatch.setattr(machine, "_host", lambda: (triple, "haswell", "+avx2,+fma"))
    tiled._kernel.cache_clear()
    yield
    tiled._kernel.cache_clear()


def test_narrow_registers_give_the_same_results(request):
    rng = np.random.default_rng(0)
    terms = [*random_expressions(rng, 40)[-3:], abs(x) ** y, special.log_ndtr(x), ops.floor(x)]
    inputs = {name: rng.normal(size=(2, 1001)) for name in "xyz"}
    wide = compiled.FusedLoop(terms, terms, frozenset("xyz"))(inputs, 2, 1001)
    request.getfixturevalue("narrow_registers")
    for a, b in zip(wide, compiled.FusedLoop(terms, terms, frozenset("xyz"))(inputs, 2, 1001)):
        np.testing.assert_array_equal(a, b)
    X, w = rng.normal(size=(1, 9, 1001)), inputs["x"]
    np.testing.assert_allclose(gram(X, w, X, compiled=True), gram(X, w, X), atol=1e-11)
