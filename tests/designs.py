"""Random models with their data, each beside its log-likelihood written with SciPy alone.

The property tests draw a few of these, and the accuracy sweep thousands.
"""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
import pandas as pd
from scipy import optimize, signal, special, stats

import likely as lk

CUT = stats.chi2.ppf(0.95, 1) / 2
TINY = 1e-300
POSITIVE, SHARE = (1e-9, np.inf), (1e-12, 1 - 1e-12)
INVERSE = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "sqrt": np.square,
}


@dataclass
class Case:
    """`loglik` and `slack` take values by reported name. `slack` is not negative where all rows are in
    range."""

    data: pd.DataFrame
    formula: str
    family: object
    truth: dict
    loglik: Callable
    ranges: dict = field(default_factory=dict)
    slack: Callable | None = None
    options: dict = field(default_factory=dict)

    def fit(self, data=None, **more):
        return lk.fit(self.data if data is None else data, self.formula, self.family, **self.options | more)

    def at(self, values):
        with np.errstate(all="ignore"):
            inside = self.slack is None or self.slack(values).min() > -1e-9
            inside &= all(low <= values[name] <= high for name, (low, high) in self.ranges.items())
            return np.nan_to_num(self.loglik(values), nan=-np.inf, neginf=-np.inf) if inside else -np.inf

    def maximum(self, starts, scales, fixed=None):
        """The best that SLSQP finds from each start, in steps of about `scales`."""
        free, best = [name for name in self.truth if name not in (fixed or {})], -np.inf
        units = np.array([scales[name] for name in free])
        low, high = np.array([self.ranges.get(name, (-np.inf, np.inf)) for name in free]).reshape(-1, 2).T
        for start in starts:
            origin = np.clip([start[name] for name in free], low, high)

            def values(step, origin=origin):
                return dict(zip(free, np.clip(origin + units * step, low, high))) | (fixed or {})

            best = max(best, self.at(values(0.0)))
            with np.errstate(all="ignore"):
                found = optimize.minimize(
                    lambda step: np.nan_to_num(-self.loglik(values(step)), nan=1e30, posinf=1e30),
                    np.zeros(len(free)),
                    method="SLSQP",
                    bounds=list(zip((low - origin) / units, (high - origin) / units)),
                    constraints=[{"type": "ineq", "fun": lambda s: self.slack(values(s))}] * bool(self.slack),
                    options={"maxiter": 60, "ftol": 1e-7, "eps": 1e-5},
                )
            best = max(best, self.at(values(found.x)))
        return best


def predictors(rng, size):
    """A number on a grid, so that rows repeat, and a factor with one or two rare levels."""
    levels = np.array(rng.permutation(list("abcd")))
    g = rng.choice(levels[:2], size)
    rare = rng.permutation(size)[: size // 3]
    first, second = rng.choice([1, 2, 3, 6, 15]), rng.choice([0, 0, 2, 8])
    g[rare[:first]], g[rare[first : first + second]] = levels[2], levels[3]
    return pd.DataFrame({"x": rng.integers(0, 20, size) / 19, "g": g})


def columns(table, terms, prefix=""):
    found = {"Intercept": np.ones(len(table))} | ({"x": table.x.to_numpy()} if "x" in terms else {})
    if "g" in terms:
        found |= {f"g[T.{level}]": (table.g == level).to_numpy(float) for level in sorted(set(table.g))[1:]}
    return {prefix + name: column for name, column in found.items()}


def linear(design, values):
    return sum(values[name] * column for name, column in design.items())


def coefficients(rng, design, intercept, slope=0.0, effects=0.0):
    sizes = {"Intercept": intercept, "x": slope}
    return {name: sizes.get(name.rpartition(".")[2], effects * rng.uniform(-1, 1)) for name in design}


def tally(table):
    return table.value_counts(sort=False).rename("w").reset_index()


def _glm(rng, size, kind, link):
    """The rows of an identity, log or square-root link come near the ends of their range."""
    table, terms = predictors(rng, size), rng.choice(["x", "g", "x + g"])
    if link in ("logit", "probit", "cloglog") or (kind, link) == ("poisson", "log"):
        truth = coefficients(rng, columns(table, terms), rng.uniform(-2, 0.5), rng.uniform(-3, 3), 1.0)
    else:
        ends = {"identity": (0.02, 0.95), "log": (-1.7, 1.65), "sqrt": (0.15, 2)}[link]
        truth = coefficients(
            rng, columns(table, terms), *((0.05, 4) if link == "identity" != kind != "binomial" else ends)
        )
        truth["Intercept"] += 0.0 if "x" in terms else 0.9 * ends[1]
    mean, trials = INVERSE[link](linear(columns(table, terms), truth)), int(rng.choice([1, 1, 6]))
    table["y"] = rng.binomial(trials, mean) if kind == "binomial" else rng.poisson(mean)
    cells = tally(table)
    design = columns(cells, terms)

    def loglik(values):
        mean = INVERSE[link](linear(design, values))
        if kind == "binomial":
            return cells.w @ stats.binom.logpmf(cells.y, trials, np.clip(mean, TINY, 1 - 1e-16))
        return cells.w @ stats.poisson.logpmf(cells.y, np.maximum(mean, TINY))

    slack = {
        ("binomial", "identity"): lambda values: np.r_[linear(design, values), 1 - linear(design, values)],
        ("binomial", "log"): lambda values: -linear(design, values),
        ("poisson", "identity"): functools.partial(linear, design),
        ("poisson", "sqrt"): functools.partial(linear, design),
    }.get((kind, link))
    family = lk.Binomial(n=trials) if kind == "binomial" else lk.Poisson()
    return Case(table, f"y ~ {terms}", family, truth, loglik, slack=slack, options={"link": link})


def _negative_binomial(y, mean, size):
    """By a sum over the factors of the rising factorial, which holds for any size."""
    steps = np.arange(int(y.max()) + 1)[:, None]
    rising = np.where(steps < y, np.log1p(steps / size), 0.0).sum(axis=0)
    return rising + special.xlogy(y, mean) - special.gammaln(y + 1) - (y + size) * np.log1p(mean / size)


def _zero_inflated(y, mean, zero):
    return np.log(zero * (y == 0) + (1 - zero) * stats.poisson.pmf(y, mean))


def _censored_weibull(y, scale, shape):
    z = shape * np.log(y / scale)
    return np.where(y < 3, np.log(shape / y) + z, 0.0) - np.exp(z)


# A family with terms on its second parameter: the two links and intercepts, a draw, and the log-density.
SECOND = {
    "normal, sigma ~ g": (
        lk.Normal(sigma="~ g"),
        ("identity", "log"),
        (1, 0),
        lambda rng, mu, sigma: rng.normal(mu, sigma).round(2),
        stats.norm.logpdf,
    ),
    "negative binomial, size ~ g": (
        lk.NegativeBinomial(size="~ g"),
        ("log", "log"),
        (1, 1),
        lambda rng, mean, size: rng.negative_binomial(size, size / (size + mean)),
        _negative_binomial,
    ),
    "zero-inflated, zero ~ g": (
        lk.ZeroInflated("poisson", zero="~ g"),
        ("log", "logit"),
        (1.2, -0.7),
        lambda rng, mean, zero: rng.poisson(mean) * (rng.random(len(mean)) > zero),
        _zero_inflated,
    ),
    "censored Weibull, shape ~ g": (
        lk.Weibull(shape="~ g"),
        ("log", "log"),
        (0.8, 0.4),
        lambda rng, scale, shape: np.minimum(0.01 + (scale * rng.weibull(shape)).round(2), 3.0),
        _censored_weibull,
    ),
}


def _second(rng, size, name):
    family, links, intercepts, draw, density = SECOND[name]
    table, terms, prefix = predictors(rng, size), rng.choice(["g", "x + g"]), f"{next(iter(family.params))}."

    def parameters(rows):
        designs = columns(rows, terms), columns(rows, "g", prefix)
        return designs, lambda values: [INVERSE[link](linear(d, values)) for link, d in zip(links, designs)]

    (first, second), response_scale = parameters(table)
    truth = coefficients(rng, first, intercepts[0], 0.5, 0.5) | coefficients(
        rng, second, intercepts[1], 0, 0.5
    )
    table["y"] = draw(rng, *response_scale(truth))
    cells = tally(table)
    response_scale, y = parameters(cells)[1], cells.y.to_numpy()
    response = "surv(y, y < 3)" if "censored" in name else "y"
    return Case(
        table, f"{response} ~ {terms}", family, truth, lambda v: cells.w @ density(y, *response_scale(v))
    )


def _mixture(rng, size):
    """Two or three normal components, of which the last may be small and narrow."""
    count = rng.choice([2, 3])
    small = min(0.3, np.exp(rng.uniform(np.log(40 / size), np.log(0.3 + 40 / size))))
    weights = np.r_[rng.dirichlet(np.full(count - 1, 5.0)) * (1 - small), small]
    mu = np.r_[np.arange(count - 1) * rng.uniform(2, 5), rng.uniform(-4, 6)]
    sigma = np.r_[rng.uniform(0.7, 1.3, count - 1), np.exp(rng.uniform(-2.5, 0))]
    which = rng.choice(count, size, p=weights)
    table = pd.DataFrame({"y": rng.normal(mu[which], sigma[which]).round(4)})
    cells, numbers = tally(table), range(1, count + 1)
    truth = {f"{name}[{j}]": v[j - 1] for j in numbers for name, v in (("mu", mu), ("sigma", sigma))}
    truth |= {f"weight[{j}]": weights[j - 1] for j in numbers[1:]}

    def loglik(v):
        shares = [v[f"weight[{j}]"] for j in numbers[1:]]
        each = [stats.norm.pdf(cells.y, v[f"mu[{j}]"], v[f"sigma[{j}]"]) for j in numbers]
        return cells.w @ np.log(np.dot([1 - sum(shares), *shares], each)) if sum(shares) < 1 else -np.inf

    ranges = {name: SHARE if "weight" in name else (0.02, np.inf) for name in truth if "mu" not in name}
    return Case(table, "y", lk.Mixture(*["normal"] * count), truth, loglik, ranges)


def _garch(rng, size):
    alpha = np.exp(rng.uniform(np.log(0.005), np.log(0.2)))
    beta = (1 - alpha) * rng.choice([0.3, 0.8, 0.95, 0.98, 0.995])
    truth = {"mu": 0.1, "omega": 1 - alpha - beta, "alpha": alpha, "beta": beta}
    y, h = rng.normal(size=size).tolist(), 1.0
    for t in range(size):
        y[t] *= h**0.5
        h = truth["omega"] + alpha * y[t] ** 2 + beta * h
    y = np.array(y) + truth["mu"]

    def loglik(v):
        squares = (y - v["mu"]) ** 2
        forcing = v["omega"] + v["alpha"] * np.r_[squares.mean(), squares[:-1]]
        h = signal.lfilter([1], [1, -v["beta"]], forcing, zi=[v["beta"] * squares.mean()])[0]
        return -0.5 * np.sum(np.log(2 * np.pi * h) + squares / h)

    ranges = dict.fromkeys(("omega", "alpha", "beta"), (0.0, np.inf))
    return Case(pd.DataFrame({"y": y}), "y", lk.GARCH(), truth, loglik, ranges)


def _random_intercept(rng, size):
    groups = int(np.clip(size // 6, 4, 150))
    table = pd.DataFrame(
        {"x": rng.integers(0, 20, 6 * groups) / 19, "id": rng.integers(groups, size=6 * groups)}
    )
    truth = {"Intercept": 0.3, "x": 0.5, "sd(id)": rng.choice([0.1, 0.5, 1.0])}
    table["y"] = rng.poisson(
        np.exp(0.3 + 0.5 * table.x + truth["sd(id)"] * rng.normal(size=groups)[table.id])
    )
    z, members = np.linspace(-7, 7, 401)[:, None], np.eye(groups)[table.id]
    x, y = table.x.to_numpy(), table.y.to_numpy()

    def loglik(v):
        eta = v["Intercept"] + v["x"] * x + v["sd(id)"] * z
        joint = (y * eta - np.exp(eta) - special.gammaln(y + 1)) @ members + stats.norm.logpdf(z)
        return (special.logsumexp(joint, axis=0) + np.log(z[1] - z[0])).sum()

    return Case(table, "y ~ x + (1 | id)", "poisson", truth, loglik, {"sd(id)": (0.0, np.inf)})


# Samples whose likelihood can have several maxima: the truth, SciPy's distribution, and where it has no
# spike.
SEVERAL = {
    "skew_normal": (
        lambda rng: {"loc": 1.0, "scale": 2.0, "alpha": rng.choice([0.3, 0.6, 1, 4])},
        lambda v: (stats.skewnorm, v["alpha"], v["loc"], v["scale"]),
        {"scale": POSITIVE},
    ),
    "gev": (
        lambda rng: {"loc": 1.0, "scale": 2.0, "xi": rng.uniform(-0.4, 0.5)},
        lambda v: (stats.genextreme, -v["xi"], v["loc"], v["scale"]),
        {"scale": POSITIVE, "xi": (-1, 5)},
    ),
    "gpd": (
        lambda rng: {"scale": 2.0, "xi": rng.uniform(-0.4, 0.5)},
        lambda v: (stats.genpareto, v["xi"], 0, v["scale"]),
        {"scale": POSITIVE, "xi": (-1, np.inf)},
    ),
    "student_t": (
        lambda rng: {"mu": 1.0, "sigma": 2.0, "nu": rng.choice([2, 6, 60])},
        lambda v: (stats.t, v["nu"], v["mu"], v["sigma"]),
        {"sigma": POSITIVE, "nu": (0.3, np.inf)},
    ),
}


def _sample(rng, size, name):
    draw_truth, in_scipy, ranges = SEVERAL[name]
    truth = draw_truth(rng)
    distribution, *arguments = in_scipy(truth)
    table = pd.DataFrame({"y": distribution.rvs(*arguments, size=size, random_state=rng).round(3)})
    cells = tally(table)
    return Case(
        table, "y", name, truth, lambda v: cells.w @ distribution.logpdf(cells.y, *in_scipy(v)[1:]), ranges
    )


KINDS = {
    **{
        f"{kind}, {link} link": functools.partial(_glm, kind=kind, link=link)
        for kind, links in (
            ("binomial", ("logit", "probit", "cloglog", "log", "identity")),
            ("poisson", ("log", "identity", "sqrt")),
        )
        for link in links
    },
    **{name: functools.partial(_second, name=name) for name in SECOND},
    **{name: functools.partial(_sample, name=name) for name in SEVERAL},
    "mixture": _mixture,
    "GARCH": _garch,
    "random intercept": _random_intercept,
}


def case(kind, size, seed):
    return KINDS[kind](np.random.default_rng([size, seed]), size)


@contextlib.contextmanager
def without_shortcuts():
    """No subsample, closed form, tally, looser stop or compiled loop."""
    switches = {
        "likely.models.regression_model.RowLikelihood.subsamples": lambda _: [],
        "likely.models.regression_model.RowLikelihood.exact": lambda _: None,
        "likely.regression.rows.Rows.tallied": lambda rows: rows,
        "likely.estimation.search._LONG": np.inf,
        "likely.kernels.kernel.COMPILE_FIT_FROM_CELLS": np.inf,
    }
    with contextlib.ExitStack() as stack:
        for target, replacement in switches.items():
            stack.enter_context(mock.patch(target, replacement))
        yield


def finite_values(fit):
    """The estimates, with a far point on the way in place of any that are infinite."""
    return dict(zip(fit.parameters.names, fit.parameters.values(fit.theta[None])[0])) | dict(fit.fixed)


def scales_of(fit):
    return {name: error if 0 < error < 1 else 0.3 for name, error in fit.se.items()}


def shortfall(case, fit):
    """How far the fit lies below the best that SciPy finds from the truth and from the fit."""
    return case.maximum([case.truth, finite_values(fit)], scales_of(fit)) - fit.loglik


def profile_errors(case, fit, name):
    """For each end of the interval, how far the independent profile there is above the cut, or below it.

    An open end is tried some way out. It can only be below, as can one beyond which a row leaves its range.
    """
    errors, estimates, (low, high) = [0.0], finite_values(fit), case.ranges.get(name, (-np.inf, np.inf))
    for side, end in zip((-1, 1), fit.confint(method="profile")[name]):
        closed = low < end < high
        if not closed and (np.isfinite(end) or end == fit.params[name]):
            continue
        at = (
            end if closed else np.clip(np.clip(estimates[name], -20, 20) + side * 15, low + 1e-6, high - 1e-6)
        )
        # The fit's own components are followed: under other labels, a mixture has other profiles.
        starts = [estimates]
        with contextlib.suppress(lk.LikelyError):
            if not isinstance(case.family, lk.Mixture):
                refit = case.fit(fixed={name: at})
                starts += [case.truth, *[finite_values(refit)] * refit.usable]
        error = case.maximum(starts, scales_of(fit), {name: at}) - (fit.loglik - CUT)
        if closed and abs(end - estimates[name]) < 1e-7:  # at a vertex, SLSQP has no room to search
            error = CUT
        if closed and error > 0 and case.slack:
            closed = case.maximum(starts, scales_of(fit), {name: at + side * 1e-5}) > -np.inf
        errors.append(error if closed else min(error, 0.0))
    return errors


def difference(fit, other):
    """In words, how two fits that should be the same differ; empty if they do not."""
    if (fit.status, fit.k) != (other.status, other.k):
        return f"{fit.status} with k = {fit.k}, against {other.status} with k = {other.k}"
    if not fit.usable:
        return ""
    if abs(fit.loglik - other.loglik) > 1e-4:
        return f"log-likelihoods {fit.loglik - other.loglik:.3g} apart"
    for name, mine in fit.params.items():
        theirs, error = other.params[name], fit.se[name]
        apart = (
            abs(mine - theirs) > 1e-4 * error
            if np.isfinite([mine, theirs]).all()
            else str(mine) != str(theirs)
        )
        if apart or np.isnan(error) != np.isnan(other.se[name]):
            return f"{name} is {mine} ({error}), against {theirs} ({other.se[name]})"
    return ""
