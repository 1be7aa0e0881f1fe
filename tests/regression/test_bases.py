"""The kernels of the bases against scikit-learn's trees and against least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.ensemble import GradientBoostingRegressor

from sklearn_condimp._core.bases import (
    boost,
    choose_centres,
    explained_by_cells,
    find_leaves,
    nearest_gaussians,
)
from sklearn_condimp._core.records import SparseTerms


def table(seed, n_bins=20):
    rng = np.random.default_rng(seed)
    bins = rng.integers(n_bins, size=(400, 5), dtype=np.uint8)
    return bins, np.sin(bins[:, 0]) + (bins[:, 1] > 7) + rng.normal(size=400)


@pytest.mark.parametrize("seed", range(3))
def test_boosting_is_that_of_scikit_learn_and_so_are_its_leaves(seed):
    bins, y = table(seed)
    left = y.astype(np.float32)[np.newaxis]
    columns, cuts, gains = boost(bins, left, 4, 0.5, 10)
    model = GradientBoostingRegressor(
        n_estimators=4, learning_rate=0.5, min_samples_leaf=10, init="zero"
    ).fit(bins, y)
    assert_allclose(left[0], y - model.predict(bins), atol=1e-5)
    leaves, n_leaves = find_leaves(np.asfortranarray(bins), columns, cuts)
    assert n_leaves == len(np.unique(leaves)) == 4 + np.count_nonzero(gains)
    for ours, theirs in zip(leaves.T, model.apply(bins).T, strict=True):
        assert (np.equal.outer(ours, ours) == np.equal.outer(theirs, theirs)).all()


def test_cells_explain_what_their_dummies_add_to_the_prediction():
    fine, y = table(0, n_bins=9)
    fitted = fine[:, 0] - fine[:, 0].mean()
    residual = y - y.mean() - fitted * (fitted @ y) / (fitted @ fitted)
    fit = np.c_[residual / residual.std(), fitted / fitted.std()]
    squares, sizes = explained_by_cells(np.asfortranarray(fine), 3, fit)
    for j, k, cells in (
        (2, 2, fine[:, 2]),
        (3, 1, fine[:, 3] // 3 * 3 + fine[:, 1] // 3),
    ):
        terms = np.c_[np.eye(9)[cells], fitted]
        explained = terms @ np.linalg.lstsq(terms, fit[:, 0], rcond=None)[0]
        assert squares[j, k] == pytest.approx(explained @ explained, rel=1e-3)
        assert sizes[j, k] == 9


def test_centres_are_the_means_of_separate_clusters_and_never_repeat():
    rng = np.random.default_rng(0)
    means, cluster = 100.0 * np.eye(4), np.arange(80) % 4
    points = np.asfortranarray(means[cluster] + rng.normal(size=(80, 4)))
    centres, _ = choose_centres(points, np.ones(80), 4)
    expected = [points[cluster == k].mean(axis=0) for k in centres.argmax(axis=1)]
    assert_allclose(centres, expected)
    assert (
        len(choose_centres(np.asfortranarray(means[cluster]), np.ones(80), 9)[0]) == 4
    )


@pytest.mark.parametrize(
    ("n_rows", "n_centres"), [(1, 1), (64, 10), (150, 11), (99, 40)]
)
def test_gaussians_are_the_ten_nearest_less_the_next_one(n_rows, n_centres):
    rng = np.random.default_rng(n_centres)
    points = rng.normal(size=(3, n_rows)).astype(np.float32).T
    centres = rng.normal(size=(n_centres, 3)).astype(np.float32)
    found = SparseTerms(*nearest_gaussians(points, centres), n_centres).to_dense()
    squares = cdist(points, centres, "sqeuclidean")
    heights = (
        1 - (squares - squares.min(axis=1, keepdims=True)).clip(0, 28) / 32
    ) ** 32
    if n_centres > 10:
        heights = (heights - np.sort(heights)[:, [-11]]).clip(0)
    assert_allclose(found, heights / heights.sum(axis=1, keepdims=True), atol=2e-3)
