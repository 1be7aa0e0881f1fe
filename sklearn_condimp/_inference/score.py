"""The p-value of sums of weights times y, given y's residuals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, stdtr

from .._data.partition import Partition
from .regression import ROUNDING, whitening


@dataclass(frozen=True)
class Noise:
    """y, and what is known of its errors. Arrays of values are (n_variables, n)."""

    y: np.ndarray
    residuals: np.ndarray  # given the feature too
    spreads: np.ndarray  # the residuals that show each row's variance
    weights: np.ndarray  # all values were multiplied by their roots
    degrees: float  # of freedom of the residuals
    subjects: Partition | None
    between: float  # see `Residuals`

    def pvalue(self, terms: np.ndarray, bias: np.ndarray | None = None) -> float:
        """For the hypothesis that all sums of a term times an output have mean 0.

        Up to `bias` may have been left in y, and does not count.
        """
        terms = whitening(terms @ terms.T, ROUNDING) @ terms
        if not len(terms):
            return 1.0
        influence = (terms[:, np.newaxis] * self.spreads).reshape(-1, terms.shape[1])
        pooled = np.kron((terms * self.weights) @ terms.T, self._covariance)
        covariance, degrees = self._larger(pooled, influence, terms)
        # Satterthwaite's law for a sum of squares. For one sum, it is the t test.
        mean, sums = covariance.trace(), terms @ self.y.T
        n_sums = mean**2 / np.vdot(covariance, covariance)
        squares = np.vdot(sums, sums)
        if bias is not None and squares:
            squares *= (1 - np.clip(np.vdot(sums, terms @ bias.T) / squares, 0, 1)) ** 2
        return float(fdtrc(n_sums, degrees, squares / mean))

    def one_sided(self, terms: np.ndarray, bias: np.ndarray, inflation: float) -> float:
        """Of the one sum in which each output has its own term."""
        if np.vdot(terms, terms) <= ROUNDING:
            return 1.0
        influence = np.sum(terms * self.spreads, axis=0, keepdims=True)
        pooled = np.vdot((terms * self.weights) @ terms.T, self._covariance)
        variance, degrees = self._larger(np.array([[pooled]]), influence, terms)
        error = np.sqrt(inflation * variance.item())
        total = np.vdot(terms, self.y) - max(np.vdot(terms, bias), 0)
        return float(stdtr(degrees, -total / error))

    @property
    def _covariance(self) -> np.ndarray:
        """Of the errors. y has unit squares, and may be fitted to the last digit."""
        floor = ROUNDING**2 * np.eye(len(self.y))
        return (self.residuals @ self.residuals.T + floor) / self.degrees

    def _larger(
        self, pooled: np.ndarray, influence: np.ndarray, terms: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The pooled or the sandwich covariance, and its degrees of freedom.

        The sandwich alone is far too small whenever a few rows carry the term.
        """
        inflation, degrees = terms.shape[1] / self.degrees, self.degrees
        if (subjects := self.subjects) is not None:
            influence = subjects.sums(influence)
            squares = np.square(subjects.sums(terms)) / subjects.sizes
            share = squares.sum() / np.vdot(terms, terms)
            inflation = share / self.between + (1 - share) * inflation
            degrees = min(degrees, max(len(subjects.sizes) / inflation - 1, 1))
        sandwich = inflation * influence @ influence.T
        return max(pooled, sandwich, key=np.trace), degrees
