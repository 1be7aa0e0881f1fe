"""Refuse a model that cannot be measured, or a table that is not its own."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from .._data.containers import Container, as_rows
from .._data.dataset import Dataset, read_labels, read_weights
from .._data.features import (
    check_positions,
    column_labels,
    column_names,
    group_columns,
    list_names,
)
from .._losses import is_sklearn_scorer
from .._models.adapters import as_estimator
from .._models.estimators import is_identity, is_instance, task_of, unwrap
from .options import Options


def check_estimator(estimator: Any, scoring: Any, oob: bool) -> Any:
    """Check a fitted model, and return it as `scoring` is to be given it."""
    check_scalar(oob, "oob", (bool, np.bool_))
    # A function of the user's expects the user's own object.
    if oob or scoring is None or is_sklearn_scorer(scoring):
        estimator = as_estimator(estimator)
    if oob or scoring is None or isinstance(estimator, type | str | None):
        check_model(estimator)
    # With a scorer and held-out rows, any fitted object will do.
    elif hasattr(estimator, "__sklearn_tags__"):
        if is_identity(final := unwrap(estimator)[1]) or task_of(final):
            check_model(estimator)
        elif hasattr(final, "fit"):
            check_is_fitted(final)
    return estimator


def check_data(
    estimator: Any, X: Any, y: Any, options: Options, **rows: Any
) -> Dataset:
    """Check X against a fitted model, and read it as `read_data` does."""
    X = as_rows(X)
    # A bare Booster does not tell its columns' names, as its wrapper does. One for a
    # task such as ranking has no wrapper.
    with suppress(TypeError):
        estimator = as_estimator(estimator)
    return read_data(X, y, _input_names(estimator, X), options, **rows)


def read_data(
    X: Container,
    y: Any,
    names: list[str],
    options: Options,
    *,
    sample_weight: Any = None,
    strata: Any = None,
    groups: Any = None,
) -> Dataset:
    """Group the columns, which have these `names`, and check all that is per row."""
    check_positions(X, options.feature_groups, options.condition_on)
    features, n_rows = group_columns(names, options.feature_groups), X.shape[0]
    weights = read_weights(sample_weight, n_rows)
    strata = read_labels(strata, n_rows, "strata")
    groups = read_labels(groups, n_rows, "groups")
    if (n_weighted := np.count_nonzero(weights)) < 2:
        raise ValueError(
            f"An exchange needs two rows, but X has {n_weighted} sample(s) with weight "
            f"(n_samples = {n_rows}). Pass more rows."
        )
    return Dataset(X, y, features, weights, strata, groups)


def check_estimator_type(estimator: Any) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise TypeError(
            f"estimator must be an instance of a scikit-learn estimator, got "
            f"{estimator!r}. A model of your own can inherit from BaseEstimator."
        )


def check_predicts(final: Any) -> None:
    if is_identity(final) or task_of(final) is None:
        raise TypeError(
            f"{type(final).__name__} is not supported: it predicts no target. Pass a "
            "classifier or a regressor, such as a RandomForestRegressor. Or call "
            "conditional_permutation_importance with oob=False and a scorer."
        )


def check_model(estimator: Any) -> None:
    """Refuse all but a fitted classifier or regressor."""
    check_estimator_type(estimator)
    final = unwrap(estimator)[1]
    check_predicts(final)
    # A loaded CatBoost model has none of the attributes that scikit-learn looks for.
    if not (is_instance(final, "catboost", "CatBoost") and final.is_fitted()):
        check_is_fitted(final)
    if not hasattr(final, "predict"):
        raise TypeError(
            f"{type(final).__name__} cannot predict. Pass a model that can; a search "
            "needs refit=True."
        )


def _input_names(estimator: Any, X: Any) -> list[str]:
    """Return the names of X's columns, which must be those of the model's fit."""
    steps, final = unwrap(estimator)
    # A Pipeline that starts with "passthrough" does not know its own input.
    reader = estimator if hasattr(estimator, "n_features_in_") else [*steps, final][0]
    n_expected = getattr(reader, "n_features_in_", X.shape[1])
    if is_instance(reader, "catboost", "CatBoost"):
        n_expected = len(reader.feature_names_)  # once loaded, it counts 0
    if X.shape[1] != n_expected:
        raise ValueError(
            f"X has {X.shape[1]} features, but the model is expecting {n_expected} "
            "features as input. Pass the columns that it was fitted on."
        )
    names = column_names(X, X.shape[1])
    fitted = [str(name) for name in getattr(reader, "feature_names_in_", names)]
    # Some versions of LightGBM make these up for an array.
    if fitted in (names, [f"Column_{j}" for j in range(len(names))]):
        return names
    labels = column_labels(X)
    if not labels:
        return fitted
    spelt = [_as_text(label) for label in labels]
    # LightGBM stores an underscore for each space.
    if fitted not in (spelt, [name.replace(" ", "_") for name in spelt]):
        raise ValueError(
            f"X has the feature names {list_names(spelt)}, but the model was fitted on "
            f"{list_names(fitted)}. Pass the same columns in the same order."
        )
    return names


def _as_text(label: Hashable) -> str:
    """Spell a label as boosters record it, with a MultiIndex's levels joined."""
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
