"""Time every family and the other public calls, small and large, beside the best peer.

usage: python benchmarks/survey.py [PART_OF_A_TITLE ...]
Times are in milliseconds, and ratios are the peer's time over ours. SciPy's `fit` gives no standard errors
and checks nothing; ours do.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import clock, table
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import likely as lk

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from zoo import random_truths, scipy_fit

SMALL, LARGE = 200, 200_000


def best(run):
    times = [clock(run)[0]]
    while (sum(times) < 0.25 or (len(times) < 2 and times[0] < 1)) and len(times) < 100:
        times.append(clock(run)[0])
    return min(times)


def cell(ours, peer=None):
    ours()
    mine = best(ours)
    return rounded(mine * 1e3, 3) + ("" if peer is None else f" ({rounded(best(peer) / mine, 2)}x)")


def rounded(value, digits):
    return f"{float(f'{value:.{digits}g}'):,g}"


def family_row(truth):
    rng = np.random.default_rng(0)
    try:
        frozen = truth.to_scipy()
    except lk.LikelyError:
        frozen = None
    cells = []
    for size in (SMALL, LARGE):
        x = truth.rvs(size, rng=rng)
        peer = None if frozen is None else lambda x=x: scipy_fit(truth, x)
        cells.append(cell(lambda x=x: lk.fit(x, family=truth.freed()), peer))
    # Tweedie's and SciPy's slowest quantiles take milliseconds each.
    q = rng.random(LARGE if truth.name not in ("Tweedie", "VonMises", "BetaBinomial", "SkewNormal") else 1000)
    for method, argument in (("cdf", x[: len(q)]), ("ppf", q), ("ppf", 0.9), ("rvs", LARGE)):
        ours, peer = getattr(truth, method), frozen and getattr(frozen, method)
        cells.append(cell(lambda f=ours, a=argument: f(a), peer and (lambda f=peer, a=argument: f(a))))
    return cells


def calls(rows):
    """By title, our call and the peer's, on a table with a string factor."""
    rng = np.random.default_rng(1)
    df, _, eta = table(rng, rows, 4)
    df["g"] = rng.choice(["north", "south", "east", "west", "centre", "abroad"], rows)
    df["w"], df["c"] = rng.integers(1, 4, rows), rng.integers(rows // 8, size=rows)
    df["real"], df["positive"] = eta + rng.normal(size=rows), rng.gamma(3, np.exp(0.4 * eta) / 3)
    df["binary"], df["count"] = (rng.random(rows) < special.expit(eta)) * 1, rng.poisson(np.exp(0.4 * eta))
    df["share"], df["level"] = special.expit(df["real"] / 2), np.digitize(df["real"], [-1, 0, 1])
    df["time"], df["event"] = df["positive"].clip(upper=1.5), df["positive"] < 1.5
    terms, polars = "x0 + x1 + x2 + x3 + g", pl.from_pandas(df)
    x = sm.add_constant(df[["x0", "x1", "x2", "x3"]])
    censored = stats.CensoredData.right_censored(df["time"], ~df["event"])
    fit, peer = lk.fit(df, f"binary ~ {terms}", "bernoulli"), smf.logit(f"binary ~ {terms}", df).fit(disp=0)
    smaller = lk.fit(df, "binary ~ x0 + g", "bernoulli")

    def glm(response, family, **options):
        return lambda: smf.glm(f"{response} ~ {terms}", df, family=family, **options).fit().bse

    def ours(response, family, **options):
        return lambda: lk.fit(df, f"{response} ~ {terms}", family, **options)

    def logit(formula, **options):
        return lambda: smf.logit(formula, df).fit(disp=0, **options).bse

    return {
        "normal regression": (ours("real", "normal"), lambda: smf.ols(f"real ~ {terms}", df).fit().bse),
        "logistic, a string factor": (ours("binary", "bernoulli"), logit(f"binary ~ {terms}")),
        "logistic, interactions": (
            lambda: lk.fit(df, "binary ~ g * (x0 + x1)", "bernoulli"),
            logit("binary ~ g * (x0 + x1)"),
        ),
        "logistic, a spline": (
            lambda: lk.fit(df, "binary ~ bs(x0, df=6)", "bernoulli"),
            logit("binary ~ bs(x0, df=6)"),
        ),
        "logistic, Polars input": (
            lambda: lk.fit(polars, f"binary ~ {terms}", "bernoulli"),
            logit(f"binary ~ {terms}"),
        ),
        "Poisson, weights": (
            ours("count", "poisson", weights="w"),
            glm("count", sm.families.Poisson(), freq_weights=df["w"]),
        ),
        "gamma regression": (
            ours("positive", "gamma"),
            glm("positive", sm.families.Gamma(sm.families.links.Log())),
        ),
        "beta regression": (
            ours("share", "beta"),
            lambda: BetaModel(df["share"], x).fit(disp=0, maxiter=500).bse,
        ),
        "Laplace regression": (
            ours("real", "laplace"),
            lambda: smf.quantreg(f"real ~ {terms}", df).fit().bse,
        ),
        "multinomial logit": (
            ours("level", "categorical"),
            lambda: smf.mnlogit(f"level ~ {terms}", df).fit(disp=0).bse,
        ),
        "ordinal logit": (
            ours("level", "ordinal"),
            lambda: OrderedModel(df["level"], x.iloc[:, 1:], distr="logit").fit(method="bfgs", disp=0).bse,
        ),
        "censored gamma": (
            lambda: lk.fit(df, "surv(time, event)", "gamma"),
            lambda: stats.gamma.fit(censored, floc=0),
        ),
        "normal, random intercepts": (
            lambda: lk.fit(df, "real ~ x0 + (1 | c)"),
            None if rows > SMALL else lambda: smf.mixedlm("real ~ x0", df, groups="c").fit(reml=False),
        ),
        "multivariate normal": (
            lambda: lk.fit(x.iloc[:, 1:], family="multivariate_normal"),
            lambda: stats.multivariate_normal.fit(x.iloc[:, 1:]),
        ),
        "`predict`": (lambda: fit.predict(df).mean(), lambda: peer.predict(df)),
        "`mean`, with Wald intervals": (
            lambda: fit.mean(df).confint(method="wald"),
            lambda: peer.get_prediction(df).conf_int(),
        ),
        "a fit and `robust`, clustered": (
            lambda: ours("binary", "bernoulli")().robust("c"),
            logit(f"binary ~ {terms}", cov_type="cluster", cov_kwds={"groups": df["c"]}),
        ),
        "`confint`": (fit.confint, None),
        "`residuals`": (fit.residuals, None),
        "`simulate`": (lambda: fit.simulate(rng=0), None),
        "`summary`": (lambda: str(lk.Fit.like(fit)), None),
        "`lrt`": (lambda: lk.lrt(smaller, fit), None),
        "`drop1`": (fit.drop1, None),
        "`posterior`": (lambda: fit.posterior(rng=0), None),
    }


def main():
    warnings.simplefilter("ignore")

    def wanted(title):
        return any(part in title for part in sys.argv[1:] or [""])

    print(
        f"| family | fit, {SMALL} | fit, {LARGE:,} | `cdf` | `ppf` | one `ppf` | `rvs` |\n" + "|---" * 7 + "|"
    )
    for name, truth in random_truths(np.random.default_rng(5)).items():
        if wanted(f"family {name}"):
            print(f"| {name} | {' | '.join(family_row(truth))} |", flush=True)
    print(f"\n| call | {SMALL} rows | {LARGE:,} rows |\n|---|---|---|")
    small, large = calls(SMALL), calls(LARGE)
    for title in filter(lambda title: wanted(f"call {title}"), small):
        print(f"| {title} | {cell(*small[title])} | {cell(*large[title])} |", flush=True)


if __name__ == "__main__":
    main()
