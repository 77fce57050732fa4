"""Text as a tree of tokens: a pair of brackets, with all that it holds, is one token."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from likely.errors import LikelyError

# As in R, a name may have dots. A "word" starts with a digit, and is no number.
TokenKind = Literal["name", "word", "backticked", "string", "number", "sign", "brackets"]

_NAME = r"(?:[^\W\d]|\.[^\W\d])[\w.]*"
_PATTERNS: dict[TokenKind, str] = {
    "backticked": r"`[^`]*`",
    "string": r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""",
    "number": r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])",
    "word": r"\d[\w.]*",
    "name": _NAME,
    "sign": r"\*\*|//|\|\||%in%|[<>=!]=|\S",
}
_TOKEN = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items())
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_NEED_A_PARTNER = (")", "]", "}", "`", "'", '"')


class Language(NamedTuple):
    """What a text is called in messages, with its limits: in characters, and in brackets within brackets."""

    noun: str
    longest: int
    deepest: int


@dataclass(frozen=True, slots=True)
class Token:
    kind: TokenKind
    text: str
    start: int
    inner: tuple[Token, ...] = ()

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def name(self) -> str | None:
        """What it names, if anything."""
        return self.text.strip("`") if self.kind in ("name", "word", "backticked") else None

    def is_sign(self, *signs: str) -> bool:
        return self.kind == "sign" and self.text in signs

    def opens_with(self, bracket: str) -> bool:
        return self.kind == "brackets" and self.text[0] == bracket


@dataclass(frozen=True, slots=True)
class Phrase:
    """A run of the tokens of `source`. It is false if it has none."""

    source: str
    tokens: tuple[Token, ...]

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def text(self) -> str:
        """As it was written."""
        return self.source[self.tokens[0].start : self.tokens[-1].end] if self.tokens else ""

    def part(self, start: int, stop: int | None = None) -> Phrase:
        return Phrase(self.source, self.tokens[start:stop])

    def has(self, *signs: str) -> bool:
        """Outside all brackets."""
        return any(token.is_sign(*signs) for token in self.tokens)

    def signed_parts(self, *signs: str) -> list[tuple[str, Phrase]]:
        """What lies between these signs, outside all brackets, each with the sign before it."""
        parts, start, before = [], 0, ""
        for position, token in enumerate(self.tokens):
            if token.is_sign(*signs):
                parts.append((before, self.part(start, position)))
                start, before = position + 1, token.text
        return [*parts, (before, self.part(start))]

    def split(self, *signs: str) -> list[Phrase]:
        return [part for _, part in self.signed_parts(*signs)]

    def inside(self, bracket: str) -> Phrase | None:
        """What the brackets hold, if the whole phrase is one pair of them."""
        if len(self) == 1 and self.tokens[0].opens_with(bracket):
            return Phrase(self.source, self.tokens[0].inner)
        return None

    def arguments_of(self, *functions: str) -> Phrase | None:
        """What the brackets hold, if the whole phrase calls one of these functions."""
        return self.part(1).inside("(") if self.tokens and self.tokens[0].text in functions else None

    def walk(self) -> Iterator[Token]:
        """Every token, at any depth."""
        pending = list(reversed(self.tokens))
        while pending:
            yield (token := pending.pop())
            pending.extend(reversed(token.inner))


def tokenize(text: str, language: Language, names: Collection[str] = ()) -> Phrase:
    """Each of `names`, such as `sex[T.M]`, counts as one token, as if it stood between backticks."""
    noun = language.noun
    if len(text) > language.longest:
        raise LikelyError(f"The {noun} has {len(text):,} characters; the limit is {language.longest:,}.")
    tokens: list[Token] = []
    opened: list[tuple[int, list[Token]]] = []  # where each open bracket stands, and the tokens before it
    for match in re.finditer(_known_first(names, text) + _TOKEN, text, re.DOTALL):
        found, start = match[0], match.start()
        if found in _CLOSERS:
            if len(opened) == language.deepest:
                raise LikelyError(f"The {noun} nests brackets more than {language.deepest} deep, the limit.")
            opened.append((start, tokens))
            tokens = []
        elif opened and found == _CLOSERS[text[opened[-1][0]]]:
            first, before = opened.pop()
            before.append(Token("brackets", text[first : start + 1], first, tuple(tokens)))
            tokens = before
        elif found in _NEED_A_PARTNER:
            raise _unmatched(found, text, noun)
        else:
            tokens.append(Token(_KINDS[match.lastgroup], found, start))
    if opened:
        raise _unmatched(text[opened[-1][0]], text, noun)
    return Phrase(text, tuple(tokens))


_KINDS: dict[str | None, TokenKind] = {kind: kind for kind in _PATTERNS} | {"known": "backticked"}


def _known_first(names: Collection[str], text: str) -> str:
    awkward = sorted(
        (name for name in names if name in text and not name.isidentifier()), key=len, reverse=True
    )
    return rf"(?P<known>(?:{'|'.join(map(re.escape, awkward))})(?![\w.]))|" if awkward else ""


def _unmatched(mark: str, text: str, noun: str) -> LikelyError:
    return LikelyError(f"Cannot read the {noun} `{brief(text)}`: it has a {mark} without its partner.")


def is_name(text: str) -> bool:
    return re.fullmatch(_NAME, text) is not None


def quote(name: str) -> str:
    """A column's name as it is written in a formula."""
    return name if is_name(name) else f"`{name}`"


def brief(text: str) -> str:
    """For a message."""
    return text if len(text) <= 80 else text[:77] + "..."
