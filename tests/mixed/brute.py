"""Mixed models by brute force: dense covariances, and sums over grids."""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats


def table(seed=0, groups=12, rows=7):
    """Unbalanced. `g` is nested in `top`, and crosses `h`."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), rng.integers(rows - 3, rows + 3, groups))
    df = pd.DataFrame({"g": g, "top": g // 3, "h": rng.integers(0, 5, len(g)), "arm": g % 2})
    df = df.assign(x=rng.normal(size=len(g)), z=rng.normal(size=len(g)), w=rng.integers(1, 4, len(g)))
    df["eta"] = 0.4 * df.x + rng.normal(0, 0.8, groups)[g] + rng.normal(0, 0.6, groups)[g] * df.x
    df["eta"] += rng.normal(0, 0.7, 5)[df.h] + rng.normal(0, 1.0, groups)[df.top]
    df["y"] = 2 + df.eta + rng.normal(0, 0.5, len(g))
    df["count"] = rng.poisson(np.exp(0.7 * df.eta))
    return df.sample(frac=1, random_state=0).reset_index(drop=True)


def factor(values, grouping, columns):
    """Of the covariance of one term's effects."""
    sd = np.array([values[f"sd({grouping if c == 'Intercept' else f'{c}|{grouping}'})"] for c in columns])
    cor = np.eye(len(columns))
    for i, j in zip(*np.triu_indices(len(columns), 1)):
        cor[i, j] = cor[j, i] = values.get(f"cor({columns[i]},{columns[j]}|{grouping})", 0.0)
    sizes, axes = np.linalg.eigh(cor)
    return sd[:, None] * axes * np.sqrt(sizes.clip(0))


def design(df, columns):
    return df.assign(Intercept=1.0)[list(columns)].to_numpy(float)


def loadings(df, values, terms):
    """Z L, where `terms` has the columns of each grouping."""
    parts = []
    for grouping, columns in terms.items():
        own = design(df, columns) @ factor(values, grouping, columns)
        parts += [own * (df[grouping] == level).to_numpy()[:, None] for level in np.unique(df[grouping])]
    return np.hstack(parts)


def normal(df, values, terms, fixed=("Intercept", "x"), sigma=None):
    """The log-likelihood at the best coefficients, REML's, those coefficients, and their covariance."""
    X, Z, y = design(df, fixed), loadings(df, values, terms), df.y.to_numpy()
    V = Z @ Z.T + np.eye(len(df)) * np.asarray(values["sigma"] if sigma is None else sigma) ** 2
    cov = np.linalg.inv(X.T @ np.linalg.solve(V, X))
    beta = cov @ X.T @ np.linalg.solve(V, y)
    whole = stats.multivariate_normal(X @ beta, V).logpdf(y)
    return whole, whole + 0.5 * np.linalg.slogdet(2 * np.pi * cov)[1], beta, cov


def derivatives(function, point, step=1e-3):
    axes = np.eye(len(point)) * step
    gradient = np.array([function(point + a) - function(point - a) for a in axes]) / (2 * step)
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [[sum(s * t * function(point + s * a + t * b) for s, t in corners) for a in axes] for b in axes]
    return gradient, np.array(hessian) / (4 * step**2)


def laplace(log_density, Z, eta):
    """With the curvature of each row from differences."""

    def joint(u):
        at = eta + Z @ u
        slopes = (log_density(at + 1e-5) - log_density(at - 1e-5)) / 2e-5
        return u @ u / 2 - log_density(at).sum(), u - Z.T @ slopes

    found = optimize.minimize(joint, np.zeros(Z.shape[1]), jac=True, method="BFGS", options={"gtol": 1e-8})
    at = eta + Z @ found.x
    bends = (2 * log_density(at) - log_density(at + 1e-3) - log_density(at - 1e-3)) / 1e-6
    return -found.fun - 0.5 * np.linalg.slogdet(np.eye(len(found.x)) + (Z.T * bends) @ Z)[1]


GRID = np.linspace(-6.5, 6.5, 131)
LOG_WEIGHTS = stats.norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])


def by_group(rows, codes):
    """Totals over the last axis."""
    return rows @ np.eye(np.max(codes) + 1)[codes]


def over_grid(values):
    """The log of the mean of exp(values) over the first axis."""
    return special.logsumexp(values + LOG_WEIGHTS.reshape(-1, *[1] * (values.ndim - 1)), axis=0)
