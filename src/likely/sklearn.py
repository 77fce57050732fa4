"""scikit-learn estimators, from the extra `likely[sklearn]`."""

from likely.api.estimator import LikelyClassifier, LikelyRegressor, mean_loglik

__all__ = ["LikelyClassifier", "LikelyRegressor", "mean_loglik"]
