"""Regressors for whatever curved structure the covariates may have."""

import numpy as np
from scipy.linalg import lapack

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
    leaves = [(tree, leaf) for tree in trees for leaf in np.bincount(tree).nonzero()[0]]
    known = np.concatenate([covariates.predictions, covariates.scores])
    n_known, n_rows = known.shape
    end = n_known + len(leaves)
    bases = np.empty((end + min(N_CENTRES, n_rows), n_rows), dtype=np.float32)
    bases[:n_known] = known
    for out, (tree, leaf) in zip(bases[n_known:end], leaves, strict=True):
        np.multiply(tree == int(leaf), np.float32(_LEAF_HEIGHT), out=out)
    points = covariates.scores * np.sqrt(relevance, dtype=np.float32)[:, np.newaxis]
    _gaussians(points, out=bases[end:])
    return bases


def _gaussians(points: np.ndarray, out: np.ndarray) -> None:
    """Nyström's features, one for each row of `out`."""
    n_centres, n_rows = out.shape
    # Evenly spaced along a direction in which only equal rows are tied.
    order = np.argsort(np.sqrt(np.arange(2.0, 2 + len(points))) @ points)
    at = (2 * np.arange(n_centres) + 1) * n_rows // (2 * n_centres)
    centres = points[:, order[at]]
    gram = _kernel(centres, centres) + 1e-3 * np.eye(n_centres)
    root = lapack.dtrtri(np.linalg.cholesky(gram), lower=1)[0].astype(np.float32)
    for start in range(0, n_rows, _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        out[:, rows] = root @ _kernel(centres, points[:, rows])


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A wide Gaussian and a narrow one."""
    kernel = 2 * first.T @ second
    kernel -= np.einsum("ij,ij->j", second, second)
    kernel -= np.einsum("ij,ij->j", first, first)[:, np.newaxis]
    np.exp(kernel.clip(-20, 0, out=kernel), out=kernel)  # denormal numbers are slow
    kernel += 0.3 * np.square(np.square(kernel))
    return kernel
