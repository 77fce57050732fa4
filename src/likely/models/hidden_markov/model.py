"""A series whose rows come from states that are not seen."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from likely.errors import LikelyError, joined, listed
from likely.families import Family
from likely.formula.design_spec import DesignSpec
from likely.formula.frame import Frame
from likely.formula.plan import Plan
from likely.models.abilities import Exchangeable, HiddenStates
from likely.models.hidden_markov.family import DISCONNECTED, SUM_TOLERANCE, HiddenMarkov, transition_name
from likely.models.hidden_markov.labels import StateLabels
from likely.models.hidden_markov.likelihood import MarkovObjective
from likely.models.hidden_markov.starts import starts_for
from likely.models.hidden_markov.states import MarkovDistributions
from likely.models.protocols import Estimate
from likely.models.series.model import SeriesModel
from likely.models.series.timeline import Timeline
from likely.optimize.inequalities import Inequality
from likely.optimize.sum_bounds import SumBound
from likely.regression.blocks import Block, Remainder, Scalar
from likely.regression.row_sum import RowObjective
from likely.regression.rows import Rows
from likely.regression.specification import Specification
from likely.regression.starts import StartRule
from likely.tables.table import Table

MAX_PARAMETERS = 400
# Chances this small are what the solver's barrier leaves of 0.
_CUT_OFF = 1e-9


class HiddenMarkovModel(SeriesModel, HiddenStates, Exchangeable):
    """Theta holds the chance of each move, so one of 0 is an ordinary bound. That of staying is the rest."""

    family: HiddenMarkov
    title, remembers, conditionals = "HiddenMarkov", "state", MarkovDistributions
    stretches, longest_lag = 8, 1

    def __init__(
        self, specification: Specification, design_spec: DesignSpec, columns: Sequence[str] = ()
    ) -> None:
        family = specification.family
        assert isinstance(family, HiddenMarkov)
        fixed, start = (
            family.as_moves(specification.fixed, "fixed"),
            family.as_moves(specification.start, "start"),
        )
        super().__init__(replace(specification, fixed=fixed, start=start), design_spec, columns)
        if self.parameters.size > MAX_PARAMETERS:
            raise LikelyError(
                f"A HiddenMarkov has at most {MAX_PARAMETERS} parameters, not {self.parameters.size:,}."
            )

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family, HiddenMarkov)

    # Its transitions.

    def _moves(self, state: int, inward: bool = False) -> list[str]:
        others = [j for j in range(len(self.family.components)) if j != state]
        return [transition_name(j, state) if inward else transition_name(state, j) for j in others]

    @cached_property
    def _staying(self) -> list[Remainder]:
        sums = (self.held_and_free(self._moves(state)) for state in range(len(self.family.components)))
        return [Remainder(transition_name(j, j), 1 - held, free) for j, (held, free) in enumerate(sums)]

    def joined_blocks(self) -> list[Block]:
        """The transitions come last, row by row."""
        blocks, states = super().joined_blocks(), range(len(self.family.components))
        named: dict[str, Block] = {
            b.name: b for b in blocks if isinstance(b, Scalar) and b.name in self.family.moves
        }
        others = blocks[: len(blocks) - len(named)]
        named |= {rest.name: rest for rest in self._staying if rest.entries}
        return others + [
            named[name] for i in states for j in states if (name := transition_name(i, j)) in named
        ]

    @cached_property
    def fixed(self) -> dict[str, float]:
        return super().fixed | {rest.name: max(rest.total, 0.0) for rest in self._staying if not rest.entries}

    @cached_property
    def sum_bounds(self) -> Sequence[SumBound]:
        """No chance of staying is negative. With two states, the bounds of the moves see to that."""
        rows = (rest for rest in self._staying if rest.entries and len(self._staying) > 2)
        return [SumBound(rest.entries, -1.0, rest.total) for rest in rows]

    @cached_property
    def inequalities(self) -> Sequence[Inequality]:
        """No state is cut off. The likelihood of several series can rise towards that, if none moves."""
        if self.specification.series is None:
            return ()
        links = {
            self.held_and_free(self._moves(j) + self._moves(j, inward=True))
            for j in range(len(self._staying))
        }
        return [
            Inequality.of_sum(SumBound(free, 1.0, 0.0)) for held, free in sorted(links) if free and not held
        ]

    def usable_rows(self, rows: Rows, frame: Frame) -> Rows:
        if min(rest.total for rest in self._staying) < -SUM_TOLERANCE:
            raise LikelyError("The fixed transitions from one state sum to more than 1.")
        if np.isnan(self.family.chain(dict.fromkeys(self.family.moves, 0.01) | self.fixed).stationary).any():
            raise LikelyError(DISCONNECTED)
        return rows

    # Its maxima.

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return MarkovObjective(self, rows, cells, multiplier)

    def start_rule(self, rows: Rows, warm: bool = False) -> StartRule:
        return functools.partial(starts_for, self.family, Timeline.of(rows))

    @cached_property
    def labels(self) -> StateLabels | None:
        return None if self.constants.keys() & set(self.family.moves) else StateLabels.of(self)

    def canonical(self, theta: np.ndarray) -> np.ndarray:
        theta = super().canonical(theta)
        return theta if self.labels is None else self.labels.in_order(theta)

    def on_spike(self, theta: np.ndarray, observations: np.ndarray) -> np.ndarray:
        values = dict(zip(self.parameters.names, self.parameters.values(theta).T))
        return self.family.spurious(self.fixed | values, observations)

    def joint_bound_reached(self, values: Mapping[str, float]) -> str:
        values, states = self.fixed | dict(values), range(len(self._staying))
        links = (sum(values[name] for name in self._moves(j) + self._moves(j, inward=True)) for j in states)
        if min(links) > _CUT_OFF:
            return ""
        return "At the maximum a state is never entered or left: some series keep to it throughout."

    def why_flat(self, names: Sequence[str]) -> str:
        return (
            f"Some states coincide or are never visited, so the likelihood is flat along {listed(names)}, "
            "and the errors of those states mean little. Fit fewer states."
        )

    def notes(self, estimate: Estimate, cov_factor: np.ndarray) -> tuple[str, ...]:
        chain = self.family.chain(self.values_at(estimate.theta))
        shares = joined(
            [
                f"{share:.0%}" if 0.01 < share < 0.99 else f"{100 * share:.3g}%"
                for share in chain.stationary[0]
            ]
        )
        spells = joined([f"{steps:.3g}" for steps in 1 / (1 - chain.transitions[0].diagonal())])
        note = (
            f"In the long run the states take {shares} of the time, in spells of {spells} steps on average."
        )
        return (*super().notes(estimate, cov_factor), note)

    # Its states.

    def _given_all(self, estimate: Estimate, newdata: Table | None) -> MarkovDistributions:
        found = self.distributions(estimate, newdata, response=True)
        assert isinstance(found, MarkovDistributions)
        return found

    def membership(self, estimate: Estimate, newdata: Table | None) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._given_all(estimate, newdata).membership()

    def states(self, estimate: Estimate, newdata: Table | None) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._given_all(estimate, newdata).likeliest_path()
