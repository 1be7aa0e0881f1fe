import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax

from sklearn_condimp._core.radial import gaussians, nearest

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
@pytest.mark.parametrize("variance", [1e-3, 0.3, 5])
def test_bases_are_gaussians_that_add_up_to_a_constant(shape, variance):
    points, centres = draw(shape)
    points[:, -1] = 30  # where every Gaussian underflows
    values = gaussians(points, centres, variance)
    expected = softmax(-squared_distances(points, centres) / (2 * variance), axis=0)
    assert_allclose(values / values[:, 0].sum(), expected, atol=3e-3)


@every_shape
def test_tied_points_get_equal_bases(shape):
    points, centres = draw(shape)
    points[:, -1] = points[:, 0]
    values = gaussians(points, centres, 0.5)
    assert_array_equal(values[:, -1], values[:, 0])
