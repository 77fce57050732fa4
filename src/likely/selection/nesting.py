"""Whether one model is a special case of another, and what kind of special case.

The simple model is set to an arbitrary value of its parameters, the probe. If the complex model can give
every row the same distribution there, it can do so everywhere: an arbitrary member of one span lies in
another only if the whole span does. That covers links, offsets, codings and fixed values alike.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely.errors import listed
from likely.families import Shifted
from likely.families.parts import FAR_ON_A_LINK, Embedding
from likely.formula.plan import make_plan
from likely.inference.references import ChiSquare
from likely.models.regression_model import RegressionModel
from likely.regression.centred_design import Matrix
from likely.regression.coordinates import Restrictions
from likely.regression.distributions import RowDistributions
from likely.regression.regression import LinearPredictor
from likely.regression.rows import Rows
from likely.regression.specification import MAIN
from likely.regression.symbols import PRECISION, column_input, evaluated, fixed_input, offset_input
from likely.selection.candidates import Contender
from likely.selection.imitation import Curve, Span, agree, slack
from likely.types import Numbers


class NotNested(Exception):
    """The message is the cause."""


@dataclass(frozen=True)
class Nesting:
    """The simple model holds the parameters `edges` at an edge of their range, and `ends` at an end of the
    support. `irregular` is any other cause for which the usual theory fails. `point` is the simple fit as a
    theta of the complex model, and `probes` are arbitrary values of the simple model, likewise."""

    edges: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()
    irregular: str = ""
    point: np.ndarray | None = None
    probes: np.ndarray | None = None
    checked: bool = True  # false if it is only the user's word

    def chi_square(self, df: int) -> ChiSquare:
        """An end of the support is found at the rate 1/n, and counts twice."""
        return ChiSquare(max(df, 1) + len(self.ends), len(self.edges) == 1)

    @property
    def is_regular(self) -> bool:
        return not (self.edges or self.ends or self.irregular)

    @property
    def obstacle(self) -> str:
        """Why no large-sample distribution is known, if none is."""
        if not self.irregular and len(self.edges) > 1:
            return f"{listed(self.edges)} lie on edges at once"
        return self.irregular


def nesting_of(simple: Contender, complex: Contender, spanning: bool = False) -> Nesting:
    """With `spanning`, the probes are enough to show whether the simple model is a plane in the other."""
    small, large = simple.model.family, complex.model.family
    refusal = NotNested(f"{small.name} is not known as a special case of {large.name}")
    if (
        simple.model.specification.weighting == "precision"
        or complex.model.specification.weighting == "precision"
    ):
        simple, complex = _without_precision(simple, complex)
    with np.errstate(all="ignore"):
        probe = _Probe(simple, (len(simple.theta) + 2) * spanning)
        for embedding in large.embeddings(small, probe.response_scale):
            try:
                return _Search(probe, complex, embedding).nesting()
            except NotNested as error:
                refusal = error
    raise refusal


def _without_precision(*models: Contender) -> list[Contender]:
    """Precision weights that both share have no bearing on how their parameters correspond."""
    first, second = (model.rows.columns.get(PRECISION, np.zeros(1)) for model in models)
    if not np.array_equal(first, second):
        raise NotNested("they have different precision weights")
    return [
        replace(model, rows=model.rows.with_columns(1, **{PRECISION: np.ones_like(first)}))
        for model in models
    ]


def _limits(model: RegressionModel) -> list[np.ndarray]:
    """Origin, held, lower and upper of theta."""
    stated = Restrictions.of(model.parameters, model.specification.fixed, model.specification.bounds)
    return [stated.origin[0], stated.is_fixed[0], stated.lower[0], stated.upper[0]]


class _Probe:
    """The simple model's rows at a batch of theta: the probe, the estimate, and so many `more` probes."""

    def __init__(self, simple: Contender, more: int) -> None:
        self.model, self.rows, self._rng = simple.model, simple.rows, np.random.default_rng(0)
        self._origin, self._is_fixed = _limits(self.model)[:2]
        if simple.left_out is not None:
            self._is_fixed = self._is_fixed | simple.left_out
        self.theta = np.tile(simple.theta, (2 + more, 1))
        for predictor in self.model.predictors:
            moved = self._moved(predictor, simple.theta[predictor.entries], 1 + more)
            self.theta[np.arange(2 + more) != 1, predictor.entries] = moved
        distributions = RowDistributions(self.model, self.rows, ())
        self.predictors = distributions.predictors(self.theta)
        self._unseen = self.model.arbitrary_unseen(self.rows, self._rng)
        self.response_scale = distributions.response_scale(
            distributions.inputs() | self.predictors | self._unseen
        )

    def added(self, predictor: LinearPredictor, rows: Rows) -> np.ndarray:
        """What a predictor has besides its coefficients: its offset in `rows`, and the probe's random
        effects."""
        return rows.columns.get(offset_input(predictor.design), 0.0) + evaluated(
            self.model.unseen_term(predictor.design or ""), self._unseen
        )

    def _moved(self, predictor: LinearPredictor, estimate: np.ndarray, count: int) -> np.ndarray:
        is_fixed, steps = (
            self._is_fixed[predictor.entries],
            self._rng.uniform(0.1, 0.3, (count, len(estimate))),
        )
        # An estimate may be infinitely far out, where a link no longer tells values apart.
        base = np.where(
            is_fixed, self._origin[predictor.entries], 0.0 if predictor.link.unitless else estimate
        )
        if not predictor.by_row:
            return base + ~is_fixed * steps * (abs(base[0]) or 1.0)
        span = Span(self.rows.matrices[predictor.design or ""], is_fixed)
        moves = steps @ span.basis.T
        now, move = np.abs(span.distributions(base)), np.abs(span.distributions(moves))
        confined = predictor.parameter in self.model.guarded
        reach = (
            1.0
            if predictor.link.unitless
            else (max(now.min(), 1e-3 * now.max()) if confined else now.max()) or 1.0
        )
        return base + moves * (0.5 * reach / (move.max() or 1.0))

    def on_scale_of(self, predictor: LinearPredictor, values: Numbers) -> np.ndarray:
        """Values on the scale of another model's link, which rounding spares if it is the same link."""
        for own in self.model.predictors:
            if (
                own.link is predictor.link
                and own.parameter is not None
                and self.response_scale.get(own.name) is values
            ):
                return self.predictors[own.symbol] + self.added(own, self.rows)
        return predictor.link.forward(np.asarray(values, float))

    def named_values(self, member: int) -> dict[str, float]:
        parameters = self.model.parameters
        found = self.model.fixed | dict(zip(parameters.names, parameters.values(self.theta)[member]))
        # As `_place` takes them, which for a partial correlation is not as it is reported.
        ties = (predictor for predictor in self.model.predictors if predictor.name in self.model.ties)
        return found | {own.name: own.link.inverse(self.theta[member, own.entries.start]) for own in ties}

    def value_of(self, name: str) -> Numbers:
        """Of a name in an expression, for each member."""
        if name in self.model.linked:
            link, eta = self.model.linked[name]
            return evaluated(link.inverse(eta), self.rows.inputs(self.model) | self.predictors | self._unseen)
        return np.array([[self.named_values(member).get(name, np.nan)] for member in range(len(self.theta))])


def _member(values: Any, member: int) -> np.ndarray:
    return values[member % len(values)][None] if np.ndim(values) == 2 else values


class _Search:
    """For the values of the complex model's theta that match the probe's."""

    def __init__(self, probe: _Probe, complex: Contender, embedding: Embedding) -> None:
        self.probe, self.model, self.rows, self.estimate = probe, complex.model, complex.rows, complex.theta
        self.wanted, self.irregular = dict(embedding.values), embedding.irregular
        self.origin, self.is_fixed, self.lower, self.upper = _limits(self.model)
        self.theta = np.tile(complex.theta, (len(probe.theta), 1))
        self.slack = np.zeros(len(complex.theta))
        self.placed = np.zeros(len(complex.theta), bool)

    def nesting(self) -> Nesting:
        self._add_ties()
        predictors = {
            predictor.name: predictor
            for predictor in self.model.predictors
            if predictor.parameter is not None
        }
        known, computed = self.rows.known(self.model), {}
        for name, values in self.wanted.items():
            if name in predictors:
                self._place(predictors[name], values)
            elif name not in known:
                computed[name] = values
            elif not agree(known[name], _member(values, 0)):
                raise NotNested(
                    f"the complex model holds `{name}` at other values than the simple one gives it"
                )
        if computed and not self._placed_by_name(computed):
            self._place_computed(computed)
        return self._verdict()

    def _add_ties(self) -> None:
        """What ties rows together only in the complex model is 0 in the simple one."""
        small, large = self.probe.model, self.model
        for name, words in small.ties.items():
            if name not in large.ties:
                raise NotNested(f"only the simple model has {words}")
        for name in large.ties:
            sd = np.array(
                [[self.probe.named_values(member).get(name, 0.0)] for member in range(len(self.theta))]
            )
            if name not in large.fixed:
                self.wanted[name] = sd
            elif not agree(large.fixed[name], sd):
                raise NotNested(f"the complex model holds `{name}` at another value")

    def _place(self, predictor: LinearPredictor, values: Numbers) -> None:
        entries, origin = predictor.entries, self.origin[predictor.entries]
        eta = np.atleast_2d(self.probe.on_scale_of(predictor, values))
        self.placed[entries] = True
        if np.isinf(eta).all() and not self.is_fixed[entries].any():
            self.theta[:, entries] = (
                eta[0, 0]
                if not predictor.by_row
                else FAR_ON_A_LINK * np.sign(eta[0, 0]) * np.eye(1, len(origin))
            )
            if predictor.by_row:
                self.irregular = f"the terms of `{predictor.name}` are not identified in the simple model"
            return
        eta = np.where(np.isinf(eta), np.copysign(FAR_ON_A_LINK, eta), eta)
        # Random effects are the same in both models, but other effects are for the complex one to match.
        offset = self.rows.columns.get(offset_input(predictor.design), 0.0)
        rest = eta - (self.probe.added(predictor, self.rows) if self.probe.model.ties else offset)
        rest = self.model.within(self.rows, rest) if predictor.design == MAIN else rest
        if predictor.by_row:
            span = Span(self.rows.matrices[predictor.design or ""], self.is_fixed[entries])
            rest = rest - span.distributions(origin) if origin.any() else rest
            found, left = span.matching(np.broadcast_to(rest, (len(self.theta), self.rows.length)))
            found, reach = origin + found, np.linalg.norm(span.basis, axis=1)
        else:
            found = origin[None] if self.is_fixed[entries][0] else rest[:, :1]
            left, reach = rest - found, np.ones(1)
        allowed = slack(eta[0]) + slack(rest[0]) + 1e-12 * predictor.link.unitless
        if not np.abs(left[0]).max() <= allowed:
            raise NotNested(
                f"the simple model gives `{predictor.name}` values that the complex one cannot (through "
                "another term, offset, link or fixed value)"
            )
        self.theta[:, entries], self.slack[entries] = found, allowed * reach

    def _placed_by_name(self, wanted: Mapping[str, Numbers]) -> bool:
        """Where the names of one expression have terms in either model, each must match on its own."""
        small, large = self.probe.model, self.model
        mine, theirs = (model.specification.expressions(model.columns) for model in (small, large))
        has_terms = small.specification.name_terms or large.specification.name_terms
        if not has_terms or any(mine.get(name) is not theirs.get(name) for name in wanted):
            return False
        used = {name for parameter in wanted for name in theirs[parameter].symbols}
        for predictor in large.predictors:
            if predictor.name in used and predictor.parameter is None:
                self._place(predictor, self.probe.value_of(predictor.name))
        for name in used & large.constants.keys():
            if not agree(large.constants[name], np.asarray(self.probe.value_of(name))):
                raise NotNested(f"the complex model holds `{name}` at another value")
        return True

    def _place_computed(self, wanted: Mapping[str, Numbers]) -> None:
        predictors = [predictor for predictor in self.model.predictors if predictor.parameter is None]
        entries = [
            j for predictor in predictors for j in range(predictor.entries.start, predictor.entries.stop)
        ]
        names = {parameter.index: parameter.name for parameter in self.model.parameters.reported}
        estimate = self.estimate[entries]
        for member in range(len(self.theta)):
            named, targets = (
                self.probe.named_values(member),
                {n: _member(v, member) for n, v in wanted.items()},
            )
            starts = [
                np.array([named.get(names[j], value) for j, value in zip(entries, others)])
                for others in (0 * estimate, 1 + 0 * estimate, estimate)
            ]
            curve = Curve(self.model, self.rows, self.theta[member].clip(-1e300, 1e300), entries)
            point = (
                curve.through(targets, starts[::-1] if member and self.irregular else starts)
                if predictors
                else None
            )
            if point is None and member == 0:
                raise NotNested(f"no values were found at which `{next(iter(wanted))}` is the same in both")
            self.theta[member, entries] = self.theta[0, entries] if point is None else point
            if member == 0 and not curve.identified_at(
                self.theta[0, entries], targets, np.abs(estimate) + 1e-12
            ):
                self.irregular = "some parameters of the complex model are not identified in the simple one"
        self.placed[entries], self.slack[entries] = True, 1e-6 * np.abs(estimate)

    def _verdict(self) -> Nesting:
        probe, estimate = self.theta[:2]
        held_by_simple = (probe == estimate) | (np.abs(probe - estimate) <= self.slack)
        edges, ends = [], []
        for parameter in self.model.parameters.reported:
            j = parameter.index
            if j is None or self.is_fixed[j] or not self.placed[j]:
                continue
            if not held_by_simple[j]:
                self._require_same_bounds(parameter.name)
            elif not self.lower[j] - self.slack[j] <= probe[j] <= self.upper[j] + self.slack[j]:
                raise NotNested(
                    f"the simple model holds `{parameter.name}` outside its bounds in the complex one"
                )
            elif parameter.edge:
                ends.append(parameter.name)
            elif probe[j] <= self.lower[j] + self.slack[j] or probe[j] >= self.upper[j] - self.slack[j]:
                edges.append(parameter.name)
        if ends and not _jumps_at_its_end(self.model):
            self.irregular = f"`{ends[0]}` is an end of the support"
        point = np.nan_to_num(estimate, posinf=FAR_ON_A_LINK, neginf=-FAR_ON_A_LINK)
        if not self.placed.all():
            return Nesting(tuple(edges), tuple(ends), self.irregular)
        return Nesting(tuple(edges), tuple(ends), self.irregular, point, np.delete(self.theta, 1, axis=0))

    def _require_same_bounds(self, name: str) -> None:
        (low, high), (own_low, own_high) = _range(self.model, name), _range(self.probe.model, name)
        if (
            name in map(self._reported_name, self.model.specification.bounds)
            and not low <= own_low <= own_high <= high
        ):
            raise NotNested(f"the complex model bounds `{name}` more narrowly than the simple one")

    def _reported_name(self, name: str) -> str:
        return self.model.parameters.named(name).name if name in self.model.parameters.positions else name


def _range(model: RegressionModel, name: str) -> tuple[float, float]:
    parameters = model.parameters
    if name not in parameters.positions:
        return -math.inf, math.inf
    parameter, bounds = parameters.named(name), model.specification.bounds
    low, high = bounds.get(parameter.name, bounds.get(parameter.long_name, (-math.inf, math.inf)))
    return max(low, parameter.lower), min(high, parameter.upper)


def _jumps_at_its_end(model: RegressionModel) -> bool:
    """Whether the density is positive and finite at the end of its support, whatever its parameters."""
    family = model.family
    return (family.inner if isinstance(family, Shifted) else family).support.closed


class MadeUpRows:
    """Arbitrary rows for fits that hold none. Columns of the same name are the same in every model."""

    def __init__(self, *models: RegressionModel) -> None:
        self._length = 20 + 3 * sum(model.parameters.size for model in models)
        self._rng = np.random.default_rng(0)
        self._columns: dict[str, np.ndarray] = {"Intercept": np.ones(self._length)}

    def _column(self, name: str) -> np.ndarray:
        return self._columns.setdefault(name, self._rng.uniform(0.5, 1.5, self._length))

    def of(self, model: RegressionModel) -> Rows:
        columns = {column_input(name): self._column(name) for name in model.columns}
        columns |= {
            fixed_input(name): self._column(name) for name, value in model.constants.items() if np.ndim(value)
        }
        if model.specification.weighting == "precision":
            columns[PRECISION] = self._column(PRECISION)
        for design, term_list in make_plan(model.design_spec.request).term_lists.items():
            if term_list.offsets:
                columns[offset_input(design)] = np.sum(
                    [self._column(o.name) for o in term_list.offsets], axis=0
                )
        matrices = {}
        for predictor in model.predictors:
            if predictor.by_row and predictor.design:
                size = predictor.entries.stop - predictor.entries.start
                names = model.design_spec.names(predictor.design)[-size:]
                dense = np.array([[self._column(":".join(sorted(name.split(":")))) for name in names]])
                matrices[predictor.design] = Matrix(
                    dense, np.arange(size), (), np.eye(size)[None], names[0] == "Intercept"
                )
        return Rows(1, self._length, {name: values[None] for name, values in columns.items()}, matrices)
