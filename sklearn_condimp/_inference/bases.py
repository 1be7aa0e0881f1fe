"""Regressors for whatever curved structure the covariates may have."""

import numpy as np
from scipy.linalg import lapack

from .._core.leaves import boost
from .sample import Covariates

# Fewer or slower trees leave more of a proxy's structure, and more cost their square.
N_TREES, DEPTH, RATE = 20, 3, 0.3
MIN_LEAF = 5  # rows; a smaller leaf would only take out its own rows' noise
N_CENTRES = 128  # twice as many lower a proxy's bias by a tenth, at four times the cost


def flexible_bases(covariates: Covariates, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Leaves of trees for x and for y, and Gaussians in the columns that those use.

    The trees are grown apart: grown on both, they would find chance agreement.
    """
    parts, relevance = [], np.zeros(len(covariates.bins))
    for target in x, y:
        residuals = np.array(target, dtype=np.float32, order="C")
        leaves, gains = boost(
            covariates.bins, residuals, N_TREES, DEPTH, RATE, MIN_LEAF
        )
        parts += [own == np.flatnonzero(np.bincount(own))[:, None] for own in leaves]
        relevance += gains / max(2 * gains.sum(), 1e-300)
    points = covariates.scores * np.sqrt(relevance, dtype=np.float32)[:, np.newaxis]
    n_leaves = sum(map(len, parts))
    bases = np.concatenate([*parts, _gaussians(points)], dtype=np.float32)
    bases[:n_leaves] /= np.sqrt(np.float32(N_TREES))
    return bases


def _gaussians(points: np.ndarray) -> np.ndarray:
    """Nyström's features for a wide and a narrow Gaussian kernel."""
    n_rows = points.shape[1]
    n_centres = min(N_CENTRES, n_rows)
    # Evenly spaced along a direction in which only equal rows are tied.
    order = np.argsort(np.sqrt(np.arange(2.0, 2 + len(points))) @ points)
    centres = order[(2 * np.arange(n_centres) + 1) * n_rows // (2 * n_centres)]
    squares = np.einsum("ij,ij->j", points, points)
    kernel = 2 * points[:, centres].T @ points
    kernel -= squares
    kernel -= squares[centres, np.newaxis]
    np.exp(kernel.clip(-20, 0, out=kernel), out=kernel)  # denormal numbers are slow
    kernel += 0.3 * np.square(np.square(kernel))
    own = kernel[:, centres] + 1e-3 * np.eye(n_centres)
    root = lapack.dtrtri(np.linalg.cholesky(own), lower=1)[0]
    return root.astype(np.float32) @ kernel
