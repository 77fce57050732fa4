"""What a fitted hidden Markov model says of its states, and so of each row's distribution."""

from __future__ import annotations

import numpy as np

from likely.errors import LikelyError
from likely.families import Mixture
from likely.kernels import Kernel
from likely.models.hidden_markov import passes
from likely.models.hidden_markov.family import HiddenMarkov
from likely.models.hidden_markov.likelihood import Forward, MarkovObjective
from likely.models.series.distributions import Filtered, SeriesDistributions
from likely.regression.rows import Rows
from likely.tables.wording import row_name

# A mixture's weights are held as log odds, so an impossible state gets this chance.
_LEAST_CHANCE = 1e-300


class MarkovDistributions(SeriesDistributions):
    @property
    def family(self) -> HiddenMarkov:
        assert isinstance(self.model.family, HiddenMarkov)
        return self.model.family

    def _forward(
        self, theta: np.ndarray, rows: Rows, before: np.ndarray | None
    ) -> tuple[MarkovObjective, Forward]:
        objective = MarkovObjective(self.model, rows)
        forward = objective.forward(objective.at(theta), objective.logs, before=before)
        if before is not None and not (possible := np.isfinite(forward.filtered[:, -1])).all():
            row = int(
                objective.timeline.in_rows(np.arange(possible.size)[None])[0]
                .tolist()
                .index(possible.argmin())
            )
            raise LikelyError(
                f"No state that the series can be in could have given {row_name(None, row)} of the new rows.",
                row=row + 1,
            )
        return objective, forward

    def filtered(self, theta: np.ndarray, rows: Rows, before: np.ndarray | None) -> Filtered:
        objective, forward = self._forward(theta, rows, before)
        logs = np.log(np.maximum(objective.timeline.in_rows(forward.filtered[:, :-1])[0], _LEAST_CHANCE))
        mixture = Mixture(*self.family.components)
        params = self.params_of(theta, rows) | dict(zip(mixture.logits, logs[1:] - logs[0]))
        return Filtered(mixture, {name: params[name] for name in mixture.names}, forward.passed.last[..., 0])

    def paths(self, theta: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """The rows are in order of time here, as only their sum is used."""
        forward = self._forward(theta, self.rows, self.before(theta))[1]
        order = slice(None) if self.timeline.row_at is None else self.timeline.row_at[0]
        params = {name: v[order] if np.ndim(v) else v for name, v in self.params_of(theta, self.rows).items()}
        return self.family.draw_from(forward.filtered[0, :-1, 0], rng, (count, self.rows.length), params)

    def membership(self) -> np.ndarray:
        theta = self.estimate.theta
        objective, forward = self._forward(theta, self.rows, self.before(theta))
        chances = objective.timeline.in_rows(forward.chances(forward.backward()))[0].T
        return chances / chances.sum(axis=1, keepdims=True)

    def likeliest_path(self) -> np.ndarray:
        theta, count = self.estimate.theta, len(self.family.components)
        objective, forward = self._forward(theta, self.rows, self.before(theta))
        runs, transitions = forward.runs, np.log(forward.transitions)
        logs = forward.batch.run(Kernel(objective.logs, []))[0]
        logs[:, :, objective.unseen] = 0.0
        start = np.log(forward.filtered[0, :-1, runs.first])[..., None]
        so_far = passes.likeliest_so_far(count)(
            runs, start, transitions, [self.timeline.in_steps(logs)], start_by_run=True
        )
        path = passes.traced_back(count)(runs, np.full((1, 1, 1), -1.0), transitions, [so_far.kept[..., 0]])
        return 1 + self.timeline.in_rows(path.kept[:, 0, :, 0])[0].astype(int)
