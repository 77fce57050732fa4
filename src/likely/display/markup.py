"""Documents as HTML. Every piece of a document passes through `escaped`."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable

from likely.display.document import Column, Document, Facts, Grid
from likely.display.text import visible

# Colours are inherited or translucent, so that a notebook's light or dark theme shows through.
STYLE = """
.likely .scroll { overflow-x: auto; margin: .8em 0 }
.likely table { border-collapse: collapse; margin: 0; table-layout: auto }
.likely caption { caption-side: top; text-align: left; color: inherit; padding: .3em 0; min-width: 24em }
.likely th, .likely td { text-align: left; padding: .2em .7em; vertical-align: top; max-width: none }
.likely thead th { border-bottom: 1px solid #8889; vertical-align: bottom }
.likely .number { text-align: right }
.likely td.number { white-space: pre; font-family: ui-monospace, Menlo, Consolas, monospace }
.likely .gap { opacity: .7; font-style: italic }
.likely .facts th { padding-left: 0; white-space: nowrap }
.likely .facts tr { background: none }
.likely .scores span { display: inline-block; margin-right: 1.4em }
.likely .doubt { border-left: 3px solid #d55e00; padding: .2em .7em; margin: .6em 0; background: #d55e0014 }
.likely p { margin: .6em 0; max-width: 52em; overflow-wrap: anywhere }
"""


def escaped(text: object) -> str:
    # A span round each dollar sign keeps notebooks from pairing two of them up as mathematics.
    return html.escape(visible(text)).replace("$", "<span>$</span>")


def paragraphs(texts: Iterable[str], kind: str = "") -> str:
    opening = f'<p class="{kind}">' if kind else "<p>"
    return "".join(
        opening + re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped(text)) + "</p>" for text in texts if text
    )


def facts(entries: Facts) -> str:
    rows = "".join(f"<tr><th>{escaped(label)}</th><td>{escaped(text)}</td></tr>" for label, text in entries)
    return rows and f'<div class="scroll"><table class="facts">{rows}</table></div>'


def scores(entries: Facts) -> str:
    spans = " ".join(f"<span>{escaped(label)} <b>{escaped(text)}</b></span>" for label, text in entries)
    return spans and f'<p class="scores">{spans}</p>'


def _cell(tag: str, column: Column, text: str) -> str:
    kind = ' class="number"' * column.numeric
    return f"<{tag}{kind}>{escaped(text)}</{tag}>"


def table(content: Grid) -> str:
    if not (columns := content.filled):
        return ""
    head = "".join(_cell("th", column, column.header) for column in columns)
    rows = ["".join(map(_cell, ["td"] * len(row), columns, row)) for row in zip(*(c.cells for c in columns))]
    if content.gap:
        rows.insert(content.gap[0], f'<td class="gap" colspan="{len(columns)}">{content.gap[1]}</td>')
    caption = content.caption and f"<caption>{escaped(content.caption)}</caption>"
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    parts = f"{caption}<thead><tr>{head}</tr></thead><tbody>{body}</tbody>"
    return f'<div class="scroll"><table>{parts}</table></div>'


def results(document: Document) -> str:
    return facts(document.facts) + "".join(map(table, document.tables)) + scores(document.scores)


def render(document: Document) -> str:
    """A fragment for a notebook."""
    return (
        f'<div class="likely tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>'
        f"<p><b>{escaped(document.title)}</b></p>{results(document)}{paragraphs([document.conclusion])}"
        f"{paragraphs(document.doubts, 'doubt')}{paragraphs(document.notes)}</div>"
    )
