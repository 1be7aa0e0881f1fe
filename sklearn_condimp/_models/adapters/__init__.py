"""Readers of each family of tree models.

Only these modules may read a model's private attributes.
"""

from typing import Any

from ..estimators import is_survival_forest
from ..trees import TreeEnsemble
from . import lightgbm, scikit_learn, xgboost

# Each is a test of whether a model is of the family, and the reader of its trees.
ADAPTERS = [
    (is_survival_forest, scikit_learn.read_survival_forest),
    (scikit_learn.is_forest_or_tree, scikit_learn.read_forest),
    (scikit_learn.is_gradient_boosting, scikit_learn.read_gradient_boosting),
    (scikit_learn.is_histogram_boosting, scikit_learn.read_histogram_boosting),
    (lightgbm.accepts, lightgbm.read),
    (xgboost.accepts, xgboost.read),
]


def read_ensemble(model: Any) -> TreeEnsemble | None:
    """Return the trees of a model's last step, or None if they cannot be read."""
    for accepts, read in ADAPTERS:
        if accepts(model):
            try:
                return read(model)
            except Exception:  # another version may store anything; `predict` works
                return None
    return None


def as_estimator(model: Any) -> Any:
    """Wrap a library's own Booster as an estimator, and return all else as it is."""
    for kind in (lightgbm.LightGBMBooster, xgboost.XGBoostBooster):
        if kind.accepts(model):
            return kind(model)
    return model
