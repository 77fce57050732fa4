"""`subsets` over the terms of several parameters, against each model fitted by itself."""

import itertools

import numpy as np
import pytest
from support import regression_table

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.FitWarning")

DATA = regression_table(200)
DATA["count"] *= np.random.default_rng(1).random(200) > DATA.z**2


def each_subset(*terms):
    return itertools.chain(*(itertools.combinations(terms, size) for size in range(len(terms) + 1)))


def written(terms):
    return "~ " + " + ".join(["1", *terms])


@pytest.mark.parametrize(
    ("response", "parameter", "family"),
    [
        ("count", "zero", lambda side: lk.ZeroInflated("poisson", zero=side)),
        ("real", "sigma", lambda side: lk.Normal(sigma=side)),
    ],
)
def test_every_pair_of_subsets_is_fitted_and_averaged(response, parameter, family):
    table = lk.subsets(DATA, f"{response} ~ x + g", family("~ z + g"))
    fits = {
        " + ".join([*main, *(f"{parameter}.{term}" for term in other)]) or "1": lk.fit(
            DATA, response + written(main), family(written(other))
        )
        for main in each_subset("x", "g")
        for other in each_subset("z", "g")
    }
    one_by_one = lk.compare(fits)
    assert dict(table.weights) == pytest.approx(dict(one_by_one.weights), abs=1e-6)
    assert dict(table.importance) == pytest.approx(dict(one_by_one.importance), abs=1e-6)
    assert {name: table.fits[name].loglik for name in fits} == pytest.approx(
        {n: f.loglik for n, f in fits.items()}
    )
    for name in ("x", f"{parameter}.z"):
        assert table.average().params[name] == pytest.approx(one_by_one.average().params[name], 1e-5)
    assert table.average().mean(DATA[:3]).value == pytest.approx(
        one_by_one.average().mean(DATA[:3]).value, 1e-5
    )


def test_margins_keep_and_max_terms_cover_other_parameters():
    family = lk.Normal(sigma="~ z * g")
    assert len(lk.subsets(DATA, "real ~ x", family).names) == 10
    assert len(lk.subsets(DATA, "real", family).names) == 5
    assert set(lk.subsets(DATA, "real ~ x", family, keep="sigma.g:z").names) == {
        "sigma.z + sigma.g + sigma.z:g",
        "x + sigma.z + sigma.g + sigma.z:g",
    }
    assert set(lk.subsets(DATA, "real ~ x", family, max_terms=1).names) == {"1", "x", "sigma.z", "sigma.g"}
    assert all(
        "sigma.z" in name for name in lk.subsets(DATA, "real ~ x", family, fixed={"sigma.z": 0.1}).names
    )
    for formula, keep in (("real ~ x", "sigma.x"), ("real ~ x", "z"), ("real", "z")):
        with pytest.raises(lk.LikelyError, match=f"`{keep}`"):
            lk.subsets(DATA, formula, family, keep=keep)


def test_a_term_that_recodes_another_parameters_design():
    data = DATA.assign(h=np.where(DATA.z > 0.5, "u", "v"))
    table = lk.subsets(data, "real ~ x", lk.Normal(sigma="~ 0 + g + h"))
    logliks = dict(zip(table.names, table.columns["loglik"]))
    assert logliks["x + sigma.h"] == pytest.approx(lk.fit(data, "real ~ x", lk.Normal(sigma="~ h")).loglik)


def test_the_terms_of_a_name_in_an_expression_are_searched():
    family, start = lk.Normal(mu="u + v * z**2"), {"u": 0, "v": 0}
    table = lk.subsets(DATA, "real", family, start=start, terms={"u": "~ x + g"})
    for name, terms in (("u.x", "x"), ("u.g", "g"), ("1", "1")):
        linear = lk.fit(DATA, f"real ~ {terms} + I(z**2)")
        assert table.scores[name] == pytest.approx(linear.aicc) == table.fits[name].aicc
