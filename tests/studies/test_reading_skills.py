"""Shoe size predicts reading skill only through age."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from sklearn_condimp import conditional_permutation_importance
from sklearn_condimp.datasets import make_reading_skills

pytestmark = pytest.mark.slow


def test_shoe_size_matters_only_unconditionally():
    draws = []
    for seed in range(5):
        X, y = make_reading_skills(500, random_state=seed)
        forest = RandomForestRegressor(40, max_features=1, random_state=seed).fit(X, y)
        results = [
            conditional_permutation_importance(
                forest, X, y, conditioning=rule, random_state=seed
            )
            for rule in ("none", "matched")
        ]
        assert results[0].pvalues.max() < 0.001
        assert results[1].pvalues[:2].max() < 0.001
        assert "x1" in results[1].conditioned_on["x2"]
        draws.append([result.importances_mean for result in results])
    (native, _, shoe), conditional = np.mean(draws, axis=0)
    assert shoe > native / 2
    assert abs(conditional[2]) < 0.03 * shoe
    # An exchange flips half of the speakers, each by 6 points: 6² / 2.
    assert abs(conditional[0] - 18) < 3
