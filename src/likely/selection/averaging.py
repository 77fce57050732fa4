"""Averages over the models of a comparison (Burnham and Anderson 2002, chapter 4; 2004)."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import special

from likely.diagnostics.labels import labels_for
from likely.errors import LikelyError, listed
from likely.estimation.result import ByName, Result
from likely.families import Family
from likely.families.blend import Blend
from likely.families.links import Link
from likely.inference.derived import Derived
from likely.inference.methods import Method
from likely.inference.quantities import functional_of
from likely.inference.references import Confidence
from likely.models.independent_rows import IndependentRows
from likely.models.regression_model import RegressionModel
from likely.regression.distributions import RowDistributions
from likely.selection.coefficients import Block, Column, Lineup
from likely.selection.comparability import describe
from likely.selection.comparison import Compared
from likely.types import Numbers

Item = TypeVar("Item")
Members = list[tuple[float, Result]]  # fits, each with its weight

COLUMNS = ("estimate", "se", "conditional", "conditional_se", "weight")
# Predictions use every model up to this many; beyond, the light ones are sampled by weight.
MAX_MEMBERS = 4096
_NEGLIGIBLE = 1e-12
# Models whose value is infinite or missing are left out of an average if their weights total less than this.
_SLIGHT = 1e-3
# To count models this light as beyond both ends widens an interval by about 2%.
_SPARED_SHARE_OF_A_TAIL = 0.1
_OFFER = "Average predictions instead: `predict`, `mean` or `quantile`."
_RECODED = (
    "it means different things in different models, whose terms overlap but are not the same: another "
    "baseline, basis, centre or offset, or columns that are aliased."
)
_ONE_KIND = "Of the count families and the continuous ones, only those with more weight in all are averaged."
_OPEN = "the data do not determine it in models that have weight."


def unconditional(weights: np.ndarray, values: np.ndarray, se: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean along the first axis, and an error that adds the spread between models."""
    with np.errstate(all="ignore"):
        mean = _weighted_mean(weights, values)
        return mean, np.sqrt(_weighted_mean(weights, se**2 + (values - mean) ** 2))


def _weighted_mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    known, total = weights @ finite, weights.sum()
    return np.where(
        known > (1 - _SLIGHT) * total, weights @ np.where(finite, values, 0) / known, weights @ values / total
    )


class _Averages(ByName[Item]):
    """A parameter that is not averaged says why when it is looked up."""

    def __init__(
        self, shown: Mapping[str, Item], also: Mapping[str, Item], refused: Mapping[str, str]
    ) -> None:
        super().__init__(shown, also)
        self._refused = refused

    def __getitem__(self, name: str) -> Item:
        if name in self._refused:
            raise LikelyError(f"`{name}` is not averaged: {self._refused[name]} {_OFFER}")
        return super().__getitem__(name)


@dataclass(frozen=True, eq=False, repr=False)
class Averaged:
    """`columns` has an array that follows `names` for each of `COLUMNS`.

    "estimate" counts an absent term as 0 and a fixed parameter at its value. "conditional" is over the models
    that estimate the parameter, whose total is "weight". `refused` says why any other is not averaged.
    """

    comparison: Compared
    names: tuple[str, ...]
    long_names: tuple[str, ...]
    aliases: Mapping[str, str]  # long names, and other models' names for one column
    columns: Mapping[str, np.ndarray]
    ranges: np.ndarray
    refused: Mapping[str, str]
    notes: tuple[str, ...] = ()

    def _by_name(self, values: Sequence[Item]) -> Mapping[str, Item]:
        if self.refused and not self.names:
            name, reason = next(iter(self.refused.items()))
            raise LikelyError(f"These models have no parameter to average. `{name}`: {reason} {_OFFER}")
        shown = dict(zip(self.names, values))
        return _Averages(shown, {alias: shown[name] for alias, name in self.aliases.items()}, self.refused)

    @property
    def params(self) -> Mapping[str, float]:
        """Each estimate, averaged by the models' weights. A term that a model lacks counts as 0."""
        return self._by_name(self.columns["estimate"].tolist())

    @property
    def se(self) -> Mapping[str, float]:
        """Standard errors that allow for the models' disagreement."""
        return self._by_name(self.columns["se"].tolist())

    @property
    def conditional(self) -> Mapping[str, float]:
        """Each estimate, averaged over only the models that have the parameter."""
        return self._by_name(self.columns["conditional"].tolist())

    @property
    def conditional_se(self) -> Mapping[str, float]:
        """The standard errors of `conditional`."""
        return self._by_name(self.columns["conditional_se"].tolist())

    def confint(self, level: float = 0.95, *, conditional: bool = False) -> Mapping[str, tuple[float, float]]:
        """The estimate plus and minus z unconditional errors, within the parameter's range."""
        centre, se = (self.columns[c] for c in (COLUMNS[2:4] if conditional else COLUMNS[:2]))
        with np.errstate(invalid="ignore"):
            ends = centre[:, None] + np.outer(se, [-1, 1]) * special.ndtri(0.5 + level / 2)
        return self._by_name(list(map(tuple, ends.clip(self.ranges[:, :1], self.ranges[:, 1:]).tolist())))

    @cached_property
    def members(self) -> Members:
        """The fits behind a prediction, with their weights."""
        table = self.comparison
        weights = _thinned(table.columns["weight"])
        positions, submodels = np.flatnonzero(weights > _NEGLIGIBLE), table.submodels
        if submodels is not None and isinstance(submodels.codings[0].parent.model, IndependentRows):
            found = sorted(submodels.results(positions), key=lambda pair: pair[0])
        else:
            found = [(i, table.fits[table.names[i]]) for i in positions.tolist()]
        return [(weights[i] / weights[positions].sum(), result) for i, result in found]

    @cached_property
    def members_of_one_kind(self) -> Members:
        """The count families or the continuous ones, whichever weigh more: steps and curves do not mix."""
        counts = [
            (w, result)
            for w, result in self.members
            if isinstance(result.model, RegressionModel) and result.model.family.support.discrete
        ]
        if len(counts) in (0, len(self.members)):
            return self.members
        chosen = counts if sum(w for w, _ in counts) > 0.5 else [m for m in self.members if m not in counts]
        return [(weight / sum(w for w, _ in chosen), result) for weight, result in chosen]

    def distributions(self, members: Members, newdata: object, purpose: str) -> list[RowDistributions]:
        made: dict[int, RowDistributions] = {}
        shared = self.comparison.submodels is not None
        keys = [id(result.model if shared else result) for _, result in members]
        for key, (_, result) in zip(keys, members):
            if key not in made:
                made[key] = result.distributions(newdata, purpose)
        return [made[key] for key in keys]

    def predict(self, newdata: object = None) -> Family:
        """The weighted mixture of the models' distributions, row by row."""
        groups: dict[int, tuple[RowDistributions, list[np.ndarray], list[float]]] = {}
        members = self.members_of_one_kind
        for distributions, (weight, result) in zip(
            self.distributions(members, newdata, "predictions"), members
        ):
            _, thetas, weights = groups.setdefault(id(distributions), (distributions, [], []))
            thetas.append(result.theta)
            weights.append(weight)
        return Blend([(p.blended(np.array(t), np.array(w) / sum(w)), sum(w)) for p, t, w in groups.values()])

    def average_of(self, name: str, newdata: object, method: str, argument: np.ndarray | None) -> Blended:
        """Of each row's distribution's `method`, at `argument` if it takes one."""
        members = self.members_of_one_kind if method == "ppf" else self.members
        predictors = self.distributions(members, newdata, name)
        each = [
            Derived(result, functional_of(result, distributions, method, argument), name)
            for (_, result), distributions in zip(members, predictors)
        ]
        shape = np.broadcast_shapes(*(one.functional.shape for one in each))
        values, errors = (
            np.array([np.broadcast_to(getattr(one, part), shape).ravel() for one in each])
            for part in ("value", "se")
        )
        for i, one in enumerate(each):
            if one.result.status == "unidentified" and one.functional.smooth:
                values[i, np.isnan(errors[i])] = np.nan  # one arbitrary choice among many
        weights = np.array([weight for weight, _ in members])
        notes = [_ONE_KIND] if len(members) < len(self.members) else []
        on_boundary = {
            i: one
            for i, one in enumerate(each)
            if self.comparison.submodels is None and _has_only_a_profile(one, values[i], errors[i])
        }
        for what, found in (("finite value", values), ("standard error", errors)):
            lacking = np.flatnonzero(~np.isfinite(found).all(axis=1))
            if (share := weights[lacking].sum()) > 1e-6:
                models = listed(dict.fromkeys(describe(each[i].result) for i in lacking), 3)
                outcome = "They are left out." if share < _SLIGHT else "So the average has none."
                if found is errors and share >= _SLIGHT and on_boundary:
                    outcome += " Its interval uses their profile intervals."
                notes.append(f"Models with a weight of {share:.2g} give no {what}: {models}. {outcome}")
        widest = max(predictors, key=lambda distributions: distributions.model.parameters.size)
        return Blended(
            name, shape, weights, values, errors * math.sqrt(self.comparison.c_hat or 1.0),
            [one.functional.link for one in each], tuple(notes),
            labels_for(widest, newdata, {"ppf": "q", "sf": "t"}.get(method), argument), on_boundary,
        )  # fmt: skip


def _has_only_a_profile(quantity: Derived, values: np.ndarray, errors: np.ndarray) -> bool:
    """As what depends on an end of the support has."""
    result, functional = quantity.result, quantity.functional
    can_profile = functional.smooth and functional.profiled and not result.is_loaded
    return (
        can_profile and result.status == "boundary" and bool((np.isfinite(values) & np.isnan(errors)).any())
    )


def _thinned(weights: np.ndarray) -> np.ndarray:
    """At most `MAX_MEMBERS` of these falling weights: the heavy as they are, and the rest at even steps."""
    if np.count_nonzero(weights > _NEGLIGIBLE) <= MAX_MEMBERS:
        return weights
    heavy = MAX_MEMBERS // 2
    totals = weights[heavy:].cumsum()
    picks = np.searchsorted(totals, (np.arange(heavy) + 0.5) * totals[-1] / heavy)
    return np.r_[weights[:heavy], np.bincount(picks, minlength=len(totals)) * totals[-1] / heavy]


@dataclass(frozen=True, eq=False, repr=False)
class Blended:
    """The weighted mean of each model's own value. `values` and `errors` are (models, targets)."""

    name: str
    shape: tuple[int, ...]
    weights: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    links: Sequence[Link]
    notes: tuple[str, ...]
    labels: Mapping[str, np.ndarray]  # what each target is of
    on_boundary: Mapping[int, Derived]  # by position, the models that have a profile in place of an error

    def _shaped(self, values: np.ndarray) -> Numbers:
        return values.reshape(self.shape) if self.shape else float(values.item())

    @property
    def value(self) -> Numbers:
        return self._shaped(unconditional(self.weights, self.values, self.errors)[0])

    @property
    def se(self) -> Numbers:
        """The unconditional error; NaN where a model that has weight gives none."""
        return self._shaped(unconditional(self.weights, self.values, self.errors)[1])

    def confint(self, level: float = 0.95) -> tuple[Numbers, Numbers]:
        """The ends at which the models' weighted tail areas are (1 - level) / 2 (Turek and Fletcher 2012).

        Each model's tail is that of its own Wald interval, on its link scale. On a boundary, each side has
        the error that gives the end of its profile interval. A model that has neither counts as lying beyond
        both ends; if such models outweigh a tail, the ends are NaN.
        """
        tail = (1 - level) / 2
        with np.errstate(all="ignore"):
            centres = np.array([link.forward(values) for link, values in zip(self.links, self.values)])
            low, high = (
                _end(self._by_link(centres, errors), tail, side)
                for side, errors in zip((-1, 1), self._errors_by_side(centres, level))
            )
        return self._shaped(low), self._shaped(high)

    def _errors_by_side(self, centres: np.ndarray, level: float) -> np.ndarray:
        """(2, models, targets), on the link scales. Profiles are slow, so the lightest models go without."""
        linked = [se / link.slope(centre) for link, centre, se in zip(self.links, centres, self.errors)]
        errors = np.array([np.where(self.errors == 0, 0.0, linked)] * 2)
        lightest_first = sorted(self.on_boundary, key=lambda i: self.weights[i])
        spared = np.cumsum(self.weights[lightest_first]) < _SPARED_SHARE_OF_A_TAIL * (1 - level) / 2
        for i in itertools.compress(lightest_first, ~spared):
            ends = [
                np.broadcast_to(end, self.shape).ravel() for end in _profile_ends(self.on_boundary[i], level)
            ]
            implied = np.abs(self.links[i].forward(np.array(ends)) - centres[i]) / special.ndtri(
                0.5 + level / 2
            )
            errors[:, i] = np.where(np.isnan(errors[:, i]), implied, errors[:, i])
        return errors

    def _by_link(
        self, centres: np.ndarray, errors: np.ndarray
    ) -> list[tuple[Link, np.ndarray, np.ndarray, np.ndarray]]:
        masks = {link: np.array([own is link for own in self.links]) for link in dict.fromkeys(self.links)}
        return [(link, self.weights[mine], centres[mine], errors[mine]) for link, mine in masks.items()]


def _profile_ends(quantity: Derived, level: float) -> list[Numbers]:
    return [quantity.shaped(end) for end in quantity.ends(Confidence(level), Method.PROFILE)]


def _end(
    groups: Sequence[tuple[Link, np.ndarray, np.ndarray, np.ndarray]], tail: float, side: int
) -> np.ndarray:
    """The value with `tail` beyond it on this side, by bisection between the models' own ends."""
    room = tail - sum(weights @ np.isnan(centre + se) for _, weights, centre, se in groups)
    known = 1 - tail + room
    z = -side * special.ndtri(room / known)
    own = np.concatenate([link.inverse(centre + z * se) for link, _, centre, se in groups])
    low, high = np.fmin.reduce(own).clip(-1e150, 1e150), np.fmax.reduce(own).clip(-1e150, 1e150)
    # Halving on a scale that is logarithmic far out, as one model's end may be vast.
    unit = np.where(np.minimum(abs(low), abs(high)) > 0, np.minimum(abs(low), abs(high)), 1e-100)
    for _ in range(45):
        middle, beyond = unit * np.sinh((np.arcsinh(low / unit) + np.arcsinh(high / unit)) / 2), 0.0
        for link, weights, centre, se in groups:
            gap = side * (centre - link.forward(middle.clip(link.inverse(-np.inf), link.inverse(np.inf))))
            beyond = beyond + weights @ np.nan_to_num(np.where(se == 0, gap > 0, special.ndtr(gap / se)))
        rises = side * (beyond - room) > 0
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    return high


def _blocks(table: Compared) -> list[Block]:
    weights = table.columns["weight"]
    if table.submodels is None:
        fits = [table.fits[name] for name in table.names]
        if not all(isinstance(fit, Result) for fit in fits):
            raise LikelyError("Fits by group have parameters for each group, so they cannot be averaged.")
        return [Block.of(fit, weight) for fit, weight in zip(fits, weights)]
    blocks = []
    for coding, found in zip(table.submodels.codings, table.submodels.outcomes):
        # The members beyond the ranked ones have no maximum, and so no weight.
        own = np.r_[weights, 0.0][np.minimum(coding.members, len(weights))]
        blocks.append(Block.of_batch(coding.parent.model, coding.parent.rows, own, found))
    return blocks


def _why_not(columns: Sequence[Column | None]) -> str:
    meanings = list(dict.fromkeys(column.meaning for column in columns if column is not None))
    if len(meanings) > 1:
        return f"it means different things in different models ({meanings[0]}; {meanings[1]})."
    return (
        "" if all(column is not None for column in columns) else "not every model has it, or a value for it."
    )


def _line(blocks: Sequence[Block], columns: Sequence[Any], inflation: float) -> tuple[float, ...]:
    weights = np.concatenate([block.weights for block in blocks])
    values, se, present = (
        np.concatenate(
            [np.broadcast_to(column[i], block.weights.shape) for block, column in zip(blocks, columns)]
        )
        for i in (1, 2, 3)
    )
    counted, estimated = weights > 0, (weights > 0) & present
    full, conditional = (
        unconditional(weights[m], values[m], inflation * se[m]) for m in (counted, estimated)
    )
    return *map(float, full + conditional), min(weights[estimated].sum(), 1.0)


def average(table: Compared) -> Averaged:
    blocks = _blocks(table)
    lineup, lines = Lineup(blocks), {}
    refused: dict[str, str] = {}
    aliases: dict[str, str] = {}
    uses = Counter(name for name, _ in {(p.name, p.long_name) for _, p in lineup.found.values()})
    # Coefficients come first, as in a fit.
    for key, (_, parameter) in sorted(lineup.found.items(), key=lambda item: item[1][1].column is None):
        with np.errstate(all="ignore"):
            columns = list(lineup.columns(key))
        name = parameter.name if uses[parameter.name] == 1 else parameter.long_name
        others = [alias.name for alias in lineup.aliases[key]]
        reason = _RECODED if key in lineup.recoded else _why_not(columns)
        line = () if reason else _line(blocks, columns, math.sqrt(table.c_hat or 1))
        if reason or math.isnan(line[0]):
            refused |= dict.fromkeys([name, *others], reason or _OPEN)
        else:
            lines[name] = (parameter.long_name, (parameter.lower, parameter.upper), line)
            aliases |= {alias.long_name: name for alias in lineup.aliases[key]}
            aliases |= {other: name for other in others if other != parameter.name}
    refused = {name: reason for name, reason in refused.items() if name not in lines}
    values = np.array([line for *_, line in lines.values()]).reshape(-1, len(COLUMNS))
    notes = ["An error is NaN where a model that has weight gives none."] * bool(np.isnan(values[:, 1]).any())
    if np.count_nonzero(table.columns["weight"] > _NEGLIGIBLE) > MAX_MEMBERS:
        notes.append(
            f"Predictions use the best {MAX_MEMBERS // 2:,} models, and as many of the rest, drawn by weight."
        )
    return Averaged(
        table, tuple(lines), tuple(key for key, *_ in lines.values()), aliases, dict(zip(COLUMNS, values.T)),
        np.array([ends for _, ends, _ in lines.values()]).reshape(-1, 2), refused, tuple(notes),
    )  # fmt: skip
