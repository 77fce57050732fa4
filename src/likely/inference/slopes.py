"""Average marginal effects: how the expected response moves with a column, through every parameter."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from likely.errors import LikelyError, listed
from likely.formula.expression import called, column_named
from likely.formula.frame import Frame
from likely.formula.frames import grouping
from likely.inference.averages import Averages, Setting, Sum
from likely.inference.composites import Combined, Stacked
from likely.inference.derived import Derived
from likely.inference.labels import keyed, response_of, subject_of
from likely.inference.population import OF_SUCCESSES, Population, Values, has_chances
from likely.inference.quantities import Functional, OfParameters
from likely.regression.mean_columns import factor_key, mean_columns, mean_inputs, mean_operands
from likely.regression.symbols import theta_input
from likely.symbolic import ZERO, symbol
from likely.types import Numbers

# A column is moved either way by this share of its spread. Where it is positive, a row is moved by no more
# than the second share of its own value, as a logarithm needs, and by no less than the third of the spread.
_OF_SPREAD, _OF_VALUE, _LEAST = 1e-4, 1e-3, 1e-9
# A predictor is moved by this share of the step of its derivatives.
_OF_STEP = 0.1
_JUMPING = ("floor", "ceil", "round", "rint", "trunc", "sign", "C")
_MOST_GROUPS = 1000


def slopes(population: Population, columns: Sequence[str] | None, at: Values, by: Sequence[str]) -> Derived:
    model, notes = population.model, list[str]()
    chosen = list(dict.fromkeys(map(population.named, columns or mean_columns(model, offsets=False))))
    if jumping := [name for name in chosen if population.levels(name) is None and _jumps(population, name)]:
        cause = f"The mean moves in steps with {listed(jumping)}, so it has no slope there."
        if columns:
            raise LikelyError(cause, "Compare its `means` at chosen values.")
        chosen, notes = [name for name in chosen if name not in jumping], [cause]
    if not chosen:
        raise LikelyError("The mean depends on no column, so it has no slopes.", *notes)
    names, settings = population.combinations(at)
    groups = _subgroups(population, by)
    cases = [
        _Case(population, *case)
        for case in itertools.product(settings, population.levels_of_response, groups.values())
    ]
    labelled = list(itertools.product(settings, population.levels_of_response, groups))
    found = [
        (term, i, part)
        for name in chosen
        for i, case in enumerate(cases)
        for term, part in case.effects_of(name)
    ]
    order = {term: position for position, term in enumerate(dict.fromkeys(term for term, _, _ in found))}
    found.sort(key=lambda entry: order[entry[0]])
    shown: dict[str, list[object]] = {"term": [term for term, _, _ in found]}
    shown |= {name: [labelled[i][2][j] for _, i, _ in found] for j, name in enumerate(by)}
    shown |= {
        f"at {name}" if name in shown else name: [labelled[i][0][name] for _, i, _ in found] for name in names
    }
    if has_chances(model.family):
        shown[response_of(model)] = [model.family.levels[labelled[i][1] or 0] for _, i, _ in found]
    if model.family.trials and np.any(cases[0].setting({}, 1.0).distributions.rows.trials(model) != 1):
        notes.append(OF_SUCCESSES)
    notes += population.remarks()
    labels, keys = keyed(shown)
    functional = Stacked([part for _, _, part in found])
    return Derived(
        population.result,
        functional,
        f"Average effect on {subject_of(model)}",
        labels,
        keys,
        0.0,
        tuple(notes),
    )


def _jumps(population: Population, column: str) -> bool:
    trees = (o.tree for o in mean_operands(population.model) if o.tree is not None)
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.expr))
    return any(_is_a_step(node) and column in _columns_in(node) for node in nodes)


def _is_a_step(node: ast.expr) -> bool:
    whole_part = isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod)
    return whole_part or isinstance(node, ast.Compare) or called(node) in _JUMPING


def _columns_in(tree: ast.expr) -> set[str | None]:
    return {column_named(node) for node in ast.walk(tree) if isinstance(node, ast.expr)}


def _subgroups(population: Population, by: Sequence[str]) -> dict[tuple[Hashable, ...], np.ndarray | None]:
    """The rows of each."""
    if not by:
        return {(): None}
    groupings = [grouping(population.table, name, Frame(population.table.n_rows, None)) for name in by]
    present, codes = np.unique(np.column_stack([g.codes for g in groupings]), axis=0, return_inverse=True)
    if len(present) > _MOST_GROUPS:
        raise LikelyError(f"{listed(by)} makes {len(present):,} subgroups; the limit is {_MOST_GROUPS:,}.")
    members = np.split(np.argsort(codes.ravel(), kind="stable"), np.cumsum(np.bincount(codes.ravel()))[:-1])
    return {
        tuple(g.levels[code] for g, code in zip(groupings, row)): rows
        for row, rows in zip(present.tolist(), members)
    }


@dataclass(frozen=True)
class _Case:
    """The `rows` of a subgroup, with some columns set to `values`."""

    population: Population
    values: Values
    level: int | None
    rows: np.ndarray | None

    def effects_of(self, column: str) -> Iterator[tuple[str, Functional]]:
        if (levels := self.population.levels(column)) is None:
            entries = _linear_entries(self.population, column)
            yield column, self._of_curve(column) if entries is None else self._of_line(entries)
            return
        base = _baseline(self.population, column, levels)
        others = [level for level in levels if level != base]
        below = functools.partial(self.setting, {column: base}, -1.0)
        sums = [[functools.partial(self.setting, {column: level}, 1.0), below] for level in others]
        averages, is_factor = (
            Averages(self.population.result, sums),
            factor_key(self.population.model, column),
        )
        for i, level in enumerate(others):
            yield f"{column}[T.{level}]" if is_factor else column, averages.only(i)

    def setting(self, changed: Values, multiple: Numbers) -> Setting:
        setting = self.population.setting({**self.values, **changed}, self.level, self.rows)
        multiple = (
            multiple[self.rows] if self.rows is not None and isinstance(multiple, np.ndarray) else multiple
        )
        return replace(setting, weights=setting.weights * multiple)

    @functools.cached_property
    def _by_predictor(self) -> dict[int, Functional]:
        """The average slope of the mean in each predictor, which all columns that enter as lines share."""
        here, model = self.setting({}, 1.0), self.population.model

        def moved(position: int, step: float) -> Setting:
            return replace(
                here, weights=here.weights / (2 * step), shifts={model.predictors[position].symbol: step}
            )

        steps = {
            i: _OF_STEP * step
            for i, step in zip(here.moving, here.steps.tolist())
            if model.predictors[i].by_row
        }
        sums: list[Sum] = [
            [functools.partial(moved, i, side * step) for side in (1, -1)] for i, step in steps.items()
        ]
        averages = Averages(self.population.result, sums)
        return {position: averages.only(i) for i, position in enumerate(steps)}

    def _of_line(self, entries: dict[int, int]) -> Functional:
        operands = [
            operand
            for position, entry in entries.items()
            for operand in (OfParameters(symbol(theta_input(entry))), self._by_predictor[position])
        ]
        if not operands:
            return OfParameters(ZERO)
        return Combined(lambda *parts: sum(a * b for a, b in zip(parts[::2], parts[1::2])), operands)

    def _of_curve(self, column: str) -> Functional:
        below, above = _either_side(self.population, column, self.values.get(column))
        sides = [
            functools.partial(self.setting, {column: at}, sign / (above - below))
            for at, sign in ((above, 1), (below, -1))
        ]
        return Averages(self.population.result, [sides]).only(0)


def _baseline(population: Population, column: str, levels: Sequence[Hashable]) -> Hashable:
    """The level that has no coefficient, or else the first."""
    design_spec, key = population.model.design_spec, factor_key(population.model, column)
    names = {name for design in design_spec.layouts for name in design_spec.names(design)}
    without = [level for level in levels if f"{key}[T.{level}]" not in names]
    return without[0] if len(without) == 1 else levels[0]


def _linear_entries(population: Population, column: str) -> dict[int, int] | None:
    """By predictor, the entry of theta that multiplies the column, if that is all that it does."""
    model, entries = population.model, {}
    inputs = mean_inputs(model)
    if column in model.columns:
        return None
    for term_list in model.design_spec.plan.term_lists.values():
        uses = [
            term for term in (*term_list.terms, term_list.offsets) if any(column in o.columns for o in term)
        ]
        in_effects = any(column in term.written for term in term_list.random)
        if in_effects or any(
            len(term) > 1 or term[0].tree is not None or term is term_list.offsets for term in uses
        ):
            return None
    for position, predictor in enumerate(model.predictors):
        if (
            predictor.design
            and predictor.symbol in inputs
            and column in (names := model.design_spec.names(predictor.design))
        ):
            entries[position] = predictor.entries.stop - len(names) + names.index(column)
    return entries


def _either_side(population: Population, column: str, given: object) -> tuple[Numbers, Numbers]:
    """Values just below and just above each row's own, or the one that is `given`."""
    seen = np.zeros(0)
    if given is None or population.has_table:
        if (raw := population.table.column(column)).kind not in ("float", "integer"):
            raise LikelyError(
                f"`{column}` holds no numbers, so it has no slope.", "Leave it out of `columns`."
            )
        seen = raw.values.astype(np.float64)
    if given is not None and not isinstance(given, int | float):
        raise LikelyError(f"`at` needs a number for `{column}`, not {given!r}.")
    here = seen if given is None else np.float64(given)
    spread = (float(seen.std()) if len(seen) else 0.0) or float(np.abs(here).max()) or 1.0
    step = np.full(here.shape, _OF_SPREAD * spread)
    if min(seen.min(initial=np.inf), here.min()) > 0:
        step = np.minimum(step, np.maximum(_OF_VALUE * here, np.minimum(_LEAST * spread, here / 2)))
    below, above = here - step, here + step
    if len(seen) and np.ptp(seen):
        # A spline, or a root, may not be defined beyond the fitted values.
        below = np.where(here >= seen.min(), np.maximum(below, seen.min()), below)
        above = np.where(here <= seen.max(), np.minimum(above, seen.max()), above)
    return below[()], above[()]
