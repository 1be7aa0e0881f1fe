"""A stage for fine detail in one or two columns, such as sites, dates or a map."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from ..._core.cells import explain_by_columns, explain_by_pairs
from .encoding import MIN_ROWS_PER_LEVEL
from .levels import level_means, steps
from .radial import fine_surface
from .regression import Fit

# The search takes as long as this many pairs on all rows would: with more columns it
# reads fewer rows, and so sees only stronger patterns.
_PAIR_BUDGET = 300
_MIN_PAIR_ROWS, _MAX_PAIR_ROWS = 256, 2048  # from 5 x 5 cells to 14 x 14
_ROWS_PER_CELL = 10  # enough for a chi-squared
_WORTH_STEPS = 0.05  # of the error: fainter detail cannot be told from a smooth one


def local_detail(fit: Fit) -> Iterator[Fit]:
    """The column and the pair in whose cells the residual differs most."""
    problem, encoding = fit.problem, fit.problem.encoding
    columns = problem.candidates
    if encoding.is_sparse or fit.is_rare or not len(columns):
        return
    n_sample = encoding.n_sample
    found = explain_by_columns(encoding.bins, encoding.n_bins, columns, *fit.for_cells)
    if (best := fit.best_partition(found, n_sample, problem.n_columns)) is not None:
        yield from _propose(fit, columns[[best]])

    budget = _PAIR_BUDGET * min(n_sample, _MAX_PAIR_ROWS)
    if len(columns) < problem.n_columns:
        # A map's coordinates need not have made the shortlist.
        columns = np.append(
            columns, np.setdiff1d(np.flatnonzero(problem.allowed), columns, True)
        )
    columns = columns[: int(sqrt(2 * budget / min(_MIN_PAIR_ROWS, n_sample)))]
    if len(columns) < 2:
        return
    n_pairs = len(columns) * (len(columns) - 1) // 2
    n_rows = min(n_sample, _MAX_PAIR_ROWS, budget // n_pairs)
    side = max(2, int(sqrt(n_rows / _ROWS_PER_CELL)))
    found = explain_by_pairs(encoding.positions, columns, n_rows, side, *fit.for_cells)
    best = fit.best_partition(found, n_rows, problem.n_columns**2 // 2)
    if best is not None:
        first = int((1 + sqrt(1 + 8 * best)) / 2)
        yield from _propose(fit, columns[[first, best - first * (first - 1) // 2]])


def _propose(fit: Fit, columns: np.ndarray) -> Iterator[Fit]:
    encoding = fit.problem.encoding
    n_levels = np.prod(encoding.n_levels[columns])
    if n_levels <= encoding.n_sample / 1.5:  # then most rows share their level
        yield level_means(fit, columns)
    if not encoding.table.unordered[columns].any() and any(
        j in encoding.curves and not encoding.curves[j].has_levels for j in columns
    ):
        yield (smooth := fine_surface(fit, columns))
        is_continuous = (
            len(columns) == 1 and n_levels * MIN_ROWS_PER_LEVEL > encoding.n_sample
        )
        if is_continuous and smooth.error < (1 - _WORTH_STEPS) * fit.error:
            yield from steps(fit, columns)
