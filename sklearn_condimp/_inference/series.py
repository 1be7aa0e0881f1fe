"""Rows in time: whether they look like a series, and what that does to a variance."""

from copy import copy
from dataclasses import replace

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import solve_banded

from .._regression.design import encode_column
from .._regression.solver import Regression, stack, standardize

_ROWS_PER_LAG = 4  # autocorrelations are usually taken up to a quarter of a series
_N_RECENT = 4  # rows. More would dilute a short memory, and fewer miss one under noise.
_SERIAL_Z = 2.5  # for both x and y, so that independent rows all but never pass
_N_ITERATIONS = 3  # after which the autocorrelation has settled to two digits
_COMMON = 0.1  # of the rows. A series seldom rests on one value for so long.
_FEW_STEPS = 10  # a series that changes less often than this has nothing to test


def without_autocorrelation(
    fit: Regression, x: np.ndarray, y: np.ndarray
) -> Regression:
    """Return the same regression, on rows that are filtered by the errors' memory.

    The errors are those of y (n, m), given x (n, k) too. They are found by Cochrane and
    Orcutt's iteration, as least squares would take a trend that two series share by
    chance for a slope.
    """
    rows, linear = fit.rows, fit.least_squares.blocks
    for _ in range(_N_ITERATIONS):
        whole = Regression(rows).with_linear([*linear, x])
        innovations = whole.residuals(rows.filter(stack([y])))
        innovations[0] /= np.sqrt(1 - rows.autocorrelation**2)
        bands = np.outer([1, -rows.autocorrelation], np.ones(len(y)))
        errors = rows.scale(solve_banded((1, 0), bands, innovations))  # unfiltered
        rows = replace(rows, autocorrelation=_first_autocorrelation(errors))
    # The filter sets x against its last value, and so lowers a slope that carries over.
    # If x's last value still shows in the errors, only x's own memory is taken out.
    x = rows.scale(fit.residuals(x))
    last, now = x[:-1].T, rows.scale(innovations)[1:]
    if (np.abs(last @ now) > _SERIAL_Z * np.sqrt(last**2 @ now**2)).any():
        own = min(rows.autocorrelation, _first_autocorrelation(x))
        rows = replace(rows, autocorrelation=own)
    bases = map(copy, fit.blocks[len(linear) :])
    return Regression(rows).with_linear(linear).with_bases(*bases)


def _first_autocorrelation(values: np.ndarray) -> float:
    """Return that of all the columns together, or 0 if it is negative."""
    return max(np.vdot(values[1:], values[:-1]), 0) / (np.vdot(values, values) + 1e-300)


def bartlett_factor(weights: np.ndarray, residuals: np.ndarray) -> float:
    """Return the factor by which a short memory raises a score's variance."""
    return max(1 + 2 * _autocorrelations(weights) @ _autocorrelations(residuals), 1)


def _autocorrelations(values: np.ndarray) -> np.ndarray:
    """Return those of all the columns together, from lag 1."""
    n_lags = len(values) // _ROWS_PER_LAG
    size = next_fast_len(len(values) + n_lags, real=True)
    spectra = rfft(values, size, axis=0)
    sums = irfft((spectra * spectra.conj()).real.sum(axis=1), size)
    return sums[1 : n_lags + 1] / max(sums[0], 1e-300)


def follows_recent_rows(values: np.ndarray) -> bool:
    """Tell whether the columns (n, k) clearly go with their values in the last rows."""
    if len(values) <= _N_RECENT:
        return False
    lags = range(1, _N_RECENT + 1)
    recent = sum(values[_N_RECENT - lag : -lag] / lag for lag in lags)
    products = np.einsum("ij,ij->i", values[_N_RECENT:], recent)
    return bool(products.sum() > _SERIAL_Z * np.linalg.norm(products))


def smooth_functions(values: np.ndarray) -> np.ndarray:
    """Return the columns, and terms that fit any smooth function of the first."""
    scores = encode_column(values[:, 0]).scores[:, np.newaxis]
    return standardize(stack([values, scores, np.maximum(scores, np.arange(-2, 3))]))


def is_sort_key(y: np.ndarray) -> bool:
    """Tell whether y (n,) comes in a few runs, or rises anew within blocks of rows.

    A common value in a few runs also counts, as where the zeros come last.
    """
    steps, is_median = np.diff(y), y == np.median(y)
    if is_median.mean() > _COMMON and np.diff(is_median).sum() < _FEW_STEPS:
        return True
    if len(steps := steps[steps != 0]) < _FEW_STEPS:
        return True
    back = np.abs(steps[steps * np.median(np.sign(steps)) <= 0])
    # A trend also has few steps back, but those are small.
    return len(back) * _FEW_STEPS < len(steps) and back.sum() > np.ptp(y) / 4
