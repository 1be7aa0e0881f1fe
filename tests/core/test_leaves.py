import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from sklearn_condimp._core.leaves import boost


def best_cut(bins, target, min_rows):
    """The fall in squares, the column, and the rows that go right."""
    best = 0, 0, np.zeros(len(target), bool)
    for j, column in enumerate(bins):
        for cut in np.unique(column):
            right = column > cut
            if min_rows <= right.sum() <= len(target) - min_rows:
                left_over = sum(
                    len(v) * v.var() for v in (target[right], target[~right])
                )
                gain = len(target) * target.var() - left_over
                if gain > best[0] * 1.0001:  # of all but equal cuts, the first
                    best = gain, j, right
    return best


def naive_boost(bins, residuals, n_trees, depth, rate, min_rows):
    residuals, gains = residuals.astype(float), np.zeros(len(bins))
    leaves = np.zeros((n_trees, bins.shape[1]), int)
    for tree, at in enumerate(leaves):
        target = residuals[tree % len(residuals)]
        for _ in range(depth):
            for rows in [at == node for node in np.unique(at)]:
                gain, j, right = best_cut(bins[:, rows], target[rows], min_rows)
                gains[j] += gain
                at[rows] = 2 * at[rows] + right
        at[:] = np.unique(at, return_inverse=True)[1]  # numbered without gaps
        for leaf in np.unique(at):
            target[at == leaf] -= rate * target[at == leaf].mean()
    return leaves, gains, residuals


@pytest.mark.parametrize(
    ("n_rows", "n_bins", "n_targets", "depth", "min_rows"),
    [
        (120, [256, 2, 7], 1, 3, 5),
        (150, [1, 30, 30], 3, 4, 3),  # a constant column, and the deepest trees
        (40, [256], 2, 1, 1),
        (12, [5, 5], 1, 3, 5),  # nodes that are too small to split
        (9, [5, 5], 1, 2, 5),  # a root that is
        (30, [1], 1, 2, 1),
    ],
)
def test_boost_grows_least_squares_trees(n_rows, n_bins, n_targets, depth, min_rows):
    rng = np.random.default_rng(0)
    bins = np.uint8([rng.integers(size, size=n_rows) for size in n_bins])
    bins[:, 0] = np.subtract(n_bins, 1)
    residuals = np.float32(1 + rng.normal(size=(n_targets, n_rows)))
    expected = naive_boost(bins, residuals, 5, depth, 0.3, min_rows)
    leaves, gains = boost(bins, residuals, 5, depth, 0.3, min_rows)
    assert_array_equal(leaves, expected[0])
    assert_allclose(gains, expected[1], rtol=1e-5)
    assert_allclose(residuals, expected[2], atol=1e-5)


@pytest.mark.parametrize("n_columns", [1, 5, 24])
@pytest.mark.parametrize(
    ("n_rows", "n_bins", "depth"),
    [(9, 4, 2), (12, 4, 3), (30, 1, 2), (300, 2, 1), (300, 2, 4), (500, 256, 3)],
)
def test_boosting_is_that_of_scikit_learns_trees(n_rows, n_bins, depth, n_columns):
    rng = np.random.default_rng(0)
    bins = rng.integers(n_bins, size=(n_columns, n_rows), dtype=np.uint8)
    expected = np.sin(5 / n_bins * bins[0]) + rng.normal(size=(2, n_rows))
    residuals = expected.astype(np.float32)
    leaves, gains = boost(bins, residuals, 4, depth, 0.3, 5)
    explained = 0
    for k, own in enumerate(leaves):
        left = expected[k % 2]
        tree = DecisionTreeRegressor(
            max_depth=depth, min_samples_leaf=5, random_state=0
        )
        fitted = tree.fit(bins.T, left).predict(bins.T)
        assert_array_equal(own[:, None] == own, fitted[:, None] == fitted)
        assert own.max() + 1 == tree.get_n_leaves()
        explained += n_rows * fitted.var() * tree.feature_importances_
        left -= 0.3 * fitted
    assert_allclose(residuals, expected, atol=1e-5)
    assert_allclose(gains, explained, rtol=1e-4)


def test_of_two_equal_columns_the_first_gets_the_gain():
    column = np.arange(50, dtype=np.uint8)
    residuals = np.float32(np.random.default_rng(0).normal(size=(1, 50)))
    _, gains = boost(np.array([column, column[::-1]]), residuals, 5, 3, 0.3, 5)
    assert gains[0] > 0
    assert gains[1] == 0


@pytest.mark.parametrize(("n_columns", "depth"), [(1, 5), (33, 3)])
def test_boost_refuses_what_its_buffers_cannot_hold(n_columns, depth):
    bins, residuals = np.zeros((n_columns, 9), np.uint8), np.zeros((1, 9), np.float32)
    with pytest.raises(ValueError, match="Too large"):
        boost(bins, residuals, 1, depth, 0.3, 1)
