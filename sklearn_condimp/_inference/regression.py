"""Least squares on lines, and ridge regression on bases beside them."""

from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import blas, lapack

from .._data.partition import Partition
from .._runtime.lazy import lazy

# Of a variable's variance. A table holds 7 digits, so less than this is rounding error.
ROUNDING = 1e-9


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
    return values - (values @ basis.T) @ basis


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
    def _grams(self) -> list[np.ndarray]:
        """The bases' lower products: over rows, and over subjects if there are any."""
        parts = [self.bases]
        if self.subjects is not None:
            parts.append(_between(self.bases, self.subjects))
        if not len(self.bases):
            return [np.zeros((0, 0))] * len(parts)
        # Float32 sums of more rows would round by about as much as the least penalty.
        chunks = (np.array_split(v, 1 + v.shape[1] // 16_384, axis=1) for v in parts)
        return [reduce(np.add, map(_lower_gram, part)) for part in chunks]

    def at(self, penalty: float) -> "Residuals":
        gram = inverse = self._grams[0]
        while len(gram):
            shifted = gram.astype(np.float64, order="F")
            np.fill_diagonal(shifted, shifted.diagonal() + penalty)
            factor, failed = lapack.dpotrf(shifted, lower=1, overwrite_a=1)
            if not failed:
                inverse = _symmetric(lapack.dpotri(factor, lower=1, overwrite_c=1)[0])
                break
            penalty *= 4  # rounding has left the products indefinite
        # The trace of the squared residual maker.
        n_rows, n_fixed = self.bases.shape[1], n_means(self.factors) + len(self.lines)
        degrees = n_rows - n_fixed - len(gram) + penalty**2 * np.vdot(inverse, inverse)
        between = 1.0
        if self.subjects is not None:
            lower, n_subjects = self._grams[1], len(self.subjects.sizes)
            fitted = np.vdot(inverse + penalty * inverse @ inverse, _symmetric(lower))
            fitted += 1 + np.square(_between(self.lines, self.subjects)).sum()
            fitted += sum(factor.overlap(self.subjects) - 1 for factor in self.factors)
            between = max(n_subjects - fitted, 1) / n_subjects
        return Residuals(self.bases, inverse, degrees, between)


def _lower_gram(values: np.ndarray) -> np.ndarray:
    return blas.ssyrk(1, values.T, trans=1, lower=1).astype(np.float64)


def _symmetric(lower: np.ndarray) -> np.ndarray:
    whole = np.add(lower, lower.T, order="C")
    np.fill_diagonal(whole, lower.diagonal())
    return whole


def _between(values: np.ndarray, subjects: Partition) -> np.ndarray:
    return (subjects.sums(values) / np.sqrt(subjects.sizes)).astype(np.float32)


@dataclass(frozen=True)
class Residuals:
    """Takes a variable to what a `Ridge` leaves of it, at one penalty."""

    bases: np.ndarray
    inverse: np.ndarray
    degrees: float  # of freedom: what is left of white noise, times the rows
    between: float  # the share that is left of noise that a subject's rows have alike

    def __call__(self, *parts: np.ndarray) -> list[np.ndarray]:
        values = np.concatenate(parts)  # one pass over the bases serves them all
        slopes = (values.astype(np.float32) @ self.bases.T) @ self.inverse
        values -= slopes.astype(np.float32) @ self.bases
        ends = pairwise(accumulate(map(len, parts), initial=0))
        return [values[start:stop] for start, stop in ends]
