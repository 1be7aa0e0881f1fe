"""The published rules' grid, in which every cutpoint bisects the whole space."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint8_t

from .exchange cimport Grid
from .matrix cimport Matrix, value_at
from .splits cimport Cutpoints, count_below, sort_thresholds


@cython.final
cdef class FullGrid(Grid):
    """The bins of the pool's rows in each of the features that a tree splits on.

    `columns` are the columns with cutpoints, and `owners` numbers their features
    from 0. A feature of several columns has a bin per combination of theirs.
    """

    cdef int32_t[:, ::1] bins  # numbered densely: none is empty
    cdef int32_t[:, ::1] by_bin  # the pool's positions, in order of their bins
    cdef int32_t[:, ::1] bin_sizes
    cdef int32_t[::1] n_bins
    cdef int32_t[::1] last_bin, last_cell, ends
    cdef const int32_t[::1] owner_of_slot
    cdef const uint8_t[:, ::1] conditions

    def __init__(
        self,
        Matrix X,
        Cutpoints cutpoints,
        const Py_ssize_t[::1] columns,
        const Py_ssize_t[::1] owners,
        Py_ssize_t n_owners,
        const int32_t[::1] pool,
    ):
        cdef Py_ssize_t size = pool.shape[0], i, j, owner
        cdef int32_t n_cuts
        cdef float* cuts
        cdef int32_t[::1] bins = np.empty(size, dtype=np.int32)
        cdef int32_t[::1] order = np.empty(size, dtype=np.int32)
        self.bins, self.by_bin, self.bin_sizes = np.zeros(
            (3, n_owners, size), dtype=np.int32
        )
        self.n_bins = np.ones(n_owners, dtype=np.int32)
        self.last_bin, self.last_cell = np.empty((2, size + 1), dtype=np.int32)
        self.ends = np.empty(size + cutpoints.thresholds.shape[0] + 3, dtype=np.int32)
        with nogil:
            for j in range(columns.shape[0]):
                cuts = &cutpoints.thresholds[cutpoints.starts[columns[j]]]
                n_cuts = cutpoints.starts[columns[j] + 1] - cutpoints.starts[columns[j]]
                sort_thresholds(cuts, n_cuts)
                for i in range(size):
                    bins[i] = count_below(
                        cuts, n_cuts, value_at(X.values, pool[i], columns[j])
                    )
                self.sort(bins, n_cuts + 2, order)
                owner = owners[j]
                self.n_bins[owner] = self.refine(
                    self.bins[owner], self.n_bins[owner], bins, order
                )
            for owner in range(n_owners):
                self.sort(self.bins[owner], self.n_bins[owner], self.by_bin[owner])
                for i in range(size):
                    self.bin_sizes[owner, self.bins[owner, i]] += 1

    def chi_squared(self):
        """Pearson's statistic for each pair of features, and its degrees of freedom."""
        cdef Py_ssize_t n_owners = self.bins.shape[0], a, b
        cdef double[:, ::1] statistics = np.zeros((n_owners, n_owners))
        cdef double[::1] shares = np.empty(self.bins.shape[1])
        with nogil:
            for a in range(n_owners):
                for b in range(self.n_bins[a] if shares.shape[0] else 0):
                    shares[b] = 1.0 / self.bin_sizes[a, b]
                for b in range(a):
                    statistics[a, b] = self.pair_statistic(a, b, shares)
                    statistics[b, a] = statistics[a, b]
        free = np.asarray(self.n_bins, dtype=np.float64) - 1
        return np.asarray(statistics), np.outer(free, free)

    def condition(self, owner_of_slot, conditions):
        """Set each slot's feature (-1 if unused) and what each is conditioned on."""
        self.owner_of_slot = owner_of_slot
        self.conditions = conditions

    cdef int32_t assign(self, int32_t slot, int32_t[::1] cells) noexcept nogil:
        cdef Py_ssize_t size = self.bins.shape[1], other
        cdef int32_t owner = self.owner_of_slot[slot], n_cells = 1
        if owner < 0:
            return 1
        for other in range(size):
            cells[other] = 0
        for other in range(self.bins.shape[0]):
            if self.conditions[owner, other] and n_cells < size:
                n_cells = self.refine(
                    cells, n_cells, self.bins[other], self.by_bin[other]
                )
        return n_cells

    cdef double pair_statistic(
        self, Py_ssize_t a, Py_ssize_t b, const double[::1] shares
    ) noexcept nogil:
        """n (sum of count² / (row total * column total) - 1), over occupied cells."""
        cdef int32_t[::1] counts = self.last_cell
        cdef Py_ssize_t size = self.bins.shape[1], start = 0, end, i, j
        cdef double total = 0, part
        cdef int32_t row
        for i in range(self.n_bins[a]):
            counts[i] = 0
        for j in range(self.n_bins[b]):
            end, part = start + self.bin_sizes[b, j], 0
            for i in range(start, end):
                row = self.bins[a, self.by_bin[b, i]]
                part += (2 * counts[row] + 1) * shares[row]  # the step in count²
                counts[row] += 1
            for i in range(start, end):
                counts[self.bins[a, self.by_bin[b, i]]] = 0
            total += part / (end - start)
            start = end
        return size * (total - 1)

    cdef int32_t refine(
        self,
        int32_t[::1] cells,
        int32_t n_cells,
        const int32_t[::1] bins,
        const int32_t[::1] by_bin,
    ) noexcept nogil:
        """Split each cell by `bins`, and count the occupied cells that result."""
        cdef int32_t[::1] last_bin = self.last_bin, last_cell = self.last_cell
        cdef int32_t position, cell, n_refined = 0
        cdef Py_ssize_t i
        cdef bint is_new
        for i in range(n_cells):
            last_bin[i], last_cell[i] = -1, 0
        for i in range(by_bin.shape[0]):
            position = by_bin[i]
            cell = cells[position]
            is_new = last_bin[cell] != bins[position]
            last_bin[cell] = bins[position]
            last_cell[cell] += is_new * (n_refined - last_cell[cell])
            n_refined += is_new
            cells[position] = last_cell[cell]
        return n_refined

    cdef void sort(
        self, const int32_t[::1] bins, int32_t n_bins, int32_t[::1] order
    ) noexcept nogil:
        cdef int32_t[::1] ends = self.ends
        cdef Py_ssize_t i
        for i in range(n_bins + 1):
            ends[i] = 0
        for i in range(bins.shape[0]):
            ends[bins[i] + 1] += 1
        for i in range(n_bins):
            ends[i + 1] += ends[i]
        for i in range(bins.shape[0]):
            order[ends[bins[i]]] = i
            ends[bins[i]] += 1
