"""What the expected response depends on. New rows need no other columns for it."""

from __future__ import annotations

import ast

import numpy as np

from likely.families.links import between
from likely.formula.expression import Expression, called, column_named
from likely.regression.regression import Regression
from likely.regression.symbols import column_input, offset_input
from likely.symbolic import symbol
from likely.tables.table import Table


def mean_parameters(model: Regression) -> set[str]:
    """Those of the family that move its mean, at arbitrary values. All, if that cannot be seen."""
    family = model.family
    names = [parameter.name for parameter in family.parameters]
    if family.response not in ("number", "binary") or family.wraps or len(names) == 1:
        return set(names)
    moves = 0.37 + 0.1 * np.arange(len(names)) + 0.21 * np.eye(len(names) + 1, len(names), -1)
    params = {
        p.name: np.round(10 * column) if p.whole else between(p.lower, p.upper).inverse(column)
        for p, column in zip(family.parameters, moves.T)
    }
    with np.errstate(all="ignore"):
        means = family.expectation(**params) + np.zeros(len(moves))
    return {name for name, mean in zip(names, means[1:]) if not (mean == means[0] and np.isfinite(mean))}


def mean_inputs(model: Regression) -> set[str]:
    """The predictors, offsets and columns that it reads."""
    return {symbol for name in mean_parameters(model) for symbol in model.response_scale[name].symbols}


def mean_operands(model: Regression, offsets: bool = True) -> list[Expression]:
    """The factors of every term that it depends on."""
    inputs, found = mean_inputs(model), []
    designs = {predictor.design for predictor in model.predictors if predictor.symbol in inputs}
    for design, term_list in model.design_spec.plan.term_lists.items():
        found += [operand for term in term_list.terms for operand in term] * (design in designs)
        slopes = (term for random in term_list.random for term in random.effects.terms)
        found += [operand for term in slopes for operand in term] * bool(
            model.unseen_term(design).symbols & inputs
        )
        found += term_list.offsets * (offsets and offset_input(design) in inputs)
    return found


def mean_columns(model: Regression, offsets: bool = True) -> list[str]:
    """In the model's order. Trials are left out: without them, the mean is that of one trial."""
    inputs, trials = mean_inputs(model), model.response_scale.get(model.family.trials or "")
    used = {name for operand in mean_operands(model, offsets) for name in operand.columns}
    used |= {
        name
        for name in model.columns
        if column_input(name) in inputs and symbol(column_input(name)) is not trials
    }
    return [name for name in model.design_spec.needs if name in used]


def factor_key(model: Regression, column: str) -> str | None:
    """The name under which the column's levels are known, if it is a factor as it stands or in `C(...)`."""
    for term_list in model.design_spec.plan.term_lists.values():
        terms = [*term_list.terms, *(term for random in term_list.random for term in random.effects.terms)]
        for operand in (operand for term in terms for operand in term):
            tree = operand.tree
            whole = tree is None or (
                isinstance(tree, ast.Call) and called(tree) == "C" and column_named(tree.args[0]) == column
            )
            if whole and operand.columns == (column,) and operand.name in model.design_spec.learned.levels:
                return operand.name
    return None


def with_idle_columns(model: Regression, table: Table) -> Table:
    """With a stand-in for each column that the table lacks, and that the mean has no use for."""
    lacking = [name for name in model.design_spec.needs if name not in table]
    if not lacking or table.is_sample or set(lacking) & set(mean_columns(model)):
        return table
    return table.with_values({name: _stand_in(model, name) for name in lacking})


def _stand_in(model: Regression, column: str) -> object:
    learned = model.design_spec.learned
    if (key := factor_key(model, column)) is not None:
        return learned.levels[key][0]
    for key, state in learned.states.items():
        if key == f"days({column})":
            return np.datetime64(0, "D")
        if key.partition("(")[2].startswith(f"{column},") and "lower_bound" in state:
            return state["lower_bound"]
    return 1.0
