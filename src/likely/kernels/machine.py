"""LLVM text to machine code for this processor. Only this module imports llvmlite, and only on use."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import threading
from typing import Any, NamedTuple

import numpy as np

from likely.kernels.code import Code, Pointer

# Held while a kernel is built, so that threads that want the same one build it once.
building = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=building.acquire, after_in_parent=building.release, after_in_child=building.release
    )


@functools.cache
def _host() -> tuple[str, str, str]:
    """This processor's triple, model and features."""
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def can_compile() -> bool:
    """Ask before each `Function` is made: a process can give up executable memory at any time.

    The vector functions need fused multiply-add: x86-64 from AVX2 on has it, and every 64-bit ARM.
    """
    try:
        from llvmlite import binding as llvm

        llvm.check_jit_execution()
    except (OSError, MemoryError):  # the second is from ctypes, which needs such memory to load llvmlite
        return False
    triple, _, features = _host()
    return triple.startswith(("aarch64", "arm64")) or {"+avx2", "+fma"} <= set(features.split(","))


def has_wide_registers() -> bool:
    """Whether there are 32 registers that each hold a whole vector."""
    return "+avx512f" in _host()[2].split(",")


class Addressing(NamedTuple):
    """How machine code reaches its constants and the system's functions, in llvmlite's words."""

    reloc: str
    codemodel: str
    use_lmm: bool | None


# The small code model reads constants relative to the code; llvmlite's memory manager keeps them that near.
NEAR = Addressing("pic", "small", True)
# On Windows, with AVX-512, a 32-bit offset overflows and LLVM ends the process. These are 64-bit addresses.
FAR = Addressing("static", "jitdefault", None)
ADDRESSING = FAR if os.name == "nt" else NEAR


class Function:
    """Machine code that takes a list of integers. It runs without the interpreter lock."""

    def __init__(self, text: str) -> None:
        from llvmlite import binding as llvm

        triple, model, features = _host()
        machine = llvm.Target.from_triple(triple).create_target_machine(
            model, features, opt=1, reloc=ADDRESSING.reloc, codemodel=ADDRESSING.codemodel, jit=True
        )
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine, ADDRESSING.use_lmm)
        self._engine.finalize_object()
        self._run: Any = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(self._engine.get_function_address("run"))

    def __call__(self, words: list[int]) -> None:
        self._run(struct.pack(f"{len(words)}q", *words))


def array_argument(code: Code) -> Pointer:
    """The data of an array whose `id` is the next argument. The caller keeps the array alive.

    NumPy's C interface fixes this address as the array's first field. Asking for it in Python would take
    longer than all the rest of a call.
    """
    return (code.argument(Pointer) + object.__basicsize__ // 8).read(Pointer)


def with_contiguous_rows(array: np.ndarray) -> np.ndarray:
    """The array itself if machine code can step through it by whole float64s, or else a copy."""
    if array.strides[-1] == 8 and array.dtype == np.float64 and array.flags.aligned:
        return array
    return np.array(array, np.float64, order="C")
