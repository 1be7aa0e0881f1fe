"""The user's table with all that is given per row: weights, and labels of sets."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core.linalg import sums_by_label
from .._runtime.parallel import lazy
from .columns import factorize, ranks, read_column
from .containers import Container, is_frame, labels_at
from .features import Features
from .target import as_finite, check_length

_MAX_SEGMENTS = 256  # each costs memory for a number per row and feature


@dataclass(frozen=True)
class Dataset:
    """The user's data, in which labels have become codes from 0.

    `y` is as it was given, since only a model can tell how to read it.
    """

    X: Container
    y: Any
    features: Features
    weights: np.ndarray
    strata: np.ndarray | None
    groups: np.ndarray | None
    copies: np.ndarray | None = None  # a label that copies share, once they are found

    @property
    def has_copies(self) -> bool:
        return self.copies is not None and self.copies.max() + 1 < len(self.copies)

    @property
    def rows(self) -> np.ndarray:
        """The rows with weight. No other is judged, is a donor or shapes an index."""
        return np.flatnonzero(self.weights)


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return checked weights of shape (n_rows,), which are 1 if none are given."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_finite(np.asarray(sample_weight), "sample_weight")
    check_length(weights, n_rows, "sample_weight")
    if weights.ndim != 1 or (weights < 0).any() or not weights.any():
        raise ValueError(
            "sample_weight must be one non-negative number per row, with at least one "
            "non-zero weight."
        )
    return weights


def read_labels(labels: Any, n_rows: int, name: str) -> np.ndarray | None:
    """Encode a label per row as codes from 0. Missing labels share one code."""
    if labels is None:
        return None
    if is_frame(labels) and not hasattr(labels, "columns"):
        # As an array, integers with a gap would be floats, which merge long ids.
        column = read_column(labels)
        labels = column.spread(ranks(column.values).astype(np.float64))
    values = np.asarray(labels)
    check_length(values, n_rows, name)
    if values.size != n_rows:
        raise ValueError(
            f"{name} must be one label per row, got shape {values.shape}. "
            "Combine its columns into one label."
        )
    return ranks(factorize(values.ravel())[0])


class Segments(NamedTuple):
    """Sets of rows that get importances of their own."""

    codes: np.ndarray  # int32 (n_rows,): positions in `labels`
    labels: list[Hashable]  # sorted; None stands for the missing ones

    @classmethod
    def read(cls, segments: Any, n_rows: int) -> "Segments | None":
        if (codes := read_labels(segments, n_rows, "segments")) is None:
            return None
        first = np.unique(codes, return_index=True)[1]
        if len(first) > _MAX_SEGMENTS:
            raise ValueError(
                f"segments has {len(first)} labels, but at most {_MAX_SEGMENTS} are "
                "allowed. Cut a continuous variable into bins, or pass per_row=True."
            )
        return cls(codes.astype(np.int32), labels_at(segments, first))

    def take(self, rows: np.ndarray) -> "Segments":
        return Segments(self.codes[rows], self.labels)


class Partition:
    """Rows in labelled sets, such as strata, subjects or the levels of a column.

    `labels` count from 0. Arrays of values have shape (n_rows,) or (n_rows, k).
    """

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = np.ascontiguousarray(labels, dtype=np.intp)
        self.sizes = np.bincount(self.labels)

    @classmethod
    def of(cls, labels: np.ndarray) -> "Partition":
        """Number any labels anew, so that no set is empty."""
        return cls(np.unique(labels, return_inverse=True)[1])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up the rows of each set."""
        columns = np.asarray(values, dtype=np.float64).reshape(len(values), -1)
        sums = sums_by_label(self.labels, columns, len(self.sizes))
        return sums if values.ndim > 1 else sums[:, 0]

    def means(
        self, values: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Give each row the mean of its set, or 0 if that has no weight."""
        weights = np.ones(len(values)) if weights is None else weights
        shares = weights / self.sums(weights).clip(1e-300)[self.labels]
        return self.sums((values.T * shares).T)[self.labels]

    @lazy
    def typical_size(self) -> float:
        """The size of the set that a row is in, on average."""
        return float(np.sum(self.sizes**2.0) / len(self.labels))

    def is_union_of(self, finer: "Partition") -> bool:
        """Tell whether each of the `finer` sets lies within one of these."""
        label_of = np.zeros(len(finer.sizes), dtype=np.intp)
        label_of[finer.labels] = self.labels
        return bool((label_of[finer.labels] == self.labels).all())
