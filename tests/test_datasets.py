import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from sklearn_condimp.datasets import (
    make_correlated_regression,
    make_mixed_cardinality,
    make_reading_skills,
)

MAKERS = [make_correlated_regression, make_mixed_cardinality, make_reading_skills]
# At this size a correlation has a standard error of at most 0.005.
N = 40_000


def test_the_default_is_the_block_design():
    X, y, coef = make_correlated_regression(N, coef=True, random_state=0)
    expected = np.eye(12)
    expected[:6, :6] = 0.9 + 0.1 * np.eye(6)
    assert_allclose(np.cov(X.T), expected, atol=0.035)
    assert_array_equal(coef, [10, 10, 7, 7, 0, 0] * 2)
    assert_allclose(np.std(y - X @ coef), 1, atol=0.02)


def test_custom_coefficients_correlation_and_noise():
    chain = 0.8 ** np.abs(np.subtract.outer(range(3), range(3)))
    X, y = make_correlated_regression(
        N, coefficients=[1, 0, -2], correlation=chain, noise=0, random_state=0
    )
    assert_allclose(np.corrcoef(X.T), chain, atol=0.025)
    assert_allclose(y, X[:, 0] - 2 * X[:, 2], atol=1e-12)


@pytest.mark.parametrize(("n_features", "n_correlated"), [(1, 1), (3, 2), (4, 2)])
def test_a_number_correlates_the_first_half(n_features, n_correlated):
    X, _ = make_correlated_regression(
        N, coefficients=np.ones(n_features), random_state=0
    )
    assert np.sum(X[:, 0] @ X / N > 0.5) == n_correlated


def test_shoe_size_is_only_a_proxy_for_age():
    X, y = make_reading_skills(N, random_state=0)
    assert np.corrcoef(X[:, 2], y)[0, 1] > 0.7
    assert_allclose(LinearRegression().fit(X, y).coef_, [6, 4, 0], atol=0.075)


@pytest.mark.parametrize("relevance", [0, 0.15, 0.5])
def test_only_the_binary_column_moves_the_class(relevance):
    X, y = make_mixed_cardinality(N, relevance=relevance, random_state=0)
    assert [len(np.unique(column)) for column in X.T] == [N, 2, 4, 10, 20]
    fit = LinearRegression().fit(X, y)
    assert_allclose(fit.coef_, [0, 2 * relevance, 0, 0, 0], atol=0.025)
    assert_allclose(y.mean(), 0.5, atol=0.0125)


@pytest.mark.parametrize("make", MAKERS)
def test_a_seed_fixes_the_data_in_either_form(make):
    X, y = make(30, random_state=0)
    frame, series = make(30, as_frame=True, random_state=0)
    assert X.dtype == np.float64
    assert_array_equal(frame, X)
    assert_array_equal(series, y)
    assert not np.array_equal(make(30, random_state=1)[0], X)


@pytest.mark.parametrize("make", MAKERS)
def test_no_rows_is_refused(make):
    with pytest.raises(ValueError, match="n_samples"):
        make(0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"coef": [1, 2]}, TypeError, "use coefficients="),
        ({"coefficients": []}, ValueError, "coefficients must"),
        ({"coefficients": [1, np.nan]}, ValueError, "coefficients must"),
        ({"correlation": np.nan}, ValueError, "between -1 and 1"),
        ({"correlation": -0.5}, ValueError, "positive definite"),
        ({"correlation": np.eye(3)}, ValueError, "12 by 12"),
        ({"correlation": np.tri(12)}, ValueError, "symmetric"),
        ({"noise": np.nan}, ValueError, "noise must"),
    ],
)
def test_a_bad_design_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        make_correlated_regression(**options)


@pytest.mark.parametrize("relevance", [-0.1, 0.6, np.nan])
def test_relevance_must_give_a_probability(relevance):
    with pytest.raises(ValueError, match="relevance must"):
        make_mixed_cardinality(relevance=relevance)
