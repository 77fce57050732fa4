import base64
import html
import re
import sys
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import likely as lk

pytestmark = pytest.mark.filterwarnings("error")


def axes():
    return Figure().add_subplot()


def page(result, folder, **options):
    result.report(folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def test_every_result_has_a_plot_and_a_report(results, tmp_path):
    for name, result in results.items():
        ax = axes()
        assert result.plot(ax=ax) is ax and ax.has_data() and ax.get_xlabel(), name
        text = page(result, tmp_path)
        assert "How to repeat it" in text and "left out" not in text, name


@pytest.mark.parametrize(
    ("formula", "family", "label"),
    [
        ("life", "weibull", "density"),
        ("k", "poisson", "probability"),
        ("g", "categorical", "probability"),
        ("surv(t, seen) ~ g", "weibull", "share above this value"),
        ("y ~ x + g", "bernoulli", "chance of y"),
        ("k ~ C(site)", "poisson", "k"),
        ("k ~ x", "ordinal", "chance of k"),
        ("z ~ x + (1 | site)", "normal", "z"),
        ("k ~ x + z + g", "poisson", ""),
    ],
)
def test_a_fit_picks_the_plot_that_suits_it(table, formula, family, label):
    assert lk.fit(table, formula, family).plot(ax=axes()).get_ylabel() == label


def test_the_likelihood_curve_of_a_coin():
    fit = lk.fit([63], family=lk.Binomial(n=100))
    ax = fit.plot(ax=axes())
    p, heights = ax.lines[0].get_data()
    np.testing.assert_allclose(
        heights, stats.binom.pmf(63, 100, p) / stats.binom.pmf(63, 100, 0.63), rtol=1e-6
    )
    (low, cut), (high, _) = ax.collections[0].get_segments()[0]
    assert (low, high) == pytest.approx(fit.confint(method="profile")["p"]) and cut == pytest.approx(
        np.exp(-3.841459 / 2)
    )


def test_a_mixture_is_the_sum_of_its_drawn_components():
    rng = np.random.default_rng(0)
    fit = lk.fit(np.r_[rng.normal(size=200), rng.normal(5, 1, 100)], family=lk.Mixture("normal", "normal"))
    whole, first, second = (line.get_ydata() for line in fit.plot(ax=axes()).lines)
    np.testing.assert_allclose(first + second, whole)


def test_a_series_is_drawn_within_its_volatility():
    noise, variance, returns = np.random.default_rng(0).normal(size=800), 1.0, []
    for shock in noise:
        returns.append(shock * variance**0.5)
        variance = 0.1 + 0.2 * returns[-1] ** 2 + 0.7 * variance
    fit = lk.fit(returns, family=lk.GARCH())
    np.testing.assert_allclose(
        fit.plot(ax=axes()).lines[0].get_ydata(), fit.params["mu"] + 2 * fit.volatility()
    )


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("residual", {}, "Did you mean `residuals`"),
        ("qq", {"bins": 3}, "no option"),
        ("regression", {"x": "age"}, "no column"),
        ("volatility", {}, "GARCH"),
        ("prior", {}, "no priors"),
        ("contour", {"names": ["x"]}, "two free parameters"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(results, kind, options, message):
    with pytest.raises(lk.LikelyError, match=message):
        results["Fit"].plot(kind, axes(), **options)


def test_without_matplotlib_the_message_names_the_extra(results, monkeypatch, tmp_path):
    for name in ("pyplot", "style", "figure"):
        monkeypatch.setitem(sys.modules, f"matplotlib.{name}", None)
    for show in (results["Fit"].plot, lambda: page(results["Fit"], tmp_path)):
        with pytest.raises(lk.LikelyError, match=r"likely\[plot\]"):
            show()
    assert not list(tmp_path.iterdir())


def test_a_report_concludes_doubts_and_repeats(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    data, settings = lk.example("warpbreaks"), matplotlib.rcParams.copy()
    fit = lk.fit(data, "breaks ~ wool + tension", "poisson", bounds={"Intercept": (0, None)})
    text = page(fit, tmp_path)
    assert dict.__eq__(matplotlib.rcParams, settings) and text == page(fit, tmp_path)
    words = re.sub("<[^>]*>", "", text)
    # The design is balanced, so the factor is the ratio of the wools' mean counts, 25.26 / 31.04.
    assert words.index("multiplies the mean of breaks by 0.814") < words.index("Results")
    assert "The counts vary more than it allows" in words
    assert not re.search(r"<script|<link|https?:", text)
    scope = {"data": data}
    exec(html.unescape(re.search("<pre>(.*)</pre>", text, re.DOTALL)[1]), scope)
    assert str(scope["result"]) == str(fit)


def test_a_report_takes_a_command_options_and_further_results(results, tmp_path):
    also = [(results["Quantity"], {"level": 0.8})]
    text = page(results["Bootstrap"], tmp_path, command="likely fit a.csv 'y ~ x' < b", also=also, level=0.9)
    assert "&lt; b</pre>" in text and "90% BCa interval" in text and "80% corrected profile interval" in text


def test_a_report_of_many_rows_stays_small(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=150_000)
    data = {"x": x, "t": np.exp(x / 3) * rng.weibull(2, len(x)), "seen": rng.random(len(x)) < 0.8}
    text = page(lk.fit(data, "surv(t, seen) ~ x", "weibull"), tmp_path)
    assert text.count("<img") == 5 and len(text) < 1_000_000


def test_names_stay_text_in_pages_terminals_and_plots(table, tmp_path):
    levels = {"a": "=A1 $\\frac$", "b": "[red]\x1b[31m\u202e", "c": "_<script>\n東京"}
    data = {"<b>": table.z, "$x$": table.x, "_g": table.g.map(levels)}
    fit = lk.fit(data, "`<b>` ~ `$x$` + _g")
    assert r"_g[T.[red]\x1b[31m\u202e]" in str(fit) and not re.search("[\x1b\u202e]", str(fit))
    text = page(fit, tmp_path)
    assert "&lt;b&gt;" in text.partition("</title>")[0]
    for markup in (text.partition("</title>")[2], fit._repr_html_()):
        assert "&lt;script&gt;" in markup and not re.search("<script|\x1b|\\$x\\$", markup)
    picture = ET.fromstring(base64.b64decode(re.search('base64,([^"]*)', text)[1]))
    labels = {node.text.lstrip("\u200b") for node in picture.iter("{http://www.w3.org/2000/svg}text")}
    assert {"<b>", "$x$", "_g", "=A1 $\\frac$", "_<script>\\n東京"} <= labels
