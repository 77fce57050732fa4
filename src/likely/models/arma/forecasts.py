"""An ARMA fit's distributions. A forecast is the Kalman filter run on through a gap."""

from __future__ import annotations

import numpy as np

from likely.families import Family, Normal
from likely.kernels.runs import Picked
from likely.models.arma import kalman
from likely.models.arma.family import ARMA
from likely.models.series.distributions import Filtered, SeriesDistributions
from likely.models.series.timeline import FIRST, Timeline
from likely.regression.rows import Rows


class ArmaDistributions(SeriesDistributions):
    @property
    def family(self) -> ARMA:
        assert isinstance(self.model.family, ARMA)
        return self.model.family

    def filtered(self, theta: np.ndarray, rows: Rows, before: np.ndarray | None) -> Filtered:
        family, params, timeline = self.family, self.params_of(theta, rows), Timeline.of(rows)
        start = np.tile(family.state_space(params).fresh(), (len(timeline.series), 1))
        errors = timeline.in_steps(rows.columns["y"] - params["mu"], fill=np.nan)[:, None]
        passed = kalman.predicting_filter(family.p, family.q, True)(
            timeline.runs,
            (start if before is None else np.where(np.isnan(before), start, before))[..., None],
            np.array([params[name] for name in family.ar + family.ma], float).reshape(1, -1, 1),
            [errors],
            [Picked(errors, FIRST)],
            start_by_run=True,
            ends=True,
        )
        mean, variance = timeline.in_rows(passed.kept[..., 0])[0]
        own = {"mu": params["mu"] + mean, "sigma": params["sigma"] * np.sqrt(variance)}
        return Filtered(Normal(), own, passed.last[..., 0])

    def total(self, theta: np.ndarray) -> Family:
        params, before = self.params_of(theta, self.rows), self.before(theta)
        system = self.family.state_space(params)
        state = system.fresh()[0] if before is None or np.isnan(before).any() else before[0]
        variance = system.variance_of_sum(system.covariance_in(state), self.rows.length)
        mean = self.distribution(theta).mean().sum()
        return Normal().given(mu=mean, sigma=params["sigma"] * np.sqrt(variance))
