"""The leaves of small boosted trees, as regressors for the test."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint8_t
from libc.string cimport memset

cdef enum:
    MOST_NODES = 16  # in one level of a tree
    MOST_BINS = 256
    LONG = 1 << 20  # cells: with more, Ctrl-C should not wait for all the trees


cdef struct Bin:
    float total
    float count


cdef struct Node:
    double total
    double count
    double gain
    int column
    int cut


def boost(
    const uint8_t[:, ::1] bins,
    float[:, ::1] residuals,
    int n_trees,
    int depth,
    float rate,
    int min_rows,
):
    """Least squares boosting. The trees take the `residuals` in turn, and reduce them.

    It returns each row's leaf (n_trees, n), numbered without gaps, and the squares that
    each column explains.
    """
    if not 1 <= 2**depth <= MOST_NODES:
        raise ValueError(f"Trees of depth {depth} are too deep.")
    cdef Py_ssize_t n_columns = bins.shape[0], n = bins.shape[1], tree, level, j, i, k
    found = np.zeros((n_trees, n), dtype=np.uint8), np.zeros(n_columns)
    cdef uint8_t[:, ::1] leaves = found[0]
    cdef double[::1] gains = found[1]
    cdef const uint8_t[::1] highest = np.max(bins, axis=1)
    cdef Node nodes[MOST_NODES]
    cdef Node* node
    cdef uint8_t* at
    cdef float* left
    cdef double steps[MOST_NODES]
    cdef uint8_t numbers[MOST_NODES]
    cdef uint8_t n_leaves
    with nogil:
        for tree in range(n_trees):
            at, left = &leaves[tree, 0], &residuals[tree % residuals.shape[0], 0]
            for level in range(depth):
                start_level(nodes, at, left, n)
                for j in range(n_columns):
                    search(
                        nodes, 1 << level, at, left, &bins[j, 0], n, j, highest[j],
                        min_rows,
                    )
                for k in range(1 << level):
                    gains[nodes[k].column] += nodes[k].gain
                for i in range(n):
                    node = &nodes[at[i]]
                    at[i] = 2 * at[i] + (bins[node.column, i] > node.cut)
            start_level(nodes, at, left, n)
            n_leaves = 0
            for k in range(1 << depth):
                steps[k] = rate * nodes[k].total / max(nodes[k].count, 1)
                numbers[k] = n_leaves
                n_leaves += nodes[k].count > 0
            for i in range(n):
                left[i] -= steps[at[i]]
                at[i] = numbers[at[i]]
            if n * n_columns > LONG:
                with gil:
                    PyErr_CheckSignals()
    return found


cdef void start_level(
    Node* nodes, const uint8_t* at, const float* left, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(MOST_NODES):
        nodes[i] = Node(0, 0, 0, 0, MOST_BINS)  # unless it is split, all rows go left
    for i in range(n):
        nodes[at[i]].total += left[i]
        nodes[at[i]].count += 1


cdef void search(
    Node* nodes,
    int n_nodes,
    const uint8_t* at,
    const float* left,
    const uint8_t* bins,
    Py_ssize_t n,
    int column,
    int highest,
    int min_rows,
) noexcept nogil:
    """Keep each node's best cut in this column, if it beats those of the others."""
    cdef Bin histogram[MOST_NODES * MOST_BINS]
    cdef Bin* cell
    cdef Node* node
    cdef Py_ssize_t width = highest + 1, i, k
    cdef double total, count, gap, scale
    memset(histogram, 0, n_nodes * width * sizeof(Bin))
    for i in range(n):
        cell = &histogram[at[i] * width + bins[i]]
        cell.total += left[i]
        cell.count += 1
    for k in range(n_nodes):
        node, total, count = &nodes[k], 0, 0
        for i in range(highest):
            total += histogram[k * width + i].total
            count += histogram[k * width + i].count
            gap = total * node.count - node.total * count
            scale = count * (node.count - count) * node.count
            # The margin keeps rounding from choosing between equal cuts.
            if (
                gap * gap > node.gain * scale * 1.0001
                and min_rows <= count <= node.count - min_rows
            ):
                node.gain, node.column, node.cut = gap * gap / scale, column, i
