"""Tables in parts, on a real cluster of worker processes and from Parquet files."""

import contextlib
import itertools
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import quiet_fit, quietly, regression_table, values

import likely as lk
from likely.formula import schema as survey
from likely.models.partitioned import PartitionedLikelihood
from likely.tables import parts

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """So that the passes, and not the sample, must do the work."""
    monkeypatch.setattr(survey, "_SAMPLE_CELLS", 5000)


@pytest.fixture(scope="module")
def df():
    table = regression_table(6000).sort_values("x", ignore_index=True)
    table.loc[len(table) - 40 :, "g"] = "a last level"
    return table.assign(w=np.arange(len(table)) % 3, word=np.where(table.binary, "yes", "no"))


def split(df):
    """Uneven parts, two of them empty."""
    cuts = [0, 0, 1, 900, 900, 4000, len(df)]
    return dd.from_map(
        lambda piece: piece, [df.iloc[a:b] for a, b in itertools.pairwise(cuts)], meta=df.iloc[:0]
    )


def assert_same(found, expected):
    assert (found.status, found.k, found.nobs, list(found.params)) == (
        expected.status,
        expected.k,
        expected.nobs,
        list(expected.params),
    )
    assert found.loglik == pytest.approx(expected.loglik, rel=1e-12, abs=1e-8)
    assert values(found.params) == pytest.approx(values(expected.params), rel=1e-8, nan_ok=True)
    assert values(found.se) == pytest.approx(values(expected.se), rel=1e-8, nan_ok=True)
    assert found.fingerprint[:4] == expected.fingerprint[:4]


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("word ~ x + z + g", "bernoulli", {}),
        ("count ~ scale(x) * g + offset(z)", "negative_binomial", {"weights": "w"}),
        ("real ~ bs(x, df=5) + poly(z, 2) + C(w)", lk.Normal(sigma="~ center(z)"), {}),
        (
            "real ~ bs(x, df=6) + poly(z, 2) + cr(time, df=3, constraints='center')",
            "normal",
            {"weights": "w"},
        ),
        ("real ~ cr(x, df=4) + standardize(z) + I(g == 'a last level')", "normal", {"weights": "w"}),
        ("surv(time, event) ~ x + g", "weibull", {"priors": {"slopes": lk.Normal(mu=0, sigma=0.1)}}),
        ("real", "student_t", {}),
        ("positive", "pareto", {}),
        ("g ~ z", "categorical", {}),
        ("real ~ x + z + I(x - z)", "normal", {}),
        ("real ~ z + I(z + (cluster == 17))", "normal", {}),
    ],
)
def test_a_cluster_gives_the_in_memory_fit(client, df, formula, family, options):
    assert_same(quiet_fit(split(df), formula, family, **options), quiet_fit(df, formula, family, **options))


def test_intervals_comparisons_and_predictions(client, df):
    table, new = split(df), {"x": [40.0], "g": ["a last level"]}
    simple, full = (lk.fit(table, formula, "bernoulli") for formula in ("binary ~ x", "binary ~ x + g"))
    here = [lk.fit(df, formula, "bernoulli") for formula in ("binary ~ x", "binary ~ x + g")]
    assert values(simple.confint()) == pytest.approx(values(here[0].confint()), rel=1e-7)
    assert full.mean(new).value == pytest.approx(here[1].mean(new).value, rel=1e-8)
    assert lk.lrt(simple, full).pvalue == pytest.approx(lk.lrt(*here).pvalue, rel=1e-6)
    assert (
        lk.compare({"simple": simple, "full": full}).best
        == lk.compare(dict(zip(("simple", "full"), here))).best
    )
    families = ["weibull", "gamma", "log_normal", "poisson"]
    ranked, expected = lk.rank(table, "positive", families), lk.rank(df, "positive", families)
    assert dict(ranked.delta) == pytest.approx(dict(expected.delta), abs=1e-7)
    assert "6,000" in str(full)


def test_statuses_and_missing_values(client, df):
    table = df.assign(binary=df.binary * (df.g != "a last level"), z=df.z.where(df.index % 500 > 0))
    with pytest.warns(lk.FitWarning) as caught:
        fit = lk.fit(split(table), "binary ~ z + C(g, Treatment('a'))", "bernoulli")
    assert (fit.status, fit.n_missing, fit.nobs) == ("separated", 12, 5988)
    assert "Dropped 12 of 6,000 rows" in str(caught[0].message)


def test_what_cannot_be_split_is_refused_by_name(df):
    with pytest.raises(lk.LikelyError, match="GARCH ties rows"):
        lk.fit(split(df), "real", "garch")
    with pytest.raises(lk.LikelyError, match="random effect ties rows"):
        lk.fit(split(df), "real ~ x + (1 | cluster)")
    with pytest.raises(lk.LikelyError, match="whole numbers"):
        lk.fit(split(df.assign(count=df["count"].where(df.index != 4321, 0.5))), "count ~ x", "poisson")


def test_random_results_are_the_same_on_any_workers(client, df, monkeypatch):
    fit = lk.fit(df[:900], "count ~ z", "negative_binomial")

    def results(executor):
        with quietly():
            return np.r_[
                fit.bootstrap(1000, rng=1, executor=executor).draws["size"],
                lk.study(fit, n=700, reps=1200, rng=2, executor=executor).estimates["z"],
                lk.fit_groups(df, "positive ~ z", "weibull", by="cluster", executor=executor).loglik,
                values(lk.subsets(df[:900], "real ~ x + z + g", executor=executor).delta),
            ]

    here = results(None)
    np.testing.assert_array_equal(results(client), here)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        np.testing.assert_array_equal(results(pool), here)
    monkeypatch.setenv("LIKELY_THREADS", "1")
    np.testing.assert_array_equal(results(None), here)


def test_losing_a_worker_changes_nothing(client, df, monkeypatch):
    expected = lk.fit(split(df), "count ~ x + g", "negative_binomial")
    evaluate, ended = PartitionedLikelihood.__call__, []

    def fatal(self, *arguments):
        if self.passes == 1:
            is_fixed = client.has_what()
            ended.append(client.run(os.getpid)[max(is_fixed, key=lambda worker: len(is_fixed[worker]))])
            os.kill(ended[0], signal.SIGTERM)  # a worker of this test's own cluster
        return evaluate(self, *arguments)

    monkeypatch.setattr(PartitionedLikelihood, "__call__", fatal)
    fit = lk.fit(split(df), "count ~ x + g", "negative_binomial")
    assert ended and ended[0] not in client.run(os.getpid).values()
    assert (fit.loglik, dict(fit.params), dict(fit.se)) == (
        expected.loglik,
        dict(expected.params),
        dict(expected.se),
    )


@pytest.mark.parametrize("room", [0, 1e9])
def test_parquet_streams_with_no_cluster(df, tmp_path, monkeypatch, room):
    monkeypatch.setattr(parts, "STREAM_FROM_CELLS", 100)
    monkeypatch.setattr(parts, "_PART_CELLS", 15_000)
    monkeypatch.setattr(parts, "_KEPT_BYTES", room)
    df.to_parquet(tmp_path / "one.parquet", row_group_size=700)
    (tmp_path / "folder").mkdir()
    for number, first in enumerate(range(0, len(df), 2500)):
        df[first : first + 2500].to_parquet(tmp_path / "folder" / f"{number}.parquet")
    for path in ("one.parquet", "folder"):
        fit = lk.fit(tmp_path / path, "binary ~ scale(x) + g", "bernoulli")
        assert fit.source.rows is None
        assert_same(fit, lk.fit(df, "binary ~ scale(x) + g", "bernoulli"))
    assert lk.fit(tmp_path / "one.parquet", "real ~ x + (1 | g)").source.rows is not None


def test_only_large_parquet_goes_to_the_cluster(client, df, tmp_path, monkeypatch):
    df.to_parquet(tmp_path / "one.parquet", row_group_size=700)
    residuals = lk.fit(tmp_path / "one.parquet", "real").residuals()
    assert residuals == pytest.approx((df.real - df.real.mean()) / df.real.std(ddof=0))
    monkeypatch.setattr(parts, "STREAM_FROM_CELLS", 100)
    fit = lk.fit(tmp_path / "one.parquet", "count ~ x", "poisson")
    assert fit.source.solved[0].likelihood.parts.lazy
    assert_same(fit, lk.fit(df, "count ~ x", "poisson"))


def test_a_dask_series_is_a_sample():
    x = pd.Series(np.random.default_rng(0).gamma(3, size=2000), name="x")
    assert_same(lk.fit(dd.from_pandas(x, npartitions=3), family="gamma"), lk.fit(x, family="gamma"))


@pytest.mark.parametrize("afterwards", ["closed", "replaced", "joined by another", "restarted"])
@pytest.mark.parametrize("source", ["dask", "parquet"])
def test_a_fit_outlives_its_client(cluster, df, tmp_path, monkeypatch, source, afterwards):
    monkeypatch.setattr(parts, "STREAM_FROM_CELLS", 100)
    df.to_parquet(tmp_path / "one.parquet")
    expected = values(lk.fit(df, "positive", "gamma").confint(method="profile"))
    with dask.config.set(scheduler=None), Client(cluster) as first, contextlib.ExitStack() as later:
        fit = lk.fit(split(df) if source == "dask" else tmp_path / "one.parquet", "positive", "gamma")
        if afterwards in ("closed", "replaced"):
            first.close()
        if afterwards == "restarted":
            first.restart()
        elif afterwards != "closed":
            later.enter_context(Client(cluster))
        assert values(fit.confint(method="profile")) == pytest.approx(expected, rel=1e-7)


def test_rows_that_were_only_on_a_closed_cluster_are_said_to_be_gone(cluster, df):
    with Client(cluster):
        table = split(df).persist()
        fit = lk.fit(table, "positive", "gamma")
    for later in (lambda: fit.confint(method="profile"), lambda: lk.fit(table, "real")):
        with pytest.raises(lk.LikelyError, match="rows are gone"):
            later()


def test_partitions_that_sort_their_own_levels_give_the_levels_of_the_whole(df):
    grade = np.digitize(df.real, [-0.5, 0.5])
    table = df.assign(grade=grade).sort_values("grade", ascending=False, ignore_index=True)
    kinds = {"grade": pd.CategoricalDtype(ordered=True), "g": "category"}
    unknown = dd.from_pandas(table, npartitions=12).astype(kinds)
    assert_same(lk.fit(unknown, "grade ~ z", "ordinal"), lk.fit(table.astype(kinds), "grade ~ z", "ordinal"))
    unknown = dd.from_pandas(df[::-1].reset_index(), npartitions=200).astype({"g": "category"})
    assert_same(lk.fit(unknown, "real ~ g"), lk.fit(df[::-1], "real ~ g"))


def test_zoned_times_and_long_identifiers_mean_the_same_in_parts(df):
    table = df.assign(
        t=pd.date_range("2024-03-01", periods=len(df), freq="h", tz="Europe/Berlin"),
        id=pd.Series([10**20 + i % 3 for i in range(len(df))], dtype=object),
    )
    with dask.config.set({"dataframe.convert-string": False}):
        assert_same(lk.fit(split(table), "real ~ days(t) + C(id)"), lk.fit(table, "real ~ days(t) + C(id)"))
