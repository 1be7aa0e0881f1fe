"""Groups of features that stand in for one another: copies, and totals with parts."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .._regression.screening import ROWS_PER_TERM
from .dependence import pairwise_r2, partial_r2, some_rows
from .sampler import Context

# With under a twentieth of it its own, a feature that y rests on is seldom significant.
NEAR_COPY = 0.95
_NEEDED = 0.5  # a partial R²: without such a part, a total's residual would double
_WILD = 5  # times a column's ninth decile of deviations: beyond any normal value
_EXACT = 0.999  # an R² that leaves only rounding error
_TIED = 0.001  # a partial R² that exact sums without a common part stay far below


def near_copies(
    context: Context, features: np.ndarray, shares: Sequence[float] = (NEAR_COPY,)
) -> Iterator[list[list[int]]]:
    """Groups among `features`, for each of the descending `shares` in turn.

    A column joins one that explains over that share of it. If several do so together,
    it joins those that are needed.
    """
    columns = np.flatnonzero(np.isin(context.feature_of, features))
    if len(features) < 2:
        return
    owners, sets = context.feature_of[columns].tolist(), DisjointSet(features.tolist())
    alone = pairwise_r2(context.design, columns)
    # Of several copies, none would seem needed beside the others.
    is_copy = np.tril(np.minimum(alone, alone.T) > shares[0], -1).any(axis=1)
    together = _as_totals(context, columns, ~is_copy)
    for share in shares:
        for j, k in np.argwhere(np.maximum(alone, together) > share).tolist():
            sets.merge(owners[j], owners[k])
        yield sorted(sorted(group) for group in sets.subsets() if len(group) > 1)


def _as_totals(
    context: Context, columns: np.ndarray, is_tried: np.ndarray
) -> np.ndarray:
    """Entry (j, k) is the R² of j on all, if k is needed for that.

    On the raw scale that finds sums, and in logs products and ratios.
    """
    design, rows = context.design, some_rows(context.design)
    found = np.zeros((len(columns), len(columns)), dtype=np.float32)
    numbers = np.flatnonzero(is_tried & ~design.table.unordered[columns])
    if not 2 <= len(numbers) <= len(rows) / ROWS_PER_TERM:
        return found
    values = design.raw(columns[numbers])[rows].T
    # A few wild rows could make any columns look alike, and a true sum needs none.
    distances = np.abs(values - np.median(np.nan_to_num(values), axis=1, keepdims=True))
    limits = _WILD * np.quantile(np.nan_to_num(distances), 0.9, axis=1, keepdims=True)
    is_usual = (distances <= np.where(limits > 0, limits, np.inf)).all(axis=0)
    # That leaves out the rows with gaps too, or if those are most, the columns.
    if 2 * is_usual.sum() > len(rows):
        values = values[:, is_usual]
    for scaled in values, np.log(np.where(values > 0, values, np.nan)):
        scaled = np.where(np.isfinite(scaled).all(axis=1, keepdims=True), scaled, 0)
        partial, explained = partial_r2(scaled.T)
        # Among overlapping exact sums, each part has a replacement, but is tied to it.
        is_exact = explained > _EXACT
        is_needed = partial > np.where(np.outer(is_exact, is_exact), _TIED, _NEEDED)
        pairs = np.ix_(numbers, numbers)
        found[pairs] = np.maximum(found[pairs], is_needed * explained[:, None])
    return found
