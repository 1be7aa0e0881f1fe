"""Radial bases: a smooth surface over a few columns, or clusters in them."""

from collections.abc import Callable, Iterator

import numpy as np

from .._core.cells import explain_by_columns
from .encoding import Rows
from .regression import Fit, Terms

_MAX_COORDINATES = 10  # in more, all rows are about equally far apart
_MAX_CENTRES = 96  # more gained 1% on learned laws, and cost their square
_ROWS_PER_CENTRE = 8  # keeps what the bases fit of the noise under an eighth
# A basis's variance, over that within a cell. Narrow bases part clusters, and wide ones
# draw smooth surfaces.
_NARROW, _WIDE = 4, 12
_PROMISING = 0.02  # a first surface that gains less has gradients of pure noise


def _nearest(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    closeness = points.T @ centres
    closeness -= 0.5 * np.einsum("ij,ij->j", centres, centres)
    return closeness.argmax(axis=1)


def _seed_centres(points: np.ndarray, n_centres: int) -> np.ndarray:
    quantiles = (2 * np.arange(n_centres) + 1) * points.shape[1] // (2 * n_centres)
    return points[:, np.argsort(points[0])[quantiles]]


def _place(points: np.ndarray, n_centres: int) -> tuple[np.ndarray, float]:
    """Centres (n_coordinates, n_centres), and the variance around them."""
    points = points[:, :: 1 + points.shape[1] // (16 * n_centres)]
    centres = _seed_centres(points, n_centres)
    # Two rounds of k-means suffice, and take less than a call of a library's.
    for _ in range(2):
        nearest = _nearest(centres, points)
        counts = np.bincount(nearest, minlength=n_centres)
        sums = np.array([np.bincount(nearest, own, n_centres) for own in points])
        centres = np.where(counts, sums / counts.clip(1), centres).astype(np.float32)
    return centres, max(float(np.mean((points - centres[:, nearest]) ** 2)), 1e-5)


def _add_bases(
    fit: Fit,
    columns: np.ndarray,
    locate: Callable[[np.ndarray], np.ndarray],
    most: int,
    width: float,
) -> tuple[Fit, np.ndarray]:
    """The fit with bases in `locate(scores)`, and their surface's gradient per row."""
    encoding = fit.problem.encoding
    points = locate(encoding.read(encoding.starts[columns]))
    n_centres = max(3, min(most, int(fit.n_units // _ROWS_PER_CENTRE)))
    centres, variance = _place(points, n_centres)
    slopes = centres.T / (width * variance)
    offsets = 0.5 * np.einsum("ij,ji->i", slopes, centres)[:, np.newaxis]

    def bases(points: np.ndarray) -> np.ndarray:
        """Gaussian bumps, scaled to add up to 1 so that none fades in the tails."""
        shares = slopes @ points
        shares -= offsets
        shares -= shares.max(axis=0)
        # The floor keeps their squares clear of subnormal numbers, which are slow.
        np.exp(np.maximum(shares, -15, out=shares), out=shares)
        shares /= shares.sum(axis=0)
        return shares

    values = bases(points)
    scale = np.float32(np.sqrt(values.size / np.vdot(values, values)))

    def read(rows: Rows) -> np.ndarray:
        return scale * bases(locate(encoding.read(encoding.starts[columns], rows)))

    # Two degrees stand for the choice of the columns and of the penalty.
    terms = Terms(read, np.tile(columns, (n_centres, 1)), degrees=2)
    new = fit.plus(terms, scale * values)
    heights = new.coefficients[fit.main, -n_centres:]
    return new, (centres * heights) @ values - (centres @ values) * (heights @ values)


def fine_surface(fit: Fit, columns: np.ndarray) -> Fit:
    """Many bases over one or two columns, as for seasons or a map."""
    n = len(columns)
    # Pulling in the scores' tails lets one width suit all cells.
    return _add_bases(
        fit, columns, lambda z: np.tanh(0.8 / n * z), n * _MAX_CENTRES, _WIDE * n / 2
    )[0]


def radial_bases(fit: Fit) -> Iterator[Fit]:
    """A surface over the leading columns; then one along the directions it rises in."""
    problem, encoding = fit.problem, fit.problem.encoding
    columns = np.array(list(dict.fromkeys([*fit.columns, *problem.candidates])), int)
    columns = columns[~encoding.table.unordered[columns]][:_MAX_COORDINATES]
    if len(columns) < 2 or fit.is_rare or fit.n_units < 5 * _ROWS_PER_CENTRE:
        return
    if fit.is_linear and not _differs_by_cell(fit, columns):
        return
    first, gradients = _add_bases(fit, columns, np.asarray, _MAX_CENTRES, _NARROW)
    yield first
    if first.error < (1 - _PROMISING) * fit.error:
        variances, axes = np.linalg.eigh(gradients @ gradients.T)
        metric = (axes * np.sqrt(variances.clip(0) / variances[-1])).T[::-1].copy()
        yield _add_bases(fit, columns, metric.__matmul__, _MAX_CENTRES, _WIDE)[0]


def _differs_by_cell(fit: Fit, columns: np.ndarray) -> bool:
    """A quick test of the residual's means around some rows, to spare normal tables."""
    encoding = fit.problem.encoding
    rows = slice(None, None, 1 + encoding.n_sample // (24 * _MAX_CENTRES))
    points = encoding.read(encoding.starts[columns])[:, rows]
    n_cells = min(_MAX_CENTRES, points.shape[1] // _ROWS_PER_CENTRE)
    cells = _nearest(_seed_centres(points, n_cells), points).astype(np.int32)
    # The columns were picked for going with the target, which counts as many tests.
    n_tests = max(1, fit.problem.n_columns - _MAX_COORDINATES) ** 2
    found = explain_by_columns(
        cells[np.newaxis], np.array([n_cells]), np.array([0]), fit.for_cells(rows)
    )
    return fit.best_partition(found, len(cells), n_tests) is not None
