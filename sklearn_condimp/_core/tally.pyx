"""Per-row losses, and their sums over trees and exchanges."""

import numpy as np

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, log
from libc.stdint cimport int32_t, uint64_t

from .exchange cimport Donors
from .random cimport substream
from .walk cimport Walk


cpdef enum Kind:
    SQUARED, ABSOLUTE, LOG, MISCLASSIFICATION


@cython.final
cdef class RowLoss:
    """A loss between predictions and `targets`, which are one-hot for classes.

    `scales` weighs the columns. Each output takes up `n_classes` of them.
    """

    cdef Kind kind
    cdef const double[:, ::1] targets
    cdef const double[::1] scales
    cdef Py_ssize_t n_classes

    def __init__(self, Kind kind, targets, scales, Py_ssize_t n_classes):
        self.kind, self.n_classes = kind, n_classes
        self.targets, self.scales = targets, scales

    def __call__(self, const double[:, ::1] predictions, const int32_t[::1] rows):
        cdef double[::1] losses = np.empty(rows.shape[0])
        cdef Py_ssize_t i
        with nogil:
            for i in range(rows.shape[0]):
                losses[i] = self.of(&predictions[i, 0], &self.targets[rows[i], 0])
        return np.asarray(losses)

    cdef inline double of(
        self, const double* predicted, const double* target
    ) noexcept nogil:
        cdef Py_ssize_t width = self.targets.shape[1], k, first = 0, best
        cdef double loss = 0, error
        if self.kind == SQUARED and width == 1:
            error = predicted[0] - target[0]
            return self.scales[0] * error * error
        if self.kind == SQUARED:
            for k in range(width):
                error = predicted[k] - target[k]
                loss += self.scales[k] * error * error
        elif self.kind == ABSOLUTE:
            for k in range(width):
                loss += self.scales[k] * fabs(predicted[k] - target[k])
        elif self.kind == LOG:
            for k in range(width):
                if target[k]:
                    loss -= log(min(max(predicted[k], DBL_EPSILON), 1 - DBL_EPSILON))
        else:
            while first < width:
                best = first
                for k in range(first + 1, first + self.n_classes):
                    if predicted[k] > predicted[best]:
                        best = k
                loss = max(loss, 1 - target[best])
                first += self.n_classes
        return loss


@cython.final
cdef class Tally:
    """Adds what exchanges do to the trees' predictions to an `_engine.sums.Sums`."""

    cdef RowLoss loss
    cdef double[:, :, ::1] changes
    cdef double[::1] squares
    cdef double[:, ::1] predictions
    cdef double[::1] n_judged, shares
    cdef const double[::1] weights
    cdef Py_ssize_t n_repeats
    # Of the current tree. A line of `before` is a row's weight, loss, target and
    # prediction, in the order of `rows`, which is the order that they are needed in.
    cdef const double[:, ::1] values
    cdef const int32_t[::1] rows
    cdef double[:, ::1] before
    cdef double[::1] lost

    def __init__(self, RowLoss loss, sums, weights, n_repeats):
        self.loss, self.predictions = loss, sums.predictions
        self.changes, self.squares = sums.changes, sums.squares
        self.weights, self.n_repeats = weights, n_repeats
        self.n_judged, self.shares = sums.n_judged, sums.shares

    def count_rows(
        self, const int32_t[::1] rows, const int32_t[::1] pool, double scale
    ):
        """Note that a tree is judged on `rows`, with donors from `pool`."""
        cdef Py_ssize_t i
        cdef double share, total = 0
        with nogil:
            for i in range(rows.shape[0]):
                share = scale * self.weights[rows[i]]
                self.n_judged[rows[i]] += 1
                self.shares[rows[i]] += share
                total += share
            share = total / pool.shape[0]
            for i in range(pool.shape[0]):
                self.shares[pool[i]] += share

    def start_tree(
        self,
        values,
        const int32_t[::1] rows,
        const int32_t[::1] leaves,
        double scale,
    ):
        """Note where the rows land unchanged. `scale` multiplies their weights."""
        cdef Py_ssize_t i, k, width = values.shape[1]
        cdef double[:, ::1] before = np.empty((rows.shape[0], 2 + 2 * width))
        self.values, self.rows, self.before = values, rows, before
        self.lost = np.empty(rows.shape[0])
        with nogil:
            for i in range(rows.shape[0]):
                before[i, 0] = scale * self.weights[rows[i]] / self.n_repeats
                for k in range(width):
                    before[i, 2 + k] = self.loss.targets[rows[i], k]
                    before[i, 2 + width + k] = self.values[leaves[i], k]
                    self.predictions[rows[i], k] += self.values[leaves[i], k]
            for i in range(rows.shape[0]):
                before[i, 1] = self.loss.of(&before[i, 2 + width], &before[i, 2])

    def add_walk(
        self, Walk walk, Donors donors, const int32_t[::1] features, uint64_t seed
    ):
        """Exchange each feature in turn, and return the changes in the tree's loss."""
        cdef double[::1] totals = np.zeros(features.shape[0])
        cdef Py_ssize_t repeat, line, n_moved
        cdef int32_t slot, feature
        with nogil:
            for slot in range(features.shape[0]):
                feature = features[slot]
                if walk.first_visit[feature] < 0:
                    continue
                for repeat in range(self.n_repeats):
                    line = donors.draw(
                        slot, substream(substream(seed, feature), repeat)
                    )
                    n_moved = walk.reroute(feature, donors.table[line])
                    totals[slot] += self.add(
                        slot, walk.moved, walk.moved_leaves, n_moved,
                        donors.table[line],
                    )
        return np.asarray(totals)

    def add_leaves(
        self, int32_t slot, const int32_t[::1] leaves, const int32_t[::1] donors
    ):
        """Add one exchange, given the new leaf of each of the tree's rows."""
        cdef const int32_t[::1] everyone = np.arange(leaves.shape[0], dtype=np.int32)
        cdef double total
        with nogil:
            total = self.add(slot, everyone, leaves, leaves.shape[0], donors)
        return total

    cdef double add(
        self,
        int32_t slot,
        const int32_t[::1] moved,
        const int32_t[::1] leaves,
        Py_ssize_t size,
        const int32_t[::1] donors,
    ) noexcept nogil:
        cdef double[:, ::1] changes = self.changes[slot], before = self.before
        cdef const double[:, ::1] values = self.values
        cdef const int32_t[::1] rows = self.rows
        cdef double[::1] lost = self.lost
        cdef double share = 1.0 / self.n_repeats, total = 0, squares = 0
        cdef Py_ssize_t i, k, width = values.shape[1]
        for i in range(size):
            lost[i] = before[moved[i], 0] * (
                self.loss.of(&values[leaves[i], 0], &before[moved[i], 2])
                - before[moved[i], 1]
            )
            total += lost[i]
            squares += lost[i] * lost[i]
        self.squares[slot] += squares
        # Short loops let the scattered writes' cache misses overlap.
        for i in range(size):
            changes[rows[moved[i]], 0] += lost[i]
            changes[donors[rows[moved[i]]], 0] += lost[i]
        for k in range(width):
            for i in range(size):
                changes[rows[moved[i]], 1 + k] += share * (
                    values[leaves[i], k] - before[moved[i], 2 + width + k]
                )
        return total
