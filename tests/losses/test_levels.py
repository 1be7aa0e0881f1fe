"""Level and power, on the designs of benchmarks/losses.py."""

import losses
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom, norm


def test_a_quantile_sees_a_feature_that_moves_only_the_spread():
    assert losses.spread(0)["pinball"].pvalues[1] < 0.001


def test_each_class_has_its_own_features():
    top = norm.sf(0.4)
    expected = np.array([[1 - top, 0], [top, 0.5], [top, 0.5]])
    for own, exact in zip(losses.steps(0).values(), expected, strict=True):
        found = own.importances_mean[:2]
        assert (np.abs(found - exact) <= 4 * own.standard_errors[:2]).all()
        assert_allclose(own.importances_mean[2:], 0, atol=0.01)
        assert ((own.pvalues[:2] < 0.001) == (exact > 0)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "n_sets"),
    [
        (losses.counts, 6),
        (losses.quantiles, 15),
        (losses.three_classes, 12),
        (losses.segments, 12),
        (losses.survival, 5),
    ],
)
def test_useless_columns_and_proxies_are_seldom_flagged(design, n_sets):
    if design is losses.survival:
        pytest.importorskip("sksurv")
    for name, rates in losses.flag_rates(design, n_sets).items():
        n_flagged = round(n_sets * rates[losses.USELESS + losses.PROXIES].sum())
        assert n_flagged <= binom.ppf(0.999, 4 * n_sets, 0.05), name
        if not name.startswith("class"):
            assert rates[0] > 0.8, name
