"""The estimates of several fits, lined up by name."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from likely.diagnostics.estimates import Estimates, estimates_of
from likely.errors import LikelyError, unknown
from likely.estimation.result import Result
from likely.inference.references import Confidence

SHOWN = ("se", "interval", "p")


@dataclass(frozen=True, eq=False, repr=False)
class SideBySide:
    """`labels` has the parameters to show, in order, each with the name to show it by.

    `show` lists what stands under each estimate. `digits` is the number of decimals, if it is fixed.
    """

    fits: Mapping[str, Result]
    labels: Mapping[str, str]
    show: tuple[str, ...]
    stars: bool
    level: float
    method: str | None
    digits: int | None

    @cached_property
    def estimates(self) -> dict[str, Estimates]:
        """With intervals and p-values, as each fit's own summary has them."""
        return {
            name: estimates_of(fit, Confidence(self.level), self.method) for name, fit in self.fits.items()
        }

    @property
    def infers(self) -> bool:
        """Whether it shows more than estimates and errors."""
        return self.stars or bool({"interval", "p"} & set(self.show))

    @property
    def same_data(self) -> bool:
        """Whether the likelihoods are known, or at least not denied, to be of the same data."""
        prints = (fit.fingerprint for fit in self.fits.values() if math.isfinite(fit.loglik))
        return len({found._replace(response="", left_out="") for found in prints if found}) <= 1


def side_by_side(
    fits: Mapping[object, object],
    show: str | Sequence[str],
    parameters: str | Sequence[str] | Mapping[str, str] | None,
    stars: bool,
    level: float,
    method: str | None,
    digits: int | None,
) -> SideBySide:
    named: dict[str, Result] = {}
    for name, fit in fits.items():
        if not isinstance(fit, Result):
            raise LikelyError(f"`{name}` is a {type(fit).__name__}, not a fit. Make one with `lk.fit`.")
        if str(name) in named:
            raise LikelyError(f"Two fits are named `{name}`. Give each a name of its own.")
        named[str(name)] = fit
    if not named:
        raise LikelyError("There is no fit to put in a table.")
    shown = tuple(dict.fromkeys([show] if isinstance(show, str) else show))
    for word in shown:
        if word not in SHOWN:
            raise unknown("choice, for `show`,", word, SHOWN)
    if method == "bootstrap":
        raise LikelyError("For a table of bootstrap intervals, use `fit.bootstrap()`.")
    return SideBySide(named, _labels(named, parameters), shown, stars, level, method, digits)


def _labels(
    fits: Mapping[str, Result], wanted: str | Sequence[str] | Mapping[str, str] | None
) -> dict[str, str]:
    """By default all: the coefficients of each predictor together, and then the other parameters."""
    reported = {
        name: fit.parameters.named(name) for fit in fits.values() if fit.usable for name in fit.params
    }
    # What goes before a coefficient's column in its name tells its predictor: nothing, or "sigma.".
    predictor = {name: p.column and name.removesuffix(p.column) for name, p in reported.items()}
    order = [*dict.fromkeys(["", *filter(None, predictor.values())]), None]
    if wanted is None:
        return {name: name for name in sorted(reported, key=lambda name: order.index(predictor[name]))}
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    for name in names:
        if name not in reported:
            raise unknown("parameter, in these fits,", name, reported)
    return dict(wanted) if isinstance(wanted, Mapping) else dict(zip(names, names))
