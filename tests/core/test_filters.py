import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_condimp._core.filters import filter_rows


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 10, 100])
@pytest.mark.parametrize("n_lags", [1, 4, 17, 49])
def test_the_first_row_stands_in_for_earlier_ones(dtype, n_rows, n_lags):
    rng = np.random.default_rng(0)
    values, by_lag = rng.normal(size=(3, n_rows)).astype(dtype), rng.normal(size=n_lags)
    earlier = np.subtract.outer(np.arange(n_rows), np.arange(n_lags)).clip(0)
    expected = values[:, earlier] @ by_lag
    filter_rows(values, by_lag)
    assert_allclose(values, expected, atol=100 * np.finfo(dtype).eps)
