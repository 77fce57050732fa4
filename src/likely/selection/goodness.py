"""Goodness of fit: how far the rows' fitted probabilities are from uniform, calibrated by the bootstrap."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from likely.diagnostics.residuals import stretches
from likely.errors import LikelyError
from likely.estimation.batches import Draws, map_replicates
from likely.estimation.result import ByName, Result
from likely.families.parts import REAL
from likely.inference.references import Simulated
from likely.inference.rounding import Rounding
from likely.models.abilities import GroupEffects, LevelEffects
from likely.models.independent_rows import IndependentRows
from likely.regression.distributions import RowDistributions
from likely.regression.rows import CENSORED, Rows
from likely.resampling.samplers import Parametric, with_responses
from likely.selection.candidates import Contender
from likely.selection.comparability import describe
from likely.selection.distances import bins_for, distances, probabilities_at
from likely.types import Executor, Seed

TESTS = ("anderson_darling", "kolmogorov_smirnov", "chi_square")
_PLOTTED = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Goodness:
    """`statistic` and `pvalue` are by test. They are of `rows` observations; the chi-square test has `bins`.

    `probabilities` are fitted chances of a value below the observed ones, sorted: if the model is right they
    lie near `positions`. `reps` counts the simulations that had a maximum.
    """

    description: str
    statistic: Mapping[str, float]
    pvalue: Mapping[str, float]
    reps: int
    rows: int
    bins: int
    positions: np.ndarray
    probabilities: np.ndarray
    notes: tuple[str, ...] = ()

    @property
    def adequate(self) -> bool:
        """Whether the Anderson-Darling test, the most sensitive in the tails, passes at 5%."""
        return self.pvalue["anderson_darling"] > 0.05


def _log_odds(fitted: Contender, rows: Rows, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the fitted chance of a value below each end of each row's stretch, as `distances` takes them."""
    distributions = RowDistributions(fitted.model, rows, (rows.length,))
    known = distributions.inputs() | distributions.predictors(theta) | fitted.model.unseen_given(rows, theta)
    distribution = distributions.given(known).coded()

    def at(end: np.ndarray) -> np.ndarray:
        return distribution.logcdf(end) - distribution.logsf(end)

    lower, upper = stretches(fitted.model.family.support, rows.columns)
    below = at(lower)
    # An estimated end of the support lies on a value, which is no sign of misfit.
    if any(parameter.edge for parameter in fitted.model.parameters.reported):
        on_end = np.isinf(below) & (lower == upper)
        below = np.where(on_end, np.copysign(special.logit(0.5 / rows.length), below), below)
    return below, below if lower is upper else np.where(lower == upper, below, at(upper))


def _at_middles(responses: Mapping[str, np.ndarray], lowest: float) -> dict[str, np.ndarray]:
    """Rounded responses as if they were exact, each in the middle of its cell's part of the support."""
    lower, upper = stretches(REAL, responses)
    return {"y": (np.maximum(lower, lowest) + upper) / 2}


@dataclass(frozen=True)
class _Replicate:
    """If `quick`, rounded rows are fitted as if exact. A bootstrap allows for any one way of estimating."""

    fitted: Contender
    sampler: Parametric
    near: np.ndarray | None
    quick: bool

    def statistics(self, responses: dict[str, np.ndarray], cells: int = 0) -> np.ndarray:
        """Of those sets that have a maximum."""
        fitted = self.fitted
        seen = _at_middles(responses, fitted.model.family.support.lower) if self.quick else responses
        solutions = fitted.fit_to(seen, cells, self.near)
        with np.errstate(all="ignore"):
            ends = _log_odds(fitted, with_responses(fitted.rows, responses), solutions.theta)
            known = ~(np.isnan(ends[0]) | np.isnan(ends[1])).any(axis=1)
            return distances(*ends)[solutions.usable & known]

    def __call__(self, draws: Draws) -> np.ndarray:
        return self.statistics(self.sampler.responses(draws.rng, draws.count), draws.cells)


def _tested_rows(fitted: Contender, most: int | None, rng: np.random.Generator) -> tuple[Rows, bool]:
    """One row for each observation, or for a random `most` of them; and whether that is all."""
    rows, total = fitted.rows, fitted.rows.total()[0]
    if rows.weights is not None and (rows.weights % 1).any():
        raise LikelyError(
            "Weights that are not whole numbers count no observations, so they give no test of fit."
        )
    if most is None or total <= most:
        return fitted.sampler().rows, True
    chosen = np.sort(rng.choice(int(total), most, replace=False))
    some = rows.at(
        chosen if rows.weights is None else np.searchsorted(rows.weights[0].cumsum(), chosen, "right")
    )
    return replace(some, columns={name: v for name, v in some.columns.items() if name != "weight"}), False


def goodness_of_fit(
    result: Result, reps: int, rng: Seed, max_rows: int | None, executor: Executor | None, quick: bool = False
) -> Goodness:
    """`quick` gives up a little power on rounded rows, whose own likelihood is slow."""
    fitted, generator = Contender.of(result, "test of fit"), np.random.default_rng(rng)
    model = fitted.model
    if "y" not in fitted.rows.columns:
        raise LikelyError("Vectors have no order, so they have no test of fit.")
    if not isinstance(model, IndependentRows | LevelEffects):
        raise LikelyError("These tests need independent rows. Look at `fit.residuals()` instead.")
    if result.nobs < result.k + 2:
        raise LikelyError(
            f"A test of fit needs at least {result.k + 2} observations: two more than parameters."
        )
    rows, whole = _tested_rows(fitted, max_rows, generator)
    fitted, near, notes = (
        replace(fitted, rows=rows),
        result.theta if result.status == "converged" else None,
        [],
    )
    responses = {name: values for name, values in rows.columns.items() if name in ("y", *CENSORED)}
    if not whole:
        again = fitted.fit_to(responses, near=near)
        if not again.usable[0]:
            raise LikelyError(f"The model has no maximum on {rows.length:,} of the rows. Raise `max_rows`.")
        fitted = replace(fitted, theta=again.theta[0])
        notes.append(f"The tests are of a random {rows.length:,} observations; `fit.gof()` uses all.")
    work = _Replicate(fitted, fitted.sampler(), near, quick and Rounding.of(rows.columns) is not None)
    shown = np.linspace(0, rows.length - 1, min(rows.length, _PLOTTED)).round()
    positions = (shown + 0.5) / rows.length
    with np.errstate(all="ignore"):
        ends = _log_odds(fitted, rows, fitted.theta[None])
        observed = work.statistics(responses) if work.quick else distances(*ends)
        probabilities = probabilities_at(positions, *ends)
    if not len(observed):
        raise LikelyError("The values are rounded too coarsely for a quick test. Use the fit's `gof()`.")
    draws = np.concatenate(
        map_replicates(work, reps, rows.length, len(fitted.theta), generator, "gof", executor)
    )
    if not len(draws):
        raise LikelyError("No simulated data set gave the model a maximum, so there is no p-value.")
    if len(draws) < reps:
        notes.append(f"{reps - len(draws):,} simulations without a maximum are left out.")
    if rows.censored or model.family.support.discrete or model.family.support.atom:
        notes.append("Counts and censored values are spread evenly over the probability that they stand for.")
    if isinstance(model, GroupEffects):
        notes.append(
            "The tests are of the rows given their groups' estimated effects, and not of the effects."
        )
    pvalues = [float(Simulated(column).pvalue(value)) for column, value in zip(draws.T, observed[0])]
    return Goodness(
        describe(result), ByName(dict(zip(TESTS, observed[0].tolist()))), ByName(dict(zip(TESTS, pvalues))),
        len(draws), rows.length, bins_for(rows.length), positions, probabilities, tuple(notes),
    )  # fmt: skip
