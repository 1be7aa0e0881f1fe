"""The fitted models inside a meta-estimator, such as a vote or a calibration."""

from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin

from .trees import is_bagged


def library_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def members(model: Any) -> list[tuple[Any, np.ndarray | slice]]:
    """Each one that reads the model's input, with the columns that it is given."""
    if library_of(model) not in ("sklearn", "sklearn_condimp"):
        return []  # its own code may hand them anything
    held, everything = vars(model), slice(None)
    if "calibrated_classifiers_" in held:
        return [(fold.estimator, everything) for fold in model.calibrated_classifiers_]
    if isinstance(inner := held.get("estimators_"), list):
        if is_bagged(model):
            return []  # plain trees, of which there is nothing to ask
        subsets = held.get("estimators_features_", [everything] * len(inner))
        return list(zip(inner, subsets, strict=False))
    if isinstance(model, SelectorMixin) and "estimator_" in held:
        return [(held.get("reduced_estimator_", model.estimator_), model.get_support())]
    names = "regressor_", "estimator_"
    return [(held[name], everything) for name in names if name in held]
