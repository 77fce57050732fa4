"""Goodness of fit: how far the quantile residuals are from standard normal, calibrated by the bootstrap."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from ..errors import LikelyError
from ..inference.prediction import Predictor
from ..inference.residuals import quantile_residuals
from ..inference.result import ByName, Result
from ..model import Rows
from ..model.rows import CENSORED
from ..simulation.batches import Draws, checked_count, map_replicates
from ..simulation.samplers import Parametric, with_responses
from .candidates import Candidate
from .comparability import describe
from .references import Simulated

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


def bins_for(length: int) -> int:
    """Moore's (1986) 2 n^0.4 equally likely bins, with at least five values expected in each."""
    return max(2, min(round(2 * length**0.4), length // 5))


def statistics_of(residuals: np.ndarray) -> np.ndarray:
    """(sets, tests) from each set's sorted residuals."""
    count, length = residuals.shape
    ranks, bins = np.arange(1, length + 1), bins_for(length)
    below, above = special.log_ndtr(residuals), special.log_ndtr(-residuals)
    anderson = -length - (below + above[:, ::-1]) @ (2 * ranks - 1) / length
    shares = np.exp(below)
    kolmogorov = np.abs(shares - (ranks - 0.5) / length).max(axis=1) + 0.5 / length
    cells = (
        np.minimum(np.nan_to_num(shares) * bins, bins - 1).astype(np.intp) + bins * np.arange(count)[:, None]
    )
    counts = np.bincount(cells.ravel(), minlength=count * bins).reshape(count, bins)
    return np.column_stack(
        [anderson, kolmogorov, ((counts - length / bins) ** 2).sum(axis=1) * bins / length]
    )


def _sorted_residuals(
    fitted: Candidate, rows: Rows, theta: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    predictor = Predictor(fitted.model, rows, (rows.length,))
    distribution = predictor.given(predictor.inputs() | predictor.slots(theta)).coded()
    residuals = quantile_residuals(distribution, fitted.model.family.support, rows.columns, rng)
    # An estimated end of the support lies on a value, which is no sign of misfit.
    if any(parameter.edge for parameter in fitted.model.parameters.reported):
        far = -special.ndtri(0.5 / rows.length)
        residuals = np.where(np.isinf(residuals), np.copysign(far, residuals), residuals)
    return np.sort(residuals, axis=1)


@dataclass(frozen=True)
class _Replicate:
    fitted: Candidate
    sampler: Parametric
    near: np.ndarray | None

    def __call__(self, draws: Draws) -> np.ndarray:
        rng = draws.rng
        responses = self.sampler.responses(rng, draws.count)
        solutions, rows = self.fitted.fit_to(responses, draws.cells, self.near), self.fitted.rows
        with np.errstate(all="ignore"):
            residuals = _sorted_residuals(self.fitted, with_responses(rows, responses), solutions.theta, rng)
            found = statistics_of(residuals)
        return found[solutions.usable & ~np.isnan(found).any(axis=1)]


def _tested_rows(fitted: Candidate, most: int | None, rng: np.random.Generator) -> tuple[Rows, bool]:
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


def goodness_of_fit(result: Result, reps: int, rng: Any, max_rows: int | None, executor: Any) -> Goodness:
    fitted, generator = Candidate.of(result, "test of fit"), np.random.default_rng(rng)
    model, reps = fitted.model, checked_count("reps", reps)
    if "y" not in fitted.rows.columns:
        raise LikelyError("Vectors have no order, so they have no test of fit.")
    if model.random is not None or not model.family.independent:
        raise LikelyError("These tests need independent rows. Look at `fit.residuals()` instead.")
    if result.nobs < result.k + 2:
        raise LikelyError(
            f"A test of fit needs at least {result.k + 2} observations: two more than parameters."
        )
    rows, whole = _tested_rows(
        fitted, None if max_rows is None else checked_count("max_rows", max_rows), generator
    )
    fitted, near, notes = (
        replace(fitted, rows=rows),
        result.theta if result.status == "converged" else None,
        [],
    )
    if not whole:
        again = fitted.fit_to({n: v for n, v in rows.columns.items() if n in ("y", *CENSORED)}, near=near)
        if not again.usable[0]:
            raise LikelyError(f"The model has no maximum on {rows.length:,} of the rows. Raise `max_rows`.")
        fitted = replace(fitted, theta=again.theta[0])
        notes.append(f"The tests are of a random {rows.length:,} observations; `fit.gof()` uses all.")
    sampler = fitted.sampler()
    with np.errstate(all="ignore"):
        residuals = _sorted_residuals(fitted, rows, fitted.theta[None], generator)
        observed = statistics_of(residuals)[0]
    work = _Replicate(fitted, sampler, near)
    draws = np.concatenate(
        map_replicates(work, reps, rows.length, len(fitted.theta), generator, "gof", executor)
    )
    if not len(draws):
        raise LikelyError("No simulated data set gave the model a maximum, so there is no p-value.")
    if len(draws) < reps:
        notes.append(f"{reps - len(draws):,} simulations without a maximum are left out.")
    if rows.censored or model.family.support.discrete or model.family.support.atom:
        notes.append(
            "Counts and censored values are spread at random over the probability that they stand for."
        )
    pvalues = [float(Simulated(column).pvalue(value)) for column, value in zip(draws.T, observed)]
    shown = np.linspace(0, rows.length - 1, min(rows.length, _PLOTTED)).round().astype(int)
    return Goodness(
        describe(result), ByName(dict(zip(TESTS, observed.tolist()))), ByName(dict(zip(TESTS, pvalues))),
        len(draws), rows.length, bins_for(rows.length), (shown + 0.5) / rows.length,
        special.ndtr(residuals[0, shown]), tuple(notes),
    )  # fmt: skip
