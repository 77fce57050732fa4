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


class Misreading(NamedTuple):
    """Arithmetic that the algebra of terms would read as something else, if all its `operands` are numbers.

    It is refused when rows are fitted, and not here: a saved fit keeps the terms that it was fitted with.
    """

    message: str
    operands: tuple[Expression, ...] = ()


class Predictor(NamedTuple):
    """`terms` are in formulaic's order, without the intercept. `removed` columns follow a minus."""

    intercept: bool
    terms: tuple[Product, ...]
    offsets: tuple[Expression, ...]
    random: str | None
    removed: tuple[str, ...]
    misreadings: tuple[Misreading, ...]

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
    misreadings: list[Misreading] = []
    for added, piece in pieces:
        shape = outline(piece)
        if re.fullmatch(r"offset\s*\(_*\)", shape):
            offsets.append(parse_expression(piece[piece.index("(") + 1 : -1].strip()))
        elif re.fullmatch(r"\(_*\)", shape) and len(split(piece[1:-1], "|")) > 1:
            randoms.append(_grouping(piece))
            if sum(bool(part) for _, part in split(piece[1:-1], "|")) > 2:
                misreadings.append(Misreading(f"`{brief(piece)}` has a second bar. Write it as `(1 | g)`."))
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
    work, has_dot = 0, may_have_dot(text)
    for added, piece in ordinary:
        if piece == "0":
            added, piece = not added, "1"
        products, cost = _expand(piece, others, misreadings)
        # Beside a dot, a column may be named that the dot has left out already.
        is_spared = has_dot and all(len(term) == 1 and term[0].tree is None for term in products)
        if not (added or is_spared or () in products or any(_key(term) in terms for term in products)):
            misreadings.append(_nothing_to_remove(piece, text))
        for term in products:
            key = _key(term)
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
    random = randoms[0] if randoms else None
    return Predictor(intercept, ordered, tuple(offsets), random, tuple(removed), tuple(misreadings))


def _key(term: Product) -> frozenset[str]:
    return frozenset(factor.name for factor in term)


def _nothing_to_remove(removed: str, text: str) -> Misreading:
    return Misreading(
        f"In `{brief(text)}`, the minus removes the term `{brief(removed)}`, which is not among those before "
        "it. Leave it out or, for a difference, write `I(a - b)`."
    )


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


def _expand(piece: str, others: tuple[str, ...], misreadings: list[Misreading]) -> tuple[list[Product], int]:
    """The terms of one summand and the work that they took. Only operators need formulaic, a slow import."""
    if piece == "1":
        return [()], 1
    if piece == ".":
        return [(plain(name),) for name in others], len(others)
    if _OPERAND.fullmatch(outline(piece)):
        return [(_operand(piece),)], 1
    operands: dict[str, Expression] = {}
    skeleton = _skeleton(piece, others, operands)
    labelled = {f"v{i}": operand for i, operand in enumerate(operands.values())}
    return _multiply_out(piece, skeleton, labelled, misreadings)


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


def _multiply_out(
    piece: str, skeleton: str, operands: dict[str, Expression], misreadings: list[Misreading]
) -> tuple[list[Product], int]:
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
        _, work = _size(tree, piece, operands)
        terms = tree.to_terms()
        if not may_have_dot(piece):
            misreadings.extend(_misreadings(tree, operands))
    except RecursionError:
        raise _too_many(piece) from None
    except (AttributeError, FormulaicError, TypeError):
        raise unreadable from None
    return [tuple(operands[f.expr] for f in term.factors if f.expr != "1") for term in terms], work


def _misreadings(node: Any, operands: dict[str, Expression]) -> Iterator[Misreading]:
    """The steps of a formulaic tree that drop what arithmetic would keep."""
    if not hasattr(node, "operator"):
        return
    for argument in node.args:
        yield from _misreadings(argument, operands)
    if (symbol := node.operator.symbol) == "+":
        return
    left, right = _tokens(node.args[0]), _tokens(node.args[-1])
    columns = tuple(operands[token] for token in sorted((left | right) & operands.keys()))

    def instead(cause: str, meant: str, numbers: tuple[Expression, ...] = ()) -> Misreading:
        arithmetic = brief(_as_arithmetic(node, operands))
        return Misreading(f"In a formula, {cause}. For the {meant}, write `I({arithmetic})`.", numbers)

    if symbol == "-" and (len(node.args) == 1 or not _terms_of(node.args[0]) & _terms_of(node.args[1])):
        yield instead("a minus removes terms, but those after it are not among those before", "difference")
    elif symbol in ("**", "^") and right != {"1"} and _terms_of(node) == _terms_of(node.args[0]):
        yield instead("a power crosses terms with each other, which adds none here", "power", columns)
    elif symbol == "/" and right != {"1"}:
        # Nesting in a factor is what the sign is for; nesting in 1 or in a measurement is a slip.
        yield instead("`a/b` means `a + a:b`", "quotient", () if "1" in left | right else columns)
    if symbol in (":", "*", "/", "in"):
        for token in sorted(left & right & operands.keys()):
            name = operands[token].written
            yield Misreading(
                f"In a formula, `{operands[token].name}` crossed with itself is no square, and adds nothing. "
                f"For the square, write `I({name}**2)`; otherwise name it on one side of the product only.",
                (operands[token],),
            )


def _as_arithmetic(node: Any, operands: dict[str, Expression], inner: bool = False) -> str:
    if not hasattr(node, "operator"):
        operand = operands.get(node.token)
        return node.token if operand is None else operand.written
    symbol = {":": "*", "in": "*", "^": "**", "+": " + ", "-": " - "}.get(node.operator.symbol)
    symbol = symbol or node.operator.symbol
    parts = [_as_arithmetic(argument, operands, inner=True) for argument in node.args]
    text = symbol.join(parts) if len(parts) > 1 else symbol.strip() + parts[0]
    return f"({text})" if inner else text


def _tokens(node: Any) -> set[str]:
    return set().union(*map(_tokens, node.args)) if hasattr(node, "operator") else {node.token}


def _terms_of(node: Any) -> set[frozenset[str]]:
    return {frozenset(factor.expr for factor in term.factors) - {"1"} for term in node.to_terms()}


def _size(node: Any, piece: str, operands: dict[str, Expression]) -> tuple[int, int]:
    """Bounds on the number of terms of a formulaic tree, and on the products that it takes to find them."""
    if not hasattr(node, "operator"):
        if node.token != "1" and node.token[0] != "v":
            raise LikelyError(
                f"`{brief(piece)}` has a number as a term. Write arithmetic as `I({brief(piece)})`."
            )
        return 1, 1
    symbol = node.operator.symbol
    left, work = _size(node.args[0], piece, operands)
    if symbol in ("**", "^"):
        if left == 1:
            raise LikelyError(
                f"In a formula, `{brief(piece)}` crosses a term with itself, which changes nothing. For a "
                f"power, write `I({brief(_as_arithmetic(node, operands))})`."
            )
        power = getattr(node.args[1], "token", "")
        if not re.fullmatch(r"[1-9]\d{0,8}", power):
            raise LikelyError(f"In `{brief(piece)}`, the power must be a whole number from 1 up.")
        size = left ** min(int(power), 64)
    else:
        right, more = _size(node.args[1], piece, operands) if len(node.args) > 1 else (0, 0)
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
