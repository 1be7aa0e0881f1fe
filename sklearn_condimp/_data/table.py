"""The user's table as numbers for conditioning, with all the order that it has."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .columns import Kind, is_code, ranks, read_coded
from .containers import Container, get_column, has_float_dtype

# A sparse matrix of up to this many cells is faster, and small enough, when dense.
MAX_DENSIFIED_CELLS = 2**24
# Columns are moved in blocks of a cache line of float32, or each would cost a pass
# over the whole table.
_BLOCK_COLUMNS = 16
_N_QUANTILES = 254  # about as many cutpoints as a deep tree has in a column

# Each value that stands for NaN, with a mask of the columns in which it does.
MissingCodes = dict[Any, np.ndarray]
# The code of the cells that a sparse matrix does not store.
ABSENT = object()

# Among this many rows an ordinary measurement has next to no ties in float32, so one
# tolerance serves tables of every size. It also spares sorting a long column.
_N_ROWS_CHECKED = 2048
# The share of rows that rounding may tie. Chance ties fewer, which should not cost a
# column its scale, and ties this rare do not change who is a donor by much.
_MAX_MERGED = 0.01
# 0.1 + 0.2 is meant to equal 0.3. This is float64's error after a subtraction that
# cancels five digits.
_ARITHMETIC_ERROR = 1e-11
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def kernel_layout(X: Container) -> Any:
    """Convert X to float32, in the layout that `_core.matrix.Matrix` takes."""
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
        for start in range(0, n_columns, _BLOCK_COLUMNS):
            block = slice(start, start + _BLOCK_COLUMNS)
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
    """Put NaN for the codes in a sparse matrix, but for 0: that would fill it."""
    for code in missing.keys() - {0, ABSENT}:
        is_gap = is_code(X.data, [code]) & missing[code][X.indices]
        data = np.where(is_gap, np.nan, X.data)
        X = sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
    return X


def _encode_column(
    series: Any, exact: bool, codes: Collection
) -> tuple[np.ndarray, bool, bool]:
    """Return the column's values, and its flags `unordered` and `is_float`."""
    column = read_coded(series, codes)
    if column.kind is Kind.NUMBER and not exact:
        values, is_raw = to_float32(column.values)
    else:
        values, is_raw = cast(column.values), column.kind is Kind.NUMBER
    is_float = is_raw and has_float_dtype(series)
    return column.spread(values), column.kind is Kind.UNORDERED, is_float


def quantiles(values: np.ndarray) -> np.ndarray:
    """Return `_N_QUANTILES` quantiles of each dense column. NaN counts as highest."""
    ordered = np.sort(values[:: max(1, len(values) // (8 * _N_QUANTILES))], axis=0)
    steps = np.arange(1, _N_QUANTILES + 1, dtype=np.int64)
    return ordered[steps * len(ordered) // (_N_QUANTILES + 1)]


def to_float32(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Round numbers without NaN to finite float32, without merging distinct ones.

    The second result tells whether they kept their scale.

    Totals and ratios show on the raw scale only, and totals survive a shift, so ranks
    are the last resort.
    """
    if values.dtype == object:
        return ranks(values).astype(np.float32), False
    if values.dtype.kind == "f" and np.isinf(values).any():
        return _with_infinities(values), False
    rounded = cast(values)
    if _keeps_apart(values, rounded):
        return rounded, True
    rounded = cast(_centred(values))
    if _keeps_apart(values, rounded):
        return rounded, False
    return ranks(values).astype(np.float32), False


def cast(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        return values.astype(np.float32)


def _with_infinities(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    inner = to_float32(values[finite])[0]
    beyond = 2 * float(np.abs(inner).max(initial=0)) + 1
    if beyond > _FLOAT32_MAX:
        return ranks(values).astype(np.float32)
    rounded = np.where(values > 0, beyond, -beyond).astype(np.float32)
    rounded[finite] = inner
    return rounded


def _distance(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Return high - low in floats, taken before large integers lose digits."""
    if high.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return high - low
    # Unsigned integers wrap around to the right answer where signed ones overflow.
    return (high.astype(np.uint64) - low.astype(np.uint64)).astype(np.float64)


def _centred(values: np.ndarray) -> np.ndarray:
    """Subtract the median, which no outlier moves, and scale into float32's range."""
    middle = len(values) // 2
    median = np.partition(values, middle)[middle : middle + 1]
    centred = np.where(
        values >= median, _distance(values, median), -_distance(median, values)
    )
    size = np.abs(centred).max()
    is_in_range = 1 / np.sqrt(_FLOAT32_MAX) < size < _FLOAT32_MAX
    return centred if is_in_range or not 0 < size < np.inf else centred / size


def _sample(rows: np.ndarray) -> np.ndarray:
    if len(rows) <= _N_ROWS_CHECKED:
        return rows
    # Not every k-th row: in a sorted column those are never close.
    return rows[np.random.default_rng(0).integers(len(rows), size=_N_ROWS_CHECKED)]


def _keeps_apart(values: np.ndarray, rounded: np.ndarray) -> bool:
    """Tell whether `rounded` is finite and merges next to no distinct values."""
    if not np.isfinite(rounded).all():
        return False
    changed = rounded != values
    if values.dtype.kind in "iu":
        changed |= np.abs(rounded) >= 2.0**53  # the comparison itself rounds these
    if not changed.any():
        return True
    # The changed rows get a sample of their own, as they may be few among zeros.
    sample = _sample(np.flatnonzero(changed))
    rows = np.concatenate([sample, _sample(np.flatnonzero(~changed))])
    # Rounding keeps the order, so the two still line up.
    values, rounded = np.sort(values[rows]), np.sort(rounded[rows])
    steps = rounded[1:] != rounded[:-1]
    if np.array_equal(steps, values[1:] != values[:-1]):
        return True
    first = np.flatnonzero(np.append(True, steps))
    last = np.append(first[1:], len(rows)) - 1
    widths = _distance(values[last], values[first])
    sizes = np.minimum(np.abs(values[first] * 1.0), _distance(values[-1:], values[:1]))
    # A whole step is never an error of arithmetic, however large the numbers.
    merged = widths > np.minimum(_ARITHMETIC_ERROR * sizes, 0.5)
    return (last - first + 1)[merged].sum() <= _MAX_MERGED * len(sample)


def sparse_to_float32(X: sparse.csr_array) -> sparse.csr_array:
    """Copy X to float32. Columns that it cannot hold become ranks, with 0 at 0."""
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    rounded = cast(X.data)
    inexact = _columns_to_check(X, rounded)
    if len(inexact):
        cells = np.flatnonzero(np.isin(X.indices, inexact) & ~np.isnan(X.data))
        cells = cells[np.argsort(X.indices[cells], kind="stable")]
        for stored in np.split(cells, np.flatnonzero(np.diff(X.indices[cells])) + 1):
            values = np.append(X.data[stored], X.dtype.type(0))
            if not _keeps_apart(values, cast(values)):
                order = ranks(values)
                rounded[stored] = order[:-1] - order[-1]
    return sparse.csr_array((rounded, X.indices, X.indptr), shape=X.shape)


def _columns_to_check(X: sparse.csr_array, rounded: np.ndarray) -> np.ndarray:
    """Find the columns that lose any value, at once: there may be a million."""
    lost = np.isinf(rounded) | ((rounded == 0) & (X.data != 0))
    if not np.can_cast(X.dtype, np.float32):
        keys = X.indices.astype(np.int64) << 32 | rounded.view(np.uint32)
        order = np.argsort(keys)
        keys, data = keys[order], X.data[order]
        lost[order[1:][(keys[1:] == keys[:-1]) & (data[1:] != data[:-1])]] = True
    return np.unique(X.indices[lost & ~np.isnan(rounded)])
