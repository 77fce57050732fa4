"""LLVM text to machine code for this processor. Only this module imports llvmlite, and only on use."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import threading
from typing import Any

import numpy as np

from .code import Code, Pointer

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


@functools.cache
def can_compile() -> bool:
    """The vector functions need fused multiply-add: x86-64 from AVX2 on has it, and every 64-bit ARM."""
    triple, _, features = _host()
    return triple.startswith(("aarch64", "arm64")) or {"+avx2", "+fma"} <= set(features.split(","))


def has_wide_registers() -> bool:
    """Whether there are 32 registers that each hold a whole vector."""
    return "+avx512f" in _host()[2].split(",")


class Function:
    """Machine code that takes a list of integers. It runs without the interpreter lock."""

    def __init__(self, text: str) -> None:
        from llvmlite import binding as llvm

        triple, model, features = _host()
        # The small code model reads constants relative to the code; `use_lmm` keeps them that near.
        machine = llvm.Target.from_triple(triple).create_target_machine(
            model, features, opt=1, reloc="pic", codemodel="small", jit=True
        )
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine, use_lmm=True)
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
