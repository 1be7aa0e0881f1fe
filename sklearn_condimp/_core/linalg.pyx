"""Cholesky's method by LAPACK. SciPy's own wrappers would hold the GIL."""

import numpy as np

from scipy.linalg.cython_lapack cimport dpotrf, dpotrs


def factorize(double[::1, :] matrix):
    """Overwrite the lower triangle of a symmetric matrix with its Cholesky factor."""
    cdef int k = matrix.shape[0], failed = 0
    if k:
        with nogil:
            dpotrf("L", &k, &matrix[0, 0], &k, &failed)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def solve(const double[::1, :] factor, sums):
    """Return the solution (k, m) of the factorized equations with these `sums`."""
    found = np.array(sums, dtype=np.float64, order="F")
    cdef double[::1, :] out = found
    cdef int k = out.shape[0], m = out.shape[1], failed
    if k != factor.shape[0]:
        raise ValueError(f"{k} sums for {factor.shape[0]} equations.")
    if k and m:
        with nogil:
            dpotrs("L", &k, &m, <double*>&factor[0, 0], &k, &out[0, 0], &k, &failed)
    return found
