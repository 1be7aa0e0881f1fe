"""P-values and intervals over many data sets, as in benchmarks/recovery.py."""

from dataclasses import replace

import calibration
import numpy as np
import pytest
import recovery
from designs import DESIGNS
from sklearn.ensemble import RandomForestRegressor

from ..cases import importance

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "n_sets", "power"),
    [("noise, classes", 15, 0.9), ("block, n=300", 20, 0.5)],
)
def test_pvalues_seldom_flag_useless_features(name, n_sets, power):
    calibration.test_pvalues_seldom_flag_useless_features(name, n_sets, power)


def test_given_nothing_a_proxy_is_significant_and_noise_is_not():
    flagged = []
    for rng in map(np.random.default_rng, range(20)):
        X = rng.normal(size=(300, 12))
        X[:, 1:4] = 0.95 * X[:, :1] + 0.3 * X[:, 1:4]
        y = X[:, 0] + rng.normal(size=300)
        forest = RandomForestRegressor(40, max_features=3, random_state=0).fit(X, y)
        flagged.append(importance(forest, X, y, conditioning="none").pvalues < 0.05)
    dependent, noise = np.hsplit(np.array(flagged), [4])
    assert dependent.mean() > 0.95
    assert noise.mean() <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / noise.size)


def test_intervals_cover_the_importance_on_new_rows():
    design = replace(
        DESIGNS["block, n=300"], forest={"max_depth": 4, "max_features": 4}
    )
    held = np.array([recovery.cover_once(design, seed, 20) for seed in range(15)])
    used, proxies, ranks = held.mean(axis=0)
    sizes = len(design.used), len(design.proxies)
    assert np.average([used, proxies], weights=sizes) > 0.85
    assert ranks >= 0.9
