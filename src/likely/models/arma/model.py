"""A regression whose errors follow their own past."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from likely.errors import LikelyError, listed
from likely.families import Family
from likely.families.parts import Known, Start
from likely.families.sample import Sample
from likely.formula.frame import Frame
from likely.formula.plan import Plan
from likely.models.arma.family import ARMA
from likely.models.arma.forecasts import ArmaDistributions
from likely.models.arma.likelihood import ArmaObjective
from likely.models.arma.starts import starts_for
from likely.models.protocols import Estimate
from likely.models.series import lags
from likely.models.series.model import SeriesModel
from likely.models.series.timeline import Timeline
from likely.optimize.inequalities import Inequality
from likely.regression.row_sum import RowObjective
from likely.regression.rows import Rows
from likely.regression.starts import StartRule

# The 5% point of Dickey and Fuller's test with a mean, in errors. Nearer to 1, a unit root is not ruled out.
_ERRORS_FROM_A_UNIT_ROOT = 2.86
# The solver's barrier leaves an inverse root that belongs on the unit circle no further in than this.
_ON_THE_CIRCLE = 1 - 1e-4


class ArmaModel(SeriesModel):
    family: ARMA
    title, remembers, conditionals = "ARMA", "mean", ArmaDistributions
    why_unbounded = (
        "The series follows from its own past or from its terms without error, as a straight line or a pure "
        "cycle does. Choose smaller orders, or fewer terms."
    )

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family, ARMA)

    @property
    def longest_lag(self) -> int:
        return max(self.family.p, self.family.q)

    @cached_property
    def inequalities(self) -> Sequence[Inequality]:
        return lags.stability(self, self.family.ar, -1.0) + lags.stability(self, self.family.ma, 1.0)

    def usable_rows(self, rows: Rows, frame: Frame) -> Rows:
        if rows.censored:
            raise LikelyError("ARMA takes no censored values: its likelihood needs each value, or a gap.")
        self.family.require_stable(self.fixed)
        return rows

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return ArmaObjective(self, rows, cells, multiplier)

    def subsample(self, rows: Rows, size: int) -> None:
        """The periodogram of all rows gives better starts, and sooner."""

    def start_rule(self, rows: Rows, warm: bool = False) -> StartRule:
        def starts(sample: Sample, known: Known) -> list[Start]:
            timeline = Timeline.of(rows)
            steps = timeline.in_steps(sample.values, np.arange(rows.sets), np.nan)
            count = len(timeline.series) // timeline.sets
            return starts_for(self.family.ar, self.family.ma, steps, sample, known, count)

        return starts

    def notes(self, estimate: Estimate, cov_factor: np.ndarray) -> tuple[str, ...]:
        total, error = self.sum_of(dict.fromkeys(self.family.ar, 1.0), estimate.theta, cov_factor)
        near = self.family.p and 1 - total < _ERRORS_FROM_A_UNIT_ROOT * error
        doubt = (
            f"The AR coefficients sum to {total:.4f}, too near 1 to rule out a unit root: the series may "
            "wander with no level to return to, and its intervals are then too narrow. Consider its "
            "differences."
        )
        return super().notes(estimate, cov_factor) + (doubt,) * bool(near)

    def joint_bound_reached(self, values: Mapping[str, float]) -> str:
        ar, ma = (radius > _ON_THE_CIRCLE for radius in self.family.radii(self.fixed | dict(values)))
        if not ma:
            return "At the maximum the autoregression has a root on the unit circle." * ar
        cause = (
            "It cancels one of the autoregression, but for a fixed level or cycle."
            if ar
            else "That is the mark of a series that was differenced once too often, or of too high an order."
        )
        return (
            f"At the maximum the moving average has a root on the unit circle. {cause} Use profile intervals."
        )

    def why_flat(self, names: Sequence[str]) -> str:
        if not set(names) & set(self.family.ma):
            return super().why_flat(names)
        return (
            f"A factor of the AR part cancels one of the MA part, so the likelihood is flat along "
            f"{listed(names)}. Lower both orders."
        )
