"""Project a tree on some columns: predict its value for rows that show only those.

The rows are divided into ever smaller cells by cuts on the known columns. A judged
row gets the mean of the donors in its cell, shrunk towards those of the cells above.
Cuts are proposed between two random donors of a cell, so each one divides it.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t

from .matrix cimport Matrix, Values, value_at
from .random cimport next_random, random_below
from .splits cimport round_down

cdef enum:
    MAX_DEPTH = 64  # bounds the recursion; cells of random cuts are far shallower
    GAIN_ROWS = 128  # donors enough to tell a good cut from a poor one
    # Failed proposals before a cell is left whole, beyond one for each of its donors.
    # So a rare value is found, at no more cost than that of dividing the cell.
    SPARE_TRIES = 16


cdef struct Cut:
    int32_t column
    float threshold  # for an unordered column, the level that goes left
    bint missing_left
    bint is_level


cdef struct Node:
    Cut cut  # its column is negative at a leaf
    int32_t children[2]  # right, left


cdef struct Cell:
    int32_t* donors
    Py_ssize_t n_donors
    int32_t* judged
    Py_ssize_t n_judged


cdef struct Task:
    Values X
    const Node* nodes
    const uint8_t* unordered
    const uint8_t* known
    const int32_t* columns  # the known ones
    Py_ssize_t n_columns
    Py_ssize_t n_outputs
    const float* terms  # (n_rows, 1 + n_outputs): a weight, and weighted residuals
    const double* penalties
    Py_ssize_t n_penalties
    double* out
    int n_tree_cuts
    int n_cuts
    Py_ssize_t min_split
    uint64_t state


NODE = np.dtype([("cut", "i4, f4, i4, i4"), ("children", "i4", 2)])


cdef inline bint goes_left(Values X, Cut cut, int32_t row) noexcept nogil:
    cdef float x = value_at(X, row, cut.column)
    if cut.is_level:
        return (x == cut.threshold) | ((x != x) & cut.missing_left)
    return (x <= cut.threshold) | ((x != x) & cut.missing_left)


cdef inline bint tree_cut(Task* task, int32_t a, int32_t b, Cut* cut) noexcept nogil:
    """The first split on the path of row a that is known, and parts it from row b."""
    cdef const Node* node = task.nodes
    cdef bint side
    while node.cut.column >= 0:
        side = goes_left(task.X, node.cut, a)
        if task.known[node.cut.column] & (side != goes_left(task.X, node.cut, b)):
            cut[0] = node.cut
            return True
        node = task.nodes + node.children[side]
    return False


cdef inline bint midway_cut(Task* task, int32_t a, int32_t b, Cut* cut) noexcept nogil:
    """A cut between two rows in a random known column, if they differ there."""
    cut.column = task.columns[random_below(&task.state, task.n_columns)]
    cdef float x = value_at(task.X, a, cut.column), z = value_at(task.X, b, cut.column)
    if x != x or z != z:
        cut.threshold, cut.missing_left, cut.is_level = INFINITY, False, False
        return x == x or z == z
    cut.is_level = task.unordered[cut.column]
    cut.missing_left = next_random(&task.state) & 1
    cut.threshold = x if cut.is_level else round_down(0.5 * x + 0.5 * z)
    return x != z


cdef inline double gain(Task* task, Cell cell, Cut cut) noexcept nogil:
    """In proportion to the squares that the cut explains, on a sample of donors."""
    cdef Py_ssize_t width = 1 + task.n_outputs, step = 1 + cell.n_donors // GAIN_ROWS
    cdef Py_ssize_t i, k
    cdef const float* term
    cdef double weight = 0, weight_left = 0, total, total_left, side, squares = 0
    for k in range(1, width):
        weight = weight_left = total = total_left = 0
        i = 0
        while i < cell.n_donors:
            term = task.terms + cell.donors[i] * width
            side = goes_left(task.X, cut, cell.donors[i])
            weight += term[0]
            weight_left += side * term[0]
            total += term[k]
            total_left += side * term[k]
            i += step
        squares += (total_left * weight - total * weight_left) ** 2
    weight_left *= weight - weight_left
    return squares / weight_left if weight_left > 0 else 0


cdef inline bint choose_cut(Task* task, Cell cell, Cut* best) noexcept nogil:
    """The best of a few cuts: first the tree's, and then others."""
    cdef int n_found = 0
    cdef Py_ssize_t attempt
    cdef int32_t a, b
    cdef Cut cut
    cdef double score, best_score = -1
    for attempt in range(task.n_cuts + SPARE_TRIES + cell.n_donors):
        a = cell.donors[random_below(&task.state, cell.n_donors)]
        b = cell.donors[random_below(&task.state, cell.n_donors)]
        if (
            attempt < task.n_tree_cuts and tree_cut(task, a, b, &cut)
        ) or midway_cut(task, a, b, &cut):
            score = gain(task, cell, cut)
            if score > best_score:
                best[0], best_score = cut, score
            n_found += 1
            if n_found == task.n_cuts:
                break
    return best_score >= 0


cdef inline Py_ssize_t divide(
    Values X, Cut cut, int32_t* rows, Py_ssize_t n_rows
) noexcept nogil:
    """Move the rows that go left to the front, without a branch, and count them."""
    cdef Py_ssize_t i, n_left = 0
    cdef int32_t row
    for i in range(n_rows):
        row = rows[i]
        rows[i] = rows[n_left]
        rows[n_left] = row
        n_left += goes_left(X, cut, row)
    return n_left


cdef void descend(Task* task, Cell cell, double* above, int depth) noexcept nogil:
    """`above` is the parent's estimate (n_outputs, n_penalties). The cell's is next."""
    cdef Py_ssize_t i, k, n_donors, n_judged
    cdef Py_ssize_t n = task.n_penalties, size = n * task.n_outputs
    cdef double* estimate = above + size
    cdef const float* term
    cdef double weight, total
    cdef Cut cut
    cdef Cell left
    if not cell.n_judged:
        return
    for k in range(task.n_outputs):
        weight = total = 0
        for i in range(cell.n_donors):
            term = task.terms + cell.donors[i] * (1 + task.n_outputs)
            weight += term[0]
            total += term[1 + k]
        for i in range(n):
            estimate[k * n + i] = (
                (total + task.penalties[i] * above[k * n + i])
                / (weight + task.penalties[i])
            )
    if (
        cell.n_donors >= task.min_split
        and depth < MAX_DEPTH
        and task.n_columns
        and choose_cut(task, cell, &cut)
    ):
        n_donors = divide(task.X, cut, cell.donors, cell.n_donors)
        n_judged = divide(task.X, cut, cell.judged, cell.n_judged)
        left = Cell(cell.donors, n_donors, cell.judged, n_judged)
        descend(task, left, estimate, depth + 1)
        cell.donors, cell.n_donors = cell.donors + n_donors, cell.n_donors - n_donors
        cell.judged, cell.n_judged = cell.judged + n_judged, cell.n_judged - n_judged
        descend(task, cell, estimate, depth + 1)
        return
    for i in range(cell.n_judged):
        for k in range(size):
            task.out[cell.judged[i] * size + k] += estimate[k]


@cython.final
cdef class Projector:
    """One tree, with its `donors` and the rows that it is `judged` on.

    `tree` is a `records.Nodes` without categories, whose indices are known to be sound.
    `values` (n_donors, n_outputs) and `weights` are the donors'. Threads may share it.
    """

    cdef Matrix X
    cdef const uint8_t[::1] unordered
    cdef Node[::1] nodes
    cdef const int32_t[::1] donors, judged
    cdef const float[:, ::1] values
    cdef const float[::1] weights

    def __init__(self, Matrix X, unordered, tree, donors, judged, values, weights):
        self.X, self.unordered, self.donors, self.judged = X, unordered, donors, judged
        self.values, self.weights = values, weights
        self.nodes = np.zeros(len(tree.left), dtype=NODE)
        cdef const Py_ssize_t[:] left = tree.left, right = tree.right
        cdef const Py_ssize_t[:] columns = tree.column
        cdef const double[:] thresholds = tree.threshold
        cdef const uint8_t[:] missing_left = tree.missing_left
        cdef Py_ssize_t i
        cdef Node* node
        for i in range(left.shape[0]):
            node = &self.nodes[i]
            node.cut.column = -1 if left[i] == -1 else columns[i]
            node.cut.threshold = round_down(thresholds[i])
            node.cut.missing_left = missing_left[i] != 0
            node.children[0], node.children[1] = right[i], left[i]

    def add_predictions(
        self,
        const uint8_t[::1] known,
        const int32_t[::1] columns,
        const float[:, ::1] trend,
        const double[::1] penalties,
        int n_tree_cuts,
        int n_cuts,
        Py_ssize_t min_split,
        uint64_t seed,
        double[:, :, ::1] out,
    ):
        """Add to `out` (n_rows, n_outputs, n_penalties), at the judged rows.

        `known` is a mask of the `columns`. The cells average what the `trend` (n_rows,
        n_outputs) leaves. A penalty is the positive weight of the estimate above.
        """
        cdef Py_ssize_t n_outputs = out.shape[1], n_penalties = out.shape[2], i, j, k
        cdef int32_t row
        cdef int32_t[::1] donors = np.array(self.donors), judged = np.array(self.judged)
        cdef float[:, ::1] terms = np.empty((out.shape[0], 1 + n_outputs), np.float32)
        cdef double[::1] estimates = np.zeros((MAX_DEPTH + 2) * n_outputs * n_penalties)
        cdef Task task = Task(
            X=self.X.values,
            nodes=&self.nodes[0],
            unordered=&self.unordered[0],
            known=&known[0],
            columns=NULL,
            n_columns=columns.shape[0],
            n_outputs=n_outputs,
            terms=&terms[0, 0],
            penalties=&penalties[0],
            n_penalties=n_penalties,
            out=&out[0, 0, 0],
            n_tree_cuts=n_tree_cuts,
            n_cuts=n_cuts,
            min_split=min_split,
            state=seed,
        )
        if task.n_columns:
            task.columns = &columns[0]
        cdef Cell cell = Cell(&donors[0], donors.shape[0], &judged[0], judged.shape[0])
        with nogil:
            for i in range(cell.n_donors):
                row = donors[i]
                terms[row, 0] = self.weights[i]
                for k in range(n_outputs):
                    terms[row, 1 + k] = (
                        self.weights[i] * (self.values[i, k] - trend[row, k])
                    )
            for i in range(cell.n_judged):
                for k in range(n_outputs):
                    for j in range(n_penalties):
                        out[judged[i], k, j] += trend[judged[i], k]
            descend(&task, cell, &estimates[0], 0)
