"""Slopes and contrasts: y's residuals regressed on a feature's, as in the test."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .._regression.solver import DETERMINED, ROUNDING, stack, whitening
from .adjustment import Adjustment
from .variance import bias_allowance

LEVEL = 0.95  # of intervals and bands
# Of a slope's fall from least squares: the least by which its interval is extended. The
# test allows for less in large tables, where it would else miss most weak effects.
EXTENSION = 0.25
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


def fit_slopes(adjustment: Adjustment, terms: np.ndarray, y: np.ndarray) -> Slopes:
    """Regress y (n, n_outputs) on all the standardized `terms` (n, k) at once."""
    both, size = stack([terms, y]), [terms.shape[1]]
    plain, y = np.hsplit(adjustment.linear(both), size)
    (once, left), (twice, _) = (np.hsplit(v, size) for v in adjustment(both))
    least = ROUNDING * len(y) + DETERMINED * np.square(plain).sum(axis=0).min()
    white = whitening(once.T @ once, least)
    weights = twice @ white @ white.T
    slopes = weights.T @ y
    residuals = left - once @ slopes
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
    if adjustment.filtered is not None:
        # Series that wander escape Bartlett's factor, but not the filter.
        errors = np.hypot(
            errors,
            slopes
            - fit_slopes(adjustment.filtered, terms, both[:, size[0] :]).estimates,
        )
    margins = errors * stdtrit(degrees, (1 + LEVEL) / 2)
    # Structure that was missed would move a slope on, the way that the found one did.
    fall = np.linalg.lstsq(plain, y, rcond=ROUNDING**0.5)[0] - slopes
    bias = np.maximum(bias_allowance(np.abs(fall), errors), EXTENSION * np.abs(fall))
    low, high = (
        slopes - margins - bias * (fall > 0),
        slopes + margins + bias * (fall < 0),
    )
    is_unsettled = np.abs(fall) > np.maximum(_FAR_MOVED * errors, np.abs(slopes))
    return Slopes(slopes, errors, low, high, bias, is_unsettled)
