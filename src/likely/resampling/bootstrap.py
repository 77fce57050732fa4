"""The bootstrap: refit a batch of new data sets, and read intervals and bias from the estimates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from likely.errors import LikelyError, listed, unknown, warn
from likely.estimation.batches import Draws, map_replicates
from likely.estimation.estimate import estimate, restricted_problem
from likely.estimation.problem import Problem, pose
from likely.estimation.result import Result
from likely.estimation.solutions import Status
from likely.estimation.tally import status_counts, warn_of
from likely.estimation.undetermined import blank_undetermined, long_probe, moved, probes
from likely.inference.derived import Derived
from likely.inference.methods import Method
from likely.inference.references import ChiSquare, Confidence
from likely.inference.robust import moved_by, unjudged
from likely.models.abilities import labels_of
from likely.models.independent_rows import IndependentRows
from likely.models.protocols import Model
from likely.models.regression_model import RegressionModel, RowLikelihood
from likely.optimize import Batch, Request
from likely.regression.rows import Rows
from likely.resampling.samplers import Parametric, Resampler, Sampler
from likely.types import Executor, Labels, Numbers, Seed

_MAX_VALUES = 200_000_000


@dataclass
class Refits(Batch):
    """`score` is each data set's score at the original estimate, along the columns of `Resampled.cov_factor`.

    What a step of `probe` changes, that data set does not determine. Such `estimates` are NaN.
    """

    estimates: np.ndarray
    theta: np.ndarray
    status: np.ndarray
    score: np.ndarray
    probe: np.ndarray


@dataclass(frozen=True)
class _Refit:
    """`theta` and `cov_factor` are the original fit's, and `centred_point` and `directions` the same as
    stored. A likelihood that is not one of rows has no such point."""

    model: RegressionModel
    sampler: Sampler
    warm: bool
    theta: np.ndarray
    cov_factor: np.ndarray
    centred_point: np.ndarray | None
    directions: np.ndarray

    def __call__(self, draws: Draws) -> Refits:
        rows = self.sampler(draws.rng, draws.count)
        problem = pose(self.model, rows, cells=draws.cells)
        solutions = estimate(problem, self.theta if self.warm else None)
        blank_undetermined(problem, solutions)
        estimates, theta = solutions.estimates, solutions.theta
        probe = probes(problem, solutions, np.linalg.norm(self.cov_factor, axis=1))
        if labels := labels_of(self.model):
            order = labels.nearest(theta, solutions.cov_factor, self.theta)
            estimates = labels.reported(estimates, order)
            theta, probe = labels.relabelled(theta, order), labels.relabelled(probe, order)
        return Refits(estimates, theta, solutions.status, self._scores(problem, rows, draws), probe)

    def _scores(self, problem: Problem, rows: Rows, draws: Draws) -> np.ndarray:
        """Of each replicate at the original estimates."""
        sets = np.arange(draws.count)
        if self.centred_point is not None:
            points = np.repeat(self.centred_point, draws.count, axis=0)
            return (
                self.model.row_objective(rows, draws.cells)(points, sets, Request(1)).gradient
                @ self.directions
            )
        points, *moved = (
            problem.coordinates.locate(np.tile(self.theta + step, (draws.count, 1)), sets)
            for step in (0.0, *self.cov_factor.T)
        )
        gradient = (restricted_problem(problem) or problem).likelihood(points, sets, Request(1)).gradient
        return np.column_stack([np.vecdot(gradient, own - points) for own in moved])


@dataclass(frozen=True, eq=False, repr=False)
class Resampled:
    """Replicates without a maximum are in `counts` alone. Infinite estimates count in the intervals.

    What a replicate's data do not determine is NaN there, and counts nowhere.
    """

    result: Result
    method: str
    refits: Refits
    cov_factor: np.ndarray  # of the model's own covariance of theta, also where the fit's errors are robust

    @property
    def reps(self) -> int:
        """The number of replicates."""
        return len(self.refits.status)

    @property
    def counts(self) -> dict[str, int]:
        """How many replicates ended with each status."""
        return status_counts(self.refits.status)

    @cached_property
    def _usable(self) -> Refits:
        return self.refits.take(self.refits.status < Status.unbounded)

    @property
    def _estimates(self) -> np.ndarray:
        estimates = self._usable.estimates[:, self.result.free]
        return unwrapped(
            self.result.model, list(self.result.params), estimates, self.result.estimates[self.result.free]
        )

    @property
    def draws(self) -> Mapping[str, np.ndarray]:
        """Each parameter's estimates in the replicates that have a maximum."""
        return self.result.by_name(list(self._estimates.T))

    @property
    def bias(self) -> Mapping[str, float]:
        """The mean of the finite replicates, less the estimate."""
        return self.result.by_name(
            (finite_mean(self._estimates) - self.result.estimates[self.result.free]).tolist()
        )

    @property
    def se(self) -> Mapping[str, float]:
        """The standard deviation of the finite replicates."""
        return self.result.by_name(finite_sd(self._estimates).tolist())

    @property
    def corrected(self) -> Mapping[str, float]:
        """The estimates less their estimated bias."""
        return self.result.by_name([self.result.params[name] - bias for name, bias in self.bias.items()])

    def confint(
        self, level: float = 0.95, method: str = "bca", *, side: str = "both"
    ) -> Mapping[str, tuple[float, float]]:
        """Intervals by name; `method` is "bca" (bias-corrected and accelerated) or "percentile"."""
        result, free = self.result, self.result.free
        with np.errstate(all="ignore"):
            rising = np.sign(result.parameters.slopes(result.parameters.linked(result.theta[None]))[0])
            changes = rising[:, None] * result.parameters.carry(result.theta[None], self.cov_factor[None])[0]
        ends = self._ends(
            self._estimates, result.estimates[free], changes[free], Confidence(level, side), method
        )
        limits = np.array([[p.lower, p.upper] for p in result.parameters.reported])[free].T
        ends = np.where(np.isinf(ends) & (side != "both"), limits, ends)
        if edges := [i for i, position in enumerate(free) if result.parameters.reported[position].edge]:
            ends[:, edges] = np.nan
            names = listed(list(result.params)[i] for i in edges)
            warn(
                f"The bootstrap fails at an end of the support, so {names} has no such interval. Use the "
                "profile one."
            )
        return result.by_name(list(map(tuple, ends.T.tolist())))

    def values_of(self, quantity: Derived) -> np.ndarray:
        """A derived quantity in each replicate: (replicates, targets)."""
        theta, targets = self._usable.theta, np.size(quantity.value)
        if len(theta) * targets > _MAX_VALUES:
            raise LikelyError(
                f"That is more than {_MAX_VALUES:,} values: use fewer replicates, or fewer rows."
            )
        step, probe = max(1, 1_000_000 // max(targets, 1)), self._usable.probe

        def at(points: np.ndarray) -> np.ndarray:
            parts = (quantity.functional.values(points[i : i + step]) for i in range(0, len(points), step))
            return np.concatenate([np.empty((0, targets)), *parts])

        with np.errstate(all="ignore"):
            values = at(theta)
            if len(sets := np.flatnonzero(probe.any(axis=1))):
                gaps = np.nan_to_num(np.abs(values - np.ravel(quantity.value)))
                left_open = moved(values[sets], at(theta[sets] + probe[sets]), np.median(gaps, axis=0))
                values[sets] = np.where(left_open, np.nan, values[sets])
        return values

    def interval_of(self, quantity: Derived, confidence: Confidence, method: str) -> tuple[Numbers, Numbers]:
        result = self.result
        if quantity.adjustment is not None:
            confidence = quantity.adjustment.confidence(confidence, Method.BOOTSTRAP)
        with np.errstate(all="ignore"):
            changes = quantity.functional.changes(result.theta, self.cov_factor)
        if any(parameter.edge for parameter in result.parameters.reported) and not changes.any(axis=1).all():
            raise LikelyError("The bootstrap fails at an end of the support. Use the profile interval.")
        ends = self._ends(self.values_of(quantity), np.ravel(quantity.value), changes, confidence, method)
        open_ = np.equal(confidence.tails, 0)
        ends[open_] = quantity.functional.link.inverse(ends[open_])
        low, high = ends
        return quantity.shaped(low), quantity.shaped(high)

    def _ends(
        self, values: np.ndarray, centre: np.ndarray, changes: np.ndarray, confidence: Confidence, method: str
    ) -> np.ndarray:
        """BCa (Efron 1987): the acceleration is a sixth of the skewness of the quantity's score."""
        if method not in ("bca", "percentile"):
            raise unknown("bootstrap interval", method, ("bca", "percentile"))
        tail = min(max(confidence.tails), 1 - max(confidence.tails))
        if len(values) * tail < 1:
            raise LikelyError(
                f"A {confidence.level:.3g} interval needs at least {int(np.ceil(1 / tail)):,} replicates "
                "with a maximum."
            )
        roots, count = confidence.roots(ChiSquare(1))[:, None], (~np.isnan(values)).sum(axis=0)
        z = np.where(np.isinf(roots), 0.0, roots)
        with np.errstate(all="ignore"):
            if method == "bca":
                tied = np.isclose(values, centre, 1e-9, 0)
                below = (((values < centre) & ~tied).sum(axis=0) + 0.5 * tied.sum(axis=0)) / count
                shift = special.ndtri(np.clip(below, 0.5 / count, 1 - 0.5 / count))
                score = self.refits.score @ np.nan_to_num(changes).T
                score = np.where(np.isfinite(score), score - finite_mean(score), 0.0)
                acceleration = np.nan_to_num((score**3).mean(axis=0) / (score**2).mean(axis=0) ** 1.5 / 6)
                z = shift + (shift + z) / np.maximum(1 - acceleration * (shift + z), 1e-9)
            # Order statistics, not interpolation, which an infinite estimate would spoil.
            ranks = np.clip(np.round(special.ndtr(z) * (count + 1)) - 1, 0, np.maximum(count - 1, 0))
        ends = np.take_along_axis(np.sort(values, axis=0), np.nan_to_num(ranks).astype(int), axis=0)
        return np.where(np.isinf(roots), roots, np.where(count * tail < 1, np.nan, ends))


def unwrapped(model: Model, names: list[str], estimates: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Estimates of an angle as the turn nearest to `centre`, so that they can be averaged."""
    angles = model.angles
    circular = np.isin(names, angles)
    return (
        np.where(circular, centre + (estimates - centre + np.pi) % (2 * np.pi) - np.pi, estimates)
        if angles
        else estimates
    )


def finite_mean(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    with np.errstate(all="ignore"):
        return np.where(finite, values, 0.0).sum(axis=0) / finite.sum(axis=0)


def finite_sd(values: np.ndarray) -> np.ndarray:
    count = np.isfinite(values).sum(axis=0)
    with np.errstate(all="ignore"):
        return np.sqrt(finite_mean((values - finite_mean(values)) ** 2) * count / (count - 1))


def bootstrap(
    result: Result,
    reps: int,
    method: str | None,
    cluster: Labels | None,
    rng: Seed,
    executor: Executor | None,
) -> Resampled:
    model = result.require_model("bootstrap")
    source = result.require_source("bootstrap")
    problem, solutions = source.solved
    rows, independent = source.require_rows("bootstrap"), isinstance(model, IndependentRows)
    if method is None:
        uneven = rows.weights is not None and bool((rows.weights % 1).any())
        doubted = result.sandwich is not None or bool(model.why_no_likelihood)
        distrusted = (rows.censored or uneven or doubted) and independent
        method = "clusters" if cluster is not None else "rows" if distrusted else "parametric"
    sampler, point = _sampler(result, method, cluster, independent), None
    directions = cov_factor = (
        solutions.ml_cov_factor[0] if result.restricted_loglik is None else solutions.cov_factor[0]
    )
    if isinstance(problem.likelihood, RowLikelihood):
        standardised = problem.likelihood.standardised
        point = standardised.centred_point(solutions.point, np.zeros(1, int))
        directions = standardised.centred_directions(solutions.point_factor[0])
    refit = _Refit(model, sampler, result.status == "converged", result.theta, cov_factor, point, directions)
    parts = map_replicates(refit, reps, sampler.length, len(result.theta), rng, "bootstrap", executor)
    refits = Refits.join(parts)
    if method != "parametric" and refits.probe.any():
        _blank_unjudged(refits, result, unjudged(result, cluster))
    resampled = Resampled(result, method, refits, cov_factor)
    warn_of(
        resampled.counts,
        "replicates",
        "Infinite estimates count in the intervals but not in `bias` or `se`; undetermined ones, and "
        "unbounded and failed fits, count in neither.",
    )
    return resampled


def _blank_unjudged(refits: Refits, result: Result, directions: np.ndarray) -> None:
    """What rests on one row or one cluster is the same in every resample that has it: no error shows."""
    if (lost := moved_by(result, directions)).any():
        refits.estimates[:, lost] = np.nan
        refits.probe += long_probe(directions[None], np.linalg.norm(result.cov_factor, axis=1))
        names = listed(np.array(result.parameters.names)[lost])
        warn(f"Resampling shows no error of what rests on one row or one cluster: here, {names}.")


def _sampler(result: Result, method: str, cluster: Labels | None, independent: bool) -> Sampler:
    if method not in ("parametric", "rows", "clusters"):
        raise unknown("bootstrap method", method, ("parametric", "rows", "clusters"))
    if (method == "clusters") != (cluster is not None):
        raise LikelyError('`cluster` and method="clusters" go together.')
    if not independent and result.model.why_no_likelihood:
        raise LikelyError("This fit can neither be simulated nor have its rows resampled.", "Use `robust`.")
    if method == "parametric":
        return Parametric.of(result)
    if not independent:
        raise LikelyError(
            'The rows of this model depend on each other, so only method="parametric" is sound.'
        )
    source = result.require_source("bootstrap")
    rows, clusters = source.require_rows("bootstrap"), None if cluster is None else source.clusters(cluster)
    if clusters is None and result.require_model("bootstrap").specification.weighting == "sampling":
        clusters = np.arange(rows.length)  # each row was drawn once, whatever it stands for
    return Resampler(rows, clusters)
