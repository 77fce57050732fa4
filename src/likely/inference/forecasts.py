"""A GARCH fit's distributions: of each past row given its own past, and of the rows to come."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import Table, as_table
from ..data.plan import make_plan
from ..errors import LikelyError, warn
from ..families import GARCH, Family
from ..families.blend import Blend
from ..families.distribution import common_shape
from ..families.links import LINKS
from ..model import Model, Rows
from ..model.row_sum import stored_coefficients
from ..optimize import Evaluation
from .latent import latent_state
from .prediction import Predictor, side_by_side
from .result import Result

MAX_STEPS = 5000
_PATHS, _RISK_PATHS = 1000, 200_000


@dataclass(frozen=True)
class SeriesPredictor(Predictor):
    """With `future`, the rows are the next steps after the fitted series, in order."""

    result: Result
    future: bool

    @classmethod
    def ahead(cls, result: Result, steps: int | None, newdata: Any) -> SeriesPredictor:
        """One step for each row of `newdata`. A single row holds for all `steps`."""
        model = result.require_model("forecasts")
        if not isinstance(model.family, GARCH):
            raise LikelyError("Only a GARCH fit has volatilities and forecasts. Use `predict`.")
        if newdata is None and model.record.needs:
            raise LikelyError(
                "The mean has terms, so a forecast needs `newdata`, with one row for each step."
            )
        _check_reach(steps or 1)
        if newdata is None:
            return cls(model, Rows(1, steps or 1, {}), (steps or 1,), result, future=True)
        table = as_table(newdata)
        rows = Predictor.of(result, table, "forecasts").rows
        if steps is not None and rows.length == 1:
            rows = rows.at(np.zeros(steps, int))
        elif steps not in (None, rows.length):
            raise LikelyError(
                f"`steps` is {steps:,}, but `newdata` has {rows.length:,} rows. Give one row for each step, "
                "or one row for them all."
            )
        _check_reach(rows.length)
        if seen := _responses_in(table, model):
            warn(f"A forecast is of values not yet seen, so `{seen}` of the new rows is not used.")
        return cls(model, rows, (rows.length,), result, future=True)

    @property
    def family(self) -> GARCH:
        assert isinstance(self.model.family, GARCH)
        return self.model.family

    def _params(self, theta: np.ndarray) -> dict[str, Any]:
        natural = self.natural(self.inputs() | self.slots(theta[None]))
        return {
            name: np.broadcast_to(v.ravel(), self.shape) if name == "mu" else v.item()
            for name, v in natural.items()
        }

    def _past(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        source, latent = self.result.source, self.result.latent
        if source is not None and source.rows is not None and not np.array_equal(theta, self.result.theta):
            latent = latent_state(self.model, source.rows, theta, self.result.root)[0]
        return latent["squares"], latent["variances"]

    def _paths(self, theta: np.ndarray, count: int, rng: Any) -> tuple[np.ndarray, np.ndarray]:
        _check_reach(self.rows.length)
        return self.family.paths(
            np.random.default_rng(rng), (count, self.rows.length), *self._past(theta), self._params(theta)
        )

    def variances(self, theta: np.ndarray) -> np.ndarray:
        """Each row's variance given its past; for the future, the expectation of that."""
        if not self.future:
            from ..model.series import Series  # it alone needs scipy.linalg

            point = stored_coefficients(self.model.slots, self.rows.matrices, theta[None])[0]
            return Series(self.model, self.rows).state(point).variances
        family, params = self.family, self._params(theta)
        squares, variances = map(list, self._past(theta))
        for _ in range(self.rows.length):
            lags = [*zip(family.alphas, reversed(squares)), *zip(family.betas, reversed(variances))]
            variances.append(params["omega"] + sum(params[name] * value for name, value in lags))
            squares.append(variances[-1])
        return np.array(variances[-self.rows.length :])

    def nodes(self, theta: np.ndarray) -> tuple[Family, dict[str, np.ndarray], np.ndarray]:
        """Past the first step the variance is random, which fattens the tails: nodes are seeded paths."""
        count = max(_PATHS // len(theta), 4) if self.averages else 1
        found = []
        for seed, one in enumerate(theta):
            variance, params = self.variances(one)[:, None], self._params(one)
            if count > 1:
                paths = self._paths(one, count, seed)[1].T
                variance = variance * paths / paths.mean(axis=1, keepdims=True)
            noise, own = self.family.conditional(params["mu"][:, None], variance, params.get("nu"))
            found.append(own)
        natural = {name: np.array([np.atleast_2d(own[name]) for own in found]) for name in found[0]}
        return noise, natural, np.full(count, 1 / count)

    @property
    def averages(self) -> bool:
        return self.future and self.rows.length > 1

    def blended(self, theta: np.ndarray, weights: np.ndarray) -> Family:
        """Each row needs all before it, so all are held at once, for an even selection of a large batch."""
        if len(theta) > (most := max(50, min(1000, 5_000_000 // self.rows.length))):
            theta = theta[np.searchsorted(np.cumsum(weights), (np.arange(most) + 0.5) / most)]
            weights = np.full(most, 1 / most)
        family, natural, inner = self.nodes(theta)
        return Blend(
            [
                (
                    family.given(**side_by_side(natural, len(theta), len(inner))),
                    np.outer(weights, inner).ravel(),
                )
            ]
        )

    def value_at_risk(self, level: float, rng: Any) -> float:
        """The loss over all the steps that is exceeded with chance 1 - `level`."""
        theta = self.result.theta
        if level < 0.5:
            raise LikelyError(
                f"`level` is the chance that the loss is smaller: for the worst {level:g}, give "
                f"{1 - level:g}."
            )
        if self.rows.length == 1:
            return -float(self.distribution(theta).ppf(1 - level)[0])
        generator, batch = np.random.default_rng(rng), min(_RISK_PATHS, 2_000_000 // self.rows.length)
        totals = [
            self._paths(theta, batch, generator)[0].sum(axis=1) for _ in range(min(_RISK_PATHS // batch, 50))
        ]
        return -float(np.quantile(totals, 1 - level) + self._params(theta)["mu"].sum())


def _check_reach(steps: int) -> None:
    if not 1 <= steps <= MAX_STEPS:
        raise LikelyError(f"A forecast reaches from 1 to {MAX_STEPS:,} steps, and this one has {steps:,}.")


def _responses_in(table: Table, model: Model) -> str | None:
    """The column with responses that bear on later rows of `table`, if it has one."""
    needs = model.record.needs
    if table.is_sample:  # a bare list stands for the one column that is needed, or else for the response
        names = [name for name in table.names if name not in needs and len(needs) != 1]
    else:
        names = [name for name in make_plan(model.record.request).outcome.columns if name in table]
    for name in names:
        missing = table.column(name).missing
        if name not in needs and table.n_rows > 1 and (missing is None or not missing[:-1].all()):
            return name
    return None


def predictor_for(result: Result, newdata: Any, purpose: str) -> Predictor:
    """As `Predictor.of`, but it refuses new rows that tell more than the predictions can use."""
    table = None if newdata is None else as_table(newdata)
    predictor = Predictor.of(result, table, purpose)
    if table is not None and isinstance(predictor, SeriesPredictor):
        _check_reach(table.n_rows)
        if seen := _responses_in(table, predictor.model):
            raise LikelyError(
                f"The new rows have values of `{seen}`, which would change the distributions of the rows "
                "after them, and they cannot be used. For the unseen future, leave them out or use "
                "`forecast`. For the fitted rows, give no `newdata`."
            )
    return predictor


class OfSeries:
    """A feature of each row's distribution. The variance depends on all of theta through the past."""

    smooth, profiled = True, False

    def __init__(self, predictor: SeriesPredictor, method: str, argument: Any) -> None:
        self.predictor, self.method, self.arguments = (
            predictor,
            method,
            [] if argument is None else [argument],
        )
        self.shape = common_shape("these rows", np.shape(argument), predictor.shape)
        self.link = LINKS["logit" if method == "sf" else "identity"]
        self.own_error: Any = 0.0

    def values(self, theta: np.ndarray) -> np.ndarray:
        return np.array(
            [
                np.ravel(getattr(self.predictor.distribution(one), self.method)(*self.arguments))
                for one in theta
            ]
        )

    def changes(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        if self.method != "mean":
            self.predictor.result.require_source("errors of forecasts")
        ahead, behind = (
            self.link.forward(self.values(theta + side * 1e-3 * directions.T)) for side in (1, -1)
        )
        return ((ahead - behind) / 2e-3).T

    def __call__(self, theta: np.ndarray, targets: np.ndarray) -> Evaluation:
        raise LikelyError('A GARCH quantity has intervals by method="wald" only.')
