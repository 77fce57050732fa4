"""A table for a manuscript, in LaTeX or Markdown. All text passes through an escape, so it stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from likely.display.text import visible
from likely.errors import LikelyError


class Figure(str):
    """A cell that holds numbers, which LaTeX sets as mathematics. It may end in stars."""


Line = Sequence[str]


@dataclass(frozen=True)
class Sheet:
    """A rule parts each of the `blocks` of lines from the next. The first column names the lines."""

    header: Line
    blocks: Sequence[Sequence[Line]]
    notes: Sequence[str]


_LATEX = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    # After the end of a line, a bracket or a star would be taken for its argument.
    **{char: f"{{{char}}}" for char in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
}
_LABEL = re.compile(r"[A-Za-z0-9:._/-]+")
# Besides the signs of Markdown itself: mathematics, citations, emoji, and addresses that become links.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$^#@!{}]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def _latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(char, char) for char in visible(text))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # two of these would join into one sign


def _latex_cell(cell: str) -> str:
    if not isinstance(cell, Figure) or not cell:
        return _latex_text(cell)
    figure = cell.rstrip("*")
    stars = cell[len(figure) :]
    figure = re.sub(r"e([-+])0*(\d+)", lambda m: rf"\times10^{{{m[1].strip('+')}{m[2]}}}", figure)
    figure = re.sub(r",(?=\d)", "{,}", figure).replace("inf", r"\infty")
    return f"${figure}{{}}^{{{stars}}}$" if stars else f"${figure}$"


def latex(sheet: Sheet, caption: str | None, label: str | None) -> str:
    """It needs the package booktabs. With a caption or a label it is a float."""
    if label is not None and not _LABEL.fullmatch(label):
        raise LikelyError(f'A `label` has only letters, digits and :._/-, as in "tab:models"; not {label!r}.')

    def row(line: Line) -> str:
        return " & ".join(map(_latex_cell, line)) + r" \\"

    width = len(sheet.header)
    lines = [rf"\begin{{tabular}}{{l{'c' * (width - 1)}}}", r"\toprule", row(sheet.header)]
    for block in filter(None, sheet.blocks):
        lines += [r"\midrule", *map(row, block)]
    lines += [r"\bottomrule", r"\end{tabular}"]
    lines += [rf"\par{{\footnotesize {_latex_text(note)}\par}}" for note in sheet.notes]
    if caption is not None or label is not None:
        head = [r"\begin{table}", r"\centering", rf"\caption{{{_latex_text(caption or '')}}}\smallskip"]
        lines = [*head, *[rf"\label{{{label}}}"] * bool(label), *lines, r"\end{table}"]
    return "\n".join(lines) + "\n"


def _markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", visible(text))


def markdown(sheet: Sheet) -> str:
    """A pipe table, as GitHub and Pandoc read it."""
    rows = [list(map(_markdown_text, line)) for block in ([sheet.header], *sheet.blocks) for line in block]
    first, *others = (max(3, *map(len, column)) for column in zip(*rows))
    rows.insert(1, [":" + "-" * (first - 1), *(":" + "-" * (width - 2) + ":" for width in others)])
    lines = [
        "| " + " | ".join([name.ljust(first), *map(str.center, cells, others)]) + " |"
        for name, *cells in rows
    ]
    return "\n\n".join(["\n".join(lines), *map(_markdown_text, sheet.notes)]) + "\n"
