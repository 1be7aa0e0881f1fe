"""Slopes and contrasts: y's residuals regressed on a feature's, as in the test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .._regression.solver import DETERMINED, ROUNDING, stack, whitening
from .adjustment import Fits
from .variance import Noise

LEVEL = 0.95  # of intervals and bands
# Standard errors. A slope that has moved by more, and by more than is left of it, was
# mostly confounding, of which the bases may have missed as much again.
_FAR_MOVED = 4
_EXACT = 1e9  # degrees of freedom, of a reference level's 0


class Intervals(NamedTuple):
    """Each is (n_terms, n_outputs), and NaN for a term that others determine."""

    estimates: np.ndarray
    errors: np.ndarray
    low: np.ndarray
    high: np.ndarray
    bias: np.ndarray  # that they may still have, in size
    is_unsettled: np.ndarray


class Slopes(NamedTuple):
    """All that intervals are made of. Arrays end in the axes (n_terms, n_outputs)."""

    # (4, ...): under the chosen, the flexible and the filtered fit, and least squares.
    by_fit: np.ndarray
    errors: np.ndarray  # of sampling alone
    degrees: np.ndarray
    correlations: np.ndarray  # (n_terms, ...)
    # (n_subjects or 0, ...): what each subject adds to a slope, in standard errors.
    influence: np.ndarray

    def take(self, terms: np.ndarray, units: np.ndarray) -> "Slopes":
        """Return these terms' slopes, multiplied by `units` (len(terms), n_outputs)."""
        by_fit, errors, degrees, rest, influence = (v[..., terms, :] for v in self)
        return Slopes(by_fit * units, errors * units, degrees, rest[terms], influence)

    def with_reference(self, at: int) -> "Slopes":
        """Insert the level that the others are compared with."""
        by_fit, errors, degrees, rest, influence = (
            np.insert(values, at, fill, axis=-2)
            for values, fill in zip(self, [0, 0, _EXACT, 0, 0], strict=True)
        )
        return Slopes(by_fit, errors, degrees, np.insert(rest, at, 0, 0), influence)

    def intervals(self, reference: int | None = None) -> Intervals:
        """Return those of the slopes, or of their differences from the `reference`."""
        by_fit, errors, degrees = self[:3]
        if reference is not None:
            by_fit, own = by_fit - by_fit[:, [reference]], errors[reference]
            shared = 2 * self.correlations[reference] * errors * own
            errors = np.sqrt((errors**2 + own**2 - shared).clip(0))
            errors[reference] = 0 * own
            degrees = np.minimum(degrees, degrees[reference])
        slopes, flexible, filtered, plain = by_fit
        # Series that wander escape Bartlett's factor, but not the filter.
        errors = np.hypot(errors, slopes - filtered)
        margins = errors * stdtrit(degrees, (1 + LEVEL) / 2)
        # Structure that was missed may move a slope as far again as the found one did.
        # The test allows for less, as it would else miss most weak effects.
        size = np.abs(fall := plain - flexible)
        ends = [slopes, flexible - fall, flexible]
        low, high = np.min(ends, axis=0) - margins, np.max(ends, axis=0) + margins
        is_unsettled = size > np.maximum(_FAR_MOVED * errors, np.abs(flexible))
        return Intervals(slopes, errors, low, high, np.ptp(ends, axis=0), is_unsettled)


def _solve(residuals: Sequence[np.ndarray], size: int, least: float) -> tuple:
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
    fits: Fits, terms: np.ndarray, y: np.ndarray, by_subject: bool = False
) -> Slopes:
    """Regress y (n, n_outputs) on all the standardized `terms` (n, k) at once.

    The subjects' influence is kept only if `by_subject` asks for it.
    """
    both, size, adjustment = stack([terms, y]), terms.shape[1], fits.chosen
    plain, y = np.hsplit(linear := adjustment.ols_residuals(both), [size])
    least = ROUNDING * len(y) + DETERMINED * np.square(plain).sum(axis=0).min()
    chosen = (
        [linear, linear]
        if adjustment.alpha == np.inf
        else adjustment.residuals_twice(both)
    )
    slopes, weights, once, residuals, white = _solve(chosen, size, least)
    flexible, filtered = (
        slopes if other is None else _solve([other.residuals(both)] * 2, size, least)[0]
        for other in fits[1:]
    )
    # A slope is known if its axis lies in the directions that have a residual.
    estimable = np.linalg.qr(once.T @ once @ white)[0]
    is_known = np.square(estimable).sum(axis=1) > 1 - DETERMINED**0.5
    is_known &= adjustment.degrees - white.shape[1] >= 1
    errors, degrees = np.full((2, *slopes.shape), np.nan)
    correlations = np.zeros((size, *slopes.shape))
    subjects = adjustment.design.subjects if by_subject else None
    influence = np.zeros((len(subjects.sizes) if subjects else 0, *slopes.shape))
    classical = _cosines(weights) if size > 1 else np.ones((1, 1))
    for k in range(y.shape[1]):
        noise = adjustment.noise(residuals[:, [k]], white.shape[1])
        for j in np.flatnonzero(is_known):
            variance, degrees[j, k] = noise.variance(weights[:, [j]])
            errors[j, k] = np.sqrt(variance)
        if size > 1 or subjects:
            parts, excess = _influence(noise, weights, errors[:, k])
            # What an error has beyond the sandwich's comes from the classical formula.
            correlations[..., k] = parts.T @ parts + classical * np.outer(
                excess, excess
            )
            influence[..., k] = parts[: len(influence)]
    slopes[~is_known] = np.nan
    plain = np.linalg.lstsq(plain, y, rcond=ROUNDING**0.5)[0]
    # A fall that may be mere noise widens the interval less.
    flexible = plain + (fits.flexible or adjustment).credence * (flexible - plain)
    by_fit = np.array([slopes, flexible, filtered, plain])
    return Slopes(by_fit, errors, degrees, correlations, influence)


def _influence(
    noise: Noise, weights: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return what each unit adds to each slope, and the rest, in standard `errors`."""
    parts = weights * noise.residuals
    parts = noise.subjects.sums(parts) if noise.subjects else parts
    if np.isnan(errors).all():
        return 0 * parts, errors
    robust = noise.robust_variances(weights, np.eye(len(errors)))
    shares = np.fmin(robust / errors**2, 1)
    parts *= np.sqrt(shares / np.einsum("ij,ij->j", parts, parts).clip(1e-300))
    return parts, np.sqrt(1 - shares)


def _cosines(values: np.ndarray) -> np.ndarray:
    """Return those of the angles between the columns."""
    products = values.T @ values
    norms = np.sqrt(products.diagonal()).clip(1e-150)
    return products / np.outer(norms, norms)
