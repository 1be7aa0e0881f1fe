"""The user's table as numbers for conditioning, with all the order that it has."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .columns import Kind, is_code, read_coded
from .containers import (
    Container,
    get_column,
    has_float_dtype,
)
from .rounding import cast, sparse_to_float32, to_float32

# A sparse matrix of up to this many cells is faster, and small enough, when dense.
MAX_DENSIFIED_CELLS = 2**24
# Columns are moved in blocks of a cache line of float32, or each would cost a pass
# over the whole table.
_BLOCK = 16
_N_QUANTILES = 254  # about as many cutpoints as a deep tree has in a column

# Each value that stands for NaN, with a mask of the columns in which it does.
MissingCodes = dict[Any, np.ndarray]
# The code of the cells that a sparse matrix does not store.
ABSENT = object()


def kernel_layout(X: Container) -> Any:
    """A float32 matrix as `_core.matrix.Matrix` takes it."""
    if not sparse.issparse(X):
        return np.ascontiguousarray(X, dtype=np.float32)
    # Copied first: SciPy sums repeated cells in place when it changes a dtype.
    X = sparse.csr_array(X, copy=True).astype(np.float32, copy=False)
    if X.shape[0] * X.shape[1] <= MAX_DENSIFIED_CELLS:
        return X.toarray(order="C")
    X.sum_duplicates()
    return X


@dataclass(frozen=True)
class Table:
    """Float32 `values` in the kernel's layout, and two flags per column.

    An `unordered` column holds codes, in the sorted order of its cells. A column
    `is_float` if it is dense, of a float dtype, and held here on its own scale.
    """

    values: Any
    unordered: np.ndarray
    is_float: np.ndarray

    @classmethod
    def of_numbers(cls, values: Any) -> "Table":
        n_columns, is_dense = values.shape[1], not sparse.issparse(values)
        return cls(values, np.zeros(n_columns, bool), np.full(n_columns, is_dense))

    @classmethod
    def encode(
        cls, X: Container, exact: bool = False, missing: MissingCodes | None = None
    ) -> "Table":
        """Read any table. Missing values of every kind, and `missing`, become NaN.

        Numbers that float32 would merge are shifted or ranked, unless `exact` asks
        for them as a tree sees them. All other cells are ranked.
        """
        (n_rows, n_columns), missing = X.shape, missing or {}
        if sparse.issparse(X):
            if n_rows * n_columns > MAX_DENSIFIED_CELLS:
                X = _without_stored_codes(X, missing)
                return cls.of_numbers(
                    kernel_layout(X) if exact else sparse_to_float32(X)
                )
            table = cls.encode(_dense(X, missing), exact, missing)
            return replace(table, is_float=np.zeros(n_columns, bool))
        table = cls.of_numbers(np.empty(X.shape, dtype=np.float32))
        for start in range(0, n_columns, _BLOCK):
            block = slice(start, start + _BLOCK)
            if isinstance(X, np.ndarray):
                columns = list(np.ascontiguousarray(X[:, block].T))
            else:
                columns = [get_column(X, j) for j in range(n_columns)[block]]
            encoded = (
                _encode_column(column, exact, [c for c in missing if missing[c][j]])
                for j, column in enumerate(columns, start)
            )
            values, table.unordered[block], table.is_float[block] = zip(
                *encoded, strict=True
            )
            table.values[:, block] = np.array(values).T
        return table

    def take(self, rows: np.ndarray) -> "Table":
        return replace(self, values=self.values[rows])


def _dense(X: Container, missing: MissingCodes) -> np.ndarray:
    if ABSENT not in missing:
        return X.toarray()
    is_gap, cells = np.tile(missing[ABSENT], (X.shape[0], 1)), X.tocoo()
    is_gap[cells.row, cells.col] = False
    return np.where(is_gap, np.nan, X.toarray())


def _without_stored_codes(X: Container, missing: MissingCodes) -> Container:
    """Zeros stay: as NaN they would fill the matrix."""
    for code in missing.keys() - {0, ABSENT}:
        is_gap = is_code(X.data, [code]) & missing[code][X.indices]
        data = np.where(is_gap, np.nan, X.data)
        X = sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
    return X


def _encode_column(
    series: Any, exact: bool, codes: Collection
) -> tuple[np.ndarray, bool, bool]:
    """The column's entries in the three fields of a `Table`."""
    column = read_coded(series, codes)
    if column.kind is Kind.NUMBER and not exact:
        values, is_raw = to_float32(column.values)
    else:
        values, is_raw = cast(column.values), column.kind is Kind.NUMBER
    is_float = is_raw and has_float_dtype(series)
    return column.spread(values), column.kind is Kind.UNORDERED, is_float


def quantiles(values: np.ndarray) -> np.ndarray:
    """Of dense columns, along the first axis. NaN counts as the highest value."""
    ordered = np.sort(values[:: max(1, len(values) // (8 * _N_QUANTILES))], axis=0)
    return ordered[np.arange(1, _N_QUANTILES + 1) * len(ordered) // (_N_QUANTILES + 1)]
