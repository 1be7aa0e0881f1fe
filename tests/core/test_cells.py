import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_condimp._core.cells import explain_by_columns, explain_by_pairs


def explained(cells, values):
    """The R² of the residual on the cells' dummies and the prediction; the cells."""
    residual, prediction = values.T
    dummies = cells[:, np.newaxis] == np.unique(cells)
    design = np.column_stack([dummies, prediction])
    left = residual - design @ np.linalg.lstsq(design, residual, 1e-9)[0]
    return 1 - left @ left / (residual @ residual), dummies.shape[1]


def draw(n_bins, prediction):
    rng = np.random.default_rng(0)
    bins = np.array([rng.integers(n, size=300) for n in n_bins])
    noise = rng.normal(size=(2, 300))
    predicted = {"none": 0, "noisy": bins[0] + noise[1], "by cell": bins[0]}[prediction]
    values = np.column_stack(np.broadcast_arrays(bins[0] % 2 + noise[0], predicted))
    return bins, values - values.mean(axis=0)


every_prediction = pytest.mark.parametrize("prediction", ["none", "noisy", "by cell"])


@every_prediction
def test_columns_equal_least_squares(prediction):
    n_bins, columns = np.array([5, 1, 400, 2, 9]), np.array([2, 0, 1, 3])
    bins, values = draw(n_bins, prediction)
    found = explain_by_columns(bins.astype(np.int32), n_bins, columns, values)
    assert_allclose(found.T, [explained(bins[j], values) for j in columns], atol=1e-5)


@every_prediction
@pytest.mark.parametrize("side", [2, 14])
def test_pairs_equal_least_squares(side, prediction):
    bins, values = draw([side] * 4, prediction)
    pairs = zip(*np.tril_indices(4, -1), strict=True)
    expected = [explained(side * bins[a] + bins[b], values) for a, b in pairs]
    found = explain_by_pairs(bins.astype(np.uint8), side, values)
    assert_allclose(found.T, expected, atol=1e-5)
