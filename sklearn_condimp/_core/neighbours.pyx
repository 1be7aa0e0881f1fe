"""Each row's nearest, and how alike the two rows of some pairs are."""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t

from .algebra cimport inner_products

cdef enum:
    BLOCK = 96  # rows; the closeness of two blocks stays in the first cache


def nearest_others(const float[:, ::1] points):
    """For each of the points (n, n_coordinates), the closest of the others."""
    cdef Py_ssize_t n = points.shape[0], width = points.shape[1], start = 0, first
    cdef Py_ssize_t size, n_others, i, k
    found = np.zeros(n, dtype=np.int32)
    cdef int32_t[::1] out = found
    cdef float[::1] halves = np.zeros(n, dtype=np.float32)
    cdef float[::1] products = np.empty(BLOCK * BLOCK, dtype=np.float32)
    cdef float best[BLOCK]
    cdef float own[BLOCK]
    cdef int32_t at[BLOCK]
    cdef int32_t other
    cdef float half
    with nogil:
        for i in range(n):
            for k in range(width):
                halves[i] += points[i, k] * points[i, k] / 2
        while start < n:
            size, first = min(BLOCK, n - start), 0
            for i in range(size):
                best[i], at[i] = -1e30, 0
            while first < n:
                n_others = min(BLOCK, n - first)
                inner_products(
                    &points[first, 0], n_others, &points[start, 0], size, width,
                    &products[0],
                )
                for k in range(n_others):
                    other, half = first + k, halves[first + k]
                    if first == start:
                        products[k * size + k] = -1e31
                    for i in range(size):
                        own[i] = products[k * size + i] - half
                        at[i] ^= (at[i] ^ other) & -(own[i] > best[i])
                    for i in range(size):
                        best[i] = own[i] if own[i] > best[i] else best[i]
                first += n_others
            for i in range(size):
                out[start + i] = at[i]
            start += size
    return found


def likeness(const float[:, ::1] values, const Py_ssize_t[:, :] pairs):
    """Of standardized values within pairs (2, n_pairs), which must be some.

    It returns the product of the correlations, and the least of their z scores.
    """
    cdef Py_ssize_t n = pairs.shape[1], k, i
    cdef double product = 1, least = 1e300, mean, squares, own
    with nogil:
        for k in range(values.shape[0]):
            mean = squares = 0
            for i in range(n):
                own = values[k, pairs[0, i]] * values[k, pairs[1, i]]
                mean += own
                squares += own * own
            mean /= n
            product *= mean
            least = min(least, mean * sqrt(n / max(squares / n - mean * mean, 1)))
    return product, least
