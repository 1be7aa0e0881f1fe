"""One pass over a fold's trees, in chunks that any joblib backend can run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.parallel import Parallel, delayed

from .._conditioning.rule import Plan
from .._core.exchange import Donors, Exchange
from .._core.matrix import Matrix
from .._core.tally import Tally
from .._core.walk import Walk
from .._data.table import stack_exchanges
from .._losses import Loss
from .._models.bags import route
from .._models.model import Model
from .._models.trees import Tree
from .fold import Rows
from .sums import Sums

_TREES_PER_CHUNK = 32
_MIN_CHUNKS = 8
_STACKED_CELLS = 2**21


@dataclass(frozen=True)
class Job:
    """All that the chunks of one pass share."""

    model: Model
    rows: Rows
    plan: Plan
    loss: Loss
    n_features: int
    shares: np.ndarray | None  # each row's weight; None: equal within each tree
    n_repeats: int = 1
    donors: np.ndarray | None = None  # one exchange for all trees; None: one each

    def __sizeof__(self) -> int:
        # Dask sends an argument to its workers just once if it looks large.
        values = self.model.space.values
        return (values.data if sparse.issparse(values) else values).nbytes + 2**10


def run_trees(
    job: Job,
    trees: list[Tree],
    seeds: np.ndarray,
    sums: Sums,
    n_jobs: int | None,
    advance: Callable[[float], None],
) -> np.ndarray:
    """Add to `sums`, and return each tree's weighted change in loss, per slot."""
    # The chunks do not depend on n_jobs and are added in order, so neither do the bits.
    n_chunks = _MIN_CHUNKS * -(-len(trees) // (_MIN_CHUNKS * _TREES_PER_CHUNK))
    bounds = np.unique(np.linspace(0, len(trees), n_chunks + 1).astype(int))
    parallel = Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)
    totals = []
    for chunk_totals, chunk_sums in parallel(
        delayed(_run_chunk)(job, trees[start:stop], seeds[start:stop].tolist())
        for start, stop in pairwise(bounds)
    ):
        totals.append(chunk_totals)
        sums.add(chunk_sums)
        advance(len(chunk_totals) / len(trees))
        del chunk_sums  # or it would outlive the making of the next
    return np.concatenate(totals).T


def _run_chunk(
    job: Job, trees: list[Tree], seeds: list[int]
) -> tuple[np.ndarray, Sums]:
    model, plan, target = job.model, job.plan, job.loss.target
    n_rows, width = target.values.shape
    sums = Sums.zeros(plan, n_rows, width)
    shares = np.ones(n_rows) if job.shares is None else job.shares
    tally = Tally(job.loss.compiled(), sums, shares, job.n_repeats)
    X = Matrix(model.space.values)
    totals = np.zeros((len(trees), len(plan.features)))
    for position, (tree, seed) in enumerate(zip(trees, seeds, strict=True)):
        rows = job.rows.judged(tree)
        if not len(rows):
            continue
        scale = 1 / len(rows) if job.shares is None else 1.0
        pool = job.rows.pool(rows)
        tally.count_rows(rows, pool, scale)
        if job.donors is None:
            grid = plan.grid(model, X, [tree], pool, seed, sums.pairs)
            donors: Donors = Exchange(pool, n_rows, plan.lineups, grid, sums.moved)
        else:
            donors = Donors(job.donors)
        values = model.leaf_values(tree, target)
        if model.walkable:
            columns = tree.split_columns()
            walk = Walk(X, tree.nodes, columns, model.feature_of, job.n_features, rows)
            tally.start_tree(values, *walk.routes, scale)
            totals[position] = tally.add_walk(walk, donors, plan.features, seed)
        else:
            tally.start_tree(values, *route(model, tree, rows), scale)
            totals[position] = _replay(job, tree, rows, donors, tally, seed)
    return totals, sums


def _replay(
    job: Job, tree: Tree, rows: np.ndarray, donors: Donors, tally: Tally, seed: int
) -> np.ndarray:
    """The general path: the same exchanges, through scikit-learn's own walk."""
    model, features = job.model, job.plan.features
    slots = np.arange(len(features))
    if model.traced:
        columns = tree.split_columns()
        slots = slots[np.isin(features, model.feature_of[columns[columns >= 0]])]
    work = [(slot, repeat) for slot in slots for repeat in range(job.n_repeats)]
    totals = np.zeros(len(features))
    for batch in batches(work, len(rows), model.X):
        drawn = [
            donors.sample(slot, features[slot], seed, repeat) for slot, repeat in batch
        ]
        columns_of = [model.input_columns[features[slot]] for slot, _ in batch]
        X = stack_exchanges(model.X, rows, list(zip(columns_of, drawn, strict=True)))
        leaves = tree.apply(model.transform(X)).reshape(len(batch), -1)
        for (slot, _), own_leaves, own_donors in zip(batch, leaves, drawn, strict=True):
            totals[slot] += tally.add_leaves(slot, own_leaves, own_donors)
    return totals


def batches(work: list, n_rows: int, X: Any) -> Iterator[list]:
    """Group exchanges into small stacked tables, to spare calls to the model."""
    width = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
    size = max(1, int(_STACKED_CELLS // (n_rows * max(width, 1))))
    return (work[start : start + size] for start in range(0, len(work), size))
