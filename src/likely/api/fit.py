"""The result of fitting, and of deriving a quantity from a fit."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import LikelyError
from ..families import Family
from ..inference import intervals, latent, profiles
from ..inference.forecasts import SeriesPredictor, predictor_for
from ..inference.pictures.labels import labels_for
from ..inference.prediction import Predictor
from ..inference.profiles import ProfileGrid
from ..inference.quantities import Derived, OfParameters, functional_of
from ..inference.result import Result
from .arguments import BOOTSTRAP_OPTIONS, DERIVABLE, SOME_ROWS, checked
from .presented import Presented

if TYPE_CHECKING:
    from .bayes import Posterior
    from .choosing import GoodnessOfFit, TermTests
    from .many import Bootstrap


class Effects(NamedTuple):
    """By group: the most likely effect, and its standard deviation given the estimates."""

    value: Mapping[Any, float]
    sd: Mapping[Any, float]


class Profile(Presented, ProfileGrid):
    """A profile likelihood curve, or for two parameters a surface of contours."""

    support = checked(ProfileGrid.support)
    cutoff = checked(ProfileGrid.cutoff)


class Quantity(Presented, Derived):
    """A function of the parameters, with `value`, `se` and `confint`."""

    interval = checked(Derived.interval)

    @checked(options=BOOTSTRAP_OPTIONS)
    def confint(self, level: float = 0.95, method: str | None = None, **options: Any) -> tuple[Any, Any]:
        """(low, high) by "profile" (the default), "wald" or "bootstrap", which takes `reps` and `rng`."""
        method = method or (None if self.functional.profiled else "wald")
        method = intervals.checked_method(self.result, method, options)
        if method == "bootstrap" and self.functional.profiled:
            return Fit.like(self.result).bootstrap(**options).interval_of(self, level, "bca")
        return self.interval(level, "wald" if method == "wald" else "profile")


class Fit(Presented, Result):
    """A fitted model. It never changes: every method returns something new.

    Attributes
    ----------
    params, se
        Estimates and standard errors by name. `cov` is their covariance, in the same order.
    loglik, logpost, k, nobs, aic, aicc, bic
        `logpost` adds the log prior, and is None without priors.
    status, message
        "converged", "boundary", "separated", "unidentified", "unbounded" or "failed", and what it means here.
    """

    @checked(options=BOOTSTRAP_OPTIONS)
    def confint(
        self, level: float = 0.95, method: str | None = None, **options: Any
    ) -> Mapping[str, tuple[float, float]]:
        """(low, high) by name. An end that the data leave open is the parameter's limit.

        `method` is "profile" (the default, but for robust fits), "wald", or "bootstrap", which takes the
        options of `bootstrap`.
        """
        method = intervals.checked_method(self, method, options)
        if method == "bootstrap":
            return self.bootstrap(**options).confint(level)
        return intervals.confint(self, level, method)

    @checked
    def loglik_at(self, values: Mapping[str, float] | None = None, /, **named: float) -> float:
        """The log-likelihood with these parameters set, and the others at their best for that."""
        return profiles.loglik_at(self, {**(values or {}), **named})[0]

    @checked
    def relative_likelihood(self, values: Mapping[str, float] | None = None, /, **named: float) -> float:
        """The likelihood at these values as a share of its maximum."""
        found, top = profiles.loglik_at(self, {**(values or {}), **named})
        return math.exp(min(found - top, 0.0))

    @checked
    def profile(self, *names: str, points: int | None = None) -> Profile:
        """The profile likelihood of one parameter, or of two, on a grid with `points` a side."""
        return Profile.like(profiles.profile_grid(self, names, points))

    @checked
    def predict(self, newdata: Any = None) -> Family:
        """The fitted distribution of each row of `newdata`, or of each fitted row."""
        return predictor_for(self, newdata, "predictions").distribution(self.theta)

    def _of_rows(self, name: str, newdata: Any, method: str, argument: Any = None) -> Quantity:
        predictor = predictor_for(self, newdata, name)
        functional = functional_of(self, predictor, method, argument)
        return Quantity(
            self,
            functional,
            name,
            labels_for(predictor, newdata, {"ppf": "q", "sf": "t"}.get(method), argument),
        )

    @checked
    def mean(self, newdata: Any = None) -> Quantity:
        """The expected response of each row."""
        return self._of_rows("mean", newdata, "mean")

    @checked
    def quantile(self, q: Any, newdata: Any = None) -> Quantity:
        """The value with a share `q` of responses below it: 0.99 of annual maxima is the 100-year level."""
        return self._of_rows("quantile", newdata, "ppf", q)

    @checked
    def survival(self, t: Any, newdata: Any = None) -> Quantity:
        """The chance that the response exceeds `t`."""
        return self._of_rows("survival", newdata, "sf", t)

    @checked(formula=DERIVABLE)
    def derive(self, formula: str | Callable[..., Any]) -> Quantity:
        """Any function of the parameters, as text such as "-Intercept / dose" or as a Python function."""
        self.require_maximum("derived quantities")
        return Quantity(self, OfParameters(self, formula), formula if isinstance(formula, str) else "derived")

    @checked
    def robust(self, cluster: Any = None) -> Fit:
        """The same fit with sandwich errors; `cluster` is a column's name, or one label for each row."""
        from ..inference.robust import robust

        return robust(self, cluster)

    @checked
    def residuals(self, *, rng: Any = 0) -> np.ndarray:
        """Quantile residuals: standard normal if the model is right. Random for counts and censored rows."""
        from ..inference.residuals import residuals_of

        return residuals_of(self, np.random.default_rng(rng))

    @checked(newdata=SOME_ROWS)
    def simulate(self, reps: int | None = None, newdata: Any = None, *, rng: Any = None) -> np.ndarray:
        """New, uncensored responses for the fitted rows or `newdata`; with `reps`, that many sets."""
        from ..simulation.samplers import simulate

        return simulate(self, reps, newdata, rng)

    @checked
    def bootstrap(
        self,
        reps: int = 2000,
        *,
        method: str | None = None,
        cluster: Any = None,
        rng: Any = None,
        executor: Any = None,
    ) -> Bootstrap:
        """Refit to `reps` new data sets, made by `method`: "parametric", "rows" or "clusters".

        The default is "clusters" with a `cluster`, "rows" for censored or robust fits, and else "parametric".
        """
        from ..simulation.bootstrap import bootstrap
        from .many import Bootstrap

        return Bootstrap.like(bootstrap(self, reps, method, cluster, rng, executor))

    @checked
    def membership(self, newdata: Any = None) -> np.ndarray:
        """For a Mixture, each row's chance of belonging to each component, given its response."""
        predictor = Predictor.of(self, newdata, "membership", response=True)
        return latent.membership(predictor.model, predictor.rows, predictor.slots(self.theta[None]))

    @checked
    def effects(self) -> Effects:
        """For a random intercept, each group's most likely effect on the link scale, and its uncertainty."""
        model = self.require_model("effects")
        if model.random is None:
            raise LikelyError("Only a model with a random intercept, `(1 | group)`, has effects.")
        levels, found = model.record.random_levels, self.latent
        present = np.flatnonzero(~np.isnan(found["effects"])).tolist()
        return Effects(
            *({levels[i]: float(found[name][i]) for i in present} for name in ("effects", "spreads"))
        )

    @checked
    def volatility(self) -> np.ndarray:
        """For GARCH, each row's standard deviation given the rows before it."""
        if self.require_model("volatility").family.independent:
            raise LikelyError("Only a GARCH fit has a volatility. Use `predict().std()`.")
        return self.predict().std()

    @checked
    def forecast(self, steps: int | None = None, newdata: Any = None) -> Family:
        """For GARCH, the distributions of the next `steps` values: by default 1, or one for each new row.

        A single row of `newdata` holds for all the steps.
        """
        return SeriesPredictor.ahead(self, steps, newdata).distribution(self.theta)

    @checked
    def value_at_risk(
        self, level: float = 0.99, steps: int | None = None, newdata: Any = None, *, rng: Any = 0
    ) -> float:
        """For GARCH, the loss over the next `steps` values that is exceeded with chance 1 - `level`."""
        return SeriesPredictor.ahead(self, steps, newdata).value_at_risk(level, rng)

    @checked
    def drop1(
        self, *, method: str | None = None, reps: int = 999, rng: Any = 0, executor: Any = None
    ) -> TermTests:
        """Test each term that is no margin of another, by refitting without it. `method` is as in `lrt`."""
        from .choosing import drop1

        return drop1(self, method, reps, rng, executor)

    @checked
    def gof(
        self, reps: int = 999, *, rng: Any = None, max_rows: int | None = None, executor: Any = None
    ) -> GoodnessOfFit:
        """Anderson-Darling, Kolmogorov-Smirnov and chi-square tests, of at most `max_rows` rows.

        Their p-values come from refitting `reps` simulations.
        """
        from .choosing import gof

        return gof(self, reps, rng, max_rows, executor)

    @checked
    def posterior(self, draws: int = 4000, *, rng: Any = None, method: str = "auto") -> Posterior:
        """The posterior distribution: exact where the prior is conjugate, and else by checked draws.

        Sampling goes on until `draws` are effective. `method` can insist on "importance" sampling or "mcmc".
        """
        from .bayes import posterior

        return posterior(self, draws, rng, method)

    @checked
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, with no rows of data and no code. `lk.load` reads it."""
        from .saving import save

        save(self, path)
