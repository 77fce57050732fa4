"""The expected response at each level of some columns, and comparisons of those."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from likely.errors import LikelyError, listed, unknown
from likely.families.links import LINKS
from likely.inference.arithmetic import position_of
from likely.inference.averages import Averages
from likely.inference.composites import Combined
from likely.inference.derived import Derived
from likely.inference.labels import keyed, response_of, subject_of
from likely.inference.multiplicity import Adjustment
from likely.inference.population import OF_SUCCESSES, Population, Values, has_chances
from likely.inference.quantities import Selected, link_for
from likely.models.regression_model import RegressionModel
from likely.regression.parameters import IDENTITY
from likely.symbolic import Expr

_MOST_PAIRS = 5000


def means(population: Population, by: Sequence[str], at: Values, over: str) -> Derived:
    result, model = population.result, population.model
    names, settings = population.combinations(at, by)
    make = population.grid if over == "grid" else population.setting
    cases = list(itertools.product(settings, population.levels_of_response))
    averages = Averages(result, [[functools.partial(make, values, level)] for values, level in cases])
    columns = {name: [values[name] for values, _ in cases] for name in names}
    link = link_for(model.family.support)
    if has_chances(model.family):
        columns[response_of(model)] = [model.family.levels[level or 0] for _, level in cases]
        link = LINKS["logit"]
    notes = _how_averaged(population, settings[0], over) + population.remarks(over)
    if model.family.trials and (trials := _trials(population, settings, over)) is not None:
        link = LINKS["logit"] if trials == 1 else link
        notes += (OF_SUCCESSES,) * (trials != 1)
    functional = Combined(lambda mean: mean, [averages], link)
    (labels, keys), subject = keyed(columns), subject_of(model)
    name = subject[:1].upper() + subject[1:]
    return Derived(result, functional if keys else functional.only(0), name, labels, keys, notes=notes)


def _trials(population: Population, settings: Sequence[Values], over: str) -> float | None:
    """Their average, unless it differs between the settings."""
    model, found = population.model, set()
    for values in (settings[0], settings[-1]):
        setting = (population.grid if over == "grid" else population.setting)(values, None)
        found.add(round(float(np.sum(setting.distributions.rows.trials(model) * setting.weights)), 9))
    return found.pop() if len(found) == 1 else None


def _how_averaged(population: Population, values: Values, over: str) -> tuple[str, ...]:
    if not (others := [name for name in population.columns if name not in values]):
        return ()
    if over == "rows":
        return (f"Averaged over the rows' own {listed(others)}.",)
    return (f"Over a grid of {listed(others)}, with levels weighted equally and numbers at their means.",)


def _odds_ratio(later: Expr, earlier: Expr) -> Expr:
    return later / (1 - later) * (1 - earlier) / earlier


_SCALES: dict[str, tuple[str, Callable[..., object], str]] = {
    "difference": ("-", operator.sub, "Difference in"),
    "ratio": ("/", operator.truediv, "Ratio of"),
    "odds_ratio": ("/", _odds_ratio, "Odds ratio of"),
}
SCALES = tuple(_SCALES)


def pairs(of: Derived, scale: str, adjust: str | None, against: Hashable, by: Sequence[str]) -> Derived:
    """Each later value against each earlier one, within each level of the labels `by`."""
    if len(of.keys) < 2:
        raise LikelyError(
            "Pairs are of two or more values that have keys, as those of `means` and `slopes` do."
        )
    if scale == "odds_ratio" and of.functional.link.name != "logit":
        raise LikelyError(
            "An odds ratio is of chances.",
            'For a binomial response, set its trials to 1 in `at`. Otherwise use scale="ratio".',
        )
    model = of.result.model
    if isinstance(model, RegressionModel) and has_chances(model.family):
        by = list(dict.fromkeys([*by, *([name] if (name := response_of(model)) in of.labels else [])]))
    for name in by:
        if name not in of.labels:
            raise unknown("column among the keys", name, of.labels)
    compared = {name: values for name, values in of.labels.items() if name not in by}
    own = keyed(compared)[1] if by else of.keys
    within = keyed({name: of.labels[name] for name in by})[1] or (None,) * len(own)
    later, earlier = _positions(own, within, against)
    sign, function, title = _SCALES[scale]
    link = IDENTITY if scale == "difference" or of.functional.link is IDENTITY else LINKS["log"]
    functional = Combined(
        function, [Selected(of.functional, np.array(some)) for some in (later, earlier)], link
    )
    contrasts = [f"{_text(own[i])} {sign} {_text(own[j])}" for i, j in zip(later, earlier)]
    labels, keys = keyed({"contrast": contrasts} | {name: of.labels[name][later] for name in by})
    name = f"{title} {of.name[:1].lower()}{of.name[1:]}"
    notes = tuple(note for note in of.notes if note != OF_SUCCESSES or scale == "difference")
    plain = Derived(of.result, functional, name, labels, keys, float(scale != "difference"), notes)
    return plain if adjust is None or len(keys) < 2 else replace(plain, adjustment=Adjustment(adjust, plain))


def _positions(
    keys: Sequence[Hashable], within: Sequence[Hashable], against: Hashable
) -> tuple[list[int], list[int]]:
    members: dict[Hashable, list[int]] = {}
    for position, group in enumerate(within):
        members.setdefault(group, []).append(position)
    count = sum(len(one) - 1 if against is not None else math.comb(len(one), 2) for one in members.values())
    if not 0 < count <= _MOST_PAIRS:
        raise LikelyError(
            f"That makes {count:,} pairs; there can be from 1 to {_MOST_PAIRS:,}.", "Use `against` or `by`."
        )
    found: list[tuple[int, int]] = []
    for positions in members.values():
        if against is None:
            found += [(j, i) for i, j in itertools.combinations(positions, 2)]
        else:
            control = positions[position_of(against, [keys[i] for i in positions])]
            found += [(i, control) for i in positions if i != control]
    return [pair[0] for pair in found], [pair[1] for pair in found]


def _text(key: Hashable) -> str:
    return f"({', '.join(map(str, key))})" if isinstance(key, tuple) else str(key)
