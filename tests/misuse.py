"""Every public callable with sound arguments, and unsound values to put in their place."""

import functools
import inspect
import io
import types

import numpy as np
import pandas as pd

import likely as lk

_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"x": _rng.uniform(1, 2, 24), "g": list("abc") * 8, "w": 1, "count": _rng.poisson(3, 24)}
)
TABLE["y"] = _rng.gamma(5, TABLE.x)
NEW = {"x": [1.5], "g": ["a"]}

# Makers, as some values are used up or changed by a call.
UNSOUND = {
    "None": lambda: None,
    "True": lambda: True,
    "-1": lambda: -1,
    "0": lambda: 0,
    "1.5": lambda: 1.5,
    "nan": lambda: np.nan,
    "inf": lambda: np.inf,
    "huge": lambda: 10**400,
    "1j": lambda: 1j,
    "text": lambda: "nonsense",
    "no text": lambda: "",
    "no home": lambda: "~nosuchuser/a",
    "null": lambda: "a\0b",
    "bytes": lambda: b"x",
    "[]": list,
    "[None]": lambda: [None],
    "texts": lambda: ["x", "x"],
    "numbers": lambda: [0.5, 0.25],
    "ragged": lambda: [[1, 2], [3]],
    "{}": dict,
    "{x: None}": lambda: {"x": None},
    "{x: text}": lambda: {"x": "a"},
    "{1: 2}": lambda: {1: 2},
    "{x: list}": lambda: {"x": [1, [2]]},
    "set": lambda: {1, 2},
    "matrix": lambda: np.ones((2, 3)),
    "scalar array": lambda: np.array(2.0),
    "empty array": lambda: np.empty(0),
    "series": lambda: TABLE.x,
    "table": lambda: TABLE,
    "iterator": lambda: iter([1, 2]),
    "stream": io.StringIO,
    "object": object,
    "function": lambda: lambda: None,
    "builtin": lambda: max,
    "class": lambda: dict,
    "family": lk.Normal,
    "gives text": lambda: lambda mu=0, x=0: "a",
    "gives a list": lambda: lambda x: [x, [x]],
    "gives a dict": lambda: lambda mu: {"a": mu},
    "gives None": lambda: lambda mu: None,
    "fit": lambda: fits().plain,
}


def normal_loglik(mu):
    return -0.5 * (TABLE.y.to_numpy() - mu) ** 2


def decay(y, rate):
    return np.log(rate) - rate * y


@functools.cache
def fits():
    return types.SimpleNamespace(
        plain=lk.fit(TABLE, "y"),
        sloped=lk.fit(TABLE, "y ~ x"),
        mixture=lk.fit(lk.example("faithful"), "waiting", lk.Mixture("normal", "normal")),
        series=lk.fit(pd.read_csv(lk.example("sp500")).change[:300], family=lk.GARCH()),
    )


def results():
    plain, sloped = fits().plain, fits().sloped
    table, truth = lk.compare([plain, sloped]), lk.Normal(mu=0, sigma=1)
    return [
        sloped, sloped.mean(NEW), sloped.profile("x"), sloped.profile("x", "sigma", points=3), table,
        table.average(), table.average().mean(NEW), sloped.bootstrap(50, rng=0), sloped.gof(9, rng=0),
        sloped.drop1(), lk.lrt(plain, sloped), lk.choose([plain, sloped]), lk.fit_groups(TABLE, "y", by="g"),
        lk.table([plain, sloped]), lk.cross_validate([plain, sloped]),
        lk.study(truth, 9, 9, rng=0), lk.power(plain, sloped, reps=9, rng=0),
        lk.selection_rates(truth, ["normal", "logistic"], 9, 9, rng=0),
        lk.fit(TABLE, "y", lk.Normal(sigma=1), priors={"mu": truth}).posterior(100, rng=0),
    ]  # fmt: skip


def distributions():
    levels, vector = lk.Categorical(p={"a": 0.4, "b": 0.6}), lk.MultivariateNormal(mu=[0, 0], cov=np.eye(2))
    shares = lk.fit(TABLE, "g ~ x", "categorical").predict({"x": [1, 1.5, 2]})
    return [
        lk.Gamma(mean=[1, 2, 3], shape=2), lk.Poisson(mean=2), levels, lk.Categorical(p=[0.4, 0.6]), shares,
        vector, lk.Dirichlet(alpha=[1, 2]), fits().series.forecast(3), lk.Normal(),
    ]  # fmt: skip


# What a method gets for each argument that it cannot do without, or that would make it slow.
SOUND = {
    "q": 0.5, "t": 1.0, "y": 1.0, "newdata": NEW, "reps": 9, "draws": 100, "formula": "x", "quantity": "x",
    "values": {"x": 1.0}, "path": "written",
}  # fmt: skip
METHODS = """confint loglik_at relative_likelihood profile predict mean quantile survival derive robust
    residuals simulate bootstrap membership effects volatility forecast value_at_risk drop1 gof posterior save
    support cutoff average confidence_set interval correct summary to_frame to_dict plot report
    logpdf pdf logcdf cdf logsf sf ppf isf rvs""".split()  # noqa: SIM905
MODEL = ["link", "priors", "start", "fixed", "bounds"]
SHOWN = ["rows", "level", "method", "ml"]
OPTIONS = {
    "confint": ["reps", "rng"],
    "plot": ["level", "levels", "method", "name", "names", "x", "by", "bins", "log", "criterion", "per_year"],
    **dict.fromkeys(["summary", "to_frame", "to_dict", "report"], SHOWN),
    **dict.fromkeys(["fit_groups", "subsets", "study"], MODEL),
}


def functions():
    """Each with its sound arguments."""
    plain, sloped, truth = fits().plain, fits().sloped, lk.Normal(mu=0, sigma=1)
    table = {"data": TABLE, "formula": "y ~ x"}
    return [
        (lk.fit, table),
        (lk.fit_groups, table | {"by": "g"}),
        (lk.subsets, table),
        (lk.rank, table | {"families": ["normal", "gamma"]}),
        (lk.maximize, {"loglik": normal_loglik, "start": {"mu": 1}}),
        (lk.lrt, {"simple": plain, "complex": sloped}),
        (lk.choose, {"fits": [plain, sloped]}),
        (lk.compare, {"fits": [plain, sloped]}),
        (lk.table, {"fits": [plain, sloped]}),
        (lk.cross_validate, {"fits": [plain, sloped]}),
        (lk.power, {"simple": plain, "complex": sloped, "reps": 5}),
        (lk.selection_rates, {"truth": truth, "models": ["normal", "logistic"], "n": 9, "reps": 5}),
        (lk.study, {"truth": truth, "n": 9, "reps": 5}),
        (lk.load, {"path": "absent"}),
        (lk.example, {"name": "cars"}),
        (lk.read, {"source": lk.example("cars")}),
        (lk.family, {"logpdf": decay, "rate": "positive"}),
        (fits().mixture.membership, {}),
        (fits().series.forecast, {}),
        (fits().series.value_at_risk, {}),
    ]


def methods(owner):
    """Each with its sound arguments."""
    for name in METHODS:
        # A family's `quantile` is its mathematics, which takes the parameters.
        if callable(method := getattr(owner, name, None)) and (name, isinstance(owner, lk.Family)) != (
            "quantile",
            True,
        ):
            names = inspect.signature(method).parameters
            yield method, {"names": "x"} if name == "profile" else {n: SOUND[n] for n in names if n in SOUND}


def constructors():
    """Each with its sound arguments, and the names of all that it takes."""
    needed = {"inner": "poisson", "shift": 1, "n": 5, "components": "normal"}
    for kind in [*lk.families.FAMILIES.values(), lk.family(decay, rate="positive")]:
        names = [p.name for p in getattr(kind, "parameters", ())]
        names += [p.name for p in inspect.signature(kind).parameters.values() if p.kind is not p.VAR_KEYWORD]
        names += ["mu", "alpha"] if kind is lk.GARCH else ["a"] if kind is lk.Beta else []
        make = functools.partial(kind, "normal") if kind is lk.Mixture else kind
        yield (
            make,
            {name: needed[name] for name in names if name in needed},
            [*(n for n in names if n != "unnamed"), "no_such_option"],
        )


def names_of(function, sound):
    parameters = inspect.signature(function).parameters.values()
    own = [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]
    return list(dict.fromkeys([*own, *sound, *OPTIONS.get(function.__name__, ()), "no_such_option"]))


def call(function, arguments):
    parameters, named = inspect.signature(function).parameters.values(), dict(arguments)
    by_position = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL)]
    return function(*[named.pop(name) for name in by_position if name in named], **named)


def raw_errors(function, sound, names, unsound, use=repr):
    """What each unsound value in each place raises, besides the library's own error."""
    for name in names:
        for label in unsound:
            try:
                use(call(function, sound | {name: UNSOUND[label]()}))
            except lk.LikelyError:
                pass
            except Exception as error:
                yield f"{getattr(function, '__qualname__', function)}({name}={label}): {error!r}", error


# Each command with sound arguments, and text to put after each of its options, or for its arguments.
COMMANDS = {
    "fit": ["example:cars", "dist ~ speed"],
    "rank": ["example:cars", "dist", "-f", "normal"],
    "compare": ["example:cars", "dist", "dist ~ speed"],
    "subsets": ["example:cars", "dist ~ speed"],
    "table": ["example:cars", "dist ~ speed"],
    "predict": ["saved.json", "example:cars"],
    "study": ["normal(mu=0, sigma=1)", "--n", "9", "--reps", "5"],
}
COMPANIONS = {"fit": ["--gof", "--posterior"], "compare": ["--lrt"]}
TYPED = [
    "", "nan", "~nosuchuser/a", "speed=a", "-", "-1", "0", "1.5", "inf", "1e400", "9" * 400, "nonsense", ".",
    "a/" * 3000, "x" * 300, ",", "=", "speed", "speed=", "speed=nan", "speed=1e400", "speed=1:0", "(", "`",
    "speed=1,speed=2", "normal(", "normal(mu=[1, [2]])", "garch(noise=[1])", "\n", "é", "saved.json",
]  # fmt: skip


def command_lines(name, command, typed):
    """The command with each of `typed` in place of each argument, and after each option."""
    sound = COMMANDS[name]
    for text in typed:
        yield from ([name, *sound[:i], text, *sound[i + 1 :]] for i in range(2))
        for option in command.params:
            # An address would be dialled.
            if option.param_type_name == "option" and not option.is_flag and option.name != "scheduler":
                beside = COMPANIONS.get(name, []) if option.name in ("reps", "draws", "alpha") else []
                yield [name, *sound, *beside, option.opts[-1], *[text] * option.nargs]
