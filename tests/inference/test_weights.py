"""Weights that depend on y change what is measured, and leave the test valid."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from sklearn_condimp import ImportanceWarning

from ..cases import importance, make_data


def decided():
    X, _ = make_data(1000)
    y = X[:, 0] > 0.5
    return RandomForestClassifier(30, random_state=0).fit(X, y), X, y


@pytest.mark.parametrize("weight", [1 / 30, 30, 1000])
@pytest.mark.parametrize("scoring", ["accuracy", "neg_brier_score"])
def test_a_costly_class_leaves_its_cause_significant(scoring, weight):
    model, X, y = decided()
    weights = np.where(y, weight, 1)
    result = importance(model, X, y, scoring=scoring, sample_weight=weights)
    assert result.pvalues[0] < 0.001


WEIGHTS = {
    "a costly tail": lambda y: np.where(y > 2, 30, 1),
    "rising": lambda y: np.exp(0.5 * y),
    "relative error": lambda y: 1 / (0.3 + y**2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_made_from_a_number_flag_the_causes_alone(name):
    flagged = []
    for seed in range(8):
        X, y = make_data(1000, seed=seed)
        forest = RandomForestRegressor(15, max_features=2, random_state=seed).fit(X, y)
        result = importance(forest, X, y, sample_weight=WEIGHTS[name](y))
        flagged.append(result.pvalues < 0.05)
    flagged = np.array(flagged)
    assert flagged[:, [0, 2]].all()
    assert flagged[:, [1, 3]].mean() <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 16)


def test_a_class_without_weight_is_warned_of():
    model, X, y = decided()
    with pytest.warns(ImportanceWarning, match="No row of the class.*False.*tiny"):
        importance(model, X, y, scoring="accuracy", sample_weight=1.0 * y)
    tiny = importance(model, X, y, scoring="accuracy", sample_weight=y + 1e-9)
    assert tiny.importances_mean[0] > 0.1
