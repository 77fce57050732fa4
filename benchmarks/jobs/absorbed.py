"""Large fixed factors."""

import numpy as np
from harness import Entrant, Race, job, table

import likely as lk


def panel_race(family, peer):
    rng = np.random.default_rng(11)
    df, names, predictor = table(rng, 1_000_000, 3)
    for name, levels in (("firm", 20_000), ("year", 500)):
        df[name] = rng.integers(levels, size=len(df))
        predictor = predictor + 0.4 * rng.normal(size=levels)[df[name]]
    df["y"] = rng.poisson(np.exp(predictor)) if family == "poisson" else rng.normal(predictor)
    formula = "y ~ " + " + ".join(names)
    ours = Entrant(
        lambda: lk.fit(df, f"{formula} + absorb(firm) + absorb(year)", family).robust("firm", "CR1"),
        lambda fit: np.array([fit.params[name] for name in names]),
    )
    theirs = Entrant(
        lambda: peer(f"{formula} | firm + year", df, vcov={"CRV1": "firm"}), lambda fit: fit.coef()
    )
    return Race(ours, {"pyfixest": theirs}, 1e-5)


@job("Poisson, 1,000,000 rows, 20,000 and 500 levels absorbed, clustered errors", 3)
def poisson():
    import pyfixest

    return panel_race("poisson", pyfixest.fepois)


@job("normal, 1,000,000 rows, 20,000 and 500 levels absorbed, clustered errors", 2)
def normal():
    import pyfixest

    return panel_race("normal", pyfixest.feols)
