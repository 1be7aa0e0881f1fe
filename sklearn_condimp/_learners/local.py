"""A stage for fine detail in one or two columns, such as sites, dates or a map."""

from collections.abc import Iterator

import numpy as np

from .._core.cells import explain_by_columns, explain_by_pairs
from .._data.partition import Partition
from .encoding import MIN_ROWS_PER_LEVEL, Rows
from .radial import fine_surface
from .regression import Fit, Terms
from .scores import rank

# The search takes as long as this many pairs on all rows would: with more columns it
# reads fewer rows, and so sees only stronger patterns.
_PAIR_BUDGET = 300
_MIN_PAIR_ROWS, _MAX_PAIR_ROWS = 256, 2048  # from 5 x 5 cells to 14 x 14
_ROWS_PER_CELL = 10  # enough for a chi-squared


def local_detail(fit: Fit) -> Iterator[Fit]:
    """The column and the pair in whose cells the residual differs most."""
    problem, encoding = fit.problem, fit.problem.encoding
    columns = problem.candidates
    if encoding.is_sparse or not len(columns):
        return
    n_sample = encoding.n_sample
    values = fit.for_cells(slice(None))
    found = explain_by_columns(encoding.bins, encoding.n_bins, columns, values)
    if (best := fit.best_partition(found, n_sample, problem.n_columns)) is not None:
        yield from _propose(fit, columns[[best]])

    budget = _PAIR_BUDGET * min(n_sample, _MAX_PAIR_ROWS)
    columns = columns[: int(np.sqrt(2 * budget / min(_MIN_PAIR_ROWS, n_sample)))]
    if len(columns) < 2:
        return
    pairs = columns[np.array(np.tril_indices(len(columns), -1))].T
    n_rows = min(n_sample, _MAX_PAIR_ROWS, budget // len(pairs))
    rows = np.arange(n_rows) * n_sample // n_rows
    side = max(2, int(np.sqrt(n_rows / _ROWS_PER_CELL)))
    bins = encoding.positions[columns].take(rows, axis=1).astype(np.uint16) * side >> 8
    found = explain_by_pairs(bins.astype(np.uint8), side, fit.for_cells(rows))
    if (
        best := fit.best_partition(found, n_rows, problem.n_columns**2 // 2)
    ) is not None:
        yield from _propose(fit, pairs[best])


def _propose(fit: Fit, columns: np.ndarray) -> Iterator[Fit]:
    encoding = fit.problem.encoding
    if (
        np.prod(encoding.n_levels[columns]) * MIN_ROWS_PER_LEVEL
        <= 2 * encoding.n_sample
    ):
        yield level_means(fit, columns)
    if not encoding.table.unordered[columns].any() and any(
        j in encoding.curves and not encoding.curves[j].has_levels for j in columns
    ):
        yield fine_surface(fit, columns)


def level_means(fit: Fit, columns: np.ndarray) -> Fit:
    """Add what is left of the targets in each combination of levels, shrunk to 0."""
    problem, encoding = fit.problem, fit.problem.encoding
    levels = np.zeros(encoding.n_rows, dtype=np.int64)
    for j in columns:
        levels = levels * encoding.n_levels[j] + rank(encoding.table.values[:, j])[0]
    rows = slice(None) if problem.present is None else problem.present
    cells = Partition(levels[encoding.sample][rows], levels.max() + 1)
    design, targets = fit.design[:, rows], problem.targets[:, rows]
    # Slopes from within the levels, so that no noisy proxy stands in for them.
    within = cells.centre(design)
    gram = within @ within.T + 1e-3 * problem.n_rows * np.eye(len(design))
    left = targets - np.linalg.solve(gram, within @ targets.T).T @ design
    # Empirical Bayes: a level's mean is trusted as far as levels are seen to differ.
    sizes, n_sharing = cells.sizes.clip(1), max(1, cells.sizes[cells.sizes > 1].sum())
    noise = np.sum(cells.centre(left) ** 2, axis=1, keepdims=True) / n_sharing
    between = np.maximum(left.var(axis=1, keepdims=True) - noise, 1e-12)
    trust = (cells.sizes >= MIN_ROWS_PER_LEVEL) * between / (between + noise / sizes)
    means = (trust * cells.sums(left) / sizes).astype(np.float32)
    # The regression will undo whatever shrinkage all levels have in common.
    degrees = np.mean(trust.sum(axis=1) / trust.max(axis=1).clip(1e-30))

    def read(rows: Rows) -> np.ndarray:
        return means.take(levels[encoding.sample if rows is None else rows], axis=1)

    return fit.plus(Terms(read, np.tile(columns, (len(means), 1)), float(degrees)))
