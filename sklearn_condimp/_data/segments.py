"""Sets of rows that get importances of their own."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .target import read_labels

_MAX_SEGMENTS = 256  # each costs memory for a number per row and feature


class Segments(NamedTuple):
    codes: np.ndarray  # int32 (n_rows,): positions in `labels`
    labels: list[Hashable]  # sorted; None stands for the missing ones

    @classmethod
    def read(cls, segments: Any, n_rows: int) -> "Segments | None":
        if (codes := read_labels(segments, n_rows, "segments")) is None:
            return None
        _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
        if len(first) > _MAX_SEGMENTS:
            raise ValueError(
                f"segments has {len(first)} labels, but at most {_MAX_SEGMENTS} are "
                "allowed. Cut a continuous variable into bins, or pass per_row=True."
            )
        return cls(codes.astype(np.int32), labels_at(segments, first))

    def take(self, rows: np.ndarray) -> "Segments":
        return Segments(self.codes[rows], self.labels)


def labels_at(column: Any, rows: np.ndarray) -> list[Hashable]:
    """Plain Python values, and None for the missing ones."""
    return [_plain(cell) for cell in _cells(column, rows)]


def _cells(column: Any, rows: np.ndarray) -> list[Any]:
    """Without a detour through floats, which integers with a gap would take."""
    if hasattr(column, "to_pylist"):
        return column.take(rows).to_pylist()
    if hasattr(column, "to_list"):
        return getattr(column, "iloc", column)[rows].to_list()
    return list(np.ravel(column)[rows])


def _plain(cell: Any) -> Hashable:
    if isinstance(cell, np.generic) and cell.dtype.kind not in "mM":
        cell = cell.item()
    is_itself = cell == cell  # pandas' NA gives NA
    return cell if isinstance(is_itself, bool | np.bool_) and is_itself else None
