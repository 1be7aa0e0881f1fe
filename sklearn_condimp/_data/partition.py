"""Rows in labelled sets: strata, subjects, or the levels of a column."""

import numpy as np
from scipy import sparse

from .._runtime.lazy import lazy


class Partition:
    """`labels` count from 0. Arrays of values are (n_rows,) or (n_rows, k)."""

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = np.asarray(labels, dtype=np.intp)
        self.sizes = np.bincount(self.labels)

    @classmethod
    def of(cls, labels: np.ndarray) -> "Partition":
        """Number any labels anew, so that no set is empty."""
        return cls(np.unique(labels, return_inverse=True)[1])

    @lazy
    def _indicators(self) -> sparse.csc_array:
        n_rows = len(self.labels)
        return sparse.csc_array((np.ones(n_rows), self.labels, np.arange(n_rows + 1)))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up the rows of each set."""
        return self._indicators @ values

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
