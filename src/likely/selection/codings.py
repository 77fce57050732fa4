"""Which columns of several models are one column, and which have coefficients that mean different things.

Counting an absent term as 0 takes the models for parts of one large model. That holds only where their
columns, put together, are linearly independent: not so for two baselines of a factor, or `x` and `scale(x)`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from likely.formula.plan import make_plan
from likely.models.regression_model import RegressionModel
from likely.regression.regression import LinearPredictor
from likely.regression.rows import Rows

INTERCEPT = "Intercept"
# Shares of a column's length, within which two columns are equal and several are dependent.
_EQUAL, _DEPENDENT = 1e-12, 1e-10
# The rounding noise of a dependence's coefficients, times the least singular value that is not zero.
_NOISE = 1e-13
# Columns are compared by their products with random vectors: this many more than two designs have columns.
_SPARE = 8
# Past this many random numbers, designs are judged by their formulas.
_MOST_CELLS, _BLOCK_CELLS = 300_000_000, 2_000_000


def plain_name(column: str) -> str:
    """With an interaction's factors in one order."""
    return ":".join(sorted(column.split(":")))


@dataclass(eq=False)
class Design:
    """One parameter's terms in one model. With no `predictor`, the parameter is a single number.

    `identities` numbers its columns alike in all designs. `sketch` is (probes, columns + the offset).
    """

    model: RegressionModel
    rows: Rows | None
    predictor: LinearPredictor | None
    identities: dict[str, int] = field(default_factory=dict)
    sketch: np.ndarray | None = None

    @property
    def key(self) -> str | None:
        return None if self.predictor is None else self.predictor.design

    @property
    def names(self) -> tuple[str, ...]:
        return (INTERCEPT,) if self.key is None else self.model.design_spec.names(self.key)

    def products(self, probes: np.ndarray, at: slice) -> np.ndarray:
        """Of each column, and of the offset, with `probes` on the rows `at`."""
        assert self.rows is not None
        found = np.zeros((len(probes), len(self.names) + 1))
        found[:, 0] = probes.sum(axis=1)  # an ordinal model's cuts stand for an intercept that is not stored
        if (matrix := self.rows.matrices.get(self.key or "")) is not None:
            found[:, -1 - matrix.size : -1] = matrix.block(slice(None), at).project(probes) @ matrix.mixing[0]
        if (offset := self.rows.columns.get(f"offset:{self.key}")) is not None:
            found[:, -1] = probes @ offset[0, at]
        return found


def line_up(designs: Sequence[Design]) -> set[int]:
    """Give each column its identity, and return those whose coefficients differ in meaning."""
    length = _sketch([design for design in designs if design.rows is not None], len(designs))
    _identify(designs)
    by_name: dict[str, set[int]] = {}
    for design in designs:
        for name, identity in design.identities.items():
            by_name.setdefault(plain_name(name), set()).add(identity)
    unlike = set().union(*(identities for identities in by_name.values() if len(identities) > 1))
    # A pair at a time: the columns of many models may outnumber the rows, and so be dependent by chance.
    if not _is_plainly_one_model(designs, length):
        for pair in itertools.combinations(designs, 2):
            found = _dependent(pair, length)
            unlike |= _recoded(*pair) if found is None else found
    return unlike


def _is_plainly_one_model(designs: Sequence[Design], length: int) -> bool:
    offsets = [design.sketch[:, -1] for design in designs if design.sketch is not None]
    return all(np.array_equal(o, offsets[0]) for o in offsets) and _dependent(designs, length) == set()


def _sketch(designs: Sequence[Design], total: int) -> int:
    """Random products keep the columns' dependences, and are few. Returns the number of rows."""
    if total < 2 or not designs or (rows := designs[0].rows) is None:
        return 0
    count = 2 * max(len(design.names) for design in designs) + _SPARE
    if count * rows.length > _MOST_CELLS:
        return 0
    rng, step = np.random.default_rng(0), max(_BLOCK_CELLS // count, 1)
    for first in range(0, rows.length, step):
        probes = rng.random((count, min(step, rows.length - first))) - 0.5
        for design in designs:
            products = design.products(probes, slice(first, first + step))
            design.sketch = products if design.sketch is None else design.sketch + products
    return rows.length


def _identify(designs: Sequence[Design]) -> None:
    """By their values where these are known, and else by name."""
    named: dict[str, int] = {}
    probes = max((len(design.sketch) for design in designs if design.sketch is not None), default=0)
    values, count = np.full((sum(len(design.names) for design in designs), probes), np.nan), 0
    for design in sorted(designs, key=lambda design: design.sketch is None):
        earlier = count
        for i, name in enumerate(design.names):
            identity = named.get(plain_name(name))
            if design.sketch is not None and name != INTERCEPT:
                column = design.sketch[:, i]
                near = _EQUAL * np.abs(column).max()
                close = np.flatnonzero(np.abs(values[:earlier, 0] - column[0]) <= near)
                equal = close[(np.abs(values[close] - column) <= near).all(axis=1)].tolist()
                if identity not in equal:
                    taken = design.identities.values()
                    identity = next((other for other in equal if near and other not in taken), None)
                values[count] = column if identity is None else np.nan
            if identity is None:
                identity, count = count, count + 1
            design.identities[name] = identity
            named.setdefault(plain_name(name), identity)


def _dependent(designs: Sequence[Design], length: int) -> set[int] | None:
    """The columns that take part in a linear dependence. None if the rows are unknown, or too few to tell."""
    columns: dict[int, np.ndarray] = {}
    offsets = []
    for design in designs:
        if design.sketch is None:
            return None
        columns |= dict(zip(design.identities.values(), design.sketch.T))
        offsets.append(design.sketch[:, -1])
    gap = offsets[0] - offsets[-1]
    differ = np.linalg.norm(gap) > _DEPENDENT * np.linalg.norm(offsets[0])
    matrix = np.column_stack([*columns.values(), gap * differ])
    lengths = np.linalg.norm(matrix, axis=0)
    _, singular, axes = np.linalg.svd(matrix / np.where(lengths > 0, lengths, 1.0))
    rank = np.count_nonzero(singular > _DEPENDENT)
    involved = np.linalg.norm(axes[rank:], axis=0) > _NOISE / singular[:rank].min(initial=1.0)
    found = {identity for identity, marked in zip(columns, involved) if marked}
    return None if found and rank >= min(length, len(matrix)) else found


@dataclass(frozen=True)
class _Operand:
    """What a term multiplies. `learned` are the levels and transforms' states that shape its columns."""

    name: str
    variables: frozenset[str]
    learned: str
    is_factor: bool


_Terms = dict[frozenset[_Operand], list[str]]


def _terms(design: Design) -> _Terms:
    """The columns of each term. The intercept has no operands, and an offset no columns."""
    terms = {frozenset[_Operand](): [INTERCEPT]} if INTERCEPT in design.names else {}
    if design.key is None:
        return terms
    design_spec = design.model.design_spec
    term_list, learned = make_plan(design_spec.request).term_lists[design.key], design_spec.learned
    operands = {}
    for operand in itertools.chain(*term_list.terms):
        states = [state for call, state in learned.states.items() if call in operand.name]
        shaped_by = repr((learned.levels.get(operand.name), states))
        operands[operand.name] = _Operand(
            operand.name, frozenset(operand.columns), shaped_by, operand.name in learned.levels
        )
    for term in design_spec.terms(design.key):
        terms[frozenset(operands[name] for name in term.factors)] = [design.names[i] for i in term.columns]
    for offset in term_list.offsets:
        terms[frozenset([_Operand(f"offset({offset.name})", frozenset(offset.columns), "", False)])] = []
    return terms


def _recoded_terms(mine: _Terms, theirs: _Terms) -> Iterator[frozenset[_Operand]]:
    """The terms of `mine` that `theirs` may write in another way."""
    own, other = (frozenset[_Operand]().union(*terms) for terms in (mine, theirs))
    rewritten = frozenset[str]().union(*(operand.variables for operand in other - own))
    for term, columns in mine.items():
        recoded = sorted(map(plain_name, columns)) != sorted(map(plain_name, theirs.get(term, columns)))
        # A factor whose margin is missing gets a column for every level, and these add up to that margin.
        spans = any(
            margin < term and margin not in mine and all(operand.is_factor for operand in term - margin)
            for margin in theirs
        )
        if recoded or spans or any(operand.variables & rewritten for operand in term - other):
            yield term


def _recoded(first: Design, second: Design) -> set[int]:
    """From the formulas alone, erring on the safe side: `x` and `log(x)` count as two ways to write one."""

    def variables(term: frozenset[_Operand]) -> frozenset[str]:
        return frozenset[str]().union(*(operand.variables for operand in term))

    one, two = _terms(first), _terms(second)
    affected = [variables(term) for term in (*_recoded_terms(one, two), *_recoded_terms(two, one))]
    return {
        design.identities[column]
        for design, terms in ((first, one), (second, two))
        for term, columns in terms.items()
        if any(variables(term) <= names for names in affected)
        for column in columns
    }
