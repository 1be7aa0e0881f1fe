"""All columns' regression terms, in blocks that enter a regression together."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._features import Features
from .._model.table import Table
from .scores import Curve, linear_terms, sparse_scores, standardize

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
        linear, untied = [], Curve.untied(self.n_sample)
        for j in range(self.n_columns):
            values = np.ascontiguousarray(self.table.values[:, j])
            terms, n_values = linear_terms(values, self.table.unordered[j])
            linear.append(terms)
            is_untied = n_values > 0.99 * self.n_rows
            if (
                curve := untied
                if is_untied
                else Curve.fit(terms[0, self.sample], n_values)
            ):
                self.curves[j] = curve
        sizes = [len(terms) for terms in linear]
        sizes += [len(curve.weights) for curve in self.curves.values()]
        starts = np.cumsum([0, *sizes])
        self._linear = np.concatenate(linear)
        self.terms = np.empty((starts[-1], self.n_sample), dtype=np.float32)
        self.terms[: len(self._linear)] = self._linear[:, self.sample]
        for block, (j, curve) in enumerate(self.curves.items(), self.n_columns):
            self.terms[starts[block] : starts[block + 1]] = curve(self.terms[starts[j]])
        return sizes

    def lines(self, blocks: Any) -> np.ndarray:
        """The positions of the blocks' terms."""
        sizes = self.sizes[blocks]
        lines = (self.starts[blocks] + sizes - sizes.cumsum()).repeat(sizes)
        return lines + np.arange(len(lines))

    def on_sample(self, lines: Any) -> np.ndarray:
        if not self.is_sparse:
            return self.terms[lines]
        terms = self.terms[lines].toarray()
        return terms - terms.mean(axis=1, keepdims=True)

    def on_all_rows(self, lines: np.ndarray) -> np.ndarray:
        if self.n_sample == self.n_rows:
            return self.on_sample(lines)
        columns = self.column_of_line[lines]
        is_curved = lines >= self.n_linear
        terms = self._linear[np.where(is_curved, self.starts[columns], lines)]
        for j in set(columns[is_curved]):
            wanted = np.flatnonzero(is_curved & (columns == j))
            first = self.starts[self.curve_block[j]]
            terms[wanted] = self.curves[j](terms[wanted[0]])[lines[wanted] - first]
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
        step, columns = 1 + self.n_sample // 1024, np.array(list(self.curves), np.intp)
        rows = np.arange(self.n_rows)[self.sample][::step]
        raw = self.table.values[np.ix_(rows, columns)].T.astype(np.float64)
        present = np.isfinite(raw)
        raw[~present] = 0
        raw -= raw.sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True).clip(
            1
        )
        raw *= present / np.abs(raw).max(axis=1, keepdims=True).clip(1e-300)
        scores = self.terms[self.starts[columns], ::step]
        correlations = np.mean(standardize(raw) * standardize(scores), axis=1)
        return set(columns[correlations < 0.99].tolist())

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
        kurtosis = np.einsum("ij,ij,ij,ij->i", *[terms] * 4) / self.n_sample
        is_reliable = (squared > 0.8) | (np.outer(kurtosis, kurtosis) < self.n_sample)
        return is_reliable * squared * (self.n_sample - size)
