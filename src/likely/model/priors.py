"""Priors as one more term of the objective."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import LikelyError, listed, unknown
from ..families import Dirichlet, Family, Laplace
from ..families.foreign import as_distribution
from ..families.links import Link
from ..optimize import FULL, Evaluation, Objective, Request
from ..symbolic import as_expr, constant, ops, symbol
from .density import row_kernel
from .parameters import Parameters, Reported, ThetaFunction, function_of_theta

if TYPE_CHECKING:
    from .problem import Problem


@dataclass(frozen=True)
class _Alike:
    """One distribution on several entries of theta that have the same link."""

    indices: list[int]
    distribution: Family
    link: Link

    def add_to(self, total: Evaluation, points: np.ndarray) -> None:
        kernel = row_kernel(
            _log_prior(self.distribution, self.link.inverse(symbol("x"))), ("x",), None, 2, False
        )
        found = dict(
            zip(
                kernel.kept,
                kernel.kernel({"x": points[:, self.indices]}, (len(points), len(self.indices)))[0],
            )
        )
        total.value[:] += found[()].sum(axis=1)
        total.gradient[:, self.indices] += found[(0,)]
        total.hessian[:, self.indices, self.indices] += found.get((0, 0), 0.0)


def _log_prior(distribution: Family, value: Any) -> Any:
    params = {name: constant(number) for name, number in distribution.params.items()}
    return as_expr(distribution.log_density(value, **params))


class Prior:
    """The log prior density of the reported parameters, as an `Objective` in theta, with no Jacobian.

    A Laplace prior on a coefficient is left to the optimiser, as `kink_rate` and `kink_at`, so that it
    gives exact zeros. `ranges` are the supports that are narrower than a parameter's own range.
    """

    kinked = False

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.jeffreys = False
        self.distributions: dict[str, Family] = {}  # by reported name; a Dirichlet, by each of its shares
        self.covers = np.zeros(parameters.size, bool)
        self.kink_at, self.kink_rate = np.zeros((2, parameters.size))
        self.ranges: list[tuple[Reported, float, float]] = []
        self._constant = 0.0
        self._alike: dict[tuple[int, str], _Alike] = {}
        self._joint: list[Any] = []

    @classmethod
    def of(
        cls, priors: Mapping[str, Any] | str | None, parameters: Parameters, family: Family | None
    ) -> Prior | None:
        if not priors:
            return None
        prior = cls(parameters)
        if isinstance(priors, str) and priors.lower() == "jeffreys":
            prior.jeffreys = True
            return prior
        if not isinstance(priors, Mapping):
            raise LikelyError(
                '`priors` is a mapping such as {"shape": lk.Gamma(mean=2, shape=4)}, or "jeffreys".'
            )
        # A prior under a coefficient's own name overrides the one for all slopes.
        named = {parameters.named(key).name for key in priors if key in parameters.positions}
        for key, given in priors.items():
            distribution = as_distribution(given, f"The prior of `{key}`")
            if key in parameters.positions:
                prior._add([parameters.named(key)], distribution)
            elif key == "slopes":
                if not (slopes := [p for p in parameters.reported if p.is_slope]):
                    raise LikelyError(
                        "There is a prior on `slopes`, but the model has no terms besides intercepts."
                    )
                prior._add([p for p in slopes if p.name not in named], distribution)
            elif members := [
                p for p in parameters.reported if p.name.startswith(f"{key}[") and p.column is None
            ]:
                prior._add([p for p in members if p.name not in named], distribution)
            else:
                fixed = family is not None and key in family.params
                hint = f" `{key}` is fixed or computed, so it takes none." if fixed else ""
                raise LikelyError(f"{unknown('free parameter, for a prior,', key, parameters.names)}{hint}")
        return prior

    def _add(self, targets: list[Reported], distribution: Family) -> None:
        names = [target.name for target in targets]
        self.distributions |= dict.fromkeys(names, distribution)
        if isinstance(distribution, Dirichlet):
            return self._add_dirichlet(targets, distribution)
        if distribution.support.discrete or distribution.response not in ("number", "binary"):
            raise LikelyError(
                f"The prior of {listed(names)} must be a continuous distribution of one number."
            )
        low, high = (float(end) for end in distribution.interval(1.0))
        for target in targets:
            if low > target.lower or high < target.upper:
                self.ranges.append((self.parameters.direct(target.name, "a prior's support"), low, high))
            if target.index is None:
                self._add_joint(_log_prior(distribution, target.natural))
                continue
            self.covers[target.index] = True
            if type(distribution) is Laplace and target.link.name == "identity":
                self.kink_at[target.index] = distribution.params["mu"]
                self.kink_rate[target.index] = 1 / distribution.params["scale"]
                self._constant -= math.log(2 * distribution.params["scale"])
            else:
                key = (id(distribution), target.link.name)
                self._alike.setdefault(key, _Alike([], distribution, target.link)).indices.append(
                    target.index
                )

    def _add_dirichlet(self, targets: list[Reported], distribution: Dirichlet) -> None:
        alpha = distribution.concentration
        if len(alpha) != len(targets) or any(target.upper != 1 for target in targets):
            raise LikelyError(
                f"This Dirichlet prior has {len(alpha)} components, for {listed(t.name for t in targets)}. It needs "
                "one for each level that the data have, and suits only shares that sum to 1."
            )
        self._constant += math.lgamma(alpha.sum()) - sum(map(math.lgamma, alpha))
        self._add_joint(sum((a - 1) * ops.log(target.natural) for a, target in zip(alpha.tolist(), targets)))

    def _add_joint(self, log_density: Any) -> None:
        self._joint.append(as_expr(log_density))
        self.covers[[int(name[6:]) for name in self._joint[-1].symbols]] = True

    @functools.cached_property
    def proper(self) -> bool:
        return all(name in self.distributions for name in self.parameters.names)

    def objective(self, problem: Problem) -> Objective:
        """The prior in the problem's coordinates."""
        return problem.coordinates.lift(self)

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        count, size = points.shape
        total = Evaluation(
            np.full(count, self._constant), np.zeros((count, size)), np.zeros((count, size, size))
        )
        for alike in self._alike.values():
            alike.add_to(total, points)
        joint: list[ThetaFunction] = [function_of_theta(expression) for expression in self._joint]
        return functools.reduce(Evaluation.plus, (function(points) for function in joint), total)
