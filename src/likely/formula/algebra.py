"""The algebra of terms (Wilkinson and Rogers 1973): `a*b` is `a + b + a:b`, and `a/b` is `a + a:b`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from likely.errors import LikelyError
from likely.formula.expression import Expression, parse_expression, plain
from likely.syntax.tokens import Phrase, Token, brief
from likely.tables import limits

# The factors of one term. The intercept has none.
Product = tuple[Expression, ...]
# Products in the order in which they first arose, each under the names of its factors.
Sum = dict[frozenset[str], Product]

# From the loosest to the tightest. All group from the left but powers.
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 2, ":": 3, "**": 4, "^": 4}
POWERS = ("**", "^")


@dataclass(frozen=True)
class Node:
    """An operator on one argument or two, or else a leaf: an `operand`, or a number as it is `written`."""

    terms: Sum
    operator: str = ""
    arguments: tuple[Node, ...] = ()
    operand: Expression | None = None
    written: str = ""

    def leaves(self) -> Iterator[Node]:
        if not self.arguments:
            yield self
        for argument in self.arguments:
            yield from argument.leaves()

    def as_arithmetic(self, inner: bool = False) -> str:
        """What a user who meant arithmetic would put inside `I(...)`."""
        if not self.arguments:
            return self.written
        sign = {":": "*", "%in%": "*", "^": "**", "+": " + ", "-": " - "}.get(self.operator, self.operator)
        parts = [argument.as_arithmetic(inner=True) for argument in self.arguments]
        text = sign.join(parts) if len(parts) > 1 else sign.strip() + parts[0]
        return f"({text})" if inner else text


def key_of(term: Product) -> frozenset[str]:
    return frozenset(factor.name for factor in term)


def sum_of(products: Iterable[Product]) -> Sum:
    terms: Sum = {}
    for product in products:
        terms.setdefault(key_of(product), product)
    return terms


class Expansion:
    """Multiplies out the summands of one right side, and counts the work. `others` are the columns for
    `.`."""

    def __init__(self, others: Sequence[str]) -> None:
        self._others, self._work, self._summand = others, 0, ""

    def __call__(self, summand: Phrase) -> Node:
        self._summand = summand.text
        try:
            return self._whole(summand)
        except RecursionError:
            raise too_many(summand.text) from None

    def _whole(self, phrase: Phrase) -> Node:
        if phrase.has("|", "||"):
            raise LikelyError(
                f"Cannot use `{brief(phrase.text)}`: a random effect is a term of its own, `+ (1 | "
                "g)`, and "
                'the terms of another parameter go to the family, as in `zero="~ x"`.'
            )
        node, end = self._operation(phrase, 0, 1)
        if end < len(phrase):
            raise self._unreadable()
        return node

    def _operation(self, phrase: Phrase, at: int, loosest: int) -> tuple[Node, int]:
        """Precedence climbing: the tree that starts at the token `at`, and where it ends."""
        node, at = self._operand(phrase, at)
        while at < len(phrase) and _PRECEDENCE.get(operator := phrase.tokens[at].text, 0) >= loosest:
            operator, at = _sign_at(phrase, at) if operator in "+-" else (operator, at + 1)
            right, at = self._operation(phrase, at, _PRECEDENCE[operator] + (operator not in POWERS))
            node = self._applied(operator, node, right)
        return node, at

    def _operand(self, phrase: Phrase, at: int) -> tuple[Node, int]:
        if at == len(phrase):
            raise self._unreadable()
        token = phrase.tokens[at]
        if token.is_sign("+", "-") and at == 0:
            sign, at = _sign_at(phrase, at)
            signed, end = self._operation(phrase, at, _PRECEDENCE["*"])
            return self._applied(sign, signed), end
        if (inside := phrase.part(at, at + 1).inside("(")) is not None:
            return self._whole(inside), at + 1
        if token.kind == "name" and phrase.part(at + 1, at + 2).inside("(") is not None:
            return _leaf(_computed(phrase.part(at, at + 2).text)), at + 2
        return self._single(token), at + 1

    def _single(self, token: Token) -> Node:
        if token.name:
            return _leaf(plain(token.name))
        if token.opens_with("{"):
            return _leaf(_computed(token.text[1:-1].strip()))
        if token.kind == "number":
            return Node(sum_of([()]), written=token.text)
        if token.is_sign(".") and (self._others or self._summand == "."):
            return Node(sum_of((plain(name),) for name in self._others), written=".")
        if token.kind == "string":
            raise LikelyError(
                f"{brief(token.text)} is text, not a column.", "Put a column's name in backticks."
            )
        raise self._unreadable()

    def _applied(self, operator: str, *arguments: Node) -> Node:
        if operator in POWERS:
            self.require_terms(arguments[0])
            return self._power(operator, *arguments)
        for argument in arguments:
            self.require_terms(argument, removed=operator == "-" and argument is arguments[-1])
        left, right = arguments[0].terms if len(arguments) > 1 else {}, arguments[-1].terms
        if operator == "-":
            terms = {key: term for key, term in left.items() if key not in right}
        elif operator == "+":
            terms = _joined(left, right)
        elif operator == ":":
            terms = self._crossed(left, right)
        elif operator == "*":
            terms = _joined(left, right, self._crossed(left, right))
        else:
            outer, inner = (left, right) if operator == "/" else (right, left)
            terms = _joined(outer, self._crossed(sum_of([_product(*outer.values())]), inner))
        return Node(terms, operator, arguments)

    def require_terms(self, node: Node, removed: bool = False) -> None:
        """Of all numbers, only an added 1 is a term."""
        if node.arguments or node.operand or node.written == ".":
            return
        summand = brief(self._summand)
        if node.written == "0" or (removed and node.written == "1"):
            raise LikelyError(
                f"In `{summand}`, put the `- 1` or `0` that drops the intercept outside brackets."
            )
        if node.written != "1":
            raise LikelyError(f"`{summand}` has a number as a term.", f"Write arithmetic as `I({summand})`.")

    def _power(self, operator: str, base: Node, exponent: Node) -> Node:
        summand, terms = brief(self._summand), base.terms
        if len(list(base.leaves())) == 1 and base.written != ".":
            meant = Node(terms, operator, (base, exponent)).as_arithmetic()
            raise LikelyError(
                f"In a formula, `{summand}` crosses a term with itself, which changes nothing.",
                f"For a power, write `I({brief(meant)})`.",
            )
        if not exponent.written.isdecimal() or exponent.operand or not 1 <= float(exponent.written) < 1e9:
            raise LikelyError(f"In `{summand}`, the power must be a whole number from 1 up.")
        # No product has more terms in it than there are.
        for _ in range(min(int(exponent.written), len(terms)) - 1):
            terms = self._crossed(terms, base.terms)
        return Node(terms, operator, (base, exponent))

    def _crossed(self, left: Sum, right: Sum) -> Sum:
        self._work += len(left) * len(right)
        if self._work > limits.PRODUCTS:
            raise too_many(self._summand)
        return sum_of(_product(a, b) for a in left.values() for b in right.values())

    def _unreadable(self) -> LikelyError:
        return LikelyError(
            f"Cannot read the term `{brief(self._summand)}`.",
            "Join columns with +, *, : or /, put arithmetic inside `I(...)`, and put a name that has "
            "spaces or signs between backticks.",
        )


def _sign_at(phrase: Phrase, at: int) -> tuple[str, int]:
    """What a run of signs such as `+ -` comes to, and where it ends."""
    run = list(itertools.takewhile(lambda token: token.is_sign("+", "-"), phrase.tokens[at:]))
    return "+-"[sum(token.text == "-" for token in run) % 2], at + len(run)


def _leaf(operand: Expression) -> Node:
    return Node(sum_of([(operand,)]), operand=operand, written=operand.written)


def _computed(text: str) -> Expression:
    operand = parse_expression(text, factor=True)
    if not operand.columns:
        raise LikelyError(f"The term `{brief(text)}` uses no column.")
    return operand


def _product(*terms: Product) -> Product:
    return tuple({factor.name: factor for term in terms for factor in term}.values())


def _joined(first: Sum, *others: Sum) -> Sum:
    terms = dict(first)
    for other in others:
        terms |= {key: term for key, term in other.items() if key not in terms}
    return terms


def too_many(text: str) -> LikelyError:
    return LikelyError(
        f"`{brief(text)}` expands to too many terms: the limit is {limits.DESIGN_COLUMNS:,}, from at most "
        f"{limits.PRODUCTS:,} products.",
        "Cross fewer columns, or lower the power.",
    )
