import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from sklearn_condimp._core.leaves import boost


@pytest.mark.parametrize("n_columns", [1, 5, 24])
@pytest.mark.parametrize(("n_rows", "n_bins"), [(12, 4), (300, 2), (500, 256)])
def test_boosting_is_that_of_scikit_learns_trees(n_rows, n_bins, n_columns):
    rng = np.random.default_rng(0)
    bins = rng.integers(n_bins, size=(n_columns, n_rows), dtype=np.uint8)
    expected = np.sin(5 / n_bins * bins[0]) + rng.normal(size=(2, n_rows))
    residuals = expected.astype(np.float32)
    leaves, gains = boost(bins, residuals, 4, 3, 0.3, 5)
    explained = 0
    for k, own in enumerate(leaves):
        left = expected[k % 2]
        tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=5, random_state=0)
        fitted = tree.fit(bins.T, left).predict(bins.T)
        assert_array_equal(own[:, None] == own, fitted[:, None] == fitted)
        assert own.max() + 1 == tree.get_n_leaves()
        explained += n_rows * fitted.var()
        left -= 0.3 * fitted
    assert_allclose(residuals, expected, atol=1e-5)
    assert_allclose(gains.sum(), explained, rtol=1e-4)
