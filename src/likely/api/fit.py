"""The result of fitting, and of deriving a quantity from a fit."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from likely.api.arguments import (
    BOOTSTRAP_OPTIONS,
    DERIVABLE,
    REPLICATES,
    SOME_NAMES,
    SOME_ROWS,
    checked,
    names_in,
)
from likely.api.presented import Presented
from likely.api.quantity import Quantity
from likely.arguments import TEXT, such_that
from likely.diagnostics.effects import GroupValues, effects_of
from likely.diagnostics.labels import labels_for
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.families import Family
from likely.inference import intervals, profiles
from likely.inference.derived import Formula, derived
from likely.inference.means import means
from likely.inference.methods import Method, checked_method
from likely.inference.population import Population
from likely.inference.prediction import prediction_interval
from likely.inference.profile_grids import ProfileGrid, profile_grid
from likely.inference.quantities import functional_of
from likely.inference.ratios import ratios
from likely.inference.references import Confidence
from likely.inference.robust import robust
from likely.inference.slopes import slopes
from likely.models.abilities import Forecast, Forecasts, HiddenStates, Membership
from likely.regression.mean_columns import with_idle_columns
from likely.tables.sources import as_table
from likely.tables.table import Table
from likely.tables.writing import write_atomically
from likely.types import Executor, Labels, Numbers, Seed

if TYPE_CHECKING:
    from likely.api.bayes import Posterior
    from likely.api.bootstrap import Bootstrap
    from likely.api.tests import GoodnessOfFit, JointTest, TermTests


class Effects(Presented, GroupValues):
    """By group: the most likely effect, `value`, and its standard deviation given the estimates, `sd`."""


class Profile(Presented, ProfileGrid):
    """A profile likelihood curve, or for two parameters a surface of contours."""

    support = checked(ProfileGrid.support)
    cutoff = checked(ProfileGrid.cutoff)


class Fit(Presented, Result):
    """A fitted model. It never changes: every method returns something new.

    Attributes
    ----------
    params, se
        Estimates and standard errors by name. `cov` is their covariance, in the same order.
    pvalues, df
        Each parameter's test against 0, and the degrees of freedom of its error.
    loglik, logpost, k, nobs, aic, aicc, bic
        `logpost` adds the log prior, and is None without priors.
    restricted_loglik
        REML's, where that estimates the variances of random effects. `loglik` is always the ML maximum.
    status, message
        "converged", "boundary", "separated", "unidentified", "unbounded" or "failed", and what it means here.
    """

    @checked(options=BOOTSTRAP_OPTIONS)
    def confint(
        self, level: float = 0.95, method: str | None = None, *, side: str = "both", **options: Any
    ) -> Mapping[str, tuple[float, float]]:
        """(low, high) by name. An end that the data leave open is the parameter's limit.

        Parameters
        ----------
        method
            By default "calibrated": exact theory where there is any, and else the profile likelihood,
            corrected for small samples. "profile" and "wald" are the textbook's large-sample intervals.
            "bootstrap" takes the options of `bootstrap`.
        side
            "lower" gives a lower bound, then the parameter's upper limit. "upper" is the reverse.
        """
        chosen = checked_method(self, method, options)
        if chosen == Method.BOOTSTRAP:
            return self.bootstrap(**options).confint(level, side=side)
        return intervals.confint(self, Confidence(level, side), chosen)

    @cached_property
    def pvalues(self) -> Mapping[str, float]:
        """Of each parameter against 0, by the method of the default interval. NaN if 0 is outside its
        range."""
        return intervals.pvalues(self)

    @checked
    def loglik_at(self, values: Mapping[str, float] | None = None, /, **named: float) -> float:
        """The log-likelihood with these parameters set, and the others at their best for that.

        Name them as keywords, or in the mapping `values`.
        """
        return profiles.loglik_at(self, {**(values or {}), **named})[0]

    @checked
    def relative_likelihood(self, values: Mapping[str, float] | None = None, /, **named: float) -> float:
        """The likelihood at these values as a share of its maximum."""
        found, top = profiles.loglik_at(self, {**(values or {}), **named})
        return math.exp(min(found - top, 0.0))

    @checked
    def profile(self, *names: str, points: int | None = None) -> Profile:
        """The profile likelihood of one parameter, or of two, on a grid with `points` a side."""
        return Profile.like(profile_grid(self, names, points))

    @checked
    def predict(self, newdata: object = None, *, effects: str = "known") -> Family:
        """The fitted distribution of each row of `newdata`, or of each fitted row.

        A fitted row of a series has its distribution given the rows before it. For new ones, see `forecast`
        and `filter`.

        Random `effects` are "known" (a group's own, and averaged over for a new group), "average" (always
        averaged over) or "zero" (the typical group).
        """
        if newdata is not None and isinstance(self.model, Forecasts):
            raise LikelyError(
                "A new row of a series has no distribution apart from the rows before it.",
                "Use `forecast` for the future, unseen, or `filter` for later rows with their responses.",
            )
        return self.distributions(newdata, "predictions", effects=effects).distribution(self.theta)

    @checked
    def prediction_interval(
        self, newdata: object = None, level: float = 0.95, *, effects: str = "known"
    ) -> tuple[Numbers, Numbers]:
        """(low, high) for a new response in each row, which holds it with chance `level`.

        Unlike `predict`, it allows for the estimates' error. `newdata` and `effects` are as there.
        """
        return prediction_interval(self, self.distributions(newdata, "predictions", effects=effects), level)

    def _of_rows(
        self, name: str, newdata: object, effects: str, method: str, argument: np.ndarray | None = None
    ) -> Quantity:
        rows = newdata
        if method == "mean" and newdata is not None:
            rows = with_idle_columns(self.require_model(name), as_table(newdata))
        distributions = self.distributions(rows, name, effects=effects)
        functional = functional_of(self, distributions, method, argument)
        return Quantity(
            self,
            functional,
            name,
            labels_for(distributions, newdata, {"ppf": "q", "sf": "t", "hazard": "t"}.get(method), argument),
        )

    @checked
    def mean(self, newdata: object = None, *, effects: str = "known") -> Quantity:
        """The expected response of each row. New rows need only the columns that it depends on.

        Without the column of a binomial's trials, it is the chance of success.

        `newdata` and `effects` are as in `predict`.
        """
        return self._of_rows("mean", newdata, effects, "mean")

    @checked
    def quantile(self, q: np.ndarray, newdata: object = None, *, effects: str = "known") -> Quantity:
        """The value with a share `q` of responses below it: 0.99 of annual maxima is the 100-year level.

        `newdata` and `effects` are as in `predict`.
        """
        return self._of_rows("quantile", newdata, effects, "ppf", q)

    @checked
    def survival(self, t: np.ndarray, newdata: object = None, *, effects: str = "known") -> Quantity:
        """The chance that the response exceeds `t`.

        `newdata` and `effects` are as in `predict`.
        """
        return self._of_rows("survival", newdata, effects, "sf", t)

    @checked
    def hazard(self, t: np.ndarray, newdata: object = None, *, effects: str = "known") -> Quantity:
        """The rate of failure at `t` among those that have lasted so long: density over survival.

        `newdata` and `effects` are as in `predict`.
        """
        return self._of_rows("hazard", newdata, effects, "hazard", t)

    @checked(formula=DERIVABLE)
    def derive(self, formula: Formula | Sequence[Formula] | Mapping[Hashable, Formula]) -> Quantity:
        """Any function of the parameters, as text such as "-Intercept / dose" or as a Python function.

        A list gives several, under their texts, and a mapping under its keys.
        """
        return Quantity.like(derived(self, formula))

    @checked(by=SOME_NAMES.or_none, newdata=SOME_ROWS.or_none)
    def means(
        self,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, object] | None = None,
        over: str = "rows",
        *,
        newdata: Table | None = None,
        effects: str = "known",
    ) -> Quantity:
        """The expected response, with every row set to each level of the columns `by` in turn.

        Parameters
        ----------
        at
            Values to which columns are set, as in {"x": 2}. Each of a list of values gets its own mean.
        over
            "rows" averages over the fitted rows, or those of `newdata`. "grid" weights the other factors'
            levels equally and puts numbers at their means, on the link scale, as emmeans does.
        effects
            As in `predict`. A grid has no groups of its own.

        Examples
        --------
        >>> fit.means("tension").pairs()
        """
        return Quantity.like(means(Population(self, newdata, "means", effects), names_in(by), at or {}, over))

    @checked(by=SOME_NAMES.or_none, newdata=SOME_ROWS.or_none)
    def slopes(
        self,
        columns: str | Sequence[str] | None = None,
        at: Mapping[str, object] | None = None,
        by: str | Sequence[str] | None = None,
        *,
        newdata: Table | None = None,
        effects: str = "known",
    ) -> Quantity:
        """Average marginal effects on the expected response, through every parameter and transform.

        A factor gives differences from its baseline. `by` averages within subgroups; `at`, `newdata` and
        `effects` are as in `means`.
        """
        return Quantity.like(
            slopes(Population(self, newdata, "slopes", effects), names_in(columns), at or {}, names_in(by))
        )

    @checked(kind=such_that('"hazard", or left out', lambda kind: kind is None or str(kind) == "hazard"))
    def ratios(self, kind: str | None = None) -> Quantity:
        """The exponential of each coefficient but the intercept: an odds, rate or time ratio.

        With `kind="hazard"`, the hazard ratios of a model whose hazards are proportional.
        """
        return Quantity.like(ratios(self, kind))

    @checked(kind=TEXT.worded('the name of a kind, such as "HC3"').or_none)
    def robust(self, cluster: Labels | Sequence[Labels] | None = None, kind: str | None = None) -> Fit:
        """The same fit with sandwich errors, and with t and F tests that use them.

        Parameters
        ----------
        cluster
            A column's name or one label for each row, or a list of two such for two-way clusters.
        kind
            "HC0" to "HC3", or with clusters "CR0" to "CR2". By default HC2 or CR2, which correct for
            leverage, where that is defined and affordable.
        """
        return robust(self, cluster, kind)

    @checked
    def residuals(self, *, rng: Seed = 0) -> np.ndarray:
        """Quantile residuals: standard normal if the model is right. Random for counts and censored rows.

        With random effects, they are taken at one draw of those given the rows.

        Normal vectors have one for each column, given the columns before it.
        """
        from likely.diagnostics.residuals import residuals_of

        return residuals_of(self, np.random.default_rng(rng))

    @checked(newdata=SOME_ROWS)
    def simulate(self, reps: int | None = None, newdata: object = None, *, rng: Seed = None) -> np.ndarray:
        """New, uncensored responses for the fitted rows or `newdata`; with `reps`, that many sets."""
        from likely.resampling.samplers import simulate

        return simulate(self, reps, newdata, rng)

    @checked
    def bootstrap(
        self,
        reps: int = REPLICATES,
        *,
        method: str | None = None,
        cluster: Labels | None = None,
        rng: Seed = None,
        executor: Executor | None = None,
    ) -> Bootstrap:
        """Refit to `reps` new data sets, made by `method`: "parametric", "rows" or "clusters".

        The default is "clusters" with a `cluster`, "rows" for censored or robust fits, and else "parametric".
        `rng` is a seed or a generator, and `executor` is as in `fit_groups`.
        """
        from likely.api.bootstrap import Bootstrap
        from likely.resampling.bootstrap import bootstrap

        return Bootstrap.like(bootstrap(self, reps, method, cluster, rng, executor))

    @checked
    def membership(self, newdata: object = None) -> np.ndarray:
        """Each row's chance of each component of a Mixture, or of each state of a HiddenMarkov.

        That is given the row's response, and for a HiddenMarkov those of all its series. With ZeroInflated or
        Hurdle, a last column is for the zeros that they add.
        """
        table = None if newdata is None else as_table(newdata)
        return self.require(Membership, "membership").membership(self.estimate, table)

    @checked
    def states(self, newdata: object = None) -> np.ndarray:
        """For a HiddenMarkov, each row's state, from 1, on the likeliest path (Viterbi's)."""
        table = None if newdata is None else as_table(newdata)
        return self.require(HiddenStates, "states").states(self.estimate, table)

    @checked
    def effects(self, term: str | None = None) -> Effects:
        """Each group's most likely effect on the link scale, and its uncertainty.

        With several effects, `term` names one as its standard deviation does: "g", "x|g", "a:b" or "zero.g".
        """
        return Effects.like(effects_of(self, term))

    @checked
    def volatility(self) -> np.ndarray:
        """For a series, each row's standard deviation given the rows before it."""
        self.require(Forecasts, "volatility")
        return self.predict().std()

    def _forecast(self, steps: int | None, newdata: object) -> Forecast:
        table = None if newdata is None else as_table(newdata)
        return self.require(Forecasts, "forecast").forecast(self.estimate, steps, table)

    @checked
    def forecast(self, steps: int | None = None, newdata: object = None) -> Family:
        """For a series, the distributions of the next `steps` values: by default 1, or one for each new row.

        A single row of `newdata` holds for all the steps.
        """
        return self._forecast(steps, newdata).distribution(self.theta)

    @checked(newdata=SOME_ROWS)
    def filter(self, newdata: object) -> Family:
        """For rows that follow a series, with their responses: each one's distribution given all before it.

        The parameters stay as they were fitted, so this checks a model on a period that it has not seen.
        """
        return self.require(Forecasts, "filter").filter(self.estimate, as_table(newdata))

    @checked
    def value_at_risk(
        self, level: float = 0.99, steps: int | None = None, newdata: object = None, *, rng: Seed = 0
    ) -> float:
        """For a series, the loss over the next `steps` values that is exceeded with chance 1 - `level`.

        `newdata` and `rng` are as in `forecast`.
        """
        return self._forecast(steps, newdata).value_at_risk(level, np.random.default_rng(rng))

    @checked
    def expected_shortfall(
        self, level: float = 0.99, steps: int | None = None, newdata: object = None, *, rng: Seed = 0
    ) -> float:
        """For a series, the mean loss over the next `steps` values in the worst 1 - `level` of cases.

        `newdata` and `rng` are as in `forecast`.
        """
        return self._forecast(steps, newdata).expected_shortfall(level, np.random.default_rng(rng))

    @checked
    def drop1(
        self, *, method: str | None = None, reps: int = 999, rng: Seed = 0, executor: Executor | None = None
    ) -> TermTests:
        """Test each term that is no margin of another, by refitting without it.

        The options are those of `lrt`, and `method` may also be "wald". The tests of a robust fit are Wald's,
        on its own covariance.
        """
        from likely.api.tests import of_terms

        return of_terms(self, method, reps, rng, executor)

    @checked
    def anova(
        self, *, method: str | None = None, reps: int = 999, rng: Seed = 0, executor: Executor | None = None
    ) -> TermTests:
        """Test each term after all that do not contain it (type II). The options are those of `drop1`.

        With t or F theory the statistic is F, on the whole model's error, and `df` is its numerator's.
        """
        from likely.api.tests import of_terms

        return of_terms(self, method, reps, rng, executor, anova=True)

    @checked
    def test(self, *hypotheses: str, method: str | None = None) -> JointTest:
        """Test equations among the parameters together, linear or not: `fit.test("a = b", "c = 0")`.

        By default with the theory of the fit's intervals: F, or the corrected likelihood ratio. `method` may
        ask for the large-sample "chi2" likelihood ratio, or for "wald".
        """
        from likely.api.tests import JointTest
        from likely.inference.joint_tests import joint_test

        return JointTest.like(joint_test(self, hypotheses, method))

    @checked
    def gof(
        self,
        reps: int = 999,
        *,
        rng: Seed = None,
        max_rows: int | None = None,
        executor: Executor | None = None,
    ) -> GoodnessOfFit:
        """Anderson-Darling, Kolmogorov-Smirnov and chi-square tests, of at most `max_rows` rows.

        Their p-values come from refitting `reps` simulations.
        `rng` is a seed or a generator, and `executor` is as in `fit_groups`.
        """
        from likely.api.tests import gof

        return gof(self, reps, rng, max_rows, executor)

    @checked
    def posterior(self, draws: int = 4000, *, rng: Seed = None, method: str = "auto") -> Posterior:
        """The posterior distribution: exact where the prior is conjugate, and else by checked draws.

        Sampling goes on until `draws` are effective. `method` can insist on "importance" sampling or "mcmc".
        """
        from likely.api.bayes import posterior

        return posterior(self, draws, rng, method)

    @checked
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to `path` as JSON, with no rows of data and no code. `lk.load` reads it."""
        from likely.saving import to_text

        write_atomically(path, to_text(self))
