"""Find two columns that matter only together, as latitude and longitude may."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from .basis import Basis
from .regression import DETERMINED, Regression

_MAX_COLUMNS = 24
_MIN_ROWS = 500
_ROWS_PER_CELL = 12
_MAX_SIDE = 16
_MAX_ROWS = 4096
_MIN_GAIN = 0.03  # of the residual variance
_MIN_Z = 4.5


def find_pairs(regressions: list[Regression]) -> list[list[int]]:
    """For each regression, the pair whose cells best add to it, or else no columns."""
    found: list[list[int]] = [[] for _ in regressions]
    if not regressions:
        return found
    basis = regressions[0].basis
    columns = [j for j, curve in basis.curves.items() if not curve.has_levels]
    if not 2 <= len(columns) <= _MAX_COLUMNS or basis.n_sample < _MIN_ROWS:
        return found
    pairs = np.array(list(combinations(range(len(columns)), 2)))
    rows = slice(None, None, 1 + basis.n_sample // (2 * _MAX_ROWS))
    members = _cell_members(basis, columns, pairs, rows)
    sizes = (members @ np.ones(members.shape[1], np.float32)).reshape(len(pairs), -1)
    degrees = np.count_nonzero(sizes, axis=1)
    pairs = np.array(columns)[pairs]
    for i, regression in enumerate(regressions):
        if len(regression.targets) > 1 or regression.errors[0] < 10 * DETERMINED:
            continue
        residuals = regression.residuals
        lines = np.concatenate([residuals, regression.targets - residuals])[:, rows]
        n_units = lines.shape[1] / basis.design_effect(residuals)
        excess = n_units * _gains(members, sizes, lines) - degrees
        excess *= regression.allowed[basis.features.of_column[pairs]].all(axis=1)
        excess *= excess > _MIN_Z * np.sqrt(2 * degrees)
        if excess.max() > _MIN_GAIN * n_units:
            found[i] = pairs[excess.argmax()].tolist()
    return found


def _cell_members(
    basis: Basis, columns: list[int], pairs: np.ndarray, rows: slice
) -> sparse.csc_array:
    """The cells of every pair's grid of quantiles, by the rows in them."""
    shares = ndtr(basis.on_sample(basis.starts[columns])[:, rows]).T
    side = min(_MAX_SIDE, int(np.sqrt(len(shares) / _ROWS_PER_CELL)))
    bins = np.minimum(shares * side, side - 1).astype(np.int32)
    first, second = (bins.take(own, axis=1) for own in pairs.T)
    cells = (np.arange(len(pairs), dtype=np.int32) * side + first) * side + second
    starts = np.arange(len(shares) + 1, dtype=np.int32) * len(pairs)
    return sparse.csc_array(
        (np.ones(cells.size, np.float32), cells.ravel(), starts),
        shape=(len(pairs) * side**2, len(shares)),
    )


def _gains(
    members: sparse.csc_array, sizes: np.ndarray, lines: np.ndarray
) -> np.ndarray:
    """The share of the residual, `lines[0]`, that each pair's cell means explain.

    The slope on the prediction, `lines[1]`, is fitted again within the cells, since a
    noisy proxy may have been standing in for them.
    """
    sums = np.array([members @ line for line in lines]).reshape(2, *sizes.shape)
    total = (lines @ lines.T).astype(np.float64) + 1e-9 * np.eye(2)
    within = total - np.einsum("ipc,jpc->pij", sums, sums / sizes.clip(1))
    left = within[:, 0, 0] - within[:, 0, 1] ** 2 / within[:, 1, 1].clip(1e-3)
    return 1 - left / total[0, 0]
