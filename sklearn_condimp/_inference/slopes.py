"""Slopes and contrasts: y's residuals regressed on a feature's, as in the test."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .._conditioning.learners.learner import DETERMINED
from .independence import BIAS_SHARE, SURVIVING, Adjustment
from .regression import ROUNDING, whitening
from .score import ScoreTest

LEVEL = 0.95  # of intervals and bands
_ESTIMABLE = 0.99  # of a coefficient's axis lies in the directions that have a residual


class Outputs(NamedTuple):
    """y in units of its spread, after least squares and after the whole adjustment."""

    by_lines: np.ndarray  # (n_outputs, n)
    residuals: np.ndarray

    @classmethod
    def of(cls, adjustment: Adjustment, y: np.ndarray) -> "Outputs":
        return cls(by_lines := adjustment.by_lines(y), adjustment.once(by_lines))


class Slopes(NamedTuple):
    """Each is (n_terms, n_outputs), and NaN for a term that others determine."""

    estimates: np.ndarray
    errors: np.ndarray
    low: np.ndarray
    high: np.ndarray
    bias: np.ndarray  # that they may still have, in size


def fit_slopes(adjustment: Adjustment, terms: np.ndarray, y: Outputs) -> Slopes:
    """Of all the standardized `terms` at once."""
    sample, ridge = adjustment.linear.sample, adjustment.ridge
    by_lines = adjustment.by_lines(terms)
    once = adjustment.once(by_lines)
    twice = adjustment.again(once)
    # As in the test, a direction is lost where only the penalty leaves a residual.
    least = ROUNDING * terms.shape[1] + DETERMINED * np.square(by_lines).sum(1).min()
    white = whitening(once @ once.T, least)
    axes = whitening(white @ (twice @ twice.T) @ white.T, SURVIVING)
    white = axes / np.linalg.norm(axes, axis=1, keepdims=True) @ white
    weights = white.T @ white @ twice
    estimates = weights @ y.by_lines.T
    residuals = y.residuals - estimates.T @ once
    degrees = ridge.degrees - len(white) - len(adjustment.without)

    errors, margins = np.full((2, *estimates.shape), np.nan)
    estimable = np.linalg.qr(once @ once.T @ white.T)[0]
    is_estimable = (np.square(estimable).sum(axis=1) > _ESTIMABLE) & (degrees >= 1)
    for k, left in enumerate(residuals[:, np.newaxis]):
        test = ScoreTest(
            left,
            left,
            None,
            sample.weights,
            degrees,
            sample.subjects,
            ridge.between,
            adjustment.linear.is_serial,
        )
        for j in np.flatnonzero(is_estimable):
            errors[j, k], n_free = test.standard_error(weights[j])
            margins[j, k] = errors[j, k] * stdtrit(n_free, (1 + LEVEL) / 2)
    estimates[~is_estimable] = np.nan
    # Structure that was missed would move a slope on, the way that the found one did.
    plain = np.linalg.lstsq(by_lines.T, y.by_lines.T, rcond=ROUNDING**0.5)[0]
    bias = BIAS_SHARE * (plain - estimates)
    low, high = (
        estimates - margins - bias.clip(0),
        estimates + margins - bias.clip(max=0),
    )
    return Slopes(estimates, errors, low, high, np.abs(bias))
