"""Where to search a hidden Markov likelihood from: a mixture's starts, and spells of the series."""

from __future__ import annotations

import numpy as np

from likely.families.parts import Known, Start
from likely.families.sample import Sample
from likely.models.hidden_markov.family import HiddenMarkov
from likely.models.series.timeline import Timeline

# States that overlap show only in running means. These are the steps on each side that one takes in.
_REACHES = (2, 12)


def starts_for(family: HiddenMarkov, timeline: Timeline, sample: Sample, known: Known) -> list[Start]:
    sets = np.arange(len(sample.values))

    def in_time(values: np.ndarray) -> np.ndarray:
        return timeline.in_steps(values, sets)

    def running_mean(values: np.ndarray, reach: int) -> np.ndarray:
        totals = in_time(np.stack([values, np.ones(values.shape)], axis=1))
        totals = np.pad(totals, ((0, 0), (0, 0), (reach + 1, reach))).cumsum(axis=2)
        window = timeline.in_rows(totals[..., 2 * reach + 1 :] - totals[..., : -2 * reach - 1], sets)
        return window[:, 0] / np.maximum(window[:, 1], 1.0)

    about_the_middle = sample.values - sample.quantile(0.5)
    guides = [
        Sample(running_mean(values, reach), sample.weights)
        for reach in _REACHES
        for values in (about_the_middle, np.abs(about_the_middle))
    ]
    return [
        Start(
            {
                **family.start_from(sample, known, cells).values,
                **family.choice_start(sample, known, cells, in_time),
            }
        )
        for cells in family.partitions(sample, known, guides)
    ]
