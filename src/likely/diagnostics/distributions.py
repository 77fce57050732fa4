"""The data's distribution beside the fitted one."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from likely.diagnostics.observed import Observed
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.families import Mixture
from likely.models.regression_model import RegressionModel

_POINTS, _MOST_BARS = 240, 70


@dataclass(frozen=True)
class Bars:
    """The data as bars between `edges`, and the fit as `curve` at `grid`: a density, or for counts a mass.

    `beyond` is the share of the data outside the edges. `atom` is a point mass: its place, its share of the
    data and its fitted share. `parts` are a mixture's weighted components.
    """

    edges: np.ndarray
    heights: np.ndarray
    grid: np.ndarray
    curve: np.ndarray
    discrete: bool
    beyond: float
    levels: tuple[object, ...] = ()
    atom: tuple[float, float, float] | None = None
    parts: list[np.ndarray] = field(default_factory=list)


def window(values: np.ndarray) -> tuple[float, float]:
    """The range of the values, short of any so far out that the rest would be squeezed into one bar."""
    least, low, high, most = np.quantile(values, [0, 0.02, 0.98, 1], method="nearest")
    if low == high:
        return least, most
    inside = values[(values >= low - (high - low)) & (values <= high + (high - low))]
    return inside.min(), inside.max()


def bar_edges(values: np.ndarray, count: int | None = None, bins: int | None = None) -> np.ndarray:
    """For `count` finite values like these. Where they are rounded, each bar spans equally many steps."""
    low, high = window(values)
    if bins is None:
        # Freedman and Diaconis's rule where the tails are long, and else Rice's.
        bulk = np.ptp(np.quantile(values, [0.25, 0.75])) or np.inf
        bins = int(
            np.clip(max(2.2, (high - low) / (2 * bulk)) * (count or len(values)) ** (1 / 3), 5, _MOST_BARS)
        )
        distinct = np.unique(values[(values >= low) & (values <= high)])
        if 1 < len(distinct) < len(values) / 2 and (step := np.diff(distinct).min()) > (high - low) / 500:
            width = step * max(1, round((high - low) / bins / step))
            return low - step / 2 + width * np.arange((high - low + step / 2) // width + 2)
    margin = 0.0 if high - low > 1e-13 * abs(high) else abs(high) / 20 or 0.5
    return np.linspace(low - margin, high + margin, bins + 1)


def histogram(values: np.ndarray, bins: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Edges and densities of the finite values, as shares of all."""
    if not len(finite := values[np.isfinite(values)]):
        raise LikelyError("There are no finite estimates to draw.")
    edges = bar_edges(finite, bins=bins)
    return edges, np.histogram(finite, edges)[0] / np.diff(edges) / len(values)


def central_range(result: Result) -> np.ndarray | None:
    """The fitted 2.5%, 50% and 97.5% points, where all rows share one distribution of numbers."""
    model = result.model
    if not isinstance(model, RegressionModel) or model.varies_by_row or model.family.response != "number":
        return None
    return result.distributions(None, "quantiles").distribution(result.theta).ppf([0.025, 0.5, 0.975])


def bars_of(result: Result, bins: int | None = None) -> Bars:
    """Where the rows differ, the fitted curve is the average of theirs."""
    observed = Observed.of(result, "plot of the density")
    if observed.censored:
        raise LikelyError('A histogram cannot show censored rows. Plot "survival", which allows for them.')
    with np.errstate(all="ignore"):
        return _masses(observed) if observed.model.family.support.discrete else _densities(observed, bins)


def _masses(observed: Observed) -> Bars:
    fitted, levels = observed.typical(), getattr(observed.model.family, "levels", ())
    low, high = (0, len(levels) - 1) if levels else window(observed.y[observed.sample(100_000)])
    if not levels:
        low = max(min(low, np.min(fitted.ppf(0.005), initial=low)), low - max(high - low, 30))
        high = min(max(high, np.median(fitted.ppf(0.995))), high + max(high - low, 30))
    width = 1 if levels else np.ceil((high - low + 1) / np.clip(observed.count / 3, 20, _MOST_BARS))
    edges = low - 0.5 + width * np.arange((high - low) // width + 2)
    shares = np.histogram(observed.y, edges, weights=observed.weights)[0] / observed.weights.sum()
    below = fitted.cdf(np.floor(edges)[:, None]).mean(axis=1)
    return Bars(
        edges, shares / width, edges[1:] - width / 2, np.diff(below) / width, True, 1 - shares.sum(), levels
    )


def _densities(observed: Observed, bins: int | None) -> Bars:
    fitted, support = observed.typical(), observed.model.family.support
    y, weights, atom = observed.y, observed.weights / observed.weights.sum(), None
    some = y[observed.sample(100_000)]
    if support.atom:
        at = y == support.lower
        atom = support.lower, weights[at].sum(), fitted.cdf(support.lower).mean()
        y, weights, some = y[~at], weights[~at], some[some > support.lower]
    edges = bar_edges(some if len(some) else np.r_[support.lower, support.lower + 1], observed.count, bins)
    shares = np.histogram(y, edges, weights=weights)[0]
    margin = (edges[-1] - edges[0]) / 12
    ends = max(edges[0] - margin, support.lower), min(edges[-1] + margin, support.upper)
    grid = np.linspace(*ends, _POINTS + 2)[1:-1]
    curve = fitted.pdf(grid[:, None]).mean(axis=1)
    parts = _components(fitted, grid) if isinstance(fitted, Mixture) else []
    return Bars(
        edges, shares / np.diff(edges), grid, curve, False, weights.sum() - shares.sum(), (), atom, parts
    )


def _components(mixture: Mixture, grid: np.ndarray) -> list[np.ndarray]:
    odds = np.exp(np.broadcast_arrays(0.0, *(mixture.params[name] for name in mixture.logits)))
    return [
        (share * component.given(**own).pdf(grid[:, None])).mean(axis=1)
        for share, (component, own) in zip(odds / odds.sum(axis=0), mixture.split(mixture.params))
    ]
