"""A Python function of named parameters as an objective. Its derivatives come from differences."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.optimize import FULL, Evaluation, Request
from likely.regression.parameters import Parameters
from likely.symbolic.numeric import along_lines, from_stencil, stencil
from likely.types import Numbers

# Steps aim at a second difference of this size: far above noise, and a tenth of a standard error.
_BEND = 0.01
# Doubling the step makes a parabola's second difference 4 times as large.
_PARABOLIC = 4.4


@dataclass(frozen=True)
class DifferencedFunction:
    """An `Objective` in theta. `shapes` gives each keyword's shape; `sizes` a typical size of each entry."""

    loglik: Callable[..., Any]
    grad: Callable[..., Any] | None
    parameters: Parameters
    shapes: Mapping[str, tuple[int, ...]]
    sizes: np.ndarray

    kinked = False

    def keywords(self, theta: np.ndarray) -> dict[str, Numbers]:
        values = iter(self.parameters.response_scale(theta).tolist())
        return {
            name: np.fromiter(values, float, int(np.prod(shape))).reshape(shape) if shape else next(values)
            for name, shape in self.shapes.items()
        }

    def value(self, theta: np.ndarray) -> float:
        try:
            return float(np.sum(self.loglik(**self.keywords(theta))))
        except (ArithmeticError, ValueError):  # how most numerical code says "outside my domain"
            return np.nan

    def stated_gradient(self, theta: np.ndarray) -> np.ndarray:
        assert self.grad is not None
        found = self.grad(**self.keywords(theta))
        parts = [found[name] for name in self.shapes] if isinstance(found, Mapping) else np.atleast_1d(found)
        flat = np.concatenate([np.ravel(part) for part in parts])
        if flat.shape != theta.shape:
            raise LikelyError(
                f"`grad` must give {len(theta)} derivatives, by name or in the order of `start`."
            )
        return flat * self.parameters.slopes(theta)

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        found = [self._at(point, request.order) for point in points]
        return Evaluation(*map(np.array, zip(*found)))

    def _at(self, theta: np.ndarray, order: int, stated: bool = True) -> tuple[float, np.ndarray, np.ndarray]:
        size, centre = len(theta), self.value(theta)
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        if not order or not np.isfinite(centre):
            return centre, gradient, hessian
        steps, lines = map(np.array, zip(*(self._step(theta, j, centre) for j in range(size))))
        lengths = steps.diagonal()
        if stated and self.grad is not None:
            slopes = [
                [self.stated_gradient(theta + multiple * step) for multiple in stencil(1)[1:]]
                for step in steps
            ]
            hessian = along_lines(np.array(slopes)) / lengths[:, None]
            return centre, self.stated_gradient(theta), (hessian + hessian.T) / 2
        diagonals = [self.value(theta + offsets * lengths) for offsets in stencil(size)[1 + 4 * size :]]
        gradient, hessian = from_stencil(np.r_[centre, lines.ravel(), diagonals], size)
        return centre, gradient / lengths, hessian / np.outer(lengths, lengths)

    def _line(self, theta: np.ndarray, step: np.ndarray) -> list[float]:
        return [self.value(theta + multiple * step) for multiple in stencil(1)[1:]]

    def _step(self, theta: np.ndarray, j: int, centre: float) -> tuple[np.ndarray, list[float]]:
        unitless = self.parameters.reported[j].link.unitless
        length = 0.02 * (1.0 if unitless else max(abs(theta[j]), self.sizes[j]))
        step, may_grow = np.zeros(len(theta)), not unitless
        for _ in range(12):
            step[j] = (theta[j] + length) - theta[j]
            line = self._line(theta, step)
            bend = abs(line[0] + line[3] - 2 * centre) / 4
            if not np.isfinite(sum(line)):
                length, may_grow = length / 30, False
            elif bend > 4 * _BEND * max(1.0, 1e-6 * abs(centre)):
                length, may_grow = length * np.sqrt(_BEND * max(1.0, 1e-6 * abs(centre)) / bend), False
            elif _steeper_than_a_parabola(line, centre):
                length, may_grow = length / 4, False
            elif may_grow and np.ptp(line) < 1e-7 and length < 1e12 * self.sizes[j]:
                length *= 100
            else:
                break
        return step, line


def _steeper_than_a_parabola(line: list[float], centre: float) -> bool:
    """Whether a step spans an exponential tail, where differences are far from the derivatives."""
    outer, inner = line[0] + line[3] - 2 * centre, line[1] + line[2] - 2 * centre
    return abs(outer) > _PARABOLIC * abs(inner) + 1e-12 * abs(centre)


def check_gradient(function: DifferencedFunction, theta: np.ndarray) -> None:
    _, expected, hessian = function._at(theta, 2, stated=False)
    found = function.stated_gradient(theta)
    wrong = np.abs(found - expected) > 1e-3 * (np.abs(expected) + np.sqrt(np.abs(hessian.diagonal())))
    if wrong.any():
        j = int(np.argmax(wrong))
        slope = function.parameters.slopes(theta)[j]
        raise LikelyError(
            f"`grad` gives {found[j] / slope:.6g} for `{function.parameters.names[j]}` at the start, but "
            f"the function's own slope is {expected[j] / slope:.6g}. Mend it, or leave it out."
        )
