"""A stage for interactions: products of columns."""

from collections.abc import Iterator

import numpy as np

from ..._core.interactions import multiply, screen_products
from ..._core.moments import standardized
from .encoding import Rows
from .regression import Fit, Terms

_MAX_FACTORS = 32  # the screen takes their square times the rows
_MAX_PRODUCTS = 8  # per stage: the next one may find that these sufficed
_STRICTER = 5  # times the tests: a chance product also sets off all later stages
_N_LEADING = 4  # columns that may be two factors of a triple product


def products(fit: Fit) -> Iterator[Fit]:
    """Products of two or three linear terms."""
    problem, encoding = fit.problem, fit.problem.encoding
    terms = encoding.terms_of(problem.candidates[:_MAX_FACTORS])[:_MAX_FACTORS]
    if len(terms) < 2:
        return
    values, residual = encoding.read(terms), fit.ridge.probes[fit.main]
    factors, squares, n_tried = screen_products(
        values, encoding.tails[terms], residual, _N_LEADING, 2 * _MAX_PRODUCTS
    )
    n_tests = _STRICTER * n_tried
    # With normal factors, the sum would have a variance of one per row.
    factors = factors[squares > len(residual) * problem.critical(1, n_tests) / 2]
    if not len(factors):
        return
    candidates, spreads, tails = standardized(multiply(values, factors))
    evidence = fit.chi_squared(candidates, tails)
    best = (-evidence).argsort(kind="stable")[: max(0, min(_MAX_PRODUCTS, fit.room()))]
    best = best[evidence[best] > problem.critical(len(fit.residuals), n_tests)]
    if not len(best):
        return
    factors, spreads = factors[best], spreads[best, np.newaxis].astype(np.float32)

    def read(rows: Rows) -> np.ndarray:
        return multiply(encoding.read(terms, rows), factors) / spreads

    yield fit.plus(Terms(read, encoding.column_of[terms[factors]], len(best)))
