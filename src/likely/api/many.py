"""Results of many fits at once, and `study`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from likely.api.arguments import MODEL_OPTIONS, checked
from likely.api.fit import Fit
from likely.api.presented import Presented
from likely.errors import unknown
from likely.estimation.groups import Grouped
from likely.families import Family, as_family
from likely.inference.robust import with_default_errors
from likely.regression.specification import Specification
from likely.resampling import study as studies
from likely.resampling.study import Studied
from likely.resampling.truth import Scenario, Truth
from likely.tables.levels import positions_of
from likely.types import Executor, Seed


class GroupFits(Presented, Grouped, Mapping[Hashable, Fit]):
    """A mapping of group to `Fit`, with the total `loglik`, the `counts` of statuses, and `to_frame`."""

    def __getitem__(self, label: object) -> Fit:
        position = self.positions[label] if label in self.positions else positions_of([label], self.labels)[0]
        if position < 0:
            raise KeyError(str(unknown("group", label, self.labels[:1000])))
        return with_default_errors(Fit.like(self.result_at(position)))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)


class Study(Presented, Studied):
    """`bias`, `sd`, `rmse` and `coverage` by name, their `mc_error`, and the `counts` of statuses."""


def scenario_for(
    truth: Truth, family: Family | None = None, formula: str | None = None, **options: Any
) -> Scenario:
    """Without a `family`, the truth's own model, changed by whichever `options` of `fit` are given."""
    if family is not None:
        return truth.scenario(Specification.checked(as_family(family), **options), formula)
    own = truth.scenario().model.specification
    stated = Specification.checked(own.family, **options)
    changes = {name: value for name, value in vars(stated).items() if value and name != "family"}
    return truth.scenario(replace(own, **changes), formula)


@checked(options=MODEL_OPTIONS)
def study(
    truth: Family | Fit,
    n: int | Sequence[int] | None = None,
    reps: int = 2000,
    *,
    family: Family | None = None,
    formula: str | None = None,
    level: float = 0.95,
    method: str | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
    **options: object,
) -> Study:
    """Draw `reps` samples of each size `n` from `truth`, fit each, and measure the estimates.

    `truth` is a distribution, or a fit, whose design is repeated or thinned to `n` rows. The truth's own
    model is fitted unless `family`, `formula` or the `options` of `fit` (`priors`, `fixed`, `link`, `start`,
    `bounds`) change it. Coverage is of the default intervals at `level`, or with `method` of "profile" or
    "wald" ones.

    `rng` is a seed or a generator, and `executor` is as in `fit_groups`.

        lk.study(lk.Weibull(scale=1, shape=2), n=[10, 100], rng=0).coverage
    """
    scenario = scenario_for(Truth.of(truth), family, formula, **options)
    return Study.like(studies.study(scenario, n, reps, level, method or "calibrated", rng, executor))
