"""`likely fit`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import likely as lk
from likely.cli import inputs, meanings, options, outputs, purposes
from likely.cli.outputs import Shown
from likely.cli.running import taken

if TYPE_CHECKING:
    from likely.types import Executor

_MOST_GROUPS = 200


@click.command(
    short_help="Fit one model.",
    epilog=f"""{options.FAMILIES_HELP}

\b
Examples:
  likely fit example:portpirie sea_level --family gev --quantile 0.99 --report sea.html
  likely fit example:warpbreaks 'breaks ~ wool + tension' --family negative_binomial --anova \\
      --means tension --pairs --scale ratio
  likely fit example:leukemia 'surv(weeks, relapsed) ~ treatment' --family weibull --survival 12 \\
      --at treatment=control --at treatment=6-MP
  likely fit example:cars dist --family 'normal(mu=a * speed**b)' --start a=1,b=1 --save cars.json
  likely fit example:precip --family gamma --priors 'shape=gamma(mean=5, shape=2)' --posterior
  likely fit example:warpbreaks breaks --family poisson --by tension""",
)
@click.argument("source", metavar="FILE")
@click.argument("formula", required=False)
@options.family("normal", "The response's distribution; see below.")
@options.parameters
@options.rows
@options.timing
@options.listing("--by", metavar="COLUMN", help="Fit each group of these columns on its own.")
@options.level
@options.method(
    "calibrated", "profile", "wald", help="Of the intervals. By default calibrated, where that is quick."
)
@options.side
@click.option("--robust", is_flag=True, help="Errors that hold if the distribution's form is wrong.")
@click.option(
    "--cluster",
    metavar="COLUMN",
    multiple=True,
    help="Robust errors that allow for dependence within clusters. Twice for two ways.",
)
@click.option(
    "--robust-kind", metavar="KIND", help="HC0 to HC3, or with --cluster CR0 to CR2. By default HC2 or CR2."
)
@meanings.declared
@options.mean
@options.targets
@options.effects
@click.option("--group-effects", is_flag=True, help="List each group's random effects.")
@click.option(
    "--derive", multiple=True, metavar="TEXT", help="A function of the parameters, such as 'exp(x)'."
)
@click.option("--drop1", is_flag=True, help="Test each term that no other contains.")
@click.option("--gof", is_flag=True, help="Test the goodness of fit.")
@click.option("--bootstrap", is_flag=True, help="Bootstrap errors and intervals.")
@click.option("--reps", type=int, help="How many replicates, for --bootstrap and --gof.")
@click.option("--posterior", is_flag=True, help="Summarise the posterior distribution.")
@click.option("--draws", type=int, help="How many draws, for --posterior.")
@options.seed
@options.output
@options.save("the fit")
@options.file
@options.scheduler
def fit(source: str, formula: str | None, family: str, by: list[str], **given: Any) -> None:
    """Fit one model to the data in FILE.

    FORMULA is the response's column, or 'y ~ x + group'. A file of one column needs none. A censored response
    is 'surv(time, event)' or 'interval(low, high)'. Put `backticks` round a name with spaces.
    """
    _check(given, by)
    meanings.check(given)
    outputs.check_paths([source], given)
    executor = inputs.cluster(given["scheduler"])
    data, stated = inputs.data_for_fitting(source, given), taken(given, options.MODEL)
    if by:
        groups = lk.fit_groups(data, formula, family, by=by, executor=executor, **stated)  # type: ignore[arg-type]
        usable = bool(groups.solutions.usable.any())
        outputs.finish(Shown(groups), _of_groups(groups, given, executor), given, usable=usable)
        return
    fitted = lk.fit(data, formula, family, **stated)
    if fitted.usable and (given["robust"] or given["cluster"] or given["robust_kind"]):
        fitted = fitted.robust(list(given["cluster"]) or None, given["robust_kind"])
    extras = _extras(fitted, given, executor) if fitted.usable else {}
    table = next((extras[name] for name in meanings.ASKED if name in extras), None)
    outputs.finish(Shown(fitted, **_intervals(given)), extras, given, fitted, fitted.usable, table)


def _check(given: dict[str, Any], by: list[str]) -> None:
    if given["reps"] is not None and not (given["bootstrap"] or given["gof"]):
        raise click.UsageError("--reps goes with --bootstrap or --gof.")
    if given["draws"] is not None and not given["posterior"]:
        raise click.UsageError("--draws goes with --posterior.")
    if given["bootstrap"] and len(given["cluster"]) > 1:
        raise click.UsageError("--bootstrap resamples the clusters of one column.")
    for option in ("save", "robust", "cluster", "robust_kind", "effects", "group_effects"):
        if by and given[option]:
            raise click.UsageError(f"--{option.replace('_', '-')} is for one fit, and --by makes many.")


def _intervals(given: dict[str, object]) -> dict[str, float]:
    return taken(given, ("level", "method", "side"))


def _extras(fitted: Any, given: dict[str, Any], executor: Executor | None) -> dict[str, object]:
    from likely.models.abilities import LevelEffects

    extras: dict[str, object] = {**meanings.of(fitted, given, **_intervals(given))}
    level, reps = given["level"], taken(given, ["reps"])
    if purposes.asks_of_rows(given | {"at": None} if meanings.uses_at(given) else given):
        purposes.check_at([fitted], given["at"], "Say where, with")
        extras |= purposes.of_rows(fitted, given, **_intervals(given))
    if given["derive"]:
        extras["derive"] = {text: Shown(fitted.derive(text), **_intervals(given)) for text in given["derive"]}
    if given["group_effects"]:
        names = fitted.require(LevelEffects, "effects").effect_names
        extras["effects"] = {name: Shown(fitted.effects(name)) for name in names}
    if given["drop1"]:
        extras["drop1"] = Shown(fitted.drop1(rng=given["seed"], executor=executor))
    if given["gof"]:
        extras["gof"] = Shown(fitted.gof(rng=given["seed"], executor=executor, **reps))
    if given["bootstrap"]:
        replicates = fitted.bootstrap(
            cluster=next(iter(given["cluster"]), None), rng=given["seed"], executor=executor, **reps
        )
        extras["bootstrap"] = Shown(replicates, level=level)
    if given["posterior"]:
        extras["posterior"] = Shown(
            fitted.posterior(rng=given["seed"], **taken(given, ["draws"])), level=level
        )
    return extras


def _of_groups(groups: Any, given: dict[str, object], executor: Executor | None) -> dict[str, object]:
    asked = [name for name in ("derive", "drop1", "gof", "bootstrap", "posterior") if given[name]]
    if not asked and not meanings.are_asked(given) and not purposes.asks_of_rows(given):
        return {}
    if given["report"]:
        raise click.UsageError(
            "The report of --by has the groups' estimates only. Ask for the rest without it."
        )
    if len(groups) > _MOST_GROUPS:
        raise lk.LikelyError(
            f"Quantities and tests are for up to {_MOST_GROUPS} groups, and --by makes {len(groups):,}. "
            "For more, use `lk.fit_groups` in Python."
        )
    return {"by_group": {str(name): _extras(f, given, executor) for name, f in groups.items() if f.usable}}
