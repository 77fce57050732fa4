"""The posterior predictive distribution, as a blend of the model at each draw."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import LikelyError
from ...families import Family
from ...families.blend import Blend, Part
from ..prediction import Predictor
from ..result import Result


def predictor_of(result: Result, newdata: Any) -> Predictor:
    # A posterior can be sound although its density has no finite top.
    return Predictor.of(replace(result, status="converged"), newdata, "predictions")


@dataclass(frozen=True)
class _AtDraws:
    """The family's parameters, (rows, draws), worked out only for the rows that are asked for."""

    predictor: Predictor
    theta: np.ndarray

    def __call__(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        predictor, model = self.predictor, self.predictor.model
        if model.varies_by_row:
            predictor = replace(predictor, rows=predictor.rows.at(rows))
        natural = {
            name: np.atleast_2d(values).T
            for name, values in predictor.natural(predictor.slots(self.theta)).items()
        }
        for parameter in model.guarded:
            if (outside := ~parameter.admits(natural[parameter.name]).all(axis=1)).any():
                raise LikelyError(
                    f"In some posterior draws `{parameter.name}` leaves its range in row "
                    f"{rows[np.argmax(outside)] + 1}. The model cannot be extrapolated so far."
                )
        return natural


def blended_prediction(result: Result, theta: np.ndarray, weights: np.ndarray, newdata: Any) -> Family:
    predictor = predictor_of(result, newdata)
    return Blend([Part(predictor.model.family, predictor.shape, weights[None], _AtDraws(predictor, theta))])
