"""The weight of the pairs of rows that two orders agree on, row by row."""

import numpy as np

from libc.stdint cimport int64_t


def weight_before(
    const int64_t[::1] keys,
    const int64_t[::1] below,
    const int64_t[::1] up_to,
    const int64_t[::1] positions,
    const double[::1] weights,
):
    """For each row, the weight of the rows with a smaller key and a lower position.

    `keys` ascend. `positions` are from 0 to n - 1. Those under a row's `below` count in
    full, and the others under its `up_to`, which are its ties, count for half.
    """
    cdef Py_ssize_t i, at, added = 0, size = keys.shape[0]
    cdef double[::1] found = np.empty(size), tree = np.zeros(size + 1)  # Fenwick's
    with nogil:
        for i in range(size):
            while keys[added] < keys[i]:
                at = positions[added] + 1
                while at <= size:
                    tree[at] += weights[added]
                    at += at & -at
                added += 1
            found[i] = (under(tree, below[i]) + under(tree, up_to[i])) / 2
    return np.asarray(found)


cdef inline double under(const double[::1] tree, Py_ssize_t at) noexcept nogil:
    cdef double total = 0
    while at > 0:
        total += tree[at]
        at -= at & -at
    return total
