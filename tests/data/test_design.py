"""Design columns, against formulaic's own matrices."""

import itertools
import json
import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest

from likely.errors import LikelyError
from likely.formula.design_spec import DesignSpec
from likely.formula.frame import Indicators
from likely.formula.frames import dense, take
from likely.formula.preparation import prepare
from likely.formula.random_effects import group_labels

rng = np.random.default_rng(0)
N = 80
TABLE = pd.DataFrame(
    {
        "y": rng.normal(size=N),
        "x": rng.uniform(1, 5, N),
        "z": rng.normal(size=N),
        "a": rng.choice(["lo", "mid", "hi"], N),
        "b": pd.Categorical(rng.choice(["v", "u"], N), categories=["v", "u"]),
        "c": rng.choice(list("pqrs"), N),
        "k": rng.integers(1, 4, N),
        "f": rng.integers(1, 4, N).astype(float),
        "flag": rng.random(N) < 0.5,
        "größe cm": rng.uniform(1, 2, N),
        "Sepal.Length": rng.uniform(1, 2, N),
    }
)
SIDES = """1; x; x + z - 1; 0 + a; a + b; a + b - 1; a*b; a:b; a:b - 1; a*b*c; a:b:c; a/b; b %in% a; a*x; x*a
    x:a; a:x + b:x; x:z + z; (a + b + x)**2; (a + x + z)^3 - a:x; C(k); C(f); C(flag); flag; flag:a; C(k):x:b
    log(x); np.log(x + 1):a; I(x**2); {x*z}; I(x > 2); C(x > 2); C(k // 2); scale(x); center(x):scale(z)
    poly(x, 3); poly(x, 2, raw=True); poly(x, 2):a; a:poly(x, 2); a:poly(x, 2):b; bs(x, df=5); 0 + cr(x, df=4)
    bs(x, df=5, include_intercept=True); 0 + cc(x, df=4); cr(x, df=4, constraints='center'); standardize(x)
    bs(x, knots=[2, 3], degree=2) * b; `größe cm`; log(`größe cm`):a; Q("größe cm")
    Sepal.Length; .; . - a - x
    C(a, Treatment("mid")); C(a, contr.treatment(base='lo')) * b; C(a, Sum); C(c, contr.helmert):x + x
    C(c, contr.poly); C(c, Diff); C(a, contr.SAS); C(a, Sum) - 1; C(a, levels=['mid', 'lo', 'hi'])
    scale(log(x)); I(center(x)**2); (1 + a):x; x + x; -1 + x + 1; np.where(x > 2, x, 0); I(a == 'lo')
    I((x > 2) & (z < 0)); a*(x + z)"""


def assert_as_formulaic(side):
    frame, record = prepare(TABLE, f"y ~ {side}", main="mu")
    expected = formulaic.model_matrix(f"y ~ {side}", TABLE).rhs
    design = frame.designs["mu"]
    assert design.names == tuple(expected.columns), side
    np.testing.assert_allclose(dense(design, N), expected.to_numpy(float), atol=1e-12)
    spans = [list(columns) for term, columns in expected.model_spec.term_indices.items() if str(term) != "1"]
    assert [list(term.columns) for term in design.terms] == spans
    return frame, record


@pytest.mark.parametrize("side", [side.strip() for side in SIDES.replace("\n", ";").split(";")])
def test_columns_are_formulaics_and_replay_from_a_saved_record(side):
    frame, record = assert_as_formulaic(side)
    expected = dense(take(frame, [7, 3]).designs["mu"], 2)
    saved = json.loads(json.dumps(record.to_json(), allow_nan=False))
    for copy in (record, DesignSpec.from_json(saved), pickle.loads(pickle.dumps(record))):
        design = copy.replay(TABLE.iloc[[7, 3]][list(copy.needs)]).designs["mu"]
        assert (design.names, design.terms) == (copy.names("mu"), copy.terms("mu"))
        np.testing.assert_allclose(dense(design, 2), expected, atol=1e-12)


def test_random_sets_of_terms_drop_the_columns_that_formulaic_drops():
    rng = np.random.default_rng(1)
    products = [p for size in (1, 2, 3, 4) for p in itertools.permutations("abcx", size)]
    for _ in range(40):
        chosen = [":".join(products[i]) for i in rng.choice(len(products), rng.integers(1, 5))]
        assert_as_formulaic(" + ".join(chosen) + rng.choice(["", " - 1"]))


def test_numbers_are_views_and_factors_are_never_spread_out():
    frame, _ = prepare(TABLE, "y ~ x + a + a:c + a:z", main="mu")
    x, *others = frame.designs["mu"].blocks
    assert np.shares_memory(x, TABLE["x"].to_numpy())
    assert all(isinstance(block, Indicators) for block in others)


def test_a_caret_inside_a_function_is_a_power():
    frame, _ = prepare(TABLE, "y ~ I(2 * k^2 + 1) + log(Sepal.Length) + exp10(z)", main="mu")
    expected = [2 * TABLE.k**2 + 1, np.log(TABLE["Sepal.Length"]), 10**TABLE.z]
    np.testing.assert_allclose(frame.designs["mu"].blocks, expected)


def test_offsets_add_and_the_dot_leaves_out_columns_with_another_role():
    table = TABLE[["y", "x", "z", "k", "a", "f"]]
    frame, record = prepare(table, "y ~ . + offset(log(x)) + offset(2*x) + (1 | a)", main="mu", weights="k")
    assert frame.designs["mu"].names == ("Intercept", "z", "f")
    np.testing.assert_allclose(frame.designs["mu"].offset, np.log(table.x) + 2 * table.x)
    assert [group_labels(record.plan, record.learned, "a")[code] for code in frame.random["a"]] == list(
        table.a
    )
    assert record.needs == ("z", "f", "x")


def test_other_parameters_get_designs_of_their_own():
    frame, _ = prepare(TABLE, "y", main="mu", terms={"sigma": "~ b"}, columns=["k"])
    assert {key: design.names for key, design in frame.designs.items()} == {"sigma": ("Intercept", "b[T.u]")}
    assert frame.columns["k"].dtype == np.float64


def test_a_python_keyword_can_be_a_column():
    frame, _ = prepare({"yield": [1.0, 2.0], "lambda": [1.0, 4.0]}, "log(yield) ~ sqrt(lambda)", main="mu")
    assert frame.designs["mu"].names == ("Intercept", "sqrt(lambda)")
    assert frame.designs["mu"].blocks[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ a:log(x)^2", "For a power"),
        ("y ~ 2*x", r"I\(2\*x\)"),
        ("y ~ x/10", r"I\(x/10\)"),
        ("y ~ (x - 1)", "outside brackets"),
        ("y ~ xx", "Did you mean `x`"),
        ("y ~ . - xx", "no column `xx`"),
        ("y ~ größe cm", "backticks"),
        ("y ~ 'x'", "backticks"),
        ("y ~ x +", "end too early"),
        ("y ~ x *", "Cannot read"),
        ("y ~ ()", "Cannot read"),
        ("y ~", "nothing after"),
        ("~ x", "no response"),
        ("y ~ x ~ z", "more than one"),
        ("y ~ log(x", "without its partner"),
        ("y + x ~ z", r"I\(y \+ x\)"),
        ("y ~ x | a", "term of its own"),
        ("y ~ x:offset(z)", "stands alone"),
        ("y ~ x - offset(z)", "subtracted"),
        ("y ~ factor(k)", r"C\(\.\.\.\)"),
        ("y ~ log(a)", "text .* in row 1"),
        ("y ~ log(z)", r"undefined .* where `z` is -"),
        ("y ~ I(log(z) > 0)", "undefined"),
        ("y ~ log(k - 1)", "infinite .* where `k` is 1"),
        ("y ~ I(x > 1 & z < 2)", "brackets"),
        ("y ~ I(a == 'low')", "Did you mean `lo`"),
        ("y ~ C(a, Treatment('low'))", "Did you mean `lo`"),
        ("y ~ C(a, levels=['lo', 'hi'])", "`mid`"),
        ("y ~ poly(k, 3)", "4 different values"),
        ("y ~ np.log(x, z)", "1 unnamed argument"),
        ("y ~ np.log(x, out=z)", "1 unnamed argument"),
        ("y ~ np.load('f')", "no formula function"),
        ("y ~ __import__('os')", "no formula function"),
        ("y ~ I(x.__class__)", "no column"),
        ("y ~ I((x).real)", "Cannot read"),
        ("y ~ I(x[0])", "not allowed"),
        ("y ~ I((lambda: x)())", "Cannot read"),
        ("y ~ I([v for v in x])", "Cannot read"),
        ("y ~ I(x + 'a' * 9**9)", "is text"),
        ("y ~ I(x + 9**9**9**9)", "infinite"),
        ("y ~ poly(x, 10000000)", "from 1 to 30"),
        ("y ~ bs(x, df=10**9)", "written out"),
        ("y ~ (" + "+".join(f"v{i}" for i in range(30)) + ")**999999999", "too many terms"),
        ("y ~ " + "*".join(f"v{i}" for i in range(30)), "too many terms"),
        ("y ~ " + "(" * 60 + "x" + ")" * 60, "deep"),
        ("y ~ I(" + "-" * 500 + "x)", "deep"),
        ("y ~ " + "x + " * 30_000 + "x", "characters"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_formulas_are_refused_with_the_cause(formula, message):
    with pytest.raises(LikelyError, match=message):
        prepare(TABLE, formula, main="mu")


def test_options_that_contradict_the_formula_are_refused():
    with pytest.raises(LikelyError, match="intercept"):
        prepare(TABLE, "y ~ 0 + x", main="mu", needs_intercept=True)


def test_an_id_column_is_refused_as_a_factor():
    n = 6000
    table = {
        "y": np.zeros(n),
        "id": np.arange(n),
        "name": [f"s{i}" for i in range(n)],
        "g": np.arange(n) % 100,
    }
    table["h"] = np.arange(n) // 60
    for side in ("C(id)", "name", "C(g):C(h)"):
        with pytest.raises(LikelyError, match="ID column"):
            prepare(table, f"y ~ {side}", main="mu")
    assert len(set(prepare(table, "y ~ (1 | id)", main="mu")[0].random["id"])) == n
