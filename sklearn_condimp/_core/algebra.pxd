# Sums and matrix products for the learner's kernels. Matrices are in row-major order.

from scipy.linalg.cython_blas cimport dgemm, sgemm, sgemv, ssyrk

cdef enum:
    LANES = 8  # independent sums, which a compiler may keep in vector registers
    RUN = 512  # rows that are summed in float32, before the sum moves to float64


cdef inline double total(const float* x, Py_ssize_t n) noexcept nogil:
    cdef float lanes[LANES]
    cdef double found = 0
    cdef Py_ssize_t start = 0, size, i, k
    while n - start >= LANES:
        size = min(RUN, n - start) // LANES
        for k in range(LANES):
            lanes[k] = 0
        for i in range(size):
            for k in range(LANES):
                lanes[k] += x[start + LANES * i + k]
        for k in range(LANES):
            found += lanes[k]
        start += size * LANES
    for i in range(start, n):
        found += x[i]
    return found


cdef inline double dot(const float* x, const float* y, Py_ssize_t n) noexcept nogil:
    cdef float run[RUN]
    cdef double found = 0
    cdef Py_ssize_t start = 0, size, i
    while start < n:
        size = min(RUN, n - start)
        for i in range(size):
            run[i] = x[start + i] * y[start + i]
        found += total(run, size)
        start += size
    return found


cdef inline void add_scaled(
    float* out, float scale, const float* x, Py_ssize_t n
) noexcept nogil:
    """Not by BLAS, whose rounding would part rows that are tied."""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] += scale * x[i]


cdef inline void inner_products(
    const float* a, int n_a, const float* b, int n_b, int n, float* out
) noexcept nogil:
    """out = a b' for a (n_a, n) and b (n_b, n)."""
    cdef float one = 1, zero = 0
    cdef int step = 1, i, j
    if a == b and n_a == n_b and n_a > 3:
        ssyrk("U", "T", &n_a, &n, &one, <float*>a, &n, &zero, out, &n_a)
        for i in range(n_a):
            for j in range(i):
                out[j * n_a + i] = out[i * n_a + j]
    elif n_b <= 3:  # packing the operands would take longer than the products
        for j in range(n_b):
            sgemv(
                "T", &n, &n_a, &one, <float*>a, &n, <float*>b + <Py_ssize_t>j * n,
                &step, &zero, out + j, &n_b,
            )
    else:
        sgemm(
            "T", "N", &n_b, &n_a, &n, &one, <float*>b, &n, <float*>a, &n, &zero, out,
            &n_b,
        )


cdef inline void subtract_product(
    float* out, int n_out, const float* weights, const float* x, int n_x, int n
) noexcept nogil:
    """out -= weights' x for weights (n_x, n_out) and x (n_x, n)."""
    cdef float one = 1, minus = -1
    cdef int step = 1, j
    if n_out <= 3:
        for j in range(n_out):
            sgemv(
                "N", &n, &n_x, &minus, <float*>x, &n, <float*>weights + j, &n_out,
                &one, out + <Py_ssize_t>j * n, &step,
            )
    else:
        sgemm(
            "N", "T", &n, &n_out, &n_x, &minus, <float*>x, &n, <float*>weights,
            &n_out, &one, out, &n,
        )


cdef inline void multiply(
    double scale,
    const double[:, ::1] a,
    bint transposes_a,
    const double[:, ::1] b,
    double kept,
    double[:, ::1] out,
) noexcept nogil:
    """out = kept out + scale a b, or with a' for a."""
    cdef int n_rows = out.shape[0], n_columns = out.shape[1], inner = b.shape[0]
    cdef int width = a.shape[1]
    cdef char order = c"T" if transposes_a else c"N"
    if n_rows and n_columns and inner:
        dgemm(
            "N", &order, &n_columns, &n_rows, &inner, &scale, <double*>&b[0, 0],
            &n_columns, <double*>&a[0, 0], &width, &kept, &out[0, 0], &n_columns,
        )
