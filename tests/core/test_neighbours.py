import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from sklearn_condimp._core.neighbours import nearest_others, pair_moments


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


@pytest.mark.parametrize("n_terms", [0, 1, 3])
def test_pair_moments_are_those_of_the_pairs_in_different_units(n_terms):
    rng = np.random.default_rng(0)
    rows, units = rng.normal(size=(50, 2 + n_terms)), rng.integers(8, size=50)
    first, second = rng.integers(50, size=(2, 200))
    n_pairs, moments = pair_moments(rows, units, first, second)

    is_apart = units[first] != units[second]
    a, b = rows[first[is_apart]].T, rows[second[is_apart]].T
    of_terms = np.sum(a[2:] * b[2:], axis=0) / max(n_terms, 1)
    products = np.c_[
        a[0] * b[0], (a[0] * b[1] + a[1] * b[0]) / 2, a[1] * b[1], of_terms
    ]
    members = np.eye(8)[units[first[is_apart]]] + np.eye(8)[units[second[is_apart]]]
    assert n_pairs == is_apart.sum()
    assert_allclose(moments[0], products.sum(axis=0))
    assert_allclose(moments[1], np.sum(products**2, axis=0))
    assert_allclose(moments[2], np.sum((members.T @ products) ** 2, axis=0))
