"""Terms for local detail: radial bases, and means in cells."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from ..._core.radial import gaussians, nearest
from ..._data.partition import Partition
from .encoding import MIN_ROWS_PER_LEVEL, Rows
from .regression import Fit, Terms
from .scores import ROWS_PER_CELL, rank

_MAX_CENTRES = 96  # 128 were hardly more accurate, and the cost is their square
_WIDTH = 4  # a basis's variance over its cell's: wider ones blur clusters and edges
_STEP_PENALTY = 12  # in residual variances: twice the log of a typical number of places


def radial_bases(fit: Fit, columns: np.ndarray) -> Terms:
    """Gaussians round k-means centres in the columns' scores."""
    encoding, n_columns = fit.problem.encoding, len(columns)

    def locate(rows: Rows) -> np.ndarray:
        scores = encoding.read(encoding.starts[columns], rows)
        # Pulling in the scores' tails lets one width suit all cells of a line or a map.
        return np.tanh(0.8 / n_columns * scores) if n_columns <= 2 else scores

    # A map is the one case in which more and wider bases repay their cost.
    scale = 2 if n_columns == 2 else 1
    most = min(scale * _MAX_CENTRES, encoding.n_levels[columns].prod(dtype=float))
    points = locate(None)
    centres, variance = _k_means(points, seed_centres(fit, points, int(most)))

    def read(rows: Rows) -> np.ndarray:
        return gaussians(locate(rows), centres, scale * _WIDTH * variance)

    # Two degrees stand for the choice of the columns and of the penalty.
    return Terms(read, columns[np.newaxis].repeat(centres.shape[1], axis=0), degrees=2)


def seed_centres(fit: Fit, points: np.ndarray, most: int = _MAX_CENTRES) -> np.ndarray:
    """Points (n_coordinates, n_centres) at even quantiles of the first coordinate."""
    n_centres = max(3, min(most, int(fit.n_units // ROWS_PER_CELL)))
    quantiles = (2 * np.arange(n_centres) + 1) * points.shape[1] // (2 * n_centres)
    return points.take(points[0].argsort()[quantiles], axis=1)


def _k_means(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, float]:
    """The centres after two rounds on some of the points, and the variance round them.

    That suffices, and takes less time than a call of scikit-learn's.
    """
    step = max(1, points.shape[1] // (ROWS_PER_CELL * centres.shape[1]))
    points = np.ascontiguousarray(points[:, ::step])
    for _ in range(2):
        cells = Partition(nearest(points, centres), centres.shape[1])
        means = cells.sums(points) / np.maximum(cells.sizes, 1)
        centres = np.where(cells.sizes, means, centres).astype(np.float32)
    offsets = points - centres.take(cells.labels, axis=1)
    return centres, max(float(np.vdot(offsets, offsets)) / offsets.size, 1e-5)


def level_means(fit: Fit, columns: np.ndarray) -> Terms:
    """A mean for each combination of the columns' levels."""
    encoding = fit.problem.encoding
    levels = tuple(rank(encoding.table.values[:, j])[0] for j in columns)
    labels = np.ravel_multi_index(levels, encoding.n_levels[columns].tolist())
    return _cell_means(fit, columns, np.asarray(labels))


def steps(fit: Fit, columns: np.ndarray) -> Terms:
    """A mean between each two jumps in one column: the leaves of a pruned tree."""
    encoding, rows = fit.problem.encoding, fit.problem.rows
    bins = Partition(encoding.bins[columns[0], rows])
    left = _partial_residuals(fit, bins)[[fit.main]]
    penalty = _STEP_PENALTY * float(np.mean(bins.centre(left) ** 2)) / left.size
    # The first split of a periodic pattern gains little, so the tree grows on trial.
    tree = DecisionTreeRegressor(
        min_samples_leaf=MIN_ROWS_PER_LEVEL,
        min_impurity_decrease=penalty / 3,
        ccp_alpha=penalty,
        random_state=0,
    )
    scores = encoding.linear[encoding.starts[columns]].T
    tree.fit(scores[encoding.sample][rows], left[0])
    terms = _cell_means(fit, columns, tree.apply(scores))
    # The search for a step's place costs twice as much as its height.
    return terms._replace(degrees=3 * terms.degrees)


def _cell_means(fit: Fit, columns: np.ndarray, labels: np.ndarray) -> Terms:
    """A shrunken mean for each of the `labels`, which cover all rows."""
    sample = fit.problem.encoding.sample
    cells = Partition(labels[sample][fit.problem.rows], labels.max() + 1)
    left = _partial_residuals(fit, cells)
    # Empirical Bayes: a cell's mean is trusted as far as cells are seen to differ.
    sizes, n_sharing = cells.sizes.clip(1), max(1, cells.sizes[cells.sizes > 1].sum())
    noise = np.sum(cells.centre(left) ** 2, axis=1, keepdims=True) / n_sharing
    between = np.maximum(left.var(axis=1, keepdims=True) - noise, 1e-12)
    trust = (cells.sizes >= MIN_ROWS_PER_LEVEL) * between / (between + noise / sizes)
    means = (trust * cells.sums(left) / sizes).astype(np.float32)
    # The regression will undo whatever shrinkage all cells have in common.
    degrees = np.mean(trust.sum(axis=1) / trust.max(axis=1).clip(1e-30))

    def read(rows: Rows) -> np.ndarray:
        return means.take(labels[sample if rows is None else rows], axis=1)

    return Terms(read, columns[np.newaxis].repeat(len(means), axis=0), float(degrees))


def _partial_residuals(fit: Fit, cells: Partition) -> np.ndarray:
    """The targets less the prediction and the linear terms, at their slopes within the
    cells. Between cells, a noisy proxy may have been standing in for the cells' means.
    """
    problem, groups = fit.problem, zip(fit.groups, fit.ridge.design, strict=True)
    linear = [values for group, values in groups if group.is_linear]
    design = np.concatenate([problem.targets - fit.residuals, *linear])[:, problem.rows]
    targets, within = problem.targets[:, problem.rows], cells.centre(design)
    # The penalty silences terms that hardly vary within a cell.
    gram = within @ within.T + 1e-3 * problem.n_rows * np.eye(len(design))
    slopes = np.linalg.solve(gram, within @ targets.T).astype(np.float32)
    return targets - slopes.T @ design
