"""Logistic regression, as weighted least squares that is linearized anew each step."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .solver import Regression, Rows, stack

# A prior with a deviation of 2.5 in the log-odds. It keeps the fit finite where terms
# separate the classes, and sets only the weights: scores and slopes have no penalty.
_PRIOR_PRECISION = 0.16
_LEAST_VARIANCE = 1e-4  # of a row's class; a surer row would only add rounding error
_MAX_STEPS = 12  # of Newton's method, which mostly needs four to six
_SETTLED = 0.01  # a step in standard deviations of the classes; the next is its square
_LONGEST_STEP = 4  # in a row's log-odds. Longer ones may overshoot and never return.


class Linearized(NamedTuple):
    """The least squares of `working`, which stands for the logistic fit."""

    regression: Regression
    working: np.ndarray  # (n_rows, 1)
    log_odds: np.ndarray  # (n_rows,)


def class_variances(log_odds: np.ndarray) -> np.ndarray:
    """Return the variance of each row's class."""
    return np.maximum(expit(log_odds) * expit(-log_odds), _LEAST_VARIANCE)


def fit_logistic(
    terms: list[np.ndarray], y: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> Linearized:
    """Regress shares `y` on a constant and `terms`, from the log-odds `start`."""
    block, log_odds, step = stack([np.ones(len(y)), *terms]), start, np.zeros(len(y))
    for _ in range(_MAX_STEPS):
        log_odds = log_odds + step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        variances = class_variances(log_odds)
        working = log_odds + (y - expit(log_odds)) / variances
        information = weights * variances
        size = information[information > 0].mean()
        regression = Regression(Rows(information / size)).with_bases(block)
        left = regression.residuals(working, _PRIOR_PRECISION / size)[:, 0]
        step = working - left - log_odds
        if np.mean(information * step**2) < _SETTLED**2 * size:
            break
    regression = Regression(regression.rows, (block,), regression.gram, block.shape[1])
    return Linearized(regression, working[:, np.newaxis], log_odds)
