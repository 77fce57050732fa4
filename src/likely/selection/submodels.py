"""What is kept of the many fits of `subsets`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from likely.estimation.result import Result
from likely.estimation.solutions import Solutions
from likely.estimation.source import Source
from likely.optimize import Batch
from likely.selection.masked import Parent


@dataclass
class Outcomes(Batch):
    """All that is kept of each fit. A coefficient that was left out is `ParameterStatus.FIXED`."""

    loglik: np.ndarray
    k: np.ndarray
    status: np.ndarray
    estimates: np.ndarray
    se: np.ndarray
    parameter_status: np.ndarray

    @classmethod
    def of(cls, found: Solutions) -> Outcomes:
        return cls(found.loglik, found.k, found.status, found.estimates, found.se, found.parameter_status)


@dataclass(frozen=True)
class SharedParent:
    """The sub-models at `members`, as masks on one `parent`. `owners` has the term of each entry."""

    parent: Parent
    owners: np.ndarray
    members: np.ndarray

    def left_out(self, included: np.ndarray) -> np.ndarray:
        return ~np.pad(included, ((0, 0), (0, 1)), constant_values=True)[:, self.owners]


@dataclass(frozen=True)
class Submodels:
    """`included` is (models, terms). `outcomes` follow `codings`, whose `members` are its rows."""

    terms: tuple[str, ...]
    included: np.ndarray
    codings: Sequence[SharedParent]
    outcomes: Sequence[Outcomes]

    def results(self, positions: np.ndarray) -> Iterator[tuple[int, Result]]:
        """These models fitted again, as their parents with zeros: far quicker than one by one."""
        for coding in self.codings:
            mine, parent = np.intersect1d(coding.members, positions), coding.parent
            if not len(mine):
                continue
            source = Source(parent.model, parent.rows)
            parts = parent.solve_all(coding.left_out(self.included[mine]), lambda found: found, "average")
            results = (Result.of(found, i, source, 0) for found in parts for i in range(len(found.k)))
            yield from zip(mine.tolist(), results)
