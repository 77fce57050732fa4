"""Simulation studies: an estimator's bias, spread and coverage at chosen sample sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from likely.errors import LikelyError, unknown
from likely.estimation.batches import Draws, map_replicates
from likely.estimation.estimate import estimate
from likely.estimation.problem import Problem, pose
from likely.estimation.result import ByName
from likely.estimation.solutions import Solutions, Status
from likely.estimation.tally import status_counts, warn_of
from likely.estimation.undetermined import blank_undetermined
from likely.inference.coverage import covers
from likely.inference.methods import Method, method_of_batch
from likely.inference.signed_roots import Theory
from likely.models.abilities import labels_of
from likely.models.regression_model import RegressionModel
from likely.optimize import Batch
from likely.regression.rows import Rows
from likely.resampling.bootstrap import finite_mean, finite_sd, unwrapped
from likely.resampling.samplers import with_responses
from likely.resampling.truth import Scenario
from likely.types import Executor, Numbers, Seed

METHODS = ("calibrated", "profile", "wald")
MEASURES = ("bias", "sd", "rmse", "coverage")


@dataclass
class _Trials(Batch):
    estimates: np.ndarray
    covered: np.ndarray
    status: np.ndarray


@dataclass(frozen=True)
class _Trial:
    scenario: Scenario
    n: int | None
    targets: np.ndarray
    level: float
    method: str

    def __call__(self, draws: Draws) -> _Trials:
        sampler, design = self.scenario.sampler(self.n)
        rows = with_responses(design, sampler.responses(draws.rng, draws.count))
        problem = pose(self.scenario.model, rows, cells=draws.cells)
        solutions = estimate(problem)
        blank_undetermined(problem, solutions)
        targets, labels = np.tile(self.targets, (draws.count, 1)), labels_of(self.scenario.model)
        if labels is None:
            return _Trials(solutions.estimates, self._covered(problem, solutions, targets), solutions.status)
        # Each replicate is tested under its own labels, and reported under those of the truth.
        order = labels.nearest(solutions.theta, solutions.cov_factor, labels.theta_of(self.targets))
        covered = self._covered(problem, solutions, labels.reported(targets, np.argsort(order, axis=1)))
        covered = np.take_along_axis(covered, labels.positions(order), axis=1)
        return _Trials(labels.reported(solutions.estimates, order), covered, solutions.status)

    def _covered(self, problem: Problem, solutions: Solutions, targets: np.ndarray) -> np.ndarray:
        method = Method(self.method) if self.method != "calibrated" else method_of_batch(problem, solutions)
        names = problem.parameters.names
        targets = unwrapped(problem.model, list(names), targets, solutions.estimates)
        with np.errstate(all="ignore"):
            return covers(Theory(problem, solutions, method), targets, self.level)


@dataclass(frozen=True, eq=False, repr=False)
class Studied:
    """`table[measure]` and `table[measure + "_se"]` have shape (sample sizes, parameters).

    `draws` holds each size's estimates, (replicates with a maximum, parameters). Bias, `sd` and `rmse` are
    of the finite ones; `infinite` and `undetermined` count the others. `limiting` says that the fitted model
    differs from the truth, so that `targets` are the values to which its estimates tend.
    """

    description: str
    model: RegressionModel
    names: tuple[str, ...]
    sizes: tuple[int, ...]
    several: bool
    reps: int
    level: float
    method: str
    limiting: bool
    target_values: np.ndarray
    table: Mapping[str, np.ndarray]
    draws: tuple[np.ndarray, ...]
    counts_by_size: tuple[dict[str, int], ...]

    def _by_name(self, values: np.ndarray) -> Mapping[str, Numbers]:
        return ByName(dict(zip(self.names, values.T.copy() if self.several else values[0].tolist())))

    @property
    def n(self) -> int | np.ndarray:
        """The sample size, or the sizes."""
        return np.array(self.sizes) if self.several else self.sizes[0]

    @property
    def targets(self) -> Mapping[str, float]:
        """The true values, or for a wrong model those that its estimates tend to."""
        return ByName(dict(zip(self.names, self.target_values.tolist())))

    @property
    def bias(self) -> Mapping[str, Numbers]:
        """The mean of the estimates, less the target."""
        return self._by_name(self.table["bias"])

    @property
    def sd(self) -> Mapping[str, Numbers]:
        """The standard deviation of the estimates."""
        return self._by_name(self.table["sd"])

    @property
    def rmse(self) -> Mapping[str, Numbers]:
        """The root of the estimates' mean squared distance from the target."""
        return self._by_name(self.table["rmse"])

    @property
    def coverage(self) -> Mapping[str, Numbers]:
        """The share of the intervals that hold the target."""
        return self._by_name(self.table["coverage"])

    @property
    def mc_error(self) -> Mapping[str, Mapping[str, Numbers]]:
        """The Monte Carlo standard error of each measure: `mc_error["bias"][name]`."""
        return {measure: self._by_name(self.table[f"{measure}_se"]) for measure in MEASURES}

    @property
    def infinite(self) -> Mapping[str, Numbers]:
        """How many of the estimates ran to infinity."""
        return self._by_name(np.array([np.isinf(draws).sum(axis=0) for draws in self.draws]))

    @property
    def undetermined(self) -> Mapping[str, Numbers]:
        """How many replicates left each parameter open. They count in none of its measures."""
        return self._by_name(np.array([np.isnan(draws).sum(axis=0) for draws in self.draws]))

    @property
    def estimates(self) -> Mapping[str, np.ndarray | list[np.ndarray]]:
        """Each parameter's estimates; a list of arrays for several sample sizes."""
        columns = [[draws[:, i] for draws in self.draws] for i in range(len(self.names))]
        return ByName(
            {name: column if self.several else column[0] for name, column in zip(self.names, columns)}
        )

    @property
    def counts(self) -> dict[str, int] | list[dict[str, int]]:
        """How many replicates ended with each status; a list for several sample sizes."""
        return list(self.counts_by_size) if self.several else self.counts_by_size[0]


def sizes_of(n: int | Sequence[int] | None) -> list[int | None]:
    return list(n) if isinstance(n, Sequence) else [n]


def study(
    scenario: Scenario,
    n: int | Sequence[int] | None,
    reps: int,
    level: float,
    method: str,
    rng: Seed,
    executor: Executor | None,
) -> Studied:
    if method not in METHODS:
        raise unknown("interval method for a study", method, METHODS)
    if method == "profile" and (cause := scenario.model.why_no_likelihood):
        raise LikelyError(f"The fitted model has no profile intervals: {cause}.")
    sizes, model, generator = sizes_of(n), scenario.model, np.random.default_rng(rng)
    if not model.parameters.size:
        raise LikelyError("The fitted family has nothing to estimate: leave out the parameters to study.")
    if len(sizes) * reps * model.parameters.size > 100_000_000:
        raise LikelyError("A study keeps up to 100,000,000 estimates. Use fewer replicates or sample sizes.")
    designs: list[Rows] = [scenario.sampler(size)[1] for size in sizes]
    targets, limiting = scenario.targets()
    free = [i for i, name in enumerate(model.parameters.names) if name not in model.fixed]
    names = [model.parameters.names[i] for i in free]
    measures, draws, counts = [], [], []
    for size, design in zip(sizes, designs):
        trial = _Trial(scenario, size, targets, level, method)
        label = f"n = {design.length:,}"
        trials = _Trials.join(
            map_replicates(trial, reps, design.length, len(targets), generator, label, executor)
        )
        counts.append(status_counts(trials.status))
        trials = trials.take(trials.status < Status.unbounded)
        draws.append(unwrapped(model, names, trials.estimates[:, free], targets[free]))
        measures.append(_measures(draws[-1], trials.covered[:, free], targets[free]))
    overall = {name: total for name in Status.__members__ if (total := sum(c.get(name, 0) for c in counts))}
    warn_of(
        overall,
        "replicates",
        "Infinite estimates count in `coverage` but not in `bias`, `sd` or `rmse`; undetermined ones, and "
        "unbounded and failed fits, count in none.",
    )
    table = {key: np.array([found[key] for found in measures]) for key in measures[0]}
    lengths = tuple(design.length for design in designs)
    return Studied(
        description=scenario.description,
        model=model,
        names=tuple(names),
        sizes=lengths,
        several=not np.isscalar(n) and n is not None,
        reps=reps,
        level=level,
        method=method,
        limiting=limiting,
        target_values=targets[free],
        table=table,
        draws=tuple(draws),
        counts_by_size=tuple(counts),
    )


def _measures(estimates: np.ndarray, covered: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """Each with its Monte Carlo error. Those of `sd` and `rmse` are by the delta method."""
    with np.errstate(all="ignore"):
        errors, root = estimates - targets, np.sqrt(np.isfinite(estimates).sum(axis=0))
        sd, rmse = finite_sd(estimates), np.sqrt(finite_mean(errors**2))
        determined = ~np.isnan(errors)
        coverage = (covered & determined).sum(axis=0) / determined.sum(axis=0)
        return {
            "bias": finite_mean(errors),
            "bias_se": sd / root,
            "sd": sd,
            "sd_se": finite_sd((estimates - finite_mean(estimates)) ** 2) / root / (2 * sd),
            "rmse": rmse,
            "rmse_se": finite_sd(errors**2) / root / (2 * rmse),
            "coverage": coverage,
            "coverage_se": np.sqrt(coverage * (1 - coverage) / determined.sum(axis=0)),
        }
