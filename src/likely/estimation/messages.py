"""Each status in words: which parameters are concerned, and what to do."""

from __future__ import annotations

import numpy as np

from likely.errors import listed
from likely.estimation.solutions import ParameterStatus, Status
from likely.models.protocols import Model
from likely.regression.parameters import Reported

SPIKES_IGNORED = (
    "From some starts the likelihood rose towards a spike, where the density collapses onto a few values. "
    "Those do not count: this is the best maximum away from them."
)


def explain(status: Status, model: Model, estimates: np.ndarray, parameter_status: np.ndarray) -> str:
    if status == Status.converged and not parameter_status.any():
        return "A regular maximum was found."

    def concerned(*kinds: ParameterStatus) -> list[tuple[Reported, float]]:
        return [
            (p, value)
            for p, value, kind in zip(model.parameters.reported, estimates, parameter_status)
            if kind in kinds
        ]

    if status == Status.unbounded:
        return _unbounded(model, concerned(ParameterStatus.NO_MAXIMUM))
    if status == Status.failed:
        return _failed(model, concerned(ParameterStatus.NO_MAXIMUM))
    sentences = ["A regular maximum was found."] if status == Status.converged else []
    running = concerned(ParameterStatus.RUNS_UP, ParameterStatus.RUNS_DOWN)
    undetermined = [p.name for p, value in concerned(ParameterStatus.LOOSE) if np.isnan(value)]
    if status == Status.separated:
        sentences.append(
            _separated([(p, value) for p, value in running if p.column is not None], undetermined)
        )
    others = [(p, value) for p, value in running if p.column is None]
    if status != Status.converged and (
        singular := model.singularity(dict(zip(model.parameters.names, estimates)))
    ):
        sentences.append(singular)
        others = [(p, value) for p, value in others if p.name not in model.ties]
    if others:
        sentences.append(_in_a_limit(model, others))
    if status == Status.boundary and (
        joint := model.joint_bound_reached(dict(zip(model.parameters.names, estimates)))
    ):
        sentences.append(joint)
    sentences += _on_bounds(concerned(ParameterStatus.BOUND))
    open_names = [p.name for p, _ in concerned(ParameterStatus.LOOSE) if p.name not in undetermined]
    on_edge = [p.name for p, _ in concerned(ParameterStatus.ON_EDGE)]
    if not model.guarded:  # the edge is an end of the support that a limit has made
        open_names, on_edge = open_names + on_edge, []
    if aliased := [p.name for p, _ in concerned(ParameterStatus.ALIASED)]:
        plural = len(aliased) > 1
        sentences.append(
            f"The column{'s' * plural} of {listed(aliased)} {'are' if plural else 'is'} constant or "
            "determined by other columns, and so left out of "
            f"`k`{f'; this leaves {listed(open_names)} without a separate meaning' * bool(open_names)}. "
            "Remove the redundant terms."
        )
    elif open_names and status == Status.unidentified:
        sentences.append(model.why_flat(open_names))
    elif open_names:
        sentences.append(
            f"In that limit {listed(open_names)} {'have' if len(open_names) > 1 else 'has'} no "
            "standard error."
        )
    if on_edge:
        sentences.append(
            f"At the maximum, {listed(p.name for p in model.guarded)} reaches the end of its range in some "
            f"row, so there is no standard error for {listed(on_edge)}. Profile intervals still hold, and a "
            "link that keeps every row in range would avoid the edge."
        )
    if zeroed := [p.name for p, _ in concerned(ParameterStatus.ZEROED)]:
        sentences.append(
            f"The Laplace prior holds {listed(zeroed)} exactly at its centre, with no standard error."
        )
    return " ".join(sentences) or "The maximum lies in a limit. Use profile intervals, or a simpler model."


def _values(found: list[tuple[Reported, float]], joint: str) -> str:
    parts = [f"`{p.name}` {joint} {value:.6g}" for p, value in found[:8]]
    return ", ".join(parts) + (f" and {len(found) - 8} more" if len(found) > 8 else "")


def _separated(coefficients: list[tuple[Reported, float]], undetermined: list[str]) -> str:
    slopes = any(p.is_slope for p, _ in coefficients) or not coefficients
    key = "slopes" if slopes else coefficients[0][0].name
    rising = _values(coefficients, "goes to") if coefficients else "some coefficients grow"
    open_ = f" The data do not determine {listed(undetermined)}, not even in sign." if undetermined else ""
    return (
        f"The likelihood keeps rising as {rising}: some rows can be fitted perfectly, as when a level has "
        "only "
        f"one outcome or no events.{open_} Profile intervals still give any finite end. For finite estimates "
        f"give a prior, such as priors={{{key!r}: lk.Normal(mu=0, sigma=2.5)}}, or merge or drop terms."
    )


def _in_a_limit(model: Model, running: list[tuple[Reported, float]]) -> str:
    limits = model.limits
    named = [
        limit for p, value in running for limit in limits if (limit.parameter, limit.value) == (p.name, value)
    ]
    becomes = f", where the model becomes {named[0].becomes}" if named else ""
    advice = "Fit that simpler model, or use" if named else "Use"
    return (
        f"The maximum is in the limit as {_values(running, 'goes to')}{becomes}; there is no standard error "
        f"there. {advice} the profile interval, which still holds."
    )


def _on_bounds(found: list[tuple[Reported, float]]) -> list[str]:
    if len(found) < 2 or any(p.edge for p, _ in found):
        return [_on_a_bound(p, value) for p, value in found[:8]]
    return [
        f"Some parameters lie on their bounds: {_values(found, '=')}. They have no standard error, and the "
        "others take them as fixed. Use profile intervals, or widen a bound if you set it."
    ]


def _on_a_bound(parameter: Reported, value: float) -> str:
    if parameter.edge:
        return (
            f"`{parameter.name}` is an end of the support and lies on its bound, {value:.6g}, so it has no "
            "standard error. Use its profile interval."
        )
    return (
        f"`{parameter.name}` lies on its bound, {value:.6g}, so it has no standard error and the others "
        "take it as fixed. Use profile intervals, or widen the bound if you set it."
    )


def _unbounded(model: Model, last: list[tuple[Reported, float]]) -> str:
    scalars = [(p, value) for p, value in last if p.column is None] or last
    return (
        f"The likelihood has no regular maximum and runs to infinity, last seen at {_values(scalars, '=')}. "
        f"{model.why_unbounded}"
    )


def _failed(model: Model, last: list[tuple[Reported, float]]) -> str:
    cause = ""
    if model.guarded:
        cause = (
            f" It may lie where {listed(p.name for p in model.guarded)} leaves its range in some row; a "
            "link that keeps it in range would help."
        )
    return (
        f"No maximum could be verified; the search stopped at {_values(last, '=')}.{cause} Try other values "
        "in `start`, add `bounds`, or simplify the model."
    )
