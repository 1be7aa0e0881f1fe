"""The compiled losses are shortcuts for `per_row`, and nothing else."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from sklearn_condimp._core.losses import FunctionLoss
from sklearn_condimp._losses import LOSSES, Loss

from ..cases import assert_same_result, importance, make_data


@pytest.mark.parametrize(
    ("scoring", "n_classes", "n_outputs"),
    [
        ("neg_mean_squared_error", 0, 1),
        ("r2", 0, 2),
        ("accuracy", 2, 1),
        ("accuracy", 3, 2),
        ("balanced_accuracy", 3, 1),
        ("neg_brier_score", 2, 1),
        ("neg_brier_score", 3, 1),
    ],
)
def test_the_function_equals_the_compiled_loss(
    monkeypatch, scoring, n_classes, n_outputs
):
    X, y = make_data(n_classes=n_classes)
    y = y if n_outputs == 1 else np.column_stack([y, 10 * (X[:, 3] > 0)])
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    # Leaves of two rows hold tied classes.
    forest = kind(8, min_samples_leaf=2, random_state=0).fit(X, y)
    options = {"scoring": scoring, "aggregate": "tree", "n_repeats": 2}
    compiled = importance(forest, X, y, **options)
    assert LOSSES[scoring].for_kernel is not Loss.for_kernel
    monkeypatch.setattr(
        LOSSES[scoring], "for_kernel", lambda loss: FunctionLoss(loss.per_row)
    )
    assert_same_result(importance(forest, X, y, **options), compiled, rtol=1e-6)


def test_an_error_in_the_function_reaches_the_caller(monkeypatch, regression):
    calls = []

    def per_row(loss, y, predicted):
        calls.append(len(y))
        if len(calls) > 1:  # the first call is for the unchanged rows
            raise ArithmeticError("no loss")
        return np.zeros(len(y))

    monkeypatch.setattr(LOSSES["neg_mean_absolute_error"], "per_row", per_row)
    with pytest.raises(ArithmeticError, match="no loss"):
        importance(*regression, scoring="neg_mean_absolute_error")
