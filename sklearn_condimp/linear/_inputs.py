"""The caller's table, target and weights, checked and copied into float arrays."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from .._data.columns import Kind, is_missing, read_column
from .._data.containers import get_column, is_frame
from .._data.features import (
    FeatureGroups,
    Features,
    check_positions,
    column_names,
    group_columns,
    list_names,
)


@dataclass(frozen=True)
class Sample:
    """Finite numbers, on rows of positive weight."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    features: Features

    def reweighted(self, factors: np.ndarray) -> Self:
        """Multiply the weights, and leave out the rows that get 0."""
        kept = factors > 0
        weights = (self.weights * factors)[kept]
        return replace(self, X=self.X[kept], y=self.y[kept], weights=weights)


def read_sample(
    X: Any,
    y: Any,
    feature_groups: FeatureGroups | None,
    sample_weight: Any,
    *,
    binary: bool = False,
) -> Sample:
    """Check the arguments. With `binary`, y holds two labels and is coded 0 or 1."""
    columns = split_columns(X)
    names = column_names(X, len(columns))
    check_positions(X, feature_groups)
    features = group_columns(names, feature_groups)
    converted = [as_floats(column) for column in columns]
    if odd := [name for name, c in zip(names, converted, strict=True) if c is None]:
        raise TypeError(
            f"X has columns that are categorical or not numbers: {list_names(odd)}. "
            "Convert them to numbers. For a category, use dummy columns and join "
            "them with feature_groups."
        )
    table = np.array(converted).T
    if gaps := [names[j] for j in np.flatnonzero(~np.isfinite(table).all(axis=0))]:
        raise ValueError(
            f"X has missing (NaN) or infinite values in {list_names(gaps)}. Drop "
            "those rows or impute them."
        )

    n_rows = len(table)
    weights = np.ones(n_rows)
    if sample_weight is not None:
        weights = _read_numbers(sample_weight, "sample_weight", n_rows)
    if (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must be at least 0, and not all 0.")
    target = _read_classes(y, n_rows) if binary else _read_numbers(y, "y", n_rows)
    return Sample(table, target, np.ones(n_rows), features).reweighted(weights)


def split_columns(X: Any) -> list[Any]:
    """Frames are split first: as a whole, a mixed one is cast to a common type."""
    if issparse(X):
        raise TypeError("X is sparse, and centring it would fill it. Pass X.toarray().")
    if not is_frame(X):
        X = _as_array(X)
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            "X must be a table with a row per sample and a column per feature, got "
            f"the shape {shape}."
        )
    return [get_column(X, j) for j in range(shape[1])]


def _as_array(values: Any) -> np.ndarray:
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data)
    # In a list, one string would turn the numbers beside it into strings.
    return np.asarray(values, dtype=object if isinstance(values, list) else None)


def as_floats(column: Any) -> np.ndarray | None:
    """The column with NaN for what is missing, or None if it is not numeric."""
    if not is_frame(column):
        column = _as_array(column).ravel()
    elif hasattr(column, "columns"):
        column = get_column(column, 0)
    read = read_column(column)
    return read.spread(read.values.astype(float)) if read.kind is Kind.NUMBER else None


def _check_vector(values: Any, argument: str, n_rows: int) -> None:
    shape = _as_array(values).shape
    if shape not in [(n_rows,), (n_rows, 1)]:
        raise ValueError(
            f"{argument} must have one value for each of the {n_rows} rows of X, got "
            f"the shape {shape}."
        )


def _read_numbers(values: Any, argument: str, n_rows: int) -> np.ndarray:
    _check_vector(values, argument, n_rows)
    numbers = as_floats(values)
    if numbers is None:
        remedy = " For two classes, use hierarchical_partitioning(family='binomial')."
        raise TypeError(
            f"{argument} must hold numbers, not text or categories."
            + (remedy if argument == "y" else "")
        )
    if not np.isfinite(numbers).all():
        raise ValueError(
            f"{argument} has missing (NaN) or infinite values. Drop those rows."
        )
    return numbers


def _read_classes(y: Any, n_rows: int) -> np.ndarray:
    _check_vector(y, "y", n_rows)
    labels = _as_array(y).ravel().tolist()
    if any(is_missing(label) for label in labels):
        raise ValueError("y has missing (NaN) values. Drop those rows.")
    classes = list(dict.fromkeys(labels))
    if len(classes) != 2:
        raise ValueError(
            f"family='binomial' needs two classes, but y holds {list_names(classes)}. "
            "Recode y as one class against the rest, or choose another family."
        )
    # Which class is coded 1 changes no likelihood.
    return np.array([label == classes[1] for label in labels], dtype=float)
