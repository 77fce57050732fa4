"""`likely study`."""

from __future__ import annotations

from typing import Any

import click

import likely as lk
from likely.cli import inputs, options, outputs, values
from likely.cli.outputs import Shown
from likely.cli.running import taken


@click.command(
    short_help="Measure an estimator's bias and coverage by simulation.",
    epilog="""\b
Examples:
  likely study 'weibull(scale=2, shape=1.5)' --n 10,20,50
  likely study 'log_normal(mu=0, sigma=1)' --n 30 --family gamma
  likely study 'binomial(p=0.1, n=1)' --n 20 --priors 'p=beta(a=2, b=2)' --method wald
  likely study 'gamma' example:cars 'dist ~ speed' --n 25,50 --reps 500""",
)
@click.argument("truth")
@click.argument("source", metavar="[FILE]", required=False)
@click.argument("formula", required=False)
@options.listing("-n", "--n", parse=values.numbers, metavar="SIZE", help="Sample sizes, such as 10,20,50.")
@click.option("--reps", type=int, default=2000, show_default=True, help="How many samples of each size.")
@options.family(None, "The family to fit, if it is not the truth's own.")
@click.option(
    "--formula", "fitted_formula", metavar="FORMULA", help="The formula to fit, if not the truth's own."
)
@options.parameters
@options.level
@options.method(
    "calibrated", "profile", "wald", help="The intervals whose coverage is measured. By default calibrated."
)
@options.seed
@options.output
@options.file
@options.scheduler
def study(truth: str, source: str | None, formula: str | None, n: list[float], **given: Any) -> None:
    """Draw samples from TRUTH, fit each, and measure the estimates' bias, spread and coverage.

    TRUTH is a family with a number for every parameter, or a saved fit without terms. With FILE and FORMULA
    it is a family to fit to that data first; that fit, with its design, is then the truth.
    """
    outputs.check_paths([truth] if source is None else [truth, source], given)
    if source is None:
        inputs.refuse_without_a_file(given)
        if not n:
            raise click.UsageError("Give the sample sizes, as in --n 10,20,50.")
        true = lk.load(truth) if inputs.is_saved(truth) else values.family(truth)
    else:
        # An expression's parameters are named by their starts, so the truth needs those too.
        true = lk.fit(inputs.read(source, given), formula, truth, **taken(given, ["start"]))
    studied = lk.study(
        true,
        n[0] if len(n) == 1 else n or None,  # type: ignore[arg-type]
        formula=given["fitted_formula"],
        rng=given["seed"],
        executor=inputs.cluster(given["scheduler"]),
        **taken(given, ("reps", "family", "level", "method", *options.MODEL)),
    )
    outputs.finish(Shown(studied), {}, given)
