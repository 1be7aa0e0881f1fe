"""A column in the user's own terms: its numbers in their units, or its levels."""

from collections.abc import Hashable
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .columns import Kind, read_column
from .containers import Container, get_column, take_cells
from .segments import labels_at

_TIMES = date | timedelta | np.datetime64 | np.timedelta64


class Scale(NamedTuple):
    values: np.ndarray  # float64, with NaN for a gap. Of a category: codes from 0.
    rows: np.ndarray | None = None  # of a category: a row of X for each code
    unit: str = ""  # if the values are not the cells themselves

    @property
    def is_constant(self) -> bool:
        return not np.fmax.reduce(self.values) > np.fmin.reduce(self.values)


def read_scale(
    X: Container, column: int, rows: np.ndarray, encoded: np.ndarray
) -> Scale:
    """For `rows` of X. `encoded` are those in a `Table`, which knows the gaps."""
    is_present, values = ~np.isnan(encoded), np.full(len(rows), np.nan)
    if sparse.issparse(X):
        return Scale(np.where(is_present, X[:, [column]].toarray()[rows, 0], np.nan))
    cells = get_column(X, column)
    found = read_column(take_cells(cells, rows[is_present]))
    is_present[is_present] = found.present
    if found.kind is Kind.NUMBER:
        values[is_present] = found.values
        return Scale(np.where(np.isfinite(values), values, np.nan))
    values[is_present] = found.values
    _, first, codes = np.unique(
        np.nan_to_num(values, nan=np.inf), return_index=True, return_inverse=True
    )
    if found.kind is Kind.ORDERED and isinstance(
        labels_at(cells, rows[first[:1]])[0], _TIMES
    ):
        times: list[Any] = labels_at(cells, rows[first[is_present[first]]])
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
