"""The independent units behind a mean: rows, subjects, or pairs of neighbours."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from scipy.special import stdtr

from .._core.adjust import take_out
from .._data.partition import Partition
from .._lazy import lazy


@dataclass(frozen=True)
class Units:
    """Rows or subjects. Arrays of values have the rows on their last axis."""

    weights: np.ndarray  # add up to 1; 0 for a row that was never judged
    subjects: Partition | None
    strata: Partition | None

    @lazy
    def count(self) -> int:
        if self.subjects is None:
            return int(np.count_nonzero(self.weights))
        return len(np.unique(self.subjects.labels[self.weights > 0]))

    def only(self, mask: np.ndarray) -> "Units":
        weights = self.weights * mask
        return Units(weights / (weights.sum() or 1), self.subjects, self.strata)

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

    def residuals(
        self, arrays: list[np.ndarray], terms: np.ndarray
    ) -> list[np.ndarray]:
        """Each of `arrays` less its weighted regression on `terms`, within strata."""
        values = np.concatenate([a for a in arrays if len(a)], dtype=np.float64)
        if self.strata is not None:
            values, terms = (
                self.strata.centre(v, self.weights > 0) for v in (values, terms)
            )
        if terms.dtype != np.float32:
            terms = terms / np.abs(terms).max(axis=1, keepdims=True).clip(1e-300)
        values = np.ascontiguousarray(values)
        take_out(values, np.ascontiguousarray(terms, np.float32), self.weights)
        bounds = accumulate(map(len, arrays), initial=0)
        return [values[start:end] for start, end in pairwise(bounds)]

    def upper_tail(
        self, estimate: np.ndarray, error: np.ndarray, degrees: int | None = None
    ) -> np.ndarray:
        """The one-sided p-value of a t test against 0."""
        ratio = np.divide(estimate, np.where(error > 0, error, 1))
        return np.where(
            error > 0, stdtr(degrees or self.count - 1, -ratio), estimate <= 0
        )


@dataclass(frozen=True)
class Pairs(Units):
    """Distinct pairs of rows. Those that share a row are not independent."""

    rows: np.ndarray  # (2, n_pairs)

    @lazy
    def _by_row(self) -> Partition:
        return Partition(self.rows.ravel())

    def variance(self, influence: np.ndarray) -> np.ndarray:
        both = np.concatenate([influence, influence], axis=-1)
        sums = self._by_row.sums(both.reshape(-1, both.shape[-1]))
        own = np.square(influence).sum(axis=-1)
        # Summing by row counts each pair's own square twice.
        return np.maximum(np.square(sums).sum(axis=-1).reshape(own.shape) - own, own)
