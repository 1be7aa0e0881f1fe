"""Project a tree on some columns: predict its value for rows that show only those.

The rows are divided into ever smaller cells by cuts on the known columns. A judged
row gets the mean of the donors in its cell, shrunk towards those of the cells above.
Cuts are proposed between two random donors of a cell, so each one divides it.

The table is held transposed, since a cut reads one column for many rows.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, nextafterf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .matrix cimport Matrix, Values, value_at
from .random cimport next_random, random_below
from .splits cimport round_down

cdef enum:
    MAX_DEPTH = 64  # bounds the recursion; cells of random cuts are far shallower
    N_CUTS = 4  # a cell takes the best of so many, which fill one vector register
    WORD = 64  # bits, and also donors enough to tell a good cut from a poor one
    # Failed proposals before a cell is left whole, beyond one for each of its donors.
    # So a rare value is found, at no more cost than that of dividing the cell.
    SPARE_TRIES = 16


# The rows from `low` to `high` go left. NaN is in no interval, and so goes right.
cdef struct Cut:
    int32_t column
    float low
    float high


cdef struct Node:
    Cut cut  # its column is negative at a leaf
    int32_t right  # the left child is the next node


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
    const float* trend  # (n_rows, n_outputs)
    const double* penalties
    Py_ssize_t n_penalties
    float* out
    int n_tree_cuts
    Py_ssize_t min_split
    uint64_t state


NODE = np.dtype([("cut", "i4, f4, f4"), ("right", "i4")])

# The bits of each small number, as factors for the four cuts at once.
cdef float SIDES[16][N_CUTS]
SIDES = [[pattern >> c & 1 for c in range(N_CUTS)] for pattern in range(16)]


cdef inline bint goes_left(Values X, Cut cut, int32_t row) noexcept nogil:
    cdef float x = value_at(X, cut.column, row)
    return (cut.low <= x) & (x <= cut.high)


cdef inline uint64_t left_bits(
    Values X, Cut cut, const int32_t* rows, Py_ssize_t n_rows
) noexcept nogil:
    """A word in which bit i tells whether row i goes left, for at most WORD rows.

    It stays in a register, so the reads of the table need not wait for any write.
    """
    cdef uint64_t bits = 0
    cdef const float* column
    cdef Py_ssize_t i
    cdef float x
    if X.indptr != NULL:
        for i in range(n_rows - 1, -1, -1):
            bits = 2 * bits + goes_left(X, cut, rows[i])
        return bits
    column = X.data + cut.column * X.n_columns
    for i in range(n_rows - 1, -1, -1):
        x = column[rows[i]]
        bits = 2 * bits + ((cut.low <= x) & (x <= cut.high))
    return bits


cdef inline Cut cut_at(int32_t column, float threshold, bint gaps_low) noexcept nogil:
    """Cut at a threshold. The side without the gaps is the left one."""
    if gaps_low:
        return Cut(column, nextafterf(threshold, INFINITY), INFINITY)
    return Cut(column, -INFINITY, threshold)


cdef inline bint tree_cut(Task* task, int32_t a, int32_t b, Cut* cut) noexcept nogil:
    """The first split on the path of row a that is known, and parts it from row b."""
    cdef const Node* node = task.nodes
    cdef bint side
    while node.cut.column >= 0:
        side = goes_left(task.X, node.cut, a)
        if task.known[node.cut.column] & (side != goes_left(task.X, node.cut, b)):
            cut[0] = node.cut
            return True
        node = task.nodes + node.right + side
    return False


cdef inline bint midway_cut(Task* task, int32_t a, int32_t b, Cut* cut) noexcept nogil:
    """A cut between two rows in a random known column, if they differ there."""
    cdef int32_t column = task.columns[random_below(&task.state, task.n_columns)]
    cdef float x = value_at(task.X, column, a), z = value_at(task.X, column, b)
    if x != x or z != z:
        cut[0] = Cut(column, -INFINITY, INFINITY)
        return x == x or z == z
    if task.unordered[column]:
        cut[0] = Cut(column, x, x)
    else:
        cut[0] = cut_at(
            column, round_down(0.5 * x + 0.5 * z), next_random(&task.state) & 1
        )
    return x != z


cdef inline int best_cut(Task* task, Cell cell, const Cut* cuts) noexcept nogil:
    """The one of N_CUTS that explains the most squares, on a sample of the donors."""
    cdef Py_ssize_t width = 1 + task.n_outputs, n = min(cell.n_donors, WORD), i, k, c
    cdef int64_t step = (<int64_t>cell.n_donors << 16) // n  # in 65,536ths
    cdef int best = 0
    cdef const float* term
    cdef float weight = 0, total = 0, spread
    cdef int32_t sample[WORD]
    cdef uint64_t bits[N_CUTS]
    cdef uint8_t patterns[WORD]
    cdef float weight_left[N_CUTS]
    cdef float total_left[N_CUTS]
    cdef double gains[N_CUTS]
    for i in range(n):
        sample[i] = cell.donors[i * step >> 16]
    for c in range(N_CUTS):
        bits[c], gains[c] = left_bits(task.X, cuts[c], sample, n), 0
    for i in range(n):
        k = 0
        for c in range(N_CUTS):
            k |= (bits[c] & 1) << c
            bits[c] >>= 1
        patterns[i] = k
    for k in range(1, width):
        weight = total = 0
        for c in range(N_CUTS):
            weight_left[c] = total_left[c] = 0
        for i in range(n):
            term = task.terms + sample[i] * width
            weight += term[0]
            total += term[k]
            for c in range(N_CUTS):
                weight_left[c] += SIDES[patterns[i]][c] * term[0]
                total_left[c] += SIDES[patterns[i]][c] * term[k]
        for c in range(N_CUTS):
            gains[c] += (
                <double>total_left[c] * weight - <double>total * weight_left[c]
            ) ** 2
    for c in range(N_CUTS):
        spread = weight_left[c] * (weight - weight_left[c])
        gains[c] = gains[c] / spread if spread > 0 else 0
        if gains[c] > gains[best]:
            best = c
    return best


cdef inline bint choose_cut(Task* task, Cell cell, Cut* best) noexcept nogil:
    """The best of a few cuts: first the tree's, and then others."""
    cdef int n_found = 0, c
    cdef Py_ssize_t attempt
    cdef int32_t a, b
    cdef Cut cuts[N_CUTS]
    for attempt in range(N_CUTS + SPARE_TRIES + cell.n_donors):
        a = cell.donors[random_below(&task.state, cell.n_donors)]
        b = cell.donors[random_below(&task.state, cell.n_donors)]
        n_found += (
            attempt < task.n_tree_cuts and tree_cut(task, a, b, &cuts[n_found])
        ) or midway_cut(task, a, b, &cuts[n_found])
        if n_found == N_CUTS:
            break
    if not n_found:
        return False
    for c in range(n_found, N_CUTS):
        cuts[c] = cuts[0]
    best[0] = cuts[best_cut(task, cell, cuts)]
    return True


cdef inline Py_ssize_t divide(
    Values X, Cut cut, int32_t* rows, Py_ssize_t n_rows
) noexcept nogil:
    """Move the rows that go left to the front, without a branch, and count them."""
    cdef Py_ssize_t i, start = 0, stop, n_left = 0
    cdef uint64_t bits
    cdef int32_t row
    while start < n_rows:
        stop = min(start + WORD, n_rows)
        bits = left_bits(X, cut, rows + start, stop - start)
        for i in range(start, stop):
            row = rows[i]
            rows[i] = rows[n_left]
            rows[n_left] = row
            n_left += bits & 1
            bits >>= 1
        start = stop
    return n_left


cdef inline void add_up(Task* task, Cell cell, double* sums) noexcept nogil:
    """Write the donors' total weight, and their weighted total of each output."""
    cdef Py_ssize_t i, k, width = 1 + task.n_outputs
    cdef const float* term
    cdef double weight, total
    for k in range(1, width):
        weight = total = 0
        for i in range(cell.n_donors):
            term = task.terms + cell.donors[i] * width
            weight += term[0]
            total += term[k]
        sums[0], sums[k] = weight, total


cdef void descend(
    Task* task, Cell cell, double* sums, double* above, int depth
) noexcept nogil:
    """Estimate a cell, and then its parts.

    `sums` are the cell's, by `add_up`, and `above` is the parent's estimate (n_outputs,
    n_penalties). Both are the tops of stacks, with room for the cells below.
    """
    cdef Py_ssize_t i, j, k, at, n = task.n_penalties, width = 1 + task.n_outputs
    cdef double* estimate = above + n * task.n_outputs
    cdef float value
    cdef Cut cut
    cdef Cell small, large
    if not cell.n_judged:
        return
    for k in range(task.n_outputs):
        for j in range(n):
            estimate[k * n + j] = (
                (sums[1 + k] + task.penalties[j] * above[k * n + j])
                / (sums[0] + task.penalties[j])
            )
    if (
        cell.n_donors >= task.min_split
        and depth < MAX_DEPTH
        and task.n_columns
        and choose_cut(task, cell, &cut)
    ):
        i = divide(task.X, cut, cell.donors, cell.n_donors)
        j = divide(task.X, cut, cell.judged, cell.n_judged)
        small = Cell(cell.donors, i, cell.judged, j)
        large = Cell(
            cell.donors + i, cell.n_donors - i, cell.judged + j, cell.n_judged - j
        )
        if small.n_donors > large.n_donors:
            small, large = large, small
        # The larger part's sums are what the smaller one leaves.
        add_up(task, small, sums + width)
        for k in range(width):
            sums[k] -= sums[width + k]
        descend(task, small, sums + width, estimate, depth + 1)
        descend(task, large, sums, estimate, depth + 1)
        return
    for i in range(cell.n_judged):
        for k in range(task.n_outputs):
            at = cell.judged[i] * task.n_outputs + k
            for j in range(n):
                value = task.trend[at] + estimate[k * n + j]
                task.out[2 * at * n + j] += value
                task.out[(2 * at + 1) * n + j] += value * value


cdef read_nodes(Matrix X, tree, int32_t[::1] donors, Py_ssize_t min_split):
    """The tree's splits of at least `min_split` donors, in breadth-first order.

    No cell is divided more finely, and without the others the nodes stay in the cache.
    """
    cdef const Py_ssize_t[:] left = tree.left, right = tree.right, columns = tree.column
    cdef const double[:] thresholds = tree.threshold
    cdef const uint8_t[:] missing_left = tree.missing_left
    found = np.zeros(len(left), dtype=NODE)
    cdef Node[::1] nodes = found
    # For each node that is kept: its place in the tree, and its range of the donors.
    cdef Py_ssize_t[:, ::1] queue = np.zeros((len(left), 3), dtype=np.intp)
    cdef Py_ssize_t at = 0, end = 1, i, start, stop, middle
    cdef bint is_turned
    queue[0, 2] = donors.shape[0]
    while at < end:
        i, start, stop = queue[at, 0], queue[at, 1], queue[at, 2]
        nodes[at].cut.column = -1
        if left[i] != -1 and stop - start >= min_split:
            is_turned = missing_left[i]
            nodes[at].cut = cut_at(columns[i], round_down(thresholds[i]), is_turned)
            nodes[at].right = end
            middle = start + divide(
                X.values, nodes[at].cut, &donors[start], stop - start
            )
            queue[end, 0] = left[i] if is_turned else right[i]
            queue[end + 1, 0] = right[i] if is_turned else left[i]
            queue[end, 1], queue[end, 2] = middle, stop
            queue[end + 1, 1], queue[end + 1, 2] = start, middle
            end += 2
        at += 1
    return found[:end].copy()


@cython.final
cdef class Projector:
    """One tree, with its `donors` and the rows that it is `judged` on.

    `X` is (n_columns, n_rows). `tree` is a `records.Nodes` without categories, whose
    indices are known to be sound.
    `values` (n_donors, n_outputs) and `weights` are the donors'. A cell of fewer than
    `min_split` donors is left whole. Threads may share it.
    """

    cdef Matrix X
    cdef const uint8_t[::1] unordered
    cdef Node[::1] nodes
    cdef const int32_t[::1] donors, judged
    cdef const float[:, ::1] values
    cdef const float[::1] weights
    cdef Py_ssize_t min_split

    def __init__(
        self, Matrix X, unordered, tree, donors, judged, values, weights, min_split
    ):
        self.X, self.unordered, self.donors, self.judged = X, unordered, donors, judged
        self.values, self.weights, self.min_split = values, weights, min_split
        self.nodes = read_nodes(X, tree, np.array(donors), min_split)

    def add_predictions(
        self,
        const uint8_t[::1] known,
        const int32_t[::1] columns,
        const float[:, ::1] trend,
        const double[::1] penalties,
        int n_tree_cuts,
        uint64_t seed,
        float[:, :, :, ::1] out,
    ):
        """Add the judged rows' predictions, and their squares, to `out`.

        That has shape (n_rows, n_outputs, 2, n_penalties): a row fits a cache line.
        `known` is a mask of the `columns`. The cells average what the `trend` (n_rows,
        n_outputs) leaves. A penalty is the positive weight of the estimate above.
        """
        cdef Py_ssize_t n_outputs = out.shape[1], n_penalties = out.shape[3], i, k
        cdef int32_t row
        cdef int32_t[::1] donors = np.array(self.donors), judged = np.array(self.judged)
        cdef float[:, ::1] terms = np.empty((out.shape[0], 1 + n_outputs), np.float32)
        cdef double[::1] estimates = np.zeros((MAX_DEPTH + 2) * n_outputs * n_penalties)
        cdef double[::1] sums = np.empty((MAX_DEPTH + 2) * (1 + n_outputs))
        cdef Task task = Task(
            X=self.X.values,
            nodes=&self.nodes[0],
            unordered=&self.unordered[0],
            known=&known[0],
            columns=NULL,
            n_columns=columns.shape[0],
            n_outputs=n_outputs,
            terms=&terms[0, 0],
            trend=&trend[0, 0],
            penalties=&penalties[0],
            n_penalties=n_penalties,
            out=&out[0, 0, 0, 0],
            n_tree_cuts=n_tree_cuts,
            min_split=self.min_split,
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
            add_up(&task, cell, &sums[0])
            descend(&task, cell, &sums[0], &estimates[0], 0)


def squared_errors(
    const float[:, :, :, ::1] sums, const Py_ssize_t[::1] counts, const double[:, :] y
):
    """Return each row's squared error (n_rows, n_penalties), summed over the outputs.

    `sums` are what `add_predictions` left of `counts` trees for each row. The error of
    their mean holds their variance over their number. That is taken out, which
    leaves an unbiased estimate of the error of endlessly many trees.
    """
    found = np.zeros((sums.shape[0], sums.shape[3]))
    cdef double[:, ::1] errors = found
    cdef Py_ssize_t i, j, k
    cdef double mean, per_tree, per_pair
    with nogil:
        for i in range(sums.shape[0]):
            per_tree = 1.0 / max(counts[i], 1)
            per_pair = per_tree / max(counts[i] - 1, 1)
            for k in range(sums.shape[1]):
                for j in range(sums.shape[3]):
                    mean = sums[i, k, 0, j] * per_tree
                    errors[i, j] += (mean - y[i, k]) * (mean - y[i, k])
                    errors[i, j] -= per_pair * (
                        sums[i, k, 1, j] - sums[i, k, 0, j] * mean
                    )
    return found
