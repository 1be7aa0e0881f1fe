"""Check a fitted model, and the table against it."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._data.containers import as_rows
from .._data.dataset import Dataset
from .._data.features import check_positions, group_columns
from .._losses import is_sklearn_scorer
from .._models.adapters import as_estimator
from .._models.checks import check_model, check_scorable, input_names
from .options import Options


def check_estimator(estimator: Any, scoring: Any, oob: bool) -> Any:
    """The model as `scoring` is to be given it."""
    check_scalar(oob, "oob", (bool, np.bool_))
    if oob or scoring is None:
        estimator = as_estimator(estimator)
        check_model(estimator)
        return estimator
    # A function of the user's expects the user's own object.
    if is_sklearn_scorer(scoring):
        estimator = as_estimator(estimator)
    check_scorable(estimator)
    return estimator


def check_data(
    estimator: Any, X: Any, y: Any, options: Options, **rows: Any
) -> Dataset:
    """`rows` are the weights and labels that `Dataset.read` takes."""
    X = as_rows(X)
    check_positions(X, options.feature_groups, options.condition_on)
    # A bare Booster does not tell its columns' names, as its wrapper does. One for a
    # task such as ranking has no wrapper.
    with suppress(TypeError):
        estimator = as_estimator(estimator)
    features = group_columns(input_names(estimator, X), options.feature_groups)
    return Dataset.read(X, y, features, **rows)
