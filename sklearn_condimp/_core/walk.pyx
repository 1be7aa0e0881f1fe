"""Walk rows down a tree once, then again only from where an exchange turns them.

The inner loops hold no branch that depends on the data: which way a row goes is a
coin toss to the processor, and a wrong guess costs more than the step.
"""

import numpy as np

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t, uint8_t, uint32_t

from .matrix cimport Matrix, Values, value_at
from .splits cimport round_down

cdef enum:
    # Rows that descend together: enough to hide memory latency, within the cache.
    BATCH = 128

cdef enum:
    BY_THRESHOLD, BY_SET, BY_HASH  # as in `records`


NODE = np.dtype([("threshold", "f4"), ("column", "i4"), ("children", "i4", 2)])
VISIT = np.dtype("i4, i4, i4, i4, i4, i4")


cdef inline uint32_t mix(uint32_t x) noexcept nogil:
    """The "lowbias32" hash, by which scikit-learn's random splits divide categories."""
    x = (x ^ (x >> 16)) * 0x7FEB352DU
    x = (x ^ (x >> 15)) * 0x846CA68BU
    return x ^ (x >> 16)


cdef bint pack_nodes(
    Node[::1] nodes,
    const Py_ssize_t[:] left,
    const Py_ssize_t[:] right,
    const Py_ssize_t[:] columns,
    const double[:] thresholds,
    const uint8_t[:] missing_left,
    Py_ssize_t n_columns,
) noexcept nogil:
    """Copy the tree into 16-byte nodes. False if its indices are out of range."""
    cdef Py_ssize_t i, n_nodes = nodes.shape[0], first, second
    cdef bint is_split, broken = False
    # Children come after their parent, so going backwards finds them packed.
    for i in range(n_nodes - 1, -1, -1):
        is_split = left[i] != -1
        broken = is_split & (
            (left[i] <= i) | (left[i] >= n_nodes)
            | (right[i] <= i) | (right[i] >= n_nodes)
            | (columns[i] < 0) | (columns[i] >= n_columns)
        )
        if broken:
            return False
        nodes[i].threshold = round_down(thresholds[i])
        nodes[i].column = (2 * columns[i] + (missing_left[i] == 0)) | (is_split - 1)
        first = i + is_split * (left[i] - i)
        second = i + is_split * (right[i] - i)
        nodes[i].children[0] = first ^ -(nodes[first].column < 0)
        nodes[i].children[1] = second ^ -(nodes[second].column < 0)
    return True


@cython.final
cdef class Walk:
    """The paths of `rows` of X through one tree.

    `tree` is a `records.Nodes`, and `feature_of` maps each column of X to the feature
    that it moves with. With `records.Shifts`, some columns receive new values.
    """

    def __init__(
        self,
        Matrix X,
        tree,
        const int32_t[::1] feature_of,
        Py_ssize_t n_features,
        rows,
        shifts=None,
    ):
        cdef const Py_ssize_t[:] left = tree.left, right = tree.right
        cdef const Py_ssize_t[:] columns = tree.column
        cdef const double[:] thresholds = tree.threshold
        cdef const uint8_t[:] missing_left = tree.missing_left
        cdef Py_ssize_t n_nodes = left.shape[0], n_rows = len(rows)
        cdef int32_t[::1] last_visit = np.empty(n_features, dtype=np.int32)
        cdef int32_t[:, ::1] stack = np.empty((n_nodes + 2, 3), dtype=np.int32)
        cdef bint intact, has_categories = tree.categories is not None
        cdef Py_ssize_t i
        if has_categories:
            self.kinds, self.words = tree.categories
        self.X = X
        self.feature_of = feature_of
        self.has_shifts = shifts is not None
        if self.has_shifts:
            self.fitted, self.fitted_of = shifts
        self.nodes = np.empty(n_nodes, dtype=NODE)
        self.visits = np.empty(n_nodes, dtype=VISIT)
        self.first_visit = np.full(n_features, -1, dtype=np.int32)
        self.rows = np.array(rows, dtype=np.int32)
        self.leaves = np.zeros(n_rows, dtype=np.int32)
        self.on_path = np.ones(n_rows, dtype=np.uint8)
        self.donated = np.empty(n_rows, dtype=np.float32)
        self.moved = np.empty(n_rows + 1, dtype=np.int32)
        self.moved_leaves = np.empty(n_rows + 1, dtype=np.int32)
        with nogil:
            intact = pack_nodes(
                self.nodes, left, right, columns, thresholds, missing_left,
                X.values.n_columns,
            )
            for i in range(n_nodes if has_categories else 0):
                if self.kinds[i] > BY_THRESHOLD:
                    self.nodes[i].threshold = NAN
            if intact and n_rows and left[0] != -1:
                self.route(last_visit, stack)
        if not intact:
            raise ValueError(
                "A tree's node arrays point outside the tree or the data, so they "
                "were changed after the fit. Fit the model again."
            )

    @property
    def routes(self):
        """The rows, in another order, and the leaf of each."""
        return np.asarray(self.rows), np.asarray(self.leaves)

    cdef inline bint goes_right(self, float x, Node node, int32_t index) noexcept nogil:
        cdef uint32_t code
        if node.threshold == node.threshold:
            return (x > node.threshold) | ((x != x) & node.column)
        if x != x:
            return node.column & 1
        code = <uint32_t><int32_t>x
        if self.kinds[index] == BY_HASH:
            return ~mix(code ^ self.words[index, 0]) & 1
        if code >> 5 >= self.words.shape[1]:
            return True
        return ~(self.words[index, code >> 5] >> (code & 31)) & 1

    cdef void route(
        self, int32_t[::1] last_visit, int32_t[:, ::1] stack
    ) noexcept nogil:
        """Partition the rows down the tree, and list each feature's visits."""
        cdef Values X = self.X.values
        cdef int32_t[::1] rows = self.rows, spare = self.moved
        cdef Py_ssize_t depth = 1, i, start, middle, end, n_right
        cdef int32_t index, row, feature, n_visits = 0
        cdef bint right
        cdef Node node
        stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, rows.shape[0]
        while depth:
            depth -= 1
            index, start, end = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            if index < 0:
                for i in range(start, end):
                    self.leaves[i] = ~index
                continue
            node = self.nodes[index]
            middle, n_right = start, 0
            for i in range(start, end):
                row = rows[i]
                right = self.goes_right(value_at(X, row, node.column >> 1), node, index)
                rows[middle] = row
                spare[n_right] = row
                middle += 1 - right
                n_right += right
            for i in range(n_right):
                rows[middle + i] = spare[i]

            self.visits[n_visits] = Visit(
                index, start, middle, end, -1, node.column >> 1
            )
            feature = self.feature_of[node.column >> 1]
            if self.first_visit[feature] < 0:
                self.first_visit[feature] = n_visits
            else:
                self.visits[last_visit[feature]].next_of_feature = n_visits
            last_visit[feature] = n_visits
            n_visits += 1

            stack[depth, 0] = node.children[1]
            stack[depth, 1], stack[depth, 2] = middle, end
            depth += middle < end
            stack[depth, 0] = node.children[0]
            stack[depth, 1], stack[depth, 2] = start, middle
            depth += start < middle

    cdef inline double shift(
        self, int32_t row, int32_t donor, int32_t column
    ) noexcept nogil:
        cdef int32_t k = self.fitted_of[column]
        return 0 if k < 0 else self.fitted[k, row] - self.fitted[k, donor]

    cdef Py_ssize_t reroute(
        self, int32_t feature, const int32_t[::1] donors
    ) noexcept nogil:
        """Count the rows that change leaf when `feature` comes from their donors."""
        cdef Values X = self.X.values
        cdef int32_t[::1] rows = self.rows
        cdef int32_t[::1] moved = self.moved, nodes = self.moved_leaves
        cdef float[::1] donated = self.donated
        cdef uint8_t[::1] on_path = self.on_path
        cdef int32_t index = self.first_visit[feature]
        cdef Py_ssize_t i, n_moved = 0
        cdef Visit visit, fetched = Visit(-1, 0, 0, 0, 0, -1)
        cdef bint right, turns
        cdef Node node
        # Visits are listed from the root down, so a row's first turn is met first.
        while index >= 0:
            visit = self.visits[index]
            node = self.nodes[visit.node]
            if visit.start >= fetched.end or visit.column != fetched.column:
                fetched = visit
                for i in range(visit.start, visit.end):
                    donated[i] = value_at(X, donors[rows[i]], visit.column)
                if self.has_shifts:
                    for i in range(visit.start, visit.end):
                        donated[i] += self.shift(rows[i], donors[rows[i]], visit.column)
            for i in range(visit.start, visit.end):
                right = self.goes_right(donated[i], node, visit.node)
                turns = (right ^ (i >= visit.middle)) & on_path[i]
                on_path[i] ^= turns
                moved[n_moved] = i
                nodes[n_moved] = node.children[right]
                n_moved += turns
            index = visit.next_of_feature
        for i in range(n_moved):
            on_path[moved[i]] = 1
        for i in range((n_moved + BATCH - 1) // BATCH):
            self.descend(feature, donors, i * BATCH, min((i + 1) * BATCH, n_moved))
        return n_moved

    cdef void descend(
        self,
        int32_t feature,
        const int32_t[::1] donors,
        Py_ssize_t start,
        Py_ssize_t end,
    ) noexcept nogil:
        """Take a batch of turned rows to their leaves, one level at a time."""
        cdef Values X = self.X.values
        cdef Node[::1] nodes = self.nodes
        cdef int32_t[::1] leaves = self.moved_leaves[start:end]
        cdef const int32_t[::1] feature_of = self.feature_of
        cdef int32_t sources[BATCH][2]  # the row itself, then its donor
        cdef int32_t walking[BATCH + 1]
        cdef float values[BATCH]
        cdef Py_ssize_t i, n_walking = 0, n_left
        cdef int32_t walker, column
        cdef const Node* node
        for i in range(end - start):
            sources[i][0] = self.rows[self.moved[start + i]]
            sources[i][1] = donors[sources[i][0]]
            walking[n_walking] = i
            n_walking += leaves[i] >= 0
        while n_walking:
            # A short loop of its own lets many cache misses overlap.
            for i in range(n_walking):
                walker = walking[i]
                column = nodes[leaves[walker]].column >> 1
                values[i] = value_at(
                    X, sources[walker][feature_of[column] == feature], column
                )
            if self.has_shifts:
                for i in range(n_walking):
                    walker = walking[i]
                    column = nodes[leaves[walker]].column >> 1
                    if feature_of[column] == feature:
                        values[i] += self.shift(
                            sources[walker][0], sources[walker][1], column
                        )
            n_left = 0
            for i in range(n_walking):
                walker = walking[i]
                node = &nodes[leaves[walker]]
                leaves[walker] = node.children[
                    self.goes_right(values[i], node[0], leaves[walker])
                ]
                walking[n_left] = walker
                n_left += leaves[walker] >= 0
            n_walking = n_left
        for i in range(end - start):
            leaves[i] = ~leaves[i]
