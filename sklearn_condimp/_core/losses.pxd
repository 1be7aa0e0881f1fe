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
    ) except -1 nogil
