"""A column in the user's own terms: its numbers in their units, or its levels."""

from collections.abc import Hashable, Mapping
from datetime import date, timedelta
from itertools import product
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .columns import Kind, read_column
from .containers import Container, get_column, labels_at, take_cells

_TIMES = date | timedelta | np.datetime64 | np.timedelta64
# In ranges of the central 98%. One lognormal value in a million lies beyond.
_OUTLIER_RANGES, _CENTRAL = 10, np.array([0.01, 0.99])
# Repeated values at an end are codes, such as -999, if the gap before them is this many
# times the others' range, and this many times their mean step. Few columns have
# more codes.
_FAR_RANGES, _FAR_STEPS, _MAX_CODES = 1.5, 5, 3


class Scale(NamedTuple):
    values: np.ndarray  # float64, with NaN for a gap. Of a category: codes from 0.
    rows: np.ndarray | None = None  # of a category: a row of X for each code
    unit: str = ""  # if the values are not the cells themselves
    # Of a number: the rows that are missing, and those of each code for a gap.
    gaps: Mapping[Hashable, np.ndarray] = MappingProxyType({})

    @property
    def is_constant(self) -> bool:
        return not np.fmax.reduce(self.values) > np.fmin.reduce(self.values)


def find_codes(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Mask those of the sorted `distinct` numbers that are lumps far from the rest."""
    is_code = np.zeros(len(distinct), dtype=bool)
    if len(distinct) < 3:
        return is_code
    most = (_MAX_CODES if count > 1 else 0 for count in counts[[0, -1]])
    for n_low, n_high in sorted(product(*(range(k + 1) for k in most)), key=sum)[:0:-1]:
        first, last = n_low, len(distinct) - 1 - n_high
        if last - first < max(n_low + n_high - 1, 1):
            continue
        span = float(distinct[last]) - float(distinct[first])
        far = span * max(_FAR_RANGES, _FAR_STEPS / (last - first))
        if n_high and last - first > 1:  # doses such as 0, 1, 10 and 100 grow steadily
            growth = span / (float(distinct[last - 1]) - float(distinct[first]))
            far = max(far, span * (_FAR_RANGES * growth - 1))
        gaps = [(first - 1, first)] * (n_low > 0) + [(last, last + 1)] * (n_high > 0)
        if all(float(distinct[b]) - float(distinct[a]) > far for a, b in gaps):
            is_code[:first] = is_code[last + 1 :] = True
            break
    return is_code


def read_scale(
    X: Container, column: int, rows: np.ndarray, encoded: np.ndarray, unordered: bool
) -> Scale:
    """Read `rows` of X. `encoded` are those in a `Table`, which knows the gaps.

    A number's codes and outliers become gaps, as one would settle its slope.
    """
    scale = _read_cells(X, column, rows, encoded, unordered)
    if scale.rows is not None or scale.is_constant:
        return scale
    values, is_missing = scale.values, np.isnan(scale.values)
    distinct, counts = np.unique(values[~is_missing], return_counts=True)
    codes = distinct[is_code := find_codes(distinct, counts)].tolist()
    gaps: dict[Hashable, np.ndarray] = {"missing": is_missing}
    gaps |= {int(code) if code % 1 == 0 else code: values == code for code in codes}
    is_gap = np.any([*gaps.values()], axis=0)
    ends = (counts * ~is_code).cumsum()
    low, high = distinct[
        ends.searchsorted((_CENTRAL * (ends[-1] - 1)).round(), "right")
    ]
    margin = _OUTLIER_RANGES * (high - low) or np.inf
    is_gap |= (values < low - margin) | (values > high + margin)
    return scale._replace(values=np.where(is_gap, np.nan, values), gaps=gaps)


def _read_cells(
    X: Container, column: int, rows: np.ndarray, encoded: np.ndarray, unordered: bool
) -> Scale:
    is_present, values = ~np.isnan(encoded), np.full(len(rows), np.nan)
    if sparse.issparse(X):
        return Scale(np.where(is_present, X[:, [column]].toarray()[rows, 0], np.nan))
    cells = get_column(X, column)
    found = read_column(take_cells(cells, rows[is_present]))
    is_present[is_present] = found.present
    if found.kind is Kind.NUMBER and not unordered:
        values[is_present] = found.values
        return Scale(np.where(np.isfinite(values), values, np.nan))
    values[is_present] = found.values
    _, first, codes = np.unique(
        np.nan_to_num(values, nan=np.inf), return_index=True, return_inverse=True
    )
    is_ordered = found.kind is Kind.ORDERED and not unordered
    times: list[Any] = (
        labels_at(cells, rows[first[is_present[first]]]) if is_ordered else []
    )
    # One of pandas' periods counts from its start.
    times = [getattr(time, "start_time", time) for time in times]
    if times and isinstance(times[0], _TIMES):
        is_date = isinstance(times[0], date | np.datetime64)
        spans = [time - times[0] for time in times] if is_date else times
        days = [np.timedelta64(span) / np.timedelta64(1, "D") for span in spans]
        unit = "days" + f" after {times[0]}".removesuffix(" 00:00:00") * is_date
        return Scale(np.append(days, np.nan)[codes], unit=unit)
    return Scale(codes.astype(np.float64), rows[first])


def level_names(X: Container, column: int, rows: np.ndarray) -> list[Hashable]:
    return [
        "missing" if cell is None else cell
        for cell in labels_at(get_column(X, column), rows)
    ]
