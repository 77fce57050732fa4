"""The kinds of model. This alone knows them all."""

from __future__ import annotations

from collections.abc import Sequence

from likely.families import Family
from likely.formula.design_spec import DesignSpec
from likely.formula.plan import Plan
from likely.models.absorbed.model import AbsorbedModel
from likely.models.arma.model import ArmaModel
from likely.models.function.model import FunctionModel
from likely.models.garch.model import GarchModel
from likely.models.hidden_markov.model import HiddenMarkovModel
from likely.models.independent.model import IndependentModel
from likely.models.mixed.model import MixedModel
from likely.models.mixture.model import MixtureModel
from likely.models.mixture.vectors import VectorMixtureModel
from likely.models.multivariate.model import MultivariateModel
from likely.models.protocols import Model
from likely.models.quasi.model import QuasiModel
from likely.models.regression_model import RegressionModel
from likely.regression.saved import regression_from
from likely.regression.specification import Specification
from likely.strict_json import JsonObject

# A model is of the first kind that accepts it.
KINDS: list[type[RegressionModel]] = [
    AbsorbedModel,
    QuasiModel,
    MixedModel,
    ArmaModel,
    GarchModel,
    HiddenMarkovModel,
    VectorMixtureModel,
    MixtureModel,
    MultivariateModel,
    IndependentModel,
]


def kind_of(family: Family, plan: Plan) -> type[RegressionModel]:
    return next(kind for kind in KINDS if kind.accepts(family, plan))


def model_for(
    specification: Specification, design_spec: DesignSpec, columns: Sequence[str] = ()
) -> RegressionModel:
    return kind_of(specification.family, design_spec.plan)(specification, design_spec, columns)


def model_from(saved: JsonObject) -> Model:
    """That of a saved fit."""
    if saved["model"] is None or saved["function"] is not None:
        return FunctionModel.from_saved(saved)
    specification, design_spec = regression_from(saved["model"])
    return model_for(specification, design_spec, design_spec.request.columns)
