"""Stages for interactions: products of columns, and slopes that switch."""

from collections.abc import Iterator

import numpy as np

from .._core.interactions import multiply, place_switches, screen_products
from .._core.moments import standardized
from .encoding import Rows
from .regression import Fit, Terms

_MAX_FACTORS = 32  # the screen takes their square times the rows
_MAX_PRODUCTS = 8  # per stage: the next one may find that these sufficed
_STRICTER = 5  # times the tests: a chance product also sets off all later stages
_N_LEADING = 4  # columns that may form a switch, or two factors of a triple product


def _significant(fit: Fit, values: np.ndarray, n_tests: int) -> tuple[np.ndarray, ...]:
    """The best of these candidate terms, if they pass, and their spreads."""
    terms, spreads, tails = standardized(values)
    evidence = fit.chi_squared(terms, tails)
    best = (-evidence).argsort(kind="stable")[: max(0, min(_MAX_PRODUCTS, fit.room()))]
    best = best[evidence[best] > fit.problem.critical(len(fit.residuals), n_tests)]
    return best, spreads[best, np.newaxis].astype(np.float32)


def products(fit: Fit) -> Iterator[Fit]:
    """Products of two or three linear terms."""
    encoding = fit.problem.encoding
    terms = encoding.terms_of(fit.problem.candidates[:_MAX_FACTORS])[:_MAX_FACTORS]
    if len(terms) < 2:
        return
    values, residual = encoding.read(terms), fit.ridge.probes[fit.main]
    factors, squares, n_tried = screen_products(
        values, encoding.tails[terms], residual, _N_LEADING, 2 * _MAX_PRODUCTS
    )
    n_tests = _STRICTER * n_tried
    # With normal factors, the sum would have a variance of one per row.
    factors = factors[squares > len(residual) * fit.problem.critical(1, n_tests) / 2]
    if not len(factors):
        return
    candidates = multiply(values, factors)
    best, spreads = _significant(fit, candidates, n_tests)
    if not len(best):
        return
    factors = factors[best]

    def read(rows: Rows) -> np.ndarray:
        return multiply(encoding.read(terms, rows), factors) / spreads

    columns = encoding.column_of[terms[factors]]
    yield fit.plus(Terms(read, columns, len(best)), candidates[best] / spreads)


def switches(fit: Fit) -> Iterator[Fit]:
    """A column that counts only above some value of another."""
    if fit.is_linear:
        return
    encoding = fit.problem.encoding
    columns = fit.columns[~encoding.table.unordered[fit.columns]][:_N_LEADING]
    if len(columns) < 2:
        return
    terms = encoding.starts[columns]
    orders = np.array([encoding.sample_order(j) for j in columns.tolist()])
    cuts, novel = place_switches(
        encoding.read(terms), orders, fit.ridge.probes[fit.main]
    )
    # Only what the design lacks of a candidate can add to it.
    fit.ridge.take_out_of(novel)
    best, _ = _significant(fit, novel, len(cuts) * encoding.n_sample)
    if not len(best):
        return
    pairs = terms[np.argwhere(~np.eye(len(terms), dtype=bool))[best]]
    cuts = cuts[best, np.newaxis]

    def read(rows: Rows) -> np.ndarray:
        slopes, gates = (encoding.read(own, rows) for own in pairs.T)
        return slopes * (gates > cuts)

    yield fit.plus(Terms(read, encoding.column_of[pairs], degrees=2 * len(best)))
