import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_condimp._core.sets import add_up, deviations


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3, 50), (0, 50), (3, 0)])
def test_sums_and_deviations_follow_the_labels(shape, dtype):
    rng = np.random.default_rng(0)
    values = rng.normal(size=shape).astype(dtype)
    labels = rng.choice(np.intp([0, 1, 3]), shape[1])
    sums = np.zeros((len(values), 5))
    add_up(values, labels, sums)
    assert_allclose(sums, values @ np.eye(5)[labels], atol=1e-12)

    means, scales = rng.normal(size=sums.shape), rng.random(5)
    found = deviations(values, labels, means, scales)
    assert found.dtype == dtype
    assert_allclose(found, (values - means[:, labels]) * scales[labels], rtol=1e-6)
