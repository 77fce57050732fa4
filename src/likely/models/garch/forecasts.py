"""A GARCH fit's distributions: of each row given its own past, and of the rows to come."""

from __future__ import annotations

import numpy as np

from likely.errors import LikelyError
from likely.families import Family
from likely.families.parts import Known
from likely.kernels.runs import Runs
from likely.models.garch.family import GARCH
from likely.models.garch.recursion import stepped
from likely.models.series.distributions import Filtered, SeriesDistributions
from likely.models.series.timeline import Timeline
from likely.regression.rows import Rows

# Paths that stand for the distribution of a later variance; fewer where the rows are many.
_PATHS, _MOST_CELLS, _FEWEST_PATHS = 1000, 5_000_000, 4


class GarchDistributions(SeriesDistributions):
    @property
    def family(self) -> GARCH:
        assert isinstance(self.model.family, GARCH)
        return self.model.family

    def require_slopes(self, feature: str) -> None:
        if feature != "mean" or self.family.ar:
            super().require_slopes(feature)

    def before(self, theta: np.ndarray) -> np.ndarray | None:
        before = super().before(theta)
        if before is not None and np.isnan(before).any():
            raise LikelyError(
                "GARCH starts a variance from the whole of its series, so it cannot go on with one that it "
                "was not fitted to.",
                "Fit that series with `fixed=fit.params`.",
            )
        return before

    def _moments(self, params: Known, rows: Rows, before: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Each step's mean about `mu` and variance, NaN where a row is only given, and the last states."""
        orders, constants, timeline = self.family.orders, self.family.constants(params), Timeline.of(rows)
        values = timeline.in_steps(rows.columns["y"] - params["mu"])
        if before is not None:
            mean, variance, after = stepped(orders, constants, timeline.runs, before, values, drawn=False)
            return mean[0], variance[0], after
        member, first, stop = timeline.runs
        long = stop - first > orders.ar
        runs = Runs(member[long], first[long] + orders.ar, stop[long])
        given = values[0, runs.first[:, None] - 1 - np.arange(orders.ar)]
        counted = np.arange(timeline.steps) - np.repeat(first, stop - first) >= orders.ar
        # The first variance is the mean squared error, and the errors do not depend on it.
        mean = stepped(
            orders, constants, runs, orders.fresh(given, np.ones(len(given))), values, drawn=False
        )[0]
        level = np.add.reduceat(counted * (values - mean)[0] ** 2, runs.first) / (runs.stop - runs.first)
        mean, variance, last = stepped(
            orders, constants, runs, orders.fresh(given, level), values, drawn=False
        )
        after = np.full((len(long), last.shape[1]), np.nan)
        after[long] = last
        return np.where(counted, mean[0], np.nan), np.where(counted, variance[0], np.nan), after

    def filtered(self, theta: np.ndarray, rows: Rows, before: np.ndarray | None) -> Filtered:
        params = self.params_of(theta, rows)
        *moments, after = self._moments(params, rows, before)
        mean, variance = Timeline.of(rows).in_rows(np.array([moments]))[0]
        noise, own = self.family.shocks.conditional(params["mu"] + mean, variance, params)
        return Filtered(noise, {name: np.asarray(values) for name, values in own.items()}, after)

    def _drawn(self, theta: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Paths of the mean about `mu`, the variance and the noise: each (paths, steps)."""
        family, params, before = self.family, self.params_of(theta, self.rows), self.before(theta)
        assert before is not None
        noise = family.shocks.draw(rng, (self.rows.length, count), params).T
        return *stepped(
            family.orders, family.constants(params), self.timeline.runs, before, noise, drawn=True
        )[:2], noise

    def paths(self, theta: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        mean, variance, noise = self._drawn(theta, count, rng)
        return self.params_of(theta, self.rows)["mu"] + self.timeline.in_rows(
            mean + np.sqrt(variance) * noise
        )

    @property
    def averages(self) -> bool:
        return (
            self.new
            and self.rows.length > len(self.timeline.series)
            and np.isnan(self.rows.columns["y"]).all()
        )

    def nodes(self, theta: np.ndarray) -> tuple[Family, dict[str, np.ndarray], np.ndarray]:
        """Past the first step the variance is random, which fattens the tails: nodes are seeded paths."""
        if not self.averages:
            return super().nodes(theta)
        count = max(min(_PATHS, _MOST_CELLS // self.rows.length) // len(theta), _FEWEST_PATHS)
        found = [self._path_nodes(one, count, np.random.default_rng(seed)) for seed, one in enumerate(theta)]
        params = {name: np.array([own[name] for _, own in found]) for name in found[0][1]}
        return found[0][0], params, np.full(count, 1 / count)

    def _path_nodes(
        self, theta: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[Family, dict[str, np.ndarray]]:
        """The paths are moved and stretched to have exactly the mean and variance that the model gives."""
        params = self.params_of(theta, self.rows)
        mean, variance, _ = self._moments(params, self.rows, self.before(theta))
        means, variances, _ = self._drawn(theta, count, rng)
        centre, variances = np.reshape(params["mu"], (-1, 1)), variance * variances / variances.mean(axis=0)
        if self.family.ar:
            spread = np.sqrt(np.where(means.var(axis=0) > 0, means.var(axis=0), np.inf))
            means = mean + (means - means.mean(axis=0)) / spread * np.sqrt(
                self._variance_of_mean(params, variance)
            )
            centre = centre + self.timeline.in_rows(means).T
        noise, own = self.family.shocks.conditional(centre, self.timeline.in_rows(variances).T, params)
        return noise, {name: np.atleast_2d(np.asarray(values)) for name, values in own.items()}

    def _variance_of_mean(self, params: Known, variance: np.ndarray) -> np.ndarray:
        """What the errors of earlier steps, with this expected `variance`, add to each one's through `ar`."""
        _, first, stop = self.timeline.runs
        ar, echoes = [params[name] for name in self.family.ar], [1.0]
        for _ in range((stop - first).max()):
            echoes.append(float(sum(a * b for a, b in zip(ar, reversed(echoes)))))
        squares = np.square([0.0, *echoes[1:]])
        return np.concatenate([np.convolve(squares, variance[a:b])[: b - a] for a, b in zip(first, stop)])
