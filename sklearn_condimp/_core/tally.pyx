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
                losses[i] = self.of(&predictions[i, 0], rows[i])
        return np.asarray(losses)

    cdef inline double of(self, const double* predicted, Py_ssize_t row) noexcept nogil:
        cdef const double* target = &self.targets[row, 0]
        cdef Py_ssize_t width = self.targets.shape[1], k, first = 0, best
        cdef double loss = 0, error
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
    cdef const double[::1] weights
    cdef Py_ssize_t n_repeats
    # Of the current tree.
    cdef const double[:, ::1] values
    cdef int32_t[::1] leaf_of
    cdef double[::1] loss_of
    cdef double scale

    def __init__(self, RowLoss loss, sums, weights, n_repeats):
        self.loss, self.predictions = loss, sums.predictions
        self.changes, self.squares = sums.changes, sums.squares
        self.weights, self.n_repeats = weights, n_repeats
        self.leaf_of = np.empty(len(weights), dtype=np.int32)
        self.loss_of = np.empty(len(weights))

    def start_tree(
        self,
        values,
        const int32_t[::1] rows,
        const int32_t[::1] leaves,
        double scale,
    ):
        """Note where the rows land unchanged. `scale` multiplies their weights."""
        cdef Py_ssize_t i, k
        self.values, self.scale = values, scale
        with nogil:
            for i in range(rows.shape[0]):
                self.leaf_of[rows[i]] = leaves[i]
                self.loss_of[rows[i]] = self.loss.of(
                    &self.values[leaves[i], 0], rows[i]
                )
                for k in range(self.values.shape[1]):
                    self.predictions[rows[i], k] += self.values[leaves[i], k]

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
                        slot, walk.moved_rows, walk.moved_leaves, n_moved,
                        donors.table[line],
                    )
        return np.asarray(totals)

    def add_leaves(
        self,
        int32_t slot,
        const int32_t[::1] rows,
        const int32_t[::1] leaves,
        const int32_t[::1] donors,
    ):
        """Add one exchange whose leaves were found by other means."""
        cdef double total
        with nogil:
            total = self.add(slot, rows, leaves, rows.shape[0], donors)
        return total

    cdef double add(
        self,
        int32_t slot,
        const int32_t[::1] rows,
        const int32_t[::1] leaves,
        Py_ssize_t size,
        const int32_t[::1] donors,
    ) noexcept nogil:
        cdef double[:, ::1] changes = self.changes[slot]
        cdef const double[:, ::1] values = self.values
        cdef double share = 1.0 / self.n_repeats, scale = self.scale * share
        cdef double total = 0, squares = 0, change
        cdef Py_ssize_t i, k
        cdef int32_t row, leaf, old_leaf
        for i in range(size):
            row, leaf = rows[i], leaves[i]
            old_leaf = self.leaf_of[row]
            change = scale * self.weights[row] * (
                self.loss.of(&values[leaf, 0], row) - self.loss_of[row]
            )
            total += change
            squares += change * change
            changes[row, 0] += change
            changes[donors[row], 0] += change
            for k in range(values.shape[1]):
                changes[row, 1 + k] += share * (values[leaf, k] - values[old_leaf, k])
        self.squares[slot] += squares
        return total
