import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from sklearn_condimp._core.neighbours import likeness, nearest_others


@pytest.mark.parametrize("n_coordinates", [1, 12])
@pytest.mark.parametrize("n", [2, 5, 96, 97, 195, 250])
def test_nearest_others_finds_the_least_distance(n, n_coordinates):
    points = np.float32(np.random.default_rng(0).normal(size=(n, n_coordinates)))
    squares = cdist(points, points, "sqeuclidean")
    np.fill_diagonal(squares, np.inf)
    found = squares[np.arange(n), nearest_others(points)]
    assert_allclose(found, squares.min(axis=1), atol=1e-5)


@pytest.mark.parametrize("spread", [0.5, 2])  # below and above the least variance
@pytest.mark.parametrize("n_values", [1, 2])
def test_likeness_gives_the_product_of_correlations_and_the_least_z(n_values, spread):
    rng = np.random.default_rng(0)
    values = np.float32(rng.normal(0.3, spread, size=(n_values, 60)))
    pairs = rng.integers(60, size=(100, 2), dtype=np.intp).T
    products = values[:, pairs].prod(axis=1, dtype=np.float64)
    means, errors = products.mean(axis=1), products.std(axis=1).clip(1) / np.sqrt(100)
    expected = means.prod(), min(means / errors)
    assert_allclose(likeness(values, pairs), expected, rtol=1e-5)
