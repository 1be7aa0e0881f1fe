"""A curve with a band: y's residuals regressed on those of a penalized spline in x.

The band is Bayesian (Wahba 1983), so it allows for what the penalty smooths away.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax, stdtrit

from .._regression.solver import ROUNDING, orthonormal, residualize, stack
from .adjustment import Adjustment
from .slopes import LEVEL

_MAX_KNOTS = 32  # the band then misses a step at only two or three of them
_ROWS_PER_KNOT = 5  # fewer tell nothing of the curve there
_TAIL = 2.33  # in normal scores: a hundredth of the rows lies beyond, too few to draw
_VARIES = 0.02  # of a knot's basis. If the covariates leave less, x is stuck there.
_LEAST_GAP = 1e-5  # of the range. Closer knots would make rounding errors the bends.
# Of the priors that are averaged over: neighbours then differ by a factor of 2 or so.
_STEPS = np.linspace(0, 1, 40)


class Curve(NamedTuple):
    values: np.ndarray  # (n_values,): of x
    estimates: np.ndarray  # (n_outputs, n_values)
    margins: np.ndarray  # likewise: half the width of the band
    centre: float  # the mean of x over the rows that the curve is centred on
    deciles: np.ndarray  # of x


def fit_curve(
    adjustment: Adjustment, x: np.ndarray, nuisance: np.ndarray, y: np.ndarray
) -> Curve | None:
    """Fit y (n, n_outputs) by a curve in x (n,), or return None if x cannot vary.

    `nuisance` (n, k) holds further terms, which are standardized.
    """
    rows, present = adjustment.regression.rows, ~np.isnan(x)
    knots, is_shown = _knots(ordered := np.sort(x[present]))
    weights, k = rows.weights_of(len(x)), len(knots)
    left = stack([_hats(np.where(present, x, knots[0]), knots), nuisance, y])
    shares = weights @ left[:, :k]
    spreads = weights @ np.square(left[:, :k]) - shares**2 / weights.sum()
    left = adjustment.residuals(left)
    basis, others, y = left[:, :k], left[:, k : -y.shape[1]], left[:, -y.shape[1] :]
    if (others := orthonormal(others, ROUNDING * len(x))).size:
        basis, y = residualize(basis, others), residualize(y, others)
    gram = basis.T @ basis
    varies = gram.diagonal() > _VARIES * spreads
    degrees = adjustment.degrees - others.shape[1] - 1
    if (is_shown := is_shown & varies).sum() < 2 or degrees < 1:
        return None

    shapes, information = _shapes(knots, gram)
    shares *= varies / (shares @ varies)
    at_knots = (shapes - shares @ shapes)[is_shown]
    if subjects := adjustment.design.subjects:
        degrees = min(degrees, max(len(subjects.sizes) - 1, 1))
    estimates, variances = zip(
        *(
            _posterior(adjustment, at_knots, basis.T, shapes, information, one)
            for one in y.T
        ),
        strict=True,
    )
    margins = stdtrit(degrees, (1 + LEVEL) / 2) * np.sqrt(variances)
    places = np.arange(1, 10) / 10 * (len(ordered) - 1)
    deciles = np.interp(places, np.arange(len(ordered)), ordered)
    return Curve(knots[is_shown], np.array(estimates), margins, shares @ knots, deciles)


def _knots(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Choose among the sorted values of x, and return a mask of those to report."""
    n_rows = len(ordered)
    size = min(max(n_rows // _ROWS_PER_KNOT, 2), _MAX_KNOTS)
    levels = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    low, high = ordered[[(least := min(_ROWS_PER_KNOT, 1 + n_rows // 4)) - 1, -least]]
    if len(levels) <= size:
        return levels, (low <= levels) & (levels <= high) | (len(levels) == 2)
    # Between equal counts, which suit the middle, and equal scores, for the tails.
    steps = np.linspace(-1, 1, size)
    shares = (ndtr(_TAIL * steps) + 0.5 + steps * (ndtr(_TAIL) - 0.5)) / 2
    inner = ordered[(shares * n_rows).astype(int)]
    knots = np.unique(np.concatenate([levels[[0, -1]], inner]))
    return knots, (max(low, inner[0]) <= knots) & (knots <= min(high, inner[-1]))


def _hats(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the weights (n, n_knots) that interpolate between the knots."""
    hats, rows = np.zeros((len(knots), len(x))), np.arange(len(x))
    position = np.interp(x, knots, np.arange(len(knots)))
    below = np.minimum(position.astype(int), len(knots) - 2)
    hats[below, rows], hats[below + 1, rows] = below + 1 - position, position - below
    return hats.T


def _shapes(knots: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return curves as columns of values at the knots, and the information on each.

    The first is the straight line. The others are bends, independent under the prior,
    and all are orthogonal in the data.
    """
    gaps = np.maximum(np.diff(knots) / np.ptp(knots), _LEAST_GAP)
    places = np.append(0, np.cumsum(gaps))
    hinges = np.maximum(places[:, np.newaxis] - places[1:-1], 0)
    # A change of slope counts by the rise that it makes over the gaps beside it.
    hinges *= 2 / (gaps[1:] + gaps[:-1])
    line = places - places.mean()
    on_line = max(line @ gram @ line, ROUNDING)
    hinges -= np.outer(line, line @ gram @ hinges / on_line)
    information, axes = np.linalg.eigh(hinges.T @ gram @ hinges)
    information = np.append(on_line, information.clip(0))
    return np.column_stack([line, hinges @ axes]), information


def _posterior(
    adjustment: Adjustment,
    at_knots: np.ndarray,
    basis: np.ndarray,
    shapes: np.ndarray,
    information: np.ndarray,
    y: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the curve's mean and variance, averaged over how much it may bend."""
    sums = basis @ y @ shapes
    degrees = max(adjustment.degrees - 1, 1)
    # Variances of the bends over the noise's, from a straight line to no smoothing.
    least = 0.01 / information[1:].max(initial=1)
    most = 1000 / max(information[1:].min(initial=1), 0.1)
    priors = least * (most / least) ** _STEPS[:, np.newaxis]
    # Per prior and shape: the posterior variance, in units of the noise's.
    shrink = priors / (1 + priors * information)
    shrink[:, 0] = 1 / information[0]
    noise = np.maximum(y @ y - shrink @ sums**2, ROUNDING**2) / degrees
    chances = softmax(
        -(np.log1p(priors * information[1:]).sum(1) + degrees * np.log(noise)) / 2
    )
    curves = (shrink * sums) @ at_knots.T
    mean = chances @ curves
    variance = chances @ (
        (noise[:, None] * shrink) @ at_knots.T**2 + (curves - mean) ** 2
    )

    # Where the noise is larger than elsewhere, or is shared within subjects.
    shrink = chances @ shrink
    mix = shapes @ (at_knots * shrink).T
    left = (y - shapes @ (shrink * sums) @ basis)[:, np.newaxis]
    sandwich = adjustment.noise(left, 1).robust_variances(basis.T, mix)
    pooled = (chances @ noise) * (at_knots * shrink) ** 2 @ information
    return mean, variance + np.maximum(sandwich - pooled, 0)
