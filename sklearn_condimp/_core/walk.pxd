cimport cython
from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t

from .matrix cimport Matrix


cdef struct Node:
    float threshold  # NaN for a split on categories
    int32_t column  # twice the column, plus 1 if NaN goes right
    int32_t children[2]  # ~index for a leaf


# A split that rows reach: rows[start:middle] go left, rows[middle:end] right.
cdef struct Visit:
    int32_t node
    int32_t start
    int32_t middle
    int32_t end
    int32_t next_of_feature
    int32_t column


@cython.final
cdef class Walk:
    cdef Matrix X
    cdef const int32_t[::1] feature_of
    cdef bint has_shifts
    cdef const double[:, ::1] fitted
    cdef const int32_t[::1] fitted_of
    cdef Node[::1] nodes
    cdef const int8_t[:] kinds
    cdef const uint32_t[:, :] words
    cdef Visit[::1] visits
    cdef int32_t[::1] first_visit
    cdef int32_t[::1] rows
    cdef int32_t[::1] leaves
    cdef uint8_t[::1] on_path
    cdef float[::1] donated
    # What `reroute` leaves behind: positions in `rows`, and their new leaves.
    cdef int32_t[::1] moved
    cdef int32_t[::1] moved_leaves

    cdef inline bint goes_right(self, float x, Node node, int32_t index) noexcept nogil
    cdef void route(self, int32_t[::1] last_visit, int32_t[:, ::1] stack) noexcept nogil
    cdef inline double shift(
        self, int32_t row, int32_t donor, int32_t column
    ) noexcept nogil
    cdef Py_ssize_t reroute(
        self, int32_t feature, const int32_t[::1] donors
    ) noexcept nogil
    cdef void descend(
        self,
        int32_t feature,
        const int32_t[::1] donors,
        Py_ssize_t start,
        Py_ssize_t end,
    ) noexcept nogil
