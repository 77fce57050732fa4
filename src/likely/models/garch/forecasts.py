"""A GARCH fit's distributions: of each past row given its own past, and of the rows to come."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likely.errors import LikelyError
from likely.families import Family
from likely.families.blend import Blend
from likely.formula.plan import make_plan
from likely.models.garch.family import GARCH
from likely.models.garch.likelihood import GarchObjective, Recursion
from likely.models.protocols import Estimate, State
from likely.regression.distributions import RowDistributions, side_by_side
from likely.regression.regression import Regression
from likely.regression.row_sum import centred_coefficients
from likely.regression.rows import Rows
from likely.tables.table import Table
from likely.types import Seed

MAX_STEPS = 5000
_PATHS, _RISK_PATHS = 1000, 200_000


@dataclass(frozen=True)
class GarchState(State):
    """The last `p` squared errors and `q` variances."""

    squares: np.ndarray
    variances: np.ndarray


def _recursion(model: Regression, rows: Rows, theta: np.ndarray) -> Recursion:
    return GarchObjective(model, rows).state(
        centred_coefficients(model.predictors, rows.matrices, theta[None])[0]
    )


def last_values(model: Regression, rows: Rows, theta: np.ndarray) -> GarchState:
    family, found = model.family, _recursion(model, rows, theta)
    assert isinstance(family, GARCH)
    past = (found.errors**2, family.p), (found.variances, family.q)
    return GarchState(*(np.r_[np.full(lags, found.start), values][len(values) :] for values, lags in past))


@dataclass(frozen=True)
class SeriesDistributions(RowDistributions):
    """With `future`, the rows are the next steps after the fitted series, in order."""

    estimate: Estimate
    future: bool
    by_row = False
    conditional = True

    def require_slopes(self, feature: str) -> None:
        if feature != "mean" and self.estimate.rows is None:
            raise LikelyError(
                "A loaded fit holds no rows, so it gives no errors of forecasts.",
                "Fit the model to the data again.",
            )

    @property
    def family(self) -> GARCH:
        assert isinstance(self.model.family, GARCH)
        return self.model.family

    def _params(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        response_scale = self.response_scale(self.inputs() | self.predictors(theta[None]))
        return {
            name: np.broadcast_to(v.ravel(), self.shape) if name == "mu" else v.item()
            for name, v in response_scale.items()
        }

    def _past(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state, rows = self.estimate.state, self.estimate.rows
        if rows is not None and not np.array_equal(theta, self.estimate.theta):
            state = last_values(self.model, rows, theta)
        assert isinstance(state, GarchState)
        return state.squares, state.variances

    def _paths(self, theta: np.ndarray, count: int, rng: Seed) -> tuple[np.ndarray, np.ndarray]:
        check_reach(self.rows.length)
        return self.family.paths(
            np.random.default_rng(rng), (count, self.rows.length), *self._past(theta), self._params(theta)
        )

    def variances(self, theta: np.ndarray) -> np.ndarray:
        """Each row's variance given its past; for the future, the expectation of that."""
        if not self.future:
            return _recursion(self.model, self.rows, theta).variances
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
        response_scale = {name: np.array([np.atleast_2d(own[name]) for own in found]) for name in found[0]}
        return noise, response_scale, np.full(count, 1 / count)

    @property
    def averages(self) -> bool:
        return self.future and self.rows.length > 1

    def blended(self, theta: np.ndarray, weights: np.ndarray) -> Family:
        """Each row needs all before it, so all are held at once, for an even selection of a large batch."""
        if len(theta) > (most := max(50, min(1000, 5_000_000 // self.rows.length))):
            theta = theta[np.searchsorted(np.cumsum(weights), (np.arange(most) + 0.5) / most)]
            weights = np.full(most, 1 / most)
        family, response_scale, inner = self.nodes(theta)
        return Blend(
            [
                (
                    family.given(**side_by_side(response_scale, len(theta), len(inner))),
                    np.outer(weights, inner).ravel(),
                )
            ]
        )

    def value_at_risk(self, level: float, rng: Seed) -> float:
        """The loss over all the steps that is exceeded with chance 1 - `level`."""
        theta = self.estimate.theta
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


def check_reach(steps: int) -> None:
    if not 1 <= steps <= MAX_STEPS:
        raise LikelyError(f"A forecast reaches from 1 to {MAX_STEPS:,} steps, and this one has {steps:,}.")


def responses_in(table: Table, model: Regression) -> str | None:
    """The column with responses that bear on later rows of `table`, if it has one."""
    needs = model.design_spec.needs
    if table.is_sample:  # a bare list stands for the one column that is needed, or else for the response
        names = [name for name in table.names if name not in needs and len(needs) != 1]
    else:
        names = [name for name in make_plan(model.design_spec.request).outcome.columns if name in table]
    for name in names:
        missing = table.column(name).missing
        if name not in needs and table.n_rows > 1 and (missing is None or not missing[:-1].all()):
            return name
    return None
