"""A tree's cutpoints, grouped by column."""

import numpy as np

from libc.stdint cimport int32_t
from libc.stdlib cimport qsort


cdef int compare(const void* a, const void* b) noexcept nogil:
    cdef float x = (<const float*>a)[0], y = (<const float*>b)[0]
    return (x > y) - (x < y)


cdef void sort_thresholds(float* thresholds, Py_ssize_t size) noexcept nogil:
    qsort(thresholds, size, sizeof(float), compare)


cdef class Cutpoints:
    """Reads `Nodes.column` and `Nodes.threshold`. A negative column is a leaf."""

    def __init__(
        self,
        const Py_ssize_t[:] columns,
        const double[:] thresholds,
        Py_ssize_t n_columns,
    ):
        cdef int32_t[::1] ends = np.zeros(n_columns + 2, dtype=np.int32)
        cdef Py_ssize_t node, column
        self.thresholds = np.empty(columns.shape[0] + 1, dtype=np.float32)
        with nogil:
            for node in range(columns.shape[0]):
                if columns[node] >= 0:
                    ends[columns[node] + 2] += 1
            for column in range(n_columns):
                ends[column + 2] += ends[column + 1]
            for node in range(columns.shape[0]):
                column = columns[node]
                if column >= 0:
                    self.thresholds[ends[column + 1]] = round_down(thresholds[node])
                    ends[column + 1] += 1
        self.starts = ends[:n_columns + 1]

    @property
    def used_columns(self):
        return np.flatnonzero(np.diff(self.starts))
