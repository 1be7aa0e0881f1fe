import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_condimp.linear import relative_importance
from sklearn_condimp.linear import relative_importance_from_covariance as from_matrix

from .reference import R, load

METHODS = ["lmg", "pmvd", "first", "last", "standardized_beta", "partial_correlation"]
VALID = np.array([[1, 0.5, 0.6], [0.5, 1, 0.3], [0.6, 0.3, 1]])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("moments", ["cov", "corr"])
def test_a_matrix_gives_what_its_rows_give(method, moments):
    X, y = load("mtcars")
    table = X.copy()
    table.insert(2, "target", y)
    result = from_matrix(getattr(table, moments)(), "target", method=method)
    expected = relative_importance(X, y, method=method)
    assert list(result.feature_names) == list(X)
    assert_allclose(result.importances_mean, expected.importances_mean, atol=1e-10)
    assert result.r2 == pytest.approx(expected.r2)
    assert list(result.to_frame()) == ["importance"]


def test_groups_match_r():
    X, y = load("swiss")
    expected = R["swiss_grouped"]
    result = from_matrix(X.assign(y=y).cov(), "y", feature_groups=expected["groups"])
    shares = result.to_frame()["importance"][expected["features"]]
    assert_allclose(shares, expected["lmg"])


def test_positions_count_the_target_and_a_group_may_hold_every_dummy():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.eye(3)[rng.integers(3, size=50)], rng.normal(size=50)])
    y = X @ [0, 1, 2, 1] + rng.normal(size=50)
    result = from_matrix(np.cov(y, X.T), 0, feature_groups={"level": [1, 2, 3]})
    expected = relative_importance(X, y, feature_groups={"level": [0, 1, 2]})
    assert list(result.feature_names) == ["level", "x4"]
    assert_allclose(result.importances_mean, expected.importances_mean)


@pytest.mark.parametrize("triangle", [np.tril, np.triu])
def test_one_triangle_is_enough_and_stays_as_it_was(triangle):
    half = np.where(triangle(np.ones((3, 3))), VALID, np.nan)
    # The second feature's correlation with y is all by way of the first.
    shares = from_matrix(half, 2, method="pmvd").importances_mean
    assert_allclose(shares, [0.6**2, 0], atol=1e-12)
    assert np.isnan(half).sum() == 3


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (VALID[:2], {}, "must be square"),
        ([[1.0]], {}, "must be square"),
        (np.tril(VALID), {}, "not symmetric"),
        (VALID - np.eye(3), {}, "not positive"),
        (np.where(VALID == 0.5, np.nan, VALID), {}, "every pair"),
        ([[1, 0.9, 0.9], [0.9, 1, 0], [0.9, 0, 1]], {}, "negative eigenvalue"),
        (
            [[1, 1, 0.5], [1, 1, 0.5], [0.5, 0.5, 1]],
            {},
            "collinear columns: 'x0', 'x1'",
        ),
        (pd.DataFrame(VALID, list("cab"), list("abc")), {}, "another order"),
        (pd.DataFrame(VALID, [2, 0, 1], [2, 0, 1]), {}, "ambiguous"),
        (VALID, {"target": "y"}, "target names the unknown"),
        (VALID, {"feature_groups": {"both": [1, 2]}}, "target 'x2' in a group"),
        (VALID, {"method": "elastic_net"}, "a matrix lacks"),
        (VALID, {"method": "other"}, "must be one of"),
        (np.eye(26), {}, "at most 24"),
    ],
)
def test_refusals(matrix, options, message):
    with pytest.raises(ValueError, match=message):
        from_matrix(matrix, **{"target": 2} | options)


def test_text_is_refused():
    with pytest.raises(TypeError, match="must hold numbers"):
        from_matrix([[1, ".5**"], [".5**", 1]], 0)
