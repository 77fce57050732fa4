"""What every kind of model is. Estimation, inference, resampling and selection know nothing else of it.

Methods with a body are defaults, which suit a kind that has nothing special to say.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from likely.errors import LikelyError, listed
from likely.families.parts import Limit, Parameter
from likely.optimize import Objective, Space
from likely.regression.coordinates import Coordinates, Restrictions
from likely.regression.data_summary import DataSummary
from likely.regression.parameters import Parameters
from likely.regression.regression import LinearPredictor
from likely.regression.row_sum import Scores
from likely.regression.rows import Rows
from likely.regression.specification import Options
from likely.regression.starts import StartingPoint
from likely.strict_json import JsonObject
from likely.types import Numbers


class Data(Protocol):
    """What a model is fitted to: `Rows` in memory, a table in `Partitions`, or a user's function."""

    @property
    def sets(self) -> int:
        """How many data sets it holds, such as groups or replicates. A batch of them is fitted at once."""
        ...


@dataclass(frozen=True)
class NoRows:
    """Data that are not at hand: those of an empty group, or of a table in parts once a fit has been
    pickled."""

    sets = 1


@dataclass(frozen=True)
class State:
    """What predictions need beyond theta. A kind's own has arrays as fields."""

    def saved(self) -> dict[str, np.ndarray]:
        return dict(vars(self))


@dataclass(frozen=True)
class Estimate:
    """What predictions are made from. `rows` are the fitted ones, if they are in memory."""

    theta: np.ndarray
    state: State
    rows: Rows | None
    effects: str = "known"  # what stands for the effects of groups: or "average", or "zero"


class Dispersion(NamedTuple):
    """The variance of every row is in proportion to exp(`power` times this `entry` of theta).

    `pearson`, given a batch of theta, is Pearson's statistic, where that estimates it and the likelihood does
    not. `observations` are the terms of the sum of squares, where the `Space` knows them only roughly.
    """

    entry: int
    power: float
    observations: np.ndarray | None = None
    pearson: Callable[[np.ndarray], np.ndarray] | None = None


class Caution(NamedTuple):
    """A note on how exact a likelihood is. One that `matters` is a warning too."""

    text: str
    matters: bool


class Likelihood(Objective, Protocol):
    """A model's log-likelihood on its data, as an objective in its `coordinates`. Its members are the
    sets."""

    coordinates: Coordinates
    space: Space
    sets: int
    length: int  # in rows
    cost: float  # about how long one evaluation takes, in rows of a simple family
    differenced: bool  # whether its derivatives come from differences
    # Whether a step that is short for the whole table is short for every row. Not so with rare levels.
    evenly_informed: bool = False
    has_costly_hessian: bool = False  # so that errors to four digits are not worth another
    has_starts_given: bool = False
    # Where groups share effects, the coordinates whose errors depend on the variances of those.
    mean_coordinates: np.ndarray | None = None
    absorbed: np.ndarray | int = 0  # how many more parameters each set identifies, which are maximised out
    has_own_search: bool = False  # whether its starts are maxima already, which no warm start betters

    def starts(self, objective: Objective, warm: bool = False) -> Sequence[StartingPoint]:
        """Where to search `objective` from, best guess first. Beside a `warm` start, costly ones can be
        spared."""
        ...

    def nobs(self) -> float:
        """The number of observations in the first set; NaN if it is not known."""
        ...

    def exact(self) -> Objective | None:
        """If the first start is the maximum in closed form, the cheapest objective that verifies it."""
        return None

    def starts_given(self, entries: Sequence[int], values: np.ndarray) -> Sequence[StartingPoint]:
        """Starts that suit each row of `values` for these entries of theta, where competing modes matter."""
        return ()

    def starts_beyond(self, points: np.ndarray) -> Sequence[StartingPoint]:
        """Further starts, which only a maximum at `points` can suggest."""
        return ()

    def subsamples(self) -> Sequence[Likelihood]:
        """Growing parts of the data that stand for all, while they are much cheaper."""
        return ()

    def dispersion(self) -> Dispersion | None:
        """The parameter, if there is one, that is profiled out as a sum of squares."""
        return None

    def resolves(self, points: np.ndarray) -> np.ndarray | bool:
        """For a subsample: whether it is long enough to show all that the model has at these points."""
        return True

    def for_many_passes(self, passes: int) -> Likelihood:
        """The same, made ready for so many evaluations."""
        return self

    def scores(self, point: np.ndarray, directions: np.ndarray) -> Scores:
        """The slopes of each independent unit of a single set, at a point of u, along its (size, m)
        directions."""
        raise LikelyError("This fit holds no table of rows in memory, so it gives no robust errors.")

    def information_roots(self, point: np.ndarray, directions: np.ndarray) -> np.ndarray | None:
        """(units, r, m), whose squares are the information of each unit, if leverage is defined."""
        return None

    def absorbed_leverage(self, point: np.ndarray, clusters: np.ndarray | None) -> Numbers:
        """Each row's, through those `absorbed` parameters that do not each belong to one cluster."""
        return 0.0

    def cautions(self, point: np.ndarray, factor: np.ndarray) -> Sequence[Caution]:
        """For a single set, at its maximum. `factor` is that of the covariance there."""
        return ()

    def information(
        self, points: np.ndarray, members: np.ndarray, directions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """That of the `mean_coordinates`, and its slopes along each column of (batch, size, m) directions."""
        raise NotImplementedError

    def restricted(self) -> Likelihood | None:
        """REML's, in the same coordinates, if the model has one."""
        return None

    def summary(self) -> DataSummary | None:
        """Counts and digests of the data, if the model sees them."""
        return None


class Model(Protocol):
    """A model never changes, holds no rows, and can be saved as JSON."""

    parameters: Parameters
    specification: Options
    predictors: Sequence[LinearPredictor] = ()
    guarded: Sequence[Parameter] = ()  # the parameters that a link or an expression lets leave their range

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str:
        """What tells it from others in a comparison."""
        return self.name

    def bind(self, data: Data, restrictions: Restrictions, cells: int = 0) -> Likelihood:
        """`cells` is the size of the whole job, which decides whether compiling pays."""
        ...

    def saved(self) -> JsonObject:
        """Its keys of a saved fit."""
        ...

    def without_priors(self) -> Self: ...

    # What it has learned besides theta.

    def condition(self, data: Data, theta: np.ndarray) -> State:
        return State()

    def state_from(self, saved: Mapping[str, np.ndarray]) -> State:
        return State()

    def notes(self, estimate: Estimate, cov_factor: np.ndarray) -> tuple[str, ...]:
        """For the summary. `cov_factor` is a factor of the covariance of theta."""
        return ()

    # Its parameters.

    @property
    def fixed(self) -> Mapping[str, float]:
        """The parameters that are held at a number, and so are no part of theta."""
        return {}

    @property
    def angles(self) -> Sequence[str]:
        return ()

    @property
    def limits(self) -> Sequence[Limit]:
        return ()

    @property
    def ties(self) -> Mapping[str, str]:
        """The parameters that tie rows together and untie them at 0, each with its part in words."""
        return {}

    @property
    def reachable_ranges(self) -> Mapping[str, tuple[float, float]]:
        """Ranges whose finite ends may hold a maximum that a search from inside would miss."""
        return {**dict.fromkeys(self.ties, (0.0, math.inf)), **self.specification.bounds}

    @property
    def jointly_constrained(self) -> bool:
        """Whether some values within the parameters' own ranges are no model together, as unordered cuts."""
        return False

    @property
    def has_joint_bounds(self) -> bool:
        """Whether its edges bound a few plain parameters together, where others bound each row's."""
        return False

    def joint_bound_reached(self, values: Mapping[str, float]) -> str:
        """In words, the one that these values are on, if any."""
        return ""

    def singularity(self, values: Mapping[str, float]) -> str:
        """In words, which of its `ties` these values leave at the end of their range, if any."""
        return ""

    def may_be_on_bound(self, name: str) -> bool:
        """Whether an end of this parameter's range is a model too."""
        return True

    @property
    def why_no_likelihood(self) -> str:
        """If what is maximised is no log-likelihood, and so compares with nothing: the reason."""
        return ""

    # Its small samples.

    @property
    def variance_parameter(self) -> Dispersion | None:
        """The parameter that is profiled out as a sum of squares, unless rows are censored."""
        return None

    @property
    def has_t_statistics(self) -> bool:
        """Whether, given degrees of freedom, a coefficient is judged by its standard error alone."""
        return False

    # Its maxima.

    @property
    def is_bounded(self) -> bool:
        """Whether the likelihood has an upper limit, as one of probabilities has."""
        return False

    def canonical(self, theta: np.ndarray) -> np.ndarray:
        """Of the values of theta that are the same model, the one to report. Often `theta` itself."""
        return theta

    def limits_reached(self, theta: np.ndarray) -> np.ndarray:
        """For a batch of theta: 1 or -1 for each entry that is as good as at that end of its range, else
        0."""
        return np.zeros(theta.shape)

    def on_spike(self, theta: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Which of a batch of theta are on the flank of a spike of the likelihood."""
        return np.zeros(len(theta), bool)

    def clear_of_spikes(self, space: Space) -> Space | None:
        """The part of `space` in which the likelihood has no spikes, if that is known."""
        return None

    @property
    def why_unbounded(self) -> str:
        """The usual causes of a likelihood without a maximum, and their remedies."""
        ...

    def why_flat(self, names: Sequence[str]) -> str:
        return (
            f"The likelihood is flat along a combination of {listed(names)}: other values fit equally "
            "well. Fix one of them, simplify the model, or give a prior."
        )
