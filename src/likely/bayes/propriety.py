"""Refusing posteriors that do not integrate. Only parameters with flat priors can make one so."""

from __future__ import annotations

import math
from typing import NoReturn

import numpy as np

from likely.bayes.density import Density
from likely.bayes.proposal import Proposal, covariance_factor
from likely.errors import LikelyError, listed
from likely.estimation.problem import Problem
from likely.estimation.solutions import ParameterStatus, Solutions, Status
from likely.models.regression_model import RegressionModel
from likely.optimize import maximise
from likely.regression.parameters import Reported

# Two distances on a log scale. A proper posterior has less mass per unit at the second than at the first.
_ALONE = np.array([25.0, 50.0])
# Beyond this many observations more than parameters, the others cannot make up for what one loses far out.
_FEW = 30


def _refuse(parameters: list[Reported], cause: str) -> NoReturn:
    first = parameters[0]
    example = "lk.Gamma(mean=..., shape=2)" if first.lower == 0 else "lk.Normal(mu=0, sigma=2.5)"
    key = "slopes" if first.is_slope else first.name
    raise LikelyError(
        f"The posterior is improper: {cause}, and a flat prior on {listed(p.name for p in parameters)} "
        f"leaves infinite mass there. Fit again with a proper prior, such as "
        f"priors={{{key!r}: {example}}}."
    )


def flat_parameters(problem: Problem) -> list[Reported]:
    """The free parameters that have no prior and can go to infinity."""
    prior, coordinates = problem.prior, problem.coordinates
    lower, upper = (end[0] for end in problem.space.box())
    flat = []
    for parameter in problem.parameters.reported:
        index = parameter.index
        if index is None or (prior is not None and (prior.jeffreys or prior.covers[index])):
            continue
        ends = parameter.link.inverse(np.array([lower[index], upper[index]]))
        fixed = coordinates.is_fixed[0, index] and not coordinates.aliased[0, index]
        if (not fixed and np.isinf(ends).any()) or coordinates.aliased[0, index]:
            flat.append(parameter)
    return flat


def check_fit(problem: Problem, solutions: Solutions) -> None:
    """What the fit's own diagnosis, and the limits that its family declares, already show."""
    flat, parameters = flat_parameters(problem), problem.parameters

    def troubled(*kinds: ParameterStatus) -> list[Reported]:
        return [p for p in flat if solutions.parameter_status[0, parameters.position(p.name)] in kinds]

    if problem.coordinates.aliased.any():
        aliased = [
            p for p in parameters.reported if p.index is not None and problem.coordinates.aliased[0, p.index]
        ]
        _refuse(aliased, "some columns are determined by others, so the likelihood is level in one direction")
    if running := [
        p for p in troubled(ParameterStatus.RUNS_UP, ParameterStatus.RUNS_DOWN) if p.column is not None
    ]:
        running.sort(key=lambda p: not p.is_slope)
        _refuse(
            running, "the data are separated, so the likelihood keeps rising towards infinite coefficients"
        )
    if solutions.status[0] == Status.unidentified and (null_directions := troubled(ParameterStatus.LOOSE)):
        moving = np.count_nonzero(solutions.parameter_status[0] == ParameterStatus.LOOSE)
        if len(null_directions) == moving:
            _refuse(null_directions, "the likelihood is level in one direction")
    model = problem.model
    all_flat = problem.prior is None and not model.specification.bounds
    if isinstance(model, RegressionModel):
        all_flat &= all(p.required for p in model.family.parameters if p.name in model.fixed)
    lower, upper = (end[0] for end in problem.space.box())
    for limit in model.limits:
        for parameter in flat:
            if parameter.name == limit.parameter and math.isinf(limit.value):
                open_ = np.isinf((upper if limit.value > 0 else lower)[parameter.index])
                # A location reaches its limit only if other parameters go with it.
                if open_ and (parameter.link.unitless or all_flat):
                    cause = f"as `{parameter.name}` goes to {limit.value:g} the model becomes {limit.becomes}"
                    _refuse([parameter], f"{cause}, whose likelihood is not zero")


def check_tails(density: Density, proposal: Proposal) -> None:
    """Look far out along each flat parameter, for mass that does not thin out."""
    problem, best = density.problem, proposal.shares.argmax()
    mode, root = proposal.centres[best], proposal.roots[best]
    flat, member = flat_parameters(problem), np.zeros(1, int)
    if not flat:
        return
    positions = np.searchsorted(density.free, [p.index or 0 for p in flat])
    steps, gains = [], []
    for parameter, j in zip(flat, positions):
        direction = np.eye(len(mode))[j]
        if parameter.column is not None and not density.opened[j]:
            moved = problem.coordinates.origin + np.eye(problem.parameters.size)[parameter.index or 0]
            direction = problem.coordinates.locate(moved, member)[0, density.free]
            direction = direction / np.linalg.norm(direction)
        logarithmic = density.logarithmic[j]
        # A coefficient's rows can each move little, so it goes further than a parameter on a log scale.
        far = _ALONE if logarithmic else np.linalg.norm(root[j]) * np.exp(_ALONE / 2)
        steps.append(np.outer([-1, 1], far)[:, :, None] * direction)
        gains.append(np.zeros(2) if logarithmic else _ALONE / 2)
    mass = density.log(mode + np.reshape(steps, (-1, len(mode)))).reshape(-1, 2, 2) + np.array(gains)[:, None]
    if (level := (mass[..., 1] > mass[..., 0] - 1e-3) & (mass[..., 0] > -np.inf)).any():
        culprits = [parameter for parameter, sides in zip(flat, level) if sides.any()]
        _refuse(culprits, "the likelihood does not fall to zero, or not fast enough, far from its maximum")

    scales = [(p, j) for p, j in zip(flat, positions) if density.logarithmic[j] and p.column is None]
    counted = isinstance(problem.model, RegressionModel)  # a function's observations may be nominal
    few = problem.space.observations[0] < len(mode) + _FEW and (counted or len(mode) <= 4)
    for parameter, j in scales:
        if (few or parameter.name in problem.model.ties) and _marginal_stays(density, mode, j):
            _refuse(
                [parameter],
                f"the data are too few for the likelihood to fall off as `{parameter.name}` grows",
            )


def _marginal_stays(density: Density, mode: np.ndarray, j: int) -> bool:
    """Whether coordinate j keeps its mass far out once the others are integrated out, by Laplace's method."""
    is_fixed, point, mass = np.arange(len(mode)) == j, mode[None], []
    side = -1.0 if density.upper_bounded[j] else 1.0
    space = density.space
    # An integral over random effects loses its digits sooner than a plain density.
    stride = 1.25 if density.problem.model.ties else 3.0
    for distance in stride * np.arange(1, 9):
        start = np.where(is_fixed, mode[j] + side * distance, point)
        ended = maximise(density, start, np.zeros(1, int), space.fixing(is_fixed[None], start), 1e-2, 40)
        if not ended.settled[0]:
            return False
        point = ended.point
        root = covariance_factor(ended.hessian[0][~is_fixed][:, ~is_fixed], ended.scale[0, ~is_fixed])
        mass.append(ended.value[0] + np.linalg.slogdet(root).logabsdet)
    return bool(mass[7] > mass[3] - 0.5)
