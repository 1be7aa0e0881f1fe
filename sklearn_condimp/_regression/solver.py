"""Weighted least squares on linear terms, and ridge regression on further bases."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from .._core.linalg import (
    factorize,
    products,
    solve,
    sparse_products,
    standardize_in_place,
    subtract_fit,
)
from .._core.records import Block, SparseTerms
from .._data.dataset import Partition
from .._runtime.parallel import lazy

# Of a variable's variance. A table holds 7 digits, so less than this is rounding error.
ROUNDING = 1e-10
# Under this share of its variance, a variable's residual is too little to test.
DETERMINED = 1e-4
_N_PROBES = 16  # vectors of random signs, on which a trace is measured
_N_EXTREME = 32  # rows whose leverage is taken. Few others have one that matters.
_N_SWEEPS = 10  # over crossed factors; each leaves a small share of the last's error


def stack(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join vectors (n,) and matrices (n, k) as the columns of a new Fortran array."""
    rows = [part.T if part.ndim > 1 else part[np.newaxis] for part in parts]
    out = np.empty((sum(map(len, rows)), rows[0].shape[1]))
    return np.concatenate(rows, out=out).T


def standardize(values: np.ndarray) -> np.ndarray:
    """Give each column a mean of 0 and a variance of 1. A constant one becomes 0."""
    values = np.array(values, dtype=np.float64, order="F")
    standardize_in_place(values if values.ndim > 1 else values[:, np.newaxis])
    return values


def spread(values: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, in any unit. A constant one's is 1."""
    values = values - values[:1]
    sizes = np.abs(values).max(axis=0).clip(1e-300)  # so that no square overflows
    spreads = (values / sizes).std(axis=0) * sizes
    return np.where(spreads > 0, spreads, 1)


def whitening(gram: np.ndarray, least: float) -> np.ndarray:
    """Return the matrix that makes variables with these inner products orthonormal.

    The largest direction comes first. Those with squares under `least` are left out.
    """
    if len(gram) < 2:  # most features have one term, and the call would dominate
        return gram**-0.5 if gram.size and gram[0, 0] > least else gram[:, :0]
    squares, axes = np.linalg.eigh(gram)
    n_small = squares.searchsorted(least, "right")
    return (axes[:, n_small:] / np.sqrt(squares[n_small:]))[:, ::-1]


def orthonormal(values: np.ndarray, least: float = ROUNDING) -> np.ndarray:
    """Return a basis for the columns, without directions of squares under `least`."""
    return np.dot(values, whitening(values.T.dot(values), least))


def residualize(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the residuals of least squares on an orthonormal `basis`."""
    return values - basis.dot(basis.T.dot(values))  # `@` is slow for a single column


@dataclass(frozen=True)
class Rows:
    """How the rows enter a regression."""

    weights: np.ndarray | None = None  # with a mean of 1 where they are positive
    factors: tuple[Partition, ...] = ()  # fixed effects: a mean for each level
    autocorrelation: float = 0.0  # each row loses this share of the previous one

    @lazy
    def n_means(self) -> int:
        """The fixed effects' degrees of freedom. A region's add none to its sites'."""
        if not self.factors:
            return 0
        factors = sorted(self.factors, key=lambda factor: -len(factor.sizes))
        return int(
            sum(
                np.count_nonzero(coarser.sums(self.weights_of(len(coarser.labels)))) - 1
                for k, coarser in enumerate(factors)
                if not any(map(coarser.is_union_of, factors[:k]))
            )
        )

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
        """Take out the fixed effects, in place. In a series, `filter` comes first."""
        if len(self.factors) < 2 and not (self.factors and self.autocorrelation):
            for factor in self.factors:
                values -= factor.means(values, self.weights)
            return values
        sums = self._dummies.T @ self.weigh(values)
        if self.autocorrelation:
            effects = self._factorized_gram.solve(sums)
        else:
            # Gauss-Seidel, as crossed factors can fill in a factorization.
            effects = np.zeros(sums.shape)
            for at, gram, totals in self._gram_by_factor * _N_SWEEPS:
                effects[at] += ((sums[at] - gram @ effects).T / totals).T
        values -= self._dummies @ effects
        return values

    @lazy
    def _dummies(self) -> sparse.csr_array:
        """The fixed effects' dummies, after the `filter`.

        A filtered row holds some of the previous row's level, which no mean takes out.
        """
        n_rows = len(self.factors[0].labels)
        own = np.append(np.sqrt(1 - self.autocorrelation**2), np.ones(n_rows - 1))
        step = sparse.diags([own, -self.autocorrelation], [0, -1], (n_rows, n_rows))
        identity = sparse.identity(n_rows, format="csr")
        levels = [identity[f.labels, : len(f.sizes)] for f in self.factors]
        return sparse.csr_array(step @ sparse.hstack(levels))

    @lazy
    def _gram(self) -> sparse.csr_array:
        """The dummies' weighted products. Empty or nested levels need the ridge."""
        dummies = self._dummies
        gram = dummies.T @ sparse.diags(self.weights_of(dummies.shape[0])) @ dummies
        return sparse.csr_array(gram + ROUNDING * sparse.identity(gram.shape[0]))

    @lazy
    def _factorized_gram(self) -> SuperLU:
        return splu(sparse.csc_matrix(self._gram))

    @lazy
    def _gram_by_factor(self) -> list[tuple[slice, sparse.csr_array, np.ndarray]]:
        """Each factor's place among the levels, its rows, and their diagonal."""
        ends = [0, *accumulate(len(factor.sizes) for factor in self.factors)]
        places = map(slice, ends[:-1], ends[1:])
        return [(at, self._gram[at], self._gram.diagonal()[at]) for at in places]

    def centre(self, values: np.ndarray) -> np.ndarray:
        """Return `values` (n, k) less their weighted means and the fixed effects."""
        values = self.demean(stack([values]))
        total = len(values) if self.weights is None else self.weights.sum()
        return values - self.weigh(values).sum(axis=0) / total

    def weigh(self, values: np.ndarray) -> np.ndarray:
        """Multiply by the weights."""
        return values if self.weights is None else (values.T * self.weights).T

    def prepare(self, terms: Block) -> Block:
        """Return the terms after the `filter` and the fixed effects, maybe in place."""
        if isinstance(terms, SparseTerms):
            if not (self.factors or self.autocorrelation):
                return terms
            terms = terms.to_dense()
        return self.demean(self.filter(np.asfortranarray(terms)))

    def products(self, first: Block, second: Block) -> np.ndarray:
        """Return the weighted products (k, l) of two blocks' terms."""
        if isinstance(second, SparseTerms):
            if isinstance(first, SparseTerms):
                return sparse_products(second, first, self.weights_of(first.shape[0])).T
            return self.products(second, first).T
        if isinstance(first, SparseTerms):
            return products([first], np.asfortranarray(self.weigh(second)))
        return self.weigh(first).T.dot(second)  # `@` would often keep the GIL

    def scale(self, values: np.ndarray) -> np.ndarray:
        """Multiply by the weights' roots, after which the rows count alike."""
        return values if self.weights is None else (values.T * self.weights**0.5).T


@dataclass(frozen=True)
class Regression:
    """Weighted least squares on some `blocks` of terms, and on the rows' fixed effects.

    The first `n_linear` terms are a constant and standardized variables. The others are
    bases, whose squared slopes are penalized by `alpha`. Infinity leaves them out.
    """

    rows: Rows
    blocks: tuple[Any, ...] = ()  # each is (n_rows, k). Only bases may be sparse.
    gram: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # lower triangle
    n_linear: int = 0
    parent: "Regression | None" = None  # the same without the bases, if it has any
    _factors: dict[float, np.ndarray] = field(default_factory=dict)

    @classmethod
    def linear(
        cls, terms: Sequence[np.ndarray], n_rows: int, rows: Rows
    ) -> "Regression":
        """Regress on a constant and on these terms."""
        return cls(rows).with_linear([np.ones(n_rows), *terms])

    def with_linear(self, terms: Sequence[np.ndarray]) -> "Regression":
        """Add terms without a penalty, before there are any bases."""
        wider = self.with_bases(stack(terms))
        return Regression(self.rows, wider.blocks, wider.gram, len(wider.gram))

    def with_bases(self, *bases: Block) -> "Regression":
        """Add blocks of penalized terms. They may be overwritten."""
        new = [self.rows.prepare(block) for block in bases if block.shape[1]]
        blocks, old = (*self.blocks, *new), len(self.gram)
        ends = [0, *accumulate(block.shape[1] for block in blocks)]
        gram = np.zeros((ends[-1], ends[-1]), order="F")
        gram[:old, :old] = self.gram
        for i in range(len(self.blocks), len(blocks)):
            for j in range(i + 1):
                at = slice(*ends[i : i + 2]), slice(*ends[j : j + 2])
                gram[at] = self.rows.products(blocks[i], blocks[j])
        return Regression(self.rows, blocks, gram, self.n_linear, self.least_squares)

    def only(self, is_kept: np.ndarray) -> "Regression":
        """Keep the terms in this mask, of a single linear block. None is copied."""
        changes = np.flatnonzero(is_kept[1:] != is_kept[:-1]) + 1
        ends = [0, *changes.tolist(), len(is_kept)]
        runs = [slice(a, b) for a, b in pairwise(ends) if is_kept[a]]
        gram = self.gram.T[is_kept][:, is_kept].T
        blocks = tuple(self.blocks[0][:, run] for run in runs)
        return Regression(self.rows, blocks, np.asfortranarray(gram), len(gram))

    @property
    def least_squares(self) -> "Regression":
        """The regression on the linear terms alone."""
        return self.parent or self

    @property
    def n_parameters(self) -> int:
        """The number of those without a penalty."""
        return self.n_linear + self.rows.n_means

    def residuals(self, values: np.ndarray, alpha: float = np.inf) -> np.ndarray:
        """Return those of `values` (n, m), also for the rows without weight."""
        if self.parent and alpha == np.inf:
            return self.parent.residuals(values)
        values, factor = self.rows.demean(stack([values])), self._factor(alpha)
        subtract_fit(self.blocks, solve(factor, self._sums(values)), values)
        return values

    def residuals_twice(self, values: np.ndarray, alpha: float) -> list[np.ndarray]:
        """Return the `residuals`, and theirs in turn."""
        values, factor = self.rows.demean(stack([values])), self._factor(alpha)
        slopes = solve(factor, self._sums(values))
        # The residuals' own sums are the penalties times the slopes.
        again = solve(factor, self._penalties(alpha)[:, np.newaxis] * slopes)
        both = stack([values, values])
        subtract_fit(self.blocks, stack([slopes, slopes + again]), both)
        return [both[:, : values.shape[1]], both[:, values.shape[1] :]]

    def n_effective(self, alpha: float) -> float:
        """Return the degrees of freedom that the terms take from the residuals.

        That is n - tr M². The trace is measured on random signs, to within about 2%.
        """
        factor, penalties = self._factor(alpha), self._penalties(alpha)
        roots = np.sqrt(penalties)[:, np.newaxis]
        kept = roots * solve(factor, roots * _signs(len(factor)))
        # Fixed effects leave nothing of the constant's own column.
        n_means = self.rows.n_means + bool(self.rows.factors)
        return n_means + len(factor) - np.square(kept).mean(axis=1).sum()

    @lazy
    def leverages(self) -> np.ndarray:
        """Those of the most extreme rows in least squares, and 0 for the others."""
        if self.parent:
            return self.parent.leverages
        weights = self.rows.weights_of(len(self.blocks[0]))
        sizes = weights * sum(np.einsum("ij,ij->i", b, b) for b in self.blocks)
        n_rows = min(_N_EXTREME, len(sizes))
        rows = np.flatnonzero(sizes >= np.partition(sizes, -n_rows)[-n_rows])
        terms = stack([block[rows] for block in self.blocks]).T
        found = np.zeros(len(sizes))
        found[rows] = (terms * solve(self._factor(np.inf), stack([terms]))).sum(axis=0)
        return weights * found

    def held_out_residuals(
        self, values: np.ndarray, rows: np.ndarray, alphas: Sequence[float]
    ) -> np.ndarray:
        """Return those of `rows` from a fit to the others: (n_alphas, len(rows), m)."""
        weights = self.rows.weights
        part = Regression(Rows(None if weights is None else weights[rows])).with_bases(
            *(block.take(rows, axis=0) for block in self.blocks)
        )
        gram = self.gram - part.gram
        sums = self._sums(values) - part._sums(values[rows])
        slopes = [solve(factorize(gram, self._penalties(a)), sums) for a in alphas]
        left = stack([values[rows]] * len(alphas))
        subtract_fit(part.blocks, stack(slopes), left)
        return left.reshape(len(rows), len(alphas), -1).swapaxes(0, 1)

    def _penalties(self, alpha: float) -> np.ndarray:
        # So slight a penalty only settles which of collinear terms gets the slope.
        slight = np.full(len(self.gram), ROUNDING * len(self.blocks[0]))
        slight[self.n_linear :] += alpha
        return slight[: self.n_linear] if alpha == np.inf else slight

    def _factor(self, alpha: float) -> np.ndarray:
        if (factor := self._factors.get(alpha)) is None:
            factor = self._factors[alpha] = factorize(self.gram, self._penalties(alpha))
        return factor

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted products (k, m) of the terms with `values`."""
        return products(self.blocks, np.asfortranarray(self.rows.weigh(values)))


@lru_cache(maxsize=256)
def _signs(size: int) -> np.ndarray:
    """Return vectors (size, k) whose mean outer product is the identity, or nearly."""
    if size <= _N_PROBES:
        return np.eye(size) * np.sqrt(size)
    return np.random.default_rng(0).choice([-1.0, 1.0], (size, _N_PROBES))
