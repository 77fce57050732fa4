"""What a fit means: the options of `likely fit` for means, contrasts, effects and tests."""

from __future__ import annotations

from typing import Any

import click

from likely.cli import options
from likely.cli.outputs import Shown
from likely.cli.running import together

# In the order in which `--table` prefers them.
ASKED = ("pairs", "means", "slopes", "ratios", "hazard_ratios", "anova", "test")

declared = together(
    options.listing(
        "--means", metavar="COLUMN", help="The expected response at each level of these columns."
    ),
    click.option(
        "--over", type=click.Choice(["rows", "grid"]), help="What --means averages over. By default rows."
    ),
    click.option("--pairs", is_flag=True, help="Compare each two of the --means."),
    click.option("--scale", type=click.Choice(["difference", "ratio", "odds_ratio"]), help="Of --pairs."),
    click.option(
        "--adjust",
        type=click.Choice(["simultaneous", "holm", "none"]),
        help="Of --pairs. By default simultaneous.",
    ),
    click.option(
        "--against", metavar="LEVEL", help="For --pairs: a control, with which alone the others are compared."
    ),
    options.listing(
        "--within", metavar="COLUMN", help="Make --pairs or --slopes within the levels of these."
    ),
    click.option(
        "--slopes", is_flag=True, help="The average effect of each column on the expected response."
    ),
    click.option("--ratios", is_flag=True, help="The coefficients as odds, rate or time ratios."),
    click.option("--hazard-ratios", is_flag=True, help="The coefficients as hazard ratios."),
    click.option("--anova", is_flag=True, help="Test each term after all that do not contain it."),
    click.option(
        "--test",
        multiple=True,
        metavar="TEXT",
        help="An equation, such as 'a = b'. Several are tested together.",
    ),
)


def check(given: dict[str, Any]) -> None:
    needs = {"over": "means", "pairs": "means", "scale": "pairs", "adjust": "pairs", "against": "pairs"}
    for option, other in needs.items():
        if given[option] and not given[other]:
            raise click.UsageError(f"--{option} goes with --{other}.")
    if given["within"] and not (given["pairs"] or given["slopes"]):
        raise click.UsageError("--within goes with --pairs or --slopes.")


def are_asked(given: dict[str, Any]) -> bool:
    return any(given[name] for name in ASKED)


def uses_at(given: dict[str, Any]) -> bool:
    return bool(given["means"] or given["slopes"])


def of(fitted: Any, given: dict[str, Any], **shown: Any) -> dict[str, Shown]:
    rows, within, found = given["at"], given["within"] or None, {}
    at = None if rows is None else {name: list(dict.fromkeys(rows[name].tolist())) for name in rows.names}
    effects = given["effects"] or "known"
    if given["means"]:
        columns = dict.fromkeys([*given["means"], *(within if within and given["pairs"] else ())])
        found["means"] = fitted.means(list(columns), at, given["over"] or "rows", effects=effects)
    if given["pairs"]:
        adjust = None if given["adjust"] == "none" else given["adjust"] or "simultaneous"
        found["pairs"] = found["means"].pairs(
            given["scale"] or "difference", adjust, against=given["against"], by=within
        )
    if given["slopes"]:
        found["slopes"] = fitted.slopes(at=at, by=within, effects=effects)
    if given["ratios"]:
        found["ratios"] = fitted.ratios()
    if given["hazard_ratios"]:
        found["hazard_ratios"] = fitted.ratios("hazard")
    results = {name: Shown(result, **shown) for name, result in found.items()}
    if given["anova"]:
        results["anova"] = Shown(fitted.anova(rng=given["seed"]))
    if given["test"]:
        results["test"] = Shown(fitted.test(*given["test"]))
    return results
