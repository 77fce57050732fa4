"""A series is fitted in the order of its dates, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likely as lk

Y = lk.read(lk.example("sp500"))["change"][:300]
DAYS = pd.bdate_range("1990-01-02", periods=len(Y))
MONTHS = pd.period_range("1990-01", periods=len(Y), freq="M")


@pytest.fixture(scope="module")
def loglik():
    return lk.fit(Y, family="garch").loglik


def dated(times, name="when"):
    return pd.DataFrame({name: times, "y": Y})


TABLES = {
    "column": dated(DAYS),
    "index": dated(DAYS).set_index("when"),
    "second level": dated(DAYS).assign(stock="a").set_index(["stock", "when"]),
    "series": dated(DAYS).set_index("when").y,
    "zoned": dated(DAYS.tz_localize("America/New_York")),
    "objects": dated(DAYS.date),
    "text": dated(DAYS.strftime("%m/%d/%Y")),
    "short years": dated(DAYS.strftime("%d-%b-%y")),
    "months": dated(MONTHS).set_index("when"),
    "quarters": dated(pd.period_range("1940Q1", periods=len(Y), freq="Q")),
    "weeks": dated(pd.period_range("1990-01-01", periods=len(Y), freq="W")),
    "minutes": dated(pd.date_range("2024-01-01", periods=len(Y), freq="min")),
    "digits": dated(DAYS.strftime("%Y%m%d").astype(int), "trade_date"),
    "years": dated(MONTHS.year, "Year"),
    "gaps": dated(DAYS.where(np.arange(len(Y)) % 7 > 0)),
    "polars": pl.from_pandas(dated(DAYS)),
}


@pytest.mark.parametrize("name", TABLES)
def test_newest_first_is_refused_and_oldest_first_is_fitted(name, loglik):
    assert lk.fit(TABLES[name], "y", "garch").loglik == pytest.approx(loglik)
    with pytest.raises(lk.LikelyError, match=r"newest first.*Sort the table"):
        lk.fit(TABLES[name][::-1], "y", "garch")
    assert lk.fit(TABLES[name][::-1], "y").params["mu"] == pytest.approx(Y.mean())


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_file_that_is_newest_first_is_refused(suffix, tmp_path):
    write = {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}[suffix]
    getattr(TABLES["index"][::-1], write)(tmp_path / f"t.{suffix}")
    with pytest.raises(lk.LikelyError, match="By `when`, the table's rows are newest first"):
        lk.fit(tmp_path / f"t.{suffix}", "y", "garch")


def test_rows_out_of_order_are_refused_by_the_first_of_them():
    with pytest.raises(lk.LikelyError, match="out of order, first in row 201"):
        lk.fit(pd.concat([dated(DAYS)[100:], dated(DAYS)[:100]]), "y", "garch")
    with pytest.raises(lk.LikelyError, match="out of order, first in row 101"):
        lk.fit(dated(np.tile(DAYS[:100], 3)), "y", "garch")


def test_dates_that_are_not_the_times_of_the_rows_do_no_harm(loglik):
    rng = np.random.default_rng(0)
    clocks = pd.date_range("2024-10-26", periods=len(Y), freq="15min", tz="Europe/Berlin").tz_localize(None)
    for table in (
        dated(DAYS).assign(paid=rng.permutation(DAYS), time=np.arange(len(Y))[::-1]),
        dated(rng.choice(DAYS[:4], len(Y))),
        dated(DAYS.day, "day"),
        dated(clocks).assign(extra=[[1]] * len(Y)),
    ):
        assert lk.fit(table, "y", "garch").loglik == pytest.approx(loglik)


def test_each_group_is_a_series_of_its_own(loglik):
    table = pd.concat([dated(DAYS).assign(stock=name) for name in "ab"])
    assert lk.fit_groups(table, "y", "garch", by="stock").loglik == pytest.approx(2 * loglik)
    with pytest.raises(lk.LikelyError, match="newest first"):
        lk.fit_groups(table[::-1], "y", "garch", by="stock")
