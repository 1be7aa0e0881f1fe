"""Structure that the regressions missed shows between rows with like covariates."""

from collections.abc import Iterator

import numpy as np

from .._core.neighbours import nearest_others, pair_moments
from .sample import Covariates, Sample

# A map; a map among other strong columns; and about the most that can show anything.
DIMENSIONS = (2, 4, 10)
N_NEIGHBOURS = 4  # more are too far to share fine structure
_BLOCK_ROWS = 768  # searched at once, so that time is linear in the rows
# Z scores that chance seldom reaches in any of thirty kinds of pairs: alone, and given
# that another statistic of the same pairs has reached the first.
CLEAR, CONFIRMED = 4, 2
# In d coordinates, neighbours share about 1 / (REACH * d) of the structure or more.
REACH = 3


def missed_sum(
    sample: Sample, feature: np.ndarray, x: np.ndarray, left: np.ndarray, slope: float
) -> float:
    """How much of the sum of x times y may be due to structure that both have kept.

    All are residuals: `x` of the significant term, `feature` of the feature's lines,
    and `left` of y given the feature too. The first two are orthonormal.
    """
    n_rows, most = len(x), 0.0
    units = np.arange(n_rows) if sample.subjects is None else sample.subjects.labels
    rows = np.concatenate([[x, left], feature]).T.copy()
    for dimension, first, second in _pairs(sample.covariates):
        n_pairs, (sums, squares, by_unit) = pair_moments(rows, units, first, second)
        # Pairs that share a unit are dependent.
        variances = np.maximum(by_unit - squares, squares + 1e-300)
        _, z_cross, z_y, z_x = (sums / np.sqrt(variances)).tolist()
        of_term, cross, of_y, of_x = (sums / max(n_pairs, 1)).tolist()
        if z_cross > (CONFIRMED if z_x > CLEAR else CLEAR):  # one pattern in both
            shared = cross + slope * max(of_term, 0)
            most = max(most, REACH * dimension * n_rows * shared)
        if max(z_x, z_y) > CLEAR and min(z_x, z_y) > CONFIRMED:  # one in each
            most = max(most, n_rows * np.sqrt(of_x * of_y))
    return most


def _pairs(covariates: Covariates) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Per kind of neighbours: in how many coordinates, and their distinct pairs."""
    for order in covariates.orders:
        yield 1, order[:-1], order[1:]
    n_columns, n_rows = covariates.scores.shape
    if not n_columns or n_rows <= N_NEIGHBOURS:
        return
    sizes = np.unique(np.minimum(DIMENSIONS, n_columns))
    # Noise breaks ties, which would else go by the table's order and so perhaps by y.
    noise = np.random.default_rng(0).random((sizes[-1], n_rows), dtype=np.float32)
    points = covariates.scores[: sizes[-1]] + noise / 1000
    found = np.empty((len(sizes), n_rows, N_NEIGHBOURS), dtype=np.intp)
    for rows in _blocks(points, np.arange(n_rows)):
        found[:, rows] = rows[nearest_others(points.take(rows, 1), sizes, N_NEIGHBOURS)]
    first = np.arange(n_rows).repeat(N_NEIGHBOURS)
    for size, nearest in zip(sizes.tolist(), found, strict=True):
        second = nearest.ravel()
        is_mutual = (nearest.T.take(second, axis=1) == first).any(axis=0)
        is_new = (first < second) | ~is_mutual
        yield size, first[is_new], second[is_new]


def _blocks(
    points: np.ndarray, rows: np.ndarray, depth: int = 0
) -> Iterator[np.ndarray]:
    """Halve the rows on the first two coordinates in turn."""
    if len(rows) <= _BLOCK_ROWS:
        yield rows
        return
    half = len(rows) // 2
    rows = rows[points[depth % min(2, len(points)), rows].argpartition(half)]
    yield from _blocks(points, rows[:half], depth + 1)
    yield from _blocks(points, rows[half:], depth + 1)
