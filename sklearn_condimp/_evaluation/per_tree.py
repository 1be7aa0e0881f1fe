"""One pass over a fold's trees, in chunks that any joblib backend can run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.parallel import delayed

from .._conditioning.sampler import Plan
from .._core.accumulator import Accumulator
from .._core.exchange import Donors, Exchange
from .._core.matrix import Matrix
from .._core.records import Sums
from .._core.walk import Walk
from .._data.containers import Container, take_rows
from .._data.dataset import Segments
from .._holdout.study import Rows
from .._losses import Loss
from .._models.inputs import Inputs, Space
from .._models.trees import Tree
from .._runtime.parallel import in_order, workers_for

_TREES_PER_CHUNK = 32  # amortizes a chunk's own sums
_MIN_CHUNKS = 8  # keeps several workers busy
_CHUNK_WORK = 2**24  # rows x features x repeats: under a second, so Ctrl-C is heard
_EXCHANGES_PER_CALL = 10  # that take as long as the calls in Python for their tree
_STACKED_CELLS = 2**21  # amortizes a call of the model, and stays within the cache


@dataclass(frozen=True)
class TreePass:
    """One pass over the trees of a fold: all that its chunks share."""

    space: Space
    inputs: Inputs | None  # for scikit-learn's own walk, where the kernel's won't do
    n_features: int
    rows: Rows
    plan: Plan
    loss: Loss
    shares: np.ndarray | None  # each row's weight; None: equal within each tree
    n_repeats: int = 1
    donors: np.ndarray | None = None  # one exchange for all trees; None: one each
    segments: Segments | None = None

    def no_changes(self, n_trees: int) -> "Changes":
        n_segments = len(self.segments.labels) if self.segments else 0
        n_rows, width = self.loss.target.values.shape
        sums = Sums.zeros(len(self.plan.features), n_rows, width, n_segments)
        return Changes.zeros(n_trees, sums, 0)

    def __sizeof__(self) -> int:
        # Dask sends an argument to its workers just once if it looks large.
        values = self.space.table.values
        return (values.data if sparse.issparse(values) else values).nbytes + 2**10


class Changes(NamedTuple):
    """What exchanges did to the loss. A *part* is a tree, a fold or a repeat."""

    totals: np.ndarray  # (n_slots, n_parts): the weighted change in loss, in parts
    sums: Sums
    counts: np.ndarray | int  # see `Plan.grid`
    segment_totals: np.ndarray  # (n_slots, n_segments, n_parts)

    @classmethod
    def zeros(cls, n_parts: int, sums: Sums, counts: np.ndarray | int) -> "Changes":
        n_slots, n_segments = sums.segment_squares.shape
        totals = np.zeros((n_slots, n_parts)), np.zeros((n_slots, n_segments, n_parts))
        return cls(totals[0], sums, counts, totals[1])


def run_trees(
    tree_pass: TreePass,
    trees: list[Tree],
    seeds: list[int],
    n_jobs: int | None,
    advance: Callable[[float], None],
) -> Changes:
    """Return the changes in loss, with one part of the importance for each tree."""
    n_slots = len(tree_pass.plan.features)
    totals, sums, counts, by_segment = tree_pass.no_changes(len(trees))
    # The chunks do not depend on n_jobs and are added in order, so sums round alike.
    work = n_slots * len(tree_pass.rows.everyone())
    chunks = _chunks(len(trees), tree_pass.n_repeats, work)
    n_jobs = workers_for(n_jobs, work * tree_pass.n_repeats // _EXCHANGES_PER_CALL)
    calls = (
        delayed(_run_chunk)(tree_pass, trees[at], seeds[at], repeats)
        for at, repeats in chunks
    )
    for (at, _), chunk in zip(chunks, in_order(calls, n_jobs), strict=True):
        totals[:, at] += chunk.totals
        by_segment[:, :, at] += chunk.segment_totals
        sums.add(chunk.sums)
        counts = counts + chunk.counts
        advance(1 / len(chunks))
        del chunk  # or it would outlive the making of the next
    return Changes(totals, sums, counts, by_segment)


def _chunks(n_trees: int, n_repeats: int, work: int) -> list[tuple[slice, range]]:
    """Return each chunk's trees and repeats. `work` is that of one of each."""
    repeats = range(n_repeats)
    step = min(n_repeats, max(1, _CHUNK_WORK // work))
    size = min(_TREES_PER_CHUNK, max(1, _CHUNK_WORK // (work * step)))
    n_chunks = _MIN_CHUNKS * -(-n_trees // (_MIN_CHUNKS * size))
    bounds = np.unique(np.linspace(0, n_trees, n_chunks + 1).astype(int)).tolist()
    return [
        (slice(start, stop), repeats[first : first + step])
        for start, stop in pairwise(bounds)
        for first in repeats[::step]
    ]


def _run_chunk(
    tree_pass: TreePass, trees: list[Tree], seeds: list[int], repeats: range
) -> Changes:
    """Walk each tree's rows, exchange each feature, and add up the changes in loss."""
    space, plan, target = tree_pass.space, tree_pass.plan, tree_pass.loss.target
    n_rows, n_slots = len(target.values), len(plan.features)
    totals, sums, counts, by_segment = tree_pass.no_changes(len(trees))
    codes = tree_pass.segments.codes if tree_pass.segments else None
    shares = np.ones(n_rows) if tree_pass.shares is None else tree_pass.shares
    accumulator = Accumulator(
        tree_pass.loss.for_kernel(),
        target.values,
        shares,
        tree_pass.n_repeats,
        sums,
        codes,
    )
    X, shifts = Matrix(space.table.values), space.shifts(plan.fitted)
    for position, (tree, seed) in enumerate(zip(trees, seeds, strict=True)):
        if not len(rows := tree_pass.rows.judged(tree)):
            continue
        pool = tree_pass.rows.pool(rows)
        if tree_pass.donors is None:
            grid, grid_counts = plan.grid(space, X, [tree], pool, seed)
            counts = counts + grid_counts
            donors: Donors = Exchange(pool, n_rows, plan.orderings, grid, sums.n_moved)
        else:
            donors = Donors(tree_pass.donors)
        values = tree.values(target)
        scale = 1 / len(rows) if tree_pass.shares is None else 1
        if (inputs := tree_pass.inputs) is None:
            walk = Walk(
                X, tree.nodes, space.feature_of, tree_pass.n_features, rows, shifts
            )
            accumulator.start_tree(values, *walk.routes, scale)
            changes = accumulator.add_walk(walk, donors, plan.features, seed, repeats)
        else:
            leaves = tree.apply(inputs.transform(take_rows(inputs.X, rows)))
            accumulator.start_tree(values, rows, leaves, scale)
            changes = np.zeros(n_slots)
            for slot, *moved in _apply(
                tree_pass, inputs, tree, rows, donors, seed, repeats
            ):
                changes[slot] += accumulator.add_leaves(slot, *moved)
        totals[:, position] = changes
        if tree_pass.segments:
            by_segment[:, :, position] = accumulator.segment_totals
        if repeats.start == 0:
            accumulator.count_tree(pool)
    return Changes(totals, sums, counts, by_segment)


def _apply(
    tree_pass: TreePass,
    inputs: Inputs,
    tree: Tree,
    rows: np.ndarray,
    donors: Donors,
    seed: int,
    repeats: range,
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each exchange's slot, leaves and donors, by the tree's own `apply`."""
    features, slots = tree_pass.plan.features, np.arange(len(tree_pass.plan.features))
    if (space := tree_pass.space).is_traced:
        columns = tree.nodes.column
        slots = slots[np.isin(features, space.feature_of[columns[columns >= 0]])]
    work = [(slot, repeat) for slot in slots for repeat in repeats]
    for batch in batches(work, len(rows), inputs.X):
        drawn = [
            (features[s], donors.sample(s, features[s], seed, r)) for s, r in batch
        ]
        X = inputs.transform(inputs.exchange(rows, [*drawn], tree_pass.plan.fitted))
        leaves = tree.apply(X).reshape(len(batch), -1)
        for k, (slot, _) in enumerate(batch):
            yield slot, leaves[k], drawn[k][1]


def batches(work: list, n_rows: int, X: Container) -> Iterator[list]:
    """Group exchanges into small stacked tables, to spare calls to the model."""
    width = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
    size = max(1, int(_STACKED_CELLS // (n_rows * max(width, 1))))
    return (work[start : start + size] for start in range(0, len(work), size))
