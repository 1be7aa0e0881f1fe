"""The matched rule's grid: a tree's cutpoints, used only where they help."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from .exchange cimport Grid
from .matrix cimport Matrix, value_at
from .splits cimport Cutpoints, count_below, sort_thresholds

cdef enum:
    # Per column, so that a bin fits a byte. The last is +inf, which parts NaN off.
    MAX_CUTS = 255
    MAX_DEPTH = 12  # a row of steps is peeled off one at a time
    MIN_SAMPLE = 8  # with fewer rows on a side, the chi-squared is not to be trusted
    # An interaction shows in no single cut, so this many in a row are made on trial.
    TRIAL_CUTS = 2

# With twice the log of the number of candidates, the chi-squared that a cut needs.
cdef double CRITICAL_BASE = 6.0


cdef struct Cut:
    int32_t column  # -1 if there is no room for a cut
    int32_t bin
    double gain  # 0 for a cut on trial


cdef struct Bin:
    double count
    double value
    double index


@cython.final
cdef class GreedyGrid(Grid):
    """Cuts the `pool` wherever a feature steps, beyond a line in its index.

    Cuts are chosen on the rows in `sample`. `search` is a `records.Search`.
    """

    cdef Matrix X
    cdef Cutpoints cutpoints
    cdef const int32_t[::1] sample, pool
    cdef const float[:, :, ::1] all_values
    cdef const int32_t[::1] values_of, starts, candidates, columns
    cdef const double[::1] min_cell
    cdef float[:, ::1] cuts
    cdef int32_t[::1] n_cuts  # 0 until the column is binned
    cdef uint8_t[:, ::1] bins
    cdef float[:, ::1] values, detrended
    cdef int32_t[::1] sample_order, pool_order
    cdef double[::1] gains
    cdef int32_t n_cells

    def __init__(self, Matrix X, Cutpoints cutpoints, sample, pool, search):
        self.X, self.cutpoints, self.sample, self.pool = X, cutpoints, sample, pool
        self.all_values, self.values_of = search.values, search.values_of
        self.starts, self.candidates = search.starts, search.candidates
        self.columns, self.min_cell = search.columns, search.min_cell
        n_columns = len(search.columns)
        self.cuts = np.empty((n_columns, MAX_CUTS), dtype=np.float32)
        self.n_cuts = np.zeros(n_columns, dtype=np.int32)
        self.bins = np.empty((n_columns, len(sample)), dtype=np.uint8)
        self.gains = np.zeros(n_columns)
        self.values, self.detrended = np.empty((2, len(sample), 2), dtype=np.float32)
        self.sample_order = np.empty(len(sample), dtype=np.int32)
        self.pool_order = np.empty(len(pool), dtype=np.int32)

    @property
    def gains_by_column(self):
        """The sum of squares that the cuts on each searched column have explained."""
        return np.array(self.gains)

    cdef int32_t assign(self, int32_t slot, int32_t[::1] cells) noexcept nogil:
        cdef int32_t searched = self.values_of[slot]
        cdef Py_ssize_t i
        if searched < 0:
            return 1
        for i in range(self.starts[slot], self.starts[slot + 1]):
            if not self.n_cuts[self.candidates[i]]:
                self.bin_column(self.candidates[i])
        for i in range(self.sample.shape[0]):
            self.values[i, 0] = self.all_values[searched, 0, self.sample[i]]
            self.values[i, 1] = self.all_values[searched, 1, self.sample[i]]
            self.sample_order[i] = i
        for i in range(self.pool.shape[0]):
            self.pool_order[i] = i
        self.n_cells = 0
        self.grow(slot, cells, 0, self.sample.shape[0], 0, self.pool.shape[0], 0, 0)
        return self.n_cells

    cdef void bin_column(self, int32_t searched) noexcept nogil:
        cdef int32_t column = self.columns[searched]
        cdef Py_ssize_t first = self.cutpoints.starts[column], i
        cdef Py_ssize_t available = self.cutpoints.starts[column + 1] - first
        cdef int32_t n_cuts = min(available, MAX_CUTS - 1)
        cdef float* cuts = &self.cuts[searched, 0]
        for i in range(n_cuts):
            cuts[i] = self.cutpoints.thresholds[first + i * available // n_cuts]
        sort_thresholds(cuts, n_cuts)
        cuts[n_cuts] = INFINITY
        n_cuts += 1
        self.n_cuts[searched] = n_cuts
        for i in range(self.sample.shape[0]):
            self.bins[searched, i] = min(
                n_cuts,
                count_below(
                    cuts, n_cuts, value_at(self.X.values, self.sample[i], column)
                ),
            )

    cdef bint grow(
        self,
        int32_t slot,
        int32_t[::1] cells,
        Py_ssize_t start,
        Py_ssize_t end,
        Py_ssize_t pool_start,
        Py_ssize_t pool_end,
        int depth,
        int n_trials,
    ) noexcept nogil:
        """Label one cell's pool rows, and tell whether it was worth cutting."""
        cdef Py_ssize_t i, middle = start, pool_middle = pool_start
        cdef int32_t position, first_cell = self.n_cells
        cdef Cut cut = Cut(-1, 0, 0)
        cdef bint is_kept
        if depth < MAX_DEPTH and pool_end - pool_start >= 2 * self.min_cell[slot]:
            cut = self.best_cut(slot, start, end)
        n_trials = 0 if cut.gain else n_trials + 1
        if cut.column >= 0 and n_trials <= TRIAL_CUTS:
            for i in range(pool_start, pool_end):
                position = self.pool_order[i]
                self.pool_order[i] = self.pool_order[pool_middle]
                self.pool_order[pool_middle] = position
                pool_middle += value_at(
                    self.X.values, self.pool[position], self.columns[cut.column]
                ) <= self.cuts[cut.column, cut.bin]
        # A row that is alone in its cell could not move.
        if min(pool_middle - pool_start, pool_end - pool_middle) >= 2:
            for i in range(start, end):
                position = self.sample_order[i]
                self.sample_order[i] = self.sample_order[middle]
                self.sample_order[middle] = position
                middle += self.bins[cut.column, position] <= cut.bin
            is_kept = self.grow(
                slot, cells, start, middle, pool_start, pool_middle, depth + 1, n_trials
            )
            is_kept |= self.grow(
                slot, cells, middle, end, pool_middle, pool_end, depth + 1, n_trials
            )
            if is_kept or cut.gain:
                self.gains[cut.column] += max(cut.gain, 1e-9)
                return True
        for i in range(pool_start, pool_end):
            cells[self.pool_order[i]] = first_cell
        self.n_cells = first_cell + 1
        return False

    cdef Cut best_cut(
        self, int32_t slot, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        """The best cut if it is significant, and else the best near the middle."""
        cdef Bin bins[MAX_CUTS + 1]
        cdef Bin left
        cdef double size = end - start, gain, spread
        cdef double smallest = max(
            <double>MIN_SAMPLE,
            self.min_cell[slot] * self.sample.shape[0] / self.pool.shape[0],
        )
        cdef Py_ssize_t i, j, n_candidates = 0
        cdef int32_t column
        cdef Bin* counted
        cdef Cut best = Cut(-1, 0, 0), central = Cut(-1, 0, -1)
        if size < 2 * smallest:
            return best
        cdef Bin squares = self.detrend(start, end)
        for j in range(self.starts[slot], self.starts[slot + 1]):
            column = self.candidates[j]
            memset(bins, 0, (self.n_cuts[column] + 1) * sizeof(Bin))
            for i in range(start, end):
                counted = &bins[self.bins[column, self.sample_order[i]]]
                counted.count += 1
                counted.value += self.detrended[i, 0]
                counted.index += self.detrended[i, 1]
            left = Bin(0, 0, 0)
            for i in range(self.n_cuts[column]):
                if not bins[i].count:
                    continue
                left.count += bins[i].count
                left.value += bins[i].value
                left.index += bins[i].index
                if smallest <= left.count <= size - smallest:
                    n_candidates += 1
                    # Of the step, only what the index does not follow can add to it.
                    spread = left.count * (size - left.count) / size
                    spread -= min(left.index ** 2 / squares.index, 0.99 * spread)
                    gain = left.value * left.value / spread
                    if gain > best.gain:
                        best = Cut(column, i, gain)
                    if gain > central.gain and 0.25 * size < left.count < 0.75 * size:
                        central = Cut(column, i, gain)
        if best.column >= 0 and best.gain * size > 1e-6 * size + (
            (CRITICAL_BASE + 2 * log(n_candidates)) * squares.value
        ):
            return best
        return Cut(central.column, central.bin, 0)

    cdef Bin detrend(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        """Take a cell's own line in the index out of its values. Return the squares."""
        cdef float[:, ::1] out = self.detrended
        cdef double size = end - start, value = 0, index = 0, product = 0
        cdef Bin squares = Bin(size, 0, 1e-12)
        cdef Py_ssize_t i
        for i in range(start, end):
            out[i, 0] = self.values[self.sample_order[i], 0]
            out[i, 1] = self.values[self.sample_order[i], 1]
            value += out[i, 0]
            index += out[i, 1]
        value, index = value / size, index / size
        for i in range(start, end):
            out[i, 0] -= value
            out[i, 1] -= index
            product += out[i, 0] * out[i, 1]
            squares.index += out[i, 1] * out[i, 1]
        product /= squares.index
        for i in range(start, end):
            out[i, 0] -= product * out[i, 1]
            squares.value += out[i, 0] * out[i, 0]
        return squares
