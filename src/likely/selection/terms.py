"""A likelihood ratio test of each term that can be dropped on its own."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely.errors import LikelyError, listed, warn
from likely.estimation.result import ByName, Result
from likely.estimation.solutions import STATUS_NAMES, Solutions, Status
from likely.inference.references import Reference
from likely.regression.coordinates import Restrictions
from likely.regression.specification import MAIN
from likely.selection.candidates import Contender
from likely.selection.comparability import describe, require_comparable
from likely.selection.formulas import FittedRows, Terms
from likely.selection.masked import Parent
from likely.selection.nesting import Nesting, NotNested, nesting_of
from likely.selection.ratio import Calibration

COLUMNS = ("df", "loglik", "statistic", "pvalue", "delta_aic", "status")


@dataclass(frozen=True, eq=False, repr=False)
class Dropped:
    """`columns` has an array by term for each of `COLUMNS`.

    "loglik" and "status" are of the model without the term; "delta_aic" is the rise in AIC.
    Terms of other parameters than the first are named as their coefficients are: `sigma.x`.
    """

    description: str
    terms: tuple[str, ...]
    columns: Mapping[str, np.ndarray]
    method: str
    notes: tuple[str, ...] = ()

    def _by_term(self, column: str) -> Mapping[str, Any]:
        return ByName(dict(zip(self.terms, self.columns[column].tolist())))

    @property
    def statistic(self) -> Mapping[str, float]:
        return self._by_term("statistic")

    @property
    def df(self) -> Mapping[str, int]:
        return self._by_term("df")

    @property
    def pvalue(self) -> Mapping[str, float]:
        return self._by_term("pvalue")


@dataclass(frozen=True)
class _Reduced:
    name: str
    candidate: Contender
    found: Solutions
    nesting: Nesting


def _recoded(result: Result, whole: Contender, terms: Terms, position: int) -> tuple[Contender, Solutions]:
    """Without this term another gets new columns, which only the table can give."""
    source, weights = result.require_source("term tests"), whole.rows.weights
    again = LikelyError(
        f"Dropping `{terms.names[position]}` recodes other terms, which needs the table as it was fitted. "
        "Fit the model again."
    )
    if source.table is None or (source.kept is None and source.table.n_rows != whole.rows.length):
        raise again
    rows = FittedRows.of(whole.model, source.table, source.kept, None if weights is None else weights[0])
    model, frame = rows.with_terms(terms, [i for i in range(len(terms.names)) if i != position])
    parent = Parent(model, model.rows_of(frame))
    parent = replace(parent, rows=replace(whole.rows, matrices=parent.rows.matrices))
    found = parent.solve(np.zeros((1, model.parameters.size), bool))
    candidate = Contender(model, parent.rows, found.theta[0])
    try:
        nesting_of(candidate, whole)
    except NotNested:
        raise again from None
    return candidate, found


def _reduced(result: Result, whole: Contender, design: str, skipped: list[str]) -> Iterator[_Reduced]:
    model, specification, terms = whole.model, whole.model.specification, Terms(whole.model, design)
    stated = Restrictions.of(model.parameters, specification.fixed, specification.bounds)
    is_fixed, lower, upper = stated.is_fixed[0], stated.lower[0], stated.upper[0]
    margins = {margin for position in range(len(terms.names)) for margin in terms.margins(position)}
    owners, lenders, prefix = terms.entries(), terms.lenders(), "" if design == MAIN else f"{design}."
    barred = set(owners[is_fixed | (lower > 0) | (upper < 0)].tolist())
    skipped += [prefix + terms.names[i] for i in sorted(barred - margins - {-1})]
    tested = [i for i in range(len(terms.names)) if i not in margins | barred]
    if not tested:
        return
    parent = Parent(
        model, whole.rows, *((result.theta, result.cov_factor) if result.status == "converged" else ())
    )
    masks = owners == np.array(tested)[:, None]
    batch = Solutions.join(parent.solve_all(masks, lambda found: found, "terms"))
    for i, (position, mask) in enumerate(zip(tested, masks)):
        candidate, found = replace(whole, theta=batch.theta[i], left_out=mask), batch.take(np.array([i]))
        if position in lenders:
            candidate, found = _recoded(result, whole, terms, position)
        at_bound = mask & ((lower == 0) | (upper == 0))
        edges = tuple(p.name for p in model.parameters.reported if p.index is not None and at_bound[p.index])
        yield _Reduced(prefix + terms.names[position], candidate, found, Nesting(edges))


def drop_each(result: Result, calibration: Calibration) -> Dropped:
    whole, notes = Contender.of(result, "term tests"), []
    require_comparable({describe(result): result})
    if calibration.method == "exact":
        raise LikelyError('Terms have no exact test. For a small sample use method="bootstrap".')
    skipped: list[str] = []
    reduced = [
        one for design in whole.model.design_spec.layouts for one in _reduced(result, whole, design, skipped)
    ]
    if not reduced:
        raise LikelyError("The model has no term to drop. To test a parameter, fix it and use `lk.lrt`.")
    calibration, lines = replace(calibration, rng=np.random.default_rng(calibration.rng)), []
    for one in reduced:
        loglik, status, df = float(one.found.loglik[0]), one.found.status[0], result.k - int(one.found.k[0])
        statistic = max(2 * (result.loglik - loglik), 0.0) if status < Status.unbounded else math.nan
        if status < Status.unbounded and loglik > result.loglik + 1e-3:
            warn(
                f"The model is higher without `{one.name}`, so the fit is not at its best maximum. Give "
                "`start`."
            )
        pvalue = math.nan
        if df > 0 and status < Status.unbounded:
            reference: Reference = one.nesting.chi_square(df)
            method, more = calibration.method_for(one.nesting)
            if method == "bootstrap":
                reference, lost = calibration.simulated(one.candidate, whole)
                more += lost
            notes += [f"`{one.name}`: {note}" for note in more]
            pvalue = float(reference.pvalue(statistic))
        elif status < Status.unbounded:
            notes.append(f"`{one.name}` adds nothing that the other terms do not span, so it has no test.")
        lines.append((df, loglik, statistic, pvalue, statistic - 2 * df, STATUS_NAMES[status]))
    if skipped:
        notes.append(f"Not tested, as a coefficient is fixed or bounded away from 0: {listed(skipped)}.")
    if result.sandwich is not None:
        notes.append("The tests assume that the model is right, and take no account of robust errors.")
    columns = dict(zip(COLUMNS, map(np.array, zip(*lines))))
    names = tuple(one.name for one in reduced)
    return Dropped(describe(result), names, columns, calibration.method or "chi2", tuple(notes))
