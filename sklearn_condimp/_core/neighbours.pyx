"""Each row's nearest, by brute force, and what pairs of rows share."""

import numpy as np

from libc.stdint cimport int32_t

cdef enum:
    LANES = 64  # every 64th point is in one. Only a few lanes need a closer look.


def nearest_others(const float[:, ::1] points, const Py_ssize_t[::1] sizes, int k):
    """The `k` closest to each of more than `k` points (n_coordinates, n).

    They are found in the first `sizes[s]` coordinates, which ascend: (n_sizes, n, k).
    """
    if k > LANES:
        raise ValueError(f"Too many neighbours: {k}.")
    cdef Py_ssize_t n = points.shape[1], padded = (n + LANES - 1) // LANES * LANES
    cdef Py_ssize_t i, j, s, c
    found = np.zeros((sizes.shape[0], n, k), dtype=np.int32)
    cdef int32_t[:, :, ::1] out = found
    cdef float[::1] buffer = np.full(padded, np.inf, dtype=np.float32)
    cdef int32_t[::1] close = np.empty(padded + 1, dtype=np.int32)
    cdef float* distances = &buffer[0]
    cdef const float* x
    cdef float a, b
    with nogil:
        for i in range(n):
            for j in range(n):
                distances[j] = 0
            distances[i], c = 1e30, 0
            for s in range(sizes.shape[0]):
                # Two at a time, as writing the sum takes as long as adding to it.
                while c + 2 <= sizes[s]:
                    x, a, b, c = &points[c, 0], points[c, i], points[c + 1, i], c + 2
                    for j in range(n):
                        distances[j] += square(x[j] - a) + square(x[n + j] - b)
                if c < sizes[s]:
                    x, a, c = &points[c, 0], points[c, i], c + 1
                    for j in range(n):
                        distances[j] += square(x[j] - a)
                least(distances, padded, &close[0], k, &out[s, i, 0])
    return found


cdef inline float square(float x) noexcept nogil:
    return x * x


cdef void least(
    const float* values, Py_ssize_t n, int32_t* close, int k, int32_t* out
) noexcept nogil:
    """The positions of the `k` least values. Of equal ones, the earlier comes first."""
    cdef float minima[LANES]
    cdef int32_t lanes[LANES + 1]
    cdef Py_ssize_t lane, i, j, best, n_lanes = 0, n_close = 0
    cdef float low, bound = 0
    for lane in range(LANES):
        minima[lane] = values[lane]
    for i in range(1, n // LANES):
        for lane in range(LANES):
            minima[lane] = min(minima[lane], values[i * LANES + lane])
    # Each of k sets of lanes holds a value within the bound.
    for j in range(k):
        low = 1e30
        for i in range(LANES // k):
            low = min(low, minima[i * k + j])
        bound = max(bound, low)
    for lane in range(LANES):
        lanes[n_lanes] = lane
        n_lanes += minima[lane] <= bound
    for i in range(n // LANES):
        for lane in range(n_lanes):
            close[n_close] = j = i * LANES + lanes[lane]
            n_close += values[j] <= bound
    for j in range(k):
        best, low = 0, 2e30
        for i in range(n_close):
            if close[i] >= 0 and values[close[i]] < low:
                best, low = i, values[close[i]]
        out[j], close[best] = close[best], -1


def pair_moments(
    const double[:, ::1] rows,
    const Py_ssize_t[::1] units,
    const Py_ssize_t[::1] first,
    const Py_ssize_t[::1] second,
):
    """Of the pairs of rows in different units. A row holds x, y and further terms.

    It returns the pairs' number, and for the products xx, xy, yy and the terms' mean
    product: their sum, sum of squares, and sum of squared totals by unit.
    """
    cdef double[:, ::1] by_unit = np.zeros((np.max(units) + 1, 4))
    moments = np.zeros((3, 4))
    cdef double[:, ::1] out = moments
    cdef double products[4]
    cdef Py_ssize_t pair, k, one, other, n_pairs = 0, width = rows.shape[1]
    cdef const double* a
    cdef const double* b
    with nogil:
        for pair in range(first.shape[0]):
            one, other = units[first[pair]], units[second[pair]]
            if one == other:
                continue
            a, b, n_pairs = &rows[first[pair], 0], &rows[second[pair], 0], n_pairs + 1
            products[0], products[1] = a[0] * b[0], (a[0] * b[1] + a[1] * b[0]) / 2
            products[2], products[3] = a[1] * b[1], 0
            for k in range(2, width):
                products[3] += a[k] * b[k]
            products[3] /= max(width - 2, 1)
            for k in range(4):
                out[0, k] += products[k]
                out[1, k] += products[k] * products[k]
                by_unit[one, k] += products[k]
                by_unit[other, k] += products[k]
        for one in range(by_unit.shape[0]):
            for k in range(4):
                out[2, k] += by_unit[one, k] * by_unit[one, k]
    return n_pairs, moments
