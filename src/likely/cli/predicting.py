"""`likely predict`."""

from __future__ import annotations

import io
import sys
from typing import TYPE_CHECKING, Any

import click

import likely as lk
from likely.cli import inputs, options, outputs, purposes

if TYPE_CHECKING:
    from likely.types import Numbers


@click.command(
    short_help="Predict new rows from a saved fit.",
    epilog="""\b
Columns, after those of the new rows:
  mean, mean_se, mean_low, mean_high    the expected response and its t or Wald interval
  prediction_low, prediction_high       where a new response falls, allowing for the estimates' error
  quantile_Q, survival_T                likewise with _se, _low and _high
  p[LEVEL], likeliest                   for categorical and ordinal responses
  step, mean, volatility                for a series, whose new rows are its next steps

\b
Examples:
  likely fit example:cars 'dist ~ speed' --family gamma --save cars.json
  likely predict cars.json --at speed=10 --at speed=20 --quantile 0.95
  likely predict cars.json example:cars --output predicted.csv""",
)
@click.argument("saved", metavar="FIT.json")
@click.argument("source", metavar="[FILE]", required=False)
@options.targets
@options.effects
@click.option("--steps", type=int, help="How many values of a series to forecast; by default 1.")
@options.level
@click.option("-o", "--output", metavar="FILE.csv", help="Write to this file in place of standard output.")
@options.as_json
@options.file
def predict(saved: str, source: str | None, **given: Any) -> None:
    """Predict the rows of FILE, or those of --at, from a fit saved with --save. The result is CSV."""
    from likely.display import json_values, write_table
    from likely.models.abilities import Forecasts

    if source is not None and given["at"] is not None:
        raise click.UsageError("Give the new rows in FILE or with --at, not both.")
    if given["as_json"] and given["output"]:
        raise click.UsageError("--output writes CSV. To keep JSON, redirect it: --json > FILE")
    outputs.check_paths([saved] if source is None else [saved, source], given)
    fitted = lk.load(saved)
    series = isinstance(fitted.require_model("predictions"), Forecasts)
    rows = given["at"] if source is None else inputs.read(source, given)
    if source is None:
        inputs.refuse_without_a_file(given)
        purposes.check_at([fitted], rows, "Give a file of new rows, or")
    elif not len(rows):
        raise lk.LikelyError(f"`{source}` has no rows to predict.")
    predicted = (
        _forecast(fitted, rows, given)
        if series or given["steps"] is not None
        else _predicted(fitted, rows, given)
    )
    columns = {} if rows is None else _copied(rows, fitted, source, given)
    prefix = ""
    while any(prefix + name in columns for name in predicted):
        prefix += "fitted_"
    columns |= {prefix + name: values for name, values in predicted.items()}
    if given["as_json"]:
        click.echo(outputs.json_text(json_values(columns)))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the table is data: no character may be lost to the locale
    write_table(columns, given["output"] or sys.stdout)
    sys.stdout.flush()
    outputs.announce(given)


def _copied(rows: Any, fitted: Any, source: str | None, given: dict[str, object]) -> dict[str, Any]:
    """What the model reads, as it was read. The rest stays as written: 007 may be an identifier."""
    import numpy as np

    needs = {name.casefold() for name in fitted.model.design_spec.needs}
    others = [name for name in rows.names if name.casefold() not in needs]
    written = inputs.as_written(source, given) if others and source is not None else rows
    columns = {}
    for name in rows.names:
        table = written if name in others else rows
        column = table.column(name)
        gaps = column.kind in ("integer", "boolean") and column.missing is not None
        # A last row of totals is not among `rows`.
        columns[name] = (np.where(column.missing, None, column.values) if gaps else table[name])[: len(rows)]
    return columns


def _predicted(fitted: Any, rows: object, given: dict[str, Any]) -> dict[str, Numbers]:
    import numpy as np

    effects = {"effects": given["effects"] or "known"}
    distribution, level = fitted.predict(rows, **effects), given["level"]
    has_quantiles = distribution.response != "binary" and distribution.has_row_density
    if distribution.response == "vector":
        means = np.atleast_2d(distribution.mean()).T
        columns = {f"mean[{name}]": values for name, values in zip(distribution.columns, means)}
    elif distribution.response in ("category", "ordered"):
        shares = np.atleast_2d(distribution.probabilities)
        columns = {f"p[{name}]": values for name, values in zip(distribution.levels, shares.T)}
        columns["likeliest"] = distribution.labelled(shares.argmax(axis=1))
    else:
        columns = _with_interval("mean", fitted.mean(rows, **effects), level)
        if has_quantiles:
            columns["prediction_low"], columns["prediction_high"] = fitted.prediction_interval(
                rows, level, **effects
            )
    for name in ("quantile", "survival"):
        for x in given[name]:
            columns |= _with_interval(
                f"{name}_{purposes.label(x)}", getattr(fitted, name)(x, rows, **effects), level
            )
    return {name: np.atleast_1d(values) for name, values in columns.items()}


def _forecast(fitted: Any, rows: Any, given: dict[str, Any]) -> dict[str, Any]:
    if given["steps"] is not None and rows is not None:
        raise click.UsageError("Each new row is one step, so --steps has no use.")
    ahead = fitted.forecast(given["steps"], rows)
    columns = {"step": [*range(1, len(ahead.mean()) + 1)], "mean": ahead.mean(), "volatility": ahead.std()}
    columns["prediction_low"], columns["prediction_high"] = ahead.interval(given["level"])
    columns |= {f"quantile_{purposes.label(q)}": ahead.ppf(q) for q in given["quantile"]}
    return columns | {f"survival_{purposes.label(t)}": ahead.sf(t) for t in given["survival"]}


def _with_interval(name: str, quantity: Any, level: float) -> dict[str, Numbers]:
    if not quantity.functional.smooth:  # a quantile of counts moves in steps
        return {name: quantity.value}
    from likely.inference.references import Confidence

    low, high = map(quantity.shaped, quantity.ends(Confidence(level), quantity.quick_method))
    return {name: quantity.value, f"{name}_se": quantity.se, f"{name}_low": low, f"{name}_high": high}
