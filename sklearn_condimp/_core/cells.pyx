"""How much of a regression's residual the means in some partition's cells explain.

`values` is (n_rows, 2): the centred residual, and the centred prediction. The slope on
the prediction is fitted again within the cells, since a noisy proxy may have been
standing in for them. Each function returns, per partition, the share explained and its
degrees of freedom.

One rare value would make a small cell's mean look significant, so each mean is shrunk
as if the cell had as many more rows as the residual has excess kurtosis.
"""

import numpy as np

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


cdef tuple prepare(values):
    rows = np.ones((len(values), 4), dtype=np.float32)
    rows[:, 1:3] = values
    gram = values.T @ values
    squares, total = np.square(values[:, 0]), max(gram[0, 0], 1e-30)
    kurtosis = len(values) * (squares @ squares) / total**2 - 3
    return rows, Moments(total, gram[0, 1], gram[1, 1], max(kurtosis, 1e-3))


def explain_by_columns(
    const int32_t[:, ::1] bins,
    const Py_ssize_t[::1] n_bins,
    const Py_ssize_t[::1] columns,
    values,
):
    """One partition per entry of `columns`. `bins` is (n_columns, n_rows)."""
    cdef const float[:, ::1] rows
    cdef Moments total
    rows, total = prepare(values)
    cdef float[:, ::1] sums = np.zeros((np.max(n_bins), 4), dtype=np.float32)
    cdef double[:, ::1] found = np.empty((2, columns.shape[0]))
    cdef Cell* cells = <Cell*>&sums[0, 0]
    cdef Py_ssize_t i, k, column
    with nogil:
        for k in range(columns.shape[0]):
            column = columns[k]
            for i in range(rows.shape[0]):
                add(<Cell*>&sums[bins[column, i], 0], <const Cell*>&rows[i, 0])
            explain(cells, n_bins[column], total, &found[0, k], &found[1, k])
    return np.asarray(found)


def explain_by_pairs(const uint8_t[:, ::1] bins, Py_ssize_t side, values):
    """One grid of `side` x `side` cells per pair, as in `numpy.tril_indices(n, -1)`."""
    cdef const float[:, ::1] rows
    cdef Moments total
    rows, total = prepare(values)
    cdef Py_ssize_t n_columns = bins.shape[0], i, a, b, k = 0
    cdef float[:, ::1] sums = np.zeros((side * side, 4), dtype=np.float32)
    cdef double[:, ::1] found = np.empty((2, n_columns * (n_columns - 1) // 2))
    cdef Cell* cells = <Cell*>&sums[0, 0]
    with nogil:
        for a in range(n_columns):
            for b in range(a):
                for i in range(rows.shape[0]):
                    add(
                        <Cell*>&sums[bins[a, i] * side + bins[b, i], 0],
                        <const Cell*>&rows[i, 0],
                    )
                explain(cells, side * side, total, &found[0, k], &found[1, k])
                k += 1
    return np.asarray(found)
