"""Add up what exchanges do to the trees' predictions and losses."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint64_t

from .exchange cimport Donors
from .losses cimport LeafLoss
from .random cimport substream
from .walk cimport Walk

cdef enum:
    RECEIVED, DONATED, SHIFT  # the last axis of `Sums.changes`


@cython.final
cdef class Accumulator:
    """Adds to a `records.Sums`. `targets` is (n_rows, n_outputs), one-hot for classes.

    Each exchange counts for 1 / `n_repeats` of its tree. `segment_of` has each row's
    segment, if `sums` has any.
    """

    cdef LeafLoss loss
    cdef const double[:, ::1] targets
    cdef const double[::1] weights
    cdef double per_repeat
    cdef double[:, :, ::1] changes
    cdef double[::1] squares, n_judged, baseline
    cdef double[:, ::1] predictions, shares
    # Of the current tree, in the order of `rows`, which is the order they are read in.
    cdef const double[:, ::1] values
    cdef const int32_t[::1] rows, positions
    cdef double[:, ::1] row_targets, old_predictions
    cdef double[::1] row_weights, old_losses, losses
    cdef const int32_t[::1] segment_of
    cdef double[:, :, ::1] segment_changes
    cdef double[:, ::1] segment_squares, segment_shares, tree_totals
    cdef Py_ssize_t n_segments

    def __init__(
        self,
        LeafLoss loss,
        targets,
        weights,
        Py_ssize_t n_repeats,
        sums,
        segment_of=None,
    ):
        self.loss, self.targets, self.weights = loss, targets, weights
        self.per_repeat = 1.0 / n_repeats
        self.changes, self.squares = sums.changes, sums.squares
        self.predictions, self.n_judged = sums.predictions, sums.n_judged
        self.shares, self.baseline = sums.shares, sums.baseline
        self.positions = np.arange(len(targets), dtype=np.int32)
        self.n_segments = len(sums.segment_shares)
        if self.n_segments:
            self.segment_of, self.segment_changes = segment_of, sums.segment_changes
            self.segment_squares = sums.segment_squares
            self.segment_shares = sums.segment_shares
            self.tree_totals = np.zeros_like(sums.segment_squares)

    @property
    def segment_totals(self):
        """The changes in the current tree's loss: (n_slots, n_segments)."""
        return np.asarray(self.tree_totals)

    def start_tree(
        self,
        values,
        const int32_t[::1] rows,
        const int32_t[::1] leaves,
        double scale,
    ):
        """Note the leaves that `rows` reach unchanged. `scale` multiplies weights."""
        cdef Py_ssize_t i, k, size = rows.shape[0], width = values.shape[1]
        self.values, self.rows = values, rows
        self.row_targets, self.old_predictions = np.empty((2, size, width))
        self.row_weights, self.old_losses, self.losses = np.empty((3, size))
        if self.n_segments:
            self.tree_totals[:, :] = 0
        with nogil:
            for i in range(size):
                self.row_weights[i] = scale * self.weights[rows[i]]
                for k in range(width):
                    self.row_targets[i, k] = self.targets[rows[i], k]
                    self.old_predictions[i, k] = self.values[leaves[i], k]
            self.loss.evaluate(
                self.values, leaves, self.row_targets, self.positions, size,
                self.old_losses,
            )

    def count_tree(self, const int32_t[::1] pool):
        """Count the tree as a judge of its rows, with donors from `pool`."""
        cdef Py_ssize_t i, k
        cdef double total = 0
        with nogil:
            for i in range(self.rows.shape[0]):
                self.n_judged[self.rows[i]] += 1
                self.shares[self.rows[i], RECEIVED] += self.row_weights[i]
                self.baseline[self.rows[i]] += self.row_weights[i] * self.old_losses[i]
                total += self.row_weights[i]
                for k in range(self.predictions.shape[1]):
                    self.predictions[self.rows[i], k] += self.old_predictions[i, k]
            total /= pool.shape[0]
            for i in range(pool.shape[0]):
                self.shares[pool[i], DONATED] += total
        if self.n_segments:
            self.count_segments(pool)

    cdef count_segments(self, const int32_t[::1] pool):
        cdef double[::1] totals = np.zeros(self.n_segments)
        cdef Py_ssize_t i, row, segment
        with nogil:
            for i in range(self.rows.shape[0]):
                row = self.rows[i]
                self.segment_shares[self.segment_of[row], row] += self.row_weights[i]
                totals[self.segment_of[row]] += self.row_weights[i] / pool.shape[0]
            for segment in range(self.n_segments):
                for i in range(pool.shape[0]):
                    self.segment_shares[segment, pool[i]] += totals[segment]

    def add_walk(
        self,
        Walk walk,
        Donors donors,
        const int32_t[::1] features,
        uint64_t seed,
        repeats,
    ):
        """Exchange each feature in turn, and return the changes in the tree's loss."""
        cdef double[::1] totals = np.zeros(features.shape[0])
        cdef Py_ssize_t first = repeats.start, last = repeats.stop
        cdef Py_ssize_t repeat, drawn, n_moved
        cdef int32_t slot, feature
        with nogil:
            for slot in range(features.shape[0]):
                feature = features[slot]
                if walk.first_visit[feature] < 0:
                    continue
                for repeat in range(first, last):
                    drawn = donors.draw(
                        slot, substream(substream(seed, feature), repeat)
                    )
                    n_moved = walk.reroute(feature, donors.table[drawn])
                    self.add(
                        slot, walk.moved, walk.moved_leaves, n_moved,
                        donors.table[drawn], &totals[slot],
                    )
        return np.asarray(totals)

    def add_leaves(
        self, int32_t slot, const int32_t[::1] leaves, const int32_t[::1] donors
    ):
        """Add one exchange, given the new leaf of each of the tree's rows."""
        cdef double total = 0
        with nogil:
            self.add(slot, self.positions, leaves, leaves.shape[0], donors, &total)
        return total

    cdef int add(
        self,
        int32_t slot,
        const int32_t[::1] moved,
        const int32_t[::1] leaves,
        Py_ssize_t size,
        const int32_t[::1] donors,
        double* result,
    ) except -1 nogil:
        """The rows at the first `size` positions in `moved` now reach `leaves`."""
        cdef double[:, ::1] changes = self.changes[slot], before = self.old_predictions
        cdef const double[:, ::1] values = self.values
        cdef const int32_t[::1] rows = self.rows
        cdef double[::1] lost = self.losses, weights = self.row_weights
        cdef double[::1] old_losses = self.old_losses
        cdef double share = self.per_repeat, total = 0, squares = 0
        cdef Py_ssize_t i, k
        self.loss.evaluate(values, leaves, self.row_targets, moved, size, lost)
        for i in range(size):
            lost[i] = share * weights[moved[i]] * (lost[i] - old_losses[moved[i]])
            total += lost[i]
            squares += lost[i] * lost[i]
        self.squares[slot] += squares
        result[0] += total
        # Short loops let the scattered writes' cache misses overlap.
        for i in range(size):
            changes[rows[moved[i]], RECEIVED] += lost[i]
            changes[donors[rows[moved[i]]], DONATED] += lost[i]
        for k in range(values.shape[1]):
            for i in range(size):
                changes[rows[moved[i]], SHIFT + k] += share * (
                    values[leaves[i], k] - before[moved[i], k]
                )
        if self.n_segments:
            self.add_to_segments(slot, moved, size, donors)
        return 0

    cdef void add_to_segments(
        self,
        int32_t slot,
        const int32_t[::1] moved,
        Py_ssize_t size,
        const int32_t[::1] donors,
    ) noexcept nogil:
        """Book the changes that `add` has left in `losses`."""
        cdef double[:, ::1] changes = self.segment_changes[slot]
        cdef double* totals = &self.tree_totals[slot, 0]
        cdef double* squares = &self.segment_squares[slot, 0]
        cdef Py_ssize_t i, row, segment
        cdef double change
        for i in range(size):
            row, change = self.rows[moved[i]], self.losses[i]
            segment = self.segment_of[row]
            changes[segment, row] += change
            changes[segment, donors[row]] += change
            totals[segment] += change
            squares[segment] += change * change
