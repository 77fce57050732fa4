"""Cross-validation: how well each model predicts rows that it was not fitted to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likely.errors import LikelyError, NoMaximum, listed, warn
from likely.estimation.result import ByName, Result
from likely.estimation.solutions import Status
from likely.models.abilities import IndependentGroups
from likely.models.independent_rows import IndependentRows
from likely.selection.comparability import Fitted, require_same_data, why_unusable
from likely.selection.folds import make_folds, whole_groups
from likely.selection.held_out import PURPOSE, held_out
from likely.types import Executor, Labels, Seed


@dataclass(frozen=True, eq=False, repr=False)
class Validated:
    """`names` and the arrays in `columns` run from the best model to the worst.

    The columns are "loglik", "delta", "se" and "fitted", the log-likelihood on the fit's own rows. `units`
    counts the rows, or the groups, that were held out, and `grouped_by` names what kept groups whole.
    """

    names: tuple[str, ...]
    columns: Mapping[str, np.ndarray]
    fits: Mapping[str, Result]
    folds: int
    units: int
    grouped_by: tuple[str, ...]
    left_out: Mapping[str, str]
    doubts: tuple[str, ...]

    def _by_name(self, column: str) -> Mapping[str, float]:
        return ByName(dict(zip(self.names, self.columns[column].tolist())))

    @property
    def best(self) -> str:
        """The name of the model that predicts the held-out rows best."""
        return self.names[0]

    @cached_property
    def loglik(self) -> Mapping[str, float]:
        """Summed over the held-out rows."""
        return self._by_name("loglik")

    @cached_property
    def delta(self) -> Mapping[str, float]:
        """How far `loglik` lies below the best."""
        return self._by_name("delta")

    @cached_property
    def se(self) -> Mapping[str, float]:
        """The standard error of `delta`, from its spread over the units."""
        return self._by_name("se")


def cross_validate(
    given: Mapping[str, Fitted],
    wanted: int | str,
    by: Labels | None,
    rng: Seed,
    executor: Executor | None,
) -> Validated:
    fits, left_out = _candidates(given)
    groupings, rows = _groupings(fits, by), next(iter(fits.values())).require_rows(PURPOSE)
    frequencies = None if rows.weights is None else rows.weights[0]
    if frequencies is not None and (frequencies % 1).any():
        raise LikelyError("Weights that are not whole numbers are no count of rows to hold out.")
    folds = make_folds(rows.length, frequencies, _groups(groupings), wanted, np.random.default_rng(rng))

    by_unit = {}
    for name, fit in fits.items():
        found = held_out(fit, folds, executor)
        if lost := np.count_nonzero(found.status >= Status.unbounded):
            left_out[name] = f"It has no maximum on the other rows for {lost:,} of the {folds.count:,} folds."
        else:
            by_unit[name] = found.loglik
    _require_some(by_unit, left_out)

    known, doubts = _predictable(by_unit, folds.repeats, "groups" if groupings else "rows")
    columns = _scores(np.array(list(by_unit.values()))[:, known], folds.repeats[known])
    columns["fitted"] = np.array([fits[name].loglik for name in by_unit])
    order = np.argsort(-columns["loglik"], kind="stable")
    names = tuple(list(by_unit)[i] for i in order)
    if hopeless := [name for name, total in zip(by_unit, columns["loglik"]) if total == -math.inf]:
        doubts += (
            f"Without its fold, some row has no chance at all under {listed(hopeless)}, as after separation "
            "or beyond an end of the support. A prior, or a simpler model, gives a finite score.",
        )
    for doubt in doubts:
        warn(doubt)
    units = int(folds.repeats.sum())
    return Validated(
        names=names,
        columns={name: values[order] for name, values in columns.items()},
        fits=ByName({name: fits[name] for name in names}),
        folds=units if isinstance(wanted, str) else min(wanted, units),
        units=units,
        grouped_by=tuple(groupings),
        left_out=left_out,
        doubts=doubts,
    )


def _candidates(given: Mapping[str, Fitted]) -> tuple[dict[str, Result], dict[str, str]]:
    """The fits that have a maximum, and why the others have none."""
    require_same_data(given)
    fits, left_out = {}, {}
    for name, fit in given.items():
        if not isinstance(fit, Result):
            raise LikelyError(
                f"`{name}` is a fit by group, which cannot be cross-validated.",
                "Fit one model with the group in its terms.",
            )
        if fit.usable:
            fits[name] = fit
        else:
            left_out[name] = why_unusable(fit)
    _require_some(fits, left_out)
    return fits, left_out


def _require_some(models: Mapping[str, object], left_out: Mapping[str, str]) -> None:
    if not models:
        causes = "".join(f" `{name}`: {reason}" for name, reason in list(left_out.items())[:3])
        raise (NoMaximum if left_out else LikelyError)(f"There is no fit to cross-validate.{causes}")


def _groupings(fits: Mapping[str, Result], by: Labels | None) -> dict[str, np.ndarray]:
    """By name, the codes of all that must stay whole: `by`, and what ties any model's rows together."""
    groupings: dict[str, np.ndarray] = {}
    for name, fit in fits.items():
        try:
            model, rows = fit.require_model(PURPOSE), fit.require_rows(PURPOSE)
            if not isinstance(model, IndependentRows):
                groupings |= fit.require(IndependentGroups, PURPOSE).groupings_of(rows)
        except LikelyError as error:
            raise error.within(f"the model `{name}`") from None
    if by is not None:
        source = next(iter(fits.values())).require_source(PURPOSE)
        groupings[by if isinstance(by, str) else "by"] = source.clusters(by, argument="by")
    return groupings


def _groups(groupings: Mapping[str, np.ndarray]) -> np.ndarray | None:
    if not groupings:
        return None
    groups = whole_groups(list(groupings.values()))
    if len(groupings) > 1 and not groups.any():
        raise LikelyError(
            f"The levels of {listed(groupings)} cross, so no rows can be held out without splitting some.",
            "Compare these models with `lk.compare`.",
        )
    return groups


def _predictable(
    by_unit: Mapping[str, np.ndarray], repeats: np.ndarray, units: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The units that every model can predict from the other folds, and a word on the rest."""
    unknown = {name: np.isnan(values) for name, values in by_unit.items()}
    known = ~np.any(list(unknown.values()), axis=0)
    if known.all():
        return known, ()
    models = listed(name for name, lacking in unknown.items() if lacking.any())
    cause = f"{models} cannot predict them from the other folds, as when a level is in one fold alone."
    if not known.any():
        raise LikelyError(
            f"No {units} can be scored: {cause}", "Leave that term out, or make it a random effect."
        )
    return known, (
        f"{repeats[~known].sum():,.0f} of the {repeats.sum():,.0f} {units} count in no score: {cause}",
    )


def _scores(by_unit: np.ndarray, repeats: np.ndarray) -> dict[str, np.ndarray]:
    """From (models, units). The error is that of Vehtari, Gelman and Gabry (2017)."""
    count = repeats.sum()
    with np.errstate(all="ignore"):
        loglik = (by_unit * repeats).sum(axis=1)
        gaps = by_unit[loglik.argmax()] - by_unit
        delta = (gaps * repeats).sum(axis=1)
        se = np.sqrt(((gaps - delta[:, None] / count) ** 2 * repeats).sum(axis=1) * count / (count - 1))
    return {"loglik": loglik, "delta": delta, "se": se}
