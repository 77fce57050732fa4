"""Second-order corrections of the likelihood ratio: Barndorff-Nielsen's r* and Skovgaard's w*."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likely.inference.constrained import Constraint, ProfilePoints, step_towards, tangents, tops
from likely.inference.profile_ends import Foreseen
from likely.inference.tangent_model import TangentModel, completed
from likely.optimize import Outcome, apply, pick

# r* is worked out this many standard errors either side of the estimate, near the ends of most intervals.
_PROBE = 2.0
# With signed roots outside this range there, the profile is nothing like a parabola, and r* is no guide.
_LEAST_ROOT, _MOST_ROOT = 0.2, 8.0
# Nor is it if it would stretch the signed root by a factor outside this range.
_LEAST_STRETCH, _MOST_STRETCH = 0.2, 1.8
# A slope above this, in standard errors, shows that a bound or an edge holds the constrained maximum.
_STATIONARY = 0.02
# An end is foreseen up to this far beyond a probe's root, and is not sought if that is right to about this
# many standard errors.
_BEYOND, _FORESEEN = 1.0, 2e-4


@dataclass(frozen=True)
class Correction:
    """r* = shift + stretch * r for each target, where r is above 0 at values above the estimate.

    r* is linear in r to its own order of accuracy. The line through two `probes`, (targets, 2) but flat, has
    none of its trouble at r = 0, and serves every level and every p-value alike. Where none is `formed`, r*
    is r.
    """

    shift: np.ndarray
    stretch: np.ndarray
    formed: np.ndarray
    probes: ProfilePoints

    def foresee(self, constraint: Constraint, goals: np.ndarray) -> Foreseen:
        """Where the plain signed root is at its `goals`, (targets, 2), from the probes and the maximum.

        The value is a polynomial in the root, through those three points with their slopes. What its highest
        terms add is far more than its error.
        """
        surface, targets = constraint.surface, np.arange(len(self.formed))
        errors = np.linalg.norm(constraint.gradient @ surface.of("point_factor", targets), axis=2)
        fall = surface.of("value", targets)[:, None] - self.probes.value.reshape(-1, 2)
        roots = np.where(self.formed[:, None], np.sqrt(2 * fall), 1.0) * [-1, 1]
        moves = (self.probes.at.reshape(-1, 2) - constraint.centre) / errors
        slopes = -roots / self.probes.slope.reshape(-1, 2) / errors
        powers = np.arange(2, 6)
        terms = np.concatenate(
            [roots[..., None] ** powers, powers * roots[..., None] ** (powers - 1)], axis=1
        )
        weights = np.linalg.solve(terms, np.nan_to_num(np.c_[moves - roots, slopes - 1])[..., None])
        move = goals + (goals[..., None] ** powers @ weights)[..., 0]
        gaps = np.abs(goals[..., None] - roots[:, None])
        last = np.abs(weights[:, -2:, 0]) @ [[0.3], [1.0]] * goals**2 * gaps.prod(axis=2) * gaps.min(axis=2)
        within = (goals > roots[:, :1] - _BEYOND) & (goals < roots[:, 1:] + _BEYOND) & (move * goals > 0)
        distances = np.where(self.formed[:, None] & within, np.abs(move) * errors, np.nan)
        return Foreseen(distances, last < _FORESEEN, self.probes)


def correction_of(constraint: Constraint, tangent_model: TangentModel, wanted: np.ndarray) -> Correction:
    surface, count = constraint.surface, len(constraint.centre)
    targets, sides = np.arange(count).repeat(2), np.tile([-1.0, 1.0], count)
    factor = surface.of("point_factor", targets)
    errors = np.linalg.norm(constraint.gradient[targets] @ factor, axis=2)
    at = np.nan_to_num(constraint.centre[targets] + _PROBE * sides[:, None] * errors)
    probes = step_towards(constraint, targets, tops(constraint, targets), at, tangents(constraint, targets))
    roots = sides * np.sqrt(2 * (surface.of("value", targets) - probes.value))
    corrected = roots + np.log(_departures(constraint, targets, probes, tangent_model) / roots) / roots
    usable = (probes.outcome == Outcome.PEAK) & (np.abs(roots) > _LEAST_ROOT) & (np.abs(roots) < _MOST_ROOT)
    stretch = (corrected[1::2] - corrected[::2]) / (roots[1::2] - roots[::2])
    formed = wanted & usable[::2] & usable[1::2] & (stretch > _LEAST_STRETCH) & (stretch < _MOST_STRETCH)
    shift = corrected[::2] - stretch * roots[::2]
    return Correction(np.where(formed, shift, 0.0), np.where(formed, stretch, 1.0), formed, probes)


@dataclass(frozen=True)
class _Restricted:
    """Constrained maxima, along the columns of the fit's own factor.

    The columns of `normals` are orthonormal, and lead out of the constraint. `information` is that within it,
    and 1 across it; NaN if the point is not stationary.
    """

    score: np.ndarray
    normals: np.ndarray
    information: np.ndarray

    @classmethod
    def of(cls, constraint: Constraint, targets: np.ndarray, found: ProfilePoints) -> _Restricted:
        surface = constraint.surface
        factor = surface.of("point_factor", targets)
        likelihood = surface.objective(found.point, surface.of("members", targets)).through(factor)
        gradients, bend = constraint.derivatives(found, targets)
        normals = np.linalg.qr(np.nan_to_num(gradients @ factor).mT)[0]
        across = normals @ normals.mT
        within = np.eye(factor.shape[2]) - across
        lagrangian = completed(factor.mT @ bend @ factor - likelihood.hessian, factor)
        stationary = np.linalg.norm(apply(within, likelihood.gradient), axis=1) < _STATIONARY
        information = np.where(stationary[:, None, None], within @ lagrangian @ within + across, np.nan)
        return cls(likelihood.gradient, normals, information)


def _log_determinants(matrices: np.ndarray) -> np.ndarray:
    sign, size = np.linalg.slogdet(matrices)
    return np.where(sign > 0, size, np.nan)


def _inverses(matrices: np.ndarray) -> np.ndarray:
    """NaN for those that have no positive determinant."""
    regular = np.isfinite(_log_determinants(matrices))[:, None, None]
    return np.where(regular, np.linalg.inv(np.where(regular, matrices, np.eye(matrices.shape[1]))), np.nan)


def _at_both(
    constraint: Constraint, targets: np.ndarray, found: ProfilePoints, tangent_model: TangentModel
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rise of phi from the fit to the constrained maxima, its slopes at the fit, and its slopes there."""
    surface, count = constraint.surface, len(found.point)
    phi, slopes = tangent_model(
        np.r_[found.point, surface.point], np.r_[surface.of("members", targets), surface.members]
    )
    return phi[:count] - pick(phi[count:], targets), pick(slopes[count:], targets), slopes[:count]


def _departures(
    constraint: Constraint, targets: np.ndarray, probes: ProfilePoints, tangent_model: TangentModel
) -> np.ndarray:
    """Wald's statistic on the scale of phi, allowing for the other parameters: the q of r* = r + log(q / r) /
    r."""
    restricted = _Restricted.of(constraint, targets, probes)
    rise, at_fit, there = _at_both(constraint, targets, probes, tangent_model)
    normal = restricted.normals[:, :, 0]
    # The profile falls away from the fit, so the score points back to it.
    outward = -np.sign(np.vecdot(normal, restricted.score))
    distance = outward * np.vecdot(normal, apply(_inverses(there), rise))
    nuisance = (
        _log_determinants(there) - _log_determinants(at_fit) - _log_determinants(restricted.information) / 2
    )
    return np.sign(probes.at - constraint.centre[targets])[:, 0] * distance * np.exp(nuisance)


def skovgaard_shifts(
    constraint: Constraint, found: ProfilePoints, at_fit: TangentModel, at_null: TangentModel
) -> np.ndarray:
    """What to add to the root of each statistic w to make that of w* (Skovgaard 2001). NaN where none is
    formed."""
    surface, targets, df = constraint.surface, np.arange(len(found.point)), found.at.shape[1]
    statistic = 2 * (surface.of("value", targets) - found.value)
    restricted = _Restricted.of(constraint, targets, found)
    rise, expected, covariance = _at_both(constraint, targets, found, at_fit)
    expected_at_null = at_null(found.point, surface.of("members", targets))[1]
    inverse, score = _inverses(covariance), restricted.score
    # The observed information that the data would have had, if their maximum had been the null point.
    nominal = expected_at_null @ inverse @ _inverses(expected) @ covariance
    across = restricted.normals @ restricted.normals.mT
    within = np.eye(across.shape[1]) - across
    log_gamma = (
        (_log_determinants(expected_at_null) + _log_determinants(expected)) / 2
        - _log_determinants(covariance)
        + (_log_determinants(restricted.information) - _log_determinants(within @ nominal @ within + across))
        / 2
        + df / 2 * np.log(np.vecdot(score, apply(_inverses(nominal), score)))
        - (df / 2 - 1) * np.log(statistic)
        - np.log(-np.vecdot(score, apply(inverse, rise)))
    )
    return -log_gamma / np.sqrt(statistic)
