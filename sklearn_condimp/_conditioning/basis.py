"""All columns' regression terms, in blocks that enter a regression together."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._features import Features
from .._model.table import Table
from .scores import Curve, linear_terms, sparse_scores

_MIN_SAMPLE, _MAX_SAMPLE = 4096, 50_000
_MAX_INVERTED_TERMS = 1000


class Basis:
    """Block j < n_columns is column j's linear terms. Later blocks are `Curve`s.

    Terms are chosen on the rows in `sample`. Arrays hold one term per line. A table
    that is kept sparse has linear terms alone.
    """

    def __init__(self, table: Table, features: Features, seed: int) -> None:
        self.table, self.features = table, features
        self.n_rows, self.n_columns = table.values.shape
        self.is_sparse = sparse.issparse(table.values)
        self.sample: Any = slice(None)
        self.n_sample = min(max(_MIN_SAMPLE, self.n_rows // 4), _MAX_SAMPLE)
        if self.is_sparse or self.n_rows < 1.25 * self.n_sample:
            self.n_sample = self.n_rows
        else:
            rng = np.random.default_rng(seed)
            self.sample = np.sort(rng.choice(self.n_rows, self.n_sample, replace=False))

        self.curves: dict[int, Curve] = {}
        if self.is_sparse:
            self._linear = self.terms = sparse_scores(table.values)
            sizes = [1] * self.n_columns
        else:
            sizes = self._read_columns()
        self.sizes = np.array(sizes)
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.n_linear = self.starts[self.n_columns]
        self.column = np.array([*range(self.n_columns), *self.curves], dtype=np.intp)
        self.column_of_line = np.repeat(self.column, self.sizes)
        self.is_incomplete = (self.sizes[: self.n_columns] == 2) & ~table.unordered
        self.owner = features.of_column[self.column]
        self.curve_block = {j: self.n_columns + k for k, j in enumerate(self.curves)}

    def _read_columns(self) -> list[int]:
        self._linear, on_sample = [], []
        for j in range(self.n_columns):
            values = np.ascontiguousarray(self.table.values[:, j])
            terms, n_values = linear_terms(values, self.table.unordered[j])
            self._linear.append(terms)
            on_sample.append(terms[:, self.sample])
            if curve := Curve.fit(on_sample[j][0], n_values):
                self.curves[j] = curve
        sizes = [len(terms) for terms in on_sample]
        sizes += [len(curve.weights) for curve in self.curves.values()]
        self.terms = np.empty((sum(sizes), self.n_sample), dtype=np.float32)
        blocks = np.split(self.terms, np.cumsum(sizes)[:-1])
        for block, terms in zip(blocks, on_sample, strict=False):
            block[:] = terms
        for block, j in zip(blocks[self.n_columns :], self.curves, strict=True):
            block[:] = self.curves[j](on_sample[j][0])
        return sizes

    def lines(self, blocks: Any) -> np.ndarray:
        """The positions of the blocks' terms."""
        sizes = self.sizes[blocks]
        offsets = self.starts[blocks] - (np.cumsum(sizes) - sizes)
        return np.repeat(offsets, sizes) + np.arange(sizes.sum())

    def on_sample(self, lines: Any) -> np.ndarray:
        if not self.is_sparse:
            return self.terms[lines]
        terms = self.terms[lines].toarray()
        return terms - terms.mean(axis=1, keepdims=True)

    def on_all_rows(self, lines: np.ndarray) -> np.ndarray:
        if self.n_sample == self.n_rows:
            return self.on_sample(lines)
        terms = np.empty((len(lines), self.n_rows), dtype=np.float32)
        blocks = np.searchsorted(self.starts, lines, side="right") - 1
        for block in np.unique(blocks):
            own = self._linear[self.column[block]]
            if block >= self.n_columns:
                own = self.curves[self.column[block]](own[0])
            for position in np.flatnonzero(blocks == block):
                terms[position] = own[lines[position] - self.starts[block]]
        return terms

    def chi_squared(self, probes: np.ndarray, linear_only: bool) -> np.ndarray:
        """n times the squared correlation of standardized probes with each term."""
        terms = self.terms
        if linear_only and not self.is_sparse:
            terms = terms[: self.n_linear]
        products = probes @ terms.T
        products *= products
        products /= self.n_sample
        return products

    @cached_property
    def skewed(self) -> set[int]:
        """The numeric columns whose values are far from a line in their scores."""
        rows = np.arange(self.n_rows)[self.sample][:: 1 + self.n_sample // 1024]
        skewed = set()
        for j in self.curves:
            pair = np.vstack([self.table.values[rows, j], self._linear[j][0, rows]])
            pair = pair[:, np.isfinite(pair[0])].astype(np.float64)
            pair -= pair.sum(axis=1, keepdims=True) / max(pair.shape[1], 1)
            gram = pair @ pair.T
            if gram[0, 1] ** 2 < 0.98 * gram[0, 0] * gram[1, 1]:
                skewed.add(j)
        return skewed

    @cached_property
    def partial_chi_squared(self) -> np.ndarray | None:
        """The same between linear terms, given all others, if that is affordable.

        It finds what no pair shows, such as many dummies that add up to one.
        """
        size = self.n_linear
        if self.is_sparse or size > min(_MAX_INVERTED_TERMS, self.n_sample // 2):
            return None
        terms = self.terms[:size]
        gram = (terms @ terms.T).astype(np.float64) / self.n_sample
        precision = np.linalg.inv(gram + 1e-4 * np.eye(size))
        squared = precision**2 / np.outer(np.diag(precision), np.diag(precision))
        # Two rare values that meet in one row by chance correlate strongly.
        kurtosis = np.array([np.mean(np.square(term * term)) for term in terms])
        is_reliable = (squared > 0.8) | (np.outer(kurtosis, kurtosis) < self.n_sample)
        return is_reliable * squared * (self.n_sample - size)
