"""A mean per level of some columns, or per step of one: what no curve can follow."""

from collections.abc import Iterator

import numpy as np

from ..._core.interactions import find_steps
from ..._data.partition import Partition
from .encoding import MIN_ROWS_PER_LEVEL, Rows
from .regression import Fit, Terms

_STEP_PENALTY = 12  # in residual variances: twice the log of a typical number of places
_DEGREES_PER_STEP = 3  # its height, and the search for its place


def level_means(fit: Fit, columns: np.ndarray) -> Fit:
    """Add a mean for each combination of the columns' levels."""
    encoding = fit.problem.encoding
    levels = np.zeros(encoding.n_rows, dtype=np.int64)
    for j in columns.tolist():
        levels = levels * encoding.n_levels[j] + encoding.levels(j)
    cells = Partition(levels[encoding.sample][_fitted_rows(fit)], levels.max() + 1)
    return _add_means(fit, columns, levels, cells, _partial_residuals(fit, cells), 1)


def steps(fit: Fit, columns: np.ndarray) -> Iterator[Fit]:
    """Add a mean between each two places where the targets jump in one column."""
    encoding, rows = fit.problem.encoding, _fitted_rows(fit)
    ranks = encoding.levels(int(columns[0]))
    own, narrow = (
        ranks[encoding.sample][rows],
        Partition(encoding.bins[columns[0], rows]),
    )
    left = _partial_residuals(fit, narrow)
    noise = np.mean(narrow.centre(left[[fit.main]]) ** 2)
    order = np.argsort(own)
    (ends,) = np.diff(own[order], append=-1).nonzero()
    sums = np.append(0, left[fit.main, order].cumsum(dtype=np.float64)[ends])
    counts = np.append(0.0, ends + 1)
    at = find_steps(sums, counts, _STEP_PENALTY * noise, MIN_ROWS_PER_LEVEL)
    if len(at):
        edges = (own[order[ends[at - 1]]] + own[order[ends[at]]]) / 2
        cells = Partition(np.searchsorted(edges, own), len(edges) + 1)
        levels, left = np.searchsorted(edges, ranks), _partial_residuals(fit, cells)
        yield _add_means(fit, columns, levels, cells, left, _DEGREES_PER_STEP)


def _fitted_rows(fit: Fit) -> np.ndarray | slice:
    return slice(None) if fit.problem.present is None else fit.problem.present


def _partial_residuals(fit: Fit, cells: Partition) -> np.ndarray:
    """Less slopes from within the cells, so that no noisy proxy stands in for those."""
    rows = _fitted_rows(fit)
    design, targets = fit.carriers[:, rows], fit.ridge.targets[:, rows]
    within = cells.centre(design)
    # The penalty silences terms that hardly vary within a cell.
    gram = within @ within.T + 1e-3 * fit.problem.n_rows * np.eye(len(design))
    slopes = np.linalg.solve(gram, within @ targets.T).astype(np.float32)
    return targets - slopes.T @ design


def _add_means(
    fit: Fit,
    columns: np.ndarray,
    levels: np.ndarray,
    cells: Partition,
    left: np.ndarray,
    degrees_each: int,
) -> Fit:
    """`levels` labels all rows; `cells` and `left` cover those that are fitted."""
    # Empirical Bayes: a level's mean is trusted as far as levels are seen to differ.
    sizes, n_sharing = cells.sizes.clip(1), max(1, cells.sizes[cells.sizes > 1].sum())
    noise = np.sum(cells.centre(left) ** 2, axis=1, keepdims=True) / n_sharing
    between = np.maximum(left.var(axis=1, keepdims=True) - noise, 1e-12)
    trust = (cells.sizes >= MIN_ROWS_PER_LEVEL) * between / (between + noise / sizes)
    means = (trust * cells.sums(left) / sizes).astype(np.float32)
    # The regression will undo whatever shrinkage all levels have in common.
    degrees = degrees_each * np.mean(trust.sum(axis=1) / trust.max(axis=1).clip(1e-30))

    def read(rows: Rows) -> np.ndarray:
        return means.take(levels[rows or fit.problem.encoding.sample], axis=1)

    return fit.plus(Terms(read, np.tile(columns, (len(means), 1)), float(degrees)))
