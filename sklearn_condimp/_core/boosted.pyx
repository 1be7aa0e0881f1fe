"""Add up a booster's trees, before and after each exchange.

Boosted trees are small, so a node handles a whole block of rows at once, as a set with
one bit per row. An exchange is followed only below a split on its own columns, and
only the rows that it takes to another leaf are touched.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

cdef extern from *:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    static int lowest_bit(unsigned long long word) {
        unsigned long position;
        _BitScanForward64(&position, word);
        return (int)position;
    }
    #else
    #define lowest_bit __builtin_ctzll
    #endif
    """
    int lowest_bit(uint64_t word) noexcept nogil

cdef enum:
    # Of a set of rows: enough to repay the visit of a node, with a tree's sets cached.
    WORDS = 16
    BLOCK = 64 * WORDS

cdef enum:
    OLD, NEW  # a row's values, before and after the exchange


# Some rows that reach a leaf: bit i of `word` stands for row `first` + i.
cdef struct Arrival:
    uint64_t word
    int32_t first
    int32_t leaf


ARRIVAL = np.dtype("u8, i4, i4")


cdef inline void divide(
    const uint64_t* rows, const uint64_t* right, uint64_t* low, uint64_t* high
) noexcept nogil:
    cdef uint64_t parts[2][WORDS]  # local, so the compiler knows that nothing overlaps
    cdef int w
    for w in range(WORDS):
        parts[0][w], parts[1][w] = rows[w] & ~right[w], rows[w] & right[w]
    memcpy(low, parts[0], sizeof(parts[0]))
    memcpy(high, parts[1], sizeof(parts[1]))


@cython.final
cdef class BoostedWalk:
    """Walks `records.BinnedTrees`. `slot_of` has each column's exchange, or -1."""

    cdef const int32_t[::1] roots, outputs, column, flip_starts, flips, bin_starts
    cdef const int32_t[:, ::1] children
    cdef const double[::1] values
    cdef const int32_t[::1] slot_of
    cdef uint8_t[::1] is_first  # no node above it splits on the same exchange
    cdef uint64_t[:, :, ::1] at_least  # (n_bins, 2): the rows in this bin or a later
    # Per node of the current tree: the rows that would go right, those that reach it,
    # and those that reach it after the current exchange.
    cdef uint64_t[:, :, ::1] right
    cdef uint64_t[:, ::1] reached, arriving
    cdef int32_t[::1] stack
    cdef Arrival[::1] arrivals
    cdef double[::1] before, zeros  # `before`: what the current tree gives each row

    def __init__(self, trees, slot_of):
        self.roots, self.outputs = trees.roots, trees.outputs
        self.children, self.column = trees.children, trees.column
        self.flip_starts, self.flips = trees.flip_starts, trees.flips
        self.bin_starts, self.values = trees.bin_starts, trees.values
        self.slot_of = slot_of
        largest = np.diff(trees.roots).max()
        n_bins = trees.bin_starts[len(slot_of)]
        self.at_least = np.empty((n_bins, 2, WORDS), dtype=np.uint64)
        self.right = np.empty((largest, 2, WORDS), dtype=np.uint64)
        self.reached, self.arriving = np.empty((2, largest, WORDS), dtype=np.uint64)
        self.stack = np.empty(largest + 1, dtype=np.int32)
        self.arrivals = np.empty(largest * WORDS + 1, dtype=ARRIVAL)
        self.before, self.zeros = np.zeros((2, BLOCK))
        self.is_first = np.zeros(len(trees.column), dtype=np.uint8)
        self.mark_first(np.full(len(trees.column), -1, dtype=np.int32))

    cdef void mark_first(self, int32_t[::1] parents) noexcept nogil:
        cdef int32_t node, above, slot
        for node in range(self.column.shape[0]):
            if self.column[node] < 0:
                continue
            parents[self.children[node, 0]] = parents[self.children[node, 1]] = node
            slot, above = self.slot_of[self.column[node]], parents[node]
            while above >= 0 and self.slot_of[self.column[above]] != slot:
                above = parents[above]
            self.is_first[node] = slot >= 0 and above < 0

    def add(
        self,
        const int32_t[:, :] old,
        const int32_t[:, :] new,
        double[:, :, ::1] sums,
    ):
        """Add to `sums` the trees' total, and then each exchange's change in it.

        `old` and `new` are bins, (n_columns, n_rows), counted within each column.
        `sums` is (1 + n_slots, n_outputs, n_rows).
        """
        cdef Py_ssize_t block, start, size, i
        cdef int32_t tree, root, node, output, slot
        with nogil:
            for block in range((old.shape[1] + BLOCK - 1) // BLOCK):
                start = block * BLOCK
                size = min(BLOCK, old.shape[1] - start)
                self.sort_rows(old[:, start:start + size], OLD)
                self.sort_rows(new[:, start:start + size], NEW)
                for tree in range(self.outputs.shape[0]):
                    root, output = self.roots[tree], self.outputs[tree]
                    self.before[:] = 0
                    self.add_leaves(
                        self.walk(root, self.roots[tree + 1]), self.before, False
                    )
                    for i in range(size):
                        sums[0, output, start + i] += self.before[i]
                    for node in range(root, self.roots[tree + 1]):
                        if self.is_first[node]:
                            slot = self.slot_of[self.column[node]]
                            self.add_leaves(
                                self.walk_exchanged(root, node, slot),
                                sums[1 + slot, output, start:start + size],
                                True,
                            )

    cdef void sort_rows(self, const int32_t[:, :] bins, int side) noexcept nogil:
        cdef uint64_t[:, :, ::1] sets = self.at_least
        cdef Py_ssize_t column, first, end, i, k, w
        for column in range(bins.shape[0]):
            first, end = self.bin_starts[column], self.bin_starts[column + 1]
            for k in range(first, end):
                for w in range(WORDS):
                    sets[k, side, w] = 0
            for i in range(bins.shape[1]):
                assert 0 <= bins[column, i] < end - first
                sets[first + bins[column, i], side, i >> 6] |= <uint64_t>1 << (i & 63)
            for k in range(end - 2, first - 1, -1):
                for w in range(WORDS):
                    sets[k, side, w] |= sets[k + 1, side, w]

    cdef Py_ssize_t walk(self, int32_t root, int32_t end) noexcept nogil:
        """Take the unchanged rows to their leaves. Returns the number of arrivals."""
        cdef uint64_t[:, :, ::1] right = self.right, at_least = self.at_least
        cdef uint64_t[:, ::1] reached = self.reached
        cdef uint64_t sides[2][WORDS]
        cdef Py_ssize_t node, at, k, w, flip, low, high, n_arrivals = 0
        # A pruned tree keeps nodes that have no parent.
        memset(&reached[0, 0], 0, (end - root) * WORDS * sizeof(uint64_t))
        for w in range(WORDS):
            reached[0, w] = at_least[0, OLD, w]
        for node in range(root, end):
            at = node - root
            if self.column[node] < 0:
                n_arrivals = self.arrive(&reached[at, 0], node, n_arrivals)
                continue
            for w in range(WORDS):
                sides[OLD][w] = sides[NEW][w] = 0
            for k in range(self.flip_starts[node], self.flip_starts[node + 1]):
                flip = self.flips[k]
                for w in range(WORDS):
                    sides[OLD][w] ^= at_least[flip, OLD, w]
                    sides[NEW][w] ^= at_least[flip, NEW, w]
            low, high = self.children[node, 0] - root, self.children[node, 1] - root
            for w in range(WORDS):
                right[at, OLD, w], right[at, NEW, w] = sides[OLD][w], sides[NEW][w]
            divide(&reached[at, 0], sides[OLD], &reached[low, 0], &reached[high, 0])
        return n_arrivals

    cdef Py_ssize_t walk_exchanged(
        self, int32_t root, int32_t top, int32_t slot
    ) noexcept nogil:
        """Likewise for the rows that an exchange turns, at `top` or below it."""
        cdef uint64_t[:, :, ::1] right = self.right
        cdef uint64_t[:, ::1] reached = self.reached, arriving = self.arriving
        cdef Py_ssize_t node, at, w, low, high, depth = 1, n_arrivals = 0
        cdef const uint64_t* new
        cdef uint64_t turned[WORDS]
        for w in range(WORDS):
            arriving[top - root, w] = reached[top - root, w]
        self.stack[0] = top
        while depth:
            depth -= 1
            node = self.stack[depth]
            at = node - root
            if self.column[node] < 0:
                for w in range(WORDS):
                    turned[w] = arriving[at, w] & ~reached[at, w]
                n_arrivals = self.arrive(turned, node, n_arrivals)
                continue
            low, high = self.children[node, 0] - root, self.children[node, 1] - root
            new = &right[at, NEW if self.slot_of[self.column[node]] == slot else OLD, 0]
            divide(&arriving[at, 0], new, &arriving[low, 0], &arriving[high, 0])
            self.stack[depth], self.stack[depth + 1] = root + low, root + high
            depth += 2
        return n_arrivals

    cdef inline Py_ssize_t arrive(
        self, const uint64_t* rows, int32_t leaf, Py_ssize_t n_arrivals
    ) noexcept nogil:
        cdef Arrival* arrivals = &self.arrivals[0]
        cdef int32_t w
        assert n_arrivals + WORDS <= self.arrivals.shape[0]
        for w in range(WORDS):
            arrivals[n_arrivals] = Arrival(rows[w], 64 * w, leaf)
            n_arrivals += rows[w] != 0
        return n_arrivals

    cdef void add_leaves(
        self, Py_ssize_t n_arrivals, double[::1] sums, bint as_change
    ) noexcept nogil:
        """Add each leaf's value to its rows.

        Each round takes one row from every word: a loop to the end of one word would
        be a branch that the processor cannot guess.
        """
        cdef Arrival[::1] arrivals = self.arrivals
        cdef const double[::1] values = self.values, before = self.zeros
        cdef Py_ssize_t i, row, n_left
        cdef Arrival arrival
        if as_change:
            before = self.before
        while n_arrivals:
            n_left = 0
            for i in range(n_arrivals):
                arrival = arrivals[i]
                row = arrival.first + lowest_bit(arrival.word)
                sums[row] += values[arrival.leaf] - before[row]
                arrival.word &= arrival.word - 1
                arrivals[n_left] = arrival
                n_left += arrival.word != 0
            n_arrivals = n_left
