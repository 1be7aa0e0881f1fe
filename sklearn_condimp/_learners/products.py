"""Stages for interactions: products of columns, and slopes that switch."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from .encoding import Rows
from .regression import Fit, Terms
from .scores import standardize

_MAX_FACTORS = 32  # the screen takes their square times the rows
_MAX_PRODUCTS = 8  # per stage: the next one may find that these sufficed
_STRICTER = 5  # times the tests: a chance product also sets off all later stages
_N_LEADING = 4  # columns that may form a switch, or two factors of a triple product


def _significant(fit: Fit, values: np.ndarray, n_tests: int) -> tuple[np.ndarray, ...]:
    """The best of these candidate terms, if they pass, and their spreads."""
    terms = standardize(values)
    evidence = fit.chi_squared(terms)
    best = np.argsort(-evidence, kind="stable")[
        : max(0, min(_MAX_PRODUCTS, fit.room()))
    ]
    best = best[evidence[best] > fit.problem.critical(len(fit.residuals), n_tests)]
    return best, values[best].std(axis=1, keepdims=True)


def products(fit: Fit) -> Iterator[Fit]:
    """Products of two or three linear terms."""
    encoding = fit.problem.encoding
    terms = encoding.terms_of(fit.problem.candidates)[:_MAX_FACTORS]
    if len(terms) < 2:
        return
    values, residual = encoding.read(terms), fit.probes[fit.main]
    # A product's factors need not go with it, but their squares go with its square.
    in_spread = np.abs(np.square(values) @ (np.abs(residual) - np.abs(residual).mean()))
    leading = np.argsort(-in_spread / (1 + encoding.tails[terms]))[:_N_LEADING]
    pairs = np.array(list(combinations(leading, 2)))
    left = np.concatenate([values, values[pairs[:, 0]] * values[pairs[:, 1]]])
    strength = np.abs(left @ (values * residual).T)
    strength = np.tril(strength, -1)
    n_tests = _STRICTER * int(np.count_nonzero(strength))
    # With normal factors, the sum would have a variance of one per row.
    a, b = np.nonzero(
        strength**2 > len(residual) * fit.problem.critical(1, n_tests) / 2
    )
    if not len(a):
        return
    strongest = np.argsort(-strength[a, b], kind="stable")[: 2 * _MAX_PRODUCTS]
    a, b = a[strongest], b[strongest]
    best, spreads = _significant(fit, left[a] * values[b], n_tests)
    if not len(best):
        return
    a, b = a[best], b[best]
    factors = np.concatenate([np.arange(len(terms)).repeat(2).reshape(-1, 2), pairs])
    factors = terms[np.column_stack([factors[a], b])]
    is_triple = (a >= len(terms))[:, np.newaxis]

    def read(rows: Rows) -> np.ndarray:
        first, second, third = (encoding.read(own, rows) for own in factors.T)
        return np.where(is_triple, first, 1) * second * third / spreads

    yield fit.plus(Terms(read, encoding.column_of[factors], degrees=len(best)))


def switches(fit: Fit) -> Iterator[Fit]:
    """A column that counts only above some value of another."""
    encoding = fit.problem.encoding
    columns = fit.columns[~encoding.table.unordered[fit.columns]][:_N_LEADING]
    if fit.is_linear or len(columns) < 2:
        return
    terms = encoding.starts[columns]
    values, residual = encoding.read(terms), fit.probes[fit.main]
    orders = np.argsort(values, axis=1)
    # Whatever smooth terms have been fitted, the running sum peaks right at a jump.
    sums = np.abs(np.cumsum((values * residual)[:, orders], axis=2))
    slope, gate = np.nonzero(~np.eye(len(terms), dtype=bool))
    cuts = values[gate, orders[gate, sums[slope, gate].argmax(axis=1)]][:, np.newaxis]
    candidates = (values[gate] > cuts) * values[slope]
    # Only what the design lacks of a candidate can add to it.
    overlap = fit.inverse @ (fit.design @ candidates.T)
    novel = candidates - overlap.T.astype(np.float32) @ fit.design
    best, _ = _significant(fit, novel, len(cuts) * encoding.n_sample)
    if not len(best):
        return
    pairs, cuts = terms[np.column_stack([slope, gate])[best]], cuts[best]

    def read(rows: Rows) -> np.ndarray:
        return encoding.read(pairs[:, 0], rows) * (
            encoding.read(pairs[:, 1], rows) > cuts
        )

    yield fit.plus(Terms(read, encoding.column_of[pairs], degrees=2 * len(best)))
