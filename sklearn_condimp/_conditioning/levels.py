"""A mean per level or narrow bin of one column, for what is too fine for a curve."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from .partition import Partition
from .ridge import ridge
from .scores import standardize

ROWS_PER_BIN = 25
_MIN_ROWS_PER_LEVEL = 3  # in a smaller level, the mean gives away the row's own value
_ROWS_PER_CODE = 5  # a numeric column with this many rows per value may be a code
_PENALTY = 1e-4
_MAX_STEPS = 128
_STEP_PENALTY = 12  # in units of the residual variance
_DEGREES_PER_STEP = 3  # its height, and the search for its place


def narrow_edges(values: np.ndarray, unordered: bool) -> np.ndarray:
    """The upper edges of a column's levels, or else of its quantile bins."""
    ordered = np.sort(values[~np.isnan(values)])
    distinct = ordered[np.append(ordered[1:] != ordered[:-1], True)[: len(ordered)]]
    if unordered or len(distinct) * _ROWS_PER_CODE <= len(ordered):
        return distinct
    return np.unique(ordered[ROWS_PER_BIN - 1 :: ROWS_PER_BIN])


def bins_of(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Bins from 0 to `len(edges) + 1`, the last one for NaN."""
    return np.searchsorted(edges, values) + np.isnan(values)


@dataclass(frozen=True)
class Levels:
    """One term per target: what is left of it in each bin, shrunk toward 0."""

    column: int
    edges: np.ndarray
    means: np.ndarray
    degrees: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.means.take(bins_of(values, self.edges), axis=1)


def fit_levels(
    column: int,
    values: np.ndarray,
    unordered: bool,
    design: np.ndarray,
    targets: np.ndarray,
    predicted: np.ndarray,
) -> tuple[Levels, float]:
    """The term that best adds to `design`, and about the error that then remains."""
    edges = narrow_edges(values, unordered)
    bins = Partition(bins_of(values, edges), len(edges) + 2)
    # Slopes from within the bins, so that no noisy proxy stands in for the column.
    within = bins.centre(design)
    gram = (within @ within.T).astype(np.float64) + _PENALTY * len(values) * np.eye(
        len(design)
    )
    sloped = np.linalg.solve(gram, within @ targets.T).T.astype(np.float32) @ design
    partial = targets - sloped
    partial -= partial.mean(axis=1, keepdims=True)
    means, degrees, noise = _shrunken_means(bins, partial)
    candidates = [Levels(column, edges, means, degrees)]
    if not unordered:
        edges = _steps(values, partial, noise)
        bins = Partition(bins_of(values, edges), len(edges) + 2)
        means = _shrunken_means(bins, partial)[0]
        candidates.append(Levels(column, edges, means, _DEGREES_PER_STEP * len(edges)))

    def error(levels: Levels) -> float:
        terms = standardize(np.concatenate([levels(values), sloped, predicted]))
        share = min((levels.degrees + len(design)) / len(values), 0.99)
        return ridge(terms, targets)[1].mean() / (1 - share) ** 2

    return min(((c, error(c)) for c in candidates), key=lambda pair: pair[1])


def _shrunken_means(
    bins: Partition, lines: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Empirical Bayes means, their degrees of freedom, and the variance within bins."""
    sizes, large = bins.sizes.clip(1), bins.sizes >= _MIN_ROWS_PER_LEVEL
    n_sharing = max(1, bins.sizes[bins.sizes > 1].sum())
    within = np.sum(bins.centre(lines) ** 2, axis=1, keepdims=True) / n_sharing
    between = np.maximum(lines.var(axis=1, keepdims=True) - within, 1e-12)
    trust = large * between / (between + within / sizes)
    means = (trust * bins.sums(lines) / sizes).astype(np.float32)
    return means, float(trust.sum(axis=1).mean()), float(within.mean())


def _steps(values: np.ndarray, lines: np.ndarray, noise: float) -> np.ndarray:
    """The values after which `lines` jump. Narrow bins would blur those places."""
    known = ~np.isnan(values)
    # Pruned from below: the first split of a periodic pattern gains nothing.
    tree = DecisionTreeRegressor(
        min_samples_leaf=_MIN_ROWS_PER_LEVEL,
        max_leaf_nodes=min(_MAX_STEPS, max(2, len(values) // 10)),
        ccp_alpha=_STEP_PENALTY * noise / len(values) / len(lines) ** 0.5,
        random_state=0,
    )
    distinct, ranks = np.unique(values[known], return_inverse=True)
    nodes = tree.fit(ranks[:, np.newaxis], lines.T[known]).tree_
    return distinct[np.sort(nodes.threshold[nodes.feature == 0]).astype(np.intp)]
