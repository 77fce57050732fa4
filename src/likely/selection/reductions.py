"""A fit without some of the terms of one of its designs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from likely.errors import LikelyError, listed
from likely.estimation.estimate import estimate
from likely.estimation.result import Result
from likely.estimation.solutions import Solutions
from likely.inference.hypotheses import LinearHypothesis
from likely.inference.methods import Method
from likely.inference.references import ChiSquare, Reference
from likely.inference.signed_roots import Theory
from likely.selection.candidates import Contender
from likely.selection.formulas import FittedRows, Terms
from likely.selection.masked import Parent
from likely.selection.nesting import NotNested, nesting_of
from likely.selection.small_samples import corrected

# The positions of the terms that are left out.
Dropping = frozenset[int]


@dataclass(frozen=True)
class Reduced:
    """`found` is a batch of one."""

    candidate: Contender
    found: Solutions

    @property
    def usable(self) -> bool:
        return bool(self.found.usable[0])

    @property
    def loglik(self) -> float:
        return float(self.found.loglik[0])

    @property
    def k(self) -> int:
        return int(self.found.k[0])


class Reductions:
    """Each is fitted once, as a mask on the whole model's coefficients unless the other terms are recoded."""

    def __init__(self, result: Result, design: str) -> None:
        self.result, self.whole = result, Contender.of(result, "term tests")
        self.terms = Terms(self.whole.model, design)
        self._owners, self._lenders = self.terms.entries(), frozenset(self.terms.lenders())
        self._solved = result.require_source("term tests").solved
        self._fitted: dict[Dropping, Reduced] = {frozenset(): Reduced(self.whole, self._solved[1])}
        start = (result.theta, result.cov_factor) if result.status == "converged" else ()
        self._parent = Parent(self.whole.model, self.whole.rows, *start)

    def mask(self, dropping: Dropping) -> np.ndarray:
        return np.isin(self._owners, list(dropping))

    def fit_together(self, droppings: Iterable[Dropping]) -> None:
        """One batch is far quicker than one fit after another."""
        new = [one for one in dict.fromkeys(droppings) if one not in self._fitted and not one & self._lenders]
        if not new:
            return
        masks = np.array(list(map(self.mask, new)))
        batch = Solutions.join(self._parent.solve_all(masks, lambda found: found, "terms"))
        for i, (dropping, mask) in enumerate(zip(new, masks)):
            candidate = replace(self.whole, theta=batch.theta[i], left_out=mask)
            self._fitted[dropping] = Reduced(candidate, batch.take(np.array([i])))

    def without(self, dropping: Dropping) -> Reduced:
        self.fit_together([dropping])
        if dropping not in self._fitted:
            self._fitted[dropping] = self._recoded(dropping)
        return self._fitted[dropping]

    def _recoded(self, dropping: Dropping) -> Reduced:
        """Without these terms another gets new columns, which only the table can give."""
        whole, names = self.whole, self.terms.names
        source, weights = self.result.require_source("term tests"), whole.rows.given_weights
        again = LikelyError(
            f"Dropping {listed(names[i] for i in sorted(dropping))} recodes other terms, which needs the "
            "table as it was fitted.",
            "Fit the model again.",
        )
        if source.table is None or (source.kept is None and source.table.n_rows != whole.rows.length):
            raise again
        rows = FittedRows.of(whole.model, source.table, source.kept, None if weights is None else weights[0])
        model, frame = rows.with_terms(self.terms, set(range(len(names))) - dropping)
        parent = Parent(model, replace(whole.rows, matrices=model.rows_of(frame).matrices))
        found = parent.solve(np.zeros((1, model.parameters.size), bool))
        candidate = Contender(model, parent.rows, found.theta[0])
        try:
            nesting_of(candidate, whole)
        except NotNested:
            raise again from None
        return Reduced(candidate, found)

    def hypothesis(self, dropping: Dropping) -> LinearHypothesis | None:
        """That the whole model does not need these terms."""
        if not dropping & self._lenders:
            return LinearHypothesis.of_zeros(self.result, self.mask(dropping))
        reduced = self.without(dropping)
        probes = nesting_of(reduced.candidate, self.whole, spanning=True).probes
        df = self.result.k - reduced.k
        return None if probes is None else LinearHypothesis.through(probes, self._solved[1], 0, df)

    def corrected_reference(self, smaller: Dropping, larger: Dropping) -> Reference:
        """That of the likelihood ratio of the two models that lack these terms."""
        simple, complex = self.without(smaller), self.without(larger)
        problem, solutions = self._solved
        if larger:
            problem = complex.candidate.posed()
            solutions = estimate(problem, complex.candidate.theta)
        theory, df = Theory(problem, solutions, Method.CORRECTED), complex.k - simple.k
        try:
            probes = nesting_of(simple.candidate, complex.candidate, spanning=True).probes
        except NotNested:
            return ChiSquare(df)
        return corrected(theory, probes, df, np.zeros(1, int))
