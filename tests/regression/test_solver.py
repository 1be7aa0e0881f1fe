"""The regression against its definition as one matrix."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_condimp._core.records import SparseTerms
from sklearn_condimp._data.dataset import Partition
from sklearn_condimp._regression.solver import Regression, Rows

N_ROWS = 60


def problem(seed, is_weighted, n_levels):
    """A regression, and its terms as one matrix with their penalties and weights."""
    rng = np.random.default_rng(seed)
    linear, dense = rng.normal(size=(N_ROWS, 3)), rng.normal(size=(N_ROWS, 3))
    codes = rng.random((2, N_ROWS, 3)).argsort()[..., :2].astype(np.uint16)
    values = rng.normal(size=codes.shape).astype(np.float32)
    bases = np.zeros((2, N_ROWS, 3))
    np.put_along_axis(bases, codes, values, axis=2)
    first, second = map(SparseTerms, codes, values, [3, 3])
    weights = rng.integers(4, size=N_ROWS) if is_weighted else np.ones(N_ROWS)
    levels = np.arange(N_ROWS) % n_levels
    factors = (Partition(levels),) if n_levels > 1 else ()
    rows = Rows(1.0 * weights if is_weighted else None, factors)
    fit = Regression.linear([linear], N_ROWS, rows).with_bases(first, dense.copy())
    terms = np.c_[np.eye(n_levels)[levels], linear, bases[0], dense, bases[1]]
    is_basis = np.arange(terms.shape[1]) >= n_levels + 3
    return fit.with_bases(second), terms, is_basis, weights


def residual_maker(terms, penalties, weights):
    weighted = terms.T * weights
    return np.eye(N_ROWS) - terms @ np.linalg.solve(
        weighted @ terms + np.diag(penalties), weighted
    )


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 999), st.booleans(), st.integers(1, 4), st.floats(0.1, 100))
def test_residuals_are_those_of_the_matrix(seed, is_weighted, n_levels, alpha):
    fit, terms, is_basis, weights = problem(seed, is_weighted, n_levels)
    values = np.random.default_rng([seed, 1]).normal(size=(N_ROWS, 1 + seed % 9))
    M = residual_maker(terms, alpha * is_basis, weights)
    assert_allclose(fit.residuals(values, alpha), M @ values, atol=1e-7)
    assert_allclose(
        fit.residuals_twice(values, alpha), [M @ values, M @ M @ values], atol=1e-7
    )
    assert N_ROWS - fit.n_effective(alpha) == pytest.approx(np.trace(M @ M))
    plain = residual_maker(terms[:, ~is_basis], 0 * is_basis[~is_basis], weights)
    assert_allclose(fit.residuals(values), plain @ values, atol=1e-7)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_held_out_rows_take_no_part_in_their_fit(is_weighted):
    fit, terms, is_basis, weights = problem(0, is_weighted, 1)
    values, rows = np.random.default_rng(1).normal(size=(N_ROWS, 1)), np.arange(12)
    M = residual_maker(terms, 2 * is_basis, weights * (np.arange(N_ROWS) >= 12))
    (found,) = fit.held_out_residuals(values, rows, [2])
    assert_allclose(found, (M @ values)[rows], atol=1e-7)


def test_the_extreme_rows_leverages_are_the_diagonal_of_the_hat_matrix():
    fit, terms, is_basis, weights = problem(0, True, 1)
    plain = residual_maker(terms[:, ~is_basis], 0 * is_basis[~is_basis], weights)
    expected, is_taken = 1 - plain.diagonal(), fit.leverages > 0
    assert_allclose(fit.leverages[is_taken], expected[is_taken], atol=1e-7)
    assert is_taken[np.argsort(expected)[-10:]].all()


def test_some_of_the_linear_terms_give_the_regression_on_those():
    linear, y = np.split(np.random.default_rng(0).normal(size=(N_ROWS, 7)), [6], axis=1)
    is_kept = np.array([True, True, False, True, True, False, True])
    fit = Regression.linear([linear], N_ROWS, Rows()).only(is_kept)
    M = residual_maker(np.c_[np.ones(N_ROWS), linear][:, is_kept], np.zeros(5), 1)
    assert_allclose(fit.residuals(y), M @ y, atol=1e-7)
    assert fit.leverages.max() == pytest.approx(1 - M.diagonal().min())


def test_a_copied_term_and_nested_factors_cost_no_degree_of_freedom():
    x, sites = np.random.default_rng(0).normal(size=N_ROWS), np.arange(N_ROWS) // 5
    rows = Rows(factors=(Partition(sites // 3), Partition(sites)))
    fit = Regression.linear([x, x], N_ROWS, rows)
    assert fit.n_effective(np.inf) == pytest.approx(12 + 1, abs=1e-3)


@pytest.mark.parametrize("n_factors", [1, 2])
def test_fixed_effects_in_a_series_are_generalized_least_squares(n_factors):
    rng = np.random.default_rng(n_factors)
    x, y, weights = rng.normal(size=(60, 2)), rng.normal(size=(60, 1)), rng.random(60)
    labels = [rng.permutation(60) % 7 for _ in range(n_factors)]
    rows = Rows(weights, tuple(map(Partition, labels)), autocorrelation=0.8)
    found = Regression.linear([x], 60, rows).residuals(rows.filter(y.copy()))
    step = np.eye(60) - 0.8 * np.eye(60, k=-1)
    step[0, 0] = 0.6
    terms = step @ np.column_stack([x, *(np.eye(7)[one] for one in labels)])
    roots = np.sqrt(weights)[:, np.newaxis]
    slopes = np.linalg.lstsq(roots * terms, roots * (step @ y), rcond=None)[0]
    assert_allclose(found, step @ y - terms @ slopes, atol=1e-6)


def test_crossed_fixed_effects_are_least_squares_on_their_dummies():
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=(300, 2)), rng.integers(3, size=300).astype(float)
    labels = [rng.permutation(300) % size for size in (5, 7, 11)]
    found = Rows(weights, tuple(map(Partition, labels))).demean(y.copy())
    terms = np.hstack([np.eye(11)[one] for one in labels])
    roots = np.sqrt(weights)[:, np.newaxis]
    slopes = np.linalg.lstsq(roots * terms, roots * y, rcond=None)[0]
    assert_allclose(found, y - terms @ slopes, atol=1e-6)
