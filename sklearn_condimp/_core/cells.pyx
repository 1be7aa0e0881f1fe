"""How much of a regression's residual the means in some partition's cells explain.

The slope on the prediction, which is `target` less `residual`, is fitted again within
the cells, since a noisy proxy may have been standing in for them.

One rare value would make a small cell's mean look significant, so each mean is shrunk
as if the cell had as many more rows as the residual has excess kurtosis.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset


cdef struct Cell:
    float count
    float residual
    float prediction
    float padding  # 16 bytes are added in one instruction


cdef struct Moments:
    double residual
    double product
    double prediction
    float kurtosis


cdef inline void add(Cell* cell, const Cell* row) noexcept nogil:
    cdef Cell one = row[0]
    cell.count += one.count
    cell.residual += one.residual
    cell.prediction += one.prediction
    cell.padding += one.padding


cdef void explain(
    Cell* cells, Py_ssize_t n_cells, Moments total, double* share, double* degrees
) noexcept nogil:
    """Read the cells' sums, and empty them."""
    cdef Moments within = total
    cdef Py_ssize_t i
    cdef float inverse, count = 0
    for i in range(n_cells):
        inverse = 1 / (cells[i].count + total.kurtosis)
        count += cells[i].count * inverse
        within.residual -= cells[i].residual * cells[i].residual * inverse
        within.product -= cells[i].residual * cells[i].prediction * inverse
        within.prediction -= cells[i].prediction * cells[i].prediction * inverse
    memset(cells, 0, n_cells * sizeof(Cell))
    if within.prediction > 1e-4 * total.prediction + 1e-12:  # else it is rounding
        within.residual -= within.product * within.product / within.prediction
    share[0], degrees[0] = 1 - within.residual / total.residual, count


cdef Moments prepare(
    const float[:] residual, const float[:] target, float[:, ::1] rows
) noexcept nogil:
    """Make each row a `Cell` of its own."""
    cdef Py_ssize_t n = rows.shape[0], i
    cdef double mean = 0, squares = 0, predicted = 0, fourth = 0, limit, x, y
    cdef Moments total = Moments(0, 0, 0, 0)
    for i in range(n):
        mean += residual[i]
        squares += residual[i] * residual[i]
        predicted += target[i] - residual[i]
    # One wild residual would make its cell significant.
    limit = 4 * sqrt(max(squares / n - (mean / n) ** 2, 0))
    mean, predicted = 0, predicted / n
    for i in range(n):
        rows[i, 1] = min(max(residual[i], -limit), limit)
        mean += rows[i, 1]
    mean /= n
    for i in range(n):
        x, y = rows[i, 1] - mean, target[i] - residual[i] - predicted
        rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3] = 1, x, y, 0
        total.residual += x * x
        total.product += x * y
        total.prediction += y * y
        fourth += (x * x) * (x * x)
    total.residual = max(total.residual, 1e-30)
    total.kurtosis = max(n * fourth / total.residual**2 - 3, 1e-3)
    return total


def explained_by_cells(
    const int32_t[:, ::1] bins,
    const Py_ssize_t[:, :] pairs,
    const float[:] residual,
    const float[:] target,
):
    """Per pair of rows of `bins` (n_columns, n): a share, and its degrees of freedom.

    The cells are the combinations of their bins. A column may be paired with itself.
    """
    cdef Py_ssize_t n = residual.shape[0], i, k, width, n_cells
    cdef const int32_t[::1] highest = np.max(bins, axis=1)
    cdef float[:, ::1] rows = np.empty((n, 4), dtype=np.float32)
    cdef float[:, ::1] sums = np.zeros((1, 4), dtype=np.float32)
    found = np.empty((2, pairs.shape[0]))
    cdef double[:, ::1] out = found
    cdef const int32_t* first
    cdef const int32_t* second
    cdef const Cell* each = <const Cell*>&rows[0, 0]
    cdef Cell* cells
    cdef Moments total
    with nogil:
        total = prepare(residual, target, rows)
        for k in range(pairs.shape[0]):
            first, second = &bins[pairs[k, 0], 0], &bins[pairs[k, 1], 0]
            width = 0 if first == second else highest[pairs[k, 1]] + 1
            n_cells = highest[pairs[k, 0]] * width + highest[pairs[k, 1]] + 1
            if n_cells > sums.shape[0]:
                with gil:
                    sums = np.zeros((2 * n_cells, 4), dtype=np.float32)
            cells = <Cell*>&sums[0, 0]
            for i in range(n):
                add(cells + first[i] * width + second[i], each + i)
            explain(cells, n_cells, total, &out[0, k], &out[1, k])
    return found
