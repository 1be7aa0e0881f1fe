"""The arrays that the kernels read and write, and what each means.

A *slot* is a feature's position among those that are measured together.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

BY_THRESHOLD, BY_SET, BY_HASH = range(3)  # numbered as scikit-learn's `split_kind`


class Categories(NamedTuple):
    """The splits of one tree on category codes, with an entry per node."""

    kind: np.ndarray  # int8: BY_SET or BY_HASH; anything less is no such split
    # uint32 (n_nodes, n_words). BY_SET: code c goes left if bit c % 32 of word c // 32
    # is set, and any other code right. BY_HASH: word 0 is the hash's seed.
    words: np.ndarray


class Nodes(NamedTuple):
    """One tree, with an entry per node. Children come after their parent."""

    left: np.ndarray  # intp; -1 at a leaf
    right: np.ndarray  # intp
    column: np.ndarray  # intp: the column of X that is split; negative at a leaf
    threshold: np.ndarray  # float64: a value at or below it goes left
    missing_left: np.ndarray  # uint8: whether NaN goes left
    categories: Categories | None = None


class BinnedTrees(NamedTuple):
    """A booster's trees, end to end. All but `values` are int32.

    A column's thresholds cut it into bins, with a last one for NaN. Any split is then
    a list of the bins at which the side flips, starting from the left.
    """

    roots: np.ndarray  # (n_trees + 1,): tree t has the nodes roots[t]:roots[t + 1]
    outputs: np.ndarray  # (n_trees,): the output that each adds to
    children: np.ndarray  # (n_nodes, 2): left and right, which come after their parent
    column: np.ndarray  # (n_nodes,): negative at a leaf
    values: np.ndarray  # float64 (n_nodes,)
    flip_starts: np.ndarray  # (n_nodes + 1,): where each node's `flips` are
    flips: np.ndarray  # bins, counted through all columns
    bin_starts: np.ndarray  # (n_columns + 1,): each column's first bin


class Orderings(NamedTuple):
    """Orders of all rows in which neighbours are alike, and each slot's choice."""

    rows: np.ndarray  # int32 (n_orders, n_rows)
    # int64, beside `rows`. The high half is the stratum, and equal keys are ties.
    keys: np.ndarray
    has_keys: np.ndarray  # uint8 (n_orders,): 0 if the keys can be ignored
    order_of: np.ndarray  # int32 (n_slots,): -1 where all rows are alike
    # int32 (n_slots,). 0 permutes uniformly. Any other passes values round runs of
    # about that many neighbours, and leaves no row its own.
    windows: np.ndarray


class Search(NamedTuple):
    """Where `GreedyGrid` looks for steps in each slot's feature."""

    # float32 (n_searched, 2, n_rows): the feature, and its linear prediction.
    values: np.ndarray
    values_of: np.ndarray  # int32 (n_slots,): -1 for a slot that gets no grid
    columns: np.ndarray  # int32: every column of X that some slot may cut
    # int32. Slot s may cut columns[candidates[starts[s]:starts[s + 1]]].
    starts: np.ndarray
    candidates: np.ndarray
    min_cell: np.ndarray  # float64 (n_slots,): the fewest rows that a cell may hold


class Shifts(NamedTuple):
    """New values: a row receives its donor's value + fitted[row] - fitted[donor]."""

    fitted: np.ndarray  # float64 (n_shifted, n_rows)
    fitted_of: np.ndarray  # int32 (n_columns,): -1 where the value passes unchanged


class Sums(NamedTuple):
    """What exchanges add up to, per row. Changes in loss are weighted."""

    # (n_slots, n_rows, 2 + n_outputs): the change in loss that the row suffered, the
    # change that it caused as a donor, and then the change in its prediction.
    changes: np.ndarray
    squares: np.ndarray  # (n_slots,): the single changes in loss, squared
    predictions: np.ndarray  # (n_rows, n_outputs), before any exchange
    n_judged: np.ndarray  # (n_rows,): how many predictions were added
    baseline: np.ndarray  # (n_rows,): the weighted loss before any exchange
    shares: np.ndarray  # (n_rows, 2): the row's weight as receiver, and as donor
    n_moved: np.ndarray  # int64 (n_slots, 2): rows given another's value; all rows
    # For the loss of each segment's rows. A row's two roles are added together.
    segment_changes: np.ndarray  # (n_slots, n_segments, n_rows)
    segment_squares: np.ndarray  # (n_slots, n_segments)
    segment_shares: np.ndarray  # (n_segments, n_rows)
    # (n_slots, 1 + n_segments, n_batches): the total change without a batch of rows.
    resampled: np.ndarray

    @classmethod
    def zeros(
        cls,
        n_slots: int,
        n_rows: int,
        n_outputs: int,
        n_segments: int = 0,
        n_batches: int = 0,
    ) -> "Sums":
        return cls(
            np.zeros((n_slots, n_rows, 2 + n_outputs)),
            np.zeros(n_slots),
            np.zeros((n_rows, n_outputs)),
            np.zeros(n_rows),
            np.zeros(n_rows),
            np.zeros((n_rows, 2)),
            np.zeros((n_slots, 2), dtype=np.int64),
            np.zeros((n_slots, n_segments, n_rows)),
            np.zeros((n_slots, n_segments)),
            np.zeros((n_segments, n_rows)),
            np.zeros((n_slots, 1 + n_segments, n_batches)),
        )

    def add(self, other: "Sums") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine += theirs


class SparseTerms(NamedTuple):
    """Terms of a regression, of which only a few are not 0 in any one row."""

    codes: np.ndarray  # uint16 (n_rows, k): which terms those are
    values: np.ndarray  # float32 (n_rows, k). A code may recur only with the value 0.
    n_terms: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.n_terms

    @classmethod
    def join(cls, parts: Sequence["SparseTerms"]) -> "SparseTerms":
        """Put the terms side by side."""
        starts = [0, *accumulate(part.n_terms for part in parts)]
        codes = [part.codes + start for part, start in zip(parts, starts, strict=False)]
        return cls(np.hstack(codes), np.hstack([p.values for p in parts]), starts[-1])

    def take(self, rows: np.ndarray, axis: int) -> "SparseTerms":
        """Return these rows, as an array would. The `axis` must be 0."""
        codes, values = (one.take(rows, axis) for one in self[:2])
        return SparseTerms(codes, values, self.n_terms)

    def to_dense(self) -> np.ndarray:
        """Return a Fortran array (n_rows, n_terms)."""
        starts = np.arange(len(self.codes) + 1) * self.codes.shape[1]
        cells = self.values.ravel().astype(np.float64), self.codes.ravel(), starts
        return csr_array(cells, self.shape).toarray(order="F")


Block = np.ndarray | SparseTerms
