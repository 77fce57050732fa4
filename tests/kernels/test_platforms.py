"""Hosts that deny executable memory, and the machine code that Windows gets."""

import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding as llvm
from scipy import stats

from likely.kernels import compiled, machine
from likely.symbolic import ops, special, symbol

x = symbol("x")
TERMS = [ops.exp(x), special.gammaln(1 + x * x), ops.softplus(x)]

# By PR_SET_MDWE (Linux 6.3) a process gives up executable memory, as a hardened service does.
HARDENED = """
import ctypes, sys
import numpy as np
import likely as lk

rng = np.random.default_rng(0)
y, X = rng.gamma(2, 1, 110_000), rng.normal(size=(110_000, 4))
if sys.argv[1] == "after a compiled fit":
    lk.fit(y, family="log_logistic")
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) != 0:
    sys.exit(77)
print(lk.fit(y, family="weibull").params["shape"])
print(lk.fit({"y": y, **dict(zip("abcd", X.T))}, "y ~ .").params["a"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")
@pytest.mark.parametrize("when", ["at the start", "after a compiled fit"])
def test_large_fits_run_on_numpy_without_executable_memory(when):
    done = subprocess.run([sys.executable, "-c", HARDENED, when], capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("this kernel cannot deny executable memory")
    assert done.returncode == 0, done.stderr
    rng = np.random.default_rng(0)
    y, X = rng.gamma(2, 1, 110_000), rng.normal(size=(110_000, 4))
    slope = np.linalg.lstsq(np.c_[X, np.ones(len(y))], y)[0][0]
    expected = [stats.weibull_min.fit(y, floc=0)[0], slope]
    assert list(map(float, done.stdout.split())) == pytest.approx(expected, rel=1e-4)


@pytest.mark.skipif(not machine.can_compile(), reason="needs the compiler")
def test_far_addressing_gives_the_same_results(monkeypatch):
    inputs = {"x": np.random.default_rng(0).normal(size=(2, 1001))}
    usual = compiled.FusedLoop(TERMS, TERMS, frozenset("x"))(inputs, 2, 1001)
    monkeypatch.setattr(machine, "ADDRESSING", machine.FAR)
    for far, expected in zip(compiled.FusedLoop(TERMS, TERMS, frozenset("x"))(inputs, 2, 1001), usual):
        np.testing.assert_array_equal(far, expected)


@pytest.mark.skipif(not machine._host()[0].startswith("x86_64"), reason="needs the x86 target")
def test_code_for_windows_with_avx512_has_no_offset_that_could_overflow(monkeypatch):
    texts = []
    monkeypatch.setattr(compiled, "Function", texts.append)
    compiled.FusedLoop(TERMS, TERMS, frozenset("x"))

    def assembly(addressing):
        target = llvm.Target.from_triple("x86_64-pc-windows-msvc-elf").create_target_machine(
            "skylake-avx512", opt=1, reloc=addressing.reloc, codemodel=addressing.codemodel, jit=True
        )
        return target.emit_assembly(llvm.parse_assembly(texts[0]))

    assert "(%rip)" in assembly(machine.NEAR)
    assert "%zmm" in assembly(machine.FAR)
    assert "(%rip)" not in assembly(machine.FAR)
