"""Which of a model's own parameters may refer to columns, and which we can rewrite.

A name has a known meaning only in the library that documents it. Whatever is not known
to be free of columns is taken to depend on their positions.
"""

import re
from numbers import Integral, Number
from typing import Any

import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer

# Their code refers to columns only through parameters. Anyone else's may do anything.
_LIBRARIES = ("imblearn", "lightgbm", "sklearn", "xgboost")
# Collections and functions that are about classes, rows or the fit.
_NOT_COLUMNS = (
    *("class_prior", "class_weight", "classes", "priors", "sampling_strategy"),
    *("cv", "eval_metric", "memory", "objective", "score_func", "scoring"),
    *("Cs", "alphas", "l1_ratio", "l1_ratios", "quantile_alpha", "weights"),
    *("degree", "feature_range", "hidden_layer_sizes", "quantile_range"),
    *("callbacks", "dtype", "func", "inverse_func", "loss", "transformer"),
    *("feature_name_combiner", "fill_value", "missing_values", "pooling_func"),
)
# In LightGBM and SMOTENC, even a number or "auto" stands for columns here.
_CATEGORICAL = re.compile(r"cat(egorical)?_(column|feature)s?")
# Text such as "(1,0)", "name:age" or "splits.json" can list columns, but not an option.
_OPTION = re.compile(r"(?!name:)[A-Za-z][\w:+-]*")

_PER_COLUMN = ("categories", "drop", "monotonic_cst", "n_bins")
_COUNTS = ("k", "max_features", "min_features_to_select", "n_features_to_select")
# Where n_components cannot exceed the number of columns.
_PROJECTIONS = ("cross_decomposition", "decomposition", "discriminant_analysis")


def library_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def column_parameters(model: Any) -> dict[str, Any] | None:
    """The parameters that may refer to columns, or None if the model's code may."""
    if library_of(model) not in _LIBRARIES or not hasattr(model, "get_params"):
        return None
    if isinstance(model, FrozenEstimator):
        return None  # it has learnt its columns already
    if isinstance(model, FunctionTransformer):
        by_element = model.func is None or isinstance(model.func, np.ufunc)
        named = callable(model.feature_names_out)
        return {} if by_element and not (model.kw_args or named) else None
    return {
        name: value
        for name, value in model.get_params(deep=False).items()
        if _is_count(model, name, value) or not _is_free(model, name, value)
    }


def ignores_columns(model: Any) -> bool:
    """Whether the model is known to mean the same on any columns."""
    return model is None or isinstance(model, str) or column_parameters(model) == {}


def _is_free(model: Any, name: str, value: Any) -> bool:
    if value is None or name in _NOT_COLUMNS or name.endswith("_bounds"):
        return True
    if library_of(model) == "sklearn":
        if isinstance(value, str):
            return True
    elif _CATEGORICAL.fullmatch(name):
        return False
    if isinstance(value, str):
        return bool(_OPTION.fullmatch(value))
    if hasattr(value, "get_params"):
        return ignores_columns(value)
    generators = np.random.RandomState | np.random.Generator
    return isinstance(value, Number | np.bool_ | generators)


def _is_count(model: Any, name: str, value: Any) -> bool:
    if library_of(model) not in ("imblearn", "sklearn"):
        return False
    package = type(model).__module__.split(".")[1]
    projects = package in _PROJECTIONS and not isinstance(model, KernelPCA)
    return isinstance(value, Integral) and (
        name in _COUNTS
        or (name == "n_components" and (projects or package == "neighbors"))
        or (name == "n_clusters" and type(model).__name__ == "FeatureAgglomeration")
    )


def is_plain_number(name: str, value: object) -> bool:
    """Whether no model's parameter of this name and value could refer to columns."""
    may_count = name in (*_COUNTS, "n_clusters", "n_components")
    return isinstance(value, Number) and not (may_count or _CATEGORICAL.fullmatch(name))


class NeedsPositions(Exception):
    """The model cannot be rewritten for fewer columns."""


def rewritten(
    model: Any,
    name: str,
    value: Any,
    names: list[str],
    keep: np.ndarray | None,
    width: int,
) -> Any:
    """A parameter's value for `width` columns: those of `names` in the mask `keep`."""
    if _is_count(model, name, value):
        return min(value, width)
    if keep is not None and keep.all():
        return value
    if keep is None or library_of(model) != "sklearn":
        raise NeedsPositions
    kept, is_list = np.flatnonzero(keep), isinstance(value, list | tuple | np.ndarray)
    if name in _PER_COLUMN and is_list and len(value) == len(keep):
        return [value[j] for j in kept]
    if name == "monotonic_cst" and isinstance(value, dict):
        return [value.get(names[j], 0) for j in kept]
    if name == "categorical_features":
        keys, mask = np.asarray(value), np.zeros(len(keep), dtype=bool)
        mask[keys if keys.dtype.kind in "biu" else np.isin(names, keys)] = True
        return mask[keep] if mask[keep].any() else None
    if name == "interaction_cst" and is_list:
        position = np.cumsum(keep) - 1
        sets = [[int(position[j]) for j in s if keep[j]] for s in value]
        return [s for s in sets if s] or None
    raise NeedsPositions
