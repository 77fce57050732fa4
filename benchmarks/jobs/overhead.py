"""What every fit pays whatever its size, and what the first one pays for compiling."""

from dataclasses import replace

from harness import Entrant, Race, job, loglik
from jobs.fits import logistic_race, logistic_table

import likely as lk


def small_race(family, peers_family, printed=False):
    import glmm

    df, _, formula = logistic_table(300, 6)
    peer = {
        "glmm": Entrant(lambda: glmm.fit(df, formula, peers_family), loglik if family != "normal" else None)
    }
    if printed:
        return Race(Entrant(lambda: str(lk.fit(df, formula, family))), peer)
    return Race(Entrant(lambda: lk.fit(df, formula, family), loglik), peer)


@job("logistic, 300 x 6", 0.5)
def logistic():
    return small_race("bernoulli", "binomial")


@job("linear, 300 x 6", 0.5)
def linear():
    return small_race("normal", "gaussian")


@job("logistic, 300 x 6, with our printed summary", 0.3)
def logistic_printed():
    return small_race("bernoulli", "binomial", printed=True)


@job("linear, 300 x 6, with our printed summary", 0.3)
def linear_printed():
    return small_race("normal", "gaussian", printed=True)


@job("logistic, 1,000,000 x 20: our first call, and the peer's later ones", 1.5)
def first_call():
    race = logistic_race(1_000_000, 20)
    return replace(race, ours=replace(race.ours, once=True))
