"""Fit random samples of every family beside SciPy, and count who ends below whom.

usage: python benchmarks/sweep.py [--samples 200] [FAMILY ...]
True parameters and units (1e-6 to 1e6) are random. A fit is "low" if it ends more than 1e-4 below the true
parameters' likelihood or SciPy's regular maximum, and "silently low" if it is also `converged`.
"""

import argparse
import os
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["LIKELY_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np
from zoo import NAMES, has_no_regular_maximum, on_a_spike, random_truths, scipy_fit, scipy_loglik

import likely as lk

SIZES = (10, 100, 10_000)


def scipy_reaches(truth, x):
    """SciPy's log-likelihood, and whether it lies on a spike. NaN where it has no such family."""
    try:
        truth.to_scipy()
    except lk.LikelyError:
        return np.nan, False
    try:
        frozen = scipy_fit(truth, x)
    except (ArithmeticError, RuntimeError, ValueError):
        return -np.inf, False
    first, values = (frozen.args or [None])[0], {}
    # A GEV's lower end makes the same spike as a shift, when it meets the smallest value.
    if truth.name.startswith("Shifted") or truth.name == "GEV":
        values["shift"] = frozen.support()[0]
    values |= {
        "GEV": lambda: {"xi": -first},
        "GPD": lambda: {"xi": first},
        "StudentT": lambda: {"nu": first},
    }.get(truth.name, dict)()
    reached = scipy_loglik(frozen, x)
    if truth.name == "BetaBinomial":
        # Near the binomial limit SciPy's `logpmf` is rounding noise, which its search then climbs.
        _, a, b = frozen.args
        reached = truth.given(p=a / (a + b), precision=a + b).logpdf(x).sum()
    # A spike also shows as a scale, or a heavy tail's distance to its end, that has all but vanished.
    narrow = not truth.support.discrete and frozen.pdf(x).max() * np.diff(np.unique(x)).min() > 1e3
    return reached, on_a_spike(truth, x, values) or narrow or reached > 1e300


def trial(task):
    warnings.simplefilter("ignore")
    name, size, seed = task
    rng = np.random.default_rng([size, seed])
    truth = random_truths(rng)[name]
    x = truth.rvs(size, rng=rng)
    fit, (theirs, spike) = lk.fit(x, family=truth.freed()), scipy_reaches(truth, x)
    bar = np.fmax(truth.logpdf(x).sum(), -np.inf if spike else theirs)
    false_alarm = fit.status == "unbounded" and not has_no_regular_maximum(truth, x)
    low = false_alarm or (fit.usable and fit.loglik < bar - 1e-4)
    explained = fit.status != "converged"
    if low:
        print(f"{task}: {fit.status}, {bar - fit.loglik:.3g} low", file=sys.stderr)
    verdicts = {
        "low": low and explained,
        "silent": low and not explained,
        "scipy": fit.usable and theirs < fit.loglik - 0.01,
    }
    return Counter(
        [fit.status, *(verdict for verdict, holds in verdicts.items() if holds)]
        + ["no peer"] * bool(np.isnan(theirs))
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("families", nargs="*", default=NAMES)
    parser.add_argument("--samples", type=int, default=200)
    options = parser.parse_args()
    print(
        "| family | converged | boundary | unbounded | failed or unidentified | low, with a warning | "
        "silently low | SciPy lower |"
    )
    print("|---" * 8 + "|")
    silent = 0
    with ProcessPoolExecutor() as pool:
        for name in options.families:
            tasks = [(name, size, seed) for size in SIZES for seed in range(options.samples)]
            counts = sum(pool.map(trial, tasks, chunksize=10), Counter())
            cells = [counts[key] for key in ("converged", "boundary", "unbounded")]
            cells += [counts["failed"] + counts["unidentified"], counts["low"], counts["silent"]]
            cells.append("no peer" if counts["no peer"] else counts["scipy"])
            print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
            silent += counts["silent"]
    return int(silent > 0)


if __name__ == "__main__":
    sys.exit(main())
