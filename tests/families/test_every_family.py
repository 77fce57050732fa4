"""The checks that every row of the table goes through."""

import functools
import itertools

import numpy as np
import pytest
from families.table import ROWS
from mpmath import mp

from likely.families import Family
from likely.families.links import LINKS
from likely.families.sample import Sample
from likely.kernels import Kernel, evaluate
from likely.symbolic import derivatives, symbol

every_family = pytest.mark.parametrize("row", ROWS, ids=lambda row: repr(row.family))
EXACT_LINKS = {
    "identity": (lambda x: x, lambda eta: eta),
    "log": (mp.log, mp.exp),
    "logit": (lambda p: mp.log(p / (1 - p)), lambda eta: 1 / (1 + mp.exp(-eta))),
    "asinh": (mp.asinh, mp.sinh),
    "atanh": (mp.atanh, mp.tanh),
    "log_above_2": (lambda nu: mp.log(nu - 2), lambda eta: 2 + mp.exp(eta)),
    "logit_1_to_2": (lambda p: mp.log((p - 1) / (2 - p)), lambda eta: 1 + 1 / (1 + mp.exp(-eta))),
}


def named(row, values):
    return {p.name: float(value) for p, value in zip(row.family.parameters, values, strict=True)}


def ordinary(row):
    return row.family.given(**named(row, row.ordinary))


def on_link_scale(family, method):
    """The value, gradient and Hessian, and for each the parameters that it is differentiated by."""
    params = {p.name: LINKS[p.link].inverse(symbol(p.name)) for p in family.parameters}
    value = family.anywhere(method, symbol("y"), params)
    free = [p.name for p in family.parameters if not p.required]
    gradient, hessian = derivatives(value, free)
    pairs = list(itertools.combinations_with_replacement(range(len(free)), 2))
    orders = [(), *((i,) for i in range(len(free))), *pairs]
    return [value, *gradient, *(hessian.get(pair, 0 * value) for pair in pairs)], orders


def link_values(row, values):
    return {p.name: np.float64(LINKS[p.link].forward(v)) for p, v in zip(row.family.parameters, values)}


def differences(function, point, order):
    """A central difference, with a step far below double precision."""
    if not order:
        return function(*point)
    step = mp.mpf(10) ** -20
    up, down = ([x + sign * step * (i == order[0]) for i, x in enumerate(point)] for sign in (1, -1))
    return (differences(function, up, order[1:]) - differences(function, down, order[1:])) / (2 * step)


def exact(row, method, y):
    @functools.cache
    def function(*etas):
        params = [EXACT_LINKS[p.link][1](eta) for p, eta in zip(row.family.parameters, etas)]
        if method == "log_density":
            return mp.log(row.density(y, *params))
        cdf = row.cdf(y, *params) if row.cdf else mp.fsum(row.density(k, *params) for k in range(int(y) + 1))
        return mp.log(cdf if method == "log_cdf" else 1 - cdf)

    return function


@every_family
@pytest.mark.parametrize("method", ["log_density", "log_cdf", "log_sf"])
def test_values_and_link_scale_derivatives(row, method):
    family = row.family
    outputs, orders = on_link_scale(family, method)
    if method != "log_density" and not (row.cdf or family.support.discrete):
        return check_against_own_differences(row, outputs, orders)
    for values, ys in [(row.ordinary, ordinary(row).ppf([0.03, 0.6, 0.995])), *row.extreme]:
        inputs = link_values(row, values)
        for y in ys:
            if method != "log_density" and y >= family.ends(**named(row, values))[1]:
                continue
            got = [float(evaluate(output, inputs | {"y": y})) for output in outputs]
            with mp.workdps(110 if values is row.ordinary else 400):
                point = [EXACT_LINKS[p.link][0](mp.mpf(v)) for p, v in zip(family.parameters, values)]
                function = exact(row, method, mp.mpf(float(y)))
                wanted = [float(differences(function, point, order)) for order in orders]
            for order, a, b in zip(orders, got, wanted):
                # Where the slope by a parameter vanishes in a limit, it keeps its relative accuracy.
                vanishing = any(values[i] in (1e18, 1e-18) and abs(wanted[1 + i]) < 1e-9 for i in order)
                floor = 1e-30 if vanishing or not order else 1e-12 * max(map(abs, wanted[1:]))
                assert a == pytest.approx(b, rel=1e-8 if order else 1e-10, abs=floor), (values, y, order)


def check_against_own_differences(row, outputs, orders):
    """For tails with no closed form, whose values are checked against quadrature below."""
    inputs = link_values(row, row.ordinary) | {"y": ordinary(row).ppf([1e-9, 0.03, 0.6, 0.995])}
    for output, order in zip(outputs[1:], orders[1:]):
        name, parent = row.family.parameters[order[-1]].name, outputs[orders.index(order[:-1])]
        up, down = (evaluate(parent, inputs | {name: inputs[name] + h}) for h in (1e-6, -1e-6))
        np.testing.assert_allclose(evaluate(output, inputs)[1:], (up - down)[1:] / 2e-6, rtol=1e-6, atol=1e-8)


@every_family
def test_tails_agree_with_quadrature_of_the_density(row):
    family, d = row.family, ordinary(row)
    if family.support.discrete or family.support.atom:
        y = np.arange(float(d.isf(1e-13)) + 1) if family.support.discrete else np.zeros(1)
        return np.testing.assert_allclose(d.cdf(y), np.cumsum(d.pdf(y)), rtol=1e-12)
    for low, high in itertools.pairwise(d.ppf([1e-6, 1e-4, 1e-2, 0.5, 0.9])):
        mass = mp.quad(lambda y: row.density(y, *row.ordinary), mp.linspace(low, high, 5))
        assert d.cdf(high) - d.cdf(low) == pytest.approx(float(mass), rel=1e-8)


@every_family
def test_compiled_kernels_match_numpy(row):
    odd = [0.0, 5e-324, 1e-310, 1.0, -1.0, np.inf, -np.inf, np.nan]
    y = np.r_[ordinary(row).ppf(np.linspace(0.001, 0.999, 40)), odd][None]
    kernel = Kernel(on_link_scale(row.family, "log_density")[0], [])
    inputs = link_values(row, row.ordinary) | {"y": y}
    with np.errstate(all="ignore"):
        plain, compiled = (kernel(inputs, y.shape, compiled)[0] for compiled in (False, True))
    np.testing.assert_allclose(compiled, plain, rtol=1e-10, atol=1e-12)


@every_family
def test_quantiles_invert_the_tails(row):
    q = np.array([1e-7, 0.01, 0.3, 0.5, 0.8, 0.9999])
    d = ordinary(row)
    low, high = d.ppf(q), d.isf(q)
    if row.family.support.discrete:
        assert np.all((d.cdf(low) >= q * (1 - 1e-12)) & (d.cdf(low - 1) < q))
        assert np.all((d.sf(high) <= q * (1 + 1e-12)) & (d.sf(high - 1) > q))
        np.testing.assert_array_equal(d.ppf(d.cdf(low)), low)
    else:
        np.testing.assert_allclose(d.cdf(low)[low != 0], q[low != 0], rtol=1e-7)
        np.testing.assert_allclose(d.sf(high)[high != 0], q[high != 0], rtol=1e-7)
    assert tuple(d.ppf([0, 1])) == tuple(map(float, row.family.ends(**d.params)))
    assert np.isnan(d.ppf(np.nan)) and np.ndim(d.median()) == 0


@every_family
def test_closed_form_moments_match_the_general_route(row):
    d = ordinary(row)
    general = [Family.expectation(d, **d.params), Family.variance(d, **d.params)]
    if d.name == "Cauchy":
        assert not np.isfinite([*general, d.mean(), d.var()]).any()
    else:
        np.testing.assert_allclose([d.mean(), d.var()], general, rtol=1e-8)


@every_family
def test_scipy_twin(row):
    d = ordinary(row)
    if d.name in ("SkewT", "COMPoisson", "Tweedie", "Truncated(Poisson)"):
        with pytest.raises(ValueError, match="SciPy has no"):
            d.to_scipy()
        return
    twin, q = d.to_scipy(), [0.1, 0.55, 0.9]
    np.testing.assert_allclose(d.ppf(q), twin.ppf(q), rtol=1e-7)
    if d.name != "VonMises":
        np.testing.assert_allclose([d.mean(), d.std()], [twin.mean(), twin.std()], rtol=1e-8)


@every_family
def test_draws_follow_the_cdf(row):
    d = ordinary(row)
    draws, marks = d.rvs(20_000, rng=1), d.ppf(np.linspace(0.05, 0.95, 10))
    np.testing.assert_allclose((draws[:, None] <= marks).mean(axis=0), d.cdf(marks), atol=0.012)


@every_family
def test_starts_are_feasible(row):
    family, d = row.family, ordinary(row)
    drawn = d.rvs((3, 25), rng=2).astype(float)
    constant = np.array([[d.ppf(0.7)] * 4, [d.ppf(1e-3)] * 4])
    required = {p.name for p in family.parameters if p.required}
    for values, fixed in itertools.product((drawn, constant, constant[:, :1]), [None, *d.params]):
        known = {name: value for name, value in d.params.items() if name in required or name == fixed}
        for weights in (None, np.ones_like(values)):
            for start in family.starts(Sample(values, weights), known):
                params = {**start.values, **known}
                assert all(np.all(p.admits(params[p.name])) for p in family.parameters), (known, start)
                assert np.isfinite(family.at("log_density", values, params)).all(), (known, start)
