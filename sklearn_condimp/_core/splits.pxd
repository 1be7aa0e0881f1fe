from libc.math cimport INFINITY, nextafterf
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy


cdef class Cutpoints:
    cdef float[::1] thresholds
    cdef int32_t[::1] starts  # column c has thresholds[starts[c]:starts[c + 1]]


cdef inline float round_down(double threshold) noexcept nogil:
    """The float32 t for which x <= t exactly when x <= threshold."""
    cdef float nearest = <float>threshold
    cdef uint32_t bits
    if nearest != nearest:
        return -INFINITY  # nothing is at or below NaN
    if nearest == 0:
        return nextafterf(0, -INFINITY) if threshold < 0 else 0
    # Half of all thresholds round up: step the bits rather than branch.
    memcpy(&bits, &nearest, 4)
    bits += (nearest > threshold) * (2 * (bits >> 31) - 1)
    memcpy(&nearest, &bits, 4)
    return nearest


cdef inline int32_t count_below(
    const float* ascending, int32_t size, float x
) noexcept nogil:
    """The bin of x among `size` >= 1 thresholds. NaN gets size + 1."""
    cdef int32_t low = 0, half, left = size
    while left > 1:
        half = left >> 1
        low += half * (ascending[low + half - 1] < x)
        left -= half
    return low + (ascending[low] < x) + (x != x) * (size + 1)


cdef void sort_thresholds(float* thresholds, Py_ssize_t size) noexcept nogil
