"""Maximising a posed model: one path for a single fit and for a batch of thousands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likely.estimation.modes import find_mode
from likely.estimation.problem import Problem
from likely.estimation.range_ends import with_ends_tried
from likely.estimation.residual_df import with_residual_df
from likely.estimation.satterthwaite import with_errors_given_variances
from likely.estimation.solutions import Solutions, Status
from likely.estimation.subsamples import shows_the_same_peak, warm_starts
from likely.optimize import VALUE
from likely.regression.starts import StartingPoint

# Each can find one missing component of a mixture.
_REARRANGEMENTS = 4


def estimate(problem: Problem, near: np.ndarray | None = None) -> Solutions:
    """`near` is a theta close to every set's maximum, such as the fit that replicates come from."""
    with np.errstate(all="ignore"):
        solutions = _maximum(problem, near)
        if (restricted := restricted_problem(problem)) is not None:
            return _by_reml(solutions, with_errors_given_variances(restricted, _maximum(restricted, near)))
        if has_t_statistics_of_groups(problem):
            return with_errors_given_variances(problem, solutions)
        return with_residual_df(problem, solutions)


def has_t_statistics_of_groups(problem: Problem) -> bool:
    linear = problem.likelihood.mean_coordinates is not None and problem.model.has_t_statistics
    return linear and problem.prior is None and problem.likelihood.restricted() is not None


def restricted_problem(problem: Problem) -> Problem | None:
    """REML's, where that is what estimates the variances of groups."""
    if problem.model.specification.reml is False or not has_t_statistics_of_groups(problem):
        return None
    restricted = problem.likelihood.restricted()
    return restricted and problem.on(restricted)


def restricted_maximum(problem: Problem, solutions: Solutions) -> tuple[Problem, Solutions]:
    """What the reported variances are the maximum of, and that maximum."""
    if (restricted := restricted_problem(problem)) is None:
        return problem, solutions
    with np.errstate(all="ignore"):
        return restricted, _maximum(restricted, None)


def _by_reml(whole: Solutions, restricted: Solutions) -> Solutions:
    """What is reported is REML's. The maximum itself stays that of the likelihood, which must have one."""
    kept = ("point", "scale", "point_factor", "value", "loglik", "k", "ml_theta", "ml_cov_factor")
    found = replace(
        restricted, restricted_loglik=restricted.loglik, **{name: getattr(whole, name) for name in kept}
    )
    if (lost := ~whole.usable).any():
        found.put(lost, replace(whole, variance_slopes=found.variance_slopes).take(lost))
    return found


def _maximum(problem: Problem, near: np.ndarray | None) -> Solutions:
    if near is None and (exact := problem.likelihood.exact()) is not None:
        return find_mode(replace(problem, log_likelihood=exact), problem.likelihood.starts(exact))
    solutions = with_ends_tried(problem, _from_subsamples(problem, near))
    solutions.k += problem.likelihood.absorbed
    return solutions


def estimate_from(problem: Problem, close: np.ndarray) -> Solutions:
    """`close` is nearer to each set's maximum than that of any subsample is."""
    with np.errstate(all="ignore"):
        samples = problem.likelihood.subsamples()
        if samples and len(starts := _starts(problem.on(samples[0]), close)) == 1:
            found = find_mode(problem, [StartingPoint(_located(problem, close), origin=starts[0].cold)])
            if (found.status == Status.converged).all():
                return with_residual_df(problem, with_ends_tried(problem, found))
    return estimate(problem, close)


def _located(problem: Problem, theta: np.ndarray) -> np.ndarray:
    whole = np.broadcast_to(theta, (problem.sets, theta.shape[-1]))
    return problem.space.clip(problem.coordinates.locate(whole, np.arange(problem.sets)))


def _starts(problem: Problem, near: np.ndarray | None) -> Sequence[StartingPoint]:
    starts = problem.likelihood.starts(problem.objective, warm=near is not None)
    return (
        starts
        if near is None or problem.likelihood.has_own_search
        else _with_warm_start(problem, starts, near)
    )


def _from_subsamples(problem: Problem, near: np.ndarray | None) -> Solutions:
    """Start from the maxima of subsamples. Unless that ends on a clear peak, begin again on more rows."""
    samples, solutions = [problem.on(part) for part in problem.likelihood.subsamples()], None
    doubtful = np.ones(problem.sets, bool)
    while doubtful.any():
        starts = _starts(samples[0] if samples else problem, near)
        found = find_mode(problem, warm_starts(problem, starts, samples))
        _try_further_starts(problem, samples, found)
        if samples and not np.all(samples[0].likelihood.resolves(found.point)):
            _try_further_starts(problem, [], found)
        found.several[:] = len(starts) > 1
        if solutions is None:
            solutions = found
        else:
            redone = doubtful & (found.usable | ~solutions.usable)
            solutions.put(redone, found.take(redone))
        if not samples:
            break
        doubtful &= ~_stands(problem, samples[0], found)
        # A larger subsample may resolve a peak, but only all rows can vouch for anything else.
        samples = samples[1:] if (found.status[doubtful] == Status.converged).all() else []
    assert solutions is not None
    return solutions


def _try_further_starts(problem: Problem, samples: list[Problem], solutions: Solutions) -> None:
    for _ in range(_REARRANGEMENTS):
        if not (starts := (samples[0] if samples else problem).likelihood.starts_beyond(solutions.point)):
            return
        # Beside the maximum so far, a subsample shows which of them are worth a search on all rows.
        found = find_mode(problem, warm_starts(problem, [StartingPoint(solutions.point), *starts], samples))
        if not (better := found.is_above(solutions) & solutions.usable).any():
            return
        solutions.put(better, found.take(better))


def _stands(problem: Problem, sample: Problem, found: Solutions) -> np.ndarray:
    """Whether a search from the subsample's maxima is as good as one on all rows."""
    if found.several[0]:
        return shows_the_same_peak(sample, found)
    # With one predictor and one start there is no other way to go, so any verdict stands.
    return found.usable if len(problem.model.predictors) == 1 else found.status == Status.converged


def _with_warm_start(
    problem: Problem, starts: Sequence[StartingPoint], near: np.ndarray
) -> list[StartingPoint]:
    sets, warm, cold = np.arange(problem.sets), _located(problem, near), starts[0].cold
    if len(starts) > 1:
        return [StartingPoint(warm, origin=cold), *starts]
    warm_value, cold_value = (problem.objective(points, sets, VALUE).value for points in (warm, cold))
    return [StartingPoint(np.where((warm_value > cold_value)[:, None], warm, cold), origin=cold)]
