"""The `likely` command. The library is imported only once a command runs, so that help comes at once."""

import click

from likely import __version__
from likely.cli.choosing import compare, rank, subsets
from likely.cli.fitting import fit
from likely.cli.predicting import predict
from likely.cli.running import Commands
from likely.cli.studying import study
from likely.cli.tabling import table


@click.group(
    "likely",
    Commands,
    commands=[fit, rank, compare, subsets, table, predict, study],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  likely rank example:portpirie sea_level
  likely fit example:portpirie sea_level --family gev --quantile 0.99
  likely fit example:leukemia 'surv(weeks, relapsed) ~ treatment' --family weibull
  likely compare example:cars 'dist ~ speed' 'dist ~ poly(speed, 2)'

`likely COMMAND --help` lists a command's options, with more examples.

The exit code is 0 with a usable result, 1 if the likelihood has no maximum (unbounded or failed), and 2 for
bad input.""",
)
@click.version_option(__version__, message="likely %(version)s")
def main() -> None:
    """Fit, test and rank statistical models by likelihood.

    Data is a CSV, TSV, Excel or Parquet file, - for standard input, or example:NAME, where NAME is
    articles, cars, channing, faithful, grouse, herds, huron, leukemia, oats, portpirie, precip,
    sleepstudy, sp500, swiss or warpbreaks.
    """
