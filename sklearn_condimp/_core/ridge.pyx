"""A ridge regression that grows by groups of terms, each with a penalty of its own."""

import numpy as np

cimport cython
from libc.math cimport fabs, log1p
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dgemm
from scipy.linalg.cython_lapack cimport dlauum, dpotrf, dtrtri

from .algebra cimport dot, inner_products, multiply, subtract_product
from .moments cimport rescale, subtract_mean, tail_of

cdef enum:
    MAX_STEPS = 4  # toward a penalty: a sharp surface needs three


cdef double factorize(
    const double[:, ::1] gram, double penalty, double[:, ::1] root
) noexcept nogil:
    """Make `root` the inverse Cholesky factor of gram + penalty. Return the penalty.

    It is raised where rounding has left the sum indefinite.
    """
    cdef int size = gram.shape[0], failed = 1, i, j, _
    for _ in range(20):
        for i in range(size):
            for j in range(size):
                root[i, j] = gram[i, j] if j >= i else 0
            root[i, i] += penalty
        dpotrf("L", &size, &root[0, 0], &size, &failed)
        if not failed:
            break
        penalty *= 10
    dtrtri("L", "N", &size, &root[0, 0], &size, &failed)
    return penalty


cdef double sum_of_squares(const double[:, ::1] values) noexcept nogil:
    cdef double found = 0
    cdef Py_ssize_t i, j
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            found += values[i, j] * values[i, j]
    return found


@cython.final
cdef class Ridge:
    """The fit of centred float32 `targets` (n_targets, n) on no terms.

    `n_rows` of the n count; the others are 0 in every term. `gram`, if given, has the
    centred products of some known terms, which are then looked up.
    """

    cdef Ridge parent
    cdef const float[:, ::1] _targets, gram
    cdef float[:, ::1] _terms, _residuals, _probes
    cdef const Py_ssize_t[::1] known
    cdef bint is_known
    cdef double[:, ::1] inverse, slopes  # (size, size) and (size, n_targets)
    cdef double[::1] _tails
    cdef double n_rows
    cdef readonly Py_ssize_t size  # of the design
    cdef readonly double penalty  # of the last group
    cdef readonly double squares  # of the residuals
    cdef readonly double trace  # of the hat matrix
    cdef readonly double least_tail
    # The last group, centred; the residuals; those standardized; and their tails.
    cdef readonly object terms, residuals, probes, tails
    cdef readonly object targets
    cdef readonly object coefficients  # (n_targets, size)

    def __init__(self, targets, double n_rows, gram=None):
        self._targets = self.targets = targets
        self.n_rows, self.gram = n_rows, gram
        self.allocate(0)
        self.inverse = np.empty((0, 0))
        with nogil:
            self.summarize()

    cdef allocate(self, Py_ssize_t size):
        cdef Py_ssize_t n_targets = self._targets.shape[0], n = self._targets.shape[1]
        self.size = size
        self._residuals = self.residuals = np.empty((n_targets, n), dtype=np.float32)
        self._probes = self.probes = np.empty((n_targets, n), dtype=np.float32)
        self._tails = self.tails = np.empty(n_targets)
        self.slopes = slopes = np.empty((size, n_targets))
        self.coefficients = slopes.T
        memcpy(&self._residuals[0, 0], &self._targets[0, 0], 4 * n_targets * n)

    cdef void summarize(self) noexcept nogil:
        cdef Py_ssize_t t, n = self._targets.shape[1]
        self.squares, self.least_tail = 0, n
        for t in range(self._targets.shape[0]):
            self.squares += dot(&self._residuals[t, 0], &self._residuals[t, 0], n)
            rescale(&self._residuals[t, 0], &self._probes[t, 0], n)
            self._tails[t] = tail_of(&self._probes[t, 0], n)
            self.least_tail = min(self.least_tail, self._tails[t])

    def plus(self, const float[:, ::1] values, double spent, known=None):
        """The fit with these terms too. `spent` is the degrees of freedom so far.

        With `known`, the terms are those rows of `values`, and of `gram` if any.
        """
        cdef Ridge new = Ridge.__new__(Ridge)
        cdef Py_ssize_t n_old = self.size, n = values.shape[1], k
        cdef Py_ssize_t n_new = values.shape[0] if known is None else len(known)
        cdef Py_ssize_t n_targets = self._targets.shape[0]
        cdef bint picks = known is not None
        new.parent, new._targets, new.n_rows = self, self._targets, self.n_rows
        new.targets = self.targets
        new.gram, new.is_known = self.gram, picks and self.gram is not None
        if picks:
            new.known = known
        new._terms = new.terms = np.empty((n_new, n), dtype=np.float32)
        new.allocate(n_old + n_new)
        new.inverse = np.empty((new.size, new.size))
        cdef float[::1] work = np.empty(new.size * max(n_new, n_targets), np.float32)
        cdef double[:, ::1] wide = np.empty((3 * new.size, n_new))
        cdef double[:, ::1] narrow = np.empty((2 * n_new, n_targets))
        with nogil:
            for k in range(n_new):
                subtract_mean(
                    &values[new.known[k] if picks else k, 0], &new._terms[k, 0], n
                )
            new.solve(spent, &work[0], wide, narrow)
            for k in range(new.size * n_targets):
                work[k] = (&new.slopes[0, 0])[k]
            new.subtract(&work[0], new._residuals)
            new.summarize()
            new.trace = new.size - new.shrinkage(new.inverse)
        return new

    cdef void solve(
        self, double spent, float* work, double[:, ::1] wide, double[:, ::1] narrow
    ) noexcept nogil:
        """With the old terms solved for, the new ones are a small problem."""
        cdef int n_old = self.parent.size, n_new = self.size - n_old, size = self.size
        cdef int n_targets = narrow.shape[1], failed, i, j
        cdef double[:, ::1] overlap = wide[:n_old], gram = wide[n_old:size]
        cdef double[:, ::1] carried = wide[size:size + n_old]
        cdef double[:, ::1] inverse = wide[size + n_old:2 * size]
        cdef double[:, ::1] mixed = wide[2 * size:2 * size + n_old]
        cdef double[:, ::1] moments = narrow[:n_new], slopes = self.slopes[n_old:]
        self.overlap(self, work)
        for i in range(size * n_new):
            (&wide[0, 0])[i] = work[i]
        inner_products(
            &self._terms[0, 0], n_new, &self.parent._residuals[0, 0], n_targets,
            self._terms.shape[1], work,
        )
        for i in range(n_new * n_targets):
            (&moments[0, 0])[i] = work[i]
        multiply(1, self.parent.inverse, False, overlap, 0, carried)
        multiply(-1, overlap, True, carried, 1, gram)
        self.penalize(gram, moments, spent, inverse, narrow[n_new:], slopes)
        dlauum("L", &n_new, &inverse[0, 0], &n_new, &failed)
        for i in range(n_new):
            for j in range(i):
                inverse[i, j] = inverse[j, i]
        multiply(1, inverse, False, moments, 0, slopes)
        self.slopes[:n_old] = self.parent.slopes
        multiply(-1, carried, False, slopes, 1, self.slopes[:n_old])
        multiply(-1, carried, False, inverse, 0, mixed)
        self.assemble(carried, mixed, inverse)

    cdef void penalize(
        self,
        const double[:, ::1] gram,
        const double[:, ::1] moments,
        double spent,
        double[:, ::1] root,
        double[:, ::1] half,
        double[:, ::1] slopes,
    ) noexcept nogil:
        """Choose the penalty, and leave in `root` what `factorize` gives for it.

        MacKay's iteration toward the greatest evidence, from a prior under which the
        terms explain as much as they leave. One step does, unless it goes far down.
        """
        cdef double left = self.parent.squares, n_new = gram.shape[0]
        cdef double floor = 1e-6 * self.n_rows  # float32 sums are no more exact
        cdef double n_cells = self._targets.shape[0] * self._targets.shape[1]
        cdef double penalty = factorize(gram, max(n_new * left / n_cells, floor), root)
        cdef double effective, size, noise, better
        cdef int step
        for step in range(MAX_STEPS):
            multiply(1, root, True, moments, 0, half)
            multiply(1, root, False, half, 0, slopes)
            effective = n_new - penalty * sum_of_squares(root)
            size = sum_of_squares(slopes) + 1e-12
            noise = max(left - sum_of_squares(half) - penalty * size, 0)
            noise /= max(self.n_rows - spent - effective, 1)
            better = min(max(noise * effective / size, floor), 1e3 * self.n_rows)
            if step and better > penalty / 2:
                break
            penalty = factorize(gram, better, root)
        self.penalty = penalty

    cdef void assemble(
        self,
        const double[:, ::1] carried,
        const double[:, ::1] mixed,
        const double[:, ::1] inverse,
    ) noexcept nogil:
        """The inverse of the whole penalized Gram matrix, from its blocks."""
        cdef int n_old = carried.shape[0], n_new = carried.shape[1], size = self.size
        cdef int i, j
        cdef double one = 1, minus = -1
        for i in range(n_old):
            memcpy(&self.inverse[i, 0], &self.parent.inverse[i, 0], 8 * n_old)
            for j in range(n_new):
                self.inverse[i, n_old + j] = self.inverse[n_old + j, i] = mixed[i, j]
        for i in range(n_new):
            memcpy(&self.inverse[n_old + i, n_old], &inverse[i, 0], 8 * n_new)
        if n_old:
            dgemm(
                "T", "N", &n_old, &n_old, &n_new, &minus, <double*>&carried[0, 0],
                &n_new, <double*>&mixed[0, 0], &n_new, &one, &self.inverse[0, 0], &size,
            )

    cdef double shrinkage(self, const double[:, ::1] inverse) noexcept nogil:
        cdef double found = 0
        cdef Py_ssize_t i
        if not self.size:
            return 0
        for i in range(self.parent.size, self.size):
            found += inverse[i, i]
        return self.penalty * found + self.parent.shrinkage(inverse)

    cdef void overlap(self, Ridge other, float* out) noexcept nogil:
        """The products of the whole design with the last group of `other`."""
        cdef Py_ssize_t n_other = other._terms.shape[0], i, j
        if not self.size:
            return
        self.parent.overlap(other, out)
        out += self.parent.size * n_other
        if self.is_known and other.is_known:
            for i in range(self.known.shape[0]):
                for j in range(n_other):
                    out[i * n_other + j] = self.gram[self.known[i], other.known[j]]
        else:
            inner_products(
                &self._terms[0, 0], self._terms.shape[0], &other._terms[0, 0], n_other,
                self._terms.shape[1], out,
            )

    cdef void subtract(self, const float* weights, float[:, ::1] out) noexcept nogil:
        """Take the design times `weights` (size, len(out)) from `out`."""
        if self.size:
            self.parent.subtract(weights, out)
            subtract_product(
                &out[0, 0], out.shape[0], weights + self.parent.size * out.shape[0],
                &self._terms[0, 0], self._terms.shape[0], out.shape[1],
            )

    def less(self, offsets):
        """The fit, with the same penalties, of the targets less centred `offsets`."""
        cdef Ridge new = Ridge.__new__(Ridge)
        new._targets = new.targets = self.targets - offsets
        new.n_rows, new.gram, new.inverse = self.n_rows, self.gram, self.inverse
        new.parent, new.penalty, new.trace = self.parent, self.penalty, self.trace
        if self.size:
            new._terms = new.terms = self.terms
        if self.is_known:
            new.known, new.is_known = self.known, True
        new.allocate(self.size)
        new.coefficients[:] = self.take_out_of(new.residuals).T
        with nogil:
            new.summarize()
        return new

    def take_out_of(self, float[:, ::1] values):
        """Leave in `values` (n_terms, n) their residuals, and return their slopes."""
        cdef Ridge other = Ridge.__new__(Ridge)
        cdef Py_ssize_t n_terms = values.shape[0], i
        cdef float[::1] work = np.empty(self.size * n_terms + 1, dtype=np.float32)
        cdef double[:, ::1] both = np.empty((2 * self.size, n_terms))
        other._terms = values
        with nogil:
            self.overlap(other, &work[0])
            for i in range(self.size * n_terms):
                (&both[0, 0])[i] = work[i]
            multiply(1, self.inverse, False, both[:self.size], 0, both[self.size:])
            for i in range(self.size * n_terms):
                work[i] = (&both[self.size, 0])[i]
            self.subtract(&work[0], values)
        return np.asarray(both[self.size:])

    def evidence(self, const float[:, ::1] terms, const double[::1] tails):
        """A chi-squared for each residual and standardized term: (n_targets, n_terms).

        Two rare values that meet by chance correlate strongly, so this is Bennett's
        bound: n r² for normal terms, and a Poisson likelihood ratio for rare flags.
        """
        cdef Py_ssize_t n_terms = terms.shape[0], n = terms.shape[1], t, k
        cdef Py_ssize_t n_targets = self._probes.shape[0]
        found = np.empty((n_targets, n_terms))
        cdef double[:, ::1] out = found
        cdef float[:, ::1] sums = np.empty((n_terms, n_targets), dtype=np.float32)
        cdef double jump, u
        if not n_terms:
            return found
        with nogil:
            inner_products(
                &terms[0, 0], n_terms, &self._probes[0, 0], n_targets, n, &sums[0, 0]
            )
            for t in range(n_targets):
                for k in range(n_terms):
                    jump = self._tails[t] * tails[k]
                    # Less half a meeting, as a correction for continuity.
                    u = jump * max(fabs(sums[k, t]) - jump / 2, 0) / n
                    out[t, k] = 2 * self.n_rows * ((1 + u) * log1p(u) - u) / jump**2
        return found
