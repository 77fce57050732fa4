"""A hidden Markov model: a mixture whose component at each step depends on that of the step before."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from likely.errors import LikelyError
from likely.families import Family, Mixture, as_family, register
from likely.families.components import MAX_COMPONENTS, Components
from likely.families.parts import Embedding, Known, Shape, Values, probability
from likely.families.sample import Sample
from likely.models.hidden_markov.chain import Chain, moves
from likely.symbolic import Expr
from likely.types import Numbers

# Chances that are written to six digits sum to 1 within this.
SUM_TOLERANCE = 1e-5
# The share of each start's transitions that is spread evenly, to keep it off the edges.
_EVEN_SHARE = 0.03


def transition_name(origin: int, target: int) -> str:
    return f"transition[{origin + 1},{target + 1}]"


class HiddenMarkov(Components):
    """Each value comes from one of `components`, its state, and the states follow a Markov chain.

    The states' parameters are numbered, `mu[1]`, `mu[2]`, ..., and `transition[1,2]` is the chance of going
    from state 1 to state 2. The chain starts from its stationary distribution. A formula's right side drives
    the first parameter of each state that leaves it out. `transition` fixes the chances by a list of rows, in
    which None leaves one free.

    Examples
    --------
    >>> fit = lk.fit(table, "count", lk.HiddenMarkov(lk.Poisson(), lk.Poisson()))
    >>> fit.states(), fit.membership()
    """

    has_row_density = False

    def __init__(
        self, *components: Family | str, transition: Sequence[Sequence[float | None]] | None = None
    ) -> None:
        if not 2 <= len(components) <= MAX_COMPONENTS:
            raise LikelyError(
                f"A HiddenMarkov has 2 to {MAX_COMPONENTS} states, as in HiddenMarkov(Normal(), Normal())."
            )
        self._take_in(list(map(as_family, components)))
        self.moves = tuple(transition_name(*move) for move in moves(len(components)))
        self.parameters += tuple(probability(name, link="identity") for name in self.moves)
        if transition is not None:
            self._given |= self.as_moves(self._by_name(transition), "transition")

    def _by_name(self, transition: Sequence[Sequence[float | None]]) -> dict[str, float]:
        count = len(self.components)
        try:
            table = np.array(transition, float)
        except (TypeError, ValueError, OverflowError):
            table = np.empty(0)
        if table.shape != (count, count):
            raise LikelyError(
                f"`transition` of HiddenMarkov is a list of {count} rows, of {count} chances each."
            )
        return {transition_name(i, j): float(table[i, j]) for i, j in np.argwhere(~np.isnan(table))}

    def as_moves(self, values: Mapping[str, float], option: str) -> dict[str, float]:
        """The same values, with any chance of staying turned into that of the one move it leaves open."""
        values, count = dict(values), len(self.components)
        for state in range(count):
            row, staying = [transition_name(state, j) for j in range(count)], transition_name(state, state)
            stated = [values[name] for name in row if name in values]
            left, unstated = 1 - sum(stated), [name for name in row if name not in values]
            if min([left + SUM_TOLERANCE, *stated]) < 0 or (left > SUM_TOLERANCE and not unstated):
                raise LikelyError(
                    f"In `{option}`, the transitions from state {state + 1} must be chances that sum to 1."
                )
            if left < SUM_TOLERANCE and (staying in values or len(unstated) > 1):
                values |= dict.fromkeys(unstated, 0.0)
            elif staying in values and len(unstated) == 1:
                values[unstated[0]] = left
            elif staying in values and unstated:
                raise LikelyError(
                    f"`{staying}` is what the other transitions from its state leave of 1, so `{option}` "
                    "cannot set it alone.",
                    "Give those instead.",
                )
            values.pop(staying, None)
        return values

    def _stated_transitions(self) -> list[list[float | None]] | None:
        states = range(len(self.components))
        rows = [[self._given.get(transition_name(i, j)) for j in states] for i in states]
        return rows if any(name in self._given for name in self.moves) else None

    def __repr__(self) -> str:
        stated = self._stated_transitions()
        transition = [f"transition={stated}"] if stated else []
        return f"HiddenMarkov({', '.join([*map(repr, self.components), *transition])})"

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        stated = self._stated_transitions()
        return list(self.components), {"transition": stated}

    def freed(self) -> HiddenMarkov:
        return HiddenMarkov(*(family.freed() for family in self.components))

    def embeddings(self, small: Family, values: Values) -> Iterator[Embedding]:
        count = len(self.components)
        for placed in self.placings(small, values):
            if not isinstance(small, Components) or len(small.components) < count:
                yield Embedding(placed, "a state that is absent has no identified parameters")
            elif isinstance(small, Mixture):
                weights = small.long_run_shares(values)
                yield Embedding(placed | {transition_name(i, j): weights[j] for i, j in moves(count)})
            else:
                yield Embedding(placed | {name: values[name] for name in self.moves})

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        raise LikelyError(
            "A HiddenMarkov value's distribution depends on the past. Use a fit's `predict` or `forecast`."
        )

    def chain(self, params: Known) -> Chain:
        chances = np.column_stack(np.broadcast_arrays(*(np.ravel(params[name]) for name in self.moves)))
        with np.errstate(all="ignore"):
            return Chain.of(chances, len(self.components))

    def long_run_shares(self, params: Known) -> np.ndarray:
        return self.chain(params).stationary.T

    def draw(self, rng: np.random.Generator, size: Shape, /, **params: Numbers) -> Numbers:
        """Stationary series, along the last axis."""
        return self.draw_from(self.chain(params).stationary[0], rng, size, params)

    def draw_from(
        self, first: np.ndarray, rng: np.random.Generator, size: Shape, params: Known
    ) -> np.ndarray:
        """Series whose first state has the chances `first`."""
        if np.isnan(first).any():
            raise LikelyError(DISCONNECTED)
        if not math.prod(size):
            return np.empty(size)
        states = self.chain(params).paths(first, rng, (math.prod(size[:-1]), size[-1] if size else 1))
        return np.choose(states.reshape(size), [f.draw(rng, size, **own) for f, own in self.split(params)])

    def choice_start(
        self,
        sample: Sample,
        known: Known,
        memberships: Sequence[np.ndarray],
        in_time: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> Values:
        """How often each component follows each other. `in_time` puts values by row in order of time."""
        count = len(self.components)
        shares = in_time(np.stack(np.broadcast_arrays(*memberships), axis=1))
        counts = shares[..., :-1] @ shares[..., 1:].mT + 1 / count
        chances = (1 - _EVEN_SHARE) * counts / counts.sum(axis=2, keepdims=True) + _EVEN_SHARE / count
        values: dict[str, Numbers] = {}
        for state, row in enumerate(chances.swapaxes(0, 1)):
            names = [transition_name(state, j) for j in range(count)]
            free = [j for j, name in enumerate(names) if name not in known]
            left = 1 - sum(known.get(name, 0.0) for name in names)
            values |= {names[j]: left * row[:, [j]] / row[:, free].sum(axis=1, keepdims=True) for j in free}
        return {name: values.get(name, known.get(name, 0.0)) for name in self.moves}


DISCONNECTED = (
    "With these transitions some states never lead to each other, so the chain has no single stationary "
    "distribution to start from."
)

register(HiddenMarkov)
