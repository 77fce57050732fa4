"""Terms on the free names of an expression."""

import numpy as np
import pytest
from mixed import brute
from scipy import optimize, stats
from support import public, values

import likely as lk

DF = public("datasets", "Puromycin")
CURVE, START = lk.Normal(mu="Vm * conc / (K + conc)"), {"Vm": 200, "K": 0.1}


def fit_with(**terms):
    return lk.fit(DF, "rate", CURVE, start=START, terms=terms)


def test_coefficients_are_those_of_least_squares():
    fit, other = fit_with(Vm="~ state", K="~ state"), (DF.state == "untreated").to_numpy()
    found = optimize.least_squares(
        lambda b: (b[0] + b[1] * other) * DF.conc / (b[2] + b[3] * other + DF.conc) - DF.rate,
        [200, 0, 0.1, 0],
        x_scale="jac",
        ftol=1e-15,
    )
    assert list(fit.params) == [
        "Vm.Intercept",
        "Vm.state[T.untreated]",
        "K.Intercept",
        "K.state[T.untreated]",
        "sigma",
    ]
    assert values(fit.params)[:4] == pytest.approx(found.x, rel=1e-5)
    new = {"conc": [0.5], "state": ["untreated"]}
    assert fit.mean(new).value == pytest.approx(found.x[:2].sum() * 0.5 / (found.x[2:].sum() + 0.5))


def test_links_and_codings_give_the_same_curves():
    plain = fit_with(Vm="~ state")
    logged = lk.fit(
        DF, "rate", CURVE, start={"Vm": 5, "K": 0.1}, terms={"Vm": "~ 0 + state"}, link={"Vm": "log"}
    )
    assert logged.loglik == pytest.approx(plain.loglik)
    assert np.exp(logged.params["Vm.state[treated]"]) == pytest.approx(plain.params["Vm.Intercept"])


def test_stacked_data_sets_of_very_different_sizes_share_a_rate():
    t, part = np.tile(np.linspace(0, 5, 20), 2), np.arange(40) // 20
    y = np.array([2, 3000])[part] * np.exp(-0.7 * t) + np.random.default_rng(0).normal(0, 0.05, 40)
    decay = lk.Normal(mu="a * exp(-k * t)")
    fit = lk.fit(
        {"y": y, "t": t, "part": part}, "y", decay, start={"a": 1, "k": 0.1}, terms={"a": "~ 0 + C(part)"}
    )
    assert values(fit.params)[:3] == pytest.approx([2, 3000, 0.7], rel=0.03)


def test_their_terms_can_be_tested():
    shared, apart = fit_with(Vm="~ state"), fit_with(Vm="~ state", K="~ state")
    ratio = lk.lrt(shared, apart)
    assert ratio.pvalue == pytest.approx(0.2056, abs=1e-4)  # R's anova of two nls fits
    assert apart.drop1().pvalue["K.state"] == pytest.approx(ratio.pvalue)
    assert lk.lrt(fit_with(), shared).df == 1
    with pytest.raises(lk.LikelyError, match="not nested"):
        lk.lrt(fit_with(K="~ state"), fit_with(Vm="~ state + conc"))
    ranked = lk.subsets(DF, "rate", CURVE, start=START, terms={"Vm": "~ state", "K": "~ state"})
    assert ranked.fits[ranked.best].loglik == pytest.approx(shared.loglik)


def test_a_random_rate_is_integrated_out(tmp_path):
    trees = public("datasets", "Loblolly")
    growth = lk.Normal(mu="top + (first - top) * exp(-exp(rate) * age)")
    options = {"start": {"top": 100, "first": -8, "rate": -3.2}}
    fit = lk.fit(trees, "height", growth, **options, terms={"rate": "~ 1 + (1 | Seed)"})
    v, seeds = fit.params, np.unique(trees.Seed, return_inverse=True)[1]
    rate = np.exp(v["rate.Intercept"] + v["rate.sd(Seed)"] * brute.GRID[:, None])
    rows = stats.norm.logpdf(
        trees.height, v["top"] + (v["first"] - v["top"]) * np.exp(-rate * trees.age.to_numpy()), v["sigma"]
    )
    assert fit.loglik == pytest.approx(brute.over_grid(brute.by_group(rows, seeds)).sum(), abs=1e-6)
    assert "mixture" in lk.lrt(lk.fit(trees, "height", growth, **options), fit).reference
    fit.save(tmp_path / "fit.json")
    new = {"age": [20, 20], "Seed": [301, 0]}
    assert lk.load(tmp_path / "fit.json").mean(new).se == pytest.approx(fit.mean(new).se)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"terms": {"Vmax": "~ state"}}, "Vm"),
        ({"terms": {"sigma": "~ state"}}, r"Write Normal\(sigma='~ state'\)"),
        ({"terms": {"Vm": "state"}}, "one `~`"),
        ({"terms": {"Vm": "~ state"}, "fixed": {"Vm": 200}}, "`Vm.Intercept`"),
        ({"link": {"K": "log"}}, "has no terms"),
    ],
)
def test_slips_are_refused_with_a_remedy(options, words):
    with pytest.raises(lk.LikelyError, match=words):
        lk.fit(DF, "rate", CURVE, start=START, **options)
