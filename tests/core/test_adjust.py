import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_condimp._core.adjust import take_out


def residuals(values, terms, weights):
    design, roots = np.vstack([np.ones(len(weights)), terms]), np.sqrt(weights)
    slopes = np.linalg.lstsq((design * roots).T, (values * roots).T, 1e-6)[0]
    return values - slopes.T @ design


def draw(n_values, n_terms):
    rng = np.random.default_rng(0)
    terms = np.float32(rng.normal(0.5, size=(n_terms, 200)))
    values = rng.normal(size=(n_values, n_terms)) @ terms
    values += rng.normal(3, size=values.shape)
    weights = rng.exponential(size=200) * (rng.random(200) < 0.7)
    return values, terms, weights / weights.sum()


@pytest.mark.parametrize("n_terms", [0, 2, 7])
@pytest.mark.parametrize("n_values", [1, 3, 5])
def test_it_leaves_the_residuals_of_weighted_least_squares(n_values, n_terms):
    values, terms, weights = draw(n_values, n_terms)
    expected = residuals(values, terms, weights)
    take_out(values, terms, weights)
    assert_allclose(values, expected, atol=1e-3)


def test_copies_and_constants_among_the_terms_change_nothing():
    values, terms, weights = draw(2, 3)
    expected = residuals(values, terms, weights)
    take_out(values, np.vstack([terms, terms, 0 * terms, 0 * terms + 1]), weights)
    assert_allclose(values, expected, atol=1e-3)


def test_each_variable_may_have_a_scale_beyond_float32():
    values, terms, weights = draw(3, 2)
    scales = np.array([[1e-100], [1e100], [0]])
    scaled = values * scales
    take_out(scaled, terms, weights)
    expected = residuals(values[:2], terms, weights)
    assert_allclose(scaled[:2] / scales[:2], expected, atol=1e-3)
    assert_array_equal(scaled[2], 0)
