import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats
from support import quiet_fit

import likely as lk
from likely.cli import main
from likely.cli.options import FAMILIES_HELP

CARS, BREAKS = (pd.read_csv(lk.example(name)) for name in ("cars", "warpbreaks"))


def examples(text):
    return re.findall(r"^ *likely (.*)$", text.replace("\\\n", " "), re.MULTILINE)


@pytest.mark.parametrize("command", [main, *main.commands.values()], ids=lambda command: command.name)
def test_the_examples_in_the_help_run(command, run):
    lines = examples(command.epilog)
    assert lines
    for line in lines:
        result = run(re.sub(r" --report \S+", "", line))
        assert result.stdout or "--output" in line


def test_the_examples_in_the_manual_run(run):
    page = (Path(__file__).parents[2] / "docs" / "commands.md").read_text(encoding="utf-8")
    lines = [line for line in examples(page) if "example:" in line or ".json" in line]
    assert len(lines) > 5
    for line in lines:
        assert run(re.sub(r" --report \S+", "", line)).output


def test_the_help_lists_every_family():
    assert set(re.findall(r"\w+", FAMILIES_HELP)) >= set(lk.families.FAMILIES)


def test_the_hundred_year_level_agrees_with_scipy(values):
    found = values("fit example:portpirie sea_level --family gev --quantile 0.99,0.9 --method profile")
    sea = pd.read_csv(lk.example("portpirie")).sea_level
    peer = stats.genextreme(*stats.genextreme.fit(sea, 0.1))
    assert [level["value"] for level in found["quantile"].values()] == pytest.approx(
        peer.ppf([0.99, 0.9]), abs=1e-3
    )

    def loss(point, level):
        c, scale = point
        return stats.genextreme.nnlf((c, level - stats.genextreme.ppf(0.99, c, 0, scale), scale), sea)

    for end in found["quantile"]["0.99"]["confint"]:
        profile = -optimize.minimize(loss, [-0.05, 0.2], args=(end,), method="Nelder-Mead").fun
        assert 2 * (found["loglik"] - profile) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.01)


def test_clustered_errors_agree_with_statsmodels(values):
    found = values("fit example:cars 'dist ~ speed' -f poisson --cluster speed --robust-kind CR1")
    groups = {"groups": CARS.speed, "use_correction": False}
    peer = smf.poisson("dist ~ speed", CARS).fit(disp=0, cov_type="cluster", cov_kwds=groups)
    assert found["params"] == pytest.approx(dict(peer.params))
    assert found["se"] == pytest.approx(dict(peer.bse * np.sqrt(19 / 18)))


@pytest.mark.parametrize(
    ("options", "python"),
    [
        ("-f gamma --link inverse", {"family": "gamma", "link": "inverse"}),
        (
            "-f 'normal(sigma=~speed)' --link mu=log,sigma=identity",
            {"family": lk.Normal(sigma="~speed"), "link": {"mu": "log", "sigma": "identity"}},
        ),
        ("--weights speed --fixed Intercept=-3", {"weights": "speed", "fixed": {"Intercept": -3}}),
        ("--bounds speed=:3 --bounds sigma=1:99", {"bounds": {"speed": (None, 3), "sigma": (1, 99)}}),
        ("--priors jeffreys", {"priors": "jeffreys"}),
        (
            "--priors 'slopes=normal(mu=0, sigma=1), sigma=exponential(mean=5)'",
            {"priors": {"slopes": stats.norm(), "sigma": stats.expon(0, 5)}},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::likely.FitWarning")
def test_options_mean_what_the_librarys_do(options, python, values):
    assert (
        values(f"fit example:cars 'dist ~ speed' {options}")
        == lk.fit(CARS, "dist ~ speed", **python).to_dict()
    )


def test_names_may_hold_commas_and_equals_signs(values):
    found = values("fit example:cars 'dist ~ bs(speed, df=3)' --fixed 'bs(speed, df=3)[1]=5,sigma=15'")
    assert found["fixed"] == {"bs(speed, df=3)[1]": 5, "sigma": 15}


def test_quantities_at_new_rows(values):
    line = "fit example:warpbreaks 'breaks ~ wool * tension' -f poisson --derive 'exp(Intercept)'"
    found = values(f"{line} --at wool=A,tension=L --at tension=H,wool=B --mean --survival 30 --level 0.8")
    means = BREAKS.groupby(["wool", "tension"]).breaks.mean()
    expected = [means["A", "L"], means["B", "H"]]
    assert found["mean"]["value"] == pytest.approx(expected)
    assert found["survival"]["30"]["value"] == pytest.approx(stats.poisson.sf(30, expected))
    assert found["derive"]["exp(Intercept)"]["value"] == pytest.approx(means["A", "H"])
    assert found["level"] == found["mean"]["level"] == 0.8


def test_groups(values, run):
    found = values("fit example:warpbreaks breaks -f poisson --by tension --mean --table groups.csv")
    means = dict(BREAKS.groupby("tension").breaks.mean())
    assert {name: own["mean"]["value"] for name, own in found["by_group"].items()} == pytest.approx(means)
    assert dict(pd.read_csv("groups.csv", index_col=0)["mean"]) == pytest.approx(means)


def test_an_exact_posterior(values):
    found = values("fit - -f 'binomial(n=10)' --priors 'p=beta(a=2, b=3)' --posterior", input="wins\n7\n")
    assert found["posterior"]["mean"]["p"] == pytest.approx(9 / 15)


def test_the_seed_decides_all_that_is_random(values):
    line = "fit example:precip -f gamma --bootstrap --gof --reps 99"
    first, again, other = values(line), values(line), values(f"{line} --seed 1")
    assert first == again
    assert first["bootstrap"]["se"] != other["bootstrap"]["se"]


def test_rank_saves_the_winner_and_averages(values):
    found = values("rank example:precip -f 'gamma,normal(sigma=14)' -f weibull --save best.json --mean")
    table = lk.rank(lk.example("precip"), None, ["gamma", lk.Normal(sigma=14), "weibull"])
    assert list(found["weights"].values()) == pytest.approx(list(table.weights.values()))
    assert found["best"] == "normal(sigma=14)"
    assert lk.load("best.json").params == table.fits[table.best].params
    assert found["mean"]["value"] == pytest.approx(table.average().mean().value)


def test_compare_from_standard_input_agrees_with_statsmodels(values):
    formulas = ["breaks ~ 1", "breaks ~ tension"]
    line = f"compare - '{formulas[0]}' '{formulas[1]}' -f poisson --criterion aic --lrt --method chi2"
    found = values(line, input=BREAKS.to_csv(index=False))
    small, large = (smf.poisson(formula, BREAKS).fit(disp=0) for formula in formulas)
    assert found["delta"] == pytest.approx({formulas[1]: 0, formulas[0]: small.aic - large.aic})
    assert found["lrt"]["steps"][0]["statistic"] == pytest.approx(large.llr)


def test_compare_cross_validates(values):
    line = "compare example:warpbreaks 'breaks ~ 1' 'breaks ~ wool' -f poisson"
    fits = {formula: lk.fit(BREAKS, formula, "poisson") for formula in ("breaks ~ 1", "breaks ~ wool")}
    for typed, stated in [
        ("--folds 5 --seed 3", (5, None, 3)),
        ("--folds loo --folds-by tension", ("loo", "tension")),
    ]:
        found = values(f"{line} {typed}")["cross_validation"]
        assert found["loglik"] == pytest.approx(dict(lk.cross_validate(fits, *stated).loglik))


def test_table_is_the_librarys(run):
    fits = [lk.fit(CARS, formula).robust() for formula in ("dist ~ 1", "dist ~ speed")]
    line = "table example:cars 'dist ~ 1' 'dist ~ speed' --robust --stars --show se,p"
    table = lk.table(fits, ["se", "p"], stars=True)
    assert run(f"{line} --format latex").stdout == table.to_latex()
    assert run(line).stdout.strip() == str(table)
    fits[1].save("a.json")
    assert run("table a.json --format markdown").stdout == lk.table({"a.json": fits[1]}).to_markdown()
    assert "2 different names" in run(f"{line} --names a", 2).stderr


def test_compare_takes_saved_fits_pairs_and_groups(values, run):
    run("fit example:warpbreaks breaks -f poisson --save a.json")
    run("fit example:warpbreaks 'breaks ~ tension' -f poisson --save b.json")
    gaps = [
        max(values(f"compare {arguments}")["delta"].values())
        for arguments in (
            "a.json b.json",
            "example:warpbreaks breaks -f poisson --by tension",
            "example:warpbreaks --model breaks poisson --model 'breaks ~ tension' poisson",
        )
    ]
    assert gaps == pytest.approx([gaps[0]] * 3)
    assert gaps[0] > 50


def test_subsets(values):
    found = values(
        "subsets example:warpbreaks 'breaks ~ wool * tension' --keep tension --max-terms 2 --criterion bic"
    )
    table = lk.subsets(BREAKS, "breaks ~ wool * tension", keep=["tension"], max_terms=2, criterion="bic")
    assert found["weights"] == dict(table.weights)
    assert found["importance"]["tension"] == pytest.approx(1)


def test_study_finds_the_known_bias_of_sigma(values):
    found = values("study 'normal(mu=0, sigma=1)' --n 5 --reps 4000")
    assert found["bias"]["sigma"] == pytest.approx(stats.chi(4).mean() / np.sqrt(5) - 1, abs=0.02)


def test_predictions_agree_with_statsmodels(run, values):
    run("fit example:cars 'dist ~ speed' --save cars.json")
    Path("new.csv").write_text("car;speed;mean\n=A1;10,5;1\nb;20;2\n")
    found = pd.read_csv(io.StringIO(run("predict cars.json new.csv --quantile 0.9").stdout))
    peer = smf.ols("dist ~ speed", CARS).fit()
    expected, sigma = peer.get_prediction(pd.DataFrame({"speed": [10.5, 20]})), np.sqrt(peer.ssr / 50)
    assert list(found.car) == ["'=A1", "b"]
    assert list(found["mean"]) == [1, 2]
    np.testing.assert_allclose(found.fitted_mean, expected.predicted_mean)
    np.testing.assert_allclose(found.fitted_mean_se, expected.se_mean, rtol=1e-6)
    np.testing.assert_allclose(found[["fitted_mean_low", "fitted_mean_high"]], expected.conf_int())
    np.testing.assert_allclose(found.fitted_prediction_high, expected.conf_int(obs=True)[:, 1])
    np.testing.assert_allclose(found["fitted_quantile_0.9"], stats.norm.ppf(0.9, found.fitted_mean, sigma))
    assert values("predict cars.json --at speed=20")["mean"] == pytest.approx(expected.predicted_mean[1:])


def test_predictions_copy_other_columns_as_written(run):
    run("fit example:cars 'dist ~ speed' --save cars.json")
    rows = ["007,10,NA,TRUE", "9007199254740993,12,1.10,", ",14,,FALSE"]
    printed = run("predict cars.json -", input="\n".join(["id,speed,code,ok", *rows, "Total,36,,"])).stdout
    assert [",".join(line.split(",")[:4]) for line in printed.splitlines()[1:]] == rows
    assert "no rows" in run("predict cars.json -", 2, "speed\n").stderr


def test_predictions_of_levels(run, values):
    run("fit example:warpbreaks tension -f categorical --weights breaks --save levels.json")
    found, shares = (
        values("predict levels.json"),
        BREAKS.groupby("tension").breaks.sum() / BREAKS.breaks.sum(),
    )
    assert [found[f"p[{level}]"][0] for level in shares.index] == pytest.approx(list(shares))
    assert found["likeliest"] == ["L"]


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "saving/format_1").glob("*.json")), ids=lambda p: p.stem
)
def test_every_kind_of_saved_fit_predicts_or_says_why_not(path, run):
    loaded = lk.load(path)
    code = 1 if not loaded.usable else 2 if path.stem in ("maximized", "maximized_total", "by_row") else 0
    row = "x=1,dose=2,g=a,site=new,day=2020-01-02,trials=9,entry=0"
    result = run(f"predict '{path}' --at {row}", code)
    if not code:
        predicted = pd.read_csv(io.StringIO(result.stdout)).iloc[:, 7:]
        assert len(predicted) == 1
        assert np.isfinite(predicted.iloc[0, 0])


def test_a_forecast(run, values):
    path = Path(__file__).parents[1] / "saving/format_1/garch.json"
    assert values(f"predict '{path}' --steps 3")["volatility"] == lk.load(path).forecast(3).std().tolist()


def test_a_report_holds_the_command_and_what_was_asked(run):
    result = run("fit example:portpirie sea_level -f gev --quantile 0.99 --report sea.html")
    page = Path("sea.html").read_text(encoding="utf-8")
    assert "likely fit example:portpirie sea_level -f gev --quantile 0.99" in page
    assert "4.688" in page
    assert result.stderr == "Wrote sea.html\n"


def test_file_options_and_formats(values):
    Path("odd.csv").write_bytes("Messung\nlänge;g\n1.200;a\n-99;a\n875;b\n950,5;b\n".encode("cp1252"))
    found = values("fit odd.csv länge --encoding cp1252 --decimal , --sep ';' --header 2 --na -99")
    assert found["params"]["mu"] == pytest.approx(np.mean([1200, 875, 950.5]))
    CARS.to_parquet("cars.parquet")
    with pd.ExcelWriter("cars.xlsx") as book:
        BREAKS.to_excel(book, sheet_name="wool", index=False)
        CARS.to_excel(book, sheet_name="cars", index=False)
    expected = values("fit example:cars 'dist ~ speed'")
    for source in ("cars.parquet", "cars.xlsx --sheet cars", "cars.xlsx --sheet 2"):
        assert values(f"fit {source} 'dist ~ speed'") == expected
    assert values("fit - 'dist ~ speed'", input=Path("cars.parquet").read_bytes()) == expected


def test_a_cluster_gives_the_same_results(values, run, monkeypatch):
    from distributed import LocalCluster, default_client

    CARS.to_parquet("cars.parquet")
    lines = [
        "study 'gamma(mean=1, shape=2)' --n 10 --reps 50",
        "fit example:warpbreaks breaks -f poisson --by wool",
        "subsets example:warpbreaks 'breaks ~ wool + tension' -f poisson",
    ]
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **settings) as cluster:
        for line in lines:
            before = cluster.scheduler.n_tasks
            assert values(f"{line} --scheduler {cluster.scheduler_address}") == values(line)
            assert cluster.scheduler.n_tasks > before
        monkeypatch.setattr("likely.tables.parts.STREAM_FROM_CELLS", 0)
        for line in ("fit cars.parquet 'dist ~ speed' -f gamma", "rank cars.parquet dist -f gamma,weibull"):
            before, key = cluster.scheduler.n_tasks, "params" if line.startswith("fit") else "weights"
            spread = values(f"{line} --scheduler {cluster.scheduler_address}")
            assert spread[key] == pytest.approx(values(line)[key])
            assert cluster.scheduler.n_tasks > before
        with pytest.raises(ValueError, match="No clients"):
            default_client()


def test_means_and_their_pairs_are_those_of_the_library(run, values):
    command = (
        "fit example:warpbreaks 'breaks ~ wool * tension' -f gamma --means tension --pairs --scale ratio"
    )
    found = values(f"{command} --within wool --against L --slopes --ratios --anova --test 'wool[T.B] = 0'")
    fit = lk.fit(lk.example("warpbreaks"), "breaks ~ wool * tension", "gamma")
    pairs = fit.means(["tension", "wool"]).pairs("ratio", against="L", by="wool")
    assert found["pairs"]["pvalue"] == pytest.approx(pairs.pvalue)
    assert found["slopes"]["value"] == pytest.approx(fit.slopes(by="wool").value)
    assert found["ratios"]["value"] == pytest.approx(fit.ratios().value)
    assert found["anova"]["pvalue"] == pytest.approx(dict(fit.anova().pvalue))
    assert found["test"]["pvalue"] == pytest.approx(fit.pvalues["wool[T.B]"], rel=1e-3)
    run(f"{command} --at wool=A --table pairs.csv --report pairs.html")
    assert list(pd.read_csv("pairs.csv").value) == pytest.approx(
        fit.means("tension", {"wool": "A"}).pairs("ratio").value
    )
    page = Path("pairs.html").read_text()
    assert page.index("Ratio of mean breaks") < page.index("<h2>Results")


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("arma(1, 1)", lk.ARMA(1, 1)),
        ("garch(asymmetric=True, ar=1)", lk.GARCH(asymmetric=True, ar=1)),
        ("hidden_markov(normal, normal)", lk.HiddenMarkov("normal", "normal")),
    ],
)
def test_a_series_is_fitted_saved_and_forecast(text, family, values):
    table = pd.read_csv(lk.example("sp500"))[:600].assign(
        day=[*range(300)] * 2, fund=["a"] * 300 + ["b"] * 300
    )
    table.iloc[::-1].to_csv("rows.csv", index=False)
    found = values(f"fit rows.csv change -f '{text}' --time day --series fund --method wald --save fit.json")
    fit = quiet_fit(table, "change", family, series="fund")
    assert found["loglik"] == pytest.approx(fit.loglik)
    ahead = values("predict fit.json --at fund=b --at fund=b")
    assert ahead["volatility"] == pytest.approx(fit.forecast(2, {"fund": "b"}).std(), rel=1e-5)


def test_a_mixture_of_vectors_is_fitted_and_reported(values, tmp_path):
    family = "mixture(multivariate_normal, multivariate_normal)"
    found = values(
        f"fit example:cars 'speed + dist' -f '{family}' --method wald --report page.html --save fit.json"
    )
    assert found["loglik"] == pytest.approx(lk.fit(CARS, "speed + dist", family).loglik)
    assert "likeliest component" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert values("predict fit.json")["mean[dist]"] == pytest.approx([CARS.dist.mean()])
