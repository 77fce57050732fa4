"""The Python-like pieces of a formula, such as `log(x + 1)`, checked against an allow-list.

Formula text may come from a saved file, so it is never run: `evaluate` walks the checked tree.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from likely.errors import LikelyError, unknown
from likely.formula.sides import phrase_of
from likely.syntax.tokens import brief, quote
from likely.syntax.trees import python_tree
from likely.tables import limits

_UFUNCS = """abs absolute arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil cos cosh deg2rad exp
    exp2 expm1 floor hypot log log10 log1p log2 logaddexp maximum minimum mod power rad2deg radians reciprocal
    rint sign sin sinh sqrt square tan tanh trunc"""
# Each with the numbers of arguments that it takes. One more would be NumPy's `out`, and overwrite a column.
FUNCTIONS: dict[str, tuple[Callable[..., object], tuple[int, ...]]] = {
    **{name: (getattr(np, name), (getattr(np, name).nin,)) for name in _UFUNCS.split()},
    "I": (lambda x: x, (1,)),
    "clip": (np.clip, (3,)),
    "exp10": (lambda x: np.power(10.0, x), (1,)),
    "round": (lambda x, digits=0: np.round(x, int(digits)), (1, 2)),
    "where": (lambda test, a, b: np.where(np.isnan(test), np.nan, np.where(test, a, b)), (3,)),
}
# formulaic's transforms that learn from the rows, with their options in order.
_CUBIC = ("df", "knots", "lower_bound", "upper_bound", "constraints", "extrapolation")
TRANSFORMS = {
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "standardize": ("center", "rescale", "ddof"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound", "extrapolation"),
    "cr": _CUBIC,
    "cs": _CUBIC,
    "cc": _CUBIC,
}
CONTRASTS = {
    **{f"contr.{name}": name for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly")},
    **{name.title(): name for name in ("treatment", "sum", "helmert", "diff", "poly")},
}
CONSTANTS = {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf}
OPERATORS: dict[type, Callable[..., object]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
TESTS: dict[type, Callable[..., object]] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
}
_INSTEAD = {
    "factor": "Write `C(...)` for a factor.",
    "as.factor": "Write `C(...)` for a factor.",
    "ns": "Write `cr(x, df=4, constraints='center')` for a natural spline.",
    "cbind": "Give the successes as the response and the trials as `Binomial(n=...)`.",
    "Surv": "Write `surv(time, event)`.",
    "offset": "An offset stands alone on the right side, as in `y ~ x + offset(log(t))`.",
    "surv": "It stands alone on the left side, as in `surv(time, event) ~ x`.",
    "interval": "It stands alone on the left side, as in `interval(lo, hi) ~ x`.",
    "C": "It cannot stand inside another function, or on the left side.",
}
_AS_IN_R = {"TRUE": "True", "FALSE": "False", "^": "**"}


class Expression(NamedTuple):
    """`name` is formulaic's for it. `tree` is None for a plain column."""

    name: str
    tree: ast.expr | None
    columns: tuple[str, ...]

    @property
    def written(self) -> str:
        """As it is typed inside another expression."""
        if self.tree is None:
            return quote(self.name)
        return self.name if isinstance(self.tree, ast.Call) else f"({self.name})"


def plain(name: str) -> Expression:
    return Expression(name, None, (name,))


@lru_cache(maxsize=8192)
def parse_expression(text: str, *, factor: bool = False) -> Expression:
    """Parse and check. Only a `factor`, an operand of the right side, may be `C(...)`."""
    tree = _parse(text)
    columns: list[str] = []
    if factor and called(tree) == "C":
        assert isinstance(tree, ast.Call)
        factor_options(tree)
        _check(tree.args[0], columns)
    else:
        _check(tree, columns)
    if isinstance(tree, ast.Name) and columns:
        return plain(columns[0])
    return Expression(ast.unparse(tree), tree, tuple(dict.fromkeys(columns)))


def _parse(text: str) -> ast.expr:
    """Names keep the backticks that they need, so that the tree can be written out again."""
    if len(text) > limits.EXPRESSION_LENGTH:
        raise LikelyError(
            f"`{brief(text)}` is longer than {limits.EXPRESSION_LENGTH:,} characters, the limit."
        )
    try:
        tree = python_tree(phrase_of(text), 2 * limits.NESTING, _AS_IN_R)
    except SyntaxError:
        raise _unreadable(text) from None
    except RecursionError:
        raise LikelyError(
            f"`{brief(text)}` is more than {2 * limits.NESTING} operations deep, the limit."
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quote(node.id)
    return tree


def _unreadable(text: str) -> LikelyError:
    return LikelyError(
        f"Cannot read `{brief(text)}` in the formula. Join terms with +, and put a column name that has "
        "spaces or signs between backticks."
    )


def called(node: ast.AST | None) -> str | None:
    """The name of the function that a node calls, without `np.`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id.removeprefix("np.").removeprefix("numpy.")
    return None


def column_named(node: ast.AST) -> str | None:
    """The column that a node stands for, as `x` or as `Q("x")`."""
    if isinstance(node, ast.Name) and node.id not in CONSTANTS:
        return node.id.strip("`")
    if isinstance(node, ast.Call) and called(node) == "Q" and len(node.args) == 1 and not node.keywords:
        return str(_literal(node.args[0]))
    return None


def _check(node: ast.expr, columns: list[str]) -> None:
    """Refuse whatever is not on the allow-list, and collect the columns that are read."""
    children: list[ast.expr]
    if (name := column_named(node)) is not None:
        columns.append(name)
        return
    match node:
        case ast.Name() | ast.Constant(value=float() | str()):
            children = []
        case ast.Constant(value=int(value)) if abs(value) < 1e300:
            children = []
        case ast.BinOp() if type(node.op) in OPERATORS | TESTS:
            children = [node.left, node.right]
        case ast.UnaryOp() if type(node.op) in OPERATORS | TESTS:
            children = [node.operand]
        case ast.Compare() if all(type(op) in TESTS for op in node.ops):
            children = [node.left, *node.comparators]
            if any(isinstance(child, ast.BinOp) and type(child.op) in TESTS for child in children):
                raise LikelyError(
                    f"In `{ast.unparse(node)}`, & and | bind before the comparisons. Put each comparison "
                    "in brackets, as in `(x > 0) & (x < 1)`."
                )
        case ast.Call(func=ast.Name()):
            children = _operands(node)
        case _:
            raise LikelyError(
                f"`{brief(ast.unparse(node))}` is not allowed in a formula, which takes columns, numbers, "
                "arithmetic, comparisons and functions such as `log`. Compute it as a column first."
            )
    for child in children:
        _check(child, columns)


def _operands(call: ast.Call) -> list[ast.expr]:
    name = called(call) or ""
    if name in TRANSFORMS:
        transform_options(call)
        return call.args[:1]
    if name in _INSTEAD:
        raise LikelyError(f"`{name}(...)` cannot be used here. {_INSTEAD[name]}")
    if name != "days" and name not in FUNCTIONS:
        raise unknown("formula function", name, ["C", "offset", "days", *TRANSFORMS, *FUNCTIONS])
    counts = (1,) if name == "days" else FUNCTIONS[name][1]
    if call.keywords or len(call.args) not in counts:
        raise LikelyError(
            f"In `{brief(ast.unparse(call))}`, `{name}` takes {' or '.join(map(str, counts))} unnamed "
            f"argument{'s' * (counts != (1,))}."
        )
    return call.args


def _literal(node: ast.expr) -> object:
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        value = ...
    items = value if isinstance(value, list | tuple) else [value]
    if not all(item is None or isinstance(item, str | int | float) for item in items):
        raise LikelyError(
            f"`{brief(ast.unparse(node))}` must be a number, text in quotes, or a list of those, written out."
        )
    return value


def _bind(call: ast.Call, names: tuple[str, ...]) -> dict[str, ast.expr]:
    """The arguments after the first, by name."""
    if not 1 <= len(call.args) <= len(names) + 1:
        options = f", then {', '.join(names)}" if names else ""
        raise LikelyError(f"In `{brief(ast.unparse(call))}`, `{called(call)}` takes a column{options}.")
    for keyword in call.keywords:
        if keyword.arg not in names:
            raise unknown(f"`{called(call)}` option", keyword.arg, names)
    return dict(zip(names, call.args[1:])) | {str(keyword.arg): keyword.value for keyword in call.keywords}


def refuse_repeated_options(tree: ast.expr) -> None:
    """The later of two values for one option would win. Saved fits keep that, so only fitting asks."""
    for call in ast.walk(tree):
        if isinstance(call, ast.Call):
            name = called(call) or ""
            in_order = TRANSFORMS.get(name, ("contrasts", "levels") if name == "C" else ())
            given = [
                *in_order[: max(len(call.args) - 1, 0)],
                *["base"] * (name in CONTRASTS and len(call.args)),
            ]
            given += ["base" if keyword.arg == "reference" else str(keyword.arg) for keyword in call.keywords]
            if repeated := [option for option in given if given.count(option) > 1]:
                raise LikelyError(f"`{brief(ast.unparse(call))}` gives `{repeated[0]}` twice. Give it once.")


def transform_options(call: ast.Call) -> dict[str, object]:
    options = {name: _literal(node) for name, node in _bind(call, TRANSFORMS[called(call) or ""]).items()}
    for name, most in (("degree", limits.DEGREE), ("df", limits.SPLINE_COLUMNS)):
        value = options.get(name)
        least = 0 if (name, called(call)) == ("degree", "bs") else 1
        if value is not None and not (isinstance(value, int) and least <= value <= most):
            raise LikelyError(
                f"In `{brief(ast.unparse(call))}`, `{name}` must be a whole number from {least} to {most}."
            )
    return options


class FactorOptions(NamedTuple):
    """What `C(x, contrasts, levels=...)` asks for. `settings` are those of the contrasts."""

    contrasts: str
    settings: dict[str, object]
    levels: tuple[Hashable, ...] | None


def factor_options(call: ast.Call) -> FactorOptions:
    arguments = _bind(call, ("contrasts", "levels"))
    levels = _literal(arguments["levels"]) if "levels" in arguments else None
    if levels is not None:
        if not isinstance(levels, list | tuple) or len(set(levels)) < len(levels):
            raise LikelyError(f"In `{brief(ast.unparse(call))}`, `levels` must list each level once.")
        levels = tuple(levels)
    node = arguments.get("contrasts", ast.Name("Treatment"))
    name = ast.unparse(node.func if isinstance(node, ast.Call) else node)
    if name not in CONTRASTS:
        raise unknown("kind of contrasts", brief(name), CONTRASTS)
    settings = {}
    if isinstance(node, ast.Call):
        settings = {str(keyword.arg): _literal(keyword.value) for keyword in node.keywords}
        if node.args and (len(node.args) > 1 or CONTRASTS[name] not in ("treatment", "SAS")):
            raise LikelyError(f"In `{brief(ast.unparse(node))}`, give the options by name.")
        if node.args:
            settings["base"] = _literal(node.args[0])
    if "reference" in settings:
        settings["base"] = settings.pop("reference")
    if CONTRASTS[name] in ("treatment", "SAS") and (other := settings.keys() - {"base"}):
        raise unknown(f"`{name}` option", min(other), ["base", "reference"])
    return FactorOptions(CONTRASTS[name], settings, levels)
