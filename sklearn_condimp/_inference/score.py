"""The p-value of sums of weights times y, given y's residuals."""

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.special import fdtrc, stdtr

from .._data.partition import Partition
from .._runtime.lazy import lazy
from .regression import ROUNDING, whitening
from .rows import autocorrelations


@dataclass(frozen=True)
class ScoreTest:
    """y, and what is known of its errors. Arrays of values are (n_variables, n)."""

    y: np.ndarray
    residuals: np.ndarray  # given the feature too
    # For a bounded y, those without the feature. They then show each row's variance.
    null_residuals: np.ndarray | None
    weights: np.ndarray  # all values were multiplied by their roots
    degrees: float  # of freedom of the residuals
    subjects: Partition | None
    between: float  # see `Residuals`
    is_serial: bool  # the rows were filtered as a series

    def pvalue(self, terms: np.ndarray, bias: np.ndarray | None = None) -> float:
        """For the hypothesis that all sums of a term times an output have mean 0.

        Up to `bias` may have been left in y, and does not count.
        """
        terms = whitening(terms @ terms.T, ROUNDING) @ terms
        if not len(terms) or self.degrees < 2:
            return 1.0
        weighted, sandwich = (terms * self.weights) @ terms.T, self._sandwich(terms)
        mean, degrees, is_pooled = self._larger(
            weighted.trace() * self._covariance.trace(), sandwich.trace(), terms
        )
        # Satterthwaite's law for a sum of squares. For one sum, it is the t test. The
        # pooled covariance is the Kronecker product of two.
        factors = (weighted, self._covariance) if is_pooled else (sandwich,)
        n_sums = prod(v.trace() ** 2 / np.vdot(v, v) for v in factors)
        sums = terms @ self.y.T
        squares = np.vdot(sums, sums)
        if bias is not None and squares:
            squares *= (1 - np.clip(np.vdot(sums, terms @ bias.T) / squares, 0, 1)) ** 2
        return float(fdtrc(n_sums, degrees, squares / mean))

    def one_sided(self, terms: np.ndarray, bias: np.ndarray, inflation: float) -> float:
        """Of the one sum in which each output has its own term."""
        if np.vdot(terms, terms) <= ROUNDING or self.degrees < 2:
            return 1.0
        influence = self._by_unit(np.sum(terms * self._spreads, axis=0, keepdims=True))
        pooled = np.vdot((terms * self.weights) @ terms.T, self._covariance)
        variance, degrees, _ = self._larger(
            pooled, np.vdot(influence, influence), terms
        )
        total = np.vdot(terms, self.y) - max(np.vdot(terms, bias), 0)
        return float(stdtr(degrees, -total / np.sqrt(inflation * variance)))

    def standard_error(self, weights: np.ndarray) -> tuple[float, float]:
        """Of `weights` (n,) times a y of one output, with its degrees of freedom."""
        terms = weights[np.newaxis]
        pooled = (weights * self.weights) @ weights * self._covariance.item()
        influence = self._by_unit(terms * self._spreads)
        variance, degrees, _ = self._larger(
            pooled, np.vdot(influence, influence), terms
        )
        return variance**0.5, degrees

    @lazy
    def _covariance(self) -> np.ndarray:
        """Of the errors. y has unit squares, and may be fitted to the last digit."""
        floor = ROUNDING**2 * np.eye(len(self.y))
        return (self.residuals @ self.residuals.T + floor) / self.degrees

    @property
    def _spreads(self) -> np.ndarray:
        return self.residuals if self.null_residuals is None else self.null_residuals

    def _by_unit(self, values: np.ndarray) -> np.ndarray:
        return values if self.subjects is None else self.subjects.sums(values)

    def _sandwich(self, terms: np.ndarray) -> np.ndarray:
        # In float32, as many terms times many outputs take much memory.
        parts = (self._by_unit(term * self._spreads) for term in terms)
        influence = np.concatenate([part.astype(np.float32) for part in parts])
        return (influence @ influence.T).astype(np.float64)

    def _larger(
        self, pooled: float, sandwich: float, terms: np.ndarray
    ) -> tuple[float, float, bool]:
        """Of two covariances' traces, with its degrees of freedom and if it is pooled.

        The sandwich alone is far too small whenever a few units carry the term.
        """
        inflation, degrees = terms.shape[1] / self.degrees, self.degrees
        if self.is_serial:
            # Bartlett's formula, for the memory that the filter has left.
            factor = max(1, 1 + 2 * autocorrelations(terms) @ self._autocorrelations)
            pooled, sandwich = factor * pooled, factor * sandwich
        if (subjects := self.subjects) is not None:
            n_subjects = len(subjects.sizes)
            share = self._share_between(terms)
            # As with a random intercept: the ratio of two mean squares.
            ratio = self._residuals_between * self.degrees / n_subjects
            pooled = pooled * (1 - share + share * max(ratio / self.between, 1))
            inflation = share / self.between + (1 - share) * inflation
            degrees = min(degrees, max(n_subjects / inflation - 1, 1))
        if inflation * sandwich <= pooled:
            return pooled, degrees, True
        if self.null_residuals is not None:  # then few units give a small z anyway
            return inflation * sandwich, degrees, False
        loads = self._by_unit(np.square(terms).sum(axis=0, keepdims=True))[0]
        n_carriers = loads.sum() ** 2 / (loads @ loads)
        return inflation * sandwich, min(degrees, max(n_carriers - 1, 1)), False

    @lazy
    def _autocorrelations(self) -> np.ndarray:
        return autocorrelations(self.residuals)

    @lazy
    def _residuals_between(self) -> float:
        return self._share_between(self.residuals)

    def _share_between(self, values: np.ndarray) -> float:
        assert self.subjects is not None
        squares = np.square(self.subjects.sums(values)) / self.subjects.sizes
        return float(squares.sum() / max(np.vdot(values, values), 1e-300))
