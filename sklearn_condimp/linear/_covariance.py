"""The linear measures from a covariance or correlation matrix, without the rows."""

from typing import Any

import numpy as np

from .._data.features import (
    FeatureGroups,
    Key,
    check_positions,
    column_labels,
    column_names,
    find_columns,
    group_columns,
    list_names,
)
from ._inputs import Sample, as_floats, split_columns
from ._least_squares import EXACT_FIT, fit_least_squares
from ._relative import check_features, check_method, measure_fit
from ._results import RelativeImportanceResult

# In a correlation: what storing the matrix as float32 may have changed.
_TOLERANCE = 1e-6


def relative_importance_from_covariance(
    covariance: Any,
    target: Key,
    *,
    method: str = "lmg",
    feature_groups: FeatureGroups | None = None,
) -> RelativeImportanceResult:
    """Measure each feature's importance in a linear regression, from moments alone.

    The result is that of :func:`relative_importance` on any rows with this matrix. It
    has no intervals.

    Parameters
    ----------
    covariance : array-like or DataFrame of shape (n_columns + 1, n_columns + 1)
        The covariances or correlations of the features and the target. One triangle
        may be left as NaN.
    target : str or int
        The name or position of the target's column.
    method : str, default="lmg"
        Any measure of :func:`relative_importance` but "elastic_net".
    feature_groups : dict, default=None
        ``{name: [columns]}``, by name or by position in the matrix.

    Returns
    -------
    RelativeImportanceResult
        One entry per feature or group, in the matrix's order.

    Examples
    --------
    >>> from sklearn_condimp.linear import relative_importance_from_covariance
    >>> correlations = [[1.0, 0.5, 0.6], [0.5, 1.0, 0.3], [0.6, 0.3, 1.0]]
    >>> relative_importance_from_covariance(correlations, 2).importances_mean.round(3)
    array([0.315, 0.045])
    """
    check_method(method)
    if method == "elastic_net":
        raise ValueError(
            "method='elastic_net' tunes its penalty on rows, which a matrix lacks. Use "
            "relative_importance, or another method."
        )
    matrix, names = _read_matrix(covariance)
    check_positions(covariance, feature_groups)
    check_positions(covariance, {"target": [target]})
    (column,) = find_columns([target], names, "target")
    features = group_columns(names, feature_groups)
    response = features.of_column[column]
    if len(features.columns[response]) > 1:
        raise ValueError(
            f"feature_groups puts the target {names[column]!r} in a group. Take it out."
        )
    features = features.subset(np.delete(np.arange(len(features)), response))
    check_features(features, method)

    rows = _rows_with(_correlations(matrix, names))
    X, y = np.delete(rows, column, axis=1), rows[:, column]
    fit = fit_least_squares(Sample(X, y, np.ones(len(y)), features))
    return RelativeImportanceResult(
        feature_names=np.array(features.names, dtype=object),
        importances_mean=measure_fit(fit, method),
        method=method,
        r2=fit.r2,
        bootstrap_importances=np.empty((len(features), 0)),
        alpha=None,
        l1_ratio=None,
    )


def _read_matrix(covariance: Any) -> tuple[np.ndarray, list[str]]:
    shape = np.shape(covariance)
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 2:
        raise ValueError(
            "covariance must be square, with a row and a column for the target and for "
            f"each feature, got the shape {shape}. For data, use relative_importance."
        )
    columns = [as_floats(column) for column in split_columns(covariance)]
    if any(column is None for column in columns):
        raise TypeError("covariance must hold numbers. Remove any text, such as stars.")
    labels = column_labels(covariance)
    index = list(covariance.index) if hasattr(covariance, "iloc") else labels
    if index != labels and set(index) == set(labels):
        raise ValueError(
            "The rows of covariance are in another order than its columns. Pass "
            "covariance.loc[covariance.columns]."
        )
    matrix = np.array(columns)
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    if not np.isfinite(matrix).all():
        raise ValueError(
            "covariance has missing (NaN) or infinite values. Give the diagonal, and "
            "every pair at least once."
        )
    return matrix, column_names(covariance, len(matrix))


def _correlations(matrix: np.ndarray, names: list[str]) -> np.ndarray:
    variances = np.diag(matrix)
    if constant := [names[j] for j in np.flatnonzero(variances <= 0)]:
        raise ValueError(
            f"The variance of {list_names(constant)} is not positive. Remove them, or "
            "for correlations put 1 on the diagonal."
        )
    correlations = matrix / np.sqrt(variances) / np.sqrt(variances)[:, None]
    if np.abs(correlations - correlations.T).max() > _TOLERANCE:
        raise ValueError(
            "covariance is not symmetric. Check it, or set one triangle to NaN."
        )
    return (correlations + correlations.T) / 2


def _rows_with(correlations: np.ndarray) -> np.ndarray:
    """Rows of mean 0 with exactly these correlations."""
    eigenvalues, vectors = np.linalg.eigh(correlations)
    if eigenvalues[0] < -_TOLERANCE:
        raise ValueError(
            "No data have this matrix: its correlations have the negative eigenvalue "
            f"{eigenvalues[0]:.2g}. That comes of rounding, of a wrong entry, or of "
            "pairs that rest on different rows. Use more digits, or drop a feature "
            "that the others nearly determine."
        )
    # The root would turn the rounding error of an exact dependence into a direction.
    root = (
        np.sqrt(np.where(eigenvalues > EXACT_FIT, eigenvalues, 0))[:, None] * vectors.T
    )
    return np.vstack([root, -root])
