"""Regressors for whatever curved structure the covariates may have."""

from functools import cache

import numpy as np
from scipy.linalg import helmert

from .._core.cholesky import inverse_root
from .._core.leaves import boost
from .sample import Covariates

# Fewer or slower trees leave more of a proxy's structure, and more cost their square.
N_TREES, DEPTH, RATE = 30, 3, 0.3
_LEAF_HEIGHT = 20**-0.5  # the trees then weigh about as much as the Gaussians
MIN_LEAF = 5  # rows; a smaller leaf would only take out its own rows' noise
N_CENTRES = 128  # twice as many lower a proxy's bias by a tenth, at four times the cost
_CHUNK_ROWS = 2048  # their kernel stays in the processor's cache


def flexible_bases(covariates: Covariates, x: np.ndarray) -> np.ndarray:
    """Predictions and scores, leaves of trees for x, and Gaussians in their columns.

    y has no say. Bases that were chosen to fit it would absorb a real effect too.
    """
    residuals = np.array(x, dtype=np.float32, order="C")
    trees, gains = boost(covariates.bins, residuals, N_TREES, DEPTH, RATE, MIN_LEAF)
    relevance = gains / max(gains.sum(), 1e-300)
    contrasts = [_contrasts(int(tree.max()) + 1) for tree in trees]
    known = np.concatenate([covariates.predictions, covariates.scores])
    end, n_rows = known.shape
    n_bases = end + sum(map(len, contrasts)) + min(N_CENTRES, n_rows)
    bases = np.empty((n_bases, n_rows), dtype=np.float32)
    bases[:end] = known
    for tree, by_leaf in zip(trees, contrasts, strict=True):
        out = bases[end : (end := end + len(by_leaf))]
        by_leaf.take(tree, axis=1, out=out, mode="clip")  # that mode needs no buffer
    points = covariates.scores * np.sqrt(relevance, dtype=np.float32)[:, np.newaxis]
    _gaussians(points, out=bases[end:])
    return bases


@cache
def _contrasts(n_leaves: int) -> np.ndarray:
    """The leaves' indicators, rotated so that one is a constant and can be left out."""
    return (_LEAF_HEIGHT * helmert(n_leaves)).astype(np.float32)


def _gaussians(points: np.ndarray, out: np.ndarray) -> None:
    """Nyström's features, one for each row of `out`."""
    n_centres, n_rows = out.shape
    # Evenly spaced along a direction in which only equal rows are tied.
    order = np.argsort(np.sqrt(np.arange(2.0, 2 + len(points))) @ points)
    at = (2 * np.arange(n_centres) + 1) * n_rows // (2 * n_centres)
    centres = points[:, order[at]]
    root = inverse_root(_kernel(centres, centres), 1e-3)[1].astype(np.float32)
    for start in range(0, n_rows, _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        np.matmul(root, _kernel(centres, points[:, rows]), out=out[:, rows])


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A wide Gaussian and a narrow one."""
    kernel = 2 * first.T @ second
    kernel -= np.einsum("ij,ij->j", second, second)
    kernel -= np.einsum("ij,ij->j", first, first)[:, np.newaxis]
    np.exp(kernel.clip(-20, 0, out=kernel), out=kernel)  # denormal numbers are slow
    kernel += 0.3 * np.square(np.square(kernel))
    return kernel
