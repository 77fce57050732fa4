"""Fit random regressions, links, rare levels, mixtures and series, and check each fit in four ways.

usage: python benchmarks/sweep_models.py [--samples 20] [PART_OF_A_NAME ...]
Each model's likelihood is written again with SciPy. A fit is "low" if SLSQP on that, from the truth or from
the fit, gets 0.001 higher. The table as frequencies, and the fit with every shortcut off, must give the same
answer. At the ends of one profile interval, SLSQP's constrained maximum must be within 0.01 of the cut.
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

from designs import KINDS, case, difference, profile_errors, shortfall, tally, without_shortcuts

import likely as lk

SIZES = (12, 60, 1000, 30_000, 200_000)
# Below these, a mixture or a series has many chance maxima, and no right answer to find.
LEAST = {"mixture": 1000, "GARCH": 1000}
COLUMNS = (
    "converged",
    "irregular",
    "failed",
    "low",
    "frequencies differ",
    "shortcuts differ",
    "profile warns",
)
COLUMNS += ("profile wrong",)


def faults(drawn, fit, seed):
    if "GARCH" not in repr(drawn.family):
        yield "frequencies differ", difference(fit, drawn.fit(tally(drawn.data), weights="w"))
    with without_shortcuts():
        yield "shortcuts differ", difference(fit, drawn.fit())
    if fit.usable:
        gap = shortfall(drawn, fit)
        yield "low", f"by {gap:.3g}" * bool(gap > 1e-3)
        name = list(drawn.truth)[seed % len(drawn.truth)]
        with warnings.catch_warnings(record=True, action="always", category=lk.FitWarning) as caught:
            error = max(profile_errors(drawn, fit, name), key=abs)
        warned = any(str(each.message).startswith("The profile") for each in caught)
        yield (
            "profile warns" if warned else "profile wrong",
            f"{name} by {error:.3g}" * bool(abs(error) > 0.01),
        )


def trial(task):
    warnings.simplefilter("ignore")
    drawn = case(*task)
    fit = drawn.fit()
    found = {kind: detail for kind, detail in faults(drawn, fit, task[2]) if detail}
    if found or fit.status == "failed":
        print(task, fit.status, found, file=sys.stderr)
    return Counter([fit.status if fit.status in COLUMNS else "irregular", *found])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("only", nargs="*")
    parser.add_argument("--samples", type=int, default=20)
    options = parser.parse_args()
    print(f"| model | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    wrong = 0
    with ProcessPoolExecutor() as pool:
        for kind in (kind for kind in KINDS if any(part in kind for part in options.only or [""])):
            sizes = [size for size in SIZES if size >= LEAST.get(kind, 0)]
            tasks = [(kind, size, seed) for size in sizes for seed in range(options.samples)]
            counts = sum(pool.map(trial, tasks), Counter())
            print(f"| {kind} | {' | '.join(str(counts[column]) for column in COLUMNS)} |", flush=True)
            wrong += sum(counts[column] for column in COLUMNS[3:] if column != "profile warns")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
