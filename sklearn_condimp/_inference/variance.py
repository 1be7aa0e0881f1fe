"""The variance of a score, and its p-value.

A score is `weights.T @ y`. Here the weights are a feature's residuals, as they weigh
each row's y in the sum. They are not sample weights, whose roots are in every array.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from .._data.dataset import Partition
from .._regression.solver import ROUNDING, orthonormal
from .._runtime.parallel import lazy
from .series import bartlett_factor

# A robust variance under the classical one is believed as far as its own relative
# variance is under this. Where a few rows carry a term, it is often far too small.
CREDIBLE = 0.05
_MAX_LEVERAGE = 0.9  # beyond it, a residual is too nearly 0 to be scaled up


def bias_allowance(fall: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Return how far a slope may still be off, given its `fall` from least squares.

    Structure that the bases found is a guide to what they missed (Oster 2019). More
    rows shrink the `error` and let the bases miss less, so it grows with both.
    """
    return fall * np.sqrt(error / (fall + error + 1e-300))


@dataclass(frozen=True)
class Noise:
    """What is known of y's errors. Arrays are (n, k), times the weights' roots."""

    residuals: np.ndarray  # given the feature too
    degrees: float  # of freedom of the residuals
    n_rows: int  # with weight
    subjects: Partition | None
    subject_degrees: float  # of freedom that are left between the subjects
    # (n,): each row's beyond the mean, without the feature. None if the residuals
    # already allow for leverage.
    leverages: np.ndarray | None
    is_discrete: bool  # y has two values, so a few rows tell little of their variance
    is_serial: bool = False
    cells: Partition | None = None  # of a map, within which errors may be alike
    credence: float = 1.0  # the share of the `bias_allowance` that is made

    def pvalue(
        self, weights: np.ndarray, y: np.ndarray, fall: np.ndarray | None = None
    ) -> float:
        """Test that every sum of a column of `weights` times an output has a mean of 0.

        The same sums of `fall` say how far the bases have lowered them.
        """
        weights = orthonormal(weights)
        if not weights.size or self.degrees < 2:
            return 1.0
        (variance, degrees), n_sums = self.variance(weights), self._n_sums(weights)
        size = np.linalg.norm(sums := weights.T @ y)
        if fall is not None and size:
            along = np.vdot(sums, weights.T @ fall).clip(0) / size
            bias = bias_allowance(along, np.sqrt(variance / n_sums))
            size = (size - self.credence * bias).clip(0)
        return float(fdtrc(n_sums, degrees, size**2 / variance))

    def variance(self, weights: np.ndarray) -> tuple[float, float]:
        """Return the summed variances of `weights.T @ y`, and their degrees."""
        loads = np.einsum("ij,ij->i", weights, weights)
        total, degrees = loads.sum(), self.degrees
        classical = total * self._squares.sum() / degrees
        inflation = self.inflation(weights)
        if (subjects := self.subjects) is None:
            by_unit, n_units = loads * self._squares, self.n_rows
        else:
            by_unit = np.square(self._influence(weights, subjects)).sum(axis=1)
            n_units = len(subjects.sizes)
            # As with a random intercept, for the share that lies between the subjects.
            share, loads = self._share_between(weights), subjects.sums(loads)
            ratio = self._residuals_between * degrees / self.subject_degrees
            classical *= 1 - share + share * max(ratio, 1)
            degrees = min(degrees, n_units / inflation - 1)
        if self.leverages is not None:
            # A unit with much leverage draws the fit to itself, as HC3 errors allow
            # for. The inflation covers the mean leverage.
            excess = (loads / total - 1 / n_units) * weights.shape[1]
            excess += subjects.sums(self.leverages) if subjects else self.leverages
            by_unit /= np.square(1 - excess.clip(0, _MAX_LEVERAGE))
        robust = max(inflation * by_unit.sum(), ROUNDING * classical)
        n_carriers = 1 / np.square(loads / total).sum()
        # Only what the robust variance adds rests on the few units that carry the term.
        added = 1 if self.is_discrete else max(1 - classical / robust, ROUNDING)
        degrees = min(degrees, max(n_carriers - 1, 1) / added)
        doubt = self._kurtosis / n_carriers
        variance = robust + max(classical - robust, 0) * doubt / (doubt + CREDIBLE)
        if self.is_serial:
            variance *= bartlett_factor(weights, self.residuals)
        if self.cells is not None:
            by_cell = inflation * np.square(self._influence(weights, self.cells)).sum()
            variance = max(variance, by_cell)
        return variance, max(degrees, 1)

    def inflation(self, values: np.ndarray) -> float:
        """Return by what factor the fit shrinks the squares of noise like `values`."""
        within = self.n_rows / self.degrees
        if self.subjects is None:
            return within
        between = len(self.subjects.sizes) / self.subject_degrees
        return within + self._share_between(values) * (between - within)

    def robust_variances(self, terms: np.ndarray, mix: np.ndarray) -> np.ndarray:
        """Return that of each column of `terms @ mix` times a y of one output."""
        inflation = self.n_rows / self.degrees
        if self.subjects is not None:
            inflation = max(inflation, len(self.subjects.sizes) / self.subject_degrees)
        if self.is_serial:
            inflation *= bartlett_factor(terms @ mix, self.residuals)
        influence = terms * self.residuals
        influence = self.subjects.sums(influence) if self.subjects else influence
        return inflation * (influence.T @ influence @ mix * mix).sum(axis=0)

    @lazy
    def _squares(self) -> np.ndarray:
        """Each row's, and never 0: y may be fitted to the last digit."""
        squares = np.einsum("ij,ij->i", self.residuals, self.residuals)
        return squares + ROUNDING**2 / self.n_rows

    @lazy
    def _kurtosis(self) -> float:
        """The squares' variance over their squared mean, or a normal law's if more."""
        return max(
            self.n_rows * np.square(self._squares / self._squares.sum()).sum() - 1, 2
        )

    def _influence(self, weights: np.ndarray, units: Partition | None) -> np.ndarray:
        """Return what each unit adds to each sum of a column times an output."""
        parts = ((self.residuals.T * column).T for column in weights.T)
        return np.hstack([units.sums(p) if units else p for p in parts])

    def _n_sums(self, weights: np.ndarray) -> float:
        """Return how many independent sums they are worth, by Satterthwaite's rule."""
        if weights.shape[1] * self.residuals.shape[1] == 1:
            return 1.0
        influence = self._influence(weights, self.subjects)
        products = influence.T @ influence + ROUNDING**3
        return products.trace() ** 2 / np.vdot(products, products)

    @lazy
    def _residuals_between(self) -> float:
        return self._share_between(self.residuals)

    def _share_between(self, values: np.ndarray) -> float:
        assert self.subjects is not None
        squares = (
            np.square(self.subjects.sums(values)).sum(axis=1) / self.subjects.sizes
        )
        return float(squares.sum() / max(np.vdot(values, values), 1e-300))
