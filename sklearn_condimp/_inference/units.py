"""The independent units behind a mean: rows or subjects."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from .._conditioning.learners.scores import rank
from .._data.partition import Partition
from .._data.target import Target
from .._runtime.lazy import lazy

_ROWS_PER_BIN = 20  # of y: the mean of so many weights is steady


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
            sums = self.subjects.sums(influence.reshape(-1, influence.shape[-1]))
            influence = sums.reshape(*influence.shape[:-1], -1)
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


def neutral_weights(weights: np.ndarray, target: Target) -> np.ndarray:
    """The weights, less what y explains of them.

    Weights that go with y would make it look predictable without any feature.
    """
    if not np.ptp(weights):
        return weights
    if target.classes:
        labels = np.unique(target.values, axis=0, return_inverse=True)[1].ravel()
    else:
        levels, counts = rank(target.values[:, 0])
        labels = (np.cumsum(counts) - counts)[levels] // _ROWS_PER_BIN
    alike = Partition(labels)
    return weights * alike.sizes[labels] / np.bincount(labels, weights)[labels]
