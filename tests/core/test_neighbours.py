import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from sklearn_condimp._core.neighbours import nearest_others


@pytest.mark.parametrize("spread", [2, 500], ids=["tied", "apart"])
@pytest.mark.parametrize(
    ("n_points", "sizes", "k"),
    [(2, [1], 1), (5, [2], 4), (33, [1, 2, 3], 1), (200, [2, 4, 10], 4)],
)
def test_nearest_others_come_by_distance_and_then_by_row(n_points, sizes, k, spread):
    # Whole numbers, whose squared distances float32 holds exactly.
    points = np.random.default_rng(0).integers(-spread, spread, size=(12, n_points))
    found = nearest_others(np.float32(points), np.array(sizes, np.intp), k)
    for size, own in zip(sizes, found, strict=True):
        distances = cdist(points[:size].T, points[:size].T, "sqeuclidean")
        np.fill_diagonal(distances, np.inf)
        assert_array_equal(own, np.argsort(distances, kind="stable")[:, :k])
