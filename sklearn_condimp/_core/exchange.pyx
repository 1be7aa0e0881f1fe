"""Choose a donor for each row: the row whose value of one feature it receives."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .random cimport random_below, substream


cdef class Grid:
    """Cells within which rows are exchanged. This one has a single cell."""

    cdef int32_t assign(self, int32_t slot, int32_t[::1] cells) noexcept nogil:
        """Label each row of the pool and count the cells. 1 needs no labels."""
        return 1

    def cells(self, int32_t slot, Py_ssize_t pool_size):
        cdef int32_t[::1] cells = np.zeros(pool_size, dtype=np.int32)
        with nogil:
            self.assign(slot, cells)
        return np.asarray(cells)


cdef class Donors:
    """Exchanges that were drawn beforehand, one per slot."""

    def __init__(self, table):
        self.table = table

    cdef Py_ssize_t draw(self, int32_t slot, uint64_t seed) noexcept nogil:
        """Return the index in `table` of the slot's donors."""
        return slot

    def sample(self, int32_t slot, uint64_t feature, uint64_t seed, uint64_t repeat):
        """The donors that `Accumulator.add_walk` uses for the same arguments."""
        cdef Py_ssize_t drawn
        with nogil:
            drawn = self.draw(slot, substream(substream(seed, feature), repeat))
        return np.array(self.table[drawn])


cdef inline Py_ssize_t shuffle(
    int32_t* donors, const int32_t* rows, Py_ssize_t size, uint64_t* state
) noexcept nogil:
    """Permute uniformly (Fisher-Yates), and count the rows that keep their value."""
    cdef Py_ssize_t i, n_kept = 0
    cdef int32_t other
    for i in range(size):
        other = rows[random_below(state, i + 1)]
        donors[rows[i]] = donors[other]
        donors[other] = rows[i]
    for i in range(size):
        n_kept += donors[rows[i]] == rows[i]
    return n_kept


cdef inline void cycle(
    int32_t* donors, const int32_t* rows, Py_ssize_t size, uint64_t* state
) noexcept nogil:
    """Pass values round a random cycle (Sattolo), so that no row keeps its own."""
    cdef Py_ssize_t i
    cdef int32_t other
    donors[rows[0]], donors[rows[1]] = rows[1], rows[0]
    for i in range(2, size):
        other = rows[random_below(state, i)]
        donors[rows[i]] = donors[other]
        donors[other] = rows[i]


cdef inline void rotate_runs(
    int32_t* donors,
    const int32_t* rows,
    Py_ssize_t size,
    Py_ssize_t window,
    uint64_t* state,
) noexcept nogil:
    """Among untied rows, rotate the runs of `window` neighbours by a random step."""
    # A first run of random size moves all later boundaries.
    cdef Py_ssize_t first = 2 + random_below(state, window)
    cdef Py_ssize_t step = 1 + random_below(state, window - 1), start, place, i, offset
    if first + 2 > size:
        first = size
    cycle(donors, rows, first, state)
    start = first + max(size - first - 2, 0) // window * window
    # Place by place, so that the inner loop is long and has no remainder to take.
    for place in range(window):
        i, offset = first + place, (place + step) % window - place
        while i < start:
            donors[rows[i]] = rows[i + offset]
            i += window
    if start < size:
        cycle(donors, rows + start, size - start, state)


cdef inline void cycle_runs(
    int32_t* donors,
    const int32_t* rows,
    const int64_t* keys,
    Py_ssize_t size,
    Py_ssize_t window,
    uint64_t* state,
) noexcept nogil:
    """Cycle within runs of about `window` neighbours. No run splits a tie."""
    cdef Py_ssize_t start = 0, end = 2
    if keys[0] != keys[1]:
        end += random_below(state, window)
    while start < size:
        while end < size and keys[end] == keys[end - 1]:
            end += 1
        if end + 1 >= size:
            end = size
        cycle(donors, rows + start, end - start, state)
        start, end = end, end + window


cdef Py_ssize_t exchange_cell(
    int32_t[::1] donors,
    const int32_t[::1] rows,
    const int64_t[::1] keys,
    Py_ssize_t start,
    Py_ssize_t end,
    Py_ssize_t window,
    uint64_t* state,
) noexcept nogil:
    """Exchange within each stratum of a cell. Count the rows that keep their value."""
    cdef Py_ssize_t stop, n_kept = 0
    while start < end:
        stop = start + 1
        while stop < end and keys[stop] >> 32 == keys[start] >> 32:
            stop += 1
        if window == 0 or stop == start + 1:
            n_kept += shuffle(&donors[0], &rows[start], stop - start, state)
        else:
            cycle_runs(
                &donors[0], &rows[start], &keys[start], stop - start, window, state
            )
        start = stop
    return n_kept


cdef class Exchange(Donors):
    """Draws exchanges among the rows of `pool`, within the cells of `grid`.

    `orderings` is a `records.Orderings`. Per slot, `counts` adds up the
    rows that received another row's value, and the rows in all.
    """

    def __init__(self, pool, Py_ssize_t n_rows, orderings, Grid grid, counts):
        table = np.arange(n_rows, dtype=np.int32)[np.newaxis]
        in_pool = np.zeros(n_rows, dtype=np.uint8)
        in_pool[pool] = 1
        self.table, self.donors = table, table[0]
        self.pool, self.in_pool, self.grid, self.counts = pool, in_pool, grid, counts
        self.orders, self.keys = orderings.rows, orderings.keys
        self.order_of, self.windows = orderings.order_of, orderings.windows
        self.has_keys = orderings.has_keys
        self.cell_of_row = np.empty(n_rows, dtype=np.int32)
        self.cells, self.cell_ends, self.ordered_rows, self.sorted_rows = np.empty(
            (4, len(pool) + 1), dtype=np.int32
        )
        self.ordered_keys, self.sorted_keys = np.empty((2, len(pool) + 1), np.int64)

    cdef Py_ssize_t draw(self, int32_t slot, uint64_t seed) noexcept nogil:
        cdef Py_ssize_t size = self.pool.shape[0], n_kept = 0, start = 0, cell
        cdef int32_t order = self.order_of[slot], window = self.windows[slot]
        cdef int32_t n_cells = self.grid.assign(slot, self.cells) if size > 1 else 1
        if size < 2:
            n_kept = size
        elif n_cells > 1:
            self.order_pool(order, True)
            self.sort_by_cell(n_cells)
            for cell in range(n_cells):
                n_kept += exchange_cell(
                    self.donors, self.sorted_rows, self.sorted_keys,
                    start, self.cell_ends[cell], window, &seed,
                )
                start = self.cell_ends[cell]
        elif order < 0 and window == 0:
            n_kept = shuffle(&self.donors[0], &self.pool[0], size, &seed)
        elif order < 0:
            cycle(&self.donors[0], &self.pool[0], size, &seed)
        elif self.has_keys[order]:
            self.order_pool(order, True)
            n_kept = exchange_cell(
                self.donors, self.ordered_rows, self.ordered_keys,
                0, size, window, &seed,
            )
        else:
            self.order_pool(order, False)
            rotate_runs(&self.donors[0], &self.ordered_rows[0], size, window, &seed)
        self.counts[slot, 0] += size - n_kept
        self.counts[slot, 1] += size
        return 0

    cdef void order_pool(self, int32_t order, bint with_keys) noexcept nogil:
        """Filter an order of all rows down to the pool, which spares a sort."""
        cdef int32_t[::1] rows = self.ordered_rows
        cdef int64_t[::1] keys = self.ordered_keys
        cdef const uint8_t[::1] in_pool = self.in_pool
        cdef const int32_t[::1] all_rows
        cdef Py_ssize_t i, size = 0, taken, also_taken
        cdef int32_t row, other
        if order < 0:
            for i in range(self.pool.shape[0]):
                rows[i], keys[i] = self.pool[i], 0
            return
        all_rows = self.orders[order]
        if with_keys:
            for i in range(all_rows.shape[0]):
                row = all_rows[i]
                rows[size], keys[size] = row, self.keys[order, i]
                size += in_pool[row]
            return
        # Two at a time, which halves the chain of additions that each write waits for.
        for i in range(0, all_rows.shape[0] - 1, 2):
            row, other = all_rows[i], all_rows[i + 1]
            taken, also_taken = in_pool[row], in_pool[other]
            rows[size] = row
            rows[size + taken] = other
            size += taken + also_taken
        if all_rows.shape[0] % 2:
            rows[size] = all_rows[all_rows.shape[0] - 1]

    cdef void sort_by_cell(self, int32_t n_cells) noexcept nogil:
        """A counting sort. It is stable, so each cell keeps the pool's order."""
        cdef int32_t[::1] ends = self.cell_ends
        cdef Py_ssize_t i, size = self.pool.shape[0]
        cdef int32_t cell
        for i in range(n_cells + 1):
            ends[i] = 0
        for i in range(size):
            self.cell_of_row[self.pool[i]] = self.cells[i]
            ends[self.cells[i] + 1] += 1
        for i in range(n_cells):
            ends[i + 1] += ends[i]
        for i in range(size):
            cell = self.cell_of_row[self.ordered_rows[i]]
            self.sorted_rows[ends[cell]] = self.ordered_rows[i]
            self.sorted_keys[ends[cell]] = self.ordered_keys[i]
            ends[cell] += 1
