"""The user's table as numbers for conditioning, with all the order that it has."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .columns import Kind, factorize, read_column
from .containers import (
    Container,
    Replacement,
    as_rows,
    copy_table,
    get_column,
    has_float_dtype,
    is_frame,
    is_pandas,
    is_polars,
    stack_exchanges,
    take_columns,
    take_rows,
)
from .copies import find_copies
from .rounding import cast, sparse_to_float32, to_float32

__all__ = [
    "Replacement",
    "Table",
    "as_rows",
    "copy_table",
    "factorize",
    "is_frame",
    "is_pandas",
    "is_polars",
    "kernel_layout",
    "label_copies",
    "quantiles",
    "stack_exchanges",
    "take_columns",
    "take_rows",
]

# A sparse matrix of up to this many cells is faster, and small enough, when dense.
MAX_DENSIFIED_CELLS = 2**24
# Columns are moved in blocks of a cache line of float32, or each would cost a pass
# over the whole table.
_BLOCK = 16
_N_QUANTILES = 254  # about as many cutpoints as a deep tree has in a column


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
    def encode(cls, X: Container, exact: bool = False) -> "Table":
        """Read any table. Missing values of every kind become NaN.

        Numbers that float32 would merge are shifted or ranked, unless `exact` asks
        for them as a tree sees them. All other cells are ranked.
        """
        n_rows, n_columns = X.shape
        if sparse.issparse(X):
            if n_rows * n_columns > MAX_DENSIFIED_CELLS:
                return cls.of_numbers(
                    kernel_layout(X) if exact else sparse_to_float32(X)
                )
            table = cls.encode(X.toarray(), exact)
            return replace(table, is_float=np.zeros(n_columns, bool))
        table = cls.of_numbers(np.empty(X.shape, dtype=np.float32))
        for start in range(0, n_columns, _BLOCK):
            block = slice(start, start + _BLOCK)
            if isinstance(X, np.ndarray):
                columns = list(np.ascontiguousarray(X[:, block].T))
            else:
                columns = [get_column(X, j) for j in range(n_columns)[block]]
            values, table.unordered[block], table.is_float[block] = zip(
                *(_encode_column(column, exact) for column in columns), strict=True
            )
            table.values[:, block] = np.array(values).T
        return table

    def take(self, rows: np.ndarray) -> "Table":
        return replace(self, values=self.values[rows])


def _encode_column(series: Any, exact: bool) -> tuple[np.ndarray, bool, bool]:
    """The column's entries in the three fields of a `Table`."""
    column = read_column(series)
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


def label_copies(table: Table, target: np.ndarray | None = None) -> np.ndarray | None:
    """A label per row, shared by copies, if many rows are copies and not by chance.

    `target`, the `values` of a `Target`, helps to tell the two apart.
    """
    return find_copies(table.values, target)
