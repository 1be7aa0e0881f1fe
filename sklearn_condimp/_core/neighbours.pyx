"""Each row's nearest, by brute force."""

import numpy as np

from libc.stdint cimport int32_t


def nearest_others(const float[:, ::1] points, const Py_ssize_t[::1] sizes, int k):
    """The `k` closest to each of more than `k` points (n_coordinates, n).

    They are found in the first `sizes[s]` coordinates, which ascend: (n_sizes, n, k).
    """
    cdef Py_ssize_t n = points.shape[1], i, j, s, c, at
    found = np.zeros((sizes.shape[0], n, k), dtype=np.int32)
    cdef int32_t[:, :, ::1] out = found
    cdef float[::1] buffer = np.empty(n + k, dtype=np.float32)
    cdef float* distances = &buffer[0]
    cdef float* best = &buffer[n]
    cdef const float* others
    cdef float here, worst
    with nogil:
        for i in range(n):
            for j in range(n):
                distances[j] = 0
            distances[i] = 1e30
            for s in range(sizes.shape[0]):
                for c in range(sizes[s - 1] if s else 0, sizes[s]):
                    others, here = &points[c, 0], points[c, i]
                    for j in range(n):
                        distances[j] += (others[j] - here) * (others[j] - here)
                for j in range(k):
                    best[j] = 1e30
                worst = 1e30
                for j in range(n):
                    if distances[j] < worst:
                        at = k - 1
                        while at and best[at - 1] > distances[j]:
                            best[at], out[s, i, at] = best[at - 1], out[s, i, at - 1]
                            at -= 1
                        best[at], out[s, i, at] = distances[j], j
                        worst = best[k - 1]
    return found
