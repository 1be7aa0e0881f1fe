"""The whole table as regression terms, made once and shared by all features."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..._core.moments import combine, standardized
from ..._data.partition import Partition
from ..._data.table import Table, quantiles
from ..._runtime.lazy import lazy
from .raw_moments import RawMoments, raw_moments
from .scores import Curve, dummies, normal_scores, rank, sparse_scores, standardize

# Regressions see a quarter of the rows within these bounds: their error then stays
# small beside the test's, and their cost beside the walk's.
_MIN_SAMPLE, _MAX_SAMPLE = 4096, 50_000
_ROWS_PER_BIN = 16  # narrow enough for ten seasons in a thousand rows
MIN_ROWS_PER_LEVEL = 3  # in a smaller level, the mean gives away the row's own value
_NORMAL = 0.99  # a hundred normal values correlate so with their scores
_MAX_INVERTED_TERMS = 1000  # a twentieth of a second
# In a wider table, most stages see only a shortlist of the columns that go with the
# feature, so that its cost does not grow with the width.
NARROW = 128

Rows = slice | None  # some of all rows, or None for the sample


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
    positions: np.ndarray  # uint8, like `bins`: from the lowest value to the highest
    gram: np.ndarray | None  # the centred products of all terms, in a narrow table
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

    def terms_of(self, blocks: np.ndarray) -> np.ndarray:
        sizes = self.sizes[blocks]
        firsts = (self.starts[blocks] + sizes - sizes.cumsum()).repeat(sizes)
        return firsts + np.arange(len(firsts))

    def levels(self, column: int) -> np.ndarray:
        """Each row's level in the column, as `rank` numbers them."""
        if (key := ("levels", column)) not in self._cache:
            self._cache[key] = rank(self.table.values[:, column])[0]
        return self._cache[key]

    def quantiles(self, column: int) -> np.ndarray:
        if (key := ("quantiles", column)) not in self._cache:
            self._cache[key] = quantiles(self.table.values[:, column])
        return self._cache[key]

    @lazy
    def _cache(self) -> dict[tuple[str, int], np.ndarray]:
        return {}

    @lazy
    def design_effects(self) -> np.ndarray:
        """Of each term: how many of the sample's rows are worth an independent one."""
        assert self.sample_subjects is not None
        return self.sample_subjects.design_effects(self.terms)

    def has_gaps(self, columns: np.ndarray) -> np.ndarray:
        """Whether each column is a score followed by a flag for NaN."""
        return (self.sizes[columns] == 2) & ~self.table.unordered[columns]

    @lazy
    def raw_moments(self) -> RawMoments | None:
        """Of all columns on the sample, if the table is narrow."""
        if self.gram is None:
            return None
        return raw_moments(self.raw(np.arange(self.n_columns)), drops_rows=False)

    def read(self, terms: np.ndarray, rows: Rows = None) -> np.ndarray:
        """The values of these terms: (len(terms), n)."""
        if self.is_sparse:
            values = standardize(self.terms[terms].toarray())
            return np.ascontiguousarray(values[:, rows or slice(None)])
        if rows is None:
            return self.terms[terms]
        if self.n_sample == self.n_rows:
            return self.terms[terms, rows]
        is_curved = terms >= len(self.linear)
        columns = self.column_of[terms]
        values = self.linear[np.where(is_curved, self.starts[columns], terms), rows]
        for j in set(columns[is_curved].tolist()):
            at = np.flatnonzero(is_curved & (columns == j))
            first = self.starts[self.n_columns + j]
            values[at] = self.curves[j](values[at[0]])[terms[at] - first]
        return values

    def combine(
        self, weights: np.ndarray, blocks: np.ndarray, rows: slice
    ) -> np.ndarray:
        """`weights` (n_sums, n_terms) times the terms of blocks of one kind."""
        if blocks[0] < self.n_columns:
            return combine(weights, self.read(self.terms_of(blocks), rows))
        parts = np.split(weights, self.sizes[blocks].cumsum()[:-1], axis=1)
        first, *rest = (
            self.curves[j].combine(own, self.linear[self.starts[j], rows])
            for j, own in zip((blocks - self.n_columns).tolist(), parts, strict=True)
        )
        return sum(rest, first)

    def raw(self, columns: np.ndarray, rows: Rows = None) -> np.ndarray:
        """The values of these columns on their own scale: (len(columns), n)."""
        if isinstance(at := rows or self.sample, slice):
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
    n_levels, n_bins = np.ones((2, n_columns), dtype=np.intp)
    sizes, is_normal = np.repeat([1, 0], n_columns), np.zeros(n_columns, dtype=bool)
    if sparse.issparse(table.values):
        linear = terms = sparse_scores(table.values)
        bins = positions = np.empty((n_columns, 0))
    else:
        bins = np.empty((n_columns, n_sample), dtype=np.int32)
        positions = np.empty((n_columns, n_sample), dtype=np.uint8)
        straight, bent, untied = [], [], Curve.untied(n_sample)
        for j in range(n_columns):
            values = np.ascontiguousarray(table.values[:, j])
            levels, counts = rank(values)
            n_levels[j] = len(counts)
            bins[j], positions[j] = _bin(levels[sample], counts, table.unordered[j])
            if table.unordered[j]:
                straight.append(dummies(levels, counts))
                continue
            has_nan = bool(np.isnan(values).any())
            straight.append(normal_scores(levels, counts, has_nan))
            scores, n_values = straight[-1][0, sample], len(counts) - has_nan
            is_normal[j] = _correlation(values[sample], scores) > _NORMAL
            curve = untied if n_values > 0.99 * n_rows else Curve.fit(scores, n_values)
            if curve:
                curves[j], sizes[n_columns + j] = curve, len(curve.weights)
                bent.append(curve(scores))
        sizes[:n_columns], n_bins[:] = list(map(len, straight)), bins.max(axis=1) + 1
        linear = np.concatenate(straight)
        del straight
        terms = np.ascontiguousarray(np.concatenate([linear[:, sample], *bent]))
    gram = precision = None
    is_dense = not sparse.issparse(terms)
    if is_dense and n_columns <= NARROW and len(terms) <= _MAX_INVERTED_TERMS:
        means = terms.mean(axis=1, keepdims=True)
        gram = terms @ terms.T - n_sample * means * means.T
    if (size := linear.shape[0]) <= min(_MAX_INVERTED_TERMS, n_sample // 2):
        own = terms[:size] @ terms[:size].T if gram is None else gram[:size, :size]
        own = own if is_dense else own.toarray()
        precision = np.linalg.inv(own / n_sample + 1e-4 * np.eye(size))
    in_full, in_sample = (
        [
            None if labels is None else Partition(labels[at])
            for labels in (strata, subjects)
        ]
        for at in (slice(None), sample)
    )
    return Encoding(
        table,
        feature_of,
        sample,
        linear,
        terms,
        np.concatenate([[0], np.cumsum(sizes)]),
        sizes,
        np.tile(np.arange(n_columns), 2).repeat(sizes),
        standardized(terms)[2] if is_dense else _sparse_tails(terms),
        curves,
        n_levels,
        is_normal,
        bins,
        n_bins,
        positions,
        gram,
        precision,
        *in_full,
        *in_sample,
    )


def _correlation(values: np.ndarray, scores: np.ndarray) -> float:
    values = values.astype(np.float64)  # squares overflow float32
    values -= values.mean()
    return values @ scores / max(np.sqrt((scores @ scores) * (values @ values)), 1e-300)


def _draw_sample(table: Table, seed: int) -> np.ndarray | slice:
    n_rows = table.values.shape[0]
    n_levels = [
        np.nanmax(table.values[:, j], initial=0)
        for j in np.flatnonzero(table.unordered)
    ]
    size = min(max(_MIN_SAMPLE, n_rows // 4), _MAX_SAMPLE)
    size = max(size, _ROWS_PER_BIN * int(max(n_levels, default=0)))
    if sparse.issparse(table.values) or size >= n_rows:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


def _bin(
    levels: np.ndarray, counts: np.ndarray, unordered: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The `bins` and `positions` of the sample's `levels`."""
    if unordered or len(counts) * MIN_ROWS_PER_LEVEL <= len(levels):
        shares = (levels + 0.5) / len(counts)
        return levels, (256 * shares).astype(np.uint8)
    shares = ((np.cumsum(counts) - counts / 2) / counts.sum()).take(levels)
    bins = shares * (len(levels) // _ROWS_PER_BIN)
    return bins.astype(np.int32), (256 * shares).astype(np.uint8)
