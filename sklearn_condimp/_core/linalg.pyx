"""Least squares by BLAS and LAPACK. SciPy's Python wrappers would hold the GIL.

Arrays have a row per sample, and are in Fortran order.
"""

import numpy as np

from scipy.linalg.cython_blas cimport dgemm, dsyrk
from scipy.linalg.cython_lapack cimport dpotrf, dpotrs


def gram(const double[::1, :] terms):
    """Return the lower triangle of `terms.T @ terms`, with zeros above it."""
    cdef int n = terms.shape[0], k = terms.shape[1]
    cdef double one = 1, zero = 0
    found = np.zeros((k, k), order="F")
    cdef double[::1, :] out = found
    if n and k:
        with nogil:
            dsyrk("L", "T", &k, &n, &one, <double*>&terms[0, 0], &n, &zero, &out[0, 0], &k)
    return found


def factorize(double[::1, :] matrix):
    """Overwrite the lower triangle with its Cholesky factor."""
    cdef int k = matrix.shape[0], failed = 0
    if k:
        with nogil:
            dpotrf("L", &k, &matrix[0, 0], &k, &failed)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def subtract_fit(
    const double[::1, :] terms,
    const double[::1, :] factor,
    const double[::1, :] weighted,
    double[::1, :] values,
):
    """Subtract from `values` (n, m) their fit on `terms` (n, k).

    `weighted` is `values` times the rows' weights, and may be the same array. `factor`
    is the Cholesky factor of the terms' weighted products, with any penalty.
    """
    cdef int n = terms.shape[0], k = terms.shape[1], m = values.shape[1], failed
    cdef double one = 1, zero = 0, minus = -1
    if not (n and k and m):
        return
    cdef double[::1, :] slopes = np.empty((k, m), order="F")
    cdef double* x = <double*>&terms[0, 0]
    cdef double* y = <double*>&weighted[0, 0]
    cdef double* b = &slopes[0, 0]
    with nogil:
        dgemm("T", "N", &k, &m, &n, &one, x, &n, y, &n, &zero, b, &k)
        dpotrs("L", &k, &m, <double*>&factor[0, 0], &k, b, &k, &failed)
        dgemm("N", "N", &n, &m, &k, &minus, x, &n, b, &k, &one, &values[0, 0], &n)
