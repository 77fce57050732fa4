"""A weighted mixture of distributions that are already fixed: a prediction that averages over something."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.categories import Levels
from likely.families.distribution import checked
from likely.families.inversion import invert
from likely.families.parts import Known
from likely.families.vectors import Vectors, require_vectors
from likely.types import Numbers

_CELLS = 500_000  # rows times components held at once


@dataclass(frozen=True)
class Part:
    """Components of one family, for rows of `shape`.

    `values(rows)` gives the parameters at flat row positions, each broadcasting to (rows, components). It
    may work them out when asked, so that those of all rows are never held. `weights` is (rows or 1,
    components).
    """

    family: Family
    shape: tuple[int, ...]
    weights: np.ndarray
    values: Callable[[np.ndarray], Mapping[str, np.ndarray]]

    @classmethod
    def of(cls, distribution: Family, weights: Any) -> Part:
        given = {p.name: np.asarray(distribution._given[p.name], float) for p in distribution.parameters}
        *shape, count = np.broadcast_shapes((1,), np.shape(weights), *(v.shape for v in given.values()))

        def table(array: np.ndarray) -> np.ndarray:
            if math.prod(array.shape[:-1]) == 1:
                return array.reshape(1, -1)
            return np.broadcast_to(array, (*shape, array.shape[-1])).reshape(-1, array.shape[-1])

        shares = table(np.asarray(weights, float))
        values = functools.partial(_at_rows, {name: table(array) for name, array in given.items()})
        return cls(distribution, tuple(shape), np.broadcast_to(shares, (len(shares), count)), values)


def _at_rows(tables: Mapping[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: table if len(table) == 1 else table[rows] for name, table in tables.items()}


def _parts(given: Iterable[Part | tuple[Family, object]]) -> Iterator[Part]:
    for entry in given:
        if isinstance(entry, Part):
            yield entry
        elif isinstance(entry[0], Blend):
            yield from (replace(part, weights=part.weights * entry[1]) for part in entry[0].parts)
        else:
            yield Part.of(*entry)


class Blend(Family):
    """Each part is (distribution, weights), with its components along the last axis of its parameters.

    The weights of all parts together sum to 1. A part may also be a whole blend with one weight, or a
    `Part`. To the mathematics of a family, a blend has one parameter: the position of a `row`.
    """

    def __new__(cls, parts: Any = None) -> Self:
        first = parts[0] if parts else (None,)
        family = first.family if isinstance(first, Part) else first[0]
        kinds: dict[str, Any] = {"category": LevelBlend, "ordered": LevelBlend, "vector": VectorBlend}
        return super().__new__(kinds.get(getattr(family, "response", ""), cls))

    def __init__(self, parts: Any) -> None:
        super().__init__()
        self.parts = tuple(part for part in _parts(parts) if part.weights.any())
        self.shape = np.broadcast_shapes(*(part.shape for part in self.parts))
        first = self.parts[0].family
        supports = [part.family.support for part in self.parts]
        if len({(p.family.support.discrete, getattr(p.family, "levels", None)) for p in self.parts}) > 1:
            raise LikelyError("These distributions are of different kinds of response, so they do not mix.")
        self.support = replace(
            first.support,
            lower=min(support.lower for support in supports),
            upper=max(support.upper for support in supports),
            closed=any(support.closed for support in supports),
            atom=any(support.atom for support in supports),
        )
        self.response, self.levels = first.response, getattr(first, "levels", ())
        self.columns = first.columns
        self._count = sum(part.weights.shape[1] for part in self.parts)

    @property
    def name(self) -> str:
        return "Blend"

    def __repr__(self) -> str:
        names = ", ".join(dict.fromkeys(part.family.name for part in self.parts))
        return f"Blend({self._count:,} components of {names}{f', shape {self.shape}' * bool(self.shape)})"

    @property
    def _rows(self) -> np.ndarray:
        return np.arange(math.prod(self.shape)).reshape(self.shape)

    def _fixed(self, *arguments: np.ndarray) -> tuple[dict[str, Any], tuple[int, ...]]:
        try:
            return {"row": self._rows[()]}, np.broadcast_shapes(self.shape, *map(np.shape, arguments))
        except ValueError:
            raise LikelyError(
                f"Values of shape {np.shape(arguments[0])} do not match predictions of shape {self.shape}."
            ) from None

    def _components(self, rows: np.ndarray) -> Iterator[tuple[Family, Known, np.ndarray]]:
        """Each part's family, parameters and weights at these rows."""
        for part in self.parts:
            own = rows
            if part.shape != self.shape:
                own = np.broadcast_to(np.arange(math.prod(part.shape)).reshape(part.shape), self.shape).flat[
                    rows
                ]
            yield part.family, part.values(own), part.weights[own] if len(part.weights) > 1 else part.weights

    def _over_rows(
        self, each: Callable[..., Any], reduce: Callable[..., Any], row: Numbers, *arguments: Numbers
    ) -> np.ndarray:
        """`reduce(values, weights)` of each component's `each(family, params, *arguments)`, by blocks."""
        row, *columns = np.broadcast_arrays(np.asarray(row, np.intp), *arguments)
        rows, flat = row.ravel(), [column.reshape(-1, 1) for column in columns]
        step = max(1, _CELLS // (self._count * (1 + len(self.levels) + len(self.columns) ** 2)))
        blocks = []
        for first in range(0, max(rows.size, 1), step):
            some = slice(first, first + step)
            values, weights = [], []
            with np.errstate(all="ignore"):
                for family, params, shares in self._components(rows[some]):
                    found = np.asarray(each(family, params, *(column[some] for column in flat)), float)
                    cells = (len(rows[some]), shares.shape[1])
                    values.append(np.broadcast_to(found, cells + found.shape[2:]))
                    weights.append(np.broadcast_to(shares, cells))
                joined = (x[0] if len(x) == 1 else np.concatenate(x, axis=1) for x in (values, weights))
                blocks.append(reduce(*joined))
        return np.concatenate(blocks).reshape(row.shape + blocks[0].shape[1:])

    def at(self, method: str, y: Numbers, params: Known) -> np.ndarray:
        def each(family: Family, values: Known, y: np.ndarray) -> np.ndarray:
            if method != "log_density" and any(parameter.angle for parameter in family.parameters):
                # Each component cuts the circle in its own place, and its tails start again beyond it.
                low, high = family.ends(**values)
                y = np.where(y <= low, -np.inf, np.where(y >= high, np.inf, y))
            return family.at(method, y, values)

        logs = self._over_rows(each, _log_average, params["row"], y)
        return logs if method == "log_density" else np.minimum(logs, 0.0)

    def ends(self, row: Numbers) -> tuple[Numbers, Numbers]:
        if all(type(part.family).ends is Family.ends for part in self.parts):
            return self.support.lower, self.support.upper
        return (
            self._over_rows(
                lambda f, p: f.ends(**p)[0], lambda v, w: v.min(1, where=w > 0, initial=np.inf), row
            ),
            self._over_rows(
                lambda f, p: f.ends(**p)[1], lambda v, w: v.max(1, where=w > 0, initial=-np.inf), row
            ),
        )

    def tail_quantile(self, q: Numbers, above: bool, row: Numbers) -> Numbers:
        def of_heaviest(family: Family, values: Known, q: np.ndarray) -> Numbers:
            at = heaviest[id(family)]
            one = {
                name: v[:, [at]] if isinstance(v, np.ndarray) and v.ndim and v.shape[1] > 1 else v
                for name, v in values.items()
            }
            return family.tail_quantile(q, above, **one)

        heaviest = {id(part.family): int(part.weights.sum(axis=0).argmax()) for part in self.parts}
        guess = self._over_rows(of_heaviest, _average, row, q)
        return invert(self, q, above, {"row": row}, np.nan_to_num(guess, posinf=0.0, neginf=0.0))

    def expectation(self, row: Numbers) -> Numbers:
        return self._over_rows(lambda family, values: _moments(family, values, "mean"), _average, row)

    def variance(self, row: Numbers) -> Numbers:
        def both(family: Family, values: Known) -> np.ndarray:
            return np.stack(np.broadcast_arrays(*(_moments(family, values, m) for m in ("mean", "var"))), -1)

        def total(moments: np.ndarray, weights: np.ndarray) -> np.ndarray:
            means, within = moments[..., 0], _average(moments[..., 1], weights)
            between = _average((means - _average(means, weights)[:, None]) ** 2, weights)
            return np.where(np.isinf(within), np.inf, within + between)

        return self._over_rows(both, total, row)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], /, **params: Numbers) -> Numbers:
        rows = np.broadcast_to(self._rows, shape).ravel()
        draws = np.empty((rows.size, len(self.columns)) if self.columns else rows.size)
        order = np.argsort(rows, kind="stable")
        step = max(1, _CELLS // self._count)
        for lanes in np.split(order, np.searchsorted(rows[order], np.arange(step, self._rows.size, step))):
            distinct, row = np.unique(rows[lanes], return_inverse=True)
            parts = list(self._components(distinct))
            weights = np.hstack([np.broadcast_to(w, (len(distinct), w.shape[1])) for *_, w in parts])
            # One search serves all rows, as row i's cumulative weights run from i to i + 1.
            totals = np.cumsum(weights / weights.sum(axis=1, keepdims=True))
            chosen = np.searchsorted(totals, row + rng.random(len(row))) - row * self._count
            chosen = chosen.clip(0, self._count - 1)
            for family, values, shares in parts:
                mine = (chosen >= 0) & (chosen < shares.shape[1])
                cells = (len(distinct), shares.shape[1])
                picked = {
                    name: np.broadcast_to(v, cells)[row[mine], chosen[mine]] for name, v in values.items()
                }
                if mine.any():
                    draws[lanes[mine]] = family.draw(rng, (int(mine.sum()),), **picked)
                chosen = chosen - shares.shape[1]
        return draws.reshape(tuple(shape) + draws.shape[1:])

    @checked
    def to_scipy(self) -> NoReturn:
        raise LikelyError("SciPy has no such blend of distributions; use this one's own methods.")


class LevelBlend(Levels, Blend):
    """A blend of distributions on levels is again one, with the average `probabilities`."""

    @functools.cached_property
    def probabilities(self) -> np.ndarray:
        def chances(family: Levels, values: Known) -> np.ndarray:
            return family.chances(**{name: np.atleast_2d(value) for name, value in values.items()})

        return self._over_rows(chances, _average, self._rows)

    def chances(self, **_: object) -> np.ndarray:
        return self.probabilities


class VectorBlend(Blend):
    """Components of the response lie along the last axis."""

    @checked
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        def each(family: Family, values: Known, *columns: np.ndarray) -> np.ndarray:
            return family.given(**values).logpdf(np.stack(columns, axis=-1))

        require_vectors(self, y)
        columns = np.moveaxis(y, -1, 0)
        return self._over_rows(each, _log_average, self._fixed(columns[0])[0]["row"], *columns)[()]

    @checked
    def mean(self) -> Numbers:
        return self.expectation(self._rows)

    @checked
    def var(self) -> Numbers:
        return self.variance(self._rows)

    cdf = sf = logcdf = logsf = ppf = isf = Vectors._no_order


def _moments(family: Family, values: Known, which: str) -> np.ndarray:
    """The components' means or variances, with axes for rows and components first."""
    return getattr(family.given(**{name: np.atleast_2d(value) for name, value in values.items()}), which)()


def _average(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights.reshape(weights.shape + (1,) * (values.ndim - 2))
    return (values * weights).sum(axis=1, where=weights > 0)


def _log_average(logs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    top = logs.max(axis=1, where=weights > 0, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0.0)
    return top + np.log(_average(np.exp(logs - top[:, None]), weights))
