"""Least squares on lines, and ridge regression on bases beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from .._core.cholesky import inverse_root
from .._data.partition import Partition
from .._runtime.lazy import lazy

# Of a variable's variance. A table holds 7 digits, so less than this is rounding error.
ROUNDING = 1e-9
_SUMMED_ROWS = 16_384  # float32 sums of more would round by about the least penalty


def whitening(gram: np.ndarray, least: float) -> np.ndarray:
    """Makes variables orthonormal, less the directions of squares under `least`."""
    if len(gram) < 2:  # most features have one term, and LAPACK's call would dominate
        return gram[gram[:, :1].ravel() > least] ** -0.5
    squares, axes = np.linalg.eigh(gram)
    kept = squares > least
    return (axes[:, kept] / np.sqrt(squares[kept])).T[::-1]


def orthonormal(values: np.ndarray) -> np.ndarray:
    """A basis for variables of about unit variance."""
    return whitening(values @ values.T, ROUNDING * values.shape[1]) @ values


def span(values: np.ndarray) -> np.ndarray:
    """An orthonormal basis for variables whose squares add up to about 1 or less."""
    return whitening(values @ values.T, ROUNDING) @ values


def less(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The residuals of least squares on an orthonormal `basis`."""
    fitted = np.dot(values @ basis.T, basis)  # `@` is slow for a basis of one variable
    return np.subtract(values, fitted, out=fitted)


def split_like(values: np.ndarray, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Undo the concatenation of `parts`."""
    ends = pairwise(accumulate(map(len, parts), initial=0))
    return [values[..., start:stop, :] for start, stop in ends]


def n_means(factors: list[Partition]) -> int:
    """The degrees of freedom of a constant and of crossed factors."""
    return 1 + sum(len(factor.sizes) - 1 for factor in factors)


@dataclass(frozen=True)
class Ridge:
    """The regression on `bases`. They and all values are orthogonal to `lines`."""

    lines: np.ndarray  # orthonormal
    factors: list[Partition]  # whose means were taken out beforehand
    bases: np.ndarray  # float32
    subjects: Partition | None

    @lazy
    def _gram(self) -> np.ndarray:
        return _gram(self.bases)

    def at(self, penalty: float) -> "Residuals":
        penalty, root = inverse_root(self._gram, penalty)
        root = root.astype(np.float32)
        shrinkage = root.T @ root  # the residual maker, in terms of the slopes
        shrinkage *= penalty
        # The trace of the squared residual maker.
        n_rows, n_fixed = self.bases.shape[1], n_means(self.factors) + len(self.lines)
        degrees = n_rows - n_fixed - len(root) + float(np.vdot(shrinkage, shrinkage))
        between = 1.0
        if self.subjects is not None:
            gram, fitted = self._between_subjects
            weights = shrinkage + shrinkage @ shrinkage.T
            fitted += float(np.vdot(weights, gram)) / penalty
            n_subjects = len(self.subjects.sizes)
            between = max(n_subjects - fitted, 1) / n_subjects
        return Residuals(self.bases, penalty, root, degrees, between)

    @lazy
    def _between_subjects(self) -> tuple[np.ndarray, float]:
        """The bases' products, and the degrees of freedom that all else takes."""
        subjects = self.subjects
        assert subjects is not None
        fitted = 1 + np.square(_between(self.lines, subjects)).sum()
        fitted += sum(factor.overlap(subjects) - 1 for factor in self.factors)
        rows = np.flatnonzero(subjects.sizes[subjects.labels] > 1)
        if len(rows) > len(subjects.sizes):
            return _gram(_between(self.bases, subjects)), float(fitted)
        # Where a few rows have copies, it is less work to take off what is within.
        within = subjects.take(rows).deviations(self.bases.take(rows, axis=1))
        return self._gram - _gram(within), float(fitted)


def _gram(values: np.ndarray) -> np.ndarray:
    gram = np.zeros((len(values), len(values)))
    for start in range(0, values.shape[1], _SUMMED_ROWS):
        chunk = values[:, start : start + _SUMMED_ROWS]
        gram += chunk @ chunk.T
    return gram


def _between(values: np.ndarray, subjects: Partition) -> np.ndarray:
    scales = subjects.sizes.astype(np.float32) ** -0.5
    return np.multiply(subjects.sums(values), scales, dtype=np.float32)


@dataclass(frozen=True)
class Residuals:
    """Takes a variable to what a `Ridge` leaves of it, at one penalty."""

    bases: np.ndarray
    penalty: float
    root: np.ndarray  # of the inverse of their penalized products
    degrees: float  # of freedom: what is left of white noise, times the rows
    between: float  # the share that is left of noise that a subject's rows have alike

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values - self._solve(products(values, self.bases)) @ self.bases

    def once_and_twice(self, values: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The residuals, and theirs in turn, given the `products` with the bases."""
        slopes = self._solve(sums)
        # The residuals' own products are the penalty times the slopes.
        both = np.concatenate([slopes, slopes + self._solve(self.penalty * slopes)])
        return values - (both @ self.bases).reshape(2, *values.shape)

    def _solve(self, sums: np.ndarray) -> np.ndarray:
        return (self.root @ sums.T).T @ self.root


def products(values: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """(n_variables, n_bases). BLAS is quicker with the larger factor first."""
    return (bases @ values.T.astype(np.float32)).T
