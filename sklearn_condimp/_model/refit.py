"""Fit copies of the user's model: seeded, weighted, or on fewer columns."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from .pipeline import selected_columns, step_sources

# Parameters that may hold an entry per column, and those that may count columns.
_PER_COLUMN = ("categories", "drop", "monotonic_cst", "n_bins")
_COUNTS = ("k", "max_features", "n_components")


def _is_search(estimator: Any) -> bool:
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def last_step(estimator: Any) -> tuple[str, Any]:
    """An unfitted model's predictor, and the prefix that its fit parameters need."""
    if _is_search(estimator):
        return last_step(estimator.estimator)
    if isinstance(estimator, Pipeline):
        name, inner = estimator.steps[-1]
        prefix, final = last_step(inner)
        return f"{name}__{prefix}", final
    return "", estimator


def is_frozen(estimator: Any) -> bool:
    return isinstance(last_step(estimator)[1], FrozenEstimator)


def seeded(estimator: Any, seed: int) -> Any:
    """A clone in which every `random_state` that was None is `seed`."""
    copy = clone(estimator)
    unset = {
        name: seed
        for name, value in copy.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return copy.set_params(**unset) if unset else copy


def fit_clone(estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> Any:
    """Weights go to the last step, and groups to a search's splitter."""
    parameters = {}
    if sample_weight is not None:
        parameters[last_step(estimator)[0] + "sample_weight"] = sample_weight
    if groups is not None and _is_search(estimator):
        splitter = type(estimator.cv).__name__
        parameters.update({"groups": groups} if "Group" in splitter else {})
    # Explicit names work whether or not the model has asked for metadata.
    with config_context(enable_metadata_routing=False):
        return clone(estimator).fit(X, y, **parameters)


def restrict(template: Any, fitted: Any, keep: np.ndarray) -> Any:
    """An unfitted `template` that takes only the columns in the mask `keep`.

    `fitted` is the same model, fitted on all columns.
    """
    if template is None or isinstance(template, str) or keep.all():
        return template
    if isinstance(template, FrozenEstimator):
        raise ValueError(
            "Selection refits the model on fewer columns, which a FrozenEstimator "
            "forbids. Unfreeze it, or leave n_features_to_select at None."
        )
    if _is_search(template):
        inner = restrict(template.estimator, fitted.best_estimator_, keep)
        changes = {"estimator": inner}
    elif isinstance(template, Pipeline):
        changes = {"steps": _restrict_steps(template, fitted, keep)}
    elif isinstance(template, ColumnTransformer):
        changes = _restrict_branches(template, fitted, keep)
    elif isinstance(template, FeatureUnion):
        pairs = zip(template.transformer_list, fitted.transformer_list, strict=True)
        branches = [(name, restrict(a, b, keep)) for (name, a), (_, b) in pairs]
        changes = {"transformer_list": branches}
    else:
        changes = _restrict_parameters(template.get_params(deep=False), fitted, keep)
    return clone(template).set_params(**changes)


def _restrict_steps(template: Pipeline, fitted: Pipeline, keep: np.ndarray) -> list:
    steps = []
    for (name, step), (_, done) in zip(template.steps, fitted.steps, strict=True):
        steps.append((name, restrict(step, done, keep)))
        sources = None if keep.all() else step_sources(done, len(keep))
        # After a step that mixes columns, no later step refers to the input's.
        keep = np.ones(1, dtype=bool) if sources is None else keep[sources]
    return steps


def _restrict_branches(
    template: ColumnTransformer, fitted: ColumnTransformer, keep: np.ndarray
) -> dict[str, Any]:
    position = np.cumsum(keep) - 1
    originals = {name: step for name, step, _ in template.transformers}
    changes: dict[str, Any] = {"transformers": []}
    for name, done, selection in fitted.transformers_:
        columns = selected_columns(fitted, selection)
        step = originals.get(name, template.remainder)
        if keep[columns].any():
            step = restrict(step, done, keep[columns])
        kept = position[columns[keep[columns]]].tolist()
        if name not in originals:
            changes["remainder"] = step
        else:
            # A scalar selects a 1D column, as text vectorizers need.
            is_scalar = kept and isinstance(selection, str | Integral)
            changes["transformers"].append((name, step, kept[0] if is_scalar else kept))
    return changes


def _restrict_parameters(
    parameters: dict[str, Any], fitted: Any, keep: np.ndarray
) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    position = np.cumsum(keep) - 1
    for name, value in parameters.items():
        is_list = isinstance(value, list | tuple | np.ndarray)
        if name in _COUNTS and isinstance(value, Integral):
            changes[name] = min(int(value), int(keep.sum()))
        elif name in _PER_COLUMN and is_list:
            changes[name] = [
                item for item, kept in zip(value, keep, strict=True) if kept
            ]
        elif name == "monotonic_cst" and isinstance(value, dict):
            changes[name] = [value.get(n, 0) for n in fitted.feature_names_in_[keep]]
        elif name == "categorical_features" and is_list and len(value):
            mask = fitted.is_categorical_
            changes[name] = None if mask is None else mask[keep]
        elif name == "interaction_cst" and is_list:
            changes[name] = [[int(position[j]) for j in s if keep[j]] for s in value]
    return changes
