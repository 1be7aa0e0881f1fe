"""The inverse Cholesky factor of a penalized Gram matrix."""

import numpy as np
from scipy.linalg import lapack

# Of a larger matrix, LAPACK's triangular inverse takes longer than products of blocks.
_BLOCK = 64


def inverse_root(gram: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
    """The penalty, and the lower triangular R with R'R = (gram + penalty I)⁻¹.

    The penalty is raised where rounding has left that sum indefinite.
    """
    penalized, root = gram.astype(np.float64), np.zeros(gram.shape)
    penalized.flat[:: len(gram) + 1] += penalty
    if len(gram) and not _invert(penalized, root):
        return inverse_root(gram, 4 * penalty)
    return penalty, root


def _invert(matrix: np.ndarray, root: np.ndarray) -> bool:
    """Fill `root`, if the matrix is positive definite. It is overwritten."""
    if len(matrix) <= _BLOCK:
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        root[:] = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        return not failed
    first, second = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    if not _invert(matrix[first, first], root[first, first]):
        return False
    shared = matrix[second, first] @ root[first, first].T
    matrix[second, second] -= shared @ shared.T
    is_definite = _invert(matrix[second, second], root[second, second])
    root[second, first] = root[second, second] @ (-shared @ root[first, first])
    return is_definite
