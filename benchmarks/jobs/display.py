"""Plots and reports of 1,000,000 rows. Each should take under 3 s and 2 MB."""

import io
import tempfile
from pathlib import Path

import numpy as np
from harness import clock, job

import likely as lk

ROWS = 1_000_000


def lifetimes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    life, end = np.exp(x / 5) * rng.weibull(2, ROWS), rng.exponential(3, ROWS)
    group = rng.choice(["a", "b", "c"], ROWS)
    return {"x": x, "g": group, "life": life, "t": np.minimum(life, end), "seen": life < end}


@job("report of a censored Weibull regression, 1,000,000 rows, importing matplotlib")
def report():
    fit = lk.fit(lifetimes(), "surv(t, seen) ~ x + g", "weibull")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        seconds, _ = clock(lambda: fit.report(path))
        return f"{seconds:.2f} s, {path.stat().st_size / 1e6:.2f} MB"


@job("plots of a Weibull fit, 1,000,000 values, saved as SVG")
def plots():
    from matplotlib.figure import Figure

    fit = lk.fit(lifetimes(), "life", "weibull")

    def saved(kind):
        picture = io.BytesIO()
        fit.plot(kind, Figure().add_subplot()).figure.savefig(picture, format="svg")
        return picture.tell()

    kinds = ("density", "survival", "qq", "residuals", "return_levels", "profile", "contour")
    timed = {kind: clock(lambda kind=kind: saved(kind)) for kind in kinds}
    return "; ".join(
        f"{kind} {seconds:.2f} s, {size / 1e6:.2f} MB" for kind, (seconds, size) in timed.items()
    )
