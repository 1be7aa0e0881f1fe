"""Sums and deviations within labelled sets of rows. Values are (n_variables, n)."""

import numpy as np

from cython cimport floating


def add_up(
    const floating[:, ::1] values, const Py_ssize_t[::1] labels, double[:, ::1] sums
):
    cdef Py_ssize_t k, i, label, n_fours = values.shape[0] // 4
    with nogil:
        # Four variables at a time: their sums overlap, and still share the cache.
        for k in range(0, 4 * n_fours, 4):
            for i in range(labels.shape[0]):
                label = labels[i]
                sums[k, label] += values[k, i]
                sums[k + 1, label] += values[k + 1, i]
                sums[k + 2, label] += values[k + 2, i]
                sums[k + 3, label] += values[k + 3, i]
        for k in range(4 * n_fours, values.shape[0]):
            for i in range(labels.shape[0]):
                sums[k, labels[i]] += values[k, i]


def deviations(
    const floating[:, ::1] values,
    const Py_ssize_t[::1] labels,
    const double[:, ::1] means,
    const double[::1] scales,
):
    """Each value less its set's mean, times its set's scale."""
    found = np.empty_like(values)
    cdef floating[:, ::1] out = found
    cdef Py_ssize_t k, i
    with nogil:
        for k in range(values.shape[0]):
            for i in range(labels.shape[0]):
                out[k, i] = (values[k, i] - means[k, labels[i]]) * scales[labels[i]]
    return found
