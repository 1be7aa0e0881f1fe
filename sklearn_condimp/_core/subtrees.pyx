"""Sums over the rows that pass through each node."""

import numpy as np

from libc.stdint cimport int32_t


def sum_subtrees(
    const Py_ssize_t[:] left,
    const Py_ssize_t[:] right,
    const int32_t[::1] leaves,
    const double[:, ::1] per_row,
):
    cdef double[:, ::1] sums = np.zeros((left.shape[0], per_row.shape[1]))
    cdef Py_ssize_t i, k
    with nogil:
        for i in range(leaves.shape[0]):
            for k in range(sums.shape[1]):
                sums[leaves[i], k] += per_row[i, k]
        # Children come after their parent.
        for i in range(left.shape[0] - 1, -1, -1):
            if left[i] >= 0:
                for k in range(sums.shape[1]):
                    sums[i, k] = sums[left[i], k] + sums[right[i], k]
    return np.asarray(sums)
