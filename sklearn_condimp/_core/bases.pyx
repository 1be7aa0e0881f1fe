"""Loops that make the regression's nonlinear bases: small trees, cells and centres."""

import numpy as np

cimport cython
from libc.math cimport copysignf
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memcpy, memset

cdef enum:
    # A tree has a depth of 3. Node k has the children 2k and 2k + 1, from the root 1.
    N_LEAVES = 8
    MAX_COLUMNS = 32  # sizes the arrays on the stack
    N_ABREAST = 4  # pairs of columns, so that no addition waits for the last row's
    N_NEAREST = 10  # Gaussians that reach a row. More hardly lower the error.
    N_TOGETHER = 64  # rows, whose distances then stay in the fastest cache
    NO_CUT = 255  # no bin is above it, so all rows go left


cdef struct Bin:
    float total
    float count


cdef struct Moments:
    float residual
    float fitted
    float count
    float padding


cdef struct Node:
    double total
    double count
    float gain
    int column
    int cut


def boost(
    const uint8_t[:, ::1] bins,
    float[:, ::1] residuals,
    int n_trees,
    float rate,
    int min_rows,
):
    """Grow trees on `bins` (n, n_columns) by least squares boosting.

    The trees take the rows of `residuals` (n_targets, n) in turn, and reduce them. It
    returns each node's column, cut and gain, as arrays (n_trees, 8). The gain is the
    sum of squares that the cut explains, and is 0 where there is no cut.
    """
    if bins.shape[1] > MAX_COLUMNS:
        raise ValueError(f"At most {MAX_COLUMNS} columns, got {bins.shape[1]}.")
    cdef Grower grower = Grower(bins, min_rows)
    cdef int32_t[:, ::1] columns = np.zeros((n_trees, N_LEAVES), dtype=np.int32)
    cdef int32_t[:, ::1] cuts = np.zeros((n_trees, N_LEAVES), dtype=np.int32)
    cdef double[:, ::1] gains = np.zeros((n_trees, N_LEAVES))
    cdef Py_ssize_t tree, k
    with nogil:
        for tree in range(n_trees):
            grower.grow(&residuals[tree % residuals.shape[0], 0], rate)
            for k in range(1, N_LEAVES):
                columns[tree, k] = grower.nodes[k].column
                cuts[tree, k] = grower.nodes[k].cut
                gains[tree, k] = grower.nodes[k].gain
    return np.asarray(columns), np.asarray(cuts), np.asarray(gains)


@cython.final
cdef class Grower:
    """Grows one tree at a time, level by level, from histograms of the residuals."""

    cdef const uint8_t[:, ::1] bins
    cdef int min_rows
    cdef Py_ssize_t n_bins, width  # `width` is the columns, padded to whole vectors
    cdef Node nodes[2 * N_LEAVES]
    cdef float[:, ::1] histograms  # per node: (n_bins, width) of `Bin`
    cdef float[::1] by_cut  # (n_bins, width): the gains in one node
    cdef int32_t[::1] rows
    cdef uint8_t[::1] node_of

    def __init__(self, bins, int min_rows):
        self.bins, self.min_rows = bins, min_rows
        self.n_bins, self.width = int(np.max(bins)) + 1, (bins.shape[1] + 3) // 4 * 4
        self.by_cut = np.empty(self.n_bins * self.width, dtype=np.float32)
        self.histograms = np.empty((N_LEAVES, 2 * len(self.by_cut)), dtype=np.float32)
        self.rows = np.empty(len(bins) + 1, dtype=np.int32)
        self.node_of = np.empty(len(bins), dtype=np.uint8)

    cdef void grow(self, float* residuals, float rate) noexcept nogil:
        cdef const uint8_t[:, ::1] bins = self.bins
        cdef uint8_t* node_of = &self.node_of[0]
        cdef float steps[2 * N_LEAVES]
        cdef Py_ssize_t i, k, first = 1
        cdef Node* node
        memset(node_of, 1, bins.shape[0])
        while first < N_LEAVES:
            self.count(first, residuals)
            if first == 1:
                self.nodes[1] = self.add_up(1, 0, 0, NO_CUT)
            for k in range(first, 2 * first):
                node = &self.nodes[k]
                self.search(node, self.histogram(k))
                self.nodes[2 * k] = self.add_up(k, node.column, 0, node.cut)
                self.nodes[2 * k + 1] = self.add_up(
                    k, node.column, node.cut + 1, NO_CUT
                )
            for i in range(bins.shape[0]):
                node = &self.nodes[node_of[i]]
                node_of[i] = 2 * node_of[i] + (bins[i, node.column] > node.cut)
            first *= 2
        for k in range(N_LEAVES, 2 * N_LEAVES):
            steps[k] = rate * self.nodes[k].total / max(self.nodes[k].count, 1)
        for i in range(bins.shape[0]):
            residuals[i] -= steps[node_of[i]]

    cdef Node add_up(self, Py_ssize_t k, int column, int low, int high) noexcept nogil:
        """Make a node of node k's rows in these bins."""
        cdef Node node = Node(0, 0, 0, 0, NO_CUT)
        cdef const Bin* histogram = self.histogram(k)
        cdef Py_ssize_t i
        for i in range(low, min(high + 1, self.n_bins)):
            node.total += histogram[i * self.width + column].total
            node.count += histogram[i * self.width + column].count
        return node

    cdef inline Bin* histogram(self, Py_ssize_t k) noexcept nogil:
        return <Bin*>&self.histograms[k, 0]

    cdef void count(self, Py_ssize_t first, const float* residuals) noexcept nogil:
        """Fill a level's histograms. The larger sibling has the rest of its parent."""
        cdef const uint8_t[:, ::1] bins = self.bins
        cdef const uint8_t* node_of = &self.node_of[0]
        cdef int32_t* rows = &self.rows[0]
        cdef Py_ssize_t size = self.n_bins * self.width, width = self.width
        cdef Py_ssize_t i, j, k, n_rows = 0
        cdef bint is_counted[N_LEAVES]
        cdef Bin* own
        cdef Bin* cell
        cdef const uint8_t* of_row
        cdef const Bin* parent
        cdef const Bin* sibling
        cdef Bin one
        for k in range(first, 2 * first):
            is_counted[k] = k == 1 or (
                self.nodes[k].count < self.nodes[k ^ 1].count + k % 2
            )
            if is_counted[k]:
                memset(self.histogram(k), 0, size * sizeof(Bin))
        for i in range(bins.shape[0]):
            rows[n_rows] = i
            n_rows += is_counted[node_of[i]]
        for i in range(n_rows):
            own, of_row = self.histogram(node_of[rows[i]]), &bins[rows[i], 0]
            one = Bin(residuals[rows[i]], 1)
            for j in range(bins.shape[1]):
                cell = &own[of_row[j] * width + j]
                cell[0] = Bin(cell.total + one.total, cell.count + one.count)
        for k in range(first, 2 * first):
            if not is_counted[k]:
                own = self.histogram(k)
                sibling, parent = self.histogram(k ^ 1), self.histogram(k // 2)
                for i in range(size):
                    own[i].total = parent[i].total - sibling[i].total
                    own[i].count = parent[i].count - sibling[i].count

    cdef void search(self, Node* node, const Bin* histogram) noexcept nogil:
        """Find the node's best cut. All columns advance together, which vectorizes."""
        cdef float gaps[MAX_COLUMNS]
        cdef float counts[MAX_COLUMNS]
        cdef float best[MAX_COLUMNS]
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
        # The margins keep rounding from making a cut, or choosing between equal ones.
        for j in range(width):
            for i in range(self.n_bins if best[j] > node.gain * 1.0001 + 1e-6 else 0):
                if gains[i * width + j] > node.gain * 1.0001 + 1e-6:
                    node.gain, node.column, node.cut = gains[i * width + j], j, i


def find_leaves(
    const uint8_t[::1, :] bins,
    const int32_t[:, ::1] columns,
    const int32_t[:, ::1] cuts,
):
    """Return each row's leaf in each of `boost`'s trees (n, n_trees), and their count.

    The leaves are numbered through all trees. A node without a cut makes just one.
    """
    cdef Py_ssize_t n = bins.shape[0], tree, k, i, n_leaves = 0
    found = np.empty((n, columns.shape[0]), dtype=np.uint16)
    cdef uint16_t[:, ::1] leaves = found
    cdef uint16_t numbers[2 * N_LEAVES]
    cdef bint exists[2 * N_LEAVES]
    cdef const uint8_t* values[N_LEAVES]
    cdef const int32_t* cut
    with nogil:
        for tree in range(columns.shape[0]):
            cut, exists[1] = &cuts[tree, 0], True
            for k in range(1, N_LEAVES):
                values[k] = &bins[0, columns[tree, k]]
                exists[2 * k] = exists[k]
                exists[2 * k + 1] = exists[k] and cut[k] < NO_CUT
            for k in range(N_LEAVES, 2 * N_LEAVES):
                numbers[k] = n_leaves
                n_leaves += exists[k]
            for i in range(n):
                k = 2 + (values[1][i] > cut[1])
                k = 2 * k + (values[k][i] > cut[k])
                leaves[i, tree] = numbers[2 * k + (values[k][i] > cut[k])]
    return found, n_leaves


def explained_by_cells(const uint8_t[::1, :] fine, int side, const double[:, :] fit):
    """Add a mean per cell to a linear fit, for each column and each two columns.

    `fine` (n, p) holds the columns' cells, as codes under `side` squared. In a pair
    each column has `side` cells. `fit` (n, 2) holds the fit's residuals and its
    prediction, standardized and uncorrelated. The prediction's slope is fitted anew,
    since it may have stood in for the cells. It returns the residuals' squares that are
    explained, and the numbers of cells with rows, as the lower triangles of two arrays
    (p, p).
    """
    cdef Py_ssize_t n = fine.shape[0], p = fine.shape[1], j, k, i, at
    cdef const uint8_t[::1, :] coarse = np.asfortranarray(np.asarray(fine) // side)
    cdef double[:, ::1] squares = np.zeros((p, p)), sizes = np.zeros((p, p))
    # Four floats a row, which are added to a cell's in one instruction.
    cdef Moments[::1] rows = np.column_stack([fit, np.ones((n, 2))]).astype(
        np.float32, order="C"
    ).view("f4, f4, f4, f4").ravel()
    cdef Moments sums[N_ABREAST][256]
    cdef Moments one
    cdef Moments* cell
    cdef uint8_t[:, ::1] codes = np.zeros((N_ABREAST, n), dtype=np.uint8)
    cdef uint8_t* code
    cdef const uint8_t* first
    cdef const uint8_t* second
    cdef uint8_t step
    if side * side > 256:
        raise ValueError(f"At most 16 cells a side, got {side}.")
    with nogil:
        for j in range(p):
            for k in range(j + 1):
                first, step = &coarse[0, j], side * (k < j)
                code = &codes[k % N_ABREAST, 0]
                second = &coarse[0, k] if k < j else &fine[0, k]
                for i in range(n):
                    code[i] = first[i] * step + second[i]
                if k < j and (k + 1) % N_ABREAST:
                    continue
                memset(sums, 0, sizeof(sums))
                code = &codes[0, 0]
                for i in range(n):
                    one = rows[i]
                    for at in range(N_ABREAST):
                        cell = &sums[at][code[at * n + i]]
                        cell[0] = Moments(
                            cell.residual + one.residual,
                            cell.fitted + one.fitted,
                            cell.count + one.count,
                            cell.padding + one.padding,
                        )
                for i in range(k - k % N_ABREAST, k + 1):
                    squares[j, i] = explained(
                        sums[i % N_ABREAST], side * side, n, &sizes[j, i]
                    )
    return np.asarray(squares), np.asarray(sizes)


cdef double explained(
    const Moments* cells, int n_cells, double n_rows, double* n_filled
) noexcept nogil:
    """Return the squares that the cells explain, and count those that have rows."""
    cdef double share, squares = 0, product = 0, within = n_rows, filled = 0
    cdef Py_ssize_t i
    for i in range(n_cells):
        if cells[i].count:
            share = 1.0 / cells[i].count
            squares += share * cells[i].residual * cells[i].residual
            product += share * cells[i].residual * cells[i].fitted
            within -= share * cells[i].fitted * cells[i].fitted
            filled += 1
    n_filled[0] = filled
    return squares + product * product / (max(within, 0) + 1e-4 * n_rows)


def choose_centres(
    const double[::1, :] points, const double[::1] luck, Py_ssize_t size
):
    """Spread up to `size` centres over `points` (n, d), by one round of k-means++.

    Each starts at the row whose squared distance from the earlier ones, times its
    `luck`, is largest, and moves to the mean of its nearest rows. It returns the
    centres (k, d), and the squared distance at which each started.
    """
    cdef Py_ssize_t n = points.shape[0], d = points.shape[1], i, j, at = 0, k = 0
    cdef double[:, ::1] centres = np.zeros((size, d))
    cdef double[::1] gaps = np.zeros(size), counts = np.zeros(size)
    cdef double[::1] nearest = np.full(n, np.inf), distances = np.empty(n)
    cdef int32_t[::1] owner = np.zeros(n, dtype=np.int32)
    cdef double best = 1, centre
    cdef double* sums = &distances[0]
    cdef const double* values
    with nogil:
        while k < size and best > 0:
            gaps[k] = nearest[at]
            memset(sums, 0, n * sizeof(double))
            for j in range(d):
                values, centre = &points[0, j], points[at, j]
                for i in range(n):
                    sums[i] += (values[i] - centre) * (values[i] - centre)
            best = 0
            for i in range(n):
                # The margin keeps rounding from choosing between equal distances.
                if sums[i] < nearest[i] * (1 - 1e-9):
                    nearest[i], owner[i] = sums[i], k
                if nearest[i] * luck[i] > best:
                    best, at = nearest[i] * luck[i], i
            k += 1
        for i in range(n):
            counts[owner[i]] += 1
            for j in range(d):
                centres[owner[i], j] += points[i, j]
    means = np.asarray(centres[:k]) / np.asarray(counts[:k])[:, None]
    return means, np.asarray(gaps[:k])


def nearest_gaussians(const float[::1, :] points, const float[:, ::1] centres):
    """Return each row's nearest centres, and their Gaussians, as arrays (n, k).

    Each is exp(-distance²) less that of the next centre, so that it fades out
    continuously. A row's add up to 1, or to less if all of them have nearly faded.
    """
    cdef Py_ssize_t n = points.shape[0], n_centres = centres.shape[0], i, k, n_found
    shape = n, min(n_centres, N_NEAREST)
    found = np.zeros(shape, dtype=np.uint16), np.zeros(shape, dtype=np.float32)
    cdef uint16_t[:, ::1] codes = found[0]
    cdef float[:, ::1] values = found[1]
    cdef float[:, ::1] squares = np.empty((n_centres, N_TOGETHER), dtype=np.float32)
    cdef float[:, ::1] least = np.empty((N_NEAREST + 1, N_TOGETHER), dtype=np.float32)
    cdef uint16_t near[N_NEAREST + 1]
    cdef Py_ssize_t row
    cdef float floor, total
    with nogil:
        for row in range(n):
            i, n_found, total = row % N_TOGETHER, 0, 1e-3  # in case all are tied
            if not i:
                measure(points[row : row + N_TOGETHER], centres, squares, &least[0, 0])
            for k in range(n_centres):
                near[n_found] = k
                n_found += squares[k, i] < least[N_NEAREST, i]
            floor = decay(least[N_NEAREST, i] - least[0, i])
            for k in range(n_found):
                codes[row, k] = near[k]
                values[row, k] = decay(squares[near[k], i] - least[0, i]) - floor
                total += values[row, k]
            for k in range(values.shape[1]):
                values[row, k] /= total
    return found


cdef void measure(
    const float[::1, :] points,
    const float[:, ::1] centres,
    float[:, ::1] squares,
    float* least,
) noexcept nogil:
    """Take some rows' squared distances, and sort the least without a branch."""
    cdef float own[N_TOGETHER]
    cdef float centre
    cdef float* rank
    cdef Py_ssize_t i, j, k
    for i in range((N_NEAREST + 1) * N_TOGETHER):
        least[i] = 1e30
    for k in range(centres.shape[0]):
        memset(own, 0, sizeof(own))
        for j in range(centres.shape[1]):
            centre = centres[k, j]
            for i in range(points.shape[0]):
                own[i] += (points[i, j] - centre) * (points[i, j] - centre)
        memcpy(&squares[k, 0], own, sizeof(own))
        for j in range(N_NEAREST, 0, -1):
            rank = least + j * N_TOGETHER
            for i in range(N_TOGETHER):
                rank[i] = min(rank[i], max(rank[i - N_TOGETHER], own[i]))
        for i in range(N_TOGETHER):
            least[i] = min(least[i], own[i])


cdef inline float decay(float x) noexcept nogil:
    """Return (1 - x / 32)³², which is close to exp(-x) and alike on every system."""
    x = 1 - min(x, <float>28) / 32  # beyond, the powers would be denormal and slow
    for _ in range(5):
        x *= x
    return x
