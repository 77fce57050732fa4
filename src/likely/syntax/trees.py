"""Arithmetic as a tree, by Python's own rules of precedence."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence

from likely.syntax.tokens import Phrase, Token

_SPELLINGS = {"True": "True", "False": "False", "None": "None"}


def python_tree(phrase: Phrase, deepest: int, spellings: Mapping[str, str] | None = None) -> ast.expr:
    """Names may be Python's keywords, have dots, or be backticked; a `Name` holds one without its backticks.

    `spellings` are further tokens to read as Python's. Raises SyntaxError, or RecursionError if operations
    are nested more than `deepest` deep.
    """
    names: dict[str, str] = {}
    code = " ".join(_as_python(phrase.tokens, {**_SPELLINGS, **(spellings or {})}, names))
    try:
        tree = ast.parse(code, mode="eval").body
    except ValueError as error:
        raise SyntaxError(str(error)) from None
    except MemoryError:  # how Python's parser reports too deep a tree
        raise RecursionError from None
    pending: list[tuple[ast.AST, int]] = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > deepest:
            raise RecursionError
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.keyword) and node.arg:
            node.arg = names.get(node.arg, node.arg)
        pending.extend((child, depth + 1) for child in ast.iter_child_nodes(node))
    return tree


def _as_python(tokens: Sequence[Token], spellings: Mapping[str, str], names: dict[str, str]) -> Iterator[str]:
    """Each name is set aside in `names`, under a stand-in that Python can read."""
    for token in tokens:
        if token.kind == "brackets":
            yield from (token.text[0], *_as_python(token.inner, spellings, names), token.text[-1])
        elif token.text in spellings:
            yield spellings[token.text]
        elif token.kind in ("name", "backticked"):
            names[stand_in := f"_{len(names)}"] = token.text.strip("`")
            yield stand_in
        elif token.is_sign("#", "\\") or (token.kind == "sign" and not token.text.isascii()):
            raise SyntaxError(f"{token.text} has no meaning here")
        else:
            yield token.text
