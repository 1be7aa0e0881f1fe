import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kurtosis, zscore

from sklearn_condimp._core.moments import combine, standardized


@pytest.mark.parametrize("n", [2, 7, 8, 512, 513, 1100])
def test_standardized_gives_scores_spreads_and_tails(n):
    rng = np.random.default_rng(0)
    terms = np.float32([5 + rng.random(n), rng.exponential(9, n), np.arange(n) == 1])
    scaled, spreads, tails = standardized(terms)
    exact = terms.astype(np.float64)
    assert_allclose(scaled, zscore(exact, axis=1), rtol=1e-4, atol=1e-4)
    assert_allclose(spreads, exact.std(axis=1), rtol=1e-4)
    assert_allclose(tails**2, kurtosis(exact, axis=1).clip(1e-4), rtol=1e-3)


@pytest.mark.parametrize("n", [0, 1, 1100])
def test_a_constant_is_standardized_to_zero(n):
    scaled, _, tails = standardized(np.full((2, n), [[0], [0.1]], dtype=np.float32))
    assert_array_equal(scaled, np.zeros((2, n)))
    assert np.isfinite(tails).all()


@pytest.mark.parametrize("n", [0, 3, 2048, 2051])
@pytest.mark.parametrize("n_terms", [0, 1, 9])
def test_combine_is_a_product_that_keeps_ties(n_terms, n):
    rng = np.random.default_rng(0)
    terms = np.float32(rng.normal(size=(n_terms, 3))).take(np.arange(n) % 3, axis=1)
    weights = rng.normal(size=(n_terms, 4)).clip(0).T
    sums = combine(weights, terms)
    assert_allclose(sums, weights @ terms, atol=1e-5)
    assert_array_equal(sums[:, 3:], sums[:, :-3])
