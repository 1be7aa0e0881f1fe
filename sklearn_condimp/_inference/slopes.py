"""Slopes and contrasts: y's residuals regressed on a feature's, as in the test."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .._regression.solver import DETERMINED, ROUNDING, stack, whitening
from .adjustment import Fits, Residuals
from .variance import bias_allowance

LEVEL = 0.95  # of intervals and bands
# Of a slope's fall from least squares: the least by which its interval is extended. The
# test allows for less in large tables, where it would else miss most weak effects.
EXTENSION = 0.5
# Standard errors. A slope that has moved by more, and by more than is left of it, was
# mostly confounding, of which the bases may have missed as much again.
_FAR_MOVED = 4


class Slopes(NamedTuple):
    """Each is (n_terms, n_outputs), and NaN for a term that others determine."""

    estimates: np.ndarray
    errors: np.ndarray
    low: np.ndarray
    high: np.ndarray
    bias: np.ndarray  # that they may still have, in size
    is_unsettled: np.ndarray

    def take(self, terms: np.ndarray) -> "Slopes":
        return Slopes(*(values[terms] for values in self))


def _solve(residuals: Residuals, size: int, least: float) -> tuple:
    """Regress the other variables on the first `size`, which are the terms.

    It returns the slopes, the weights of y in them, the terms' and y's residuals, and
    the whitening of those of the terms' directions whose squares are over `least`.
    """
    once, twice = residuals
    terms, y = once[:, :size], once[:, size:]
    white = whitening(terms.T @ terms, least)
    slopes = white @ white.T @ (terms.T @ y)
    return slopes, twice[:, :size] @ white @ white.T, terms, y - terms @ slopes, white


def fit_slopes(
    fits: Fits, terms: np.ndarray, y: np.ndarray, sums: np.ndarray | None = None
) -> Slopes:
    """Regress y (n, n_outputs) on all the standardized `terms` (n, k) at once.

    With `sums` (m, k), it returns those weighted sums of the slopes in their place.
    """
    both, size, adjustment = stack([terms, y]), terms.shape[1], fits.chosen
    plain, y = np.hsplit(linear := adjustment.linear(both), [size])
    least = ROUNDING * len(y) + DETERMINED * np.square(plain).sum(axis=0).min()
    chosen = (
        Residuals(linear, linear) if adjustment.alpha == np.inf else adjustment(both)
    )
    slopes, weights, once, residuals, white = _solve(chosen, size, least)
    flexible, filtered = (
        slopes if other is None else _solve(other(both), size, least)[0]
        for other in fits[1:]
    )
    # A slope is known if its axis lies in the directions that have a residual.
    estimable = np.linalg.qr(once.T @ once @ white)[0]
    is_known = np.square(estimable).sum(axis=1) > 1 - DETERMINED**0.5
    is_known &= adjustment.degrees - white.shape[1] >= 1
    errors, degrees = np.full((2, *slopes.shape), np.nan)
    for k in range(y.shape[1]):
        noise = adjustment.noise(residuals[:, [k]], white.shape[1])
        for j in np.flatnonzero(is_known):
            variance, degrees[j, k] = noise.variance(weights[:, [j]])
            errors[j, k] = np.sqrt(variance)
    slopes[~is_known] = np.nan
    # Series that wander escape Bartlett's factor, but not the filter.
    errors = np.hypot(errors, slopes - filtered)
    margins = errors * stdtrit(degrees, (1 + LEVEL) / 2)
    # Structure that was missed would move a slope on, the way that the found one did.
    fall = np.linalg.lstsq(plain, y, rcond=ROUNDING**0.5)[0] - flexible
    bias = np.maximum(bias_allowance(np.abs(fall), errors), EXTENSION * np.abs(fall))
    ends = [slopes, flexible - np.sign(fall) * bias, flexible]
    low, high = np.min(ends, axis=0) - margins, np.max(ends, axis=0) + margins
    bias = np.ptp(ends, axis=0)
    is_unsettled = np.abs(fall) > np.maximum(_FAR_MOVED * errors, np.abs(flexible))
    return Slopes(slopes, errors, low, high, bias, is_unsettled)
