"""The leaves of small boosted trees, as regressors for the test."""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport copysignf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

cdef enum:
    MOST_NODES = 16  # in one level of a tree
    MOST_COLUMNS = 32
    NO_CUT = 256  # beyond every bin, so all rows go left
    LONG = 1 << 20  # cells: with more, Ctrl-C should not wait for all the trees


cdef struct Bin:
    float total
    float count


cdef struct Node:
    double total
    double count
    float gain
    int column
    int cut


cdef inline void add(Bin* cell, const Bin* other) noexcept nogil:
    cdef Bin one = other[0]
    cell.total += one.total
    cell.count += one.count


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
    if not 1 <= 2**depth <= MOST_NODES or bins.shape[0] > MOST_COLUMNS:
        raise ValueError(f"Too large: a depth of {depth}, in {bins.shape[0]} columns.")
    cdef Grower grower = Grower(bins, depth, min_rows)
    leaves = np.zeros((n_trees, bins.shape[1]), dtype=np.uint8)
    cdef uint8_t[:, ::1] out = leaves
    cdef Py_ssize_t tree
    with nogil:
        for tree in range(n_trees):
            grower.grow(&out[tree, 0], &residuals[tree % residuals.shape[0], 0], rate)
            if bins.shape[0] * bins.shape[1] > LONG:
                with gil:
                    PyErr_CheckSignals()
    return leaves, np.asarray(grower.gains)


@cython.final
cdef class Grower:
    """Node k of a level has the children 2k and 2k + 1 in the next."""

    cdef const uint8_t[:, ::1] bins  # (n, n_columns)
    cdef int depth, min_rows
    cdef Py_ssize_t n_bins, width  # `width`: the columns, padded to whole vectors
    cdef Node nodes[MOST_NODES]
    cdef float[:, ::1] histograms  # per node of all levels: (n_bins, width) of `Bin`
    cdef float[::1] by_cut  # (n_bins, width): the gains in one node
    cdef int32_t[::1] rows
    cdef double[::1] gains

    def __init__(self, bins, int depth, int min_rows):
        self.bins, self.gains = np.asarray(bins).T.copy(), np.zeros(len(bins))
        self.depth, self.min_rows = depth, min_rows
        self.n_bins, self.width = int(np.max(bins)) + 1, (len(bins) + 3) // 4 * 4
        self.by_cut = np.empty(self.n_bins * self.width, dtype=np.float32)
        self.histograms = np.empty((1 << depth, 2 * len(self.by_cut)), dtype=np.float32)
        self.rows = np.empty(len(self.bins) + 1, dtype=np.int32)

    cdef void grow(self, uint8_t* at, float* left, float rate) noexcept nogil:
        cdef const uint8_t[:, ::1] bins = self.bins
        cdef Node* nodes = self.nodes
        cdef float steps[MOST_NODES]
        cdef uint8_t numbers[MOST_NODES]
        cdef Py_ssize_t level, i, k, n_leaves = 0
        cdef Node* node
        for level in range(self.depth):
            self.fill(1 << level, at, left)
            if not level:
                nodes[0] = self.add_up(self.histogram(1, 0), 0, 0, NO_CUT)
            for k in range(1 << level):
                self.search(&nodes[k], self.histogram(1 << level, k))
                self.gains[nodes[k].column] += nodes[k].gain
            for i in range(bins.shape[0]):
                node = &nodes[at[i]]
                at[i] = 2 * at[i] + (bins[i, node.column] > node.cut)
            for k in reversed(range(1 << level)):
                self.divide(k, self.histogram(1 << level, k))
        for k in range(1 << self.depth):
            steps[k] = rate * nodes[k].total / max(nodes[k].count, 1)
            numbers[k] = n_leaves
            n_leaves += nodes[k].count > 0
        for i in range(bins.shape[0]):
            left[i] -= steps[at[i]]
            at[i] = numbers[at[i]]

    cdef void divide(self, Py_ssize_t k, const Bin* histogram) noexcept nogil:
        cdef int column = self.nodes[k].column, cut = self.nodes[k].cut
        self.nodes[2 * k] = self.add_up(histogram, column, 0, cut)
        self.nodes[2 * k + 1] = self.add_up(histogram, column, cut + 1, NO_CUT)

    cdef Node add_up(
        self, const Bin* histogram, int column, int first, int last
    ) noexcept nogil:
        """A node of the rows in these bins."""
        cdef Node node = Node(0, 0, 0, 0, NO_CUT)
        cdef Py_ssize_t i
        for i in range(first, min(last + 1, self.n_bins)):
            node.total += histogram[i * self.width + column].total
            node.count += histogram[i * self.width + column].count
        return node

    cdef inline Bin* histogram(self, Py_ssize_t n_nodes, Py_ssize_t k) noexcept nogil:
        return <Bin*>&self.histograms[n_nodes + k, 0]

    cdef void fill(
        self, Py_ssize_t n_nodes, const uint8_t* at, const float* left
    ) noexcept nogil:
        """Count the smaller of two siblings. The other has the rest of their parent."""
        cdef const uint8_t[:, ::1] bins = self.bins
        cdef int32_t[::1] rows = self.rows
        cdef Py_ssize_t size = self.n_bins * self.width, width = self.width
        cdef Py_ssize_t i, j, k, row, n_rows = 0
        cdef bint is_counted[MOST_NODES]
        cdef Bin* own
        cdef const uint8_t* of_row
        cdef const Bin* parent
        cdef const Bin* sibling
        cdef Bin one
        for k in range(n_nodes):
            is_counted[k] = n_nodes == 1 or (
                self.nodes[k].count < self.nodes[k ^ 1].count + k % 2
            )
            if is_counted[k]:
                memset(self.histogram(n_nodes, k), 0, size * sizeof(Bin))
        for i in range(bins.shape[0]):
            rows[n_rows] = i
            n_rows += is_counted[at[i]]
        for i in range(n_rows):
            row = rows[i]
            own, one = self.histogram(n_nodes, at[row]), Bin(left[row], 1)
            of_row = &bins[row, 0]
            for j in range(bins.shape[1]):
                add(&own[of_row[j] * width + j], &one)
        for k in range(n_nodes):
            if not is_counted[k]:
                own = self.histogram(n_nodes, k)
                sibling = self.histogram(n_nodes, k ^ 1)
                parent = self.histogram(n_nodes // 2, k // 2)
                for i in range(size):
                    own[i].total = parent[i].total - sibling[i].total
                    own[i].count = parent[i].count - sibling[i].count

    cdef void search(self, Node* node, const Bin* histogram) noexcept nogil:
        """Find the node's best cut. All columns advance together, which vectorizes."""
        cdef float gaps[MOST_COLUMNS]
        cdef float counts[MOST_COLUMNS]
        cdef float best[MOST_COLUMNS]
        cdef float* gains = &self.by_cut[0]
        cdef float size = node.count, mean = node.total / max(node.count, 1)
        cdef float least = self.min_rows, gain, scale
        cdef float least_scale = least * (size - least)
        cdef Py_ssize_t i, j, width = self.width
        cdef const Bin* cells
        if size < 2 * least:
            return
        for j in range(width):
            gaps[j] = counts[j] = best[j] = 0
        for i in range(self.n_bins):
            cells = histogram + i * width
            for j in range(width):
                counts[j] += cells[j].count
                gaps[j] += cells[j].total - mean * cells[j].count
                scale = counts[j] * (size - counts[j])
                # Negative for a cut that leaves too few rows. A branch would be slow.
                gain = copysignf(gaps[j] * gaps[j], scale - least_scale) * size
                gains[i * width + j] = gain = gain / (scale + <float>1e-6)
                best[j] = max(best[j], gain)
        # The margin keeps rounding from choosing between equal cuts.
        for j in range(width):
            for i in range(self.n_bins if best[j] > node.gain * 1.0001 else 0):
                if gains[i * width + j] > node.gain * 1.0001:
                    node.gain, node.column, node.cut = gains[i * width + j], j, i
