"""A stage for interactions: products of columns."""

from collections.abc import Iterator

import numpy as np

from .encoding import Rows
from .problem import SHORTLIST
from .regression import Fit, Terms
from .scores import standardize, tails_of

_N_LEADING = 4  # terms that may be two factors of a triple product


def products(fit: Fit) -> Iterator[Fit]:
    """Products of two or three linear terms."""
    problem, encoding = fit.problem, fit.problem.encoding
    terms = encoding.terms_of(problem.ranked[:SHORTLIST])[:SHORTLIST]
    if len(terms) < 2:
        return
    values, residual = encoding.read(terms), fit.standardized[fit.main]
    # A product's factors need not go with it, but their squares go with its size.
    size = np.abs(residual)
    in_size = np.abs(np.square(values) @ (size - size.mean()))
    leading = np.argsort(-in_size / (1 + encoding.tails[terms]))[:_N_LEADING]
    # A product of two has the first factor twice in `factors`.
    firsts = np.arange(len(terms))[:, np.newaxis].repeat(2, axis=1)
    pairs = leading[np.argwhere(np.tri(len(leading), k=-1, dtype=bool))]
    firsts = np.concatenate([firsts, pairs])
    left = np.concatenate([values, values[pairs[:, 0]] * values[pairs[:, 1]]])
    sums = left @ (values * residual).T
    squares = np.square(sums * np.tri(len(left), len(terms), k=-1, dtype=bool)).ravel()
    # Five times the tests, as a chance product also sets off all later stages.
    n_tests = 5 * max(int(np.count_nonzero(squares)), 1)
    # With normal factors, a sum has a variance of one per row. Others get the benefit
    # of the doubt until the exact test.
    (best,) = np.nonzero(squares > len(residual) * problem.critical(1, n_tests) / 2)
    best = best[np.argsort(-squares[best])][: max(0, min(SHORTLIST, fit.room()))]
    if not len(best):
        return
    factors = np.column_stack([firsts[best // len(terms)], best % len(terms)])
    candidates = _multiply(values, factors)
    scaled = standardize(candidates)
    evidence = fit.chi_squared(scaled, tails_of(scaled))
    (kept,) = np.nonzero(evidence > problem.critical(len(fit.residuals), n_tests))
    if not len(kept):
        return
    factors = factors[kept]
    spreads = candidates[kept].std(axis=1, keepdims=True)

    def read(rows: Rows) -> np.ndarray:
        return _multiply(encoding.read(terms, rows), factors) / spreads

    yield fit.plus(Terms(read, encoding.column_of[terms[factors]], len(factors)))


def _multiply(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    first, second, third = factors.T
    found, is_triple = values[second] * values[third], first != second
    found[is_triple] *= values[first[is_triple]]
    return found
