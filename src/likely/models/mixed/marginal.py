"""Random intercepts: each group's likelihood, integrated over its effect by adaptive quadrature.

The effect is `sd * z` for a standard normal z. Nodes are centred on each group's mode and scaled by its
curvature. Derivatives are moments over the nodes (Louis 1982): the gradient is the mean of the complete
score, and the Hessian is the mean complete Hessian plus the variance of that score.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from likely.families import Normal
from likely.kernels import map_blocks, worth_compiling
from likely.optimize import FULL, Evaluation, Request, pick
from likely.regression.density import kinks, rounded, row_kernel, row_log_likelihood
from likely.regression.regression import Regression
from likely.regression.row_sum import Scores, chain, predictor_inputs
from likely.regression.rows import Rows
from likely.symbolic import Expr, substitute

EFFECT = "effect"  # the input that holds each row's own
# Rules are tried in turn until two agree. Past Gauss-Hermite come even grids, for integrands far from normal.
_LADDER = (7, 13, 25, 51, 201, 801)
_MOST_HERMITE = 51
_AGREEMENT = 2e-6  # in the log-likelihood of an average group; the finer rule is far closer than that
_BLOCK_ROWS = 8192
# A kink defeats quadrature, so it is rounded off this little, and the density normalised again.
_KINK, _KINK_LADDER = 0.01, (1601,)


@functools.cache
def _rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes t and log weights for the integral of a function near exp(-t^2 / 2)."""
    if count > _MOST_HERMITE:
        # Spread by sinh, so that it reaches as far as the prior when the mode is much narrower.
        even = np.linspace(-3, 3, count)
        return 3 * np.sinh(even), np.log(3 * np.cosh(even) * (even[1] - even[0]))
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, np.log(weights) + nodes**2 / 2


class Moments(NamedTuple):
    """By group. `score` is (members, groups, size), and `pull` the slope of the mean effect, likewise."""

    total: Evaluation
    score: np.ndarray
    mode: np.ndarray
    spread: np.ndarray
    pull: np.ndarray


@dataclass(frozen=True)
class _Block:
    """Whole groups, with their rows in order. `owners` gives each row's group within the block."""

    rows: Rows
    codes: np.ndarray
    firsts: np.ndarray
    owners: np.ndarray

    def totals(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.firsts, axis=-1)


def _groups(rows: Rows) -> np.ndarray:
    (codes,) = rows.groupings.values()
    return codes


def _blocks(rows: Rows) -> list[_Block]:
    order = np.argsort(_groups(rows)[0], kind="stable")
    codes, firsts, sizes = np.unique(_groups(rows)[0][order], return_index=True, return_counts=True)
    cuts = np.flatnonzero(np.diff(firsts // _BLOCK_ROWS, prepend=-1, append=-1))
    return [
        _Block(
            rows.at(order[firsts[a] : firsts[a] + sizes[a:b].sum()]),
            codes[a:b],
            firsts[a:b] - firsts[a],
            np.repeat(np.arange(b - a), sizes[a:b]),
        )
        for a, b in itertools.pairwise(cuts)
    ]


class Marginal:
    """An `Objective` in the coefficients of the centred columns; its members are the sets of `rows`."""

    kinked = False

    def __init__(self, model: Regression, effect_sd: Expr, rows: Rows, cells: int = 0) -> None:
        self.model, self.rows, self._effect_sd = model, rows, effect_sd
        self.differenced, self.cost = bool(model.obstacles), 50.0 * rows.length + 20_000
        self.compiled = worth_compiling(20 * max(cells, rows.sets * rows.length))
        self._expression, self._ladder = _integrand(model, rows)
        self._predictors = [
            predictor for predictor in model.predictors if predictor.symbol not in effect_sd.symbols
        ]
        self._free_sd = len(self._predictors) < len(model.predictors)
        shared = len(_groups(rows)) == 1
        self._layouts = (
            [_blocks(rows)] if shared else [_blocks(rows.take(np.array([s]))) for s in range(rows.sets)]
        )

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        shared = len(self._layouts) == 1
        step = max(1, _BLOCK_ROWS // self.rows.length) if shared else 1
        tasks = [
            (first, block)
            for first in range(0, len(points), step)
            for block in self._layouts[0 if shared else members[first]]
        ]

        def integrate(task: tuple[int, _Block]) -> Evaluation:
            some = slice(task[0], task[0] + step)
            return self._integrate(task[1], points[some], members[some], request.order).total

        count, size = points.shape
        total = Evaluation(np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size)))
        for (first, _), found in zip(tasks, map_blocks(integrate, tasks)):
            for whole, part in zip(total, found):
                whole[first : first + step] += part
        return total

    def _terms(
        self,
        block: _Block,
        inputs: dict[str, np.ndarray],
        effects: np.ndarray,
        by: tuple[str, ...],
        order: int,
        outer: bool = False,
    ) -> Any:
        """Row terms by label, (members, nodes, rows), at effects of shape (members, nodes, groups)."""
        count, nodes, _ = effects.shape
        kernel = row_kernel(self._expression, by, None, order, block.rows.weights is not None, outer)
        repeated = {
            name: np.repeat(v, nodes, axis=0) if v.ndim and len(v) > 1 else v for name, v in inputs.items()
        }
        repeated[EFFECT] = effects.take(block.owners, axis=2).reshape(count * nodes, -1)
        outputs = kernel.kernel(repeated, repeated[EFFECT].shape, self.compiled)[0]
        return dict(zip(kernel.kept, outputs.reshape(len(outputs), count, nodes, -1)))

    def _modes(
        self, block: _Block, inputs: dict[str, np.ndarray], sd: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each group's most likely z and the width there, (members, 1, groups), by damped Newton steps."""

        # The curvature of a rounded kink says nothing of the width, but the squared slopes do.
        def at(z: np.ndarray) -> np.ndarray:
            terms = self._terms(block, inputs, sd * z, (EFFECT,), 2, outer=self._ladder == _KINK_LADDER)
            value, slope = block.totals(terms[()]) - z * z / 2, sd * block.totals(terms[(0,)]) - z
            bend = sd * sd * block.totals(terms[(0, 0)]) if (0, 0) in terms else 0 * z
            return np.array([z, value, slope, np.maximum(1 - bend, 1.0)])

        now = at(np.zeros((len(sd), 1, len(block.codes))))
        reach = np.full(now[0].shape, 3.0)
        for _ in range(100):
            step = np.clip(np.nan_to_num(now[2] / now[3]), -reach, reach)
            if (np.abs(step) * np.sqrt(now[3]) < 0.02).all() or not np.isfinite(now[1]).any():
                break
            trial = at(now[0] + step)
            better = trial[1] >= now[1]
            now, reach = (
                np.where(better, trial, now),
                np.where(better, np.maximum(reach, 2 * np.abs(step)), np.abs(step) / 3),
            )
        return now[0] + step, now[3] ** -0.5

    def _integrate(self, block: _Block, points: np.ndarray, members: np.ndarray, order: int) -> Moments:
        model, (count, size) = self.model, points.shape
        matrices = {key: matrix.block(members, slice(None)) for key, matrix in block.rows.matrices.items()}
        inputs = {name: pick(v, members) if v.ndim else v for name, v in block.rows.inputs(model).items()}
        inputs |= predictor_inputs(self._predictors, matrices, points, self.compiled)
        sd = np.exp(points[:, -1]) if self._free_sd else np.full(count, inputs[str(self._effect_sd.name)])
        sd = sd[:, None, None]
        mode, width = self._modes(block, inputs, sd)

        coarse: Any = np.nan
        for nodes in self._ladder:
            t, log_weights = _rule(nodes)
            z = mode + width * t[:, None]
            joint = (
                block.totals(self._terms(block, inputs, sd * z, (), 0)[()]) - z * z / 2 + log_weights[:, None]
            )
            # At a node far out in the tails, a ratio of probabilities can underflow to nonsense.
            joint = np.where(joint < np.inf, joint, -np.inf)
            top = joint.max(axis=1, keepdims=True)
            chance = np.exp(joint - top)
            mass = chance.sum(axis=1, keepdims=True)
            each = (top + np.log(mass * width / math.sqrt(2 * math.pi)))[:, 0]
            if ((np.abs(each - coarse).mean(axis=1) < _AGREEMENT) | ~np.isfinite(each.sum(axis=1))).all():
                break
            coarse = each
        value, chance = each.sum(axis=1), chance / mass
        if not order:
            nothing = np.zeros(0)
            return Moments(
                Evaluation(value, np.zeros((count, size)), np.zeros((count, size, size))), *[nothing] * 4
            )

        terms = self._terms(
            block, inputs, sd * z, tuple(predictor.symbol for predictor in self._predictors), 2
        )
        if not (chance > 0).all():  # a node of no weight may have infinite slopes
            terms = {
                label: np.where((chance > 0).take(block.owners, axis=2), term, 0.0)
                for label, term in terms.items()
            }
        scores = self._node_scores(block, matrices, terms, z, size)
        score = np.einsum("bkg,bikg->big", chance, scores)
        centred = (scores - score[:, :, None]) * np.sqrt(chance)[:, None]
        flat, by_row = centred.reshape(count, size, chance[0].size), chance.take(block.owners, axis=2)
        expected = {
            label: np.einsum("bkn,bkn->bn", by_row, term) for label, term in terms.items() if len(label) == 2
        }
        hessian = (
            flat @ flat.mT
            + chain(self._predictors, matrices, {(): value, **expected}, size, self.compiled).hessian
        )
        if self._free_sd:
            hessian[:, -1, -1] -= 2 * (chance * z * z).sum(axis=(1, 2))
        pull = np.einsum("bikg,bkg->bgi", centred, np.sqrt(chance) * sd * z)
        return Moments(
            Evaluation(value, score.sum(axis=2), hessian),
            score.mT,
            (sd * mode)[:, 0],
            (sd * width)[:, 0],
            pull,
        )

    def _node_scores(self, block: _Block, matrices: Any, terms: Any, z: np.ndarray, size: int) -> np.ndarray:
        """The complete-data score of each group at each node: (members, size, nodes, groups)."""
        scores = np.empty((len(z), size, *z.shape[1:]))
        for a, predictor in enumerate(self._predictors):
            if predictor.by_row:
                scores[:, predictor.entries] = matrices[predictor.design].by_group(
                    terms[(a,)], block.firsts, block.owners
                )
            else:
                scores[:, predictor.entries.start] = block.totals(terms[(a,)])
        if self._free_sd:
            scores[:, -1] = z * z - 1
        return scores

    def by_group(self, point: np.ndarray) -> tuple[np.ndarray, ...]:
        """For a single set: the groups' codes, then each one's score, mode, spread and pull."""
        blocks = self._layouts[0]
        found = map_blocks(lambda block: self._integrate(block, point[None], np.zeros(1, int), 2)[1:], blocks)
        return np.concatenate([block.codes for block in blocks]), *(
            np.concatenate(part, axis=1)[0] for part in zip(*found)
        )

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        codes, score, *_ = self.by_group(point)
        return Scores(score @ directions, 1.0, np.searchsorted(codes, _groups(rows)[0]))


def _integrand(model: Regression, rows: Rows) -> tuple[Expr, tuple[int, ...]]:
    """A row's log-likelihood given its effect, and the rules to try on it."""
    expression = row_log_likelihood(model, rows.columns)
    if count := len(kinks(expression)):
        normaliser = count * (_KINK + math.log(_KINK * special.k1(_KINK)))
        return substitute(rounded(expression), {"smoothing": _KINK}) - normaliser, _KINK_LADDER
    main = next(
        (predictor.link.name for predictor in model.predictors if predictor.name in model.family.main), None
    )
    # For a normal response every moment that is needed is a polynomial of degree 4, which 3 nodes get
    # exactly.
    exact = type(model.family) is Normal and main == "identity" and not rows.censored
    return expression, (3,) if exact else _LADDER
