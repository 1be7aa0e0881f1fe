"""One column of any container and dtype, as exact numbers in the order of its cells."""

from collections.abc import Collection, Hashable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum, auto
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .containers import Series, is_arrow, is_missing, is_pandas, is_polars, take_cells

_NUMBERS = (Real, Decimal, np.bool_)
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)


class Kind(Enum):
    NUMBER = auto()
    ORDERED = auto()
    UNORDERED = auto()


class Cells(NamedTuple):
    """The cells of a column that are `present`, as numbers or else as ranks.

    Integers stay integers, since float64 merges the large ones. Numbers that no NumPy
    dtype tells apart stay Python objects. Unordered cells are ranked as they sort,
    which is the order that an OrdinalEncoder gives them.
    """

    values: np.ndarray
    present: np.ndarray
    kind: Kind

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Expand floats for the present cells to all rows, with NaN for the others."""
        if len(values) == len(self.present):
            return values
        full = np.full(len(self.present), np.nan, dtype=values.dtype)
        full[self.present] = values
        return full


def read_column(column: Series) -> Cells:
    if is_pandas(column):
        return _read_pandas(column)
    if is_polars(column):
        return _read_polars(column)
    return _read_arrow(column) if is_arrow(column) else _read_array(column)


def read_coded(series: Series, codes: Collection) -> Cells:
    """Read the column as if each of `codes` were NaN."""
    column = read_column(series)
    if not codes:
        return column
    if column.kind is Kind.NUMBER:
        is_kept = column.present.copy()
        is_kept[column.present] = ~is_code(column.values, codes)
    else:
        # As numbers with "?" for a gap, which are numbers again without it.
        cells, levels = factorize(np.asarray(series, dtype=object))
        is_kept = ~np.isin(
            cells, [k for k, level in enumerate(levels) if level in codes]
        )
    rest = read_column(take_cells(series, np.flatnonzero(is_kept)))
    is_kept[is_kept] = rest.present
    return rest._replace(present=is_kept)


def is_code(numbers: np.ndarray, codes: Collection) -> np.ndarray:
    numeric_codes = np.array([code for code in codes if isinstance(code, _NUMBERS)])
    if numbers.dtype.kind != "f":
        return np.isin(numbers, numeric_codes)
    # A code such as -99.9 must match in a column of either precision, as in XGBoost.
    with np.errstate(over="ignore", under="ignore"):
        return np.isin(numbers.astype(np.float32), numeric_codes.astype(np.float32))


def ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's position among the sorted distinct values."""
    return np.unique(values, return_inverse=True)[1]


def _ordered(values: np.ndarray, present: np.ndarray) -> Cells:
    # Ranks are the same whatever the unit of time, or the categories left unused.
    return Cells(ranks(values), present, Kind.ORDERED)


def _categories(levels: Cells, codes: np.ndarray) -> Cells:
    """Make an unordered column from codes into `levels`, where -1 is missing."""
    order = np.append(levels.spread(ranks(levels.values).astype(float)), np.nan)[codes]
    present = ~np.isnan(order)
    return Cells(ranks(order[present]), present, Kind.UNORDERED)


def _read_array(values: np.ndarray) -> Cells:
    kind = values.dtype.kind
    if kind in "biu":
        return Cells(values, np.ones(len(values), dtype=bool), Kind.NUMBER)
    if kind == "f":
        present = ~np.isnan(values)
        return Cells(values if present.all() else values[present], present, Kind.NUMBER)
    if kind in "mM":
        present = ~np.isnat(values)
        return _ordered(values[present], present)
    return _read_levels(*factorize(values))


def _read_pandas(column: Series) -> Cells:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _read_array(column.to_numpy())
    if hasattr(dtype, "pyarrow_dtype"):
        return _read_arrow(column.array.__arrow_array__())
    if dtype.name.startswith("Sparse"):
        return _read_pandas(column.sparse.to_dense())
    present = ~column.isna().to_numpy()
    if dtype.name == "category":
        codes = column.cat.codes.to_numpy()
        if dtype.ordered:
            return _ordered(codes[present], present)
        return _categories(_read_pandas(dtype.categories.to_series()), codes)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        if dtype.kind == "f":
            return _read_array(column.to_numpy(dtype.numpy_dtype, na_value=np.nan))
        return Cells(
            column.array[present].to_numpy(dtype.numpy_dtype), present, Kind.NUMBER
        )
    if dtype.kind == "M" or dtype.name.startswith("period"):
        return _ordered(column.array[present].astype(np.int64), present)
    return _read_array(column.to_numpy(dtype=object))


def _read_polars(column: Series) -> Cells:
    import polars

    dtype = column.dtype
    if dtype.is_float():
        return _read_array(column.to_numpy())
    # Converting 128-bit integers to NumPy makes polars panic.
    if dtype == polars.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        present = column.is_not_null().to_numpy()
        return Cells(column.drop_nulls().to_numpy(), present, Kind.NUMBER)
    if dtype.is_temporal() or dtype == polars.Enum:
        present = column.is_not_null().to_numpy()
        return _ordered(column.drop_nulls().to_physical().to_numpy(), present)
    return _read_levels(*_factorize_cells(column.to_list()))


def _read_arrow(column: Series) -> Cells:
    import pyarrow
    from pyarrow import types

    dtype = column.type
    if getattr(dtype, "extension_name", "") in ("pandas.period", "pandas.interval"):
        codes, _ = _factorize_cells(column.to_pylist())
        return _ordered(codes[codes >= 0], codes >= 0)
    is_time = types.is_temporal(dtype) and not types.is_interval(dtype)
    is_whole = types.is_integer(dtype) or types.is_boolean(dtype)
    if types.is_floating(dtype):
        return _read_array(column.to_numpy(zero_copy_only=False))
    if not (is_time or is_whole or types.is_dictionary(dtype)):
        return _read_levels(*_factorize_cells(column.to_pylist()))
    if isinstance(column, pyarrow.ChunkedArray):
        # This also gives the chunks one dictionary.
        column = column.combine_chunks()
    present = column.is_valid().to_numpy(zero_copy_only=False)
    if is_whole:
        values = column.drop_null().to_numpy(zero_copy_only=False)
        return Cells(values, present, Kind.NUMBER)
    if is_time:
        ticks = column.drop_null().view(f"int{dtype.bit_width}")
        return _ordered(ticks.to_numpy(), present)
    levels = _read_arrow(column.dictionary)
    codes = column.indices.cast("int64").fill_null(-1).to_numpy()
    if not dtype.ordered:
        return _categories(levels, codes)
    present = np.append(levels.present, False)[codes]
    return _ordered(codes[present], present)


def _read_levels(codes: np.ndarray, levels: list[Any]) -> Cells:
    """Read Python objects as numbers, times or categories, by what they all are."""
    present = codes >= 0
    codes = codes[present]
    types = set(map(type, levels))
    # A NumPy duration passes for an integer.
    if all(issubclass(t, _NUMBERS) and t is not np.timedelta64 for t in types):
        return Cells(_as_numbers(levels)[codes], present, Kind.NUMBER)
    if all(
        issubclass(t, _TIMES) or t.__name__ in ("Period", "Interval") for t in types
    ):
        try:
            sorted(levels)
        except (TypeError, ValueError):  # as for times with and without a zone
            return Cells(codes, present, Kind.UNORDERED)
        return Cells(codes, present, Kind.ORDERED)
    if all(issubclass(t, str) for t in types):
        codes = _numeric_order(levels)[codes]
    return Cells(codes, present, Kind.UNORDERED)


def _as_numbers(levels: list[Any]) -> np.ndarray:
    """Convert sorted, distinct numbers to the plainest dtype that parts them."""
    if levels and all(isinstance(level, Integral) for level in levels):
        for dtype in (np.int64, np.uint64):
            limits = np.iinfo(dtype)
            if limits.min <= int(levels[0]) and int(levels[-1]) <= limits.max:
                return np.array(levels, dtype=dtype)
    try:
        floats = np.array(levels, dtype=np.float64)
    except OverflowError:
        return np.array(levels, dtype=object)
    is_distinct = (floats[1:] > floats[:-1]).all()
    return floats if is_distinct else np.array(levels, dtype=object)


def _numeric_order(texts: list[str]) -> np.ndarray:
    """Rank sorted texts, by value if all spell numbers, as models parse those."""
    try:
        numbers = [float(text) for text in texts]
    except ValueError:
        return np.arange(len(texts))
    return np.argsort(np.argsort(numbers, kind="stable"))


def factorize(values: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Return codes into the sorted distinct values, and those. A gap gets -1."""
    if values.dtype.kind in "biuUS" or (
        values.dtype.kind == "f" and not np.isnan(values).any()
    ):
        distinct, codes = np.unique(values, return_inverse=True)
        return codes, distinct.tolist()
    return _factorize_cells(values.tolist())


def _factorize_cells(cells: list[Any]) -> tuple[np.ndarray, list[Any]]:
    try:
        distinct = dict.fromkeys(cells)
    except TypeError:
        cells = [_hashable(cell) for cell in cells]
        distinct = dict.fromkeys(cells)
    levels = [cell for cell in distinct if not is_missing(cell)]
    try:
        levels = sorted(levels)
    except (TypeError, ValueError):  # mixed types, or one with no order
        levels.sort(key=lambda v: (0, v) if isinstance(v, _NUMBERS) else (1, repr(v)))
    code_of = {value: code for code, value in enumerate(levels)}
    return np.array([code_of.get(cell, -1) for cell in cells], dtype=np.intp), levels


def _hashable(cell: Any) -> Hashable:
    """Return a key that is equal for equal cells, even lists, arrays or records."""
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, Mapping | list):
        cell = tuple(cell.items() if isinstance(cell, Mapping) else cell)
    try:
        hash(cell)
    except TypeError:
        return tuple(map(_hashable, cell)) if isinstance(cell, tuple) else repr(cell)
    return cell
