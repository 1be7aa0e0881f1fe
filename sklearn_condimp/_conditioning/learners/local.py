"""Stages that search for local detail, such as sites, dates, a map or clusters."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from ..._core.cells import explained_by_cells
from ..._core.radial import nearest
from .encoding import MIN_ROWS_PER_LEVEL
from .regression import Fit
from .scores import ROWS_PER_CELL
from .surfaces import level_means, radial_bases, seed_centres, steps

# The search takes as long as this many pairs on all rows would: with more columns it
# reads fewer rows, and so sees only stronger patterns.
_PAIR_BUDGET = 300
_MIN_PAIR_ROWS, _MAX_PAIR_ROWS = 256, 2048  # from 5 x 5 cells to 16 x 16
_MAX_COORDINATES = 10  # in more, all rows are about equally far apart
_WORTH_A_TRY = 0.03  # of the residual: a miss so small hardly moves an importance
_WORTH_STEPS = 0.2  # of the error: steps that matter are mostly caught by smooth bases


def local_detail(fit: Fit) -> Iterator[Fit]:
    """Terms for the column, and the pair, in whose cells the residual differs most."""
    encoding = fit.problem.encoding
    if encoding.is_sparse or fit.is_rare:
        return
    for columns in _search(fit):
        rows_per_level = encoding.n_sample / encoding.n_levels[columns].prod()
        if rows_per_level >= 1.5:  # then most rows share their level
            yield fit.plus(level_means(fit, columns))
        if (
            rows_per_level > 2 * ROWS_PER_CELL
            or encoding.table.unordered[columns].any()
        ):
            continue
        yield (smooth := fit.plus(radial_bases(fit, columns)))
        is_continuous = len(columns) == 1 and rows_per_level < MIN_ROWS_PER_LEVEL
        if is_continuous and smooth.error < (1 - _WORTH_STEPS) * fit.error:
            yield fit.plus(steps(fit, columns))


def _search(fit: Fit) -> Iterator[np.ndarray]:
    """The best column and the best pair, if significant."""
    problem, encoding = fit.problem, fit.problem.encoding
    columns = problem.ranked
    alone = columns[:, np.newaxis].repeat(2, axis=1)
    if (best := _best_cells(fit, encoding.bins, alone, problem.n_columns)) is not None:
        yield columns[[best]]

    budget = _PAIR_BUDGET * min(encoding.n_sample, _MAX_PAIR_ROWS)
    columns = columns[: int(sqrt(2 * budget / min(_MIN_PAIR_ROWS, encoding.n_sample)))]
    if len(columns) < 2:
        return
    pairs = np.argwhere(np.tri(len(columns), k=-1, dtype=bool))
    n_rows = min(encoding.n_sample, _MAX_PAIR_ROWS, budget // len(pairs))
    rows = np.arange(n_rows) * encoding.n_sample // n_rows
    bins = encoding.bins[columns].take(rows, axis=1)
    side = max(2, int(sqrt(n_rows / ROWS_PER_CELL)))
    bins = bins * side // encoding.n_bins[columns, np.newaxis]
    best = _best_cells(fit, bins, pairs, problem.n_columns**2 // 2, rows)
    if best is not None:
        yield columns[pairs[best]]


def surface(fit: Fit) -> Iterator[Fit]:
    """Radial bases over the leading columns."""
    problem, encoding = fit.problem, fit.problem.encoding
    likely = [*fit.columns.tolist(), *problem.ranked.tolist()]
    columns = np.array(list(dict.fromkeys(likely)), np.intp)
    columns = columns[~encoding.table.unordered[columns]][:_MAX_COORDINATES]
    if len(columns) < 2 or fit.is_rare or fit.n_units < 5 * ROWS_PER_CELL:
        return
    if not fit.is_linear or _differs_by_cell(fit, columns):
        yield fit.plus(radial_bases(fit, columns))


def _differs_by_cell(fit: Fit, columns: np.ndarray) -> bool:
    """A quick test of the residual's means around some rows, to spare normal tables."""
    encoding = fit.problem.encoding
    points = encoding.read(encoding.starts[columns])
    cells = nearest(points, seed_centres(fit, points))[np.newaxis]
    # The columns were picked for going with the target, which counts as many tests.
    n_tests = max(1, fit.problem.n_columns - _MAX_COORDINATES) ** 2
    return _best_cells(fit, cells, np.zeros((1, 2), np.intp), n_tests) is not None


def _best_cells(
    fit: Fit,
    bins: np.ndarray,
    pairs: np.ndarray,
    n_tests: int,
    rows: np.ndarray | slice = slice(None),
) -> int | None:
    """The pair whose cells explain most beyond chance, if that is significant.

    `bins` covers those `rows` of the sample.
    """
    problem, n_rows = fit.problem, bins.shape[1]
    residual, target = fit.residuals[fit.main], problem.targets[fit.main]
    shares, degrees = explained_by_cells(bins, pairs, residual[rows], target[rows])
    degrees = np.maximum(np.ceil(degrees), 1)
    excess = shares * (n_rows * fit.n_units / problem.n_rows) - degrees
    best = int((excess / np.sqrt(degrees)).argmax())
    if excess[best] <= _WORTH_A_TRY * n_rows:
        return None
    # Ten times the tests, as a false alarm here costs far more than a column.
    critical = problem.critical(int(degrees[best]), 10 * n_tests)
    return best if excess[best] + degrees[best] > critical else None
