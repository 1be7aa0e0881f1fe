from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef class Grid:
    cdef int32_t assign(self, int32_t slot, int32_t[::1] cells) noexcept nogil


cdef class Donors:
    cdef const int32_t[:, ::1] table

    cdef Py_ssize_t draw(self, int32_t slot, uint64_t seed) noexcept nogil


cdef class Exchange(Donors):
    cdef int32_t[::1] donors
    cdef const int32_t[::1] pool
    cdef uint8_t[::1] in_pool
    cdef Grid grid
    cdef const int32_t[:, ::1] orders
    cdef const int64_t[:, ::1] keys
    cdef const int32_t[::1] order_of
    cdef const int32_t[::1] windows
    cdef const uint8_t[::1] has_keys
    cdef int64_t[:, ::1] counts
    cdef int32_t[::1] cells, cell_of_row, cell_ends, ordered_rows, sorted_rows
    cdef int64_t[::1] ordered_keys, sorted_keys

    cdef void order_pool(self, int32_t order, bint with_keys) noexcept nogil
    cdef void sort_by_cell(self, int32_t n_cells) noexcept nogil
