"""What only some kinds of model can do. Each ability is asked for through `require`, which words the
refusal."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from likely.errors import LikelyError
from likely.families import Family
from likely.models.protocols import Data, Estimate, Model, State
from likely.regression.rows import Rows
from likely.tables.table import Table


class Ability(ABC):
    refusal: ClassVar[str]  # may mention the `{purpose}`


Able = TypeVar("Able", bound=Ability)


def require(model: Model, ability: type[Able], purpose: str = "") -> Able:
    if not isinstance(model, ability):
        raise LikelyError(ability.refusal.format(purpose=purpose))
    return model


class Forecast(Protocol):
    """The steps that follow a series."""

    def distribution(self, theta: np.ndarray) -> Family: ...

    def value_at_risk(self, level: float, rng: np.random.Generator) -> float: ...

    def expected_shortfall(self, level: float, rng: np.random.Generator) -> float: ...


class Forecasts(Ability):
    """The rows are a series, each with a distribution given those before it."""

    refusal = "Only a series has volatilities and forecasts. Use `predict`."
    remembers: ClassVar[Literal["mean", "variance", "state"]]  # what the past tells most of

    @abstractmethod
    def forecast(self, estimate: Estimate, steps: int | None, newdata: Table | None) -> Forecast: ...

    @abstractmethod
    def filter(self, estimate: Estimate, newdata: Table) -> Family:
        """For rows that follow the fitted ones, each one's distribution given all before it."""


class EffectsByLevel(NamedTuple):
    """Each level's most likely effect, and its standard deviation given the estimates. NaN if it had no
    rows."""

    name: str
    sd_name: str  # empty if they are not random
    grouping: str
    levels: Sequence[Hashable]
    values: np.ndarray
    sd: np.ndarray


def effects_in_words(choice: str, any_known: bool, any_new: bool) -> str:
    """What stands for the effects in a prediction."""
    if choice == "zero":
        return "for the typical group, whose effects are 0"
    if choice == "average" or not any_known:
        return "averaged over the groups' effects"
    return "at each group's own effects" + ", and averaged over those of new groups" * any_new


class LevelEffects(Ability):
    refusal = "Only a model with a term such as `(1 | group)` or `absorb(group)` has effects."

    @property
    @abstractmethod
    def group_counts(self) -> Mapping[str, int]: ...

    @property
    @abstractmethod
    def effect_names(self) -> Sequence[str]: ...

    @abstractmethod
    def effects(self, state: State, term: str | None = None) -> EffectsByLevel:
        """`term` is one of the `effect_names`. It can be left out if there is no other."""


class GroupEffects(LevelEffects):
    """They are random."""


class Membership(Ability):
    refusal = "Only a Mixture, a ZeroInflated, a Hurdle or a HiddenMarkov has components to belong to."

    @abstractmethod
    def membership(self, estimate: Estimate, newdata: Table | None) -> np.ndarray:
        """The chance that each row came from each component, given the responses: (rows, components)."""


class HiddenStates(Membership):
    refusal = "Only a HiddenMarkov has a path of states."

    @abstractmethod
    def states(self, estimate: Estimate, newdata: Table | None) -> np.ndarray:
        """Each row's state, from 1, on the likeliest path."""


class Relabelling(Protocol):
    """The orders of a model's like components. An `order` is (sets, components): each one's old label."""

    @property
    def sorted(self) -> bool:
        """Whether fits are put in order of location."""
        ...

    @property
    def count(self) -> int:
        """How many orders are the same model."""
        ...

    def by_location(self, theta: np.ndarray) -> np.ndarray: ...

    def nearest(self, theta: np.ndarray, cov_factor: np.ndarray, reference: np.ndarray) -> np.ndarray: ...

    def relabelled(self, theta: np.ndarray, order: np.ndarray) -> np.ndarray: ...

    def positions(self, order: np.ndarray) -> np.ndarray: ...

    def reported(self, values: np.ndarray, order: np.ndarray) -> np.ndarray: ...

    def theta_of(self, values: np.ndarray) -> np.ndarray: ...


class Exchangeable(Ability):
    """It has numbered components, which may be able to swap labels."""

    refusal = "This model has no numbered components."

    @property
    @abstractmethod
    def labels(self) -> Relabelling | None:
        """None where no two components are alike."""


def labels_of(model: Model) -> Relabelling | None:
    return model.labels if isinstance(model, Exchangeable) else None


class SelfNesting(Ability):
    """It has no rows by which to check nesting, but can recognise itself with more parameters fixed."""

    refusal = "The nesting of these models cannot be checked."

    @abstractmethod
    def is_the_same(self, data: Data, other: Model, other_data: Data) -> bool: ...


class IndependentGroups(Ability):
    """Rows that share no level of any of its groupings are independent, and a new level can be predicted."""

    refusal = (
        "The rows of this model do not split into independent parts that it could predict, so it gives no "
        "{purpose}. Compare such models with `lk.compare`."
    )

    def groupings_of(self, rows: Rows) -> dict[str, np.ndarray]:
        """Each row's level, by the name of the grouping."""
        return {name: codes[0] for name, codes in rows.groupings.items()}
