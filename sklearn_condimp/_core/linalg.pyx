"""The regression's linear algebra, on Fortran arrays and without the GIL.

A feature takes hundreds of these steps, and on a small table NumPy's and SciPy's
wrappers would cost more than the arithmetic.
"""

import numpy as np

from libc.math cimport fabs, sqrt
from scipy.linalg.cython_blas cimport ddot, dgemm, dgemv
from scipy.linalg.cython_lapack cimport dpotrf, dpotrs


def factorize(const double[::1, :] gram, const double[::1] penalties):
    """Return the Cholesky factor of the first k rows and columns of `gram`.

    It reads the lower triangle, and adds the k `penalties` to the diagonal.
    """
    cdef int k = penalties.shape[0], failed = 0
    cdef Py_ssize_t i, j
    found = np.empty((k, k), order="F")
    cdef double[::1, :] factor = found
    with nogil:
        for j in range(k):
            for i in range(j, k):
                factor[i, j] = gram[i, j]
            factor[j, j] += penalties[j]
        if k:
            dpotrf("L", &k, &factor[0, 0], &k, &failed)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return found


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


cdef int multiply(
    char* transposed,
    double scale,
    const double[::1, :] block,
    const double* right,
    int right_stride,
    double* out,
    int out_stride,
    int m,
) except -1:
    """Add `scale` times the product of `block`, or its transpose, with m columns."""
    cdef int n = block.shape[0], k = block.shape[1], one = 1
    cdef int length = k if transposed[0] == b"T" else n, inner = n + k - length
    cdef Py_ssize_t j
    cdef double kept = 1
    cdef double* left = <double*>&block[0, 0]
    with nogil:
        if m <= 4:  # a product of matrices starts with a copy, which takes as long
            for j in range(m):
                dgemv(
                    transposed, &n, &k, &scale, left, &n,
                    <double*>right + j * right_stride, &one, &kept,
                    out + j * out_stride, &one,
                )
        else:
            dgemm(
                transposed, "N", &length, &m, &inner, &scale, left, &n, <double*>right,
                &right_stride, &kept, out, &out_stride,
            )
    return 0


def products(tuple blocks, const double[::1, :] values, int size):
    """Return those of the first `size` columns of `blocks` with `values` (n, m)."""
    cdef int n = values.shape[0], m = values.shape[1], start = 0
    found = np.zeros((size, m), order="F")
    cdef double[::1, :] out = found
    cdef const double[::1, :] block
    for one in blocks:
        if start < size and m:
            block = one
            check_block(block, n, size - start)
            multiply("T", 1, block, &values[0, 0], n, &out[start, 0], size, m)
            start += block.shape[1]
    return found


def subtract_fit(tuple blocks, const double[::1, :] slopes, double[::1, :] values):
    """Take the first columns of `blocks`, times `slopes` (k, m), from `values`."""
    cdef int n = values.shape[0], m = values.shape[1], size = slopes.shape[0], start = 0
    cdef const double[::1, :] block
    if slopes.shape[1] != m:
        raise ValueError(f"{slopes.shape[1]} sets of slopes for {m} variables.")
    for one in blocks:
        if start < size and m:
            block = one
            check_block(block, n, size - start)
            multiply("N", -1, block, &slopes[start, 0], size, &values[0, 0], n, m)
            start += block.shape[1]


cdef int check_block(const double[::1, :] block, int n_rows, int most) except -1:
    if block.shape[0] != n_rows or not 0 < block.shape[1] <= most:
        raise ValueError(f"A block must have {n_rows} rows and 1 to {most} columns.")
    return 0


def standardize_in_place(double[::1, :] values):
    """Give each column a mean of 0 and a variance of 1. A constant one becomes 0."""
    cdef int n = values.shape[0], one = 1
    cdef Py_ssize_t i, j
    cdef double first, size, mean, scale
    cdef double* column
    with nogil:
        for j in range(values.shape[1] if n else 0):
            column = &values[0, j]
            # The first value leaves a constant exactly 0, and the size keeps the
            # squares from overflowing.
            first, size, mean = column[0], 1e-300, 0
            for i in range(n):
                column[i] -= first
                size = max(size, fabs(column[i]))
                mean += column[i] * (1.0 / n)
            scale = 1 / size
            for i in range(n):
                column[i] = (column[i] - mean) * scale
            scale = 1 / max(sqrt(ddot(&n, column, &one, column, &one) / n), 1e-300)
            for i in range(n):
                column[i] *= scale


def sums_by_label(const Py_ssize_t[::1] labels, const double[:, :] values, size):
    """Add up the rows of `values` (n, k) that have each of the labels below `size`."""
    cdef Py_ssize_t i, j
    if labels.shape[0] != values.shape[0]:
        raise ValueError(f"{labels.shape[0]} labels for {values.shape[0]} rows.")
    found = np.zeros((size, values.shape[1]), order="F")
    cdef double[::1, :] out = found
    with nogil:
        for j in range(values.shape[1]):
            for i in range(labels.shape[0]):
                out[labels[i], j] += values[i, j]
    return found
