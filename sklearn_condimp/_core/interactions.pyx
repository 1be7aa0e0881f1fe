"""Screens for products and steps that go with a regression's residual."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport uint8_t

from .algebra cimport dot, inner_products
from .moments cimport subtract_mean

cdef enum:
    MAX_DEPTH = 128  # a row of steps is peeled off one at a time


def screen_products(
    const float[:, ::1] terms,
    const double[::1] tails,
    const float[::1] residual,
    Py_ssize_t n_leading,
    Py_ssize_t most,
):
    """The `most` products of two or three terms that go best with `residual`.

    It returns their factors (n_found, 3), as `multiply` takes them; their squared
    sums with the residual; and the number that were tried.
    """
    cdef Py_ssize_t size = terms.shape[0], n = terms.shape[1], a, b, i, k
    n_leading = min(n_leading, size)
    cdef Py_ssize_t n_left = size + n_leading * (n_leading - 1) // 2, n_tried = 0
    cdef float[:, ::1] left = np.empty((n_left + size + 1, n), dtype=np.float32)
    cdef float[:, ::1] right = left[n_left:]
    cdef float[:, ::1] sums = np.empty((n_left + 1, size), dtype=np.float32)
    cdef Py_ssize_t[:, ::1] pairs = np.empty((n_left + n_leading, 2), dtype=np.intp)
    factors, squares = np.empty((most, 3), dtype=np.intp), np.zeros(most)
    cdef Py_ssize_t[:, ::1] best = factors
    cdef double[::1] strengths = squares
    cdef float* spread = &right[size, 0]
    cdef float* in_spread = &sums[n_left, 0]
    cdef const float* x
    cdef double strength
    with nogil:
        for i in range(n):
            spread[i] = fabs(residual[i])
        subtract_mean(spread, spread, n)
        # A product's factors need not go with it, but their squares go with its square.
        for a in range(size):
            x, pairs[a, 0], pairs[a, 1] = &terms[a, 0], a, a
            for i in range(n):
                left[a, i] = x[i] * x[i]
            in_spread[a] = fabs(dot(&left[a, 0], spread, n)) / (1 + tails[a])
            for i in range(n):
                left[a, i], right[a, i] = x[i], x[i] * residual[i]
        k = size
        for a in range(n_leading):
            b = 0
            for i in range(size):
                b = i if in_spread[i] > in_spread[b] else b
            in_spread[b], pairs[n_left + a, 0] = -1, b
        for a in range(n_leading):
            for b in range(a + 1, n_leading):
                pairs[k, 0], pairs[k, 1] = pairs[n_left + a, 0], pairs[n_left + b, 0]
                for i in range(n):
                    left[k, i] = terms[pairs[k, 0], i] * terms[pairs[k, 1], i]
                k += 1
        inner_products(&left[0, 0], n_left, &right[0, 0], size, n, &sums[0, 0])
        for a in range(n_left):
            for b in range(min(a, size)):
                strength, k = sums[a, b] * <double>sums[a, b], most
                n_tried += strength > 0
                while k and strength > strengths[k - 1]:
                    k -= 1
                if k < most:
                    for i in range(most - 1, k, -1):
                        strengths[i] = strengths[i - 1]
                        best[i, 0], best[i, 1] = best[i - 1, 0], best[i - 1, 1]
                        best[i, 2] = best[i - 1, 2]
                    strengths[k], best[k, 2] = strength, b
                    best[k, 0], best[k, 1] = pairs[a, 0], pairs[a, 1]
    k = min(most, n_tried)
    return factors[:k], squares[:k], n_tried


def multiply(const float[:, ::1] terms, const Py_ssize_t[:, ::1] factors):
    """A product per row of `factors`. In one of two terms, the first stands twice."""
    values = np.empty((factors.shape[0], terms.shape[1]), dtype=np.float32)
    cdef float[:, ::1] out = values
    cdef Py_ssize_t k, i, a, b, c
    with nogil:
        for k in range(factors.shape[0]):
            a, b, c = factors[k, 0], factors[k, 1], factors[k, 2]
            for i in range(terms.shape[1]):
                out[k, i] = terms[b, i] * terms[c, i]
            for i in range(terms.shape[1] if a != b else 0):
                out[k, i] *= terms[a, i]
    return values


def find_steps(
    const double[::1] sums, const double[::1] counts, double penalty, double smallest
):
    """The levels before which a series jumps: a tree, pruned from below.

    `sums` and `counts` are cumulative over ordered levels, from 0. Each jump must gain
    `penalty` on average, as the first split of a periodic pattern gains nothing.
    """
    found = np.zeros(sums.shape[0], dtype=np.uint8)
    cdef uint8_t[::1] is_edge = found
    cdef Py_ssize_t size = sums.shape[0] - 1
    with nogil:
        split(&sums[0], &counts[0], &is_edge[0], size, penalty, smallest, 0)
    return np.flatnonzero(found)


cdef double split(
    const double* sums,
    const double* counts,
    uint8_t* is_edge,
    Py_ssize_t size,
    double penalty,
    double smallest,
    int depth,
) noexcept nogil:
    """Mark the edges among the first `size` levels, and return their net gain."""
    cdef double n = counts[size] - counts[0], mean = (sums[size] - sums[0]) / n
    cdef double gain = 0, own, n_left
    cdef Py_ssize_t i, best = 0
    for i in range(1, size if depth < MAX_DEPTH else 0):
        n_left = counts[i] - counts[0]
        if smallest <= n_left <= n - smallest:
            own = (sums[i] - sums[0] - mean * n_left) ** 2 * n / (n_left * (n - n_left))
            if own > gain:
                gain, best = own, i
    if not best:
        return 0
    gain += split(sums, counts, is_edge, best, penalty, smallest, depth + 1) - penalty
    gain += split(
        sums + best, counts + best, is_edge + best, size - best, penalty, smallest,
        depth + 1,
    )
    is_edge[best] = 1
    for i in range(1, size if gain <= 0 else 0):
        is_edge[i] = 0
    return max(gain, 0)
