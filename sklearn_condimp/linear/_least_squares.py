"""The weighted least-squares fit on all features, and the data that it refuses."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve_triangular

from .._data.features import list_names
from ._inputs import Sample

# A column counts as a linear function of others when they leave less than this share
# of its variance. That is wide enough to catch a total that was stored as float32.
EXACT_FIT = 1e-12
# A share of variance this small is what rounding leaves of an exact 0.
ROUNDING = 1e-24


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
        """Each feature's R² as the only one in the model."""
        return self._project_target([self.factor[:, block] for block in self.blocks])

    def gains_last(self) -> np.ndarray:
        """Each feature's gain in R² when added to all the others."""
        # A row of R's inverse is orthogonal to every column of R but its own.
        inverse = solve_triangular(self.factor[:-1, :-1], np.eye(len(self.factor) - 1))
        gains = self._project_target([inverse[block].T for block in self.blocks])
        return np.where(gains > ROUNDING, gains, 0.0)

    def _project_target(self, spans: list[np.ndarray]) -> np.ndarray:
        target = self.factor[:-1, -1]
        bases = (np.linalg.qr(span[: len(target)])[0] for span in spans)
        return np.array([np.sum((target @ basis) ** 2) for basis in bases])


def triangular_factor(matrices: np.ndarray) -> np.ndarray:
    """R of the QR decomposition of a matrix, or of each in a stack."""
    # Some releases of NumPy annotate this mode as returning both factors.
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def standardize(sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X and y at weighted mean 0 and variance 1, and weights that sum to 1.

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


def fit_least_squares(sample: Sample) -> LeastSquares:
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
    """A group without its exactly redundant columns, such as a last dummy."""
    if len(columns) == 1:
        return np.array(columns)
    triangle, pivots = qr(root * X[:, columns], mode="r", pivoting=True)
    rank = np.count_nonzero(np.diag(triangle) ** 2 > ROUNDING)
    return np.array(columns)[np.sort(pivots[:rank])]


def collinear_columns(X: np.ndarray) -> np.ndarray:
    """The positions of the columns, all of length 1, in any linear dependence."""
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
