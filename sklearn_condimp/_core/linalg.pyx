"""The regression's linear algebra, on Fortran arrays and without the GIL.

A feature takes hundreds of these steps, and on a small table NumPy's and SciPy's
wrappers would cost more than the arithmetic.
"""

import numpy as np

from libc.math cimport fabs, sqrt
from libc.stdint cimport uint16_t
from scipy.linalg.cython_blas cimport ddot, dgemm, dgemv
from scipy.linalg.cython_lapack cimport dpotrf, dpotrs


# Of four variables at once, which the compiler turns into vectors.
cdef struct Four:
    double a, b, c, d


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


def products(blocks, const double[::1, :] values):
    """Return those (k, m) of the terms in `blocks` with `values` (n, m)."""
    cdef int n = values.shape[0], m = values.shape[1], start = 0
    cdef int size = count_terms(blocks, n)
    found = np.zeros((size, m), order="F")
    cdef double[::1, :] out = found
    for block in blocks if m else ():
        if isinstance(block, np.ndarray):
            multiply("T", 1, block, &values[0, 0], n, &out[start, 0], size, m)
        else:
            add_sparse(block, values, out[start:])
        start += block.shape[1]
    return found


def subtract_fit(blocks, const double[::1, :] slopes, double[::1, :] values):
    """Take the terms in `blocks`, times `slopes` (k, m), from `values` (n, m)."""
    cdef int n = values.shape[0], m = values.shape[1], start = 0
    cdef int size = count_terms(blocks, n)
    if (slopes.shape[0], slopes.shape[1]) != (size, m):
        raise ValueError(f"The slopes must have the shape {size, m}.")
    for block in blocks if m else ():
        if isinstance(block, np.ndarray):
            multiply("N", -1, block, &slopes[start, 0], size, &values[0, 0], n, m)
        else:
            subtract_sparse(block, slopes[start:], values)
        start += block.shape[1]


cdef int count_terms(blocks, int n_rows) except -1:
    cdef int size = 0, n, k
    for block in blocks:
        n, k = block.shape
        if n != n_rows or not k:
            raise ValueError(f"A block must have {n_rows} rows and some columns.")
        size += k
    return size


cdef int add_sparse(block, const double[::1, :] values, double[::1, :] out) except -1:
    """Write the products of a block of sparse terms with `values` into `out`."""
    cdef const uint16_t[:, ::1] codes = block.codes
    cdef const float[:, ::1] terms = block.values
    cdef double[:, :, ::1] found = np.zeros(((out.shape[1] + 3) // 4, block.n_terms, 4))
    cdef Four* sums
    cdef Four row
    cdef Py_ssize_t i, j, k
    with nogil:
        for j in range(found.shape[0]):
            sums = <Four*>&found[j, 0, 0]
            for i in range(codes.shape[0]):
                row = read_four(values, i, 4 * j)
                for k in range(codes.shape[1]):
                    add(&sums[codes[i, k]], terms[i, k], &row)
        for j in range(out.shape[1]):
            for k in range(found.shape[1]):
                out[k, j] = found[j // 4, k, j % 4]
    return 0


cdef int subtract_sparse(
    block, const double[::1, :] slopes, double[::1, :] values
) except -1:
    """Take a block of sparse terms, times their `slopes`, from `values`."""
    cdef const uint16_t[:, ::1] codes = block.codes
    cdef const float[:, ::1] terms = block.values
    cdef double[:, ::1] packed = np.empty((block.n_terms + 1, 4))
    cdef Four* some = <Four*>&packed[1, 0]
    cdef Four* fitted = some - 1  # in the array, where its parts can be indexed
    cdef Py_ssize_t i, j, k, m = values.shape[1]
    with nogil:
        for j in range(0, m, 4):
            for k in range(packed.shape[0] - 1):
                some[k] = read_four(slopes, k, j)
            for i in range(codes.shape[0]):
                fitted[0] = Four(0, 0, 0, 0)
                for k in range(codes.shape[1]):
                    add(fitted, terms[i, k], &some[codes[i, k]])
                for k in range(min(4, m - j)):
                    values[i, j + k] -= packed[0, k]
    return 0


cdef inline Four read_four(
    const double[::1, :] values, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """Return row i from column j on. Past the last column, that one is repeated."""
    cdef Py_ssize_t last = values.shape[1] - 1
    return Four(
        values[i, j],
        values[i, min(j + 1, last)],
        values[i, min(j + 2, last)],
        values[i, min(j + 3, last)],
    )


cdef inline void add(Four* to, double factor, const Four* one) noexcept nogil:
    to[0] = Four(
        to.a + factor * one.a,
        to.b + factor * one.b,
        to.c + factor * one.c,
        to.d + factor * one.d,
    )


def sparse_products(first, second, const double[::1] weights):
    """Return the weighted products (k, l) of two blocks of sparse terms."""
    cdef const uint16_t[:, ::1] codes = first.codes, other_codes = second.codes
    cdef const float[:, ::1] terms = first.values, others = second.values
    cdef bint is_same = first is second
    cdef Py_ssize_t i, j, k
    cdef double term
    cdef double* own
    count_terms((first, second), weights.shape[0])
    found = np.zeros((first.n_terms, second.n_terms))
    cdef double[:, ::1] out = found
    with nogil:
        for i in range(codes.shape[0]):
            for j in range(codes.shape[1]):
                own, term = &out[codes[i, j], 0], weights[i] * terms[i, j]
                for k in range(j + 1 if is_same else others.shape[1]):
                    own[other_codes[i, k]] += term * others[i, k]
        # Within one block, each pair was added on one side of the diagonal.
        for j in range(out.shape[0] if is_same else 0):
            for k in range(j):
                out[j, k] = out[k, j] = out[j, k] + out[k, j]
    return found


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
