"""Signs that some rows were made from others, as by SMOTE."""

import numpy as np
from scipy import sparse
from scipy.special import pdtrc

from .._data.table import Table
from .._runtime.findings import Finding

_N_PROBES, _N_NEIGHBOURS = 64, 24  # one row in ten that is interpolated shows in these
_N_BATCHES = 8  # of probes, whose distances then take less memory than the table
_MAX_COLUMNS = 32  # a line in all columns is a line in some
_PARALLEL = 1e-9  # in 1 - cosine: what float32 leaves of a straight line
_MIN_LINES = 3
# In two columns, some rows are in line by chance. Their rate is estimated from the rows
# that are in line within an angle this many times wider, where none is interpolated.
_WIDER = 30
_SIGNIFICANCE_LEVEL = 1e-5  # low, as the rate of chance is itself an estimate


def interpolated_rows(table: Table) -> list[Finding]:
    """Rows on straight lines between others, which measured rows never are."""
    values, rng = table.values, np.random.default_rng(0)
    if sparse.issparse(values) or len(values) <= 2 * _N_NEIGHBOURS:
        return []
    some = values[:: 1 + len(values) // 256]
    # Whole numbers have been rounded off the line, if they ever were on one.
    is_real = (some != some.round()).any(axis=0) & np.isfinite(some).all(axis=0)
    columns = np.flatnonzero(is_real & (np.ptp(some, axis=0) > 0))[:_MAX_COLUMNS]
    if len(columns) < 2:
        return []
    points = values[:, columns].astype(np.float64)
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) <= 2 * _N_NEIGHBOURS:
        return []
    some = some[:, columns].astype(np.float64)
    points = (points - some.mean(axis=0)) / some.std(axis=0)
    probes = points[rng.permutation(len(points))[:_N_PROBES]]
    squares = np.einsum("ij,ij->i", points, points)
    nearest = np.array(
        [
            np.argpartition(distances, _N_NEIGHBOURS)[:_N_NEIGHBOURS].copy()
            for few in np.array_split(probes, _N_BATCHES)
            for distances in squares - 2 * few @ points.T
        ]
    )
    n_lines, by_chance = _count_lines(points[nearest] - probes[:, np.newaxis])
    if n_lines < _MIN_LINES or pdtrc(n_lines - 1, by_chance) > _SIGNIFICANCE_LEVEL:
        return []
    message = (
        "Many rows of X lie on straight lines between others, as after SMOTE or "
        "interpolation. The model has seen the rows that they were made from, so "
        "useless features get credit. Pass the measured rows alone: put a resampler "
        "in a Pipeline, and judge that on held-out rows or with cv=5."
    )
    return [Finding(message, ..., "rows were made from others")]


def _count_lines(offsets: np.ndarray) -> tuple[int, float]:
    """In how many directions a probe is in line with two neighbours, and by chance.

    `offsets` is (n_probes, n_neighbours, n_columns).
    """
    lengths = np.linalg.norm(offsets, axis=2)
    # Rows that differ in one column alone are in line whatever they hold.
    is_oblique = np.count_nonzero(offsets, axis=2) > 1
    rays = offsets * (is_oblique / lengths.clip(1e-300))[..., np.newaxis]
    cosines = np.abs(rays @ rays.transpose(0, 2, 1))
    probe, a, b = np.nonzero(np.triu(cosines > 1 - _PARALLEL, 1))
    n_near = np.triu(cosines > 1 - _WIDER**2 * _PARALLEL, 1).sum() - len(probe)
    # Points of a grid are in line by chance, at distances in a ratio of small integers.
    ends = np.sort([lengths[probe, a], lengths[probe, b]], axis=0)
    multiples = np.outer(ends[0] / ends[1], np.arange(1, 25))
    is_off_grid = np.abs(multiples - multiples.round()).min(axis=1) > 1e-3
    # Columns that are functions of one number form a curve, with no row beside it.
    is_off_curve = ((cosines[probe, a] < 0.9) & is_oblique[probe]).mean(axis=1) > 0.25
    is_line = is_off_grid & is_off_curve
    firsts = np.unique(probe[is_line], return_index=True)[1]
    lines = rays[probe[is_line][firsts], a[is_line][firsts]]
    is_repeat = np.triu(np.abs(lines @ lines.T) > 1 - 1e3 * _PARALLEL, 1).any(axis=0)
    return int(np.count_nonzero(~is_repeat)), n_near / (_WIDER - 1)
