import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax

from sklearn_condimp._core.radial import bases, nearest, settle, surfaces

every_shape = pytest.mark.parametrize("shape", [(1, 9), (3, 128), (5, 129), (7, 300)])


def draw(shape):
    points = np.float32(np.random.default_rng(0).normal(size=shape))
    return points, points[:, :6].copy()


def squared_distances(points, centres):
    return cdist(centres.T, points.T, "sqeuclidean")


@every_shape
def test_nearest_finds_the_closest_centre(shape):
    points, centres = draw(shape)
    expected = squared_distances(points, centres).argmin(axis=0)
    assert_array_equal(nearest(points, centres), expected)


@every_shape
@pytest.mark.parametrize("n_rounds", [1, 3])
def test_settle_is_k_means_in_which_an_empty_cell_stays(shape, n_rounds):
    points, centres = draw(shape)
    centres[:, 2] = 100
    expected = centres.astype(np.float64)
    for _ in range(n_rounds):
        cells = squared_distances(points, expected).argmin(axis=0)
        for cell in np.unique(cells):
            expected[:, cell] = points[:, cells == cell].mean(axis=1)
    variance = settle(points, centres, n_rounds)
    assert_allclose(centres, expected, atol=1e-5)
    assert_allclose(variance, np.mean((points - expected[:, cells]) ** 2), rtol=1e-4)


@every_shape
@pytest.mark.parametrize("variance", [1e-3, 0.3, 5])
def test_bases_are_gaussians_that_add_up_to_a_constant(shape, variance):
    points, centres = draw(shape)
    points[:, -1] = 30  # where every Gaussian underflows
    values, scale = bases(points, centres, variance)
    expected = softmax(-squared_distances(points, centres) / (2 * variance), axis=0)
    assert_allclose(values / scale, expected, atol=3e-3)
    assert_allclose(values.sum(axis=0), scale, rtol=1e-5)
    assert_allclose(np.mean(values**2), 1, rtol=1e-5)


@every_shape
def test_surfaces_are_heights_times_the_bases_and_keep_ties(shape):
    points, centres = draw(shape)
    points[:, -1] = points[:, 0]
    heights = np.random.default_rng(1).normal(size=(6, 2)).T
    values, scale = bases(points, centres, 0.5)
    found = surfaces(points, centres, 0.5, heights)
    assert_allclose(found, heights @ values / scale, atol=1e-5)
    assert_array_equal(found[:, -1], found[:, 0])
