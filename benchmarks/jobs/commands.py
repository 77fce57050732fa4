"""The command as a whole process, from starting Python to the printed table."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import Entrant, Race, job, table, timed
from scipy import special

SCRIPT = """
import sys
import pandas as pd
import statsmodels.formula.api as smf

fit = smf.logit(sys.argv[2], pd.read_csv(sys.argv[1], engine=sys.argv[3])).fit(disp=0)
print(fit.summary())
print(fit.llf)
"""


def printed(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True)


@job("`likely fit`, logistic regression on a CSV of 1,000,000 x 10, whole process", 2)
def fit_csv():
    rng, folder = np.random.default_rng(1), tempfile.TemporaryDirectory()
    frame, names, predictor = table(rng, 1_000_000, 10)
    frame["y"] = (rng.random(len(frame)) < special.expit(predictor)).astype(int)
    formula = f"y ~ {' + '.join(names)}"

    def path():  # holds on to the folder, which is removed when the last reference goes
        return str(Path(folder.name) / "rows.csv")

    def ours(*more):
        return printed("-m", "likely", "fit", path(), formula, "--family", "bernoulli", *more)

    def script(engine):
        return Entrant(lambda: printed("-c", SCRIPT, path(), formula, engine), lambda text: text.split()[-1])

    frame.to_csv(path(), index=False, float_format="%.6g")
    peers = {"pandas + statsmodels": script("c"), "pandas (pyarrow engine) + statsmodels": script("pyarrow")}
    return Race(Entrant(ours, lambda _: json.loads(ours("--json"))["loglik"]), peers)


@job("`likely --help`, whole process")
def help_text():
    return f"{timed(Entrant(lambda: printed('-m', 'likely', '--help')))[1]:.3f} s"
