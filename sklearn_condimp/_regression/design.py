"""The table as regression terms, encoded once for all features."""

from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from .._data.dataset import Partition
from .._data.scales import find_codes
from .._data.table import Table
from .._runtime.parallel import lazy
from .solver import Regression, Rows, stack, standardize

MAX_DUMMIES = 48  # keeps a regression small; a larger category is a fixed effect
MAX_LEVELS = 24  # a numeric column with no more values may be an unordered code
N_BINS = 255  # places for a tree's cut, which then fit a byte
SKEWED = 0.8  # an R² between values and scores. A lognormal amount has about 0.6.
MAX_TERMS = 512  # of least squares, whose time grows with their cube
# Rows that give a correlation to 0.02. They rank columns and place a tree's cuts about
# as well as all would.
N_SAMPLED = 2048
N_CELLS = 36  # of a map. Fewer give a noisy variance, and more miss a pattern.
_CLUSTER_SIZE = 1.5  # rows, on average
_MAX_CACHED = 2**19  # cells of a sparse table, which must not become dense


class Column(NamedTuple):
    """One column's terms, which are standardized. Matrices are (n_rows, n_terms)."""

    linear: np.ndarray  # a number's values and its flags for gaps, or the dummies
    ranked: np.ndarray  # `scores` and a flag for NaN, or the dummies
    scores: np.ndarray  # the normal scores of the ranks, and 0 for NaN
    ranks: np.ndarray  # twice the mid-ranks, from 1 to 2 n - 1. NaN is the highest.
    bins: np.ndarray  # uint8: the levels, or quantile bins if there are more
    n_levels: int
    is_number: bool  # it is ordered, and has over two values
    is_skewed: bool  # it is a number whose values cannot stand in for its scores
    factor: Partition | None  # the levels, if there are too many for dummies


@lru_cache(maxsize=2)
def _score_of_half_rank(n_rows: int) -> np.ndarray:
    return ndtri(np.arange(1, 2 * n_rows + 1) / (2 * n_rows + 2))


def encode_column(values: np.ndarray, unordered: bool = False) -> Column:
    """Encode numbers, or a category's codes."""
    distinct, levels, counts = np.unique(
        values, return_inverse=True, return_counts=True
    )
    n_rows, n_known = len(values), np.count_nonzero(~np.isnan(distinct))
    below = np.cumsum(counts) - counts
    # A code such as -999 counts as NaN, or it would set the slope.
    is_gap = np.arange(len(counts)) >= n_known
    is_gap[:n_known] = find_codes(distinct[:n_known], counts[:n_known]) & (
        not unordered
    )
    by_level = np.zeros((2, len(counts)))
    if n_known > 1:
        by_level[0], shares = np.where(is_gap, 0, distinct), counts * ~is_gap
        by_level[0, is_gap] = (by_level[0] * shares).sum() / shares.sum()
        halves = 2 * below[:n_known] + counts[:n_known]
        by_level[1, :n_known] = _score_of_half_rank(int(counts[:n_known].sum()))[halves]
    raw, scores = standardize(by_level.take(levels, axis=1).T).T
    if unordered and 2 < len(counts) < n_rows:
        common = np.argsort(-counts, kind="stable")[:MAX_DUMMIES]
        common = (
            common[: max(np.count_nonzero(counts > 1), 1)]
            if len(counts) > MAX_DUMMIES
            else common
        )
        linear = ranked = standardize(1.0 * (levels == common[:, np.newaxis]).T)
    elif n_known and is_gap.any():
        flags = standardize(1.0 * (levels == np.flatnonzero(is_gap)[:, np.newaxis]).T)
        linear = stack([raw, flags])
        ranked = stack([scores, flags[:, flags.shape[1] - (n_known < len(counts)) :]])
    else:
        linear, ranked = raw[:, np.newaxis], scores[:, np.newaxis]
    bins = np.arange(len(counts)) if len(counts) <= N_BINS else below * N_BINS // n_rows
    is_number = bool(n_known > 2) and not unordered
    return Column(
        linear,
        ranked,
        scores,
        (2 * below + counts).astype(np.int32)[levels],
        bins.astype(np.uint8)[levels],
        len(counts),
        is_number,
        is_number and bool((raw @ scores / n_rows) ** 2 < SKEWED),
        Partition(levels) if unordered and len(counts) > MAX_DUMMIES else None,
    )


class Design:
    """`design[j]` is column j. Only those in the mask `usable` set the `order`."""

    def __init__(
        self, table: Table, usable: np.ndarray, subjects: Partition | None = None
    ) -> None:
        self.table, self.usable, self.subjects = table, usable, subjects
        self.n_rows, self.n_columns = table.values.shape
        self.is_sparse = sparse.issparse(table.values)
        # Else a few rows have a copy, which only the variances need to know.
        self.is_clustered = bool(subjects and subjects.typical_size > _CLUSTER_SIZE)
        self._columns: dict[int, Column] = {}
        self._shared: dict[bool, tuple[Regression, np.ndarray]] = {}
        self._cells = table.values.tocsc() if self.is_sparse else table.values
        if not self.is_sparse:
            for j in range(self.n_columns):
                self[j]

    def __getitem__(self, j: int) -> Column:
        if (column := self._columns.get(j)) is None:
            column = encode_column(self.raw([j])[:, 0], self.table.unordered[j])
            if not self.is_sparse or len(self._columns) * self.n_rows < _MAX_CACHED:
                self._columns[j] = column
        return column

    def raw(self, columns: Any) -> np.ndarray:
        """Return these columns on their own scale."""
        values = self._cells[:, columns]
        return (values.toarray() if self.is_sparse else values).astype(np.float64)

    def terms(self, columns: np.ndarray, ranked: bool) -> list[np.ndarray]:
        """Return the terms by which these columns predict another.

        A large category has its score alone. Unless they are `ranked`, a skewed amount
        has both its values and its score, which is much like its logarithm.
        """
        terms = []
        for column in map(self.__getitem__, columns.tolist()):
            is_amount = column.is_skewed and column.n_levels > MAX_LEVELS
            if column.factor or (is_amount and not ranked):
                terms.append(column.scores[:, np.newaxis])
            if not column.factor:
                terms.append(column.ranked if ranked else column.linear)
        return terms

    def regression(self, columns: np.ndarray, ranked: bool, rows: Rows) -> Regression:
        """Return least squares on a constant and on the `terms` of these columns."""
        is_plain = rows.weights is None and not rows.factors
        if not (is_plain and self._is_narrow):
            return Regression.linear(self.terms(columns, ranked), self.n_rows, rows)
        # The terms and their inner products are the same for every feature.
        if ranked not in self._shared:
            terms = [self.terms(j, ranked) for j in np.arange(self.n_columns)[:, None]]
            sizes = [1, *(sum(t.shape[1] for t in own) for own in terms)]
            whole = Regression.linear([*chain(*terms)], self.n_rows, rows)
            self._shared[ranked] = whole, np.repeat(np.arange(-1, len(terms)), sizes)
        whole, owners = self._shared[ranked]
        is_taken = np.zeros(self.n_columns + 1, dtype=bool)
        is_taken[columns] = is_taken[-1] = True
        return whole.only(is_taken[owners])

    def rows_per_value(self, values: np.ndarray) -> float:
        """Return how many rows of centred `values` (n_rows, k) are worth one.

        That is a subject's size for a trait of the subjects, and soon falls to 1 as the
        values vary within them.
        """
        if self.subjects is None or not self.is_clustered:
            return 1.0
        within = values - self.subjects.means(values)
        share = np.vdot(within, within) / max(np.vdot(values, values), 1e-300)
        return 1 / min(share + len(self.subjects.sizes) / self.n_rows, 1)

    def cells(
        self, columns: np.ndarray, side: int, rows: Any = slice(None)
    ) -> np.ndarray:
        """Return each row's place among `side` equal parts of each of these columns."""
        ranks = np.array([self[j].ranks[rows] for j in columns], dtype=np.int64)
        return (ranks * side // (2 * self.n_rows)).T

    def local_cells(self, columns: np.ndarray) -> Partition:
        """Return a coarse grid in one or two columns, like the districts of a map."""
        side = round(N_CELLS ** (1 / len(columns)))
        return Partition(self.cells(columns, side) @ side ** np.arange(len(columns)))

    def factors(self, columns: np.ndarray) -> list[Partition]:
        """Return the levels of the large categories, where most rows share theirs."""
        large = (
            self[j].factor for j in columns[self.table.unordered[columns]].tolist()
        )
        return [f for f in large if f and 2 * len(f.sizes) <= self.n_rows]

    @lazy
    def sizes(self) -> np.ndarray:
        """The number of each column's `terms`."""
        if self.is_sparse:
            return np.ones(self.n_columns, dtype=np.intp)
        return np.array(
            [t.shape[1] for t in self.terms(np.arange(self.n_columns), True)]
        )

    def take(self, terms: Any, columns: np.ndarray) -> tuple[Any, Any, Any]:
        """Return a matrix like `ranked` that holds these columns, and where they are.

        The second result has the start of each column that it holds, and the third the
        places of `columns` among those. Most of a matrix is not worth a copy.
        """
        if 2 * len(columns) > self.n_columns:
            return terms, self._starts, columns
        sizes = self.sizes[columns]
        starts = sizes.cumsum() - sizes
        at = (self._starts[columns] - starts).repeat(sizes) + np.arange(sizes.sum())
        return terms[:, at], starts, slice(None)

    @lazy
    def _is_narrow(self) -> bool:
        """Whether one regression can hold all the columns."""
        return not self.is_sparse and self._starts[-1] <= MAX_TERMS

    @lazy
    def _starts(self) -> np.ndarray:
        return self.sizes.cumsum() - self.sizes

    @lazy
    def ranked(self) -> Any:
        """All ranked `terms` as one matrix, which is sparse if the table is."""
        if self.is_sparse:
            return _sparse_scores(self._cells)
        columns = np.arange(self.n_columns)
        if self._is_narrow:
            return self.regression(columns, True, Rows()).blocks[0][:, 1:]
        return stack(self.terms(columns, True))

    @lazy
    def sample(self) -> np.ndarray:
        """The rows on which columns are ranked."""
        return self.order if self.is_sparse else self.order[:N_SAMPLED]

    @lazy
    def screened(self) -> tuple[Any, Any]:
        """The `ranked` terms and their squares in the `sample`, at variances of 1."""
        terms = self.ranked[self.sample]
        if self.is_sparse:
            return terms, _unit_variance(terms.power(2))
        return stack([terms]), standardize(np.square(terms))

    @lazy
    def order(self) -> np.ndarray:
        """The rows as if shuffled, with those of a subject together.

        It follows from the rows' ranks, and so not from how the rows or the columns are
        arranged. Whatever needs a random sample takes the first rows of it.
        """
        if self.is_sparse:
            cells = self.ranked[:, np.flatnonzero(self.usable)].tocsr()
            hashes = _hash(cells.data.astype(np.float32).view(np.uint32))
            keys = np.diff(np.append(np.uint64(0), hashes.cumsum())[cells.indptr])
        else:
            keys = np.zeros(self.n_rows, dtype=np.uint64)
            for j in np.flatnonzero(self.usable).tolist():
                keys += _hash(np.abs(self[j].ranks - self.n_rows))  # whatever its sign
        if self.subjects is None:
            return np.argsort(_distinct(keys), kind="stable")
        by_subject = np.zeros(len(self.subjects.sizes), dtype=np.uint64)
        np.add.at(by_subject, self.subjects.labels, keys)
        return np.lexsort((keys, _distinct(by_subject)[self.subjects.labels]))


def _hash(values: np.ndarray) -> np.ndarray:
    """Scramble whole numbers, by the last step of SplitMix64."""
    bits = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def _distinct(keys: np.ndarray) -> np.ndarray:
    """Hash each key with the count of its earlier equals, which parts them."""
    order = np.argsort(keys, kind="stable")
    n_earlier = np.empty(len(keys), dtype=np.uint64)
    n_earlier[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return _hash(keys + n_earlier)


def _sparse_scores(X: sparse.csc_array) -> sparse.csc_array:
    """Return scores of the ranks of a huge sparse matrix, in which 0 stays 0."""
    terms = sparse.csc_array(X, copy=True)
    terms.eliminate_zeros()
    column = np.repeat(np.arange(X.shape[1], dtype=np.int64), np.diff(terms.indptr))
    # The bits of a positive float sort as the float does.
    keys = column << 32 | np.abs(terms.data).view(np.int32)
    _, value, counts = np.unique(keys, return_inverse=True, return_counts=True)
    n_larger = terms.indptr[column + 1] - (np.cumsum(counts) - counts / 2)[value]
    scores = -ndtri(n_larger / (2 * X.shape[0]))
    terms.data = np.where(terms.data < 0, -scores, scores)
    return _unit_variance(terms)


def _unit_variance(terms: sparse.csc_array) -> sparse.csc_array:
    terms, n_rows = sparse.csc_array(terms), terms.shape[0]
    variances = terms.power(2).sum(axis=0) / n_rows - (terms.sum(axis=0) / n_rows) ** 2
    spreads = np.sqrt(np.where(variances > 1e-9, variances, np.inf))
    terms.data /= spreads.repeat(np.diff(terms.indptr))
    return terms
