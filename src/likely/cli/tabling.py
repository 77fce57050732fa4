"""`likely table`."""

from __future__ import annotations

from typing import Any

import click

import likely as lk
from likely.cli import inputs, options, outputs
from likely.cli.choosing import fitted, loaded
from likely.cli.outputs import Shown
from likely.cli.running import taken


class _Typeset(Shown):
    def __init__(self, result: Any, form: str) -> None:
        super().__init__(result)
        self.form = form

    def text(self) -> str:
        return super().text() if self.form == "text" else getattr(self.result, f"to_{self.form}")().rstrip()


@click.command(
    short_help="Set fits side by side, as text, LaTeX or Markdown.",
    epilog="""\b
Examples:
  likely table example:cars 'dist ~ speed' 'dist ~ poly(speed, 2)' --stars
  likely table example:warpbreaks 'breaks ~ tension' -f poisson -f negative_binomial --show interval
  likely table example:warpbreaks 'breaks ~ tension' --format latex""",
)
@click.argument("arguments", metavar="FILE [FORMULA]... | FIT.json...", nargs=-1, required=True)
@options.models
@options.parameters
@options.rows
@click.option("--robust", is_flag=True, help="Errors that hold if the distribution's form is wrong.")
@click.option("--cluster", metavar="COLUMN", help="Robust errors that allow for dependence within clusters.")
@options.listing("--names", metavar="NAME", help="A heading for each fit.")
@options.listing("--show", metavar="se|interval|p", help="What stands under each estimate; by default se.")
@options.listing("--parameters", metavar="NAME", help="Those to show, in order. By default all.")
@click.option("--stars", is_flag=True, help="Mark p-values below 0.05, 0.01 and 0.001.")
@click.option("--digits", type=int, help="How many decimals. By default they follow the errors.")
@options.level
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "latex", "markdown", "html"]),
    default="text",
    show_default=True,
)
@options.output
@options.file
def table(arguments: tuple[str, ...], form: str, **given: Any) -> None:
    """Fit each FORMULA with each --family to the data in FILE, a column each. Or take saved fits."""
    if given["as_json"] and form != "text":
        raise click.UsageError("Give --json or --format, not both.")
    saved = inputs.is_saved(arguments[0])
    outputs.check_paths(arguments if saved else arguments[:1], given)
    fits = loaded(arguments, given) if saved else fitted(arguments[0], arguments[1:], given, None)
    names = given["names"] or (list(fits) if saved else [f"({i})" for i in range(1, len(fits) + 1)])
    if len(set(names)) != len(names) or len(names) != len(fits):
        raise click.UsageError(f"--names needs {len(fits)} different names, one for each fit.")
    if given["robust"] or given["cluster"]:
        fits = {name: fit.robust(given["cluster"]) if fit.usable else fit for name, fit in fits.items()}
    how = taken(given, ("show", "parameters", "stars", "digits", "level"))
    found = lk.table(dict(zip(names, fits.values())), **how)
    outputs.finish(_Typeset(found, form), {}, given, usable=any(fit.usable for fit in fits.values()))
