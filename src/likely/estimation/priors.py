"""Priors as one more term of the objective."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from likely.errors import LikelyError, listed, unknown
from likely.estimation.jeffreys import Jeffreys
from likely.families import Dirichlet, Family, Gamma, Laplace, Normal, Uniform
from likely.families.foreign import as_distribution
from likely.families.links import Link
from likely.kernels import Kernel
from likely.models.protocols import Likelihood, Model
from likely.models.regression_model import RegressionModel
from likely.optimize import FULL, Evaluation, Objective, Request, pick
from likely.regression.coordinates import Coordinates, Restrictions
from likely.regression.parameters import Parameters, Reported, function_of_theta
from likely.regression.symbols import theta_entries
from likely.symbolic import Expr, as_expr, constant, differentiate, ops, symbol
from likely.symbolic.expr import Value


@dataclass
class _Alike:
    """One distribution on several entries of theta that have the same link."""

    kernel: Kernel
    indices: list[int] = field(default_factory=list)

    def add_to(self, terms: np.ndarray, points: np.ndarray) -> None:
        first, last = self.indices[0], self.indices[-1]
        entries = slice(first, last + 1) if self.indices == list(range(first, last + 1)) else self.indices
        x = points[:, entries]
        terms[:, :, entries] += self.kernel({"x": x}, x.shape)[0]


def _log_prior(distribution: Family, value: Expr) -> Expr:
    params = {p.name: constant(distribution.params[p.name]) for p in distribution.parameters}
    return as_expr(distribution.log_density(value, **params))


@functools.lru_cache(maxsize=256)
def _kernel(distribution: Family, link: Link) -> Kernel:
    """The log density, its slope and its curvature on the link scale."""
    value, params = link.inverse(symbol("x")), distribution.params
    outputs = [_log_prior(distribution, value)]
    if type(distribution) is Gamma and params["shape"] < 1e3:
        # The form that holds for any shape takes several times as long as a small fit's whole pass.
        shape, rate = params["shape"], params["shape"] / params["mean"]
        level = shape * math.log(rate) - math.lgamma(shape)
        outputs = [as_expr(level + (shape - 1) * ops.log(value) - rate * value)]
    for _ in range(2):
        outputs += differentiate(outputs[-1:], "x")
    return Kernel(outputs, [])


class Prior:
    """The log prior density of the reported parameters, with no Jacobian.

    A Laplace prior on a coefficient is left to the optimiser, as `kink_rate` and `kink_at`, so that it
    gives exact zeros. `ranges` are the supports that are narrower than a parameter's own range.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.jeffreys = self._normal = False
        self.distributions: dict[str, Family] = {}  # by reported name; a Dirichlet, by each of its shares
        self.covers = np.zeros(parameters.size, bool)
        self.kink_at, self.kink_rate = np.zeros((2, parameters.size))
        # Normal priors on plain entries, which are most priors, need no kernel.
        self.centre, self.precision, self._constants = np.zeros((3, parameters.size))
        self.ranges: list[tuple[Reported, float, float]] = []
        self._alike: dict[tuple[Family, str], _Alike] = {}
        self._joint: list[Expr] = []

    @classmethod
    def of(cls, priors: Mapping[str, object] | str | None, model: Model) -> Prior | None:
        parameters = model.parameters
        if priors is None or (isinstance(priors, Mapping) and not priors):
            return None
        prior = cls(parameters)
        if isinstance(priors, str) and priors.lower() == "jeffreys":
            prior.jeffreys = True
            return prior
        if not isinstance(priors, Mapping):
            raise LikelyError(
                '`priors` is a mapping such as {"shape": lk.Gamma(mean=2, shape=4)}, or "jeffreys".'
            )
        # A prior under a parameter's own name overrides one for all slopes, or for all of a vector.
        named = [parameters.named(key).name for key in priors if key in parameters.positions]
        if twice := {name for name in named if named.count(name) > 1}:
            raise LikelyError(f"{listed(twice)} has two priors, under its short and its long name.")
        for key, given in priors.items():
            if key in parameters.positions:
                targets = [parameters.named(key)]
            else:
                targets = [p for p in _group(key, model) if p.name not in named]
            for some in _by_simplex(targets) if targets else ():
                prior._add(some, as_distribution(given, f"The prior of `{key}`"))
        return prior

    def _add(self, targets: list[Reported], distribution: Family) -> None:
        names = [target.name for target in targets]
        self.distributions |= dict.fromkeys(names, distribution)
        if isinstance(distribution, Dirichlet):
            return self._add_dirichlet(targets, distribution)
        if distribution.support.discrete or distribution.support.atom or distribution.response != "number":
            raise LikelyError(
                f"The prior of {listed(names)} must be a continuous distribution of one number."
            )
        if len(targets) > 1 and targets[0].column is None and _are_shares(targets):
            raise LikelyError(f"{listed(names)} sum to 1, so their prior is an lk.Dirichlet.")
        kind, params = type(distribution), distribution.params
        low, high = support_of(distribution)
        if kind is not Uniform:
            # Rounding on the way through a link must not take an end outside the support.
            low, high = (end + 1e-14 * side * min(abs(end), 1e300) for end, side in ((low, 1), (high, -1)))
        for target in targets:
            index, plain = target.index, target.link.name == "identity"
            if low > target.lower or high + 2e-14 * abs(high) < target.upper:
                self.ranges.append((self.parameters.direct(target.name, "a prior's support"), low, high))
            if index is None:
                self._add_joint(_log_prior(distribution, target.response_scale))
                continue
            self.covers[index] = True
            if kind is Uniform:
                self._constants[index] -= math.log(high - low)
            elif kind is Normal and plain:
                self._normal = True
                self.centre[index], self.precision[index] = params["mu"], params["sigma"] ** -2
                self._constants[index] = -math.log(params["sigma"] * math.sqrt(2 * math.pi))
            elif kind is Laplace and plain:
                self.kink_at[index], self.kink_rate[index] = params["mu"], 1 / params["scale"]
                self._constants[index] = -math.log(2 * params["scale"])
            else:
                alike = _Alike(_kernel(distribution, target.link))
                self._alike.setdefault((distribution, target.link.name), alike).indices.append(index)

    def _add_dirichlet(self, targets: list[Reported], distribution: Dirichlet) -> None:
        alpha, names = distribution.concentration, listed(target.name for target in targets)
        if len(targets) < 2 or not _are_shares(targets):
            raise LikelyError(f"A Dirichlet prior is for all of a set of shares that sum to 1, not {names}.")
        if alpha.shape != (len(targets),):
            raise LikelyError(
                f"The Dirichlet prior has {alpha.size} components, for the {len(targets)} shares {names}. "
                "If a level does not occur in the data, declare it: pd.Categorical(values, categories=[...])."
            )
        scale = math.lgamma(alpha.sum()) - sum(map(math.lgamma, alpha))
        terms = ((a - 1) * ops.log(target.response_scale) for a, target in zip(alpha.tolist(), targets))
        density = sum(terms, scale)
        if alpha.min() < 1:
            # It rises without end as a share vanishes: stop a search before its steps overflow.
            density = ops.where(
                sum(ops.log(target.response_scale) for target in targets) < -700, -math.inf, density
            )
        self._add_joint(density)
        for target in targets:
            self.covers[theta_entries(target.response_scale)] = True

    def _add_joint(self, log_density: Value) -> None:
        self._joint.append(as_expr(log_density))

    def added_to(self, restrictions: Restrictions) -> Restrictions:
        restrictions = replace(restrictions, covered=self.covers[None])
        if not self.kink_rate.any():
            return restrictions
        return replace(restrictions, kink_at=self.kink_at[None], kink_rate=self.kink_rate[None])

    def objective(self, model: Model, likelihood: Likelihood) -> Objective:
        """The prior in the likelihood's coordinates."""
        if self.jeffreys:
            return Jeffreys(model, likelihood)
        is_fixed = likelihood.coordinates.is_fixed
        return _Terms(self, likelihood.coordinates, is_fixed if is_fixed.any() else None)

    def terms(self, theta: np.ndarray) -> np.ndarray:
        """Each entry's own log prior, its slope and its curvature: (3, batch, size)."""
        terms = np.zeros((3, *theta.shape))
        terms[0] = self._constants
        if self._normal:
            gap = theta - self.centre
            terms[2] = -self.precision
            terms[0] += 0.5 * gap * np.multiply(gap, terms[2], out=terms[1])
        for alike in self._alike.values():
            alike.add_to(terms, theta)
        return terms


@dataclass(frozen=True)
class _Terms:
    """A prior as an `Objective`. What `is_fixed`, or left out of a model, has no prior."""

    prior: Prior
    coordinates: Coordinates
    is_fixed: np.ndarray | None

    kinked = False

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        coordinates, (count, size) = self.coordinates, points.shape
        theta = coordinates.theta(points, members)
        terms = self.prior.terms(theta)
        if self.is_fixed is not None:
            terms = np.where(pick(self.is_fixed, members), 0.0, terms)
        value, gradient, hessian = terms[0].sum(axis=1), terms[1], None
        if request.order == 2:
            hessian = np.zeros((count, size, size))
            hessian.reshape(count, -1)[:, :: size + 1] = terms[2]
        for expression in self.prior._joint:
            joint = function_of_theta(expression)(theta, request.order)
            value, gradient = value + joint.value, gradient + joint.gradient
            hessian = None if hessian is None else hessian + joint.hessian
        basis = None if coordinates.basis is None else pick(coordinates.basis, members)
        if basis is not None:
            gradient = (gradient[:, None, :] @ basis)[:, 0]
        if hessian is None:
            return Evaluation(value, gradient, np.broadcast_to(0.0, (count, size, size)))
        return Evaluation(value, gradient, hessian if basis is None else basis.mT @ hessian @ basis)


@functools.lru_cache(maxsize=256)
def support_of(distribution: Family) -> tuple[float, float]:
    low, high = distribution.interval(1.0)
    return float(low), float(high)


def _are_shares(targets: list[Reported]) -> bool:
    """Shares that sum to 1 have fewer entries of theta behind them than their number."""
    return len({name for target in targets for name in target.response_scale.symbols}) == len(targets) - 1


def _by_simplex(targets: list[Reported]) -> list[list[Reported]]:
    """A table such as `transition`, row by row if each row's shares sum to 1."""
    rows: dict[str, list[Reported]] = {}
    for target in targets:
        rows.setdefault(target.name.partition(",")[0], []).append(target)
    several = len(rows) > 1 and all(len(row) > 1 and _are_shares(row) for row in rows.values())
    return list(rows.values()) if several else [targets]


def _group(key: str, model: Model) -> list[Reported]:
    """What "slopes", or the name of a vector such as "p" for `p[a]` and `p[b]`, stands for."""
    reported = model.parameters.reported
    if key == "slopes":
        if slopes := [p for p in reported if p.is_slope]:
            return slopes
        raise LikelyError("There is a prior on `slopes`, but the model has no terms besides intercepts.")
    beginnings = (f"{key}[", f"{key.removesuffix(']')},")  # the second is of one row of a table
    if members := [p for p in reported if p.name.startswith(beginnings) and p.owner is None]:
        return members
    if levels := [p for p in reported if p.column is not None and p.name.startswith(f"{key}[T.")]:
        return levels
    error = unknown("free parameter, for a prior,", key, model.parameters.names)
    if any(p.owner == key for p in reported):
        raise error.advising(f"`{key}` has terms, so its coefficients take the priors.")
    if isinstance(model, RegressionModel) and key in model.family.params:
        raise error.advising(f"`{key}` is fixed or computed, so it takes none.")
    raise error
