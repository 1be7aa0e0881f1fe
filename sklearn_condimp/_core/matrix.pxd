from libc.stdint cimport int32_t, int64_t


# A plain struct, so that loops keep it in registers.
cdef struct Values:
    const float* data
    const int32_t* indices
    const int64_t* indptr  # NULL for a dense matrix
    Py_ssize_t n_rows
    Py_ssize_t n_columns


cdef class Matrix:
    cdef Values values
    cdef object arrays


cdef inline float stored_value(
    Values X, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    cdef int64_t low = X.indptr[row], high = X.indptr[row + 1], middle
    while low < high:
        middle = (low + high) >> 1
        if X.indices[middle] == column:
            return X.data[middle]
        if X.indices[middle] < column:
            low = middle + 1
        else:
            high = middle
    return 0


cdef inline float value_at(Values X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    assert 0 <= row < X.n_rows and 0 <= column < X.n_columns
    if X.indptr == NULL:
        return X.data[row * X.n_columns + column]
    return stored_value(X, row, column)
