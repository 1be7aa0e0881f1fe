"""One module per family of tree models, with `accepts(model)` and `read(model)`.

Only these modules may read a model's private attributes.
"""

from typing import Any

from ..ensemble import TreeEnsemble
from . import forests, gradient_boosting, histogram, lightgbm, survival, xgboost

ADAPTERS = [survival, forests, gradient_boosting, histogram, lightgbm, xgboost]


def read_ensemble(model: Any) -> TreeEnsemble | None:
    """The trees of the last step of a model, or None if they cannot be read."""
    for adapter in ADAPTERS:
        if adapter.accepts(model):
            try:
                return adapter.read(model)
            except Exception:  # another version may store anything; `predict` works
                return None
    return None


def as_estimator(model: Any) -> Any:
    """A library's own Booster as a scikit-learn estimator; anything else as it is."""
    for kind in (lightgbm.LightGBMBooster, xgboost.XGBoostBooster):
        if kind.accepts(model):
            return kind(model)
    return model
