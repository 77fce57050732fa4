"""The options that commands share, under the library's words for them."""

from __future__ import annotations

from typing import Any

import click

from likely.cli import values
from likely.cli.running import together

MODEL = (
    "link",
    "weights",
    "weighting",
    "reml",
    "priors",
    "start",
    "fixed",
    "bounds",
    "missing",
    "time",
    "series",
    "terms",
    "quadrature",
)
SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)

FAMILIES_HELP = """\b
Families:
  real line   normal, student_t, logistic, laplace, cauchy, skew_normal, skew_t, gumbel, gev
  positive    exponential, gamma, weibull, log_normal, log_logistic, inverse_gaussian,
              gompertz, generalized_gamma, burr, gpd, pareto, tweedie
  bounded     uniform, beta, von_mises
  counts      bernoulli, binomial(n=), beta_binomial(n=), poisson, negative_binomial,
              negative_binomial1, com_poisson, geometric
  quasi       quasi_poisson, quasi_binomial(n=)
  others      categorical, ordinal(link=), dirichlet, multivariate_normal
  series      arma(p, q), garch(p=, q=, noise=, asymmetric=, ar=), hidden_markov(F, G)
  made of F   shifted(F), truncated(F, lower=, upper=), zero_inflated(F), hurdle(F), mixture(F, G)
A parameter is free, or is given a number, a column, terms or an expression:
  normal(sigma=2)   binomial(n=trials)   normal(sigma=~ x + g)   normal(mu=a*exp(-b*x))"""


def listing(*names: str, parse: Any = values.items, **settings: Any) -> Any:
    """An option that may be repeated, or hold several values with commas between."""
    return click.option(*names, multiple=True, callback=values.callback(parse), **settings)


def family(default: str | None, help: str) -> Any:
    return click.option("-f", "--family", default=default, show_default=True, metavar="FAMILY", help=help)


parameters = together(
    listing("--link", parse=values.links, metavar="[PARAMETER=]LINK", help="Such as log, or sigma=identity."),
    listing(
        "--priors",
        "--prior",
        parse=values.priors,
        metavar="NAME=FAMILY",
        help="Such as 'slopes=normal(mu=0, sigma=2.5)', or jeffreys. The fit is then the posterior's mode.",
    ),
    listing(
        "--start",
        parse=values.named_numbers,
        metavar="NAME=NUMBER",
        help="Starting values, such as a=1,b=0.5. They name the free parameters of an expression.",
    ),
    listing("--fixed", parse=values.named_numbers, metavar="NAME=NUMBER", help="Hold parameters at numbers."),
    listing(
        "--terms",
        parse=values.terms,
        metavar="NAME=TERMS",
        help="For a free name of an expression, such as 'a=~ group + (1 | run)'.",
    ),
    click.option(
        "--quadrature",
        type=int,
        metavar="NODES",
        help="The least for each random effect; 1 is Laplace's method.",
    ),
    click.option("--reml/--ml", default=None, help="Whether a normal model's variances are by REML."),
    listing(
        "--bounds", parse=values.ranges, metavar="NAME=LOW:HIGH", help="Such as xi=-0.5:0.5, or slope=0:"
    ),
)

rows = together(
    click.option(
        "--weights", metavar="COLUMN", help="Whole numbers are frequencies, unless --weighting says."
    ),
    click.option(
        "--weighting",
        type=click.Choice(["frequency", "precision", "sampling"], case_sensitive=False),
        help="Whether weight 2 is two rows, half the variance, or two members of a population.",
    ),
    click.option(
        "--missing",
        type=click.Choice(["drop", "raise"]),
        help="Drop rows with missing values, with a warning (the default), or refuse them.",
    ),
)

models = together(
    listing("-f", "--family", "--families", metavar="FAMILY", help="One or more; by default normal."),
    click.option(
        "--model", "models", nargs=2, multiple=True, metavar="FORMULA FAMILY", help="One more model."
    ),
)

timing = together(
    click.option("--time", metavar="COLUMN", help="For a series: the column that puts the rows in order."),
    click.option("--series", metavar="COLUMN", help="Marks separate series, which share the parameters."),
)

criterion = click.option(
    "--criterion",
    type=click.Choice(["aicc", "aic", "bic", "qaicc"], case_sensitive=False),
    default="aicc",
    show_default=True,
    help="What the models are ranked by.",
)

c_hat = click.option("--c-hat", type=float, help="The overdispersion, for qaicc. By default it is estimated.")

level = click.option(
    "--level", type=SHARE, metavar="SHARE", default=0.95, show_default=True, help="Of the intervals."
)


side = click.option(
    "--side",
    type=click.Choice(["both", "lower", "upper"], case_sensitive=False),
    help="For one-sided bounds.",
)


def method(*choices: str, help: str) -> Any:
    return click.option("--method", type=click.Choice(choices, case_sensitive=False), help=help)


targets = together(
    listing(
        "--quantile",
        parse=values.numbers,
        metavar="Q",
        help="The value below which a share Q falls: 0.99 of annual maxima is the 100-year level.",
    ),
    listing("--survival", parse=values.numbers, metavar="T", help="The chance that the response exceeds T."),
    listing(
        "--at", parse=values.rows, metavar="COLUMN=VALUE", help="A new row, such as dose=2,sex=F. Repeatable."
    ),
)

effects = click.option(
    "--effects",
    type=click.Choice(["known", "average", "zero"], case_sensitive=False),
    help="In predictions: a group's own random effects where known (the default), their average, or 0.",
)

mean = click.option("--mean", is_flag=True, help="The expected response.")

seed = click.option(
    "--seed",
    "--rng",
    type=click.IntRange(0),
    metavar="SEED",
    default=0,
    show_default=True,
    help="For all that is random.",
)

scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on the Dask cluster with this scheduler."
)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of text.")

output = together(
    as_json,
    click.option("--report", metavar="FILE.html", help="Write a page with the conclusion, tables and plots."),
    click.option("--table", metavar="FILE.csv", help="Write the main table, whole and unrounded."),
)


def save(what: str) -> Any:
    return click.option(
        "--save", metavar="FILE.json", help=f"Save {what}, for `likely predict` or `lk.load`."
    )


file = together(
    click.option("--sep", metavar="CHAR", help="Between a file's cells, such as ';' or tab."),
    click.option("--decimal", type=click.Choice([".", ","]), help="A file's decimal mark."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or by number from 1."),
    click.option(
        "--header", type=click.IntRange(0), metavar="LINE", help="The line of column names; 0 for none."
    ),
    click.option(
        "--na", multiple=True, metavar="WORD", help="A word or code for a missing value. Repeatable."
    ),
    click.option(
        "--strip",
        multiple=True,
        metavar="SIGN",
        help="A currency sign or a unit to take off numbers. Repeatable.",
    ),
    click.option(
        "--where",
        multiple=True,
        metavar="CONDITION",
        help="""Keep only rows such as 'age >= 18' or 'sex == "F"'. Repeatable.""",
    ),
    click.option("--encoding", metavar="NAME", help="Of a text file that is not UTF-8, such as cp1252."),
)
