"""Whether the rows can tell a model's random effects apart, and whether they can be integrated out."""

from __future__ import annotations

import numpy as np

from likely.errors import LikelyError, listed
from likely.families import Bernoulli, LogNormal, Normal
from likely.formula.random_effects import INTERCEPT
from likely.models.mixed.base import WithEffects
from likely.models.mixed.crossing import MOST_CROSSED
from likely.models.mixed.layout import Compact, Layout, Order, codes_of, sloped, with_whitened_slopes
from likely.models.mixed.rules import LADDER, MOST_NODES
from likely.models.mixed.structure import Structure, Term
from likely.regression.density import kinks, row_log_likelihood
from likely.regression.rows import Rows
from likely.regression.symbols import PRECISION, slope_input
from likely.syntax.tokens import brief
from likely.tables.within_groups import one_for_each_group

# What some groups can tell apart, all can. So a large table is first judged by about so many rows.
_SOME_ROWS = 2000
# Of the covariances that parameters add to the rows, each scaled to length 1: a singular value that is
# rounding.
_DEPENDENT = 1e-9


def check_rows(model: WithEffects, rows: Rows) -> None:
    structure = model.structure
    codes = codes_of(structure, rows)
    for term in structure.terms:
        if codes[structure.groupings.index(term.grouping)].groups == 1 and term.names[0] not in model.fixed:
            raise LikelyError(
                f"`{term.grouping}` has one level, so `{brief(term.written)}` has no variance to estimate.",
                "Leave the term out.",
            )
    _check_outcomes_vary(model, rows, codes)
    _check_integration(model, rows, codes)
    if rows.length > 4 * _SOME_ROWS:
        first = max(codes, key=lambda own: own.groups)
        some = np.flatnonzero(first.codes < max(2, first.groups * _SOME_ROWS // rows.length))
        if _fault(model, rows.at(some[: 4 * _SOME_ROWS])) is None:
            return
    if (fault := _fault(model, rows)) is not None:
        raise fault


def _check_outcomes_vary(model: WithEffects, rows: Rows, codes: list[Compact]) -> None:
    """Where each group has one outcome, the likelihood rises for ever with the variance."""
    stated, y = model.specification, rows.columns.get("y")
    if type(model.family) is not Bernoulli or stated.priors or y is None or rows.sets > 1 or np.ptp(y) == 0:
        return
    for term in model.structure.terms:
        own, name = codes[model.structure.groupings.index(term.grouping)], term.names[0]
        if term.columns[0] != INTERCEPT or name in model.fixed or name in stated.bounds:
            continue
        if own.groups < rows.length and one_for_each_group(own.codes, y[0]) is not None:
            raise LikelyError(
                f"The response never varies within a level of `{term.grouping}`, so `{name}` has no finite "
                "estimate.",
                f"Fit one row for each level, without `{brief(term.written)}`.",
            )


def _check_integration(model: WithEffects, rows: Rows, codes: list[Compact]) -> None:
    structure, quadrature = model.structure, model.specification.quadrature
    order, sizes = Order.of(structure, codes), [len(effects) for effects in structure.effects]
    others = order.groupings[1:]
    if not order.nested and (crossed := sum(sizes[g] * codes[g].groups for g in others)) > MOST_CROSSED:
        raise LikelyError(
            f"Crossed with `{structure.groupings[order.groupings[0]]}` are {crossed:,} effects of "
            f"{listed(structure.groupings[g] for g in others)}; the limit is {MOST_CROSSED:,}.",
            "Merge or leave out some levels or a grouping.",
        )
    if model.has_cross_products(rows):
        return
    if kinks(row_log_likelihood(model, rows.columns)) and (sum(sizes) > 1 or quadrature == 1):
        raise LikelyError(
            f"The density of {model.family.name} has a kink, which rules out Laplace's method and all but "
            "one random effect.",
            "Keep one effect and leave `quadrature` out, or use a smooth family such as StudentT.",
        )
    if (quadrature or 1) > 1 and (
        not order.nested or max(quadrature or 1, LADDER[0]) ** sum(sizes) > MOST_NODES
    ):
        cause = (
            f"{sum(sizes)} effects would make over {MOST_NODES:,} nodes"
            if order.nested
            else "the groupings cross"
        )
        raise LikelyError(
            f"quadrature={quadrature} is not possible here, as {cause}.", "Leave `quadrature` out."
        )


def _fault(model: WithEffects, rows: Rows) -> LikelyError | None:
    structure = model.structure
    layout = Layout(structure, with_whitened_slopes(structure, rows)[0])
    for term in structure.terms:
        if (fault := _constant_slope(model, term, rows, layout)) is not None:
            return fault
    faults = (_confounded(model, design, rows, layout) for design in structure.designs)
    return next(filter(None, faults), None)


def _constant_slope(model: WithEffects, term: Term, rows: Rows, layout: Layout) -> LikelyError | None:
    structure = model.structure
    beside = (
        own.columns for own in structure.terms if (own.written, own.design) == (term.written, term.design)
    )
    if not any(INTERCEPT in columns for columns in beside):
        return None
    groups = layout.tiers[layout.tier_of[structure.groupings.index(term.grouping)]].groups
    for column in (column for column in term.columns if column != INTERCEPT):
        if one_for_each_group(groups.codes, rows.columns[slope_input(column)][0]) is not None:
            return LikelyError(
                f"`{column}` never varies within a level of `{term.grouping}`, so `{brief(term.written)}` "
                "cannot tell its slope from the intercept.",
                "Keep it among the fixed terms alone. For a variance that differs by a factor f, write "
                f"`(0 + f || {term.grouping})`.",
            )
    return None


def _covariances_times(
    structure: Structure, term: Term, layout: Layout, probes: np.ndarray
) -> list[np.ndarray]:
    """The probes times what each of the term's parameters adds to the covariance of the rows."""
    tier = layout.tiers[layout.tier_of[structure.groupings.index(term.grouping)]]
    slopes = tier.slopes[term.places]
    sums = [tier.groups.spread(tier.groups.totals(sloped(probes, slope))) for slope in slopes]
    return [sloped(sums[j], slopes[i]) + sloped(sums[i], slopes[j]) for i, j in term.pairs]


def _confounded(model: WithEffects, design: str, rows: Rows, layout: Layout) -> LikelyError | None:
    """The covariances must be linearly independent. They are so if their products with random vectors are."""
    terms = [
        term
        for term in model.structure.terms
        if term.design == design and not model.fixed.keys() & term.names
    ]
    if not terms:
        return None
    count = sum(len(term.pairs) for term in terms)
    probes = np.sin(np.arange(1.0, 1 + rows.length * (2 + count // 8)) ** 2).reshape(-1, rows.length)
    products = [own for term in terms for own in _covariances_times(model.structure, term, layout, probes)]
    owners = [term for term in terms for _ in term.pairs]
    if noise := _own_noise(model, design, rows):
        products.append(probes / rows.columns.get(PRECISION, 1.0))
    matrix = np.array(products).reshape(len(products), -1)
    matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-300)
    axes, values, _ = np.linalg.svd(np.transpose(np.linalg.qr(matrix.T, mode="r")))
    level = axes[:, np.count_nonzero(values > _DEPENDENT) :]
    if not level.size:
        return None
    involved = np.abs(level).max(axis=1) > 1e-4
    written = list(dict.fromkeys(brief(term.written) for term, is_in in zip(owners, involved) if is_in))
    if noise and involved[-1]:
        cause = f"from {noise}, as its groups have no more rows than effects"
    else:
        cause = "apart, as some have the same groups and columns, or columns that determine each other"
    return LikelyError(
        f"The data cannot tell the effects of {listed(written)} {cause}.", "Leave a term or a slope out."
    )


def _own_noise(model: WithEffects, design: str, rows: Rows) -> str:
    """In words, what an effect for each row would only add to, if anything."""
    family, repeated = model.family, rows.weights is not None and (rows.weights > 1).any()
    if repeated or model.owner(design) != family.main[0]:
        return ""
    if type(family) is Bernoulli:
        return "the chance in each row"
    is_free = any(predictor.name == "sigma" for predictor in model.predictors)
    additive = type(family) in (Normal, LogNormal) and model.link_of(design).name == "identity"
    return "the rows' own errors" * (additive and is_free)
