"""How a model reads in words, and as Python."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np

from likely.display.numbers import exact, percent
from likely.errors import LikelyError, listed
from likely.estimation.result import Result
from likely.families import FAMILIES, Family, Ordinal
from likely.formula.plan import make_plan
from likely.inference.references import Confidence
from likely.models.abilities import GroupEffects, LevelEffects
from likely.models.regression_model import RegressionModel
from likely.regression.specification import MAIN
from likely.symbolic.tracing import Traced

INTERVALS = {
    "calibrated": "calibrated",
    "exact": "exact",
    "t": "t",
    "profile_t": "profile t",
    "corrected": "corrected profile",
    "satterthwaite": "t or profile",
    "few_groups": "profile t",
    "profile": "profile",
    "wald": "Wald",
    "bca": "BCa",
    "percentile": "percentile",
    "averaged": "averaged",
}


def interval_header(confidence: Confidence, method: str, plural: bool = False) -> str:
    noun = "interval" if confidence.side == "both" else f"{confidence.side} bound"
    return f"{percent(confidence.level)} {INTERVALS[method]} {noun}" + "s" * plural


class _Named:
    """Stands for a function or a long array in a family's `repr`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


def family_text(family: object) -> str:
    """A family, or a prior, as it was written."""
    if not isinstance(family, Family):
        from likely.families.foreign import as_distribution

        try:
            family = as_distribution(family, "The prior")
        except LikelyError:  # in a loaded fit, the stand-in for a prior that could not be saved
            return repr(family)
    if family.response in ("number", "binary"):
        stand_ins = {
            name: _Named(f"{name}_function" if isinstance(given, Traced) else f"{name}_values")
            for name, given in family.params.items()
            if isinstance(given, Traced) or np.ndim(given)
        }
        family = family.given(**stand_ins) if stand_ins else family
    return re.sub(r"(=-?\d+)\.0(?=[,)])", r"\1", repr(family))


def family_name(model: RegressionModel) -> str:
    return family_text(model.family).removesuffix("()")


def formula_text(model: RegressionModel) -> str:
    request = model.design_spec.request
    return request.formula or ", ".join(request.sample)


def response_name(model: RegressionModel) -> str:
    """For an axis: of `surv(time, event)`, the time."""
    outcome = make_plan(model.design_spec.request).outcome
    if outcome.form == "interval":
        columns = set(outcome.columns)  # just one where the ends are worked out from a rounded value
        return columns.pop() if len(columns) == 1 else " to ".join(part.name for part in outcome.parts)
    return outcome.parts[0].name if outcome.form == "surv" else outcome.name


def group_text(level: object) -> str:
    return ":".join(map(str, level)) if isinstance(level, tuple) else str(level)


def model_title(result: Result) -> str:
    model = result.model
    if isinstance(model, RegressionModel):
        return f"{family_name(model)} fit of {formula_text(model)}"
    return f"Maximum of {'a function' if model.name in ('', '<lambda>') else model.name}"


def priors_text(priors: object) -> str:
    if not isinstance(priors, Mapping):
        return "Jeffreys" if str(priors).lower() == "jeffreys" else str(priors)
    return some([f"{name} ~ {family_text(prior)}" for name, prior in priors.items()], "; ")


def some(parts: list[str], joint: str = ", ", most: int = 12) -> str:
    return joint.join(parts[:most]) + (f" and {len(parts) - most:,} more" if len(parts) > most else "")


def model_facts(model: RegressionModel, weighted: bool = False) -> list[tuple[str, str]]:
    specification = model.specification
    links = [
        f"{predictor.link.name} for {predictor.name}"
        for predictor in model.predictors
        if predictor.design is not None
    ]
    if model.family.response == "category":
        links = [f"log odds against {model.family.levels[0]}"] * bool(links)  # type: ignore[attr-defined]
    elif isinstance(model.family, Ordinal):
        links = [f"{model.family.link} P(Y <= j) = cut[j] - terms"]
    groups = model.group_counts if isinstance(model, LevelEffects) else {}
    facts = {
        "Links" if len(links) > 1 else "Link": some(links),
        "Groups" if isinstance(model, GroupEffects) else "Absorbed": some(
            [f"{count:,} of {name}" for name, count in groups.items()]
        ),
        "Terms": some([f"{name} {terms.strip()}" for name, terms in specification.name_terms.items()], "; "),
        "Time": specification.time or "",
        "Series": specification.series or "",
        "Weights": weights_text(model, weighted),
        "Bounds": some(
            [f"{exact(a)} <= {name} <= {exact(b)}" for name, (a, b) in specification.bounds.items()]
        ),
    }
    return [(label, text) for label, text in facts.items() if text]


def weights_text(model: RegressionModel, weighted: bool = False) -> str:
    """Weights that came as an array have no name, so only the caller knows of them."""
    name, weighting = model.design_spec.request.weights, model.specification.weighting
    if not (name or weighting or weighted):
        return ""
    kind = {
        "frequency": "frequencies",
        None: 'frequencies (`weighting` may also be "precision" or "sampling")',
    }
    return f"{name}, as " * bool(name) + kind.get(weighting, f"{weighting} weights")


def counts_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())


def status_doubts(counts: Mapping[str, int], noun: str, consequence: str) -> list[str]:
    irregular = {status: count for status, count in counts.items() if status != "converged" and count}
    if not irregular:
        return []
    total = sum(counts.values())
    return [
        f"{sum(irregular.values()):,} of {total:,} {noun} have no regular maximum "
        f"({counts_text(irregular)}). {consequence}"
    ]


def left_out(reasons: Mapping[str, str], most: int = 8) -> list[str]:
    """One sentence for each reason, naming the models that share it."""
    sharing: dict[str, list[Any]] = {}
    for name, reason in reasons.items():
        sharing.setdefault(reason, []).append(name)
    sentences = [f"Left out {listed(names)}: {reason}" for reason, names in list(sharing.items())[:most]]
    return sentences + ["`left_out` has the reasons for others."] * (len(sharing) > most)


def distinct_names(names: Iterable[str], taken: Container[str], mark: str) -> list[str]:
    """A user's name may be `k` or `value`, as a column of the frame is."""
    return [f"{name} ({mark})" if name in taken else name for name in names]


def are_numbers(values: np.ndarray) -> bool:
    return values.dtype.kind in "iuf" or (
        values.dtype == object and all(type(v) in (int, float) for v in values)
    )


def cell_text(value: object) -> str:
    """A value of the user's table."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def fit_doubts(result: Result) -> list[str]:
    """What a result that rests on this fit should say of it."""
    return [] if result.status == "converged" else [f"The fit's status is {result.status}. {result.message}"]


def family_code(family: Any) -> str:
    """Built-in families get the prefix `lk.`; a user's own goes by its name."""
    pattern = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.])(\w+)(?=\()|(?<==)-?inf\b"""

    built_in = {kind.__name__ for kind in FAMILIES.values()}

    def qualified(found: re.Match[str]) -> str:
        if found[0].lstrip("-") == "inf":
            return f'float("{found[0]}")'
        return f"lk.{found[0]}" if found[1] in built_in else found[0]

    return re.sub(pattern, qualified, family_text(family))


def fit_options(model: RegressionModel) -> list[str]:
    """The keyword arguments of `fit` that made this model."""
    specification, options = model.specification, []
    if links := dict(specification.links):
        options.append(f"link={links.get(MAIN, links)!r}")
    if model.design_spec.request.weights:
        options.append(f"weights={model.design_spec.request.weights!r}")
    options += [f"{option}={column!r}" for option, column in specification.timing.items()]
    options += [
        f"{name}={given!r}" for name in ("weighting", "quadrature") if (given := getattr(specification, name))
    ]
    if specification.reml or (specification.reml is False and isinstance(model, GroupEffects)):
        options.append(f"reml={specification.reml}")
    if specification.name_terms:
        options.append(f"terms={dict(specification.name_terms)!r}")
    if isinstance(priors := specification.priors, Mapping) and priors:
        entries = ", ".join(f"{name!r}: {family_code(prior)}" for name, prior in priors.items())
        options.append(f"priors={{{entries}}}")
    elif priors:
        options.append(f"priors={priors!r}")
    bounds = {
        name: tuple(end if np.isfinite(end) else None for end in ends)
        for name, ends in specification.bounds.items()
    }
    stated = {"start": specification.start, "fixed": specification.fixed, "bounds": bounds}
    return options + [f"{option}={dict(values)!r}" for option, values in stated.items() if values]


def call_text(function: str, arguments: list[str]) -> str:
    if len(line := f"{function}({', '.join(arguments)})") <= 80 and "\n" not in line:
        return line
    indented = "".join(f"{argument},\n" for argument in arguments).replace("\n", "\n    ").rstrip(" ")
    return f"{function}(\n    {indented})"


def fit_call(result: Result) -> str:
    """Python that makes the fit again from `data`."""
    model = result.model
    if not isinstance(model, RegressionModel):
        return "lk.maximize(loglik, start, **options)"
    formula, rows = model.design_spec.formula, result.rows
    arguments = ["data", *([repr(formula)] if formula else []), f"family={family_code(model.family)}"]
    if rows and rows.given_weights is not None and not model.design_spec.request.weights:
        arguments.append("weights=weights")
    call = call_text("lk.fit", arguments + fit_options(model))
    if result.robustness is None:
        return call
    ways = [repr(name) if name else "cluster" for name in result.robustness.clusters]
    cluster = [f"[{', '.join(ways)}]"] if len(ways) > 1 else ways
    return f"{call}.robust({', '.join([*cluster, f'kind={result.robustness.kind!r}'])})"
