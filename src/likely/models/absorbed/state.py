"""The absorbed effects of a fit, and the distributions of rows that have them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely.models.absorbed.search import EFFECT
from likely.models.protocols import State
from likely.regression.distributions import RowDistributions
from likely.regression.rows import Rows

_ERROR = "absorbed error"


class Estimated(NamedTuple):
    """By level of each factor in turn. An infinite effect is a large number, and its `sd` is that infinity.

    `pulls` are the effects' slopes in theta. Only levels of one of the `components` can share a row.
    """

    effects: np.ndarray
    sd: np.ndarray
    pulls: np.ndarray
    components: np.ndarray
    spanned: np.ndarray  # by entry of theta: 1 if the effects span its column


@dataclass(frozen=True)
class AbsorbedState(State):
    """Many users never ask for the effects, so they are worked out when first needed."""

    work: Callable[[], Estimated]

    @cached_property
    def estimated(self) -> Estimated:
        with np.errstate(all="ignore"):
            return self.work()

    def saved(self) -> dict[str, np.ndarray]:
        return self.estimated._asdict()


@dataclass(frozen=True)
class WithKnownEffects(RowDistributions):
    """The rows hold their effects, and the errors that those have even if theta is known."""

    @property
    def conditional(self) -> bool:
        return True

    @property
    def input_errors(self) -> Mapping[str, np.ndarray]:
        return {EFFECT: self.rows.columns[_ERROR]}

    def shared_errors(self, weights: np.ndarray) -> Mapping[str, float]:
        """By the factor that adds most: the others' effects mostly repeat it."""
        sums = (
            np.bincount(codes[0], weights * np.nan_to_num(self.rows.columns[f"{_ERROR} {name}"][0]))
            for name, codes in self.rows.groupings.items()
        )
        return {EFFECT: max(float(np.linalg.norm(own)) for own in sums)}


def with_errors(rows: Rows, errors: Mapping[str, np.ndarray]) -> Rows:
    """`errors` are of each row's effect, by grouping."""
    known = {name: np.where(np.isinf(own), np.nan, own)[None] for name, own in errors.items()}
    columns = {f"{_ERROR} {name}": own for name, own in known.items()}
    return rows.with_columns(1, **columns, **{_ERROR: np.sqrt(sum(own**2 for own in known.values()))})


@dataclass(frozen=True)
class WithRefittedEffects(RowDistributions):
    """For simulations: the effects that are best for the rows' own responses."""

    def draw(self, theta: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
        return RowDistributions(self.model, self._given(theta), self.shape).draw(theta, rng, count)

    def _given(self, theta: np.ndarray) -> Rows:
        return self.rows.with_columns(1, **self.model.unseen_given(self.rows, theta[None]))
