"""All sub-models of a formula that respect marginality, on one set of rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from likely.errors import LikelyError, NoMaximum, unknown
from likely.estimation.fitting import fit_frame
from likely.estimation.result import Result
from likely.estimation.solutions import STATUS_NAMES, Status
from likely.estimation.source import Source
from likely.models.assembly import assemble
from likely.regression.specification import Specification
from likely.selection.comparability import common_nobs, require_likelihood
from likely.selection.comparison import Compared, checked_criterion, overdispersion, ranked
from likely.selection.formulas import AllTerms, FittedRows
from likely.selection.masked import Parent
from likely.selection.submodels import Outcomes, SharedParent, Submodels
from likely.tables.table import Table
from likely.types import Executor

MAX_MODELS = 2**20
MAX_ESTIMATES = 30_000_000  # models times the parameters of the full one


class SubsetFits(Mapping[str, Result]):
    """Each sub-model as an ordinary fit with its own formula, made when it is asked for."""

    def __init__(
        self,
        kind: type[Result],
        terms: AllTerms,
        rows: FittedRows,
        names: Sequence[str],
        included: np.ndarray,
        source: Source,
    ) -> None:
        self._kind, self._terms, self._rows, self._source = kind, terms, rows, source
        self._names, self._included = names, included
        self._made: dict[str, Result] = {}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self._names, itertools.count()))

    def __getitem__(self, name: str) -> Result:
        if name not in self._made:
            position = 0 if name == self._names[0] else self._positions.get(name)
            if position is None:
                raise KeyError(str(unknown("model", name, self._names[:1000])))
            self._made[name] = self.fit_terms(np.flatnonzero(self._included[position]).tolist())
        return self._made[name]

    def fit_terms(self, chosen: Sequence[int]) -> Result:
        fit = fit_frame(self._kind, *self._rows.with_terms(self._terms, chosen), self._rows.table)
        assert isinstance(fit.source, Source)
        return replace(fit, source=replace(fit.source, kept=self._source.kept, table=self._source.table))

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<{len(self):,} fits, each made when it is asked for>"


def _kept_terms(terms: AllTerms, keep: str | Sequence[str] | None) -> np.ndarray:
    """Those in `keep`, those with a fixed coefficient, and their margins."""
    kept = np.zeros(len(terms.names), bool)
    for text in [keep] if isinstance(keep, str) else keep or ():
        kept[terms.positions(text, "keep")] = True
    parameters, owners = terms.model.parameters, terms.entries()
    for name in terms.model.specification.fixed.keys() & parameters.positions.keys():
        if (owner := owners[parameters.named(name).index or 0]) >= 0:
            kept[owner] = True
    for position in np.flatnonzero(kept):
        kept[terms.margins(int(position))] = True
    return kept


def enumerate_subsets(terms: AllTerms, keep: str | Sequence[str] | None, max_terms: int | None) -> np.ndarray:
    """(models, terms). Each term in turn joins every model so far that has its margins and room for it."""
    kept = _kept_terms(terms, keep)
    most = len(kept) if max_terms is None else max_terms
    if most < kept.sum():
        raise LikelyError(
            f"`max_terms` is a whole number, at least the {kept.sum()} that are kept; not {most!r}."
        )
    limit = min(MAX_MODELS, MAX_ESTIMATES // max(terms.model.parameters.size, len(kept), 1))
    included, sizes, count = np.zeros((limit, len(kept)), bool), np.zeros(limit, np.int32), 1
    included[0], sizes[0] = kept, kept.sum()
    for position in np.flatnonzero(~kept).tolist():
        hosts = np.flatnonzero(included[:count, terms.margins(position)].all(axis=1) & (sizes[:count] < most))
        if count + len(hosts) > limit:
            raise LikelyError(
                f"These {len(kept):,} terms make more than {limit:,} models, the limit. Give `max_terms` to "
                "allow only small models, or `keep` for the terms that every model must have."
            )
        new = slice(count, count := count + len(hosts))
        included[new], sizes[new] = included[hosts], sizes[hosts] + 1
        included[new, position] = True
    return included[:count]


def _touched(included: np.ndarray, block: int) -> np.ndarray:
    """Whether each model has any of each run of `block` terms."""
    return np.logical_or.reduceat(included, np.arange(0, included.shape[1], block), axis=1)


def _groups(patterns: np.ndarray) -> np.ndarray:
    """A code, from 0, for each distinct row."""
    packed = np.packbits(patterns, axis=1)
    return np.unique(np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]


def _narrowing(terms: AllTerms, included: np.ndarray, length: int) -> np.ndarray:
    """Small models of a wide formula are quicker as masks on narrow parents: the runs of terms each touches.

    The length of a run is the one with the least cost, in rough microseconds.
    """
    count, columns = len(terms.names), terms.model.parameters.size
    most = int(included.sum(axis=1).max())

    def cost(runs: int) -> float:
        parents = sum(math.comb(runs, touched) for touched in range(1, min(most, runs) + 1))
        width = columns * min(most / runs, 1.0)
        if runs > 1 and (parents > len(included) or parents * length * width > MAX_ESTIMATES):
            return math.inf
        return parents * (5000 + 0.1 * length * width) + len(included) * width**2 * (0.2 + 1e-4 * length)

    runs = min(range(1, min(count, 64) + 1), key=cost, default=1)
    return included[:, :0] if runs == 1 else _touched(included, math.ceil(count / runs))


def _codings(
    terms: AllTerms, whole: Parent, rows: FittedRows, included: np.ndarray
) -> Iterator[SharedParent]:
    """Models share a parent, unless a missing term recodes others, or narrower parents pay."""
    patterns = np.c_[included[:, terms.lenders()], _narrowing(terms, included, whole.rows.length)]
    if not patterns.size:
        yield SharedParent(Parent.fitted(whole.model, whole.rows), terms.entries(), np.arange(len(included)))
        return
    codes = _groups(patterns)
    for members in np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1]):
        chosen = np.flatnonzero(included[members].any(axis=0))
        model, frame = rows.with_terms(terms, chosen.tolist())
        owners = np.r_[chosen, -1][AllTerms(model).entries()]
        yield SharedParent(Parent.fitted(model, model.rows_of(frame)), owners, members)


def _names(terms: AllTerms, included: np.ndarray) -> list[str]:
    empty = "1" if terms.main is None or terms.main.term_list.intercept else "0"
    blocks = (included[first : first + 10_000].tolist() for first in range(0, len(included), 10_000))
    return [" + ".join(itertools.compress(terms.names, row)) or empty for block in blocks for row in block]


def subsets(
    kind: type[Result],
    table: Table,
    formula: str,
    specification: Specification,
    *,
    criterion: str,
    keep: str | Sequence[str] | None,
    max_terms: int | None,
    weights: object,
    missing: str,
    nobs: float | None,
    c_hat: float | None,
    executor: Executor | None,
) -> Compared:
    """`kind` is the class of the fits."""
    criterion = checked_criterion(criterion, c_hat)
    if specification.priors:
        raise LikelyError(
            "Fits with priors cannot be compared by an information criterion. Leave `priors` out."
        )
    model, frame = assemble(table, formula, specification, weights, missing)
    require_likelihood(model, formula)
    if not model.design_spec.layouts:
        raise LikelyError('`subsets` needs a formula with terms to choose among, such as "y ~ a + b + c".')
    terms = AllTerms(model)
    included = enumerate_subsets(terms, keep, max_terms)
    whole = Parent(model, model.rows_of(frame))
    nobs = common_nobs([], whole.rows.total(whole.rows.observations(model))[0] if nobs is None else nobs)
    rows, source = (
        FittedRows.of(model, table, frame.kept, frame.given_weights),
        Source.of(model, whole.rows, frame, table),
    )
    notes = frame.notes
    if frame.n_missing:
        notes += (f"All models leave out the same {frame.n_missing:,} rows with missing values.",)
    if criterion == "qaicc":
        c_hat, origin = overdispersion(c_hat, lambda: fit_frame(kind, model, frame, table))
        notes += origin

    codings = list(_codings(terms, whole, rows, included))
    outcomes = [
        Outcomes.join(c.parent.solve_all(c.left_out(included[c.members]), Outcomes.of, "subsets", executor))
        for c in codings
    ]
    back = np.argsort(np.concatenate([coding.members for coding in codings]))
    loglik, k, status = (
        np.concatenate([getattr(o, name) for o in outcomes])[back] for name in ("loglik", "k", "status")
    )
    usable, lost = np.flatnonzero(status < Status.unbounded), np.flatnonzero(status >= Status.unbounded)
    if not len(usable):
        raise NoMaximum("No sub-model has a maximum. Fit the smallest with `lk.fit` to see why.")
    order, columns, more = ranked(
        criterion, loglik[usable], k[usable], STATUS_NAMES[status[usable]], nobs, c_hat
    )

    order = np.r_[usable[order], lost]
    included, ranks = included[order], np.argsort(order)
    names, ranked_count = _names(terms, included), len(usable)
    left_out = {
        name: f"{STATUS_NAMES[s]}: it has no maximum." for name, s in zip(names[ranked_count:], status[lost])
    }
    codings = [replace(coding, members=ranks[coding.members]) for coding in codings]
    return Compared(
        "subsets", criterion, nobs, c_hat, tuple(names[:ranked_count]), columns,
        SubsetFits(kind, terms, rows, names, included, source), left_out, notes + more,
        Submodels(terms.names, included[:ranked_count], codings, outcomes),
    )  # fmt: skip
