import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_condimp._core.cells import explained_by_cells


def explained(cells, values):
    """The share that a ridge on the cells and a line in the prediction explain."""
    residual, prediction = values.T
    residual = residual.clip(-4 * residual.std(), 4 * residual.std())
    residual = residual - residual.mean()
    dummies = cells[:, np.newaxis] == np.unique(cells)
    kurtosis = max(np.mean(residual**4) / np.mean(residual**2) ** 2 - 3, 1e-3)
    # The penalty on the cells' means, as further rows.
    prior = np.sqrt(kurtosis) * np.eye(dummies.shape[1], dummies.shape[1] + 1)
    # A prediction that the cells all but determine is left out.
    within = prediction - dummies @ (prediction @ dummies / (dummies.sum(0) + kurtosis))
    is_apart = within @ prediction > 1e-4 * (prediction @ prediction)
    design = np.vstack([np.column_stack([dummies, is_apart * prediction]), prior])
    padded = np.pad(residual, (0, len(prior)))
    left = padded - design @ np.linalg.lstsq(design, padded, 1e-9)[0]
    sizes = dummies.sum(axis=0)
    return 1 - left @ left / (residual @ residual), np.sum(sizes / (sizes + kurtosis))


def draw(n_bins, prediction, tails):
    rng = np.random.default_rng(0)
    bins = np.array([rng.integers(n, size=300) for n in n_bins])
    noise = rng.standard_t(tails, size=(2, 300))
    predicted = {"none": 0, "noisy": bins[0] + noise[1], "by cell": bins[0]}[prediction]
    values = np.column_stack(np.broadcast_arrays(bins[0] % 2 + noise[0], predicted))
    return bins, values - values.mean(axis=0)


def residual_and_target(values):
    return np.array([values[:, 0], values.sum(axis=1)], dtype=np.float32)


every_prediction = pytest.mark.parametrize("prediction", ["none", "noisy", "by cell"])


@every_prediction
@pytest.mark.parametrize("tails", [3, 1000])
def test_columns_equal_least_squares(prediction, tails):
    n_bins, columns = np.array([5, 1, 400, 2, 9]), np.array([2, 0, 1, 3])
    bins, values = draw(n_bins, prediction, tails)
    both = residual_and_target(values)
    found = explained_by_cells(bins.astype(np.int32), np.c_[columns, columns], *both)
    assert_allclose(
        found.T, [explained(bins[j], values) for j in columns], rtol=1e-4, atol=1e-4
    )


@every_prediction
@pytest.mark.parametrize("tails", [3, 1000])
@pytest.mark.parametrize("side", [2, 14])
def test_pairs_equal_least_squares(side, prediction, tails):
    bins, values = draw([side, side, 3, side + 1], prediction, tails)
    pairs = np.argwhere(~np.eye(4, dtype=bool))
    expected = [explained(100 * bins[a] + bins[b], values) for a, b in pairs]
    both = residual_and_target(values)
    found = explained_by_cells(bins.astype(np.int32), pairs, *both)
    assert_allclose(found.T, expected, rtol=1e-4, atol=1e-4)
