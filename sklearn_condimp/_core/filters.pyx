"""Weighted sums of each row and those before it."""

import numpy as np

from cython cimport floating


def filter_rows(floating[:, ::1] values, const double[::1] by_lag):
    """In place, on (n_variables, n). The first row stands in for any earlier ones."""
    # Four lags at a time, as writing the sum takes as long as adding to it.
    cdef Py_ssize_t n = values.shape[1], n_lags = (by_lag.shape[0] + 3) // 4 * 4
    cdef Py_ssize_t k, i, lag
    buffer = np.zeros(n + 2 * n_lags, dtype=np.asarray(values).dtype)
    buffer[: by_lag.shape[0]] = by_lag
    cdef floating[::1] weights = buffer[:n_lags], series = buffer[n_lags:]
    cdef floating a, b, c, d
    cdef floating* out
    cdef const floating* x
    with nogil:
        for k in range(values.shape[0]):
            out = &values[k, 0]
            for i in range(n_lags):
                series[i] = out[0]
            for i in range(n):
                series[n_lags + i], out[i] = out[i], 0
            for lag in range(0, n_lags, 4):
                a, b = weights[lag], weights[lag + 1]
                c, d = weights[lag + 2], weights[lag + 3]
                x = &series[n_lags - lag - 3]
                for i in range(n):
                    out[i] += a * x[i + 3] + b * x[i + 2] + c * x[i + 1] + d * x[i]
