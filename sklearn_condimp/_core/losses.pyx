"""The loss of rows that land in given leaves: any function, or a compiled shortcut."""

import numpy as np

from libc.stdint cimport int32_t


cdef class LeafLoss:
    cdef int evaluate(
        self,
        const double[:, ::1] values,
        const int32_t[::1] leaves,
        const double[:, ::1] targets,
        const int32_t[::1] positions,
        Py_ssize_t size,
        double[::1] losses,
    ) except -1 nogil:
        """For i < size, the loss of values[leaves[i]] for targets[positions[i]]."""
        with gil:
            raise NotImplementedError


cdef class FunctionLoss(LeafLoss):
    """Calls `function(targets, predictions)`, once for all rows of an exchange."""

    cdef object function

    def __init__(self, function):
        self.function = function

    cdef int evaluate(
        self,
        const double[:, ::1] values,
        const int32_t[::1] leaves,
        const double[:, ::1] targets,
        const int32_t[::1] positions,
        Py_ssize_t size,
        double[::1] losses,
    ) except -1 nogil:
        if size:
            with gil:
                np.asarray(losses)[:size] = self.function(
                    np.take(targets, np.asarray(positions)[:size], axis=0),
                    np.take(values, np.asarray(leaves)[:size], axis=0),
                )
        return 0


cdef class SquaredLoss(LeafLoss):
    """The sum of the outputs' squared errors, each times its entry of `scales`."""

    cdef const double[::1] scales

    def __init__(self, scales):
        self.scales = scales

    cdef int evaluate(
        self,
        const double[:, ::1] values,
        const int32_t[::1] leaves,
        const double[:, ::1] targets,
        const int32_t[::1] positions,
        Py_ssize_t size,
        double[::1] losses,
    ) except -1 nogil:
        cdef Py_ssize_t i, k
        cdef double error, scale = self.scales[0]
        for i in range(size):
            error = values[leaves[i], 0] - targets[positions[i], 0]
            losses[i] = scale * error * error
        for k in range(1, values.shape[1]):
            scale = self.scales[k]
            for i in range(size):
                error = values[leaves[i], k] - targets[positions[i], k]
                losses[i] += scale * error * error
        return 0


cdef class MisclassificationLoss(LeafLoss):
    """1 if any output's likeliest class is wrong. Each has `n_classes` columns."""

    cdef Py_ssize_t n_classes

    def __init__(self, Py_ssize_t n_classes):
        self.n_classes = n_classes

    cdef int evaluate(
        self,
        const double[:, ::1] values,
        const int32_t[::1] leaves,
        const double[:, ::1] targets,
        const int32_t[::1] positions,
        Py_ssize_t size,
        double[::1] losses,
    ) except -1 nogil:
        cdef Py_ssize_t i, k, first, best
        for i in range(size):
            losses[i], first = 0, 0
            while first < values.shape[1]:
                best = first
                for k in range(first + 1, first + self.n_classes):
                    if values[leaves[i], k] > values[leaves[i], best]:
                        best = k
                losses[i] = max(losses[i], 1 - targets[positions[i], best])
                first += self.n_classes
        return 0
