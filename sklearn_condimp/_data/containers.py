"""Rows and columns of the user's table, in the container and dtypes that it came in.

Tables are recognized by their attributes and classes, so no library is imported.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

# An array, a CSR matrix, a pandas or polars frame, or an Arrow table or record batch.
Container: TypeAlias = Any
# One column of a container. That of an array is an array.
Series: TypeAlias = Any


def is_pandas(X: object) -> bool:
    return hasattr(X, "iloc")


def _comes_from(X: object, library: str) -> bool:
    return any(base.__module__.split(".")[0] == library for base in type(X).__mro__)


def is_polars(X: object) -> bool:
    return _comes_from(X, "polars")


def is_arrow(X: object) -> bool:
    return _comes_from(X, "pyarrow")


def is_frame(X: object) -> bool:
    """Tell whether X's columns have names and dtypes of their own."""
    return is_pandas(X) or is_polars(X) or is_arrow(X)


def as_rows(X: Any) -> Container:
    """Return X as a frame, CSR matrix or array, with its values and dtypes intact."""
    if sparse.issparse(X):
        X = X.tocsr()
    elif not is_frame(X):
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


def get_column(X: Container, j: int) -> Series:
    """Return a column of a dense table, without copying it."""
    if is_pandas(X):
        return X.iloc[:, j]
    if is_polars(X):
        return X.to_series(j)
    return X.column(j) if is_arrow(X) else X[:, j]


def take_rows(X: Container, rows: np.ndarray) -> Container:
    """Copy those rows to a table that a model may overwrite without harm to X."""
    if is_pandas(X):
        # Asked for all rows in order, pandas 3 returns a view, and scikit-learn
        # writes through it in spite of copy-on-write.
        return X.iloc[rows].copy()
    if is_arrow(X):
        columns = [_take_arrow(column, rows) for column in X.columns]
        return type(X).from_arrays(columns, schema=X.schema)
    if is_polars(X) and any(str(dtype) == "Object" for dtype in X.dtypes):
        # Taking Python objects from a whole frame can deadlock polars 1.10.
        return type(X)({column.name: column[rows] for column in X})
    return X[rows]


def _take_arrow(column: Series, rows: np.ndarray) -> Series:
    import pyarrow

    try:
        return column.take(rows)
    except NotImplementedError:  # as for string views and run-end encoding
        cells = column.to_pylist()
        return pyarrow.array([cells[row] for row in rows], type=column.type)


def take_columns(X: Container, columns: np.ndarray) -> Container:
    if is_pandas(X):
        return X.iloc[:, columns]
    if is_polars(X):
        return X.select(X.to_series(j) for j in columns.tolist())
    return X.select(columns.tolist()) if is_arrow(X) else X[:, columns.tolist()]


def copy_table(X: Container) -> Container:
    """Copy X. A cell that is a Python object stays the same object."""
    if is_polars(X) or is_arrow(X):
        return take_rows(X, np.arange(X.shape[0]))
    # The order in memory decides how a model's sums are rounded.
    return X.copy(order="K") if isinstance(X, np.ndarray) else X.copy()


class Replacement(NamedTuple):
    """Row i gets `columns` from row `donors[i]`, plus `shifts[column][i]` if given.

    Only a dense column of a float dtype can be shifted.
    """

    columns: list[int]
    donors: np.ndarray
    shifts: Mapping[int, np.ndarray] | None = None


def stack_exchanges(
    X: Container,
    rows: np.ndarray,
    exchanges: Sequence[Replacement | tuple[list[int], np.ndarray]],
) -> Container:
    """Stack one copy of X[rows] per exchange, sharing no memory with X."""
    replacements = [Replacement(*exchange) for exchange in exchanges]
    if sparse.issparse(X):
        copies = [_replace_sparse(X, rows, each) for each in replacements]
        return type(X)(sparse.vstack(copies, "csr"))
    tiled = np.tile(rows, len(replacements))
    # Several copies may exchange the same column, each from donors of its own.
    sources_of: dict[int, np.ndarray] = defaultdict(tiled.copy)
    shifts_of: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(tiled)))
    for copy, (columns, donors, shifts) in enumerate(replacements):
        part = slice(copy * len(rows), (copy + 1) * len(rows))
        for column in columns:
            sources_of[column][part] = donors[rows]
            if shifts and column in shifts:
                shifts_of[column][part] = shifts[column][rows]
    return _with_cells(X, tiled, sources_of, shifts_of)


def exchange_together(
    X: Container, rows: np.ndarray, replacements: Sequence[Replacement]
) -> Container:
    """Return one copy of X[rows] with all the replacements, which share no column."""
    if sparse.issparse(X):
        for each in replacements:
            X = _replace_sparse(X, np.arange(X.shape[0]), each)
        return take_rows(X, rows)
    sources_of = {j: one.donors[rows] for one in replacements for j in one.columns}
    shifts = {j: by for one in replacements for j, by in (one.shifts or {}).items()}
    return _with_cells(X, rows, sources_of, {j: shifts[j][rows] for j in shifts})


def _with_cells(
    X: Container,
    rows: np.ndarray,
    sources_of: Mapping[int, np.ndarray],
    shifts_of: Mapping[int, np.ndarray],
) -> Container:
    """Copy X[rows], but take some columns from rows of their own, and shift them."""
    copy = take_rows(X, rows)
    if is_pandas(X):
        copy.index = range(len(rows))
    for j, sources in sources_of.items():
        values = take_cells(get_column(X, j), sources)
        if j in shifts_of:
            values = _shift(values, shifts_of[j])
        if is_arrow(X):
            columns = [*copy.columns[:j], values, *copy.columns[j + 1 :]]
            copy = type(X).from_arrays(columns, schema=X.schema)
        elif is_pandas(X):
            copy.isetitem(j, values)
        elif is_polars(X):
            copy.replace_column(j, values)
        else:
            copy[:, j] = values
    return copy


def take_cells(column: Series, rows: np.ndarray) -> Series:
    if is_pandas(column):
        # Without the dtype, pandas 2 turns objects that look like times into times.
        return type(column)(column.array.take(rows), dtype=column.dtype)
    if is_polars(column):
        return column.gather(rows)
    return _take_arrow(column, rows) if is_arrow(column) else column[rows]


def has_float_dtype(column: Series) -> bool:
    """Tell whether the column is dense and of floats, so that it can be shifted."""
    if is_polars(column):
        return column.dtype.is_float()
    if is_arrow(column):
        import pyarrow

        return pyarrow.types.is_floating(column.type)
    return column.dtype.kind == "f" and not column.dtype.name.startswith("Sparse")


def _shift(column: Series, shifts: np.ndarray) -> Series:
    """Add `shifts`, rounding once to the column's dtype. Gaps stay as they are."""
    if not has_float_dtype(column):
        raise TypeError("Only a dense column of a float dtype can be shifted.")
    if is_polars(column):
        import polars

        return (column.cast(polars.Float64) + polars.Series(shifts)).cast(column.dtype)
    if is_arrow(column):
        import pyarrow

        sums = _shift(column.to_numpy(zero_copy_only=False), shifts)
        nulls = column.is_null().to_numpy(zero_copy_only=False)
        return pyarrow.array(sums, type=column.type, mask=nulls)
    if is_pandas(column):
        return (column + shifts).astype(column.dtype)
    # A model that took the column need not take an infinity.
    largest = np.finfo(column.dtype).max
    sums = np.clip(column + shifts, -largest, largest).astype(column.dtype)
    return np.where(np.isfinite(column), sums, column)


def _replace_sparse(
    X: Container, rows: np.ndarray, replacement: Replacement
) -> Container:
    """Return X[rows] with the replacement.

    Cells are moved and not added, since to XGBoost a stored zero is not an absent cell.
    """
    columns, donors, shifts = replacement
    if shifts:
        raise TypeError("Only a dense column of a float dtype can be shifted.")
    original, donated = X[rows].tocoo(), X[donors[rows]].tocoo()
    stays, comes = ~np.isin(original.col, columns), np.isin(donated.col, columns)
    data = np.concatenate([original.data[stays], donated.data[comes]])
    row = np.concatenate([original.row[stays], donated.row[comes]])
    column = np.concatenate([original.col[stays], donated.col[comes]])
    return type(X)((data, (row, column)), shape=original.shape)


def labels_at(column: Any, rows: np.ndarray) -> list[Hashable]:
    """Return these rows' cells as plain Python values, with None for a missing one."""
    # Not by way of an array, in which integers with a gap would be floats.
    if hasattr(column, "to_pylist"):
        cells = column.take(rows).to_pylist()
    elif hasattr(column, "to_list"):
        cells = getattr(column, "iloc", column)[rows].to_list()
    else:
        cells = list(np.ravel(column)[rows])
    cells = [
        cell.item()
        if isinstance(cell, np.generic) and cell.dtype.kind not in "mM"
        else cell
        for cell in cells
    ]
    return [None if is_missing(cell) else cell for cell in cells]


def is_missing(value: Any) -> bool:
    # pandas' NA is the one value whose comparison with itself is not a bool.
    differs = value != value
    return value is None or not isinstance(differs, bool | np.bool_) or bool(differs)
