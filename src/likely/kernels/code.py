"""Writing LLVM text with Python operators. An instruction that was written before is reused."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

# LLVM splits a vector over as many registers as the processor needs, so results are the same on all.
LANES = 8


def bit_pattern(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little")


def _operator(opcode: str, reflected: bool = False) -> Callable[[Any, object], Any]:
    def apply(self: Register, other: object) -> Register:
        operands = [self.name, self.like(other).name]
        if opcode in ("fadd", "fmul"):
            operands.sort()
        a, b = operands[::-1] if reflected else operands
        return self.code.pure(type(self), f"{opcode} {self.llvm} {a}, {b}")

    return apply


def _comparison(opcode: str) -> Callable[[Any, object], Any]:
    return lambda a, b: a.code.pure(Flag if type(a) is Integer else Mask, f"{opcode} {a}, {a.like(b).name}")


class Register:
    """A value in the code being written. Python numbers beside it become constants of its type."""

    llvm: ClassVar[str]

    def __init__(self, code: Code, name: str) -> None:
        self.code, self.name = code, name

    def __str__(self) -> str:
        return f"{self.llvm} {self.name}"

    @staticmethod
    def literal(number: object) -> str:
        return str(number)

    def like(self, other: Any) -> Self:
        return other if isinstance(other, type(self)) else type(self)(self.code, self.literal(other))


Kind = TypeVar("Kind", bound=Register)


class Flag(Register):
    llvm = "i1"


class Integer(Register):
    llvm = "i64"
    __add__, __sub__, __mul__, __floordiv__ = map(_operator, ("add", "sub", "mul", "udiv"))
    __lt__, __ge__ = _comparison("icmp slt"), _comparison("icmp sge")

    def at_most(self, limit: Integer | int) -> Integer:
        return self.code.pure(Integer, f"select {self < limit}, {self}, {self.like(limit)}")

    def lanes(self) -> Mask:
        """True in this many lanes, from the first."""
        positions = Bits(self.code, "<" + ", ".join(f"i64 {lane}" for lane in range(LANES)) + ">")
        return positions < self.code.spread(Bits, str(self))


class Mask(Register):
    """A truth value in each lane."""

    llvm = f"<{LANES} x i1>"
    __and__, __or__, __xor__ = map(_operator, ("and", "or", "xor"))

    def __invert__(self) -> Mask:
        return self ^ "splat (i1 true)"

    def any(self) -> Flag:
        packed = self.code.pure(Register, f"bitcast {self} to i{LANES}")
        return self.code.pure(Flag, f"icmp ne i{LANES} {packed.name}, 0")


class Bits(Register):
    """A 64-bit integer in each lane. Shifts bring in zeros."""

    llvm = f"<{LANES} x i64>"
    __add__, __sub__, __and__, __or__, __xor__ = map(_operator, ("add", "sub", "and", "or", "xor"))
    __lshift__, __rshift__, __rsub__ = _operator("shl"), _operator("lshr"), _operator("sub", True)
    __lt__ = _comparison("icmp slt")

    @staticmethod
    def literal(number: object) -> str:
        return f"splat (i64 {number})"

    def as_float(self) -> Vector:
        return self.code.pure(Vector, f"bitcast {self} to {Vector.llvm}")


class Vector(Register):
    """A float64 in each lane. Arithmetic is rounded as written, as in NumPy."""

    llvm = f"<{LANES} x double>"
    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("fadd", "fsub", "fmul", "fdiv"))
    __radd__, __rmul__ = __add__, __mul__
    __rsub__, __rtruediv__ = _operator("fsub", True), _operator("fdiv", True)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("fcmp olt", "fcmp ole", "fcmp ogt", "fcmp oge"))
    __eq__, __ne__ = _comparison("fcmp oeq"), _comparison("fcmp une")

    @staticmethod
    def literal(number: Any) -> str:
        return f"splat (double 0x{bit_pattern(number):016X})"

    def __neg__(self) -> Vector:
        return self.code.pure(Vector, f"fneg {self}")

    def __abs__(self) -> Vector:
        return intrinsic("fabs", self)

    def bits(self) -> Bits:
        return self.code.pure(Bits, f"bitcast {self} to {Bits.llvm}")

    def shuffled(self, other: Vector, lanes: Sequence[int]) -> Vector:
        """The given lanes of this vector and `other` laid end to end."""
        picks = ", ".join(f"i32 {lane}" for lane in lanes)
        return self.code.pure(Vector, f"shufflevector {self}, {other}, <{LANES} x i32> <{picks}>")


class Pointer(Register):
    """An address of 8-byte words, which need not be aligned."""

    llvm = "ptr"

    def __add__(self, words: Integer | int) -> Pointer:
        offset = words if isinstance(words, Integer) else f"i64 {words}"
        return self.code.pure(Pointer, f"getelementptr double, {self}, {offset}")

    def read(self, kind: type[Kind]) -> Kind:
        return self.code.fresh(kind, f"load {kind.llvm}, {self}, align 1")

    def read_one(self) -> Vector:
        """One number, in every lane."""
        number = self.code.fresh(Register, f"load double, {self}, align 1")
        return self.code.spread(Vector, f"double {number.name}")

    def read_some(self, mask: Mask, otherwise: Vector) -> Vector:
        """Memory is not touched for lanes outside the mask."""
        return self.code.fresh(Vector, f"call {Vector.llvm} {_READ}({self}, i32 1, {mask}, {otherwise})")

    def gather(self, offsets: Bits) -> Vector:
        """For each lane, the number that lies so many words on."""
        addresses, every = f"<{LANES} x ptr>", f"{Mask.llvm} splat (i1 true)"
        function = f"{Vector.llvm} @llvm.masked.gather.v{LANES}f64.v{LANES}p0"
        self.code.declarations[f"declare {function}({addresses}, i32, {Mask.llvm}, {Vector.llvm})"] = None
        places = self.code.pure(Register, f"getelementptr double, {self}, {offsets}")
        return self.code.fresh(
            Vector, f"call {function}({addresses} {places.name}, i32 1, {every}, {Vector.llvm} poison)"
        )

    def scatter(self, value: Vector, offsets: Bits, mask: Mask) -> None:
        """The reverse of `gather`, for the lanes of the mask."""
        addresses, function = f"<{LANES} x ptr>", f"void @llvm.masked.scatter.v{LANES}f64.v{LANES}p0"
        self.code.declarations[f"declare {function}({Vector.llvm}, {addresses}, i32, {Mask.llvm})"] = None
        places = self.code.pure(Register, f"getelementptr double, {self}, {offsets}")
        self.code.lines.append(f"call {function}({value}, {addresses} {places.name}, i32 1, {mask})")

    def write_one(self, value: Vector) -> None:
        """The number in the first lane."""
        number = self.code.pure(Register, f"extractelement {value}, i32 0")
        self.code.lines.append(f"store double {number.name}, {self}, align 1")

    def write(self, value: Vector, mask: Mask | None = None) -> None:
        if mask is None:
            self.code.lines.append(f"store {value}, {self}, align 1")
        else:
            self.code.lines.append(f"call void {_WRITE}({value}, {self}, i32 1, {mask})")


_READ, _WRITE = f"@llvm.masked.load.v{LANES}f64.p0", f"@llvm.masked.store.v{LANES}f64.p0"


def intrinsic(name: str, *arguments: Vector | float) -> Vector:
    vector = next(argument for argument in arguments if isinstance(argument, Vector))
    function = f"{Vector.llvm} @llvm.{name}.v{LANES}f64"
    vector.code.declarations[f"declare {function}({', '.join([Vector.llvm] * len(arguments))})"] = None
    listed = ", ".join([str(vector.like(argument)) for argument in arguments])
    return vector.code.pure(Vector, f"call {function}({listed})")


def fma(a: Vector | float, b: Vector | float, c: Vector | float) -> Vector:
    """a * b + c, rounded once."""
    return intrinsic("fma", a, b, c)


def where(mask: Mask, yes: Vector | float, no: Vector | float) -> Vector:
    like = mask.code.constant(0.0).like
    return mask.code.pure(Vector, f"select {mask}, {like(yes)}, {like(no)}")


def lane_sums(vectors: Sequence[Vector]) -> Vector:
    """The sum over each of up to `LANES` vectors, one in each lane, added pairwise."""
    evens, odds = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
    for _ in range(LANES.bit_length() - 1):
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
        vectors = [a.shuffled(b, evens) + a.shuffled(b, odds) for a, b in pairs]
    return vectors[0]


@dataclass
class Loop:
    """The body adds to `sums`, which start from zero, and replaces what is `carried` to the next turn."""

    index: Integer
    sums: list[Vector]
    carried: list[Vector]


class Code:
    """One function, `run`. Its only argument points to 8-byte words that hold the real arguments."""

    def __init__(self) -> None:
        self.lines = ["entry:"]
        self.declarations = {
            f"declare {Vector.llvm} {_READ}(ptr, i32, {Mask.llvm}, {Vector.llvm})": None,
            f"declare void {_WRITE}({Vector.llvm}, ptr, i32, {Mask.llvm})": None,
        }
        self._known: dict[str, Any] = {}
        self._block = "entry"
        self._names = self._arguments = 0

    def text(self) -> str:
        head = 'define void @run(ptr %arguments) nounwind "min-legal-vector-width"="512" {'
        return "\n".join([*self.declarations, head, *self.lines, "ret void", "}"])

    def argument(self, kind: type[Kind]) -> Kind:
        """The next argument."""
        self._arguments += 1
        return (Pointer(self, "%arguments") + (self._arguments - 1)).read(kind)

    def constant(self, number: float) -> Vector:
        return Vector(self, Vector.literal(number))

    def fresh(self, kind: type[Kind], instruction: str) -> Kind:
        result = kind(self, f"%{self._name()}")
        self.lines.append(f"{result.name} = {instruction}")
        return result

    def pure(self, kind: type[Kind], instruction: str) -> Kind:
        if instruction not in self._known:
            self._known[instruction] = self.fresh(kind, instruction)
        return self._known[instruction]

    def spread(self, kind: type[Kind], scalar: str) -> Kind:
        first = self.pure(kind, f"insertelement {kind.llvm} poison, {scalar}, i32 0")
        return self.pure(kind, f"shufflevector {first}, {first}, <{LANES} x i32> zeroinitializer")

    @contextlib.contextmanager
    def loop(
        self,
        start: Integer | int,
        stop: Integer,
        step: int = 1,
        sums: int = 0,
        carried: Sequence[Vector] = (),
    ) -> Iterator[Loop]:
        """A loop that runs at least once."""
        before, head, after = self._block, self._name(), self._name()
        self.lines.append(f"br label %{head}")
        self._enter(head)
        line = len(self.lines)
        index, values = self.fresh(Integer, ""), [self.fresh(Vector, "") for _ in range(sums + len(carried))]
        loop = Loop(index, values[:sums], values[sums:])
        yield loop
        following = index + step
        self.lines.append(f"br {following < stop}, label %{head}, label %{after}")
        firsts: list[Register] = [index.like(start), *[self.constant(0.0)] * sums, *carried]
        lasts: list[Register] = [following, *loop.sums, *loop.carried]
        for at, (first, last) in enumerate(zip(firsts, lasts, strict=True), line):
            self.lines[at] += f"phi {first.llvm} [{first.name}, %{before}], [{last.name}, %{self._block}]"
        self._enter(after)

    def branch(
        self, flag: Flag, yes: Callable[[], Sequence[Register] | None], no: Callable[[], Any] = lambda: None
    ) -> list[Any]:
        """Run what `yes` writes or what `no` writes, and take the values that it returns."""
        labels, after, known = (self._name(), self._name()), self._name(), self._known
        self.lines.append(f"br {flag}, label %{labels[0]}, label %{labels[1]}")
        arms = []
        for label, write in zip(labels, (yes, no)):
            self._known = dict(known)
            self._enter(label)
            arms.append([(value, self._block) for value in write() or ()])
            self.lines.append(f"br label %{after}")
        self._known = known
        self._enter(after)
        return [
            self.fresh(type(a), f"phi {a.llvm} [{a.name}, %{from_a}], [{b.name}, %{from_b}]")
            for (a, from_a), (b, from_b) in zip(*arms, strict=True)
        ]

    def _name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def _enter(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._block = label
