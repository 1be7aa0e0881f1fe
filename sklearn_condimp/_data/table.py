"""The user's table: as numbers for conditioning, and as it is for the model."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse

# A sparse matrix of up to this many cells is faster, and small enough, when dense.
MAX_DENSIFIED_CELLS = 2**24
_FEW_COPIES = 0.05  # of the rows
_MIN_DISTINCT = 30


def is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc")


def is_polars(X: Any) -> bool:
    return type(X).__module__.startswith("polars")


def as_rows(X: Any) -> Any:
    """X as a frame, CSR matrix or array, with its values and dtypes untouched."""
    if sparse.issparse(X):
        X = X.tocsr()
    elif not (is_pandas(X) or is_polars(X)):
        array = np.asarray(X)
        # NumPy would turn the numbers in a list that also holds text into text.
        mixed = array.dtype.kind == "U" and not isinstance(X, np.ndarray)
        X = np.array(X, dtype=object) if mixed else array
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, got {type(X).__name__} of shape "
            f"{shape}. Reshape your data to 2D, or collect a lazy frame."
        )
    if 0 in shape:
        raise ValueError(
            f"X is empty: found {shape[0]} sample(s) and {shape[1]} feature(s) "
            f"(shape={shape}) while a minimum of 1 is required."
        )
    return X


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if is_pandas(X) else X[rows]


def take_columns(X: Any, columns: np.ndarray) -> Any:
    return X.iloc[:, columns] if is_pandas(X) else X[:, columns.tolist()]


def stack_exchanges(
    X: Any, rows: np.ndarray, exchanges: Sequence[tuple[list[int], np.ndarray]]
) -> Any:
    """One copy of X[rows] per (columns, donors), those columns from the donors."""
    if sparse.issparse(X):
        return sparse.vstack(
            [_exchange_sparse(X, rows, *exchange) for exchange in exchanges], "csr"
        )
    tiled = np.tile(rows, len(exchanges))
    stacked = take_rows(X, tiled)
    if is_pandas(X):
        stacked = stacked.reset_index(drop=True)
    # Several copies may exchange the same column, each from donors of its own.
    sources_of: dict[int, np.ndarray] = defaultdict(tiled.copy)
    for copy, (columns, donors) in enumerate(exchanges):
        for column in columns:
            sources_of[column][copy * len(rows) : (copy + 1) * len(rows)] = donors[rows]
    for column, sources in sources_of.items():
        if is_pandas(X):
            stacked.isetitem(column, X.iloc[sources, column].reset_index(drop=True))
        elif is_polars(X):
            stacked = stacked.with_columns(X.to_series(column).gather(sources))
        else:
            stacked[:, column] = X[sources, column]
    return stacked


def _exchange_sparse(
    X: Any, rows: np.ndarray, columns: list[int], donors: np.ndarray
) -> Any:
    own, donated = X[rows], X[donors[rows]]
    own.data[np.isin(own.indices, columns)] = 0
    donated.data[~np.isin(donated.indices, columns)] = 0
    return own + donated


def kernel_layout(X: Any) -> Any:
    """A float32 matrix as `_core.matrix.Matrix` takes it."""
    if not sparse.issparse(X):
        return np.ascontiguousarray(X, dtype=np.float32)
    if X.shape[0] * X.shape[1] <= MAX_DENSIFIED_CELLS:
        return X.astype(np.float32).toarray(order="C")
    X = sparse.csr_array(X, dtype=np.float32, copy=True)
    X.sum_duplicates()
    return X


@dataclass(frozen=True)
class Table:
    """Float32 values in the kernel's layout. Unordered columns hold codes."""

    values: Any
    unordered: np.ndarray

    @classmethod
    def of_numbers(cls, values: Any) -> "Table":
        return cls(values, np.zeros(values.shape[1], dtype=bool))

    @classmethod
    def encode(cls, X: Any, exact: bool = False) -> "Table":
        """Read any table. Missing values of every kind become NaN.

        Unless `exact`, a column that float32 cannot hold is shifted and scaled.
        """
        if sparse.issparse(X):
            if X.shape[0] * X.shape[1] > MAX_DENSIFIED_CELLS:
                return cls.of_numbers(kernel_layout(X))
            X = X.toarray()
        table = cls.of_numbers(np.empty(X.shape, dtype=np.float32))
        for j in range(X.shape[1]):
            values, table.unordered[j] = _encode_column(X, j)
            table.values[:, j] = values if exact else _fit_float32(values)
        return table

    def take(self, rows: np.ndarray) -> "Table":
        return Table(self.values[rows], self.unordered)


def label_copies(table: Table) -> np.ndarray | None:
    """A label per distinct row, if many rows are copies, and not by coincidence."""
    if sparse.issparse(table.values):
        return None
    bits = table.values.view(np.uint32)
    salt = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64)
    hashes = np.einsum("ij,j->i", bits, 2 * salt + 1)
    ordered = np.sort(hashes)
    if np.mean(ordered[1:] == ordered[:-1]) < _FEW_COPIES:
        return None
    _, first, labels = np.unique(hashes, return_index=True, return_inverse=True)
    # Rows may be equal by chance, unless some column alone tells most rows apart.
    n_values = max(len(np.unique(column)) for column in table.values[first].T)
    return labels if n_values >= max(_MIN_DISTINCT, 0.7 * len(first)) else None


def _fit_float32(values: np.ndarray) -> np.ndarray:
    """The values in the same order, finite, and told apart by float32."""
    values = values.astype(np.float64)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    size = max(-low, high)
    # Timestamps, for one, differ only in digits that float32 would drop.
    if size and not (1e-15 < size < 1e15 and high - low > 1e-3 * size):
        values = (values - low) / (high - low or 1)
        size = 1
    return np.clip(values, -2 * size - 1, 2 * size + 1)


def _encode_column(X: Any, j: int) -> tuple[np.ndarray, bool]:
    is_category = False
    if is_pandas(X):
        column = X.iloc[:, j]
        is_category = column.dtype.name == "category"
        if is_category and column.cat.ordered:
            return np.where(column.isna(), np.nan, column.cat.codes), False
        if column.dtype.kind in "biuf":
            return column.to_numpy(dtype=np.float64, na_value=np.nan), False
        values = column.to_numpy(dtype=object)
    elif is_polars(X):
        values = X.to_series(j).to_numpy()
    else:
        values = X[:, j]
    if values.dtype.kind in "biuf":
        return values, False
    if values.dtype.kind in "mM":
        # Ranks, as for the date objects that a frame gives, whatever the unit.
        ranks = np.unique(values, return_inverse=True)[1]
        return np.where(np.isnat(values), np.nan, ranks), False
    codes, levels = factorize(values)
    if not is_category and all(isinstance(v, Number | np.bool_) for v in levels):
        return np.array([*levels, np.nan], dtype=np.float64)[codes], False
    is_time = all(isinstance(v, date | time | timedelta) for v in levels)
    return np.where(codes < 0, np.nan, codes), is_category or not is_time


def is_missing(value: Any) -> bool:
    # pandas' NA is the one value whose comparison with itself is not a bool.
    differs = value != value
    return value is None or not isinstance(differs, bool | np.bool_) or bool(differs)


def factorize(values: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Codes into the sorted distinct values, with -1 for missing ones."""
    if values.dtype.kind in "biuUS" or (
        values.dtype.kind == "f" and not np.isnan(values).any()
    ):
        distinct, codes = np.unique(values, return_inverse=True)
        return codes, distinct.tolist()
    items = [v if isinstance(v, Hashable) else repr(v) for v in values.tolist()]
    levels: list[Any] = [value for value in set(items) if not is_missing(value)]
    try:
        levels.sort()
    except TypeError:  # mixed types, or one with no order
        levels.sort(key=repr)
    code_of = {value: code for code, value in enumerate(levels)}
    return np.array([code_of.get(value, -1) for value in items], dtype=np.intp), levels
