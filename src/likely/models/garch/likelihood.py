"""The GARCH likelihood. The recursion is a banded linear system, L h = f, and so are its derivatives."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from likely.models.garch.family import GARCH
from likely.models.garch.layout import Layout
from likely.models.garch.recursion import NEGATIVE_BEFORE
from likely.models.series.objective import Batch, SeriesObjective
from likely.models.series.timeline import FIRST
from likely.optimize import Evaluation, Request
from likely.regression.density import row_kernel
from likely.regression.regression import Regression
from likely.regression.row_sum import Scores
from likely.regression.rows import Rows
from likely.regression.symbols import evaluated
from likely.symbolic import ZERO, as_expr, symbol

Terms = dict[tuple[int, ...], np.ndarray]
_ERROR, _VARIANCE = 0, 1


class Shock(NamedTuple):
    """The parameter `name` weighs the squared error so many steps back, times its `share` in each step and
    its `share_before` the first."""

    name: str
    lag: int
    share: np.ndarray | None
    share_before: float


class Path(NamedTuple):
    """The series of one set at one point, step by step.

    `columns` is the design by row. `design` is how fast the errors fall with its coefficients and with the
    free `ar`, which come first in theta.
    """

    params: dict[str, float]
    layout: Layout
    columns: np.ndarray
    design: np.ndarray
    errors: np.ndarray
    shocks: list[Shock]
    start: np.ndarray  # e^2 and h before each series
    bands: np.ndarray
    variances: np.ndarray

    def shocked(self, shock: Shock, squares: np.ndarray, start: np.ndarray) -> np.ndarray:
        shared = squares if shock.share is None else shock.share * squares
        return self.layout.lagged(shared, shock.lag, shock.share_before * start)


def _filtered(bands: np.ndarray, forcing: np.ndarray, backwards: bool = False) -> np.ndarray:
    """Solve L x = forcing for each row of `forcing`, or the transposed system."""
    from scipy.linalg import lapack  # slow to import, and nothing else needs it

    if not forcing.size:  # SciPy's wrapper would write past the end of an empty array
        return forcing
    return lapack.dtbtrs(bands, forcing.T, "L", "T" if backwards else "N", "U", overwrite_b=True)[0].T


class GarchObjective(SeriesObjective):
    """A row's log-likelihood is a function of its error, its variance, and the noise's own parameters."""

    def __init__(self, model: Regression, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> None:
        super().__init__(model, rows, cells, multiplier)
        assert isinstance(model.family, GARCH)
        self.family = family = model.family
        self._free = {predictor.name: predictor for predictor in model.predictors}
        noise, params = family.shocks.conditional(ZERO, symbol("h"), model.response_scale)
        self._density = noise.log_density(symbol("e"), **{name: as_expr(v) for name, v in params.items()})
        self._of_noise = [self._free[p.name] for p in family.shocks.parameters if p.name in self._free]
        self._plain = [name for name in family.names if name != "mu"]
        self._layouts = [Layout.of(self.timeline, i, family.orders.ar) for i in range(self.timeline.sets)]

    def _free_lags(self, names: tuple[str, ...]) -> list[tuple[int, int]]:
        return [
            (lag, self._free[name].entries.start) for lag, name in enumerate(names, 1) if name in self._free
        ]

    def _path(self, batch: Batch, order: int) -> Path:
        """Of a batch of one."""
        family, layout = self.family, self._layouts[batch.members[0] % len(self._layouts)]
        params = dict(zip(self._plain, batch.plain(self._plain)[0].tolist()))
        deviations = (batch.inputs["y"] - evaluated(self.model.response_scale["mu"], batch.inputs))[0]
        columns, mean = np.ones((int("mu" in self._free and order > 0), batch.length)), self._free.get("mu")
        if len(columns) and mean is not None and mean.by_row:
            columns = batch.matrices[mean.design or ""].spread_out()[0]
        errors, design = deviations[layout.rows[0]], columns[:, layout.rows[0]]
        for name, earlier in zip(family.ar, layout.rows[1:]):
            errors, design = (
                errors - params[name] * deviations[earlier],
                design - params[name] * columns[:, earlier],
            )
        if order and family.ar:
            design = np.vstack(
                [design, *(deviations[layout.rows[lag]] for lag, _ in self._free_lags(family.ar))]
            )

        shocks = [Shock(name, lag, None, 1.0) for lag, name in enumerate(family.alphas, 1)]
        shocks += [Shock(name, lag, errors < 0, NEGATIVE_BEFORE) for lag, name in enumerate(family.gammas, 1)]
        bands, squares = np.empty((1 + family.q, len(errors)), order="F"), errors * errors
        for lag, name in enumerate(family.betas, 1):
            bands[lag] = -params[name]
            across = layout.early(lag)[0] - lag  # from one series into the next
            bands[lag, across[across >= 0]] = 0.0
        path = Path(params, layout, columns, design, errors, shocks, layout.means(squares), bands, squares)
        forcing = self._forcing(path, squares[None], path.start[None]) + params["omega"]
        return path._replace(variances=_filtered(bands, forcing)[0])

    def _forcing(self, path: Path, squares: np.ndarray, start: np.ndarray) -> np.ndarray:
        """What squared errors and the start before the first row add to each variance, linearly."""
        forcing = np.zeros_like(squares)
        for shock in path.shocks:
            forcing += path.params[shock.name] * path.shocked(shock, squares, start)
        for lag, name in enumerate(self.family.betas, 1):
            steps, series = path.layout.early(lag)
            forcing[:, steps] += path.params[name] * start[:, series]
        return forcing

    def _row_terms(self, batch: Batch, path: Path, order: int) -> Terms:
        kernel = row_kernel(
            self._density, ("e", "h", *(p.symbol for p in self._of_noise)), None, order, False
        )
        inputs = {**batch.inputs, "e": path.errors[None], "h": path.variances[None]}
        return dict(zip(kernel.kept, kernel.kernel(inputs, (1, len(path.errors)), self.compiled)[0][:, 0]))

    def _jacobians(self, path: Path) -> list[tuple[slice, np.ndarray]]:
        """For each argument of a row's log-likelihood, the entries of theta that move it, and how fast."""
        size = self.model.parameters.size - len(self._of_noise)
        forcing, moves = np.zeros((size, len(path.errors))), -2 * path.errors * path.design
        forcing[: len(moves)] = self._forcing(path, moves, path.layout.means(moves))
        if "omega" in self._free:
            forcing[self._free["omega"].entries] = 1.0
        for shock in path.shocks:
            if shock.name in self._free:
                forcing[self._free[shock.name].entries] = path.shocked(shock, path.errors**2, path.start)
        for lag, index in self._free_lags(self.family.betas):
            forcing[index] = path.layout.lagged(path.variances, lag, path.start)
        of_noise = [(predictor.entries, np.ones((1, len(path.errors)))) for predictor in self._of_noise]
        return [(slice(len(moves)), -path.design), (slice(size), _filtered(path.bands, forcing)), *of_noise]

    def evaluate(self, batch: Batch, request: Request) -> Evaluation:
        found = batch.zero
        for i in range(len(batch)):
            one = batch if len(batch) == 1 else self.batch(batch.points[i : i + 1], batch.members[i : i + 1])
            path = self._path(one, request.order)
            terms = self._row_terms(one, path, request.order)
            found.value[i] = terms[()].sum()
            if request.order and len(path.errors) and np.isfinite(found.value[i]):
                self._add_derivatives(path, terms, found.gradient[i], found.hessian[i])
        return found

    def _add_derivatives(self, path: Path, terms: Terms, gradient: np.ndarray, hessian: np.ndarray) -> None:
        jacobians = self._jacobians(path)
        for label, term in terms.items():
            if len(label) == 1:
                gradient[jacobians[label[0]][0]] += jacobians[label[0]][1] @ term
            elif label:
                (first, left), (second, right) = (jacobians[a] for a in label)
                block = np.vecdot((left * term)[:, None], right) if len(left) < 8 else (left * term) @ right.T
                hessian[first, second] += block
                if label[0] != label[1]:
                    hessian[second, first] += block.T
        if any(len(label) == 2 for label in terms):
            entries, slopes = jacobians[_VARIANCE]
            hessian[entries, entries] += self._recursion_curvature(path, terms, slopes)

    def _recursion_curvature(self, path: Path, terms: Terms, slopes: np.ndarray) -> np.ndarray:
        """What the second derivatives of h and e add. One backward pass of the likelihood's slope in h stands
        for a forward pass of each pair of entries."""
        layout, means = path.layout, len(path.design)
        back = _filtered(path.bands, terms[(_VARIANCE,)][None].copy(), backwards=True)[0]
        moves = -2 * path.errors * path.design
        start_moves, half = layout.means(moves), np.zeros((len(slopes), len(slopes)))
        on_squares, on_start = np.zeros(len(back)), np.zeros(len(path.start))
        for shock in path.shocks:
            reach, before = layout.led(back, shock.lag)
            reach, before = reach if shock.share is None else reach * shock.share, before * shock.share_before
            on_squares += path.params[shock.name] * reach
            on_start += path.params[shock.name] * before
            if shock.name in self._free:
                half[self._free[shock.name].entries, :means] = moves @ reach + start_moves @ before
        for lag, name in enumerate(self.family.betas, 1):
            reach, before = layout.led(back, lag)
            on_start += path.params[name] * before
            if name in self._free:
                half[self._free[name].entries] = slopes @ reach
                half[self._free[name].entries, :means] += start_moves @ before
        on_squares += np.repeat(on_start / layout.lengths, layout.lengths)
        for lag, index in self._free_lags(self.family.ar):
            on_errors = terms[(_ERROR,)] + 2 * path.errors * on_squares
            half[index, : len(path.columns)] = path.columns[:, layout.rows[lag]] @ on_errors
        curvature = half + half.T
        curvature[:means, :means] += 2 * (path.design * on_squares) @ path.design.T
        return curvature

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        """These give the errors of Bollerslev and Wooldridge (1992)."""
        batch = self.batch(point[None], FIRST)
        path, scores = self._path(batch, 1), np.zeros((rows.length, directions.shape[1]))
        terms = self._row_terms(batch, path, 1)
        for argument, (entries, slopes) in enumerate(self._jacobians(path)):
            scores[path.layout.rows[0]] += (slopes * terms[(argument,)]).T @ directions[entries]
        return Scores(scores, 1.0)
