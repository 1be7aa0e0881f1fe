"""All columns' regression terms, in blocks that enter a regression together."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._data.features import Features
from .._data.table import Table
from .levels import ROWS_PER_BIN, bins_of, narrow_edges
from .partition import Partition
from .scores import MAX_DUMMIES, Curve, linear_terms, sparse_scores, standardize

_MIN_SAMPLE, _MAX_SAMPLE = 4096, 50_000
_MAX_INVERTED_TERMS = 1000
_MAX_BINNED_COLUMNS = 128


class Basis:
    """Block j < n_columns is column j's linear terms. Later blocks are `Curve`s.

    Terms are chosen on the rows in `sample`. Arrays hold one term per line. A table
    that is kept sparse has linear terms alone.
    """

    def __init__(
        self,
        table: Table,
        features: Features,
        seed: int,
        strata: np.ndarray | None = None,
        subjects: np.ndarray | None = None,
    ) -> None:
        self.table, self.features = table, features
        self.n_rows, self.n_columns = table.values.shape
        self.is_sparse = sparse.issparse(table.values)
        self.sample: Any = slice(None)
        self.n_sample = min(max(_MIN_SAMPLE, self.n_rows // 4), _MAX_SAMPLE)
        self._n_levels = {
            j: len(np.unique(table.values[:, j]))
            for j in np.flatnonzero(table.unordered).tolist()
        }
        most_levels = max(self._n_levels.values(), default=0)
        self.n_sample = max(self.n_sample, ROWS_PER_BIN * most_levels)
        if self.is_sparse or self.n_rows < 1.25 * self.n_sample:
            self.n_sample = self.n_rows
        else:
            rng = np.random.default_rng(seed)
            self.sample = np.sort(rng.choice(self.n_rows, self.n_sample, replace=False))
        self._all_strata = None if strata is None else Partition(strata)
        self.strata, self.subjects = (
            None if labels is None else Partition(labels[self.sample])
            for labels in (strata, subjects)
        )

        self.curves: dict[int, Curve] = {}
        if self.is_sparse:
            self._linear = self.terms = sparse_scores(table.values)
            sizes = [1] * self.n_columns
        else:
            sizes = self._read_columns()
        self.sizes = np.array(sizes)
        self.largest_block = max(sizes)
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.n_linear = self.starts[self.n_columns]
        self.column = np.array([*range(self.n_columns), *self.curves], dtype=np.intp)
        self.block_of_line = np.repeat(np.arange(len(sizes)), self.sizes)
        self.column_of_line = self.column[self.block_of_line]
        self.is_incomplete = (self.sizes[: self.n_columns] == 2) & ~table.unordered
        self.owner = features.of_column[self.column].astype(np.intp)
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
        if len(blocks) == 1:
            return np.arange(self.starts[blocks[0]], self.starts[blocks[0] + 1])
        sizes = self.sizes[blocks]
        lines = (self.starts[blocks] + sizes - sizes.cumsum()).repeat(sizes)
        return lines + np.arange(len(lines))

    def has_gaps(self, blocks: list[int]) -> bool:
        return bool(self.is_incomplete[self.column[blocks]].any())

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

    def within_strata(
        self, lines: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Rows are exchanged within strata, so only slopes within them count."""
        strata = self.strata if lines.shape[1] == self.n_sample else self._all_strata
        return lines if strata is None else strata.centre(lines, rows)

    def design_effect(self, lines: np.ndarray) -> float:
        """How many of the sample's rows are worth one independent row."""
        if self.subjects is None:
            return 1.0
        return float(self.subjects.design_effects(lines).mean())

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
    def _narrow_bins(self) -> tuple[np.ndarray, np.ndarray, Any]:
        """Columns with more values than terms; their first bins; bins x sample rows."""
        columns = [j for j, count in self._n_levels.items() if count > MAX_DUMMIES]
        if len(self.curves) <= _MAX_BINNED_COLUMNS:
            columns += [j for j, curve in self.curves.items() if not curve.has_levels]
        bins = np.empty((self.n_sample, len(columns)), dtype=np.int32)
        starts = [0]
        for k, j in enumerate(columns):
            values = self.table.values[self.sample, j]
            edges = narrow_edges(values, self.table.unordered[j])
            bins[:, k] = starts[-1] + bins_of(values, edges)
            starts.append(starts[-1] + len(edges) + 2)
        rows = np.arange(self.n_sample + 1) * len(columns)
        members = sparse.csc_array(
            (np.ones(bins.size, np.float32), bins.ravel(), rows),
            shape=(starts[-1], self.n_sample),
        )
        return np.array(columns, np.intp), np.array(starts[:-1], np.intp), members

    def level_chi_squared(self, probes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Columns, each probe's chi-squared over their narrow bins, and its degrees."""
        columns, starts, members = self._narrow_bins
        sizes = members @ np.ones(self.n_sample, np.float32)
        squares = (members @ probes.T).T ** 2 / sizes.clip(1)
        degrees = np.add.reduceat(sizes > 0, starts, dtype=np.intp) - 1
        return columns, np.add.reduceat(squares, starts, axis=1), degrees.clip(1)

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
    def precision(self) -> np.ndarray | None:
        """The inverse of the linear terms' correlations, if that is affordable."""
        size = self.n_linear
        if self.is_sparse or size > min(_MAX_INVERTED_TERMS, self.n_sample // 2):
            return None
        terms = self.terms[:size]
        gram = (terms @ terms.T).astype(np.float64) / self.n_sample
        return np.linalg.inv(gram + 1e-4 * np.eye(size))

    @cached_property
    def partial_chi_squared(self) -> np.ndarray | None:
        """The chi-squared between linear terms, given all others.

        It finds what no pair shows, such as many dummies that add up to one.
        """
        if (precision := self.precision) is None:
            return None
        size, terms = self.n_linear, self.terms[: self.n_linear]
        squared = precision**2 / np.outer(np.diag(precision), np.diag(precision))
        # Two rare values that meet in one row by chance correlate strongly.
        kurtosis = np.einsum("ij,ij,ij,ij->i", *[terms] * 4) / self.n_sample
        is_reliable = (squared > 0.8) | (np.outer(kurtosis, kurtosis) < self.n_sample)
        if self.subjects is not None:
            squared /= self.subjects.inflation(terms, terms)
        return is_reliable * squared * (self.n_sample - size)
