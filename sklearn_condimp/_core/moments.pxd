cdef void subtract_mean(const float* x, float* out, Py_ssize_t n) noexcept nogil
cdef double rescale(const float* x, float* out, Py_ssize_t n) noexcept nogil
cdef double tail_of(const float* x, Py_ssize_t n) noexcept nogil
