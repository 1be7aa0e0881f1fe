"""A stage for fine detail in one or two columns, such as sites, dates or a map."""

from collections.abc import Iterator

import numpy as np

from .._core.cells import explain_by_columns, explain_by_pairs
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
    values = fit.for_cells(slice(None))
    found = explain_by_columns(encoding.bins, encoding.n_bins, columns, values)
    if (best := fit.best_partition(found, n_sample, problem.n_columns)) is not None:
        yield from _propose(fit, columns[[best]])

    budget = _PAIR_BUDGET * min(n_sample, _MAX_PAIR_ROWS)
    if len(columns) < problem.n_columns:
        # A map's coordinates need not have made the shortlist.
        columns = np.append(
            columns, np.setdiff1d(np.flatnonzero(problem.allowed), columns, True)
        )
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
