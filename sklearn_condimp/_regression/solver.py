"""Weighted least squares on linear terms, and ridge regression on further bases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._core.linalg import factorize, gram, subtract_fit
from .._data.partition import Partition

# Of a variable's variance. A table holds 7 digits, so less than this is rounding error.
ROUNDING = 1e-10
# Under this share of its variance, a variable's residual is too little to test.
DETERMINED = 1e-4
_N_SWEEPS = 10  # over crossed factors; each leaves a small share of the last's error


def stack(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join vectors (n,) and matrices (n, k) as the columns of a new Fortran array."""
    rows = [part.T if part.ndim > 1 else part[np.newaxis] for part in parts]
    out = np.empty((sum(map(len, rows)), rows[0].shape[1]))
    return np.concatenate(rows, out=out).T


def standardize(values: np.ndarray) -> np.ndarray:
    """Give each column a mean of 0 and a variance of 1. A constant one becomes 0."""
    values = values - values[:1]  # which leaves a constant exactly 0
    values = values / np.abs(values).max(axis=0).clip(1e-300)  # so no square overflows
    values -= values.mean(axis=0)
    return values / np.sqrt(np.square(values).mean(axis=0)).clip(1e-300)


def spread(values: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, in any unit. A constant one's is 1."""
    values = values - values[:1]
    sizes = np.abs(values).max(axis=0).clip(1e-300)  # so that no square overflows
    spreads = (values / sizes).std(axis=0) * sizes
    return np.where(spreads > 0, spreads, 1)


def whitening(products: np.ndarray, least: float) -> np.ndarray:
    """Return the matrix that makes variables with these `products` orthonormal.

    The largest direction comes first. Those with squares under `least` are left out.
    """
    if len(products) < 2:  # most features have one term, and the call would dominate
        return products[:, products[:1].ravel() > least] ** -0.5
    squares, axes = np.linalg.eigh(products)
    return (axes[:, squares > least] / np.sqrt(squares[squares > least]))[:, ::-1]


def orthonormal(values: np.ndarray, least: float = ROUNDING) -> np.ndarray:
    """Return a basis for the columns, without directions of squares under `least`."""
    return values @ whitening(values.T @ values, least)


def residualize(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the residuals of least squares on an orthonormal `basis`."""
    return values - np.dot(basis, basis.T @ values)  # `@` is slow for a single column


@dataclass(frozen=True)
class Rows:
    """How the rows enter a regression."""

    weights: np.ndarray | None = None  # with a mean of 1 where they are positive
    factors: tuple[Partition, ...] = ()  # fixed effects: a mean for each level
    autocorrelation: float = 0.0  # each row loses this share of the previous one

    def weights_of(self, n_rows: int) -> np.ndarray:
        """Return the weights, which are 1 if there are none."""
        return np.ones(n_rows) if self.weights is None else self.weights

    def filter(self, values: np.ndarray) -> np.ndarray:
        """Take out the autocorrelation as Prais and Winsten do, in place."""
        if self.autocorrelation:
            values[1:] -= self.autocorrelation * values[:-1]
            values[0] *= np.sqrt(1 - self.autocorrelation**2)
        return values

    def demean(self, values: np.ndarray) -> np.ndarray:
        """Take out the fixed effects, in place."""
        for factor in self.factors * (_N_SWEEPS if len(self.factors) > 1 else 1):
            values -= factor.means(values, self.weights)
        return values

    def scale(self, values: np.ndarray) -> np.ndarray:
        """Multiply by the weights' roots, after which the rows count alike."""
        return values if self.weights is None else (values.T * self.weights**0.5).T


class Regression:
    """Weighted least squares on `terms` (n, k), and on the rows' fixed effects.

    The first `n_linear` terms are a constant and standardized variables. The others are
    bases, whose squared slopes are penalized by `alpha`. An infinite one leaves them out.
    """

    def __init__(self, terms: np.ndarray, n_linear: int, rows: Rows) -> None:
        self.terms, self.n_linear = rows.demean(rows.filter(terms)), n_linear
        self.rows, self._gram = rows, gram(rows.scale(terms))
        self._factors: dict[float, np.ndarray] = {}

    @classmethod
    def linear(
        cls, terms: Sequence[np.ndarray], n_rows: int, rows: Rows
    ) -> "Regression":
        """Regress on a constant and on these terms alone."""
        matrix = stack([np.ones(n_rows), *terms])
        return cls(matrix, matrix.shape[1], rows)

    @property
    def n_parameters(self) -> int:
        """The number of those without a penalty."""
        return self.n_linear + sum(len(f.sizes) - 1 for f in self.rows.factors)

    def residuals(self, values: np.ndarray, alpha: float = np.inf) -> np.ndarray:
        """Return those of `values` (n, m), also for the rows without weight."""
        if alpha not in self._factors:
            self._factors[alpha] = self._factorize(self._gram, alpha)
        return self._subtract(values, self._factors[alpha], self.rows.weights)

    def held_out_residuals(
        self, values: np.ndarray, rows: np.ndarray, alphas: Sequence[float]
    ) -> np.ndarray:
        """Return those of `rows` from a fit to the others: (n_alphas, len(rows), m)."""
        weights = self.rows.weights_of(len(values)).copy()
        held_out = Rows(weights[rows]).scale(np.asfortranarray(self.terms[rows]))
        products, weights[rows] = self._gram - gram(held_out), 0
        factors = (self._factorize(products, alpha) for alpha in alphas)
        return np.array([self._subtract(values, f, weights)[rows] for f in factors])

    def _factorize(self, products: np.ndarray, alpha: float) -> np.ndarray:
        size = self.n_linear if alpha == np.inf else len(products)
        factor = products[:size, :size].copy("F")
        diagonal = factor.ravel("F")[:: size + 1]
        # So slight a penalty only settles which of collinear terms gets the slope.
        diagonal += ROUNDING * len(self.terms)
        diagonal[self.n_linear :] += alpha
        factorize(factor)
        return factor

    def _subtract(
        self, values: np.ndarray, factor: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray:
        out = self.rows.demean(np.array(values, dtype=np.float64, order="F"))
        weighted = out if weights is None else (out.T * weights).T
        subtract_fit(self.terms[:, : len(factor)], factor, weighted, out)
        return out
