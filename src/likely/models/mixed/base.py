"""A regression whose linear predictors have random effects: its parameters, and draws of the effects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from likely.errors import LikelyError
from likely.families import LogNormal, Normal
from likely.families.links import Link
from likely.families.parts import Parameter, positive
from likely.families.sample import Sample
from likely.formula.random_effects import INTERCEPT
from likely.models.mixed.covariance import Correlations, covariance_factor
from likely.models.mixed.structure import Structure, Term, effect_input
from likely.models.regression_model import RegressionModel
from likely.regression.blocks import Block, Scalar
from likely.regression.regression import LinearPredictor
from likely.regression.rows import Rows
from likely.regression.specification import MAIN
from likely.regression.symbols import Inputs, evaluated, is_estimated, predictor_input, slope_input
from likely.symbolic import ZERO, Expr, constant, symbol

# Derivatives by the coefficients of sigma are differences, whose number grows with the square of theirs.
MOST_TERMS_OF_SIGMA = 15


class WithEffects(RegressionModel):
    varies_by_row = True

    @cached_property
    def structure(self) -> Structure:
        return Structure.of(self.design_spec, self._prefix)

    def owner(self, design: str) -> str:
        """The family's parameter, or the name in an expression, whose terms these are."""
        return self.family.main[0] if design == MAIN else design

    def _prefix(self, design: str) -> str:
        labels = {parameter.name: parameter.label for parameter in self.family.parameters}
        return "" if design == MAIN else f"{labels.get(design) or design}."

    def link_of(self, design: str) -> Link:
        return self.linked[self.owner(design)][0]

    def tied_links(self, name: str) -> list[tuple[str, Link]]:
        designs = (term.design for term in self.structure.terms if name in term.names)
        return [(self.owner(design), self.link_of(design)) for design in designs]

    def unseen_term(self, design: str) -> Expr:
        return symbol(effect_input(design)) if design in self.structure.designs else ZERO

    def own_parameters(self) -> Sequence[Parameter]:
        family = self.family
        if len(family.main) != 1 or family.shares or not family.has_row_density:
            raise LikelyError(f"Random effects need a family with one linear predictor, not {family.name}.")
        if self.specification.weighting == "sampling":
            raise LikelyError(
                "Sampling weights cannot go with random effects: the variances would depend on their scale.",
                "Leave out the random terms, and cluster the errors with `robust`.",
            )
        found = []
        for term in self.structure.terms:
            for name, (i, j) in zip(term.names, term.pairs):
                found.append(positive(name) if i == j else Parameter(name, "atanh", -1.0, 1.0))
                if name in self.specification.fixed:
                    _check_fixed(term, name, (i, j), self.specification.fixed[name])
        return found

    def own_start(self, predictor: LinearPredictor, sample: Sample) -> float | np.ndarray:
        """Only a placeholder: the likelihood chooses its own."""
        return 0.5

    def joined_blocks(self) -> list[Block]:
        blocks = super().joined_blocks()
        for term in (term for term in self.structure.terms if term.size > 2):
            names = [block.name if isinstance(block, Scalar) else None for block in blocks]
            first, own = names.index(term.names[term.size]), Correlations(term)
            blocks[first : first + own.size] = [own]
        return blocks

    @cached_property
    def family_size(self) -> int:
        """How many entries of theta come before those of the covariances."""
        return self.parameters.size - sum(predictor.name in self.own for predictor in self.predictors)

    @cached_property
    def mean_entries(self) -> np.ndarray:
        """Those of theta that do for all groups what the effects do for one."""
        shifted = (
            predictor.entries
            for predictor in self.predictors
            if predictor.design in self.structure.designs
            or predictor.parameter is None
            or predictor.name in (*self.family.main, *self.family.rising)
        )
        return np.r_[np.zeros(0, int), *shifted]

    @cached_property
    def factors(self) -> dict[Term, list[Expr]]:
        """The entries of an upper triangular factor of each term's covariance."""

        def on_atanh_scale(name: str) -> Expr:
            return (
                constant(np.arctanh(self.fixed[name]))
                if name in self.fixed
                else symbol(predictor_input(name))
            )

        return {
            term: covariance_factor(
                term,
                [
                    self.own[name] if i == j else on_atanh_scale(name)
                    for name, (i, j) in zip(term.names, term.pairs)
                ],
            )
            for term in self.structure.terms
        }

    def loadings(self, term: Term, known: Inputs) -> list[np.ndarray]:
        """What each of a group's standard normal variables adds to a row's predictor."""
        found: list[np.ndarray] = [np.zeros(()) for _ in term.columns]
        for (i, j), entry in zip(term.pairs, self.factors[term]):
            column = term.columns[i]
            found[j] = found[j] + evaluated(entry, known) * (
                1.0 if column == INTERCEPT else known[slope_input(column)]
            )
        return found

    def draw_unseen(
        self, groupings: Mapping[str, np.ndarray], known: Inputs, rng: np.random.Generator, count: int
    ) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for term in self.structure.terms:
            groups, name = groupings[term.grouping][0], effect_input(term.design)
            codes = np.where(groups < 0, max(groups.max(), -1) - groups, groups)
            for loading in self.loadings(term, known):
                found[name] = (
                    found.get(name, 0.0) + loading * rng.standard_normal((count, codes.max() + 1))[:, codes]
                )
        return found

    @cached_property
    def is_linear_normal(self) -> bool:
        """Whether the response, or its log, is normal with a mean that is linear in all that is estimated."""
        if type(self.family) not in (Normal, LogNormal) or "mu" not in self.linked or self.nonlinear:
            return False
        return self.linked["mu"][0].name == "identity" and [
            self.owner(d) for d in self.structure.designs
        ] == ["mu"]

    def has_cross_products(self, rows: Rows) -> bool:
        """Whether the likelihood can be had from those."""
        if not self.is_linear_normal or rows.censored:
            return False
        if "sigma" not in self.linked:
            sigma = self.response_scale["sigma"]
            return not is_estimated(sigma) or "sigma" not in self.specification.expressions(self.columns)
        size = sum(p.entries.stop - p.entries.start for p in self.predictors if p.name == "sigma")
        return self.linked["sigma"][0].name == "log" and size <= MOST_TERMS_OF_SIGMA


def _check_fixed(term: Term, name: str, place: tuple[int, int], value: float) -> None:
    if place[0] == place[1]:
        if value < 0:
            raise LikelyError(f"`{name}` cannot be negative, and `fixed` has {value:g}.")
    elif term.size > 2:
        raise LikelyError(
            f"The correlations of `{term.written}` must suit each other, so `fixed` cannot set `{name}` alone.",
            "For correlations of 0, split the term, as in `(x | g) + (0 + z | g)`.",
        )
    elif not -1 < value < 1:
        raise LikelyError(f"`{name}` must lie strictly between -1 and 1, and `fixed` has {value:g}.")
