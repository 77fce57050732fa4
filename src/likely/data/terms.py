"""The right side of a formula as terms, offsets and a random intercept. No data is seen here."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from likely.data import limits
from likely.data.expression import Expression, parse_expression, plain
from likely.data.formula import NAME, brief, outline, split
from likely.errors import LikelyError

Product = tuple[Expression, ...]
# In an outline: a call, a backticked name, a name (R's may start with a digit) or braces.
_OPERAND = re.compile(rf"{NAME}\s*\(_*\)|`_+`|(?<![\w.]){NAME}|(?<![\w.])\d+[^\W\d][\w.]*|\{{_*\}}")
_DOT = re.compile(r"(?<![\w.])\.(?![\w.])")


class Predictor(NamedTuple):
    """`terms` are in formulaic's order, without the intercept. `removed` columns follow a minus."""

    intercept: bool
    terms: tuple[Product, ...]
    offsets: tuple[Expression, ...]
    random: str | None
    removed: tuple[str, ...]

    @property
    def columns(self) -> list[str]:
        operands = [*(factor for term in self.terms for factor in term), *self.offsets]
        return [name for operand in operands for name in operand.columns]


def may_have_dot(text: str) -> bool:
    return "." in text and _DOT.search(text) is not None


def parse_terms(text: str, others: tuple[str, ...] = ()) -> Predictor:
    """`others` are the columns for `.`, less those that this side uses as an offset or a grouping."""
    pieces = list(_signed_pieces(text))
    offsets, randoms, ordinary = [], [], []
    for added, piece in pieces:
        shape = outline(piece)
        if re.fullmatch(r"offset\s*\(_*\)", shape):
            offsets.append(parse_expression(piece[piece.index("(") + 1 : -1].strip()))
        elif re.fullmatch(r"\(_*\)", shape) and len(split(piece[1:-1], "|")) > 1:
            randoms.append(_grouping(piece))
        else:
            ordinary.append((added, piece))
            continue
        if not added:
            raise LikelyError(f"`{brief(piece)}` cannot be subtracted. For an offset, write `+ offset(-x)`.")
    if len(randoms) > 1:
        raise LikelyError(
            f"Only one random intercept is supported, but there is a second grouping: `{randoms[1]}` beside "
            f"`{randoms[0]}`. Make one of them a fixed factor, `C({randoms[1]})`."
        )
    taken = {*randoms, *(name for offset in offsets for name in offset.columns)}
    others = tuple(name for name in others if name not in taken)

    terms: dict[frozenset[str], Product] = {frozenset(): ()}
    removed: list[str] = []
    work = 0
    for added, piece in ordinary:
        if piece == "0":
            added, piece = not added, "1"
        products, cost = _expand(piece, others)
        for term in products:
            key = frozenset(factor.name for factor in term)
            if added:
                terms.setdefault(key, term)
            else:
                terms.pop(key, None)
                removed.extend(name for factor in term for name in factor.columns)
        work += cost
        if len(terms) > limits.DESIGN_COLUMNS or work > 2 * limits.PRODUCTS:
            raise _too_many(text)
    intercept = terms.pop(frozenset(), None) is not None
    ordered = tuple(sorted(terms.values(), key=len))
    if ordered and len(ordered[-1]) > limits.FACTORS_IN_TERM:
        raise LikelyError(
            f"A term multiplies {len(ordered[-1])} factors; the limit is {limits.FACTORS_IN_TERM}."
        )
    return Predictor(intercept, ordered, tuple(offsets), randoms[0] if randoms else None, tuple(removed))


def _signed_pieces(text: str) -> Iterator[tuple[bool, str]]:
    parts = split(text, "+-")
    if not parts[-1][1]:
        raise LikelyError(
            f"The terms `{brief(text)}` end too early: a term must follow. For none, write `1`."
        )
    added = True
    for sign, piece in parts:
        added ^= sign == "-"
        if piece:
            yield added, piece
            added = True


def _grouping(piece: str) -> str:
    (_, left), *_, (_, right) = split(piece[1:-1], "|")
    if left != "1":
        raise LikelyError(
            f"Random slopes, as in `{brief(piece)}`, are not supported: only a random intercept, `(1 | g)`."
        )
    if len(split(right, "/:+*")) > 1:
        raise LikelyError(
            f"Nested or crossed groupings, as in `{brief(piece)}`, are not supported: only `(1 | g)` with "
            "one column."
        )
    column = parse_expression(re.sub(r"^C\((.*)\)$", r"\1", right))
    if column.tree is not None:
        raise LikelyError(f"The grouping in `{brief(piece)}` must be the name of a column.")
    return column.name


def _operand(text: str) -> Expression:
    if re.fullmatch(r"[\w.]+", text):
        return plain(text)
    operand = parse_expression(text[1:-1].strip() if text[0] == "{" else text, factor=True)
    if not operand.columns:
        raise LikelyError(f"The term `{brief(text)}` uses no column.")
    return operand


def _expand(piece: str, others: tuple[str, ...]) -> tuple[list[Product], int]:
    """The terms of one summand and the work that they took. Only operators need formulaic, a slow import."""
    if piece == "1":
        return [()], 1
    if piece == ".":
        return [(plain(name),) for name in others], len(others)
    if _OPERAND.fullmatch(outline(piece)):
        return [(_operand(piece),)], 1
    operands: dict[str, Expression] = {}
    skeleton = _skeleton(piece, others, operands)
    return _multiply_out(piece, skeleton, {f"v{i}": operand for i, operand in enumerate(operands.values())})


def _skeleton(text: str, others: tuple[str, ...], operands: dict[str, Expression]) -> str:
    """The text with each operand checked, put in `operands`, and replaced by `v` and its position."""

    def label(operand: Expression) -> str:
        operands.setdefault(operand.name, operand)
        if len(operands) > limits.DESIGN_COLUMNS:
            raise _too_many(text)
        return f" v{list(operands).index(operand.name)} "

    def replace(match: re.Match[str]) -> str:
        source = text[match.start() : match.end()]
        if source == "%in%":
            return source
        if source == "." and others:
            return f"({'+'.join(label(plain(name)) for name in others)})"
        if source[0] == "(":
            return f"({_skeleton(source[1:-1], others, operands)})"
        if source[0] in "\"'":
            raise LikelyError(f"{brief(source)} is text, not a column. Put a column's name in backticks.")
        return label(_operand(source))

    shape = outline(text)
    if "|" in shape:
        raise LikelyError(
            f"Cannot use `{brief(text)}`: a random intercept is a term of its own, `+ (1 | g)`, and the "
            'terms of another parameter go to the family, as in `zero="~ x"`.'
        )
    return re.sub(rf"""%in%|"_*"|'_*'|{_OPERAND.pattern}|\(_*\)|{_DOT.pattern}""", replace, shape)


def _multiply_out(piece: str, skeleton: str, operands: dict[str, Expression]) -> tuple[list[Product], int]:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    unreadable = LikelyError(
        f"Cannot read the term `{brief(piece)}`. Join columns with +, *, : or /, put arithmetic inside "
        "`I(...)`, and put a name that has spaces or signs between backticks."
    )
    if not re.fullmatch(r"(v\d+|%in%|[-+*/:^()\s\d.])*", skeleton) or _DOT.search(skeleton):
        raise unreadable
    if re.search(r"-\s*1\b|(?<![\w.])0(?![\w.])", skeleton):
        raise LikelyError(
            f"In `{brief(piece)}`, put the `- 1` or `0` that drops the intercept outside brackets."
        )
    try:
        tree: Any = DefaultFormulaParser(include_intercept=False).get_ast(skeleton)
        _, work = _size(tree, piece)
        terms = tree.to_terms()
    except RecursionError:
        raise _too_many(piece) from None
    except (AttributeError, FormulaicError, TypeError):
        raise unreadable from None
    return [tuple(operands[f.expr] for f in term.factors if f.expr != "1") for term in terms], work


def _size(node: Any, piece: str) -> tuple[int, int]:
    """Bounds on the number of terms of a formulaic tree, and on the products that it takes to find them."""
    if not hasattr(node, "operator"):
        if node.token != "1" and node.token[0] != "v":
            raise LikelyError(
                f"`{brief(piece)}` has a number as a term. Write arithmetic as `I({brief(piece)})`."
            )
        return 1, 1
    symbol = node.operator.symbol
    left, work = _size(node.args[0], piece)
    if symbol in ("**", "^"):
        if left == 1:
            raise LikelyError(
                f"In a formula, `{brief(piece)}` crosses a term with itself, which changes nothing. For a "
                f"power, write `I({brief(piece).replace('^', '**')})`."
            )
        power = getattr(node.args[1], "token", "")
        if not re.fullmatch(r"[1-9]\d{0,8}", power):
            raise LikelyError(f"In `{brief(piece)}`, the power must be a whole number from 1 up.")
        size = left ** min(int(power), 64)
    else:
        right, more = _size(node.args[1], piece) if len(node.args) > 1 else (0, 0)
        work += more
        size = {":": left * right, "*": left + right + left * right}.get(symbol, left + right)
    if size > limits.PRODUCTS:
        raise _too_many(piece)
    return size, work + (size if symbol not in "+-" else 0)


def _too_many(text: str) -> LikelyError:
    return LikelyError(
        f"`{brief(text)}` expands to too many terms: the limit is {limits.DESIGN_COLUMNS:,}, from at most "
        f"{limits.PRODUCTS:,} products. Cross fewer columns, or lower the power."
    )
