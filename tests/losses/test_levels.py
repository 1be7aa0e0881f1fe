"""Level and power, on the designs of benchmarks/losses.py."""

import calibration
import losses
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

pytestmark = pytest.mark.slow


def test_a_quantile_sees_a_feature_that_moves_only_the_spread():
    assert losses.spread(0)["pinball"].pvalues[1] < 0.001


def test_each_class_has_its_own_features():
    top = norm.sf(0.4)
    expected = np.array([[1 - top, 0], [top, 0.5], [top, 0.5]])
    for result, exact in zip(losses.steps(0).values(), expected, strict=True):
        found = result.importances_mean[:2]
        assert (np.abs(found - exact) <= 4 * result.standard_errors[:2]).all()
        assert_allclose(result.importances_mean[2:], 0, atol=0.01)
        assert ((result.pvalues[:2] < 0.001) == (exact > 0)).all()


def test_useless_columns_and_proxies_are_seldom_flagged():
    calibration.test_every_loss_seldom_flags_useless_columns(losses.quantiles, 15)
