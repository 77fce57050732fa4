"""Testing, comparing and averaging models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from likely.api.arguments import LABELS, MODEL, SOME_NAMES, SOME_ROWS, WEIGHTED_OPTIONS, checked
from likely.api.fit import Fit
from likely.api.fitting import FamilyLike
from likely.api.presented import Presented
from likely.api.tests import GoodnessOfFit
from likely.arguments import instance
from likely.errors import LikelyError
from likely.families import Family, as_family
from likely.regression.specification import Specification
from likely.selection import averaging, choice, comparison, ranking, rates, ratio, validation
from likely.selection import subsets as all_subsets
from likely.selection.choice import Fork
from likely.selection.comparability import Fitted, distinct, named_fits
from likely.selection.ratio import Calibration
from likely.tables.sources import as_table
from likely.types import Executor, Labels, Seed

__all__ = [
    "Average", "AveragedQuantity", "Choice", "Comparison", "CrossValidation", "Fork", "Power",
    "SelectionRates", "Test", "choose", "compare", "cross_validate", "lrt", "power", "rank",
    "selection_rates", "subsets",
]  # fmt: skip


class Test(Presented, ratio.Tested):
    """A likelihood ratio test: `statistic`, `df`, `pvalue`, and the `critical` value at `alpha`."""

    __test__ = False  # the name would draw pytest


class Choice(Presented, choice.Chosen):
    """The name of the `best` model, and the tests that led to it as `steps`."""


class Power(Presented, rates.Rejections):
    """A test's `size` and `power`, and their `mc_error`; arrays for several sample sizes."""


class SelectionRates(Presented, rates.Picks):
    """`rates[criterion][name]`, and their `mc_error`; arrays for several sample sizes."""


class AveragedQuantity(Presented, averaging.Blended):
    """A quantity averaged over models, with `value`, `se` and `confint`."""

    confint = checked(averaging.Blended.confint)


class Average(Presented, averaging.Averaged):
    """Averaged `params`, `se` and `confint`, their `conditional` versions, and averaged predictions."""

    confint = checked(averaging.Averaged.confint)
    predict = checked(newdata=SOME_ROWS)(averaging.Averaged.predict)

    def _of_rows(
        self, name: str, newdata: object, method: str, argument: np.ndarray | None = None
    ) -> AveragedQuantity:
        return AveragedQuantity.like(self.average_of(name, newdata, method, argument))

    @checked
    def mean(self, newdata: object = None) -> AveragedQuantity:
        """The expected response of each row."""
        return self._of_rows("mean", newdata, "mean")

    @checked
    def quantile(self, q: np.ndarray, newdata: object = None) -> AveragedQuantity:
        """The average of the models' quantiles. That of their mixture is `predict().ppf(q)`."""
        return self._of_rows("quantile", newdata, "ppf", q)

    @checked
    def survival(self, t: np.ndarray, newdata: object = None) -> AveragedQuantity:
        """The chance that the response exceeds `t`."""
        return self._of_rows("survival", newdata, "sf", t)


class Comparison(Presented, comparison.Compared):
    """Models from the `best` down: `fits`, `delta`, `weights`, `evidence_ratio` and `importance` by name."""

    confidence_set = checked(comparison.Compared.confidence_set)

    @checked
    def average(self) -> Average:
        """Parameters and predictions, averaged with the models' weights."""
        return Average.like(averaging.average(self))


class CrossValidation(Presented, validation.Validated):
    """Models from the `best` down: their held-out `loglik`, its `delta` from the best, and its `se`."""


@checked
def lrt(
    simple: Fitted,
    complex: Fitted,
    method: str | None = None,
    *,
    alpha: float = 0.05,
    nested: bool | str = False,
    reps: int = 999,
    rng: Seed = 0,
    executor: Executor | None = None,
) -> Test:
    """Test a model against a larger one that contains it.

    Parameters
    ----------
    method
        "calibrated" is the F test for least squares, and else chi-square corrected for small samples. "chi2"
        is the large-sample test. Both use a mixture of chi-squares for a null on an edge. "bootstrap"
        simulates `reps` data sets from the simple model. "exact" is the binomial test. The default is
        "calibrated" where a chi-square distribution holds, and else "bootstrap".
    nested
        True states a nesting that cannot be checked, and "edge" one with a parameter at an edge of its range.
    alpha
        The level at which the result says to reject.
    reps, rng, executor
        For the bootstrap: its data sets, their seed, and workers as in `fit_groups`.
    """
    return Test.like(ratio.lrt(simple, complex, Calibration(method, alpha, reps, rng, executor), nested))


@checked(tree=instance('a fork, such as lk.Fork("a", "b", rejected=lk.Fork("b", "c"))', Fork))
def choose(
    fits: Mapping[str, Fitted] | Sequence[Fitted],
    alpha: float = 0.05,
    *,
    tree: Fork | None = None,
    method: str | None = None,
    nested: bool | str = False,
    reps: int = 999,
    rng: Seed = 0,
    executor: Executor | None = None,
) -> Choice:
    """Test each of `fits` against the next, from the simplest up, until one is not rejected at `alpha`.

    With a `tree` of `Fork`s, each test's outcome decides the next. The other options are those of `lrt`.
    """
    calibration = Calibration(method, alpha, reps, np.random.default_rng(rng), executor)

    def test(simple: Fitted, complex: Fitted, names: tuple[str, str]) -> Test:
        return Test.like(ratio.lrt(simple, complex, calibration, nested, names))

    return Choice.like(choice.choose(fits, tree, alpha, test))


@checked
def compare(
    fits: Mapping[str, Fitted] | Sequence[Fitted],
    criterion: str = "aicc",
    nobs: float | None = None,
    *,
    c_hat: float | None = None,
) -> Comparison:
    """Rank fits of the same data, nested or not, by a `criterion`: "aicc", "aic", "bic" or "qaicc".

    `fits` is a list, or a mapping from their names. `nobs` is by default the smallest among them. QAICc's
    `c_hat` is by default the largest model's.

        lk.compare({"line": line, "curve": curve}).weights
    """
    return Comparison.like(comparison.compare(named_fits(fits), criterion, nobs, c_hat))


@checked(by=LABELS)
def cross_validate(
    fits: Mapping[str, Fitted] | Sequence[Fitted] | Fit,
    folds: int | str = 10,
    by: Labels | None = None,
    rng: Seed = 0,
    *,
    executor: Executor | None = None,
) -> CrossValidation:
    """Rank fits of the same data by their log-likelihood on rows that they were not fitted to.

    Parameters
    ----------
    folds
        How many parts the rows are dealt into, at random and alike for all fits. "loo" holds out each row,
        or each group, alone.
    by
        A column's name, or one label for each row. Rows of one group are held out together, as are those
        that share a random effect.
    rng, executor
        The seed of the folds, and workers as in `fit_groups`.
    """
    named = named_fits([fits] if isinstance(fits, Fit) else fits)
    return CrossValidation.like(validation.cross_validate(named, folds, by, rng, executor))


@checked(options=WEIGHTED_OPTIONS)
def subsets(
    data: object,
    formula: str,
    family: FamilyLike = "normal",
    criterion: str = "aicc",
    *,
    keep: str | Sequence[str] | None = None,
    max_terms: int | None = None,
    weights: object = None,
    missing: str = "drop",
    nobs: float | None = None,
    c_hat: float | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Comparison:
    """Compare every sub-model of the formula in which each interaction has its margins, on the same rows.

    Every model has the terms in `keep`, and at most `max_terms` in all. It is named "a + b", or "1".
    The terms of other parameters are searched too, and named as their coefficients are: "zero.a".
    `options` are the `link`, `weighting`, `start`, `fixed`, `bounds`, `time` and `series` of `fit`.

    `criterion`, `nobs` and `c_hat` are as in `compare`, and `executor` as in `fit_groups`.

        lk.subsets(papers, "articles ~ gender + children + mentor", "negative_binomial").average()
    """
    specification = Specification.checked(as_family(family), **options)
    found = all_subsets.subsets(
        Fit, as_table(data), formula, specification, criterion=criterion, keep=keep, max_terms=max_terms,
        weights=weights, missing=missing, nobs=nobs, c_hat=c_hat, executor=executor,
    )  # fmt: skip
    return Comparison.like(found)


def _by_name(models: Any) -> dict[str, Any]:
    """Text is its own name, and a family has its class's in lower case, unless two would share one."""
    if isinstance(models, Mapping):
        return dict(models)
    if any(isinstance(model, Fit) for model in models):
        return named_fits(models)
    names = [model if isinstance(model, str) else as_family(model).name.lower() for model in models]
    apart = [name if names.count(name) == 1 else str(model) for name, model in zip(names, models)]
    return dict(zip(distinct(apart), models))


@checked
def rank(
    data: object,
    formula: str | None = None,
    families: Sequence[object] | Mapping[str, object] | None = None,
    criterion: str = "aicc",
    *,
    weights: object = None,
    weighting: str | None = None,
    missing: str = "drop",
) -> Comparison:
    """Fit `families`, or else all that suit the response, and compare them by a `criterion` of `compare`.

    The other arguments are those of `fit`. The result's `left_out` says why any family is missing, and `gof`
    whether the winner fits.

        lk.rank(lk.example("portpirie"), "sea_level").best
    """
    chosen = None if families is None else {name: as_family(f) for name, f in _by_name(families).items()}
    if chosen == {}:
        raise LikelyError("`families` is empty. Leave it out to try all that suit the data.")
    found = ranking.rank(
        Fit, GoodnessOfFit.like, data, formula, chosen, criterion, weights, weighting, missing
    )
    return Comparison.like(found)


@checked(simple=MODEL, complex=MODEL)
def power(
    simple: object,
    complex: object,
    truth: Family | Fit | None = None,
    n: int | Sequence[int] | None = None,
    reps: int = 2000,
    *,
    alpha: float = 0.05,
    method: str | None = None,
    nested: bool = False,
    rng: Seed = None,
    executor: Executor | None = None,
) -> Power:
    """How often `lrt` rejects: under the simple model (its size), and under `truth` (its power).

    Each model is a fit, a family, or a formula for the truth's family and table. `truth` is a distribution
    or a fit, by default the complex one. A fit's design is repeated or thinned to `n` rows.

    Each rate is of `reps` samples. The other options are those of `lrt`.
    """
    return Power.like(
        rates.power(simple, complex, truth, n, Calibration(method, alpha, reps, rng, executor), nested)
    )


@checked(criterion=SOME_NAMES)
def selection_rates(
    truth: Family | Fit,
    models: Sequence[object] | Mapping[str, object],
    n: int | Sequence[int] | None = None,
    reps: int = 2000,
    *,
    criterion: str | Sequence[str] = ("aicc", "aic", "bic"),
    rng: Seed = None,
    executor: Executor | None = None,
) -> SelectionRates:
    """How often each `criterion` picks each of the `models`, in `reps` samples of size `n` from `truth`.

    The models and the truth are as in `power`.
    `rng` is a seed or a generator, and `executor` is as in `fit_groups`.
    """
    criteria = [criterion] if isinstance(criterion, str) else criterion
    return SelectionRates.like(
        rates.selection_rates(truth, _by_name(models), n, reps, criteria, rng, executor)
    )
