"""The plain record of one fit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from likely.errors import LikelyError, NoMaximum, unknown
from likely.estimation.degrees import Constant, Degrees
from likely.estimation.messages import SPIKES_IGNORED, explain
from likely.estimation.satterthwaite import FewGroups, Satterthwaite
from likely.estimation.solutions import ParameterStatus, Solutions, Status
from likely.estimation.source import Fingerprint, Maximum, Remembered, Source
from likely.models.abilities import Able, GroupEffects, require
from likely.models.protocols import Estimate, Model, State
from likely.models.regression_model import RegressionModel
from likely.regression.distributions import RowDistributions
from likely.regression.parameters import Parameters
from likely.regression.rows import Rows
from likely.tables.sources import as_table
from likely.tables.table import Table
from likely.types import Numbers

Item = TypeVar("Item")

# A variance may be 0 by ML and not by REML. Its error then shrinks to less than this share: it has none.
_IN_A_LIMIT = 1e-3


class ByName(Mapping[str, Item], Generic[Item]):
    """A read-only mapping in reporting order. Long names, and fixed parameters, can be looked up too."""

    def __init__(self, shown: Mapping[str, Item], also: Mapping[str, Item] | None = None) -> None:
        self._shown, self._also = shown, also or {}

    def __getitem__(self, name: str) -> Item:
        if name in self._shown:
            return self._shown[name]
        if name in self._also:
            return self._also[name]
        raise KeyError(str(unknown("entry", name, self._shown)))

    def __contains__(self, name: object) -> bool:
        return name in self._shown

    def __iter__(self) -> Iterator[str]:
        return iter(self._shown)

    def __len__(self) -> int:
        return len(self._shown)

    def __repr__(self) -> str:
        return repr(dict(self._shown))


def information_criterion(name: str, loglik: Numbers, k: Numbers, nobs: float) -> Any:
    """ "aic", "aicc" or "bic", for numbers or arrays. AICc is infinite unless nobs > k + 1."""
    with np.errstate(all="ignore"):
        if name == "bic":
            return -2 * loglik + k * np.log(nobs)
        correction = np.where(nobs <= k + 1, np.inf, np.divide(2 * k * (k + 1), nobs - k - 1))
        return -2 * loglik + 2 * k + (correction if name == "aicc" else 0.0)


class Sandwich(NamedTuple):
    """Robust errors of a `kind`, such as "HC2". `robust_to` says in words what they allow for."""

    kind: str
    robust_to: str
    clusters: tuple[str, ...] = ()  # the names of their columns, each empty if it was given as labels


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`theta`, `cov_factor` and `null_directions` are as in `Solutions`; the other arrays follow
    `parameters.reported`.

    A loaded fit has no rows, and its `source` is what was worked out from them before it was saved.
    """

    model: Model
    theta: np.ndarray
    cov_factor: np.ndarray
    null_directions: np.ndarray
    estimates: np.ndarray
    errors: np.ndarray
    parameter_status: np.ndarray
    loglik: float
    logpost: float | None
    k: int
    nobs: float
    status: str
    message: str
    source: Source | Remembered
    notes: tuple[str, ...] = ()
    n_missing: int = 0
    robustness: Sandwich | None = None
    state: State = field(default_factory=State)
    degrees: Degrees = field(default_factory=Constant)
    ml: Maximum | None = None  # that of the likelihood, if the estimates or the errors allow for few rows
    restricted_loglik: float | None = None

    def __post_init__(self) -> None:
        for array in (
            self.theta,
            self.cov_factor,
            self.null_directions,
            self.estimates,
            self.errors,
            self.parameter_status,
        ):
            array.flags.writeable = False

    @classmethod
    def of(
        cls,
        solutions: Solutions,
        member: int,
        source: Source,
        nobs: float,
        notes: tuple[str, ...] = (),
        n_missing: int = 0,
    ) -> Self:
        model, status, state = source.model, Status(solutions.status[member]), State()
        theta, cov_factor = solutions.theta[member], solutions.cov_factor[member]
        estimates, parameter_status = solutions.estimates[member], solutions.parameter_status[member]
        if status < Status.unbounded:
            with np.errstate(all="ignore"):
                state = model.condition(source.data, theta)
                notes += model.notes(Estimate(theta, state, source.rows), cov_factor)
            notes += (SPIKES_IGNORED,) if solutions.spiked[member] and source.rows is not None else ()
        residual_df, genuine = float(solutions.residual_df[member]), not model.why_no_likelihood
        ml = Maximum(solutions.ml_theta[member], solutions.ml_cov_factor[member])
        degrees: Degrees = Constant(residual_df)
        if by_groups := bool(solutions.variance_slopes.shape[1:] != (0, 0, 0)):
            degrees = Satterthwaite(cov_factor, solutions.variance_slopes[member])
        elif isinstance(model, GroupEffects) and status < Status.unbounded and not model.specification.priors:
            degrees = FewGroups(source.solve)
        restricted = float(solutions.restricted_loglik[member])
        return cls(
            model=model,
            theta=theta,
            cov_factor=cov_factor,
            null_directions=solutions.null_directions[member],
            estimates=estimates,
            errors=solutions.se[member],
            parameter_status=parameter_status,
            loglik=float(solutions.loglik[member]) if genuine else math.nan,
            logpost=float(solutions.value[member]) if model.specification.priors else None,
            k=int(solutions.k[member]),
            nobs=int(nobs) if float(nobs).is_integer() else float(nobs),
            status=status.name,
            message=explain(status, model, estimates, parameter_status),
            source=source,
            notes=notes,
            n_missing=n_missing,
            state=state,
            degrees=degrees,
            ml=ml if genuine and (residual_df < math.inf or by_groups) else None,
            restricted_loglik=None if math.isnan(restricted) else restricted,
        )

    @property
    def parameters(self) -> Parameters:
        return self.model.parameters

    @property
    def sandwich(self) -> str | None:
        """What the errors are robust to, if they are."""
        return None if self.robustness is None else self.robustness.robust_to

    @property
    def large_sample(self) -> Self:
        """The same fit as the large-sample theory has it."""
        plain = replace(self, degrees=Constant(), ml=None)
        if self.ml is None:
            return plain
        with np.errstate(all="ignore"):
            moved = self.parameters.values(self.ml.theta[None])[0]
        estimates = np.where(np.isnan(self.errors), self.estimates, moved)
        found = replace(plain, theta=self.ml.theta, estimates=estimates).with_factor(self.ml.cov_factor)
        sizes = [np.linalg.norm(fit.linked_factor, axis=1) for fit in (found, self)]
        return replace(found, errors=np.where(sizes[0] < _IN_A_LIMIT * sizes[1], np.nan, found.errors))

    @property
    def restricted(self) -> Self:
        """The same fit, whose profiles are of the likelihood that gave its estimates: REML's, if any."""
        return replace(self, source=self.require_source("profile intervals").restricted)

    def with_factor(self, cov_factor: np.ndarray) -> Self:
        """With this factor of the covariance of theta. What has no error still has none."""
        changed, errors = replace(self, cov_factor=cov_factor), np.array(self.errors)
        errors[self.free] = np.sqrt(changed.cov.diagonal())
        return replace(changed, errors=errors)

    @property
    def is_loaded(self) -> bool:
        return isinstance(self.source, Remembered)

    @property
    def rows(self) -> Rows | None:
        """The fitted rows, if they are in memory."""
        return self.source.rows if isinstance(self.source, Source) else None

    @property
    def table(self) -> Table | None:
        """The caller's table, if the fit still has it."""
        return self.source.table if isinstance(self.source, Source) else None

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.theta, self.state, self.rows)

    @cached_property
    def free(self) -> np.ndarray:
        """The positions, among the reported parameters, of those that are not fixed."""
        return np.flatnonzero(self.parameter_status != ParameterStatus.FIXED)

    def by_name(self, values: Any, fixed: Mapping[str, float] | None = None) -> ByName[Any]:
        """One value for each free parameter, as a mapping."""
        reported = [self.parameters.reported[i] for i in self.free]
        long = {p.long_name: value for p, value in zip(reported, values) if p.column is not None}
        return ByName({p.name: value for p, value in zip(reported, values)}, {**long, **(fixed or {})})

    @cached_property
    def params(self) -> Mapping[str, float]:
        """The estimates."""
        return self.by_name(self.estimates[self.free].tolist(), self.fixed)

    @cached_property
    def se(self) -> Mapping[str, float]:
        """Standard errors; NaN where the usual theory fails, for the reason in `message`."""
        return self.by_name(self.errors[self.free].tolist(), dict.fromkeys(self.fixed, 0.0))

    @cached_property
    def df(self) -> Mapping[str, float]:
        """The degrees of freedom of each standard error; infinite where none apply."""
        return self.by_name(self.reported_df[self.free].tolist())

    @cached_property
    def reported_df(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            found = self.degrees.of(lambda along: self.parameters.carry(self.theta[None], along[None])[0])
        return np.broadcast_to(found, self.estimates.shape)

    @cached_property
    def fixed(self) -> Mapping[str, float]:
        """The parameters that were held at a number."""
        values = {
            self.parameters.names[i]: float(self.estimates[i])
            for i in np.flatnonzero(self.parameter_status == ParameterStatus.FIXED)
        }
        return ByName({**values, **self.model.fixed})

    @cached_property
    def linked_factor(self) -> np.ndarray:
        """A root of the covariance of the reported parameters on their link scales."""
        with np.errstate(all="ignore"):
            return self.parameters.carry(self.theta[None], self.cov_factor[None])[0]

    @cached_property
    def aliasing(self) -> np.ndarray:
        """The changes of theta that aliased columns leave open, as columns."""
        reported = self.parameters.reported
        dropped = [
            reported[i].index or 0 for i in np.flatnonzero(self.parameter_status == ParameterStatus.ALIASED)
        ]
        return self.null_directions[:, np.flatnonzero(self.null_directions[dropped].any(axis=0))]

    @property
    def cov(self) -> np.ndarray:
        """The covariance of `params`, in their order."""
        with np.errstate(all="ignore"):
            slopes = self.parameters.slopes(self.parameters.linked(self.theta[None]))[0]
        spread = (np.where(np.isnan(self.errors), np.nan, slopes)[:, None] * self.linked_factor)[self.free]
        return spread @ spread.T

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2 k - 2 loglik."""
        return float(information_criterion("aic", self.loglik, self.k, self.nobs))

    @property
    def aicc(self) -> float:
        """AIC plus 2 k (k + 1) / (nobs - k - 1), and infinite when `nobs` <= `k` + 1."""
        return float(information_criterion("aicc", self.loglik, self.k, self.nobs))

    @property
    def bic(self) -> float:
        """Schwarz's criterion, k log(nobs) - 2 loglik."""
        return float(information_criterion("bic", self.loglik, self.k, self.nobs))

    @property
    def usable(self) -> bool:
        """Whether there is a maximum to draw conclusions from."""
        return Status[self.status] < Status.unbounded

    @property
    def fingerprint(self) -> Fingerprint | None:
        """What the likelihood is of, to tell whether two fits can be compared."""
        return self.source.fingerprint

    def require_maximum(self, purpose: str) -> None:
        if not self.usable:
            raise NoMaximum(f"This fit is {self.status}, so it gives no {purpose}. {self.message}")

    def require_likelihood(self, purpose: str) -> None:
        if cause := self.model.why_no_likelihood:
            raise LikelyError(
                f"This fit gives no {purpose}: {cause}.", "Use its default intervals, `drop1` or `test`."
            )

    def require(self, ability: type[Able], purpose: str) -> Able:
        """The model, if the fit has a maximum and the model this ability."""
        self.require_maximum(purpose)
        return require(self.model, ability, purpose)

    def require_model(self, purpose: str) -> RegressionModel:
        return self.require(RegressionModel, purpose)

    def require_source(self, purpose: str) -> Source:
        self.require_maximum(purpose)
        return self.live_source(purpose)

    def live_source(self, purpose: str) -> Source:
        if not isinstance(self.source, Source):
            raise LikelyError(
                f"A loaded fit holds no rows, so it gives no {purpose}.", "Fit the model to the data again."
            )
        return self.source

    def require_rows(self, purpose: str) -> Rows:
        return self.require_source(purpose).require_rows(purpose)

    def distributions(
        self, newdata: object, purpose: str, response: bool = False, effects: str = "known"
    ) -> RowDistributions:
        """For each row of `newdata`, or each fitted row. With `response`, the rows have one."""
        table = None if newdata is None else as_table(newdata)
        return self.require_model(purpose).distributions(
            replace(self.estimate, effects=effects), table, response
        )
