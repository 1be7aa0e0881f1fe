"""Rows in labelled sets: strata, subjects, or the levels of a column."""

import numpy as np

from .._core.sets import add_up, deviations
from .._runtime.lazy import lazy


class Partition:
    """`labels` count from 0. Arrays of values are (n_variables, n_rows)."""

    def __init__(self, labels: np.ndarray, n_labels: int = 0) -> None:
        self.labels = np.ascontiguousarray(labels, dtype=np.intp)
        self.sizes = np.bincount(self.labels, minlength=n_labels)

    def take(self, rows: np.ndarray) -> "Partition":
        """Of some rows, without the sets that they leave empty."""
        return Partition(np.unique(self.labels[rows], return_inverse=True)[1])

    def overlap(self, other: "Partition") -> float:
        """tr(PQ), where P and Q take each row to its set's mean in either partition.

        If the sets of one are unions of the other's, it is their number.
        """
        _, first, counts = np.unique(
            self.labels * len(other.sizes) + other.labels,
            return_index=True,
            return_counts=True,
        )
        shares = (counts / sets.sizes[sets.labels[first]] for sets in (self, other))
        return float(np.dot(*shares))

    def sums(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(values), len(self.sizes)))
        add_up(self._as_floats(values), self.labels, sums)
        return sums

    def deviations(self, values: np.ndarray) -> np.ndarray:
        values, ones = self._as_floats(values), np.ones(len(self.sizes))
        means = self.sums(values) / np.maximum(self.sizes, 1)
        return deviations(values, self.labels, means, ones)

    def centre(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Subtract each set's mean over the mask `rows`, keeping variances unbiased."""
        values = self._as_floats(values)
        sizes = self.sizes if rows is None else self.sums(rows[np.newaxis])[0]
        sizes = np.maximum(sizes, 1)
        means = self.sums(values if rows is None else values * rows) / sizes
        stretch = np.sqrt(sizes / np.maximum(sizes - 1, 1))
        return deviations(values, self.labels, means, stretch)

    def _as_floats(self, values: np.ndarray) -> np.ndarray:
        if values.shape[1] != len(self.labels):
            raise ValueError(f"{values.shape[1]} values for {len(self.labels)} rows.")
        is_single = values.dtype == np.float32
        return np.ascontiguousarray(values, np.float32 if is_single else np.float64)

    @lazy
    def typical_size(self) -> float:
        """The size of the set that a row is in, on average."""
        return float(np.sum(self.sizes**2.0) / len(self.labels))

    def design_effects(self, values: np.ndarray) -> np.ndarray:
        """For each centred variable: how many rows are worth one independent row."""
        squares = np.einsum("ij,ij->i", values, values).clip(1e-30)
        sums = self.sums(values)
        return np.maximum(np.einsum("ij,ij->i", sums, sums) / squares, 1)

    def inflation(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Of each pair's chi-squared, given two lists of design effects (Moulton)."""
        return 1 + np.outer(first - 1, second - 1) / max(self.typical_size - 1, 1e-9)
