"""A test of equations among a fit's parameters, given as text."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from likely.errors import LikelyError, listed, unknown
from likely.estimation.result import Result
from likely.inference.competing_modes import with_competing_modes
from likely.inference.constrained import PenalisedConstraint, profile_at
from likely.inference.derived import Derived
from likely.inference.hypotheses import decorrelating, ratio_reference, wald
from likely.inference.methods import Method, checked_method
from likely.inference.profiles import in_coordinates, only_surface
from likely.inference.quantities import OfParameters
from likely.inference.references import verdict
from likely.inference.signed_roots import Theory
from likely.kernels import numerics
from likely.regression.symbols import evaluated
from likely.symbolic import Expr, as_expr, ops
from likely.syntax.tokens import Language, brief, tokenize

METHODS = ("calibrated", "chi2", "wald")
_LANGUAGE = Language("hypothesis", longest=10_000, deepest=200)
# Equations agree if what one repeats of the others is met to this share of a standard error.
_AGREEMENT = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class JointlyTested:
    """`kind` names the `statistic`: "F", "Wald" or "likelihood ratio". `reference` is its distribution."""

    result: Result
    hypotheses: tuple[str, ...]
    kind: str
    statistic: float
    df: int
    pvalue: float
    reference: str
    notes: tuple[str, ...] = ()


def joint_test(result: Result, hypotheses: Sequence[str], method: str | None) -> JointlyTested:
    result.require_maximum("tests")
    if method not in (None, *METHODS):
        raise unknown("test method", method, METHODS)
    if not hypotheses:
        raise LikelyError('Give one or more hypotheses, as in fit.test("a = b", "c = 0").')
    if result.logpost is not None:
        raise LikelyError("A fit with priors gives no tests.", "Use its `posterior`, or fit without priors.")
    with np.errstate(all="ignore"):
        stated = [equation for text in hypotheses for equation in _equations(result, text)]
        equations = _independent(result, stated)
        chosen = _method_for(result, stated, method)
        test = JointlyTested(result, tuple(hypotheses), "Wald", math.nan, len(equations), math.nan, "")
        if chosen.profiles:
            return _by_profile(test, equations, chosen)
        return _by_wald(test, result.large_sample if chosen == Method.WALD else result, equations)


def _equations(result: Result, text: str) -> list[Derived]:
    """The difference between the sides of each `=`."""
    sides = tokenize(text, _LANGUAGE, (*result.parameters.positions, *result.fixed)).split("=", "==")
    if len(sides) < 2 or not all(sides) or any(side.has("<", ">", "<=", ">=", "!=") for side in sides):
        raise LikelyError(
            f"Cannot read the hypothesis `{brief(text)}`: it needs an expression on each side of `=`.",
            'Write it as "a = b" or "c = 0". For one side, use the `side` of `confint`.',
        )
    expressions = [OfParameters.parsed(result, side.text).expression for side in sides]
    for first, second in itertools.permutations(expressions, 2):
        _require_inside(result, text, first, second)
    return [Derived(result, OfParameters(a - b), text) for a, b in itertools.pairwise(expressions)]


def _require_inside(result: Result, text: str, side: Expr, other: Expr) -> None:
    parameter = next((p for p in result.parameters.reported if p.response_scale is side), None)
    if parameter is None or other.symbols:
        return
    if not parameter.lower < (value := float(evaluated(other, {}))) < parameter.upper:
        place = "on the edge of" if value in (parameter.lower, parameter.upper) else "outside"
        raise LikelyError(
            f"The hypothesis `{brief(text)}` puts `{parameter.name}` {place} its range.",
            "To test an edge, fit the simpler model and use `lk.lrt`.",
        )


def _independent(result: Result, equations: list[Derived]) -> list[OfParameters]:
    """Combinations of the equations that have errors of 1 and repeat no others."""
    for equation in equations:
        if not np.isfinite(equation.value) or np.isnan(equation.se):
            raise LikelyError(
                f"The data do not determine `{brief(equation.name)}`, or the fit has no error for it. "
                f"{result.message}"
            )
    values = np.array([equation.value for equation in equations])
    spread = np.vstack(
        [equation.functional.changes(result.theta, result.cov_factor) for equation in equations]
    )
    mixing, errors = decorrelating(spread), np.linalg.norm(spread, axis=1)
    unmet = values - spread @ (mixing @ spread).T @ mixing @ values
    if (contrary := np.abs(unmet) > _AGREEMENT * (errors + np.abs(values))).any():
        names = dict.fromkeys(equation.name for equation, wrong in zip(equations, contrary) if wrong)
        cause = "cannot all hold" if len(names) > 1 else "can never hold"
        if result.sandwich is not None and len(names) > 1:
            cause += ", or are more than the clusters can judge"
        raise LikelyError(f"The hypothesis contradicts itself: {listed(names)} {cause}.")
    if not len(mixing):
        raise LikelyError(
            f"`{brief(equations[0].name)}` holds whatever the data, so there is nothing to test."
        )
    differences = [equation.functional.expression for equation in equations]  # type: ignore[attr-defined]
    return [OfParameters(as_expr(sum(map(ops.multiply, row.tolist(), differences)))) for row in mixing]


def _method_for(result: Result, equations: list[Derived], method: str | None) -> Method:
    if method == "wald":
        return Method.WALD
    if method == "chi2":
        return checked_method(result, "profile")
    methods = {equation.default_method for equation in equations}
    if {Method.SATTERTHWAITE, Method.T} <= methods:
        methods = {Method.FEW_GROUPS}
    best = next(m for m in (*_MOST_GENERAL_FIRST, *methods) if m in methods)
    return equations[0].quick_method if best.profiles and result.is_loaded else best


_MOST_GENERAL_FIRST = (Method.PROFILE, Method.FEW_GROUPS, Method.CORRECTED, Method.PROFILE_T, Method.T)


def _by_wald(test: JointlyTested, result: Result, equations: list[OfParameters]) -> JointlyTested:
    differences = np.array([equation.values(result.theta[None]).item() for equation in equations])
    found = wald(
        result, differences, lambda along: np.vstack([e.changes(result.theta, along) for e in equations])
    )
    reference = found.reference
    test = replace(test, statistic=found.statistic, pvalue=found.pvalue, reference=reference.words)
    if np.isinf(reference.residual_df):
        return test
    notes = ("There are too few clusters or rows for so many equations.",) * math.isnan(found.pvalue)
    return replace(test, kind="F", statistic=found.statistic / reference.multiple / test.df, notes=notes)


def _by_profile(test: JointlyTested, equations: list[OfParameters], method: Method) -> JointlyTested:
    result, at = test.result, np.zeros((1, test.df))
    if method == Method.SATTERTHWAITE:
        result, method = result.restricted, Method.PROFILE
    problem, surface = only_surface(result, "likelihood ratio tests")
    theory = Theory(*result.require_source("tests").solved, method)
    functions = [in_coordinates(problem, surface, equation) for equation in equations]
    constraint = with_competing_modes(PenalisedConstraint(surface, functions, 1), problem)
    with numerics(problem.likelihood.length, problem.parameters.size):
        found = profile_at(constraint, np.zeros(1, int), at)
    if not np.isfinite(found.value[0]):
        raise LikelyError(f"No values of the parameters were found that meet {listed(test.hypotheses)}.")
    statistic = max(2 * float(surface.value[0] - found.value[0]), 0.0)
    if method == Method.PROFILE_T:
        squares = theory.sums_of_squares(np.zeros(1, int), test.df)
        ratio = float(np.ravel(squares.f_statistic(statistic))[0])
        return replace(
            test, kind="F", statistic=ratio, pvalue=verdict(squares, statistic)[0], reference=squares.words
        )
    reference = ratio_reference(theory, constraint, at)
    pvalue = verdict(reference, statistic)[0]
    return replace(
        test, kind="likelihood ratio", statistic=statistic, pvalue=pvalue, reference=reference.words
    )
