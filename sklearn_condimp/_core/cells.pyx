"""How much of a regression's residual the means in some partition's cells explain.

The slope on the prediction, which is `target` less `residual`, is fitted again within
the cells, since a noisy proxy may have been standing in for them. Each function
returns, per partition, the share explained and its degrees of freedom.

One rare value would make a small cell's mean look significant, so each mean is shrunk
as if the cell had as many more rows as the residual has excess kurtosis.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t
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
    cdef Cell own = row[0]
    cell.count += own.count
    cell.residual += own.residual
    cell.prediction += own.prediction
    cell.padding += own.padding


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


def explain_by_columns(
    const int32_t[:, ::1] bins,
    const Py_ssize_t[::1] n_bins,
    const Py_ssize_t[::1] columns,
    const float[:] residual,
    const float[:] target,
):
    """One partition per entry of `columns`. `bins` is (n_columns, n_rows)."""
    cdef Py_ssize_t i, k, most = 1
    for k in range(columns.shape[0]):
        most = max(most, n_bins[columns[k]])
    cdef float[:, ::1] rows = np.empty((residual.shape[0], 4), dtype=np.float32)
    cdef float[:, ::1] sums = np.zeros((most, 4), dtype=np.float32)
    shares = np.empty((2, columns.shape[0]))
    cdef double[:, ::1] found = shares
    cdef Cell* cells = <Cell*>&sums[0, 0]
    cdef const Cell* own = <const Cell*>&rows[0, 0]
    cdef Moments total
    with nogil:
        total = prepare(residual, target, rows)
        for k in range(columns.shape[0]):
            for i in range(rows.shape[0]):
                add(<Cell*>&sums[bins[columns[k], i], 0], own + i)
            explain(cells, n_bins[columns[k]], total, &found[0, k], &found[1, k])
    return shares


def explain_by_pairs(
    const uint8_t[:, ::1] positions,
    const Py_ssize_t[::1] columns,
    Py_ssize_t n_rows,
    int32_t side,
    const float[::1] residual,
    const float[::1] target,
):
    """One grid of `side` x `side` cells per pair, as in `numpy.tril_indices(n, -1)`.

    `positions` (n_columns, n) run from 0 to 255. `n_rows` evenly spaced rows are read.
    """
    cdef Py_ssize_t n_columns = columns.shape[0], i, row, a, b, k = 0
    cdef uint8_t[:, ::1] bins = np.empty((n_columns, n_rows), dtype=np.uint8)
    cdef int32_t[::1] at = np.empty(n_rows, dtype=np.int32)
    cdef float[:, ::1] rows = np.empty((n_rows, 4), dtype=np.float32)
    cdef float[:, ::1] some = np.empty((2, n_rows), dtype=np.float32)
    cdef float[:, ::1] sums = np.zeros((side * side, 4), dtype=np.float32)
    shares = np.empty((2, n_columns * (n_columns - 1) // 2))
    cdef double[:, ::1] found = shares
    cdef Cell* cells = <Cell*>&sums[0, 0]
    cdef const Cell* own = <const Cell*>&rows[0, 0]
    cdef Moments total
    with nogil:
        for i in range(n_rows):
            row = at[i] = i * residual.shape[0] // n_rows
            some[0, i], some[1, i] = residual[row], target[row]
        total = prepare(some[0], some[1], rows)
        for a in range(n_columns):
            for i in range(n_rows):
                bins[a, i] = positions[columns[a], at[i]] * side >> 8
        for a in range(n_columns):
            for i in range(n_rows):
                at[i] = bins[a, i] * side
            for b in range(a):
                for i in range(n_rows):
                    add(<Cell*>&sums[at[i] + bins[b, i], 0], own + i)
                explain(cells, side * side, total, &found[0, k], &found[1, k])
                k += 1
    return shares
