"""One row for each kind of model: its data, its fit, its likelihood by brute force, and what it can do."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import integrate, linalg, signal, special, stats

import likely as lk


@dataclass(frozen=True)
class Row:
    """`loglik` takes the table and the values by reported name. `can` lists keys of the suite's ABILITIES."""

    kind: str
    draw: Callable
    fit: Callable
    loglik: Callable
    can: str

    @functools.cached_property
    def table(self):
        rng = np.random.default_rng(5)
        table = pd.DataFrame({"x": rng.normal(size=800), "g": np.arange(800) // 8})
        return table.assign(**self.draw(rng, table))

    @functools.cached_property
    def fitted(self):
        return self.fit(self.table)


def _line(table, v):
    return v["Intercept"] + v["x"] * table.x.to_numpy()


def _weibull(table, v):
    life = stats.weibull_min(v["shape"], scale=np.exp(_line(table, v)))
    return np.where(table.y < 2, life.logpdf(table.y), life.logsf(table.y)).sum()


def _mixture(table, v):
    each = (v[f"weight[{j}]"] * stats.norm.pdf(table.y, v[f"mu[{j}]"], v[f"sigma[{j}]"]) for j in (1, 2))
    return np.log(sum(each)).sum()


def _normal_vector(v):
    cov = [[v["cov[x,x]"], v["cov[x,y]"]], [v["cov[x,y]"], v["cov[y,y]"]]]
    return stats.multivariate_normal([v["mu[x]"], v["mu[y]"]], cov)


def _vector_mixture(table, v):
    own = [{name.replace(f"[{j}]", "", 1): value for name, value in v.items()} for j in (1, 2)]
    return np.log(sum(each["weight"] * _normal_vector(each).pdf(table[["x", "y"]]) for each in own)).sum()


def _draw_clusters(rng, table):
    upper = rng.random(len(table)) < 0.4
    return {
        "x": table.x + 2 * upper,
        "y": np.where(upper, 4 - table.x, 0.5 * table.x) + rng.normal(size=len(table)),
    }


def _draw_garch(rng, table):
    y, variance = rng.normal(size=len(table)), 1.0
    for t in range(len(y)):
        y[t] *= variance**0.5
        variance = 0.2 + 0.45 * y[t] ** 2 + 0.4 * variance
    return {"y": y}


def _garch(table, v):
    errors, total = table.y.to_numpy() - v["mu"], 0.0
    square = variance = np.mean(errors**2)
    for error in errors:
        variance = v["omega"] + v["alpha"] * square + v["beta"] * variance
        total, square = total - 0.5 * (np.log(2 * np.pi * variance) + error**2 / variance), error**2
    return total


def _arma(table, v):
    """From the covariance of all the errors."""
    ar, ma = v["ar[1]"], v["ma[1]"]
    later = (1 + ar * ma) * (ar + ma) * ar ** np.arange(len(table) - 1)
    cov = linalg.toeplitz(np.r_[1 + 2 * ar * ma + ma**2, later]) * v["sigma"] ** 2 / (1 - ar**2)
    return stats.multivariate_normal(_line(table, v), cov).logpdf(table.y)


def _draw_states(rng, table):
    states = np.cumsum(rng.random(len(table)) < 0.15) % 2
    return {"y": rng.normal(3.0 * states, 1 + 0.5 * states)}


def _hidden_markov(table, v):
    moves = np.array([[v[f"transition[{i},{j}]"] for j in (1, 2)] for i in (1, 2)])
    densities = stats.norm.pdf(table[["y"]], [v["mu[1]"], v["mu[2]"]], [v["sigma[1]"], v["sigma[2]"]])
    chances, total = np.linalg.matrix_power(moves, 2000)[0], 0.0
    for density in densities:
        total += np.log(chances @ density)
        chances = chances * density / (chances @ density) @ moves
    return total


def _random_intercept(table, v):
    y, eta = table.y.to_numpy(), _line(table, v)

    def integrand(z):
        linear = eta + v["sd(g)"] * z
        rows = y * linear - np.exp(linear) - special.gammaln(y + 1)
        return np.exp(np.bincount(table.g, rows) + 15) * stats.norm.pdf(z)

    return (np.log(integrate.quad_vec(integrand, -8, 8, epsabs=0, epsrel=1e-12, norm="max")[0]) - 15).sum()


def _extended_quasi_likelihood(table, v):
    y, mean = table.y.to_numpy(), np.exp(_line(table, v))
    return -(special.kl_div(y, mean) / v["dispersion"] + np.log(v["dispersion"]) / 2).sum()


def _slopes_within_groups(table, v):
    x, g, a, b = table.x.to_numpy(), table.g.to_numpy(), v["sd(g)"], v["sd(x|g)"]
    within = a * a + a * b * v["cor(Intercept,x|g)"] * (x[:, None] + x) + b * b * np.outer(x, x)
    cov = (g[:, None] == g) * within + (g[:, None] // 5 == g // 5) * v["sd(h)"] ** 2
    cov += v["sigma"] ** 2 * np.eye(len(x))
    errors = table.y.to_numpy() - _line(table, v)
    return -0.5 * (np.linalg.slogdet(2 * np.pi * cov)[1] + errors @ np.linalg.solve(cov, errors))


def _absorbed(table, v):
    rates = np.exp(v["x"] * table.x)
    levels = np.bincount(table.g, table.y) / np.bincount(table.g, rates)
    return stats.poisson.logpmf(table.y, rates * levels[table.g]).sum()


def _maximized(table):
    y = table.y.to_numpy()
    return lk.maximize(
        lambda mu, scale: stats.logistic.logpdf(y, mu, scale),
        {"mu": 0, "scale": 1},
        bounds={"scale": (0, None)},
    )


_ROWS = "predict simulate residuals robust"
_SERIES = f"{_ROWS} forecast volatility filter shortfall"
ROWS = [
    Row(
        "IndependentModel",
        lambda rng, t: {"y": np.minimum(np.exp(0.4 * t.x) * rng.weibull(1.5, len(t)), 2)},
        lambda t: lk.fit(t, "surv(y, y < 2) ~ x", "weibull"),
        _weibull,
        f"{_ROWS} resample gof",
    ),
    Row(
        "MixtureModel",
        lambda rng, t: {"y": rng.normal(np.where(rng.random(len(t)) < 0.4, -3, 2))},
        lambda t: lk.fit(t, "y", lk.Mixture("normal", "normal")),
        _mixture,
        f"{_ROWS} resample gof membership",
    ),
    Row(
        "MultivariateModel",
        lambda rng, t: {"y": t.x + rng.normal(size=len(t))},
        lambda t: lk.fit(t, "x + y", "multivariate_normal"),
        lambda t, v: _normal_vector(v).logpdf(t[["x", "y"]]).sum(),
        f"{_ROWS} resample",
    ),
    Row(
        "VectorMixtureModel",
        _draw_clusters,
        lambda t: lk.fit(t, "x + y", lk.Mixture("multivariate_normal", "multivariate_normal")),
        _vector_mixture,
        f"{_ROWS} resample membership",
    ),
    Row("GarchModel", _draw_garch, lambda t: lk.fit(t, "y", "garch"), _garch, _SERIES),
    Row(
        "ArmaModel",
        lambda rng, t: {"y": 1 + 0.5 * t.x + signal.lfilter([1, 0.4], [1, -0.6], rng.normal(size=len(t)))},
        lambda t: lk.fit(t, "y ~ x", lk.ARMA(1, 1)),
        _arma,
        _SERIES,
    ),
    Row(
        "HiddenMarkovModel",
        _draw_states,
        lambda t: lk.fit(t, "y", lk.HiddenMarkov("normal", "normal")),
        _hidden_markov,
        f"{_SERIES} membership states",
    ),
    Row(
        "MixedModel",
        lambda rng, t: {"y": rng.poisson(np.exp(0.5 + 0.3 * t.x + 0.6 * rng.normal(size=100)[t.g]))},
        lambda t: lk.fit(t, "y ~ x + (1 | g)", "poisson"),
        _random_intercept,
        f"{_ROWS} effects gof",
    ),
    Row(
        "MixedModel",
        lambda rng, t: {
            "y": t.x * (1 + 0.7 * rng.normal(size=100)[t.g])
            + rng.normal(size=100)[t.g]
            + rng.normal(size=20)[t.g // 5]
            + rng.normal(size=len(t))
        },
        lambda t: lk.fit(t.assign(h=t.g // 5), "y ~ x + (x | g) + (1 | h)", reml=False),
        _slopes_within_groups,
        f"{_ROWS} gof",
    ),
    Row(
        "AbsorbedModel",
        lambda rng, t: {"y": rng.poisson(np.exp(2 + 0.3 * t.x + 0.6 * rng.normal(size=100)[t.g]))},
        lambda t: lk.fit(t, "y ~ x + absorb(g)", "poisson"),
        _absorbed,
        f"{_ROWS} effects gof",
    ),
    Row(
        "QuasiModel",
        lambda rng, t: {"y": 2.5 * rng.poisson(np.exp(0.5 + 0.3 * t.x))},
        lambda t: lk.fit(t, "y ~ x", "quasi_poisson"),
        _extended_quasi_likelihood,
        "predict robust resample",
    ),
    Row(
        "FunctionModel",
        lambda rng, t: {"y": rng.logistic(1, 2, len(t))},
        _maximized,
        lambda t, v: stats.logistic.logpdf(t.y, v["mu"], v["scale"]).sum(),
        "robust",
    ),
]
