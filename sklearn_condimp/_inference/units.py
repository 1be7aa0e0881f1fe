"""The independent units behind a mean: rows or subjects."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from .._data.dataset import Partition
from .._runtime.parallel import lazy


@dataclass(frozen=True)
class Units:
    """Rows or subjects. Arrays of values have the rows on their last axis."""

    weights: np.ndarray  # add up to 1; 0 for a row that was never judged
    subjects: Partition | None

    @lazy
    def count(self) -> int:
        if self.subjects is None:
            return int(np.count_nonzero(self.weights))
        return len(np.unique(self.subjects.labels[self.weights > 0]))

    def only(self, mask: np.ndarray) -> "Units":
        weights = self.weights * mask
        return Units(weights / (weights.sum() or 1), self.subjects)

    def variance(self, influence: np.ndarray) -> np.ndarray:
        """Of a sum, given what each row adds to its error."""
        if self.subjects is not None:
            influence = self.subjects.sums(influence.T).T
        return np.square(influence).sum(axis=-1) * self.count / (self.count - 1)

    def mean(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean, and its standard error."""
        mean = values @ self.weights
        influence = (values - mean[..., np.newaxis]) * self.weights
        return mean, np.sqrt(self.variance(influence))

    def upper_tail(
        self, estimate: np.ndarray, error: np.ndarray, degrees: int | None = None
    ) -> np.ndarray:
        """The one-sided p-value of a t test against 0."""
        ratio = np.divide(estimate, np.where(error > 0, error, 1))
        return np.where(
            error > 0, stdtr(degrees or self.count - 1, -ratio), estimate <= 0
        )
