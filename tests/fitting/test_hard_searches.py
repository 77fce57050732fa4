"""Fits whose first climb ends in the wrong place."""

import designs
import numpy as np
import pytest

import likely as lk


@pytest.mark.parametrize(("slope", "start"), [("b**3", 0), ("b**4", 0), ("maximum(b, 0)", -0.1)])
def test_a_search_goes_on_from_a_higher_point_beside_a_level(slope, start):
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    table = {"x": x, "y": 2 * x + noise}
    fit = lk.fit(table, "y", lk.Normal(mu=f"{slope} * x"), start={"b": start})
    assert fit.loglik == pytest.approx(lk.fit(table, "y ~ 0 + x").loglik)


@pytest.mark.parametrize("digits", [8, 10, 12, 13])
@pytest.mark.parametrize("start", [(1.2, 0.3, 5.6, 5.5, 6.5, 7.6), (0.5, 0.7, 3.6, 4.2, 4, 6.3)])
def test_a_curve_that_fits_to_its_last_digits_converges(start, digits):
    """Lanczos's three exponentials, from the starts of NIST's Statistical Reference Datasets."""
    x, names = np.arange(24) / 20, "abcdef"
    a, b, c, d, e, f = truth = 0.0951, 1, 0.8607, 3, 1.5576, 5
    y = np.round(a * np.exp(-b * x) + c * np.exp(-d * x) + e * np.exp(-f * x), digits)
    curve = lk.Normal(mu="a * exp(-b * x) + c * exp(-d * x) + e * exp(-f * x)")
    fit = lk.fit({"x": x, "y": y}, "y", curve, start=dict(zip(names, start)))
    assert fit.status == "converged"
    np.testing.assert_allclose([fit.params[name] for name in names], truth, rtol=10.0 ** (5 - digits))


@pytest.mark.filterwarnings("ignore::likely.FitWarning")
def test_short_steps_up_a_spike_are_not_taken_for_a_level():
    assert designs.case("censored Weibull, shape ~ g", 60, 10).fit().status == "unbounded"


@pytest.mark.filterwarnings("ignore::likely.FitWarning")
def test_a_rare_level_keeps_its_finite_maximum_beside_one_at_infinity():
    drawn = designs.case("negative binomial, size ~ g", 200_000, 7)
    fit = drawn.fit()
    assert np.isinf(fit.params["size.g[T.d]"]) and np.isfinite(fit.params["size.g[T.c]"])
    assert fit.loglik > drawn.fit(fixed={"size.g[T.c]": 30}).loglik + 0.3
