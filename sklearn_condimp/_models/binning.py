"""A booster's trees on bins, which keep every comparison exact at any precision."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._core.records import BY_SET, BinnedTrees, Nodes
from .._data.containers import Container
from .ensemble import Term, UnreadableError


@dataclass(frozen=True)
class Binning:
    """The columns that some tree splits, each with its distinct thresholds."""

    columns: np.ndarray
    edges: list[np.ndarray]
    absent: np.ndarray  # beside `columns`: what a sparse matrix leaves out

    def apply(self, numbers: Container, positions: np.ndarray) -> np.ndarray:
        """The bins of `columns[positions]`: int32 (len(positions), n_rows)."""
        bins = np.empty((len(positions), numbers.shape[0]), dtype=np.int32)
        if is_sparse := sparse.issparse(numbers):
            numbers = numbers.tocsc()
        for column_bins, k in zip(bins, positions, strict=True):
            j, edges = self.columns[k], self.edges[k]
            if is_sparse:
                stored = slice(*numbers.indptr[j : j + 2])
                values = np.full(len(column_bins), self.absent[k])
                values[numbers.indices[stored]] = numbers.data[stored]
            else:
                values = numbers[:, j].astype(np.float64)
            column_bins[:] = np.searchsorted(edges, values) + np.isnan(values)
        return bins


def bin_trees(
    terms: list[Term], n_columns: int, n_outputs: int, absent: np.ndarray | float
) -> tuple[BinnedTrees, Binning]:
    """Join the terms, and check all that the kernel takes for granted."""
    sizes = [len(term.values) for term in terms]
    roots, outputs = np.cumsum([0, *sizes]), np.array([term.output for term in terms])
    left, right, column, threshold, missing_left = (
        np.concatenate([term.nodes[field] for term in terms]) for field in range(5)
    )
    children = np.column_stack([left, right]) + np.repeat(roots[:-1], sizes)[:, None]
    splits, ends = np.flatnonzero(left >= 0), np.repeat(roots[1:], sizes)
    below = children[splits]
    if not (
        len(splits)
        and [len(term.nodes.left) for term in terms] == sizes
        and min(sizes) > 0
        and ((splits[:, None] < below) & (below < ends[splits, None])).all()
        and np.bincount(below.ravel()).max() == 1
        and 0 <= column[splits].min() <= column[splits].max() < n_columns
        and 0 <= outputs.min() <= outputs.max() < n_outputs
    ):
        raise UnreadableError("The nodes form no trees with splits.")
    columns, position = np.unique(column[splits], return_inverse=True)
    column = np.full(len(left), -1)
    column[splits] = position

    by_set, set_nodes, set_cuts = _set_cuts([term.nodes for term in terms], roots)
    plain = np.setdiff1d(splits, by_set, assume_unique=True)
    nodes = np.concatenate([plain, set_nodes])
    cuts = np.concatenate([threshold[plain], set_cuts])
    if np.isnan(cuts).any():
        raise UnreadableError("A threshold is NaN.")
    edges, bins = _rank_cuts(column[nodes], cuts, len(columns))
    bin_starts = np.cumsum([0, *(len(column_edges) + 2 for column_edges in edges)])
    # Codes below a set go right, so such a split flips at once.
    nodes, bins = np.append(nodes, by_set), np.append(bins, np.zeros_like(by_set))
    ends_right = np.bincount(nodes, minlength=len(left))[splits] % 2 == 1
    at_nan = splits[ends_right == (missing_left[splits] > 0)]
    nodes = np.append(nodes, at_nan)
    bins = np.append(bins, np.diff(bin_starts)[column[at_nan]] - 1)
    flips = (bin_starts[column[nodes]] + bins)[np.argsort(nodes, kind="stable")]
    flip_starts = np.append(0, np.bincount(nodes, minlength=len(left)).cumsum())

    values = np.where(left < 0, np.concatenate([term.values for term in terms]), 0)
    trees = BinnedTrees(
        roots.astype(np.int32),
        outputs.astype(np.int32),
        children.astype(np.int32),
        column.astype(np.int32),
        _exactly_summable(values, roots),
        flip_starts.astype(np.int32),
        flips.astype(np.int32),
        bin_starts.astype(np.int32),
    )
    absent = np.broadcast_to(absent, n_columns).astype(np.float64)
    return trees, Binning(columns, edges, absent[columns])


def _set_cuts(
    trees: list[Nodes], roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The splits on sets; and each node and threshold at which a set starts or ends."""
    by_set, nodes, codes = ([np.arange(0)] for _ in range(3))
    for tree, root in zip(trees, roots, strict=False):
        if tree.categories is None:
            continue
        kind, words = tree.categories
        if kind.max() > BY_SET:
            raise UnreadableError("A boosted tree divides categories by a hash.")
        at = np.flatnonzero(kind == BY_SET)
        bytes_ = words[at].astype("<u4").view(np.uint8)
        bits = np.unpackbits(bytes_, axis=1, bitorder="little")
        which, code = np.nonzero(np.diff(bits, axis=1, prepend=0, append=0))
        by_set.append(root + at)
        nodes.append(root + at[which])
        codes.append(code)
    cuts = np.nextafter(np.concatenate(codes).astype(np.float64), -np.inf)
    return np.concatenate(by_set), np.concatenate(nodes), cuts


def _rank_cuts(
    columns: np.ndarray, cuts: np.ndarray, n_columns: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each column's distinct cuts, and the first bin above each of `cuts`."""
    edges, bins = [], np.empty(len(cuts), dtype=np.intp)
    ends = np.bincount(columns, minlength=n_columns).cumsum()
    for at in np.split(np.argsort(columns), ends[:-1]):
        distinct, rank = np.unique(cuts[at], return_inverse=True)
        edges.append(distinct)
        bins[at] = rank + 1
    return edges, bins


def _exactly_summable(values: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Round to a grid, at float64's own error, on which no sum or difference rounds.

    Rows that reach the same leaves then tie, as they do in the model, by whichever
    exchange they came there. A ranking's loss depends on that.
    """
    largest = np.maximum.reduceat(np.abs(values), roots[:-1]).sum()
    if not np.isfinite(largest):
        raise UnreadableError("A leaf is not finite.")
    step = np.spacing(2 * largest)
    return np.round(values / step) * step
