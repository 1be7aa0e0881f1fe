"""Radial bases: a smooth surface over a few columns, or clusters in them."""

from collections.abc import Callable, Iterator

import numpy as np

from ..._core.cells import explain_by_columns
from ..._core.radial import bases, nearest, settle, surfaces
from .encoding import Rows
from .regression import Fit

_MAX_COORDINATES = 10  # in more, all rows are about equally far apart
_MAX_CENTRES = 96  # more gained 1% on learned laws, and cost their square
_ROWS_PER_CENTRE = 8  # keeps what the bases fit of the noise under an eighth
# A basis's variance, over that within a cell. Narrow bases part clusters, and wide ones
# draw smooth surfaces.
_NARROW, _WIDE = 4, 12


def _seed_centres(points: np.ndarray, n_centres: int) -> np.ndarray:
    quantiles = (2 * np.arange(n_centres) + 1) * points.shape[1] // (2 * n_centres)
    return points.take(points[0].argsort()[quantiles], axis=1)


def _surface(
    fit: Fit,
    columns: np.ndarray,
    locate: Callable[[np.ndarray], np.ndarray],
    most: int,
    width: float,
) -> Fit:
    """Add Gaussians in `locate(scores of the columns)`."""
    encoding = fit.problem.encoding
    points = locate(encoding.read(encoding.starts[columns]))
    n_centres = max(3, min(most, int(fit.n_units // _ROWS_PER_CENTRE)))
    some = np.ascontiguousarray(points[:, :: 1 + points.shape[1] // (16 * n_centres)])
    centres = _seed_centres(some, n_centres)
    # Two rounds of k-means suffice, and take less than a call of a library's.
    variance = width * max(settle(some, centres, 2), 1e-5)
    values, scale = bases(points, centres, variance)

    def read(heights: np.ndarray, rows: Rows) -> np.ndarray:
        own = locate(encoding.read(encoding.starts[columns], rows))
        return surfaces(own, centres, variance, scale * heights)

    return fit.with_surface(read, values, columns)


def fine_surface(fit: Fit, columns: np.ndarray) -> Fit:
    """Many bases over one or two columns, as for seasons or a map."""
    n, n_levels = len(columns), int(fit.problem.encoding.n_levels[columns].prod())
    most, width = min(n * _MAX_CENTRES, n_levels), _WIDE * n / 2
    # Pulling in the scores' tails lets one width suit all cells.
    return _surface(fit, columns, lambda z: np.tanh(0.8 / n * z), most, width)


def radial_bases(fit: Fit) -> Iterator[Fit]:
    """A surface over the leading columns."""
    problem, encoding = fit.problem, fit.problem.encoding
    likely = [*fit.columns.tolist(), *problem.candidates.tolist()]
    columns = np.array(list(dict.fromkeys(likely)), np.intp)
    columns = columns[~encoding.table.unordered[columns]][:_MAX_COORDINATES]
    if len(columns) < 2 or fit.is_rare or fit.n_units < 5 * _ROWS_PER_CENTRE:
        return
    if not fit.is_linear or _differs_by_cell(fit, columns):
        yield _surface(fit, columns, np.asarray, _MAX_CENTRES, _NARROW)


def _differs_by_cell(fit: Fit, columns: np.ndarray) -> bool:
    """A quick test of the residual's means around some rows, to spare normal tables."""
    encoding = fit.problem.encoding
    rows = slice(None, None, 1 + encoding.n_sample // (24 * _MAX_CENTRES))
    points = np.ascontiguousarray(encoding.read(encoding.starts[columns])[:, rows])
    n_cells = min(_MAX_CENTRES, points.shape[1] // _ROWS_PER_CENTRE)
    cells = nearest(points, _seed_centres(points, n_cells))
    # The columns were picked for going with the target, which counts as many tests.
    n_tests = max(1, fit.problem.n_columns - _MAX_COORDINATES) ** 2
    values = (own[rows] for own in fit.for_cells)
    found = explain_by_columns(
        cells[np.newaxis], np.array([n_cells]), np.array([0]), *values
    )
    return fit.best_partition(found, len(cells), n_tests) is not None
