"""Where to search a mixture of normal vectors from.

Many seeded trials take a few EM steps, and the best take more (Biernacki, Celeux and Govaert 2003). The best
is then rearranged, by moving one component into another or onto a few rows, while that gains.
"""

from __future__ import annotations

import itertools

import numpy as np

from likely.families.mixture import VectorMixture
from likely.families.parts import Known, Start
from likely.kernels import map_blocks
from likely.models.mixture.em import Cloud, Mixtures
from likely.models.normals import inverted, triangle
from likely.regression.rows import Rows
from likely.regression.specification import MAIN

# Seeded trials for each component, and the fewest in all. Between those, trials times components times rows.
_TRIALS_EACH, _FEWEST_TRIALS, _TRIAL_CELLS = 40, 12, 300_000
# The steps of each heat, after which a third of the trials go on. Components that overlap part slowly, so
# the heats are longer among close rivals.
_HEATS, _LONG_HEATS, _GO_ON = (8, 16, 40), (20, 24, 40), 3
# Rearranging goes on for so many rounds at most. It ends with the first that gains less than this, if the
# best maximum has a clear lead. Close rivals are the mark of many more, and it then waits for several.
_ROUNDS, _GAIN, _CLEAR_LEAD, _PATIENCE = 12, 0.1, 15.0, 4
# One maximum for so many trials, and at least so many, are handed on: some may yet prove to be spikes. They
# are within reach of the best, and differ from each other in value.
_TRIALS_TO_ONE_KEPT, _FEWEST_KEPT, _OUT_OF_REACH, _SAME_VALUE = 6, 4, 8.0, 0.02
# A split moves its halves so many widths apart; a component about one row starts so narrow.
_SPLIT, _NARROW = 0.7, 0.4


def _drawn(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """A row for each set and trial, with chances in proportion to `weights`, (sets, trials, rows)."""
    reach = weights.cumsum(axis=2)
    return (reach < uniform[:, None] * reach[..., -1:]).sum(axis=2)


def _seeded(cloud: Cloud, trials: int, rng: np.random.Generator) -> Mixtures:
    """Components about rows that are drawn at random, or far from each other as in k-means++.

    Every other trial measures by the columns' spreads, which suits round clusters. The rest measure by their
    covariance, which finds clusters that lie side by side along a common direction.
    """
    pooled, count, sets = cloud.pooled, cloud.count, np.arange(len(cloud.y))[:, None]
    residuals, trial = cloud.y - pooled.slopes[:, 0, 0].mT @ cloud.x, np.arange(trials)
    metrics = np.concatenate([pooled.cov * np.eye(cloud.y.shape[1]), pooled.cov], axis=1)
    scaled = inverted(metrics[:, :, 0])[0] @ residuals[:, None]
    lengths = (scaled * residuals[:, None]).sum(axis=2)[:, trial % 2]
    slopes, nearest = np.tile(pooled.slopes, (1, trials, count, 1, 1)), np.ones(lengths.shape)
    for j in range(count):
        row = _drawn(
            np.where(trial[:, None] % 4 < 2, nearest, 1.0) * cloud.weights[:, None], rng.random(trials)
        )
        slopes[:, :, j, 0] += (seed := residuals[sets, :, row])
        products = (seed[:, None] @ scaled)[:, trial % 2, trial]
        distance = np.maximum(lengths + lengths[sets, trial, row][..., None] - 2 * products, 0.0)
        nearest = np.minimum(nearest, distance) if j else distance
    cov = np.repeat(metrics[:, trial % 2], count, axis=2) / count
    return cloud.holding(Mixtures(np.full(cov.shape[:3], 1 / count), slopes, cov))


def _rearranged(cloud: Cloud, best: Mixtures, trials: int, rng: np.random.Generator) -> Mixtures:
    """With a spare component as one half of another, along its longest axis or any, or about one row."""
    sets, count, size = np.arange(len(cloud.y)), cloud.count, cloud.y.shape[1]
    shares, cov = best.shares[:, 0], best.cov[:, 0]
    variances, axes = np.linalg.eigh(np.nan_to_num(cov))
    roots, joint = axes * np.sqrt(np.abs(variances))[..., None, :], cloud.log_joint(best)[:, 0]
    worst = np.where(cloud.weights > 0, joint.max(axis=1), np.inf).argmin(axis=1)
    anywhere = _drawn(cloud.weights[:, None], rng.random(trials))
    # The smaller components are the first to be spared, and the larger to be split.
    by_size = np.argsort(shares, axis=1)
    pairs = [(i, j) for i in range(count) for j in reversed(range(count)) if i != j]
    alone = [(i, i) for i in range(count)]
    moves = itertools.islice(itertools.chain(alone[:2], itertools.cycle(pairs + 2 * alone)), trials)
    found = best.take(np.zeros((len(sets), trials), int))
    for trial, (i, j) in enumerate(moves):
        spare, parent = (sets, trial, by_size[:, i]), (sets, trial, by_size[:, j])
        if i == j:
            row = worst if trial < 2 else anywhere[:, trial]
            fitted = (cloud.x[sets, None, :, row] @ found.slopes[spare])[:, 0]
            found.slopes[(*spare, 0)] += cloud.y[sets, :, row] - fitted
            found.cov[spare], found.shares[spare] = _NARROW**2 * cov.mean(axis=1), _NARROW**2 / count
            continue
        direction = np.eye(size)[-1] if trial < len(pairs) + 2 else rng.standard_normal(size)
        step = roots[sets, by_size[:, j]] @ (_SPLIT * direction / np.linalg.norm(direction))
        found.shares[parent] /= 2
        found.cov[parent] -= step[:, :, None] * step[:, None]
        for part in found:
            part[spare] = part[parent]
        found.slopes[(*spare, 0)] += step
        found.slopes[(*parent, 0)] -= step
    return cloud.holding(found)


def _best(trials: Mixtures, values: np.ndarray, count: int) -> tuple[Mixtures, np.ndarray]:
    """The best first. Those that have come to the same value as another go last, with a value of -inf."""
    order = np.argsort(-values, axis=1, kind="stable")
    values = np.take_along_axis(values, order, axis=1)
    values = np.where(-np.diff(values, axis=1, prepend=np.inf) > _SAME_VALUE, values, -np.inf)
    distinct = np.argsort(-values, axis=1, kind="stable")[:, :count]
    return trials.take(np.take_along_axis(order, distinct, axis=1)), np.take_along_axis(
        values, distinct, axis=1
    )


def _winners(
    cloud: Cloud, trials: Mixtures, kept: int, heats: tuple[int, ...] = _HEATS
) -> tuple[Mixtures, np.ndarray]:
    for steps in heats:
        trials, values = cloud.stepped(trials, steps)
        trials, values = _best(trials, values, max(values.shape[1] // _GO_ON, kept))
    return trials, values


def _maxima(cloud: Cloud, warm: bool) -> tuple[Mixtures, np.ndarray]:
    """Where a set has fewer than are kept, its best stands for the rest. If it has none, a seed does."""
    rng, affordable = np.random.default_rng(0), _TRIAL_CELLS // (cloud.count * cloud.y.shape[2])
    trials = _FEWEST_TRIALS if warm else max(min(affordable, _TRIALS_EACH * cloud.count), _FEWEST_TRIALS)
    kept = max(trials // _TRIALS_TO_ONE_KEPT, _FEWEST_KEPT)
    found, values = _winners(cloud, seeded := _seeded(cloud, trials, rng), kept)
    idle = np.zeros(len(values), int)
    for _ in range(0 if warm else _ROUNDS):
        # After a round without gain, the next best takes its turn, beside new seeds.
        turn = np.where(values[np.arange(len(idle)), idle % 2] > -np.inf, idle % 2, 0)
        tried = [_rearranged(cloud, found.take(turn[:, None]), max(trials // 2, _FEWEST_TRIALS), rng)]
        tried += [_seeded(cloud, trials // 2, rng)] if idle.any() else []
        more, others = _winners(
            cloud, Mixtures.joined(tried), _FEWEST_KEPT, _LONG_HEATS if idle.any() else _HEATS
        )
        idle = np.where(others[:, 0] > values[:, 0] + _GAIN, 0, idle + 1)
        found, values = _best(Mixtures.joined([found, more]), np.c_[values, others], kept)
        if (idle >= np.where(values[:, 0] - values[:, 1] > _CLEAR_LEAD, 1, _PATIENCE)).all():
            break
    worthy = values[:, :kept] > values[:, :1] - _OUT_OF_REACH
    chosen = np.where(worthy, 1 + np.arange(kept), worthy[:, :1])
    return Mixtures.joined([seeded.take(np.zeros((len(values), 1), int)), found]).take(chosen), worthy


def _standardised(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(sets, columns, rows) less their means and over their spreads, and those."""
    shares = weights[:, None] / weights.sum(axis=1)[:, None, None]
    mean = (values * shares).sum(axis=2, keepdims=True)
    sd = np.sqrt(((values - mean) ** 2 * shares).sum(axis=2, keepdims=True))
    sd = np.where(sd > 1e-15 * np.abs(mean), sd, 1.0)
    return (values - mean) / sd, mean, sd


class VectorStarts:
    """The trials run on `some` of the `rows`."""

    def __init__(self, family: VectorMixture, rows: Rows, some: Rows) -> None:
        self.family, self.rows, self.size = family, rows, len(family.columns)
        self.names = family.names_by_component
        self.weights = np.full((rows.sets, some.length), 1.0 if some.weights is None else some.weights)
        self.y, self.centre, self.sd = _standardised(some.typical_values().mT, self.weights)
        x, *self._of_terms = _standardised(self._terms(some), self.weights)
        self.x = np.concatenate([np.ones((rows.sets, 1, some.length)), x], axis=1)

    @staticmethod
    def _terms(rows: Rows) -> np.ndarray:
        if (matrix := rows.matrices.get(MAIN)) is None:
            return np.empty((1, 0, rows.length))
        return matrix.spread_out()[:, int(matrix.intercept) :]

    def _held(self, known: Known) -> Mixtures:
        def table(names: list[list[str]]) -> np.ndarray:
            values = np.full((self.rows.sets, 1, len(names), len(names[0])), np.nan)
            for (i, j), name in np.ndenumerate(np.array(names, object)):
                if name in known:
                    values[:, 0, i, j] = np.atleast_2d(known[name]).mean(axis=1)
            return values

        values, sd = table(self.names), self.sd.mT[:, None]
        means = (values[..., : self.size] - self.centre.mT[:, None]) / sd
        slopes = means[..., None, :] * np.eye(self.x.shape[1], 1)
        cov = values[..., self.size :][..., triangle(self.size)[2]] / (sd[..., None] * sd[..., None, :])
        odds = np.exp(np.insert(table([list(self.family.logits)])[:, :, 0], 0, 0.0, axis=2))
        return Mixtures(odds / odds.sum(axis=2, keepdims=True), slopes, cov)

    def __call__(self, known: Known, warm: bool) -> list[Start]:
        held, sets = self._held(known), self.rows.sets
        size = max(1, _TRIAL_CELLS // (_TRIALS_EACH * len(self.names) ** 2 * self.y.shape[2]))

        def search(first: int) -> tuple[Mixtures, np.ndarray]:
            some = slice(first, first + size)
            own = Mixtures(*(part[some] for part in held))
            return _maxima(Cloud(self.x[some], self.y[some], self.weights[some], own), warm)

        parts, worthy = zip(*map_blocks(search, range(0, sets, size)))
        found = Mixtures(*map(np.concatenate, zip(*parts)))
        if not known:  # in the order that is reported, which spares the search a second one
            order = np.argsort(found.slopes[..., 0, 0], axis=2)
            found = Mixtures(*(part[(*np.indices(order.shape)[:2], order)] for part in found))
        count = max(int(np.concatenate(worthy).any(axis=0).sum()), 1)
        return [self._start(Mixtures(*(part[:, trial] for part in found))) for trial in range(count)]

    def _start(self, found: Mixtures) -> Start:
        (a, b, _), (centre, spread) = triangle(self.size), self._of_terms
        means = found.slopes[:, :, :1].mT
        if self.x.shape[1] > 1:
            means = means + found.slopes[:, :, 1:].mT @ ((self._terms(self.rows) - centre) / spread)[:, None]
        means = self.centre[:, None] + self.sd[:, None] * means
        cov = found.cov[..., a, b, None] * (self.sd[:, a] * self.sd[:, b])[:, None]
        values = dict(zip(self.family.logits, np.log(found.shares[:, 1:] / found.shares[:, :1]).T[..., None]))
        for j, names in enumerate(self.names):
            values |= zip(names, [*means[:, j].swapaxes(0, 1), *cov[:, j].swapaxes(0, 1)])
        return Start(values)
