"""Responses with several components in each row. Samples and draws have them along the last axis."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import special

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.distribution import checked, common_shape, shape_of_draws
from likely.families.parts import UNIT_INTERVAL, Parameter, Start, positive, real
from likely.families.sample import Sample
from likely.symbolic import Expr, ops
from likely.symbolic.special import gammaln
from likely.types import Numbers, Seed

MAX_COLUMNS = 40
# This share of each variance, added to it, keeps a start positive definite where the columns are collinear.
NUDGE = 1e-13


class Vectors(Family):
    """`stated` holds whole vectors and matrices as given; the family's own parameters are their entries."""

    response = "vector"
    components: tuple[Hashable, ...] = ()

    def __init__(self, **stated: object) -> None:
        super().__init__()
        try:
            self.stated = {
                name: np.array(value, float) for name, value in stated.items() if value is not None
            }
        except (TypeError, ValueError):
            raise LikelyError(
                f"The parameters of {self.name} are lists of numbers. Terms go in the formula."
            ) from None
        if self.stated:
            size = len(np.atleast_1d(next(iter(self.stated.values()))))
            vars(self).update(vars(self.for_response(range(1, size + 1))))

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value.tolist()}' for name, value in self.stated.items())})"

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        return [], {name: value.tolist() for name, value in self.stated.items()}

    def freed(self) -> Self:
        return type(self)()

    def entries(self, columns: Sequence[Hashable]) -> dict[str, dict[tuple[int, ...], Parameter]]:
        """For each vector or matrix, the parameter at each of its positions."""
        raise NotImplementedError

    def for_response(self, levels: Sequence[Hashable]) -> Self:
        if not 2 <= len(levels) <= MAX_COLUMNS:
            raise LikelyError(f"{self.name} needs 2 to {MAX_COLUMNS} columns, not {len(levels):,}.")
        family, entries = copy.copy(self), self.entries(levels)
        family.columns = tuple(levels)
        family.parameters = tuple(parameter for whole in entries.values() for parameter in whole.values())
        for name, value in self.stated.items():
            if value.shape != (len(levels),) * len(next(iter(entries[name]))) or not np.allclose(
                value, value.T
            ):
                raise LikelyError(
                    f"`{name}` of {self.name} does not suit {len(levels)} components, or is not symmetric."
                )
        given = {p.name: value[at] for name, value in self.stated.items() for at, p in entries[name].items()}
        family._given = family._checked(given)
        return family

    @property
    def main(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters[: len(self.columns)])

    def whole(self, params: Mapping[str, Numbers]) -> dict[str, np.ndarray]:
        """Entries gathered into vectors and symmetric matrices, along the last axes."""
        wholes = {}
        for name, entries in self.entries(self.columns).items():
            if not entries or any(parameter.name not in params for parameter in entries.values()):
                raise LikelyError(f"This {self.name} is not a distribution until `{name}` is given.")
            given = [np.asarray(params[parameter.name]) for parameter in entries.values()]
            values = np.broadcast_arrays(*map(unrepeated, given))
            own = (len(self.columns),) * len(next(iter(entries)))
            array: Any = np.zeros(values[0].shape + own)
            for at, value in zip(entries, values):
                array[(..., *at)] = array[(..., *at[::-1])] = value
            shape = np.broadcast_shapes(*{entry.shape for entry in given}) + own
            wholes[name] = array if array.shape == shape else np.broadcast_to(array, shape)
        return wholes

    @property
    def params(self) -> Mapping[str, Numbers]:
        known = self.parameters and all(
            isinstance(self._given.get(p.name), float | np.ndarray) for p in self.parameters
        )
        return {**self._given, **self.whole(self._given)} if known else super().params

    @checked
    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Seed = None) -> np.ndarray:
        shape = shape_of_draws(size, np.shape(self.mean())[:-1])
        return np.asarray(self.draw(np.random.default_rng(rng), shape, **self._given))

    def _no_order(self, *_: object, **__: object) -> Any:
        raise LikelyError(f"Vectors have no order, so {self.name} has no tails or quantiles.")

    cdf = sf = logcdf = logsf = ppf = isf = _no_order

    @checked
    def to_scipy(self) -> Any:
        from scipy import stats

        if np.ndim(self.mean()) > 1:
            raise LikelyError(f"SciPy's {self.name} is one distribution, not one for each row.")
        frozen = stats.dirichlet if isinstance(self, Dirichlet) else stats.multivariate_normal
        return frozen(*self.whole(self._given).values())


def unrepeated(values: np.ndarray) -> np.ndarray:
    """With length 1 along each axis that was only broadcast, such as the rows that share a covariance."""
    return values[(..., *(slice(None if stride else 1) for stride in values.strides))]


def require_vectors(distribution: Family, y: np.ndarray) -> None:
    *rows, size = np.shape(distribution.mean())
    if y.shape[-1:] != (size,):
        raise LikelyError(f"A value of this {distribution.name} has {size} components, along the last axis.")
    common_shape(distribution.name, y.shape[:-1], tuple(rows))


class Dirichlet(Vectors):
    """Shares that sum to 1, with concentrations `alpha`. Terms drive each `alpha` through its logarithm."""

    support = UNIT_INTERVAL

    def __init__(self, *, alpha: Sequence[float] | None = None) -> None:
        super().__init__(alpha=alpha)

    def entries(self, columns: Sequence[Hashable]) -> dict[str, dict[tuple[int, ...], Parameter]]:
        return {"alpha": {(j,): positive(f"alpha[{name}]") for j, name in enumerate(columns)}}

    @property
    def concentration(self) -> np.ndarray:
        return self.whole(self._given)["alpha"]

    def log_density(self, y: Sequence[Expr] | np.ndarray, **alphas: Expr) -> Expr:
        terms = ((alpha - 1) * ops.log(share) - gammaln(alpha) for alpha, share in zip(alphas.values(), y))
        return gammaln(sum(alphas.values())) + sum(terms)

    def violations(self, y: np.ndarray, known: Mapping[str, object]) -> Iterator[tuple[np.ndarray, str]]:
        yield y.min(axis=-1) <= 0, "positive shares"
        yield np.abs(y.sum(axis=-1) - 1) > 1e-6, "shares that sum to 1; divide each row by its total"

    def starts(self, sample: Sample, known: Mapping[str, object]) -> list[Start]:
        shares = [sample.map(lambda y, j=j: y[..., j]) for j in range(len(self.columns))]  # type: ignore[misc]
        total = (
            sum(share.mean * (1 - share.mean) for share in shares) / sum(share.sd**2 for share in shares) - 1
        )
        return [Start({name: share.mean * np.maximum(total, 0.01) for name, share in zip(self.main, shares)})]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], **params: Numbers) -> np.ndarray:
        alpha = self.whole(params)["alpha"]
        shape = (*shape, alpha.shape[-1])
        # In logarithms, as a small concentration's gamma draw underflows.
        logs = np.log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha
        return np.maximum(special.softmax(logs, axis=-1), 1e-300)

    @checked
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        require_vectors(self, y)
        with np.errstate(all="ignore"):
            value = self.log_density(
                np.moveaxis(y, -1, 0), **dict(zip(self.main, np.moveaxis(self.concentration, -1, 0)))
            )
        return np.where(np.any([mask for mask, _ in self.violations(y, {})], axis=0), -np.inf, value)[()]

    @checked
    def mean(self) -> np.ndarray:
        return self.concentration / self.concentration.sum(axis=-1, keepdims=True)

    @checked
    def var(self) -> np.ndarray:
        return self.mean() * (1 - self.mean()) / (1 + self.concentration.sum(axis=-1, keepdims=True))


class MultivariateNormal(Vectors):
    """The normal distribution of vectors, with means `mu` and covariance `cov`. Terms drive each mean."""

    closed_form = True

    def __init__(self, *, mu: Sequence[float] | None = None, cov: object = None) -> None:
        super().__init__(mu=mu, cov=cov)
        if "cov" in self.stated and np.linalg.eigvalsh(self.stated["cov"])[0] <= 0:
            raise LikelyError("`cov` of MultivariateNormal must be positive definite.")

    def entries(self, columns: Sequence[Hashable]) -> dict[str, dict[tuple[int, ...], Parameter]]:
        names = list(enumerate(columns))
        return {
            "mu": {(j,): real(f"mu[{name}]") for j, name in names},
            "cov": {
                (i, j): real(f"cov[{a},{b}]", lower=0.0 if i == j else -math.inf)
                for i, a in names
                for j, b in names[i:]
            },
        }

    def violations(self, y: np.ndarray, known: Mapping[str, float]) -> Iterator[tuple[np.ndarray, str]]:
        return iter(())

    def starts(self, sample: Sample, known: Mapping[str, float]) -> list[Start]:
        columns = [sample.map(lambda y, j=j: y[..., j]) for j in range(len(self.columns))]  # type: ignore[misc]
        centred = [column.values - known.get(name, column.mean) for name, column in zip(self.main, columns)]
        values = {name: column.mean for name, column in zip(self.main, columns)}
        for (i, j), parameter in self.entries(self.columns)["cov"].items():
            values[parameter.name] = (
                sample.average(centred[i] * centred[j]) + (i == j) * NUDGE * columns[i].sd ** 2
            )
        return [Start(values)]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], **params: Numbers) -> np.ndarray:
        mu, cov = self.whole(params).values()
        return (
            mu
            + (np.linalg.cholesky(unrepeated(cov)) @ rng.standard_normal((*shape, mu.shape[-1], 1)))[..., 0]
        )

    def in_turn(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's standard score and log density, given the columns before it."""
        mu, cov = self.whole(self._given).values()
        require_vectors(self, y)
        root = np.linalg.cholesky(unrepeated(cov))
        z = np.einsum("...ij,...j->...i", np.linalg.inv(root), y - mu)
        return z, -0.5 * (z * z + math.log(2 * math.pi)) - np.log(root.diagonal(0, -2, -1))

    @checked
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return self.in_turn(y)[1].sum(axis=-1)

    @checked
    def mean(self) -> np.ndarray:
        return self.whole(self._given)["mu"].copy()

    @checked
    def var(self) -> np.ndarray:
        return self.whole(self._given)["cov"].diagonal(0, -2, -1).copy()
