"""`likely rank`, `likely compare` and `likely subsets`."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

import likely as lk
from likely.cli import inputs, options, outputs, purposes, values
from likely.cli.outputs import Shown
from likely.cli.running import taken, together

if TYPE_CHECKING:
    from likely.types import Executor

_shared = together(
    click.option("--average", is_flag=True, help="Average the parameters over the models, by their weights."),
    options.mean,
    options.targets,
    options.level,
    options.output,
    options.save("the best fit"),
    options.file,
    options.scheduler,
)
_AVERAGED = "--mean, --quantile and --survival are averaged over the models, by their weights."


def _finish(table: Any, given: dict[str, Any], tests: Mapping[str, Shown] | None = None) -> None:
    extras: dict[str, object] = dict(tests or {})
    if given["average"]:
        extras["average"] = Shown(table.average(), level=given["level"])
    if purposes.asks_of_rows(given):
        if table.kind != "subsets":
            purposes.check_at(table.fits.values(), given["at"], "Say where, with")
        elif given["at"] is None:
            raise lk.LikelyError("The answer depends on the terms. Say where, with --at COLUMN=VALUE,...")
        extras |= purposes.of_rows(table.average(), given, level=given["level"])
    outputs.finish(Shown(table), extras, given, table.fits[table.best] if given["save"] else None)


@click.command(
    short_help="Find the distribution that fits best.",
    epilog=f"""{_AVERAGED}

{options.FAMILIES_HELP}

\b
Examples:
  likely rank example:portpirie sea_level
  likely rank example:portpirie sea_level --families gev,gumbel,log_normal --quantile 0.99
  likely rank example:leukemia 'surv(weeks, relapsed) ~ treatment' --report ranking.html""",
)
@click.argument("source", metavar="FILE")
@click.argument("formula", required=False)
@options.listing(
    "-f",
    "--families",
    "--family",
    metavar="FAMILY",
    help="Such as gamma,weibull. By default all that suit the data.",
)
@options.criterion
@options.rows
@_shared
def rank(source: str, formula: str | None, families: list[str], **given: Any) -> None:
    """Fit many families to the data in FILE, and rank them.

    FORMULA is the response's column, or any formula of `likely fit`. A file of one column needs none.
    """
    outputs.check_paths([source], given)
    inputs.cluster(given["scheduler"])
    stated = {text: values.family(text) for text in families} or None
    data = inputs.data_for_fitting(source, given)
    _finish(
        lk.rank(data, formula, stated, **taken(given, ("criterion", "weights", "weighting", "missing"))),
        given,
    )


@click.command(
    short_help="Compare or test the models that you state.",
    epilog=f"""{_AVERAGED}

\b
Examples:
  likely compare example:cars 'dist ~ speed' 'dist ~ poly(speed, 2)' --lrt --folds loo
  likely compare example:warpbreaks 'breaks ~ 1' 'breaks ~ tension' -f poisson -f negative_binomial
  likely compare example:cars dist -f 'normal(mu=a * speed)' -f 'normal(mu=a * speed**b)' \\
      --start a=1,b=1
  likely compare example:warpbreaks breaks --family poisson --by tension""",
)
@click.argument("arguments", metavar="FILE [FORMULA]... | FIT.json...", nargs=-1, required=True)
@options.models
@options.listing(
    "--by", metavar="COLUMN", help="Also fit each model to each group, to ask whether groups differ."
)
@options.parameters
@options.rows
@options.timing
@options.criterion
@options.c_hat
@click.option("--nobs", type=float, help="The number of observations, for AICc and BIC.")
@click.option(
    "--lrt", is_flag=True, help="Test nested models, from the simplest up, until one is not rejected."
)
@options.method("chi2", "bootstrap", "exact", help="Of --lrt. By default it suits the models.")
@click.option("--alpha", type=options.SHARE, help="The size of the tests of --lrt; by default 0.05.")
@click.option("--reps", type=int, help="How many replicates, for a bootstrap test.")
@click.option(
    "--folds",
    metavar="COUNT|loo",
    callback=lambda _context, _parameter, text: int(text) if text and text.isdecimal() else text,
    help="Also cross-validate, in so many folds or by leaving one out.",
)
@click.option("--folds-by", metavar="COLUMN", help="Hold out the groups of this column whole.")
@options.seed
@_shared
def compare(arguments: tuple[str, ...], **given: Any) -> None:
    """Fit each FORMULA with each --family to the data in FILE, and compare the fits. Or compare saved fits.

    A name in --start, --fixed or --bounds that is part of an expression goes to the models that have it.
    """
    if (stray := taken(given, ("method", "alpha", "reps"))) and not given["lrt"]:
        raise click.UsageError(f"--{next(iter(stray))} goes with --lrt.")
    if given["by"] and (given["save"] or given["average"] or purposes.asks_of_rows(given)):
        raise click.UsageError("The fits of --by can be compared, but not saved or averaged.")
    saved = inputs.is_saved(arguments[0])
    outputs.check_paths(arguments if saved else arguments[:1], given)
    executor = inputs.cluster(given["scheduler"])
    fits = loaded(arguments, given) if saved else fitted(arguments[0], arguments[1:], given, executor)
    if len(fits) < 2:
        raise click.UsageError(
            "A comparison needs two models or more: several formulas, families or saved fits."
        )
    table = lk.compare(fits, **taken(given, ("criterion", "nobs", "c_hat")))
    tests = {}
    if given["lrt"]:
        how = taken(given, ("method", "alpha", "reps")) | {"rng": given["seed"], "executor": executor}
        tests["lrt"] = Shown(lk.choose(fits, **how))
    if given["folds"] is not None or given["folds_by"]:
        folds = 10 if given["folds"] is None else given["folds"]
        tests["cross_validation"] = Shown(
            lk.cross_validate(fits, folds, given["folds_by"], given["seed"], executor=executor)
        )
    _finish(table, given, tests)


def loaded(paths: Sequence[str], given: dict[str, object]) -> dict[str, Any]:
    if stray := taken(given, ("family", "models", "by", *options.MODEL)):
        raise click.UsageError(f"Saved fits are taken as they are, so --{next(iter(stray))} has no use.")
    inputs.refuse_without_a_file(given)
    return {path: lk.load(path) for path in paths}


def fitted(
    source: str, formulas: Sequence[str], given: dict[str, Any], executor: Executor | None
) -> dict[str, Any]:
    none: list[object] = [None]  # a file of one column needs no formula
    crossed = itertools.product([*formulas] or none, given["family"] or ["normal"])
    models = list(
        dict.fromkeys(
            [*(crossed if formulas or given["family"] or not given["models"] else ()), *given["models"]]
        )
    )
    varying = [len(set(side)) > 1 for side in zip(*models)]
    data, fits = inputs.data_for_fitting(source, given), dict[str, Any]()
    for formula, family in models:
        name = ", ".join(filter(None, itertools.compress((formula, family), varying))) or "pooled"
        stated = _options_for(family, [other for _, other in models], given)
        try:
            fits[name] = lk.fit(data, formula, family, **stated)
            if by := given.get("by"):
                grouped = f"{name}, by {', '.join(by)}".removeprefix("pooled, ")
                fits[grouped] = lk.fit_groups(data, formula, family, by=by, executor=executor, **stated)
        except lk.LikelyError as error:
            raise error.within(f"the model `{name}`") from None
    return fits


def _options_for(family: str, families: Sequence[str], given: dict[str, Any]) -> dict[str, Any]:
    def words(text: str) -> set[str]:
        return set(re.findall(r"\b\w+\b(?!\s*[=(])", text.partition("(")[2]))

    elsewhere = set().union(*map(words, families)) - words(family)
    stated = taken(given, options.MODEL)
    for option in stated.keys() & {"start", "fixed", "bounds"}:
        stated[option] = {name: value for name, value in stated[option].items() if name not in elsewhere}
    return stated


@click.command(
    short_help="Rank every subset of a formula's terms.",
    epilog=f"""{_AVERAGED}

\b
Examples:
  likely subsets example:warpbreaks 'breaks ~ wool * tension' --family negative_binomial --average
  likely subsets example:warpbreaks 'breaks ~ .' --family poisson --criterion qaicc --keep tension""",
)
@click.argument("source", metavar="FILE")
@click.argument("formula")
@options.family("normal", "The response's distribution, as for `likely fit`.")
@options.listing("--keep", metavar="TERM", help="Terms that every model has.")
@click.option("--max-terms", type=click.IntRange(0), metavar="COUNT", help="The most terms in one model.")
@options.criterion
@options.c_hat
@options.parameters
@options.rows
@options.timing
@_shared
def subsets(source: str, formula: str, family: str, **given: Any) -> None:
    """Fit every subset of the terms of FORMULA to the data in FILE; rank the models and weigh the terms."""
    outputs.check_paths([source], given)
    executor = inputs.cluster(given["scheduler"])
    stated = taken(given, ("criterion", "c_hat", "keep", "max_terms", *options.MODEL))
    _finish(
        lk.subsets(inputs.data_for_fitting(source, given), formula, family, executor=executor, **stated),
        given,
    )
