"""A booster together with one table: its predictions after exchanges, by our walk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.utils.parallel import delayed

from .._core.boosted import BoostedWalk
from .._core.records import BY_SET, BinnedTrees, Nodes
from .._data.containers import Container, exchange_together, take_rows
from .._data.table import Table
from .._data.target import Target
from .._runtime.parallel import in_order
from .inputs import Inputs, Space, checked_rows
from .response import Response, class_lists, from_margins, from_probabilities, respond
from .trees import Boosting, Term, TreeEnsemble, UnreadableError

_CHUNK_ROWS = 4096  # a task: it repays setting up the kernel, and lets Ctrl-C be heard
_MAX_SPARSE_CELLS = 2**26  # bins are dense, and these take 256 MB
# The walk's time grows with a tree's nodes, and that of `predict` with the columns.
_MAX_NODES_PER_COLUMN = 256
# The check costs about one `predict` of 6,000 rows, and finds a rule that is wrong for
# one row in 500. Each feature is in one of its exchanges.
_CHECKED_ROWS, _CHECKED_EXCHANGES = 512, 4
_CHECKED_UNCHANGED = 1024
_MAX_ERROR = 1e-4  # of the predictions' range: beyond it, rounding is part of the model
_MAX_REORDERED = 2e-5  # of all pairs of rows: keeps an AUC's error to about 1e-4

Exchanges = list[tuple[int, np.ndarray]]  # each a feature, and every row's donor


@dataclass(frozen=True)
class Binning:
    """The columns that some tree splits, each with its distinct thresholds."""

    columns: np.ndarray
    edges: list[np.ndarray]
    absent: np.ndarray  # beside `columns`: what a sparse matrix leaves out

    def apply(self, numbers: Container, positions: np.ndarray) -> np.ndarray:
        """Bin `columns[positions]`, as int32 of shape (len(positions), n_rows)."""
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


@dataclass(frozen=True)
class Booster:
    """A booster with one table, which it predicts after exchanges by our own walk.

    Arrays over columns have an entry for each of `binning.columns`.
    """

    estimator: Any  # the whole model, with its steps
    inputs: Inputs
    encode: Callable[[Container], Container]
    boosting: Boosting  # without its terms, which `trees` replaces
    trees: BinnedTrees
    binning: Binning
    source: np.ndarray  # the user's column that each is computed from
    feature_of: np.ndarray
    bins: np.ndarray  # int32 (n_columns, n_rows)

    @classmethod
    def of(
        cls,
        estimator: Any,
        ensemble: TreeEnsemble,
        inputs: Inputs,
        source: np.ndarray,
        of_column: np.ndarray,
    ) -> "Booster":
        """Bin the trees and the table, whose last step's columns come from `source`."""
        assert ensemble.boosting is not None
        terms, offset, *_, absent = ensemble.boosting
        trees, binning = bin_trees(terms, len(source), len(offset), absent)
        if len(trees.column) > _MAX_NODES_PER_COLUMN * len(terms) * len(inputs.columns):
            raise UnreadableError("For trees this large, predict is faster.")
        numbers = ensemble.encode(inputs.transformed())
        if numbers.shape != (inputs.X.shape[0], len(source)):
            raise UnreadableError("The steps give another table than was traced.")
        if sparse.issparse(numbers) and (
            numbers.shape[0] * len(binning.columns) > _MAX_SPARSE_CELLS
            or numbers.tocoo().tocsr().nnz < numbers.nnz  # a cell is stored twice
        ):
            raise UnreadableError("The sparse table cannot be binned.")
        model = estimator, inputs, ensemble.encode, ensemble.boosting._replace(terms=[])
        used = source[binning.columns]
        bins = binning.apply(numbers, np.arange(len(used)))
        return cls(*model, trees, binning, used, of_column[used], bins)

    def take(self, rows: np.ndarray) -> "Booster":
        return replace(self, inputs=self.inputs.take(rows), bins=self.bins[:, rows])

    def space(self) -> Space:
        """Return the bins as a table, so that a grid cuts where the trees do."""
        sizes = np.array([len(edges) for edges in self.binning.edges])
        values = np.ascontiguousarray(self.bins.T, dtype=np.float32)
        values[values > sizes] = np.nan
        cuts = (
            np.repeat(np.arange(len(sizes)), sizes),
            np.concatenate([np.arange(size, dtype=np.float64) for size in sizes]),
        )
        table, ones = Table.of_numbers(values), np.ones(len(sizes))
        return Space(table, False, self.source, self.feature_of, ones, cuts)

    def predictions(
        self,
        rows: np.ndarray,
        exchanges: Exchanges,
        fitted: dict[int, np.ndarray],
        target: Target,
        response: Response,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """Predict `rows` as `respond` does, unchanged and after each exchange.

        The result has shape (1 + len(exchanges), len(rows), n_outputs).
        """
        raw = self.raw(rows, exchanges, fitted, n_jobs)
        flat = raw.reshape(-1, raw.shape[2])
        if response == "ranks" and hasattr(self.estimator, "decision_function"):
            output = from_margins(flat)
        else:
            output = self.boosting.link(flat.astype(self.boosting.dtype))
        if target.classes:
            values = from_probabilities(self.estimator, output, target)
        else:
            values = target.encode(output)
        values = values.reshape(*raw.shape[:2], -1)
        if response != "predict" or not target.classes:
            return values
        # Each library breaks a tie in its own way, so the model is asked about those.
        is_top = values >= values.max(axis=2, keepdims=True) - self.rounding
        labels, is_tied = is_top.astype(np.float64), is_top.sum(axis=2) > 1
        for k in np.flatnonzero(is_tied.any(axis=1)):
            exchange = exchanges[k - 1] if k else None
            X = self.inputs.exchange(rows[is_tied[k]], [exchange], fitted)
            labels[k, is_tied[k]] = respond(self.estimator, X, target, response)
        return labels

    @property
    def rounding(self) -> float:
        """A bound, short of bad luck, on the relative error of the model's own sum."""
        steps = 8 * np.sqrt(len(self.trees.outputs))
        return max(float(steps * np.finfo(self.boosting.dtype).eps), 1e-11)

    def raw(
        self,
        rows: np.ndarray,
        exchanges: Exchanges,
        fitted: dict[int, np.ndarray],
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """Sum the trees for `predictions`, in its shape but before the link."""
        old = self.bins[:, rows]
        new, slot_of = old.copy(), np.full(len(old), -1, dtype=np.int32)
        for slot, (feature, donors) in enumerate(exchanges):
            columns = np.flatnonzero(self.feature_of == feature)
            slot_of[columns] = slot
            new[columns] = self.bins[columns].take(donors[rows], axis=1)
        is_shifted = np.isin(self.source, list(fitted)) & (slot_of >= 0)
        if len(shifted := np.flatnonzero(is_shifted)):
            # New values take the model's own way through the steps. Each column goes
            # alone, so one table serves all exchanges.
            features = set(self.feature_of[shifted].tolist())
            together = [each for each in exchanges if each[0] in features]
            replacements = [self.inputs.replacement(each, fitted) for each in together]
            X = exchange_together(self.inputs.X, rows, replacements)
            numbers = self.encode(self.inputs.transform(X))
            new[shifted] = self.binning.apply(numbers, shifted)
        shape = 1 + len(exchanges), len(self.boosting.offset)
        chunks = [slice(i, i + _CHUNK_ROWS) for i in range(0, len(rows), _CHUNK_ROWS)]
        calls = (
            delayed(_walk)(self.trees, slot_of, old[:, at], new[:, at], shape)
            for at in chunks
        )
        sums = np.concatenate(list(in_order(calls, n_jobs)), axis=2)
        sums[1:] += sums[0]
        return sums.transpose(0, 2, 1) + self.boosting.offset


def _walk(
    trees: BinnedTrees,
    slot_of: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    shape: tuple[int, int],
) -> np.ndarray:
    sums = np.zeros((*shape, old.shape[1]))
    BoostedWalk(trees, slot_of).add(old, new, sums)
    return sums


def matches_model(booster: Booster, target: Target, wanted: Response | None) -> bool:
    """Tell whether the walk gives the model's own predictions, also after exchanges."""
    estimator, inputs = booster.estimator, booster.inputs
    if len(target.classes) > 1:
        return False
    n_rows, rng = inputs.X.shape[0], np.random.default_rng(0)
    # Labels alone would hide most faults.
    first: Response = "probabilities" if class_lists(estimator) else "predict"
    # The ends of each column, with NaN, are where the libraries' rules differ most.
    ends = np.append(booster.bins.argmin(axis=1), booster.bins.argmax(axis=1))
    rows = np.union1d(checked_rows(estimator, n_rows, _CHECKED_UNCHANGED), ends)
    ours = booster.predictions(rows, [], {}, target, first)[0]
    theirs = respond(estimator, take_rows(inputs.X, rows), target, first)
    if not _agree(booster, ours, theirs):
        return False

    groups = range(_CHECKED_EXCHANGES)
    columns = [
        [j for members in inputs.columns[k::_CHECKED_EXCHANGES] for j in members]
        for k in groups
    ]
    grouped = replace(
        booster,
        inputs=replace(inputs, columns=columns),
        feature_of=booster.feature_of % _CHECKED_EXCHANGES,
    )
    exchanges = [(k, rng.permutation(n_rows)) for k in groups]
    rows = checked_rows(estimator, n_rows, _CHECKED_ROWS)
    for response in dict.fromkeys([first, wanted or first]):
        ours = grouped.predictions(rows, exchanges, {}, target, response)
        X = grouped.inputs.exchange(rows, [None, *exchanges], {})
        theirs = respond(estimator, X, target, response)
        if not _agree(booster, np.concatenate(ours), theirs):
            return False
        if response == "ranks":
            # Leaves that differ by a rounding error are enough to order many rows.
            moves = rankdata(ours[..., 1]) - rankdata(theirs[:, 1])
            if np.abs(moves).mean() > _MAX_REORDERED * len(moves):
                return False
    return True


def _agree(booster: Booster, ours: np.ndarray, theirs: np.ndarray) -> bool:
    if ours.shape != theirs.shape:
        return False
    tolerance = np.minimum(
        booster.rounding * np.abs(theirs).max(axis=0),
        _MAX_ERROR * np.ptp(theirs, axis=0),
    )
    return bool((np.abs(ours - theirs) <= tolerance).all())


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
    """Return the splits on sets, and each node and cut where a set starts or ends."""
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
    """Return each column's distinct cuts, and the first bin above each of `cuts`."""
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
