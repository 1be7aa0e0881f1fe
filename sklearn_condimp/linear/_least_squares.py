"""The checked sample, its weighted least-squares fit, and the data that it refuses."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.sparse import issparse

from .._data.columns import Kind, factorize, read_column
from .._data.containers import Series, as_rows, get_column, is_frame
from .._data.dataset import read_weights
from .._data.features import (
    FeatureGroups,
    Features,
    check_positions,
    column_names,
    group_columns,
    list_names,
)
from .._data.target import as_finite

# A column counts as a linear function of others when they leave less than this share
# of its variance. That is wide enough to catch a total that was stored as float32.
EXACT_FIT = 1e-12
# A share of variance this small is what rounding leaves of an exact 0.
ROUNDING = 1e-24


@dataclass(frozen=True)
class RegressionData:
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
) -> RegressionData:
    """Check the arguments. With `binary`, y holds two labels and is coded 0 or 1."""
    converted = read_columns(X)
    names = column_names(X, len(converted))
    check_positions(X, feature_groups)
    features = group_columns(names, feature_groups)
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
    if sample_weight is not None:
        sample_weight = _read_numbers(sample_weight, "sample_weight", n_rows)
    weights = read_weights(sample_weight, n_rows)
    target = _read_classes(y, n_rows) if binary else _read_numbers(y, "y", n_rows)
    return RegressionData(table, target, np.ones(n_rows), features).reweighted(weights)


def read_columns(X: Any) -> list[np.ndarray | None]:
    """Return each column in floats with NaN for a gap, or None if it is not numeric."""
    if issparse(X):
        raise TypeError("X is sparse, and centring it would fill it. Pass X.toarray().")
    X = as_rows(_unmasked(X))
    return [_as_floats(get_column(X, j)) for j in range(X.shape[1])]


def _unmasked(values: Any) -> Any:
    return np.array(values.tolist(), object) if np.ma.is_masked(values) else values


def _as_floats(series: Series) -> np.ndarray | None:
    read = read_column(series)
    return read.spread(read.values.astype(float)) if read.kind is Kind.NUMBER else None


def _as_series(values: Any, argument: str, n_rows: int) -> Series:
    if np.shape(values) not in [(n_rows,), (n_rows, 1)]:
        raise ValueError(
            f"{argument} must have one value for each of the {n_rows} rows of X, got "
            f"the shape {np.shape(values)}."
        )
    if is_frame(values):
        return get_column(values, 0) if hasattr(values, "columns") else values
    # In a list, one string would turn a NaN beside it into a string.
    return np.array(
        _unmasked(values), object if isinstance(values, list) else None
    ).ravel()


def _read_numbers(values: Any, argument: str, n_rows: int) -> np.ndarray:
    if (numbers := _as_floats(_as_series(values, argument, n_rows))) is None:
        remedy = " For two classes, use hierarchical_partitioning(family='binomial')."
        raise TypeError(
            f"{argument} must hold numbers, not text or categories."
            + (remedy if argument == "y" else "")
        )
    return as_finite(numbers, argument)


def _read_classes(y: Any, n_rows: int) -> np.ndarray:
    """Encode two labels as 0 and 1."""
    codes, classes = factorize(np.asarray(_as_series(y, "y", n_rows)))
    if (codes < 0).any():
        raise ValueError("y has missing (NaN) values. Drop those rows.")
    if len(classes) != 2:
        raise ValueError(
            f"family='binomial' needs two classes, but y holds {list_names(classes)}. "
            "Recode y as one class against the rest, or choose another family."
        )
    # Which class is coded 1 changes no likelihood.
    return (codes != codes[0]).astype(float)


class DegenerateSampleError(ValueError):
    """The rows do not determine a fit. A resample can be so when the data are not."""


@dataclass(frozen=True)
class LeastSquares:
    """A fit on standardized columns, so that sums of squares are shares of y's."""

    X: np.ndarray
    # The positions in X of each feature's columns.
    blocks: list[np.ndarray]
    # R of the QR decomposition of [X, fitted y]. Unlike the correlation matrix, it
    # does not square the condition number.
    factor: np.ndarray
    # 1 - R², accurate even when it is tiny.
    residual: float

    @property
    def r2(self) -> float:
        return min(float(np.sum(self.factor[:, -1] ** 2)), 1.0)

    def coefficients(self) -> np.ndarray:
        return solve_triangular(self.factor[:-1, :-1], self.factor[:-1, -1])

    def gains_alone(self) -> np.ndarray:
        """Return each feature's R² as the only one in the model."""
        return self._project_target([self.factor[:, block] for block in self.blocks])

    def gains_last(self) -> np.ndarray:
        """Return each feature's gain in R² when it is added to all the others."""
        # A row of R's inverse is orthogonal to every column of R but its own.
        inverse = solve_triangular(self.factor[:-1, :-1], np.eye(len(self.factor) - 1))
        gains = self._project_target([inverse[block].T for block in self.blocks])
        return np.where(gains > ROUNDING, gains, 0.0)

    def _project_target(self, spans: list[np.ndarray]) -> np.ndarray:
        target = self.factor[:-1, -1]
        bases = (np.linalg.qr(span[: len(target)])[0] for span in spans)
        return np.array([np.sum((target @ basis) ** 2) for basis in bases])


def triangular_factor(matrices: np.ndarray) -> np.ndarray:
    """Return R of the QR decomposition of a matrix, or of each in a stack."""
    # Some releases of NumPy annotate this mode as returning both factors.
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def standardize(sample: RegressionData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X and y at weighted mean 0 and variance 1, and weights that sum to 1.

    A constant column is refused, unless another in its group varies. It becomes 0.
    """
    table = np.column_stack([sample.X, sample.y])
    # Powers of two scale without rounding, and keep the squares from overflowing.
    table = np.ldexp(table, -np.frexp(np.abs(table).max(axis=0))[1])
    varies = np.ptp(table, axis=0) > 4 * np.finfo(float).eps
    features = sample.features
    if constant := [
        features.column_names[j]
        for columns in features.columns
        if not varies[columns].any()
        for j in columns
    ]:
        raise DegenerateSampleError(
            f"X has constant columns: {list_names(constant)}. Remove them."
        )
    if not varies[-1]:
        raise DegenerateSampleError(
            "y is constant, so there is nothing to explain. Use rows where it varies."
        )
    weights = sample.weights / sample.weights.max()
    weights /= weights.sum()
    # The second pass removes the rounding error of a large mean.
    for _ in range(2):
        table -= weights @ table
    table /= np.where(varies, np.sqrt(weights @ table**2), np.inf)
    return table[:, :-1], table[:, -1], weights


def fit_least_squares(sample: RegressionData) -> LeastSquares:
    """Fit y on all features and an intercept, or say why that is not possible."""
    features = sample.features
    _check_rows(len(sample.y), len(features))
    X, y, weights = standardize(sample)
    root = np.sqrt(weights)[:, None]
    spanning = [_spanning_columns(X, root, columns) for columns in features.columns]
    kept = np.concatenate(spanning)
    _check_rows(len(y), len(kept))

    X = X[:, kept]
    factor = triangular_factor(root * np.column_stack([X, y]))
    _check_rank(factor[:-1, :-1], [features.column_names[j] for j in kept])
    residual = float(factor[-1, -1] ** 2)
    factor[-1, -1] = 0
    ends = np.cumsum([len(columns) for columns in spanning])
    return LeastSquares(X, np.split(np.arange(len(kept)), ends[:-1]), factor, residual)


def _check_rows(n_rows: int, n_columns: int) -> None:
    if n_rows < n_columns + 2:
        raise DegenerateSampleError(
            f"Too few rows: {n_columns} columns and an intercept fit any target on "
            f"{n_rows} distinct rows of positive weight. Use at least {n_columns + 2} "
            "rows, fewer columns, or relative_importance(method='elastic_net')."
        )


def _spanning_columns(
    X: np.ndarray, root: np.ndarray, columns: list[int]
) -> np.ndarray:
    """Return a group without its exactly redundant columns, such as a last dummy."""
    if len(columns) == 1:
        return np.array(columns)
    triangle, pivots = qr(root * X[:, columns], mode="r", pivoting=True)
    rank = np.count_nonzero(np.diag(triangle) ** 2 > ROUNDING)
    return np.array(columns)[np.sort(pivots[:rank])]


def collinear_columns(X: np.ndarray) -> np.ndarray:
    """Return the columns in any linear dependence. All must have length 1."""
    _, singular, directions = np.linalg.svd(triangular_factor(X))
    null_space = directions[np.count_nonzero(singular**2 >= EXACT_FIT) :]
    return np.flatnonzero(np.linalg.norm(null_space, axis=0) > 1e-5)


def _check_rank(triangle: np.ndarray, names: list[str]) -> None:
    involved = collinear_columns(triangle)
    if involved.size:
        raise DegenerateSampleError(
            f"X has collinear columns: {list_names(names[j] for j in involved)}. At "
            "least one is a linear function of the others. Remove it, or, if they "
            "are the dummies of one category, join them with feature_groups."
        )
