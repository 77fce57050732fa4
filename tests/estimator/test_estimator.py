import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import likely as lk
from likely.sklearn import LikelyClassifier, LikelyRegressor, mean_loglik

rng = np.random.default_rng(3)
X = rng.normal(size=(300, 3))
ETA = X @ [0.5, -0.3, 0.0]
WEIGHTS = rng.uniform(0.5, 2, 300)
COUNTS = rng.poisson(np.exp(1 + ETA))
SKEWED = rng.gamma(2, np.exp(ETA) / 2)
GRADES = np.digitize(2 * ETA + rng.logistic(size=300), [-1, 1])
FRAME = pd.DataFrame({"y": X[:, 0], "body mass": X[:, 1], "site": rng.choice(["n", "s", "w"], 300)})
TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}


@pytest.mark.filterwarnings("ignore::likely.FitWarning")
@parametrize_with_checks([LikelyRegressor(), LikelyClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("family", "peer", "y"),
    [
        ("normal", linear_model.LinearRegression(), SKEWED),
        ("poisson", linear_model.PoissonRegressor(alpha=0, **TIGHT), COUNTS),
        (lk.Gamma(), linear_model.GammaRegressor(alpha=0, **TIGHT), SKEWED),
    ],
)
def test_weighted_regressions_agree_with_scikit_learn(family, peer, y):
    ours, peer = LikelyRegressor(family).fit(X, y, WEIGHTS), peer.fit(X, y, WEIGHTS)
    np.testing.assert_allclose([ours.intercept_, *ours.coef_], [peer.intercept_, *peer.coef_], atol=1e-6)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), atol=1e-5)


@pytest.mark.parametrize("y", [np.where(GRADES > 0, "no", "yes"), np.array(["c", "a", "b"])[GRADES]])
def test_classifiers_agree_with_scikit_learn(y):
    ours = LikelyClassifier().fit(X, y, WEIGHTS)
    peer = linear_model.LogisticRegression(C=np.inf, **TIGHT).fit(X, y, WEIGHTS)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    assert ours.predict(X).tolist() == peer.predict(X).tolist()
    against_first = peer.coef_ if len(peer.coef_) == 1 else peer.coef_[1:] - peer.coef_[0]
    np.testing.assert_allclose(ours.coef_, against_first, atol=1e-5)


def test_a_normal_prior_is_scikit_learns_penalty():
    ours = LikelyClassifier(priors={"slopes": lk.Normal(mu=0, sigma=0.2)}).fit(X, GRADES > 0)
    peer = linear_model.LogisticRegression(C=0.04, **TIGHT).fit(X, GRADES > 0)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-6)


def test_a_class_with_no_weight_has_no_chance():
    ours = LikelyClassifier().fit(X, GRADES, GRADES != 1)
    expected = LikelyClassifier().fit(X[GRADES != 1], GRADES[GRADES != 1]).predict_proba(X)
    np.testing.assert_allclose(ours.predict_proba(X), np.insert(expected, 1, 0, axis=1), atol=1e-8)


def test_ordinal_classes_follow_their_own_order():
    y = pd.Series(pd.Categorical.from_codes(GRADES, ["low", "mid", "high"], ordered=True))
    ours = LikelyClassifier("ordinal").fit(X, y)
    assert ours.classes_.tolist() == ["high", "low", "mid"]
    lowest = special.expit(ours.fit_.params["cut[0]"] - X @ ours.coef_[0])
    np.testing.assert_allclose(ours.predict_proba(X)[:, 1], lowest)
    with pytest.raises(lk.LikelyError, match="no order"):
        LikelyClassifier("ordinal").fit(X, y.astype(str))


@pytest.mark.parametrize("frame", [FRAME, pl.DataFrame(FRAME.to_dict("list"))], ids=["pandas", "polars"])
def test_a_frame_keeps_its_names_and_factors(frame):
    ours = LikelyRegressor("gamma(shape=~ site)", terms="y * `body mass`").fit(frame, SKEWED)
    direct = lk.fit(FRAME.assign(z=SKEWED), "z ~ y * `body mass`", lk.Gamma(shape="~ site"))
    assert ours.fit_.params == pytest.approx(dict(direct.params))
    copy = pickle.loads(pickle.dumps(ours))
    np.testing.assert_allclose(copy.predict_distribution(frame).ppf(0.9), direct.predict().ppf(0.9))


def test_columns_in_another_order_are_refused():
    with pytest.raises(ValueError, match="feature names"):
        LikelyRegressor().fit(FRAME, SKEWED).predict(FRAME.iloc[:, ::-1])


def test_an_expression_has_no_coefficients():
    ours = LikelyRegressor("normal(mu=a * exp(b * x0))", terms=None, start={"a": 1, "b": 1}).fit(X, SKEWED)
    a, b = ours.fit_.params["a"], ours.fit_.params["b"]
    np.testing.assert_allclose(ours.predict(X), a * np.exp(b * X[:, 0]))
    assert ours.coef_.size == 0


def test_a_pipeline_in_cross_validation_matches_scikit_learn():
    def scores(last):
        encoded = (OneHotEncoder(drop="first"), ["site"]), (StandardScaler(), ["y", "body mass"])
        pipeline = make_pipeline(make_column_transformer(*encoded, sparse_threshold=1), last)
        return cross_val_score(pipeline, FRAME, COUNTS, scoring="neg_mean_poisson_deviance")

    expected = scores(linear_model.PoissonRegressor(alpha=0, **TIGHT))
    np.testing.assert_allclose(scores(LikelyRegressor("poisson")), expected, rtol=1e-6)


def test_a_search_by_likelihood_finds_the_family():
    pipeline = make_pipeline(StandardScaler(), LikelyRegressor())
    families = {"likelyregressor__family": ["normal", "gamma", "exponential"]}
    search = GridSearchCV(pipeline, families, scoring=mean_loglik).fit(X, SKEWED)
    best = search.best_estimator_
    assert best[-1].family == "gamma"
    shape = best[-1].fit_.params["shape"]
    assert search.score(X, SKEWED) == pytest.approx(
        stats.gamma.logpdf(SKEWED, shape, 0, best.predict(X) / shape).mean()
    )


def test_a_perfect_fit_predicts_but_has_no_distribution():
    with pytest.warns(lk.FitWarning, match="unbounded"):
        ours = LikelyRegressor().fit(X, 2 + ETA)
    np.testing.assert_allclose(ours.predict(X[:5] + 1), 2.2 + ETA[:5])
    with pytest.raises(lk.LikelyError, match="unbounded"):
        ours.predict_distribution(X)


def test_missing_values_are_refused_not_dropped():
    with pytest.raises(lk.LikelyError, match="body mass"):
        LikelyRegressor().fit(FRAME.assign(**{"body mass": FRAME["body mass"].shift()}), SKEWED)


def test_mean_loglik_scores_the_best_estimator_of_a_search():
    pipeline = make_pipeline(StandardScaler(), LikelyRegressor())
    grid = {"likelyregressor__family": ["poisson"]}
    search = GridSearchCV(pipeline, grid, scoring=mean_loglik, cv=2).fit(X, COUNTS)
    expected = stats.poisson.logpmf(COUNTS, search.predict(X)).mean()
    assert mean_loglik(search, X, COUNTS) == pytest.approx(expected)
    with pytest.raises(lk.LikelyError, match="This LinearRegression is none of these"):
        mean_loglik(linear_model.LinearRegression().fit(X, COUNTS), X, COUNTS)
