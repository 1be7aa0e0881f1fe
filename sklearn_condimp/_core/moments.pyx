"""Means, spreads and tails of terms, each a row of a float32 matrix."""

import numpy as np

from libc.math cimport sqrt

from .algebra cimport RUN, add_scaled, dot, total


cdef void subtract_mean(const float* x, float* out, Py_ssize_t n) noexcept nogil:
    cdef float mean = total(x, n) / n
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = x[i] - mean


cdef double rescale(const float* x, float* out, Py_ssize_t n) noexcept nogil:
    """Standardize, and return the spread. A constant becomes 0."""
    cdef Py_ssize_t i
    subtract_mean(x, out, n)
    cdef double spread = sqrt(dot(out, out, n) / n)
    cdef float scale = 1 / spread if spread > 1e-6 else 0
    for i in range(n):
        out[i] *= scale
    return spread


cdef double tail_of(const float* x, Py_ssize_t n) noexcept nogil:
    """The root of a centred term's excess kurtosis: 1 / sqrt(p) for a rare flag."""
    cdef float squares[RUN]
    cdef double second = 0, fourth = 0
    cdef Py_ssize_t start = 0, size, i
    while start < n:
        size = min(RUN, n - start)
        for i in range(size):
            squares[i] = x[start + i] * x[start + i]
        second += total(squares, size)
        fourth += dot(squares, squares, size)
        start += size
    second = max(second, 1e-12)
    return sqrt(max(n * fourth / (second * second) - 3, 1e-4))


def standardized(const float[:, ::1] terms):
    """The terms at mean 0 and variance 1, the spreads that they had, their tails."""
    cdef Py_ssize_t k, n = terms.shape[1]
    scaled = np.empty((terms.shape[0], n), dtype=np.float32)
    found = np.zeros((2, terms.shape[0]))
    cdef float[:, ::1] out = scaled
    cdef double[:, ::1] own = found
    with nogil:
        for k in range(terms.shape[0] if n else 0):
            own[0, k] = rescale(&terms[k, 0], &out[k, 0], n)
            own[1, k] = tail_of(&out[k, 0], n)
    return scaled, found[0], found[1]


def combine(const double[:, :] weights, const float[:, ::1] terms):
    """`weights @ terms`, with equal results for rows of the table that are tied."""
    cdef Py_ssize_t n = terms.shape[1], start = 0, t, k
    sums = np.zeros((weights.shape[0], n), dtype=np.float32)
    cdef float[:, ::1] out = sums
    with nogil:
        while start < n:
            for t in range(weights.shape[0]):
                for k in range(terms.shape[0]):
                    if weights[t, k]:
                        add_scaled(
                            &out[t, start], weights[t, k], &terms[k, start],
                            min(4 * RUN, n - start),
                        )
            start += 4 * RUN
    return sums
