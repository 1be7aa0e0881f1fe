"""Rows in labelled sets: strata, subjects, or the levels of a column."""

from functools import cached_property

import numpy as np
from scipy import sparse


class Partition:
    """`labels` count from 0. Arrays of values are (n_variables, n_rows)."""

    def __init__(self, labels: np.ndarray, n_labels: int = 0) -> None:
        self.labels = labels
        self.sizes = np.bincount(labels, minlength=n_labels)
        self._members = sparse.csc_array(
            (np.ones(len(labels), np.float32), labels, np.arange(len(labels) + 1)),
            shape=(len(self.sizes), len(labels)),
        )

    def sums(self, values: np.ndarray) -> np.ndarray:
        return (self._members @ np.ascontiguousarray(values.T)).T

    def deviations(self, values: np.ndarray) -> np.ndarray:
        return values - (self.sums(values) / self.sizes.clip(1))[:, self.labels]

    def centre(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Subtract each set's mean over the mask `rows`, keeping variances unbiased."""
        sizes = self.sizes if rows is None else self.sums(rows[np.newaxis])[0]
        means = self.sums(values if rows is None else values * rows) / sizes.clip(1)
        stretch = np.sqrt(sizes.clip(1) / (sizes - 1).clip(1)).astype(values.dtype)
        centred = values - means.astype(values.dtype).take(self.labels, axis=1)
        return centred * stretch[self.labels]

    @cached_property
    def typical_size(self) -> float:
        """The size of the set that a row is in, on average."""
        return float(np.sum(self.sizes**2.0) / len(self.labels))

    def design_effects(self, values: np.ndarray) -> np.ndarray:
        """For each centred variable: how many rows are worth one independent row."""
        squares = np.einsum("ij,ij->i", values, values).clip(1e-30)
        return np.clip(np.sum(self.sums(values) ** 2, axis=1) / squares, 1, None)

    def inflation(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Of each pair's chi-squared, given two lists of design effects (Moulton)."""
        return 1 + np.outer(first - 1, second - 1) / max(self.typical_size - 1, 1e-9)
