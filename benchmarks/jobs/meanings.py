"""Marginal effects, means, and intervals in small samples and for many rows."""

import tracemalloc
from functools import partial

import numpy as np
from harness import Entrant, Race, job, logistic_table, table, timed

import likely as lk


@job("logistic, 300,000 x 10, with all average marginal effects", target=5)
def slopes():
    from statsmodels.api import Logit

    frame, names = logistic_table(300_000, 10)
    design, y = np.c_[np.ones(len(frame)), frame[names]], frame["y"].to_numpy()

    def ours():
        found = lk.fit(frame, "y ~ " + " + ".join(names), "bernoulli").slopes()
        return np.r_[found.value, found.se]

    def peer():
        found = Logit(y, design).fit(disp=False).get_margeff()
        return np.r_[found.margeff, found.margeff_se]

    return Race(Entrant(ours, np.array), {"statsmodels": Entrant(peer, np.array)}, tolerance=1e-7)


@job("memory of `means` on 300,000 rows, for 10 and 100 levels")
def means_memory():
    frame, _ = logistic_table(300_000, 2)
    peaks = []
    for levels in (10, 100):
        fit = lk.fit(frame.assign(g=(np.arange(len(frame)) % levels).astype(str)), "y ~ .", "bernoulli")
        tracemalloc.start()
        fit.means("g").to_frame(method="wald")
        peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()
    return " and ".join(peaks)


def seconds(function, *arguments, **options):
    return timed(Entrant(partial(function, *arguments, **options)))[1]


@job("default intervals of every row's mean, over the time of the logistic fit")
def intervals_of_rows():
    lines = []
    for rows in (500, 5000, 100_000, 1_000_000):
        model = logistic_table(rows, 5)[0], "y ~ .", "bernoulli"
        ends = seconds(lambda fit: fit.mean().confint(), lk.fit(*model))
        lines.append(f"{rows:,} rows: {ends / seconds(lk.fit, *model):.0f}x")
    return "; ".join(lines)


@job("default intervals of the parameters, over the time of the plain profile")
def corrected_intervals():
    lines = []
    for family in ("bernoulli", "gamma", "negative_binomial", "censored weibull"):
        ratios = []
        for rows in (30, 300, 1900):
            rng = np.random.default_rng(0)
            frame, _, predictor = table(rng, rows, 3)
            life = np.exp(predictor) * rng.weibull(1.5, rows)
            frame["y"] = {"bernoulli": life > 1, "negative_binomial": rng.poisson(5 * life)}.get(family, life)
            response = "surv(minimum(y, 2), y < 2)" if " " in family else "y"
            fit = lk.fit(frame, f"{response} ~ {' + '.join(frame.columns[:3])}", family.split()[-1])
            ratios.append(seconds(fit.confint) / seconds(fit.confint, method="profile"))
        lines.append(f"{family} {', '.join(f'{ratio:.1f}' for ratio in ratios)}")
    return "for 30, 300 and 1,900 rows: " + "; ".join(lines)
