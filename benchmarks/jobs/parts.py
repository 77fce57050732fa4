"""Tables in parts. The Parquet job writes about 9 GB to the temporary folder, and removes it."""

import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import Entrant, Race, clock, job, loglik
from scipy import special

import likely as lk

NAMES = [f"x{j}" for j in range(10)]
FORMULA = "y ~ " + " + ".join(NAMES)
# A process of its own, so that the peak is the fit's alone.
CHILD = """
import json, resource, sys, time, likely as lk
began = time.perf_counter()
fit = lk.fit(sys.argv[1], sys.argv[2], "bernoulli")
passes = 1 + fit.source.solved[0].likelihood.passes
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e3
print(json.dumps([time.perf_counter() - began, passes, peak, fit.status]))
"""


def part(number, rows, count):
    """One of `count` parts of a table of correlated, unscaled columns that is sorted by the first."""
    rng, shared = np.random.default_rng([1, number]), np.random.default_rng(0)
    x = rng.standard_normal((10, rows))
    x[0] = special.ndtri((number + (np.arange(rows) + 0.5) / rows) / count)
    for j in range(1, 10):
        x[j] = 0.6 * x[j - 1] + 0.8 * x[j]
    y = rng.random(rows) < special.expit(shared.normal(0, 0.3, 10) @ x - 0.5)
    x = (x + shared.uniform(-3, 3, (10, 1))) * 10 ** shared.uniform(-1, 2, (10, 1))
    return {**dict(zip(NAMES, x)), "y": y.astype(np.int8)}


def from_parquet(millions):
    import pyarrow as pa
    import pyarrow.parquet as pq

    with tempfile.TemporaryDirectory() as folder:
        for number in range(millions):
            path = Path(folder) / f"{number:03}.parquet"
            pq.write_table(pa.table(part(number, 1_000_000, millions)), path, use_dictionary=False)
        seconds, passes, peak, status = json.loads(
            subprocess.check_output([sys.executable, "-c", CHILD, folder, FORMULA])
        )
    return f"{seconds:.1f} s, {passes} passes, peak {peak:,.0f} MB, {status}"


@job("logistic, 10,000,000 x 10 from Parquet", slow=True)
def parquet_tenth():
    return from_parquet(10)


@job("logistic, 100,000,000 x 10 from Parquet", slow=True)
def parquet_whole():
    return from_parquet(100)


def on_a_cluster(parts, rows):
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client, wait

    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    df = dd.from_pandas(
        pd.concat([pd.DataFrame(part(i, rows, parts)) for i in range(parts)], ignore_index=True), parts
    )
    df = df.persist()
    wait(df)
    return client, df


@job("logistic, 4,000,000 x 10 on two Dask workers", 3)
def dask_glm():
    from dask_glm.algorithms import newton
    from dask_glm.families import Logistic

    _, df = on_a_cluster(8, 500_000)
    x = df[NAMES].assign(one=1.0).to_dask_array(lengths=True).persist()
    y = df["y"].astype(float).to_dask_array(lengths=True).persist()

    def reached(beta):
        eta = x @ beta
        return float((y * eta - np.logaddexp(0, eta)).sum().compute())

    # Newton's method is its fastest solver that reaches the maximum on such columns.
    peer = Entrant(lambda: newton(x, y, family=Logistic, tol=1e-6), reached)
    return Race(Entrant(lambda: lk.fit(df, FORMULA, "bernoulli"), loglik), {"dask-glm": peer})


@job("one pass on a cluster: bytes and overhead for each partition")
def traffic():
    from likely.models.partitioned import _Pass
    from likely.optimize import FULL

    client, df = on_a_cluster(400, 100)
    problem, solutions = lk.fit(df, FORMULA, "bernoulli").source.solved
    whole, coordinates = problem.likelihood, problem.coordinates
    seconds, answer = min(
        (clock(lambda: whole(solutions.point, np.zeros(1, int))) for _ in range(3)), key=lambda c: c[0]
    )
    question = _Pass(
        whole._prepare, coordinates.origin, coordinates.basis, whole.length, solutions.point, FULL, False
    )
    client.close()
    sizes = [len(pickle.dumps(message)) for message in (question, answer)]
    return f"{sizes[0]:,} bytes out, {sizes[1]:,} back, {seconds / 400 * 1e3:.1f} ms"
