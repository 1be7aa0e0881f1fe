"""Nearest centres, and Gaussians round them. Points are float32 (n_coordinates, n)."""

import numpy as np

from libc.stdint cimport int32_t

cdef enum:
    CHUNK = 128  # rows whose values for all centres stay in the cache


cdef inline void closeness(
    const float[:, ::1] points,
    Py_ssize_t start,
    Py_ssize_t size,
    const float[:, ::1] centres,
    Py_ssize_t centre,
    float scale,
    float* out,
) noexcept nogil:
    """Minus half the squared distance, times `scale`, up to a constant per row."""
    cdef Py_ssize_t d = 0, i, n_coordinates = points.shape[0]
    cdef float offset = 0, a, b, c
    cdef const float* x
    cdef Py_ssize_t n = points.shape[1]
    for i in range(n_coordinates):
        offset -= scale * centres[i, centre] * centres[i, centre] / 2
    for i in range(size):
        out[i] = offset
    # Three at a time, as writing the sum takes as long as adding to it.
    while d + 3 <= n_coordinates:
        a, b = scale * centres[d, centre], scale * centres[d + 1, centre]
        c, x = scale * centres[d + 2, centre], &points[d, start]
        for i in range(size):
            out[i] += a * x[i] + b * x[n + i] + c * x[2 * n + i]
        d += 3
    for d in range(d, n_coordinates):
        a, x = scale * centres[d, centre], &points[d, start]
        for i in range(size):
            out[i] += a * x[i]


cdef void assign(
    const float[:, ::1] points, const float[:, ::1] centres, int32_t* cells
) noexcept nogil:
    cdef float score[CHUNK]
    cdef float best[CHUNK]
    cdef int32_t found[CHUNK]
    cdef Py_ssize_t start = 0, size, i
    cdef int32_t centre, is_closer
    while start < points.shape[1]:
        size = min(CHUNK, points.shape[1] - start)
        for i in range(size):
            best[i], found[i] = -1e30, 0
        for centre in range(centres.shape[1]):
            closeness(points, start, size, centres, centre, 1, score)
            for i in range(size):
                is_closer = -(score[i] > best[i])
                found[i] ^= (found[i] ^ centre) & is_closer
            for i in range(size):
                best[i] = score[i] if score[i] > best[i] else best[i]
        for i in range(size):
            cells[start + i] = found[i]
        start += size


def nearest(const float[:, ::1] points, const float[:, ::1] centres):
    """The closest of the centres (n_coordinates, n_centres) to each point."""
    cells = np.empty(points.shape[1], dtype=np.int32)
    cdef int32_t[::1] out = cells
    with nogil:
        assign(points, centres, &out[0])
    return cells


cdef void fill(
    const float[:, ::1] points,
    Py_ssize_t start,
    Py_ssize_t size,
    const float[:, ::1] centres,
    float variance,
    float[:, ::1] out,
    float* scales,
) noexcept nogil:
    """The bases of one chunk of rows are `out` (n_centres, CHUNK) times `scales`."""
    cdef float best[CHUNK]
    cdef float sums[CHUNK]
    cdef Py_ssize_t centre, i
    cdef float x, floor = 1 - 15.0 / 256, one = 1
    cdef float* score
    for i in range(size):
        best[i], sums[i] = -1e30, 0
    for centre in range(centres.shape[1]):
        score = &out[centre, 0]
        closeness(points, start, size, centres, centre, 1 / (256 * variance), score)
        for i in range(size):
            best[i] = score[i] if score[i] > best[i] else best[i]
    for centre in range(centres.shape[1]):
        score = &out[centre, 0]
        # The floor keeps their squares clear of subnormal numbers, which are slow.
        for i in range(size):
            x = score[i] - best[i] + one
            score[i] = x if x > floor else floor
        # (1 + x / 256) ** 256 is close enough to exp(x), and vectorizes.
        for i in range(size):
            x = score[i] * score[i]
            x = (x * x) * (x * x)
            x = (x * x) * (x * x)
            x = (x * x) * (x * x)
            score[i] = x * x
            sums[i] += score[i]
    for i in range(size):
        scales[i] = one / sums[i]


def gaussians(const float[:, ::1] points, const float[:, ::1] centres, float variance):
    """Bases (n_centres, n) that add up to a constant, so none fades in the tails."""
    cdef Py_ssize_t n = points.shape[1], n_centres = centres.shape[1]
    cdef Py_ssize_t start = 0, size, centre, i
    values = np.empty((n_centres, n), dtype=np.float32)
    cdef float[:, ::1] out = values, chunk = np.empty((n_centres, CHUNK), np.float32)
    cdef float scales[CHUNK]
    # A basis spans a few cells, so this brings its mean square near 1.
    cdef float height = 2 * (<double>n_centres)**0.5
    with nogil:
        while start < n:
            size = min(CHUNK, n - start)
            fill(points, start, size, centres, variance, chunk, scales)
            for centre in range(n_centres):
                for i in range(size):
                    out[centre, start + i] = chunk[centre, i] * scales[i] * height
            start += size
    return values
