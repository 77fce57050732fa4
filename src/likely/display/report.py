"""One self-contained HTML page for a result."""

from __future__ import annotations

import base64
import html
import io
import os
import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from likely.display import markup
from likely.display.document import Document
from likely.display.options import check_options
from likely.display.plots.canvas import FIGURE, matplotlib_module
from likely.display.text import visible
from likely.display.views import Panel, View
from likely.errors import LikelyError
from likely.tables.writing import write_atomically

_FURTHER_PLOTS = 3
# The page runs nothing and fetches nothing, whatever the data's names are.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; margin: 0 }
main { max-width: 66rem; margin: 0 auto; padding: 1.5rem 1.2rem 3rem }
h1 { font-size: 1.6rem; line-height: 1.25; overflow-wrap: anywhere }
h2 { font-size: 1.2rem; margin: 2rem 0 .5rem; border-bottom: 1px solid #ddd; overflow-wrap: anywhere }
.lead { font-size: 1.1rem }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: 1.5rem }
figure { margin: 0; break-inside: avoid }
img { width: 100%; height: auto }
figcaption { font-size: .9rem; color: #555 }
code { font-size: .92em }
pre { background: #f4f4f4; padding: .8rem; white-space: pre-wrap; overflow-wrap: anywhere }
"""
# Text stays text in the pictures, so that any script shows; with a fixed salt, a report repeats exactly.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "likely", "font.size": 11}


def write_report(
    path: str | os.PathLike[str], shown: Sequence[tuple[View[object], Mapping[str, Any]]], command: str | None
) -> None:
    """`shown` are results with the options of their summaries. The page is of the first, and leads with the
    others, which were asked for."""
    style = matplotlib_module("matplotlib.style")
    for each, options in shown:
        check_options(each.document, options, "report")
    (view, options), *also = shown
    document, others = view.full_document(**options), [other.document(**own) for other, own in also]
    with style.context(_SVG, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser has its own fonts
        figures = _figures(view, view.panels())
        drawn = [i for i, (other, _) in enumerate(also) if other.panels()][:_FURTHER_PLOTS]
        further = [
            _further(others[i]) + _figures(other, other.panels()[: i in drawn])
            for i, (other, _) in enumerate(also)
        ]
    doubts = list(dict.fromkeys(doubt for each in (document, *others) for doubt in each.doubts))
    notes = dict.fromkeys(note for each in (document, *others) for note in each.notes)
    caution = '<p class="doubt">Read the <a href="#doubts">doubts</a> before you rely on this.</p>' * bool(
        doubts
    )
    conclusion = markup.paragraphs(document.conclusion.split("\n"), "" if also else "lead")
    body = [
        f"<h1>{markup.escaped(document.title)}</h1>",
        *([caution, *further] if also else [conclusion + caution]),
        _section("Results", conclusion * bool(also) + markup.results(document)),
        _section("Plots", figures),
        '<h2 id="doubts">Doubts</h2>',
        markup.paragraphs(doubts, "doubt") or markup.paragraphs(["The checks that were run raise none."]),
        markup.paragraphs(notes),
        _section("How to repeat it", _repeat(view, command)),
    ]
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(visible(document.title))}</title><style>{_STYLE}{markup.STYLE}</style>"
    )
    content = "\n".join(filter(None, body))
    write_atomically(
        path,
        f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head>\n'
        f'<body><main class="likely">\n{content}\n</main></body></html>\n',
    )


def _section(heading: str, content: str) -> str:
    return content and f"<h2>{markup.escaped(heading)}</h2>\n{content}"


def _further(document: Document) -> str:
    title = document.title[:1].upper() + document.title[1:]
    return _section(title, markup.paragraphs([document.conclusion]) + markup.results(document))


def _repeat(view: View[object], command: str | None) -> str:
    code, made = command, f"Made with likely {version('likely')}."
    if code is None and (call := view.call()):
        code, made = (
            f"import likely as lk\n\nresult = {call}",
            f"Names such as `data` stand for your own inputs. {made}",
        )
    lines = "\n".join(map(markup.escaped, (code or "").split("\n")))
    return (lines and f"<pre>{lines}</pre>") + markup.paragraphs([made])


def _figures(view: View[object], panels: Sequence[Panel]) -> str:
    figures = "".join(_figure(panel.view or view, panel) for panel in panels)
    return figures and f'<div class="plots">{figures}</div>'


def _figure(view: View[object], panel: Panel) -> str:
    """Drawn on a figure of its own, which pyplot never hears of."""
    picture, figure = io.BytesIO(), matplotlib_module("matplotlib.figure").Figure(**FIGURE)
    try:
        view.plot(panel.kind, figure.add_subplot(), panel.options)
    except LikelyError as error:
        return f"<figure>{markup.paragraphs([f'The {panel.kind} plot is left out. {error}'])}</figure>"
    figure.savefig(picture, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    source = base64.b64encode(picture.getvalue()).decode()
    return (
        f'<figure><img alt="{panel.kind} plot" src="data:image/svg+xml;base64,{source}">'
        f"<figcaption>{markup.paragraphs([panel.caption])}</figcaption></figure>\n"
    )
