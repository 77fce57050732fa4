"""Any model as a scikit-learn estimator. Its public home is `likely.sklearn`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse

from likely.api.fit import Fit
from likely.api.fitting import FamilyLike, fit
from likely.arguments import TEXT
from likely.errors import FitWarning, LikelyError
from likely.families import Family, Normal, as_family
from likely.families.categories import Levels
from likely.regression.specification import MAIN
from likely.tables.sources import as_table
from likely.tables.table import Table

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        _check_sample_weight,
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError('`likely.sklearn` needs scikit-learn: pip install "likely[sklearn]".') from error


class _Estimator(BaseEstimator):
    def __init__(
        self,
        family: FamilyLike | None = None,
        *,
        terms: str | None = ".",
        link: str | Mapping[str, str] | None = None,
        priors: Mapping[str, Any] | str | None = None,
        start: Mapping[str, float] | None = None,
        fixed: Mapping[str, float] | None = None,
        bounds: Mapping[str, Any] | None = None,
    ) -> None:
        self.family, self.terms, self.link = family, terms, link
        self.priors, self.start, self.fixed, self.bounds = priors, start, fixed, bounds

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _table(self, X: Any, *, reset: bool) -> Table:
        """A data frame keeps its columns' names and kinds; those of an array are x0, x1, ..."""
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = as_table(X)
            columns = [frame.column(name) for name in frame.names]
            names = self._names()
            return Table(names, frame.n_rows, lambda i: columns[i]._replace(name=names[i]))
        X = validate_data(self, X, reset=reset, accept_sparse="csc", dtype=np.float64)
        return as_table(dict(zip(self._names(), (X.toarray() if sparse.issparse(X) else X).T)))

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)]))

    def _target(self, y: Any, table: Table, dtype: object) -> np.ndarray:
        if y is None:
            raise LikelyError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")
        check_consistent_length(y, np.empty(table.n_rows))
        return y

    def _fitted(self, table: Table, y: np.ndarray, weights: object, family: Family) -> Fit:
        response, terms = "y", TEXT.or_none.checked("terms", self.terms)
        while response in table:
            response += "_"
        whole = Table(
            (response, *table.names), table.n_rows, lambda i: table.column(table.names[i - 1]) if i else y
        )
        return fit(
            whole,
            response if terms is None else f"{response} ~ {terms.strip().removeprefix('~')}",
            family,
            link=self.link,
            weights=weights,
            weighting=None if weights is None else "frequency",
            priors=self.priors,
            start=self.start,
            fixed=self.fixed,
            bounds=self.bounds,
            missing="raise",
        )

    def _keep(self, fitted: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Predict from `fitted`, and give the intercepts and slopes of each of its main predictors."""
        model = fitted.require_model("predictions")
        self._predicting = fitted
        rows = [fitted.theta[predictor.entries] for predictor in model.predictors if predictor.design == MAIN]
        values = np.array(rows, ndmin=2)
        first = [parameter.column for parameter in fitted.parameters.reported if parameter.column][:1]
        if first == ["Intercept"] and model.design_spec.names(MAIN)[:1] == ("Intercept",) and values.size:
            return values[:, 0], values[:, 1:]
        return np.zeros(len(values)), values

    def predict_distribution(self, X: object) -> Family:
        """The fitted distribution of each row, with `ppf`, `interval`, `cdf`, `logpdf` and `rvs`."""
        table = self._table(X, reset=False)
        return self.fit_.predict(table)


def _weights(sample_weight: object, y: np.ndarray) -> np.ndarray | None:
    if sample_weight is None:
        return None
    return _check_sample_weight(sample_weight, np.empty(len(y)), ensure_non_negative=True)


class LikelyRegressor(RegressorMixin, _Estimator):
    """Regression with any `family`, by default normal. `predict` gives the mean.

    `terms` is the right side of a formula, in a data frame's columns or an array's x0, x1, ...; it is None
    for a family that has an expression. The other arguments are those of `likely.fit`. `sample_weight` counts
    frequencies.

    Attributes
    ----------
    fit_
        The `Fit`, for summaries, intervals and tests.
    intercept_, coef_
        Those of `terms`, on the link scale.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = as_family(self.family or "normal").support.lower == 0
        return tags

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        table, family = self._table(X, reset=True), as_family(self.family or "normal")
        y = self._target(y, table, np.float64)
        weights = _weights(sample_weight, y)
        whole = predicting = self._fitted(table, y, weights, family)
        if whole.status == "unbounded" and type(family) is Normal and "sigma" not in family.params:
            # A perfect fit has no spread to estimate, but its mean is that of least squares for any sigma.
            with warnings.catch_warnings(action="ignore", category=FitWarning):
                predicting = self._fitted(table, y, weights, family.given(sigma=float(y.std()) or 1.0))
        intercepts, slopes = self._keep(predicting)
        self.fit_, self.intercept_, self.coef_ = whole, float(intercepts[0]), slopes[0]
        return self

    def predict(self, X: object) -> np.ndarray:
        table = self._table(X, reset=False)
        return self._predicting.predict(table).mean()


class LikelyClassifier(ClassifierMixin, _Estimator):
    """Logistic regression and its kin, unpenalised unless there are `priors`.

    `family` is by default "bernoulli" for two classes and "categorical" for more. "ordinal" takes the classes
    in their sorted order, or in that of an ordered pandas categorical. See `LikelyRegressor` for the rest.
    """

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        table = self._table(X, reset=True)
        labels = self._target(y, table, None)
        check_classification_targets(labels)
        weights, (classes, codes) = _weights(sample_weight, labels), np.unique(labels, return_inverse=True)
        if len(np.unique(codes if weights is None else codes[weights > 0])) < 2:
            raise LikelyError("A classifier needs two classes or more, and these rows have only one class.")
        family = as_family(self.family or ("bernoulli" if len(classes) == 2 else "categorical"))
        self._codes = _class_codes(y, classes, family)
        fitted = self._fitted(table, self._codes[codes], weights, family)
        self.intercept_, self.coef_ = self._keep(fitted)
        self.fit_, self.classes_ = fitted, classes
        return self

    def predict_proba(self, X: object) -> np.ndarray:
        """The probability of each of `classes_`, a row for each row of `X`."""
        distribution = self.predict_distribution(X)
        return distribution.pdf(self._codes[:, None]).T

    def predict_log_proba(self, X: object) -> np.ndarray:
        distribution = self.predict_distribution(X)
        return distribution.logpdf(self._codes[:, None]).T

    def predict(self, X: object) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _class_codes(y: Any, classes: np.ndarray, family: Family) -> np.ndarray:
    """The number that stands for each class in the fit."""
    if not isinstance(family, Levels) and (family.response != "binary" or len(classes) > 2):
        raise LikelyError(
            f'{family.name} cannot describe {len(classes)} classes: use "categorical" or "ordinal", or for '
            'two classes "bernoulli".'
        )
    if family.response == "ordered" and getattr(getattr(y, "dtype", None), "ordered", False):
        return y.dtype.categories.get_indexer(classes)
    if family.response == "ordered" and classes.dtype.kind not in "biuf":
        raise LikelyError(
            "Plain text has no order: give `y` as numbers, or as an ordered pandas categorical."
        )
    return np.arange(len(classes))


def mean_loglik(estimator: Any, X: object, y: Any, sample_weight: object = None) -> float:
    """The mean log-likelihood of these rows. Pass it as `scoring=`, to judge the whole distribution.

    `estimator` is a `LikelyRegressor`, a pipeline that ends in one, or a fitted search around either. For
    classifiers, scikit-learn's own "neg_log_loss" is the same measure.
    """
    while not isinstance(estimator, LikelyRegressor):
        if hasattr(estimator, "steps"):
            X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            raise _cannot_score(estimator)
    distribution, y = estimator.predict_distribution(X), column_or_1d(y)
    return float(np.average(distribution.logpdf(y), weights=_weights(sample_weight, y)))


def _cannot_score(estimator: object) -> LikelyError:
    if isinstance(estimator, ClassifierMixin):
        return LikelyError('`mean_loglik` scores a LikelyRegressor. For a classifier, use "neg_log_loss".')
    return LikelyError(
        "`mean_loglik` scores a LikelyRegressor, a pipeline that ends in one, or a search that was fitted "
        f"with `refit`. This {type(estimator).__name__} is none of these."
    )
