"""By simulation: how often a test rejects, and how often a criterion picks each model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.estimation.result import ByName, Result
from likely.families import as_family
from likely.formula.sides import phrase_of
from likely.inference.references import Simulated
from likely.regression.rows import CENSORED, Rows
from likely.regression.specification import Specification
from likely.resampling.samplers import Parametric
from likely.resampling.study import sizes_of
from likely.resampling.truth import Truth
from likely.selection.candidates import Contender, refit_all
from likely.selection.comparability import describe, require_comparable, require_likelihood
from likely.selection.comparison import checked_criterion, scores_of
from likely.selection.nesting import Nesting, NotNested, nesting_of
from likely.selection.ratio import Calibration
from likely.selection.small_samples import BatchReference
from likely.types import Executor, Numbers, Seed

# The rows from which a model's nearest approach to the truth is found.
_LIMIT_ROWS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Rejections:
    """`columns` has "size", "power" and their Monte Carlo errors "size_se" and "power_se", by sample size.

    The size is the share of rejections under the simple model, and the power that under the `truth`.
    """

    names: tuple[str, str]
    truth: str
    alpha: float
    reference: str
    reps: int
    sizes: tuple[int, ...]
    several: bool
    columns: Mapping[str, np.ndarray]
    notes: tuple[str, ...] = ()

    def _read(self, column: str) -> Numbers:
        return self.columns[column].copy() if self.several else float(self.columns[column][0])

    @property
    def size(self) -> Numbers:
        return self._read("size")

    @property
    def power(self) -> Numbers:
        return self._read("power")

    @property
    def mc_error(self) -> Mapping[str, Numbers]:
        return {name: self._read(f"{name}_se") for name in ("size", "power")}


@dataclass(frozen=True, eq=False, repr=False)
class Picks:
    """`table` and its Monte Carlo `errors` are (criteria, sample sizes, models)."""

    names: tuple[str, ...]
    truth: str
    criteria: tuple[str, ...]
    reps: int
    sizes: tuple[int, ...]
    several: bool
    table: np.ndarray
    errors: np.ndarray
    notes: tuple[str, ...] = ()

    def _nested(self, table: np.ndarray) -> Mapping[str, Mapping[str, Numbers]]:
        shares = (part.T.copy() if self.several else part[0].tolist() for part in table)
        return ByName(
            {name: ByName(dict(zip(self.names, part))) for name, part in zip(self.criteria, shares)}
        )

    @property
    def rates(self) -> Mapping[str, Mapping[str, Numbers]]:
        """`rates[criterion][name]`: the share of data sets in which that model is best."""
        return self._nested(self.table)

    @property
    def mc_error(self) -> Mapping[str, Mapping[str, Numbers]]:
        return self._nested(self.errors)


class Setting:
    """A truth and some models on one design. Each is a fit, a family, or a formula."""

    def __init__(self, truth: Any, models: Mapping[str, object]) -> None:
        fits = {name: model for name, model in models.items() if isinstance(model, Result)}
        require_comparable(fits | ({"the truth": truth} if fits and isinstance(truth, Result) else {}))
        self.truth = Truth.of(truth)
        if fits and not isinstance(truth, Result):
            rows = Contender.of(next(iter(fits.values())), "simulations").rows
            seen = {name: v for name, v in rows.columns.items() if name in ("y", "weight", *CENSORED)}
            self.truth = replace(self.truth, rows=Rows(1, rows.length, seen))
        self.candidates = [self._candidate(model) for model in models.values()]
        for name, candidate in zip(models, self.candidates):
            require_likelihood(candidate.model, name)
        for name, fit in fits.items():
            _require_reach(self.truth, name, fit)

    def _candidate(self, model: Any) -> Contender:
        if isinstance(model, Result):
            return Contender.of(model, "simulations")
        if isinstance(model, str) and phrase_of(model).has("~"):
            scenario = self.truth.scenario(formula=model)
        else:
            scenario = self.truth.scenario(Specification.checked(as_family(model)))
        return Contender(scenario.model, scenario.rows, np.zeros(scenario.model.parameters.size))

    def sampler(self, n: int | None, source: Contender | Truth | None = None) -> Parametric:
        source = source or self.truth
        if n is None and not self.truth.rows.columns:
            raise LikelyError("Give the sample size, `n`.")
        return Contender(source.model, source.rows, source.theta).sampler(n)

    def nearest(self, candidate: Contender) -> Contender:
        """The model at the values to which its estimates tend under the truth."""
        rows = self.truth.rows
        length = int(rows.total()[0])
        sampler = self.sampler(max(1, _LIMIT_ROWS // length) * length)
        large = replace(candidate, rows=sampler.design(candidate.rows))
        found = large.fit_to(sampler.responses(np.random.default_rng(0), 1))
        if not found.usable[0]:
            raise LikelyError(f"{candidate.model.family.name} has no maximum on data from this truth.")
        return replace(candidate, theta=found.theta[0])


def _require_reach(truth: Truth, name: str, fit: Result) -> None:
    true, own = truth.model.family.support, fit.require_model("simulations").family.support
    if own.lower > true.lower or own.upper < true.upper or own.discrete > true.discrete:
        raise LikelyError(f"The truth gives values that `{name}` cannot fit: it needs {own.needs}.")


def _share_error(share: Any, count: Numbers) -> np.ndarray:
    return np.sqrt(share * (1 - share) / count)


def _lost_note(lost: int, what: str) -> tuple[str, ...]:
    return (f"In {lost:,} simulations {what}.",) * bool(lost)


def _label(model: object) -> str:
    return describe(model) if isinstance(model, Result) else model if isinstance(model, str) else repr(model)


def power(
    simple: object,
    complex: object,
    truth: object,
    n: int | Sequence[int] | None,
    calibration: Calibration,
    nested: bool,
) -> Rejections:
    if truth is None and not isinstance(complex, Result):
        raise LikelyError("Give the `truth` to simulate from: a distribution, or a fit.")
    if calibration.method == "exact":
        raise LikelyError('`power` is of the likelihood ratio test: it has no "exact" method.')
    sizes, setting = (
        sizes_of(n),
        Setting(complex if truth is None else truth, {"simple": simple, "complex": complex}),
    )
    pair = [
        c if isinstance(m, Result) else setting.nearest(c)
        for m, c in zip((simple, complex), setting.candidates)
    ]
    try:
        nesting = nesting_of(pair[0], pair[1], spanning=True)
    except NotNested as cause:
        if not nested:
            raise LikelyError(
                f"The first model is not nested in the second: {cause}. If it is, say nested=True."
            ) from None
        nesting = Nesting()
    (method, notes), rng = calibration.method_for(nesting), np.random.default_rng(calibration.rng)
    judge = BatchReference(nesting) if method == "calibrated" else None
    lines, lengths, lost = [], [], 0
    for size in sizes:
        samplers = setting.sampler(size, pair[0]), setting.sampler(size)
        found = [
            refit_all(s, pair, calibration.reps, rng, f"n = {s.length:,}", calibration.executor, judge)
            for s in samplers
        ]
        null, true = (one.ratio_statistics for one in found)
        if not len(null) or not len(true):
            raise LikelyError(
                f"With n = {samplers[0].length:,}, no simulated data set gave both models a maximum."
            )
        df = int(found[1].k[:, 1].max() - found[1].k[:, 0].max())
        if df < 1 and not nesting.irregular:
            raise LikelyError(
                "The second model has no more parameters than the first, so there is nothing to test."
            )
        reference = Simulated(null) if method == "bootstrap" else nesting.chi_square(df)
        pvalues, words = [reference.pvalue(draws) for draws in (null, true)], reference.words
        if judge is not None:
            pvalues, words = (
                [one.pvalue[~np.isnan(one.pvalue)] for one in found],
                max(found[1].reference, key=len),
            )
        shares = [np.mean(p <= calibration.alpha) for p in pvalues]
        lines.append([*shares, *map(_share_error, shares, (len(null), len(true)))])
        lengths.append(samplers[1].length)
        lost += 2 * calibration.reps - len(null) - len(true)
    if method == "bootstrap":
        notes += ("The critical value comes from the simulations of the simple model, which sets the size.",)
    return Rejections(
        (_label(simple), _label(complex)), setting.truth.description, calibration.alpha, words,
        calibration.reps, tuple(lengths), bool(np.ndim(n)),  # type: ignore[arg-type]
        dict(zip(("size", "power", "size_se", "power_se"), np.array(lines).T)),
        notes + _lost_note(lost, "a model had no maximum; they are left out"),
    )  # fmt: skip


def selection_rates(
    truth: object,
    models: Mapping[str, object],
    n: int | Sequence[int] | None,
    reps: int,
    criteria: Sequence[str],
    rng: Seed,
    executor: Executor | None,
) -> Picks:
    criteria = tuple(map(checked_criterion, criteria))
    if "qaicc" in criteria or not criteria or len(models) < 2:
        raise LikelyError('Selection rates are of two or more models, by "aic", "aicc" or "bic".')
    sizes, setting, rng = sizes_of(n), Setting(truth, models), np.random.default_rng(rng)
    if len({candidate.model.family.support.discrete for candidate in setting.candidates}) > 1:
        raise LikelyError(
            "A density cannot be compared with a mass. Give families for counts, or continuous ones."
        )
    table, counts = (
        np.zeros((len(criteria), len(sizes), len(models))),
        np.zeros((len(criteria), len(sizes), 1)),
    )
    lengths, lost = [], 0
    for j, size in enumerate(sizes):
        sampler = setting.sampler(size)
        found = refit_all(sampler, setting.candidates, reps, rng, f"n = {sampler.length:,}", executor)
        designs = [(sampler.design(c.rows), c.model) for c in setting.candidates]
        nobs = min(rows.total(rows.observations(model))[0] for rows, model in designs)
        for i, criterion in enumerate(criteria):
            scores = np.nan_to_num(
                scores_of(criterion, found.loglik, found.k, nobs), nan=np.inf, posinf=np.inf
            )
            best = scores.argmin(axis=1)[np.isfinite(scores).any(axis=1)]
            if not len(best):
                raise LikelyError(f"With n = {sampler.length:,}, no model has a finite {criterion.upper()}.")
            table[i, j], counts[i, j] = np.bincount(best, minlength=len(models)) / len(best), len(best)
        lengths.append(sampler.length)
        lost += int(np.isnan(found.loglik).any(axis=1).sum())
    return Picks(
        tuple(models), setting.truth.description, criteria, int(reps), tuple(lengths), bool(np.ndim(n)),  # type: ignore[arg-type]
        table, _share_error(table, counts),
        _lost_note(lost, "a model had no maximum, and could not be picked"),
    )  # fmt: skip
