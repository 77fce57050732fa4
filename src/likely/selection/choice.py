"""Choosing by likelihood ratio tests: up a nested sequence, or down a tree of choices."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from likely.arguments import Kind
from likely.errors import LikelyError, NoMaximum, listed
from likely.selection.comparability import Fitted, is_usable, named_fits, require_comparable, why_unusable
from likely.selection.ratio import Tested

_NAME = Kind("the name of a fit", hash)


@dataclass(frozen=True)
class Fork:
    """A test of the fit named `simple` against `complex`, and where each outcome leads.

    `kept` follows if the simple model stands, and `rejected` if not. Each is another fork, or the name of the
    fit that is chosen; left out, it is the winner of this test.
    """

    simple: str
    complex: str
    kept: Fork | str | None = None
    rejected: Fork | str | None = None

    def __post_init__(self) -> None:
        for field, value in vars(self).items():
            _NAME.checked(field, value)

    def names(self) -> list[str]:
        branches = [branch for branch in (self.kept, self.rejected) if branch is not None]
        later = [
            name for branch in branches for name in (branch.names() if isinstance(branch, Fork) else [branch])
        ]
        return [self.simple, self.complex, *later]


@dataclass(frozen=True, eq=False, repr=False)
class Chosen:
    """`steps` are the tests that were made, in order. Each has the two models' `names`, and `rejected`."""

    best: object
    steps: tuple[Tested, ...]
    alpha: float
    fits: Mapping[str, object]
    left_out: Mapping[str, str]
    notes: tuple[str, ...] = ()


def choose(
    given: object,
    tree: Fork | None,
    alpha: float,
    test: Callable[[Fitted, Fitted, tuple[str, str]], Tested],
) -> Chosen:
    fits, left_out = named_fits(given), {}
    require_comparable(fits)
    if tree is None:
        left_out = {name: why_unusable(fit) for name, fit in fits.items() if not is_usable(fit)}
        if len(fits) - len(left_out) < 2:
            error = NoMaximum if len(fits) > 1 else LikelyError
            raise error("A choice needs at least two fits with a maximum, from the simplest up.")
        tree = _ladder([name for name in fits if name not in left_out])
    if missing := [name for name in dict.fromkeys(tree.names()) if name not in fits]:
        raise LikelyError(f"The tree names {listed(missing)}, but the fits are {listed(fits)}.")
    steps = []
    at: Fork | str = tree
    while isinstance(at, Fork):
        steps.append(step := test(fits[at.simple], fits[at.complex], (at.simple, at.complex)))
        winner, branch = (at.complex, at.rejected) if step.rejected else (at.simple, at.kept)
        at = winner if branch is None else branch
    return Chosen(at, tuple(steps), alpha, fits, left_out)


def _ladder(names: list[str]) -> Fork:
    """Each model against the next, for as long as the simpler one is rejected."""
    fork = Fork(*names[-2:])
    for simple, larger in reversed(list(itertools.pairwise(names[:-1]))):
        fork = Fork(simple, larger, rejected=fork)
    return fork
