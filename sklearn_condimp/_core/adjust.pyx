"""Weighted least squares, for its residuals."""

import numpy as np

from libc.math cimport fabs, sqrt
from scipy.linalg.cython_lapack cimport dposv

from .algebra cimport inner_products, subtract_product


def take_out(
    double[:, ::1] values, const float[:, ::1] terms, const double[::1] weights
):
    """Leave in `values` (n_values, n) their residuals on a constant and `terms`.

    The `weights` add up to 1.
    """
    cdef int n_values = values.shape[0], n = values.shape[1], size = terms.shape[0] + 1
    cdef int failed = 1, k, j, i
    cdef float[:, ::1] design = np.empty((size + n_values, n), dtype=np.float32)
    cdef float[:, ::1] scaled = design[size:]
    cdef float[:, ::1] sums = np.empty((size + n_values, size), dtype=np.float32)
    cdef double[:, ::1] system = np.empty((size + n_values + 1, max(size, n_values)))
    cdef double* scales = &system[size + n_values, 0]
    cdef int stride = system.shape[1]
    cdef float* roots = &design[0, 0]
    cdef double mean, scale, penalty = 1e-5
    with nogil:
        for i in range(n):
            roots[i] = sqrt(weights[i])
        for k in range(1, size):
            for i in range(n):
                design[k, i] = terms[k - 1, i] * roots[i]
        # Float32 halves the time, once each variable is on a scale of 1.
        for k in range(n_values):
            mean, scale = 0, 1e-150
            for i in range(n):
                mean += values[k, i] * weights[i]
            for i in range(n):
                values[k, i] -= mean
                scale = max(scale, fabs(values[k, i]))
            scales[k], scale = scale, 1 / scale
            for i in range(n):
                scaled[k, i] = values[k, i] * scale * roots[i]
        inner_products(roots, size, roots, size, n, &sums[0, 0])
        inner_products(&scaled[0, 0], n_values, roots, size, n, &sums[size, 0])
        while failed and penalty < 1:  # rounding may leave collinear terms indefinite
            for k in range(size + n_values):
                for j in range(size):
                    system[k, j] = sums[k, j]
            for k in range(size):
                system[k, k] += penalty * system[k, k] + 1e-10
            dposv(
                "L", &size, &n_values, &system[0, 0], &stride, &system[size, 0],
                &stride, &failed,
            )
            penalty *= 10
        for k in range(n_values):
            for j in range(size):
                (&sums[0, 0])[j * n_values + k] = system[size + k, j]
            for i in range(n):
                scaled[k, i] = -system[size + k, 0]
        if size > 1:
            subtract_product(
                &scaled[0, 0], n_values, &sums[0, 0] + n_values, &terms[0, 0],
                size - 1, n,
            )
        for k in range(n_values):
            for i in range(n):
                values[k, i] += scales[k] * scaled[k, i]
