import numpy as np
import pytest

from likely.kernels import gram, predictor, project

# (sets, members, columns, rows): every route through `gram`, with ragged tiles and ragged vectors.
SHAPES = [
    (1, 1, 5, 100),
    (1, 1, 21, 4096),
    (1, 1, 11, 1027),
    (1, 1, 1, 60_001),
    (1, 3, 12, 513),
    (1, 100, 7, 500),
    (500, 500, 3, 61),
    (900, 900, 5, 8),
    (900, 900, 5, 7),
    (2, 2, 67, 300),
    (1, 2, 260, 41),
    (1, 2, 0, 9),
    (1, 2, 3, 0),
]


def design(rng, sets, columns, rows):
    """A read-only slice, with NaN on both sides to show any stray read."""
    whole = np.full((sets, columns + 2, rows + 11), np.nan)
    X = whole[:, 1:-1, 3 : 3 + rows]
    X[...] = rng.normal(size=X.shape)
    X.flags.writeable = False
    return X


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("sets", "members", "columns", "rows"), SHAPES)
def test_against_einsum(sets, members, columns, rows, compiled):
    rng = np.random.default_rng(0)
    X, w = design(rng, sets, columns, rows), design(rng, 1, members, rows)[0]
    coefficients = rng.normal(size=(members, columns))

    def check(result, formula, *operands):
        expected = np.einsum(formula, *operands)
        assert result.shape == expected.shape
        np.testing.assert_allclose(result, expected, rtol=1e-12, atol=1e-11)

    check(predictor(X, coefficients, compiled), "mcr,mc->mr", X, coefficients)
    check(project(X, w, compiled), "mcr,mr->mc", X, w)
    for Z in (X, design(rng, sets, columns + 3, rows), design(rng, members, 2, rows)):
        check(gram(X, None, Z, compiled), "mir,mjr->mij", X, Z)
        for weights in (w, np.abs(w), -np.abs(w)):
            check(gram(X, weights, Z, compiled), "mir,mr,mjr->mij", X, weights, Z)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("members", "columns"), [(3, 9), (3, 70), (40, 9)])
def test_a_bad_weight_spoils_only_its_own_member(members, columns, compiled):
    rng = np.random.default_rng(1)
    X, w = design(rng, 1, columns, 301), rng.normal(size=(members, 301))
    w[1, -3] = np.nan
    result = gram(X, w, X, compiled)
    assert np.isnan(result[1]).all()
    assert np.isfinite(np.delete(result, 1, axis=0)).all()


def test_weights_may_be_one_number_spread_over_the_rows():
    X = design(np.random.default_rng(2), 1, 9, 1000)
    result = gram(X, np.broadcast_to(-2.0, (1, 1000)), X, compiled=True)
    np.testing.assert_allclose(result[0], -2 * X[0] @ X[0].T, atol=1e-11)


def test_mismatched_rows_never_reach_machine_code():
    X = np.ones((1, 9, 1000))
    with pytest.raises(ValueError, match="shapes"):
        gram(X, np.ones((1, 999)), X, compiled=True)
