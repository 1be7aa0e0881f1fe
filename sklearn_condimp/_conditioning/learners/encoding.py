"""The whole table as regression terms, made once and shared by all features."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..._data.partition import Partition
from ..._data.table import Table
from ..._runtime.lazy import lazy
from .scores import (
    ROWS_PER_CELL,
    Curve,
    dummies,
    normal_scores,
    rank,
    sparse_scores,
    standardize,
    tails_of,
)

# Regressions see a quarter of the rows within these bounds: their error then stays
# small beside the test's, and their cost beside the walk's.
_MIN_SAMPLE, _MAX_SAMPLE = 4096, 50_000
MIN_ROWS_PER_LEVEL = 3  # in a smaller level, the mean gives away the row's own value
_NORMAL = 0.99  # a hundred normal values correlate so with their scores
_MAX_GRAM_TERMS = 1000  # their products or their inverse take a twentieth of a second

Rows = np.ndarray | slice | None  # some of all rows, or None for the sample


@dataclass(frozen=True)
class Encoding:
    """Block j < n_columns holds column j's linear terms, and block n_columns + j its
    `Curve`, if any. A table that is kept sparse has linear terms alone.
    """

    table: Table
    feature_of: np.ndarray  # (n_columns,)
    sample: np.ndarray | slice  # the rows that regressions are fitted on
    linear: np.ndarray  # (n_linear, n_rows), standardized
    terms: np.ndarray  # (n_terms, n_sample): the linear ones, then the curves
    starts: np.ndarray  # block b is terms[starts[b]:starts[b + 1]]
    sizes: np.ndarray  # of the blocks
    column_of: np.ndarray  # (n_terms,)
    tails: np.ndarray  # (n_terms,): the root of the excess kurtosis
    curves: dict[int, Curve]
    n_levels: np.ndarray  # (n_columns,): distinct values, NaN among them
    is_normal: np.ndarray  # (n_columns,): its values are nearly a line in its scores
    bins: np.ndarray  # (n_columns, n_sample): levels, or else narrow quantile bins
    n_bins: np.ndarray  # (n_columns,)
    gram: np.ndarray | None  # the products of all terms, if they are few
    precision: np.ndarray | None  # the inverse of the linear terms' correlations
    strata: Partition | None
    subjects: Partition | None
    sample_strata: Partition | None
    sample_subjects: Partition | None

    @property
    def n_rows(self) -> int:
        return self.linear.shape[1]

    @property
    def n_sample(self) -> int:
        return self.terms.shape[1]

    @property
    def n_columns(self) -> int:
        return len(self.feature_of)

    @lazy
    def is_sparse(self) -> bool:
        return sparse.issparse(self.terms)

    @lazy
    def unsampled(self) -> list[np.ndarray]:
        """The rows outside the sample, in parts that take no more memory than it."""
        rows = np.delete(np.arange(self.n_rows), self.sample)
        return [rows[k : k + self.n_sample] for k in range(0, len(rows), self.n_sample)]

    @lazy
    def design_effects(self) -> np.ndarray | None:
        """(n_terms,), if rows come in subjects and the terms are dense."""
        if self.sample_subjects is None or self.is_sparse:
            return None
        return self.sample_subjects.design_effects(self.terms)

    def terms_of(self, blocks: np.ndarray) -> np.ndarray:
        sizes = self.sizes[blocks]
        firsts = (self.starts[blocks] + sizes - sizes.cumsum()).repeat(sizes)
        return firsts + np.arange(len(firsts))

    def read(self, terms: np.ndarray, rows: Rows = None) -> np.ndarray:
        """The values of these terms: (len(terms), n). Curves are read whole."""
        if self.is_sparse:
            values = standardize(self.terms[terms].toarray())
            return np.ascontiguousarray(
                values[:, slice(None) if rows is None else rows]
            )
        if rows is None:
            return self.terms[terms]
        if self.n_sample == self.n_rows and isinstance(rows, slice):
            return self.terms[terms, rows]
        # A curve's first term stands for all of them.
        is_first = (terms < len(self.linear)) | np.isin(terms, self.starts)
        return np.vstack([self._compute(term, rows) for term in terms[is_first]])

    def _compute(self, term: int, rows: np.ndarray | slice) -> np.ndarray:
        if term < len(self.linear):
            return self.linear[term][rows]
        column = self.column_of[term]
        return self.curves[column](self.linear[self.starts[column]][rows])

    def raw(self, columns: np.ndarray, rows: Rows = None) -> np.ndarray:
        """The values of these columns on their own scale: (len(columns), n)."""
        if isinstance(at := self.sample if rows is None else rows, slice):
            values = self.table.values[at][:, columns]
        else:
            values = self.table.values[at[:, np.newaxis], columns]
        values = values.toarray() if self.is_sparse else values
        return values.T.astype(np.float64, order="C")


def _sparse_tails(terms: sparse.csr_array) -> np.ndarray:
    squares = terms * terms
    variances = np.maximum(squares.sum(axis=1), 1e-12)
    kurtosis = terms.shape[1] * (squares * squares).sum(axis=1) / variances**2
    return np.sqrt(np.maximum(kurtosis - 3, 1e-4), dtype=np.float64)


def encode(
    table: Table,
    feature_of: np.ndarray,
    seed: int,
    strata: np.ndarray | None = None,
    subjects: np.ndarray | None = None,
) -> Encoding:
    n_rows, n_columns = table.values.shape
    sample = _draw_sample(table, seed)
    n_sample = n_rows if isinstance(sample, slice) else len(sample)
    curves: dict[int, Curve] = {}
    n_levels, sizes = np.ones(n_columns, dtype=np.intp), np.repeat([1, 0], n_columns)
    is_normal = np.zeros(n_columns, dtype=bool)
    if sparse.issparse(table.values):
        linear = terms = sparse_scores(table.values)
        bins, tails = np.zeros((n_columns, 1), dtype=np.int32), _sparse_tails(terms)
    else:
        bins = np.empty((n_columns, n_sample), dtype=np.int32)
        blocks, untied = [], Curve.untied(n_sample)
        for j in range(n_columns):
            values = np.ascontiguousarray(table.values[:, j])
            levels, counts = rank(values)
            n_levels[j] = len(counts)
            bins[j] = _bin(levels[sample], counts, table.unordered[j])
            if table.unordered[j]:
                blocks.append(dummies(levels, counts))
                continue
            has_nan = bool(np.isnan(values).any())
            blocks.append(normal_scores(levels, counts, has_nan))
            scores, n_values = blocks[j][0, sample], len(counts) - has_nan
            is_normal[j] = _correlation(values[sample], scores) > _NORMAL
            curve = untied if n_values > 0.99 * n_rows else Curve.fit(scores, n_values)
            if curve:
                curves[j], sizes[n_columns + j] = curve, len(curve.weights)
        sizes[:n_columns], linear = list(map(len, blocks)), np.concatenate(blocks)
        blocks = [curve(blocks[j][0, sample]) for j, curve in curves.items()]
        terms = np.ascontiguousarray(np.concatenate([linear[:, sample], *blocks]))
        tails = tails_of(terms)
    return Encoding(
        table,
        feature_of,
        sample,
        linear,
        terms,
        np.concatenate([[0], np.cumsum(sizes)]),
        sizes,
        np.tile(np.arange(n_columns), 2).repeat(sizes),
        tails,
        curves,
        n_levels,
        is_normal,
        bins,
        bins.max(axis=1) + 1,
        _gram(terms),
        _precision(terms[: linear.shape[0]]),
        *(
            None if labels is None else Partition(labels[rows])
            for rows in (slice(None), sample)
            for labels in (strata, subjects)
        ),
    )


def _correlation(values: np.ndarray, scores: np.ndarray) -> float:
    values = values.astype(np.float64)  # squares overflow float32
    values -= values.mean()
    return values @ scores / max(np.sqrt((scores @ scores) * (values @ values)), 1e-300)


def _gram(terms: np.ndarray) -> np.ndarray | None:
    is_large = sparse.issparse(terms) or len(terms) > _MAX_GRAM_TERMS
    return None if is_large else terms @ terms.T


def _precision(terms: np.ndarray) -> np.ndarray | None:
    size, n_rows = terms.shape
    if size > min(_MAX_GRAM_TERMS, n_rows // 2):
        return None
    gram = terms @ terms.T
    gram = gram.toarray() if sparse.issparse(gram) else gram
    return np.linalg.inv(gram / n_rows + 1e-4 * np.eye(size))


def _draw_sample(table: Table, seed: int) -> np.ndarray | slice:
    n_rows = table.values.shape[0]
    n_levels = [
        np.nanmax(table.values[:, j], initial=0)
        for j in np.flatnonzero(table.unordered)
    ]
    size = min(max(_MIN_SAMPLE, n_rows // 4), _MAX_SAMPLE)
    size = max(size, 2 * ROWS_PER_CELL * int(max(n_levels, default=0)))
    if sparse.issparse(table.values) or size >= n_rows:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


def _bin(levels: np.ndarray, counts: np.ndarray, unordered: bool) -> np.ndarray:
    """The `bins` of the sample's `levels`."""
    if unordered or len(counts) * MIN_ROWS_PER_LEVEL <= len(levels):
        return levels
    shares = ((np.cumsum(counts) - counts / 2) / counts.sum()).take(levels)
    return (shares * (len(levels) // (2 * ROWS_PER_CELL))).astype(np.int32)
