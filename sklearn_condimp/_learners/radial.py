"""Radial bases: a smooth surface over a few columns, or clusters in them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from .._core.cells import explain_by_columns
from .._core.moments import combine
from .._core.radial import bases, nearest, settle, surfaces
from .encoding import Rows
from .regression import Fit

_MAX_COORDINATES = 10  # in more, all rows are about equally far apart
_MAX_CENTRES = 96  # more gained 1% on learned laws, and cost their square
_ROWS_PER_CENTRE = 8  # keeps what the bases fit of the noise under an eighth
# A basis's variance, over that within a cell. Narrow bases part clusters, and wide ones
# draw smooth surfaces.
_NARROW, _WIDE = 4, 12
_PROMISING = 0.02  # a first surface that gains less has gradients of pure noise


def _seed_centres(points: np.ndarray, n_centres: int) -> np.ndarray:
    quantiles = (2 * np.arange(n_centres) + 1) * points.shape[1] // (2 * n_centres)
    return points.take(points[0].argsort()[quantiles], axis=1)


def _thinned(points: np.ndarray, most: int) -> np.ndarray:
    return np.ascontiguousarray(points[:, :: 1 + points.shape[1] // most])


class _Bases:
    """Gaussians in `locate(scores of the columns)`, fitted to a fit's residuals."""

    def __init__(
        self,
        fit: Fit,
        columns: np.ndarray,
        locate: Callable[[np.ndarray], np.ndarray],
        most: int,
        width: float,
    ) -> None:
        encoding = fit.problem.encoding
        points = locate(encoding.read(encoding.starts[columns]))
        n_centres = max(3, min(most, int(fit.n_units // _ROWS_PER_CENTRE)))
        some = _thinned(points, 16 * n_centres)
        centres = _seed_centres(some, n_centres)
        # Two rounds of k-means suffice, and take less than a call of a library's.
        variance = width * max(settle(some, centres, 2), 1e-5)
        values, scale = bases(points, centres, variance)

        def read(heights: np.ndarray, rows: Rows) -> np.ndarray:
            own = locate(encoding.read(encoding.starts[columns], rows))
            return surfaces(own, centres, variance, scale * heights)

        self.fit = fit.with_surface(read, values, columns)
        heights = self.fit.surfaces[-1].heights[fit.main]
        self._values, self._centres, self._heights = values, centres, heights

    def gradients(self) -> np.ndarray:
        """Of the main target's surface, on some rows: (n_coordinates, n)."""
        values = _thinned(self._values, 8 * len(self._values))
        centres, heights = self._centres, self._heights.astype(np.float32)
        values = values / values.sum(axis=0)
        return (centres * heights) @ values - (centres @ values) * (heights @ values)


def fine_surface(fit: Fit, columns: np.ndarray) -> Fit:
    """Many bases over one or two columns, as for seasons or a map."""
    n, n_levels = len(columns), int(fit.problem.encoding.n_levels[columns].prod())
    most, width = min(n * _MAX_CENTRES, n_levels), _WIDE * n / 2
    # Pulling in the scores' tails lets one width suit all cells.
    return _Bases(fit, columns, lambda z: np.tanh(0.8 / n * z), most, width).fit


def radial_bases(fit: Fit) -> Iterator[Fit]:
    """A surface over the leading columns; then one along the directions it rises in."""
    problem, encoding = fit.problem, fit.problem.encoding
    likely = [*fit.columns.tolist(), *problem.candidates.tolist()]
    columns = np.array(list(dict.fromkeys(likely)), np.intp)
    columns = columns[~encoding.table.unordered[columns]][:_MAX_COORDINATES]
    if len(columns) < 2 or fit.is_rare or fit.n_units < 5 * _ROWS_PER_CENTRE:
        return
    if fit.is_linear and not _differs_by_cell(fit, columns):
        return
    first = _Bases(fit, columns, np.asarray, _MAX_CENTRES, _NARROW)
    yield first.fit
    if first.fit.error < (1 - _PROMISING) * fit.error:
        gradients = first.gradients()
        variances, axes = np.linalg.eigh((gradients @ gradients.T).astype(np.float64))
        metric = (axes * np.sqrt(variances.clip(0) / variances[-1])).T[::-1]
        yield _Bases(fit, columns, partial(combine, metric), _MAX_CENTRES, _WIDE).fit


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
