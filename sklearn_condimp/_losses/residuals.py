"""Targets for the test: a prediction, plus the Newton step that a loss asks of it.

Arrays are (n_rows, n_outputs). `weights` add up to 1, and are 0 for unjudged rows.
"""

from collections.abc import Callable

import numpy as np

from .._data.survival import Times

PerRow = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Of the typical error. It keeps the kink of a quantile's loss sharp, yet gives a loss
# with steps a slope near them.
_STEP = 0.05
# Of the typical error. A pinball loss at 0.99 asks for 4. More means that the curvature
# was too faint to measure.
_LONGEST_STEP = 10
_NEWTON_STEPS = 6  # of a concave likelihood in one coefficient, from 0


def gradient_target(
    per_row: PerRow,
    y: np.ndarray,
    without: np.ndarray,
    effect: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """It is y for a loss without a slope, and 0 in an output that the loss ignores."""
    rows, plain, target = np.flatnonzero(weights), y, np.zeros(y.shape)
    y, without, effect, weights = y[rows], without[rows], effect[rows], weights[rows]
    for k, change in enumerate(effect.T):
        error = np.sqrt(weights @ (y - without)[:, k] ** 2)
        start, end = without[:, k], without[:, k] + change
        # The loss is only known to be defined where the model has predicted.
        bounds = min(start.min(), end.min()), max(start.max(), end.max())
        if not (error and change.any()):
            target[rows, k] = y[:, k]
            continue
        before, after = (
            _slope(per_row, y, without, k, at, _STEP * error, bounds)
            for at in (start, end)
        )
        if not np.isfinite(before + after).all():
            return plain
        least = np.sqrt(weights @ before**2) / (_LONGEST_STEP * error)
        # Along the feature's own effect, which is the move that the test weighs.
        secant = weights @ ((after - before) * change) / (weights @ change**2)
        if curvature := max(secant, least):
            target[rows, k] = start - before / curvature
    return target if target.any() else plain


def _slope(
    per_row: PerRow,
    y: np.ndarray,
    predicted: np.ndarray,
    output: int,
    at: np.ndarray,
    step: float,
    bounds: tuple[float, float],
) -> np.ndarray:
    """By central differences, with that output's prediction put at `at`."""
    low, high = predicted.copy(), predicted.copy()
    # A loss of positive amounts bends ever faster towards 0.
    steps = np.minimum(step, _STEP * at) if bounds[0] > 0 else step
    low[:, output], high[:, output] = np.clip([at - steps, at + steps], *bounds)
    with np.errstate(all="ignore"):
        return (per_row(y, high) - per_row(y, low)) / (high - low)[:, output]


def hazard_target(
    y: np.ndarray, without: np.ndarray, effect: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The step is the martingale residual of a Cox model on the risk `without`.

    Unlike a function of the observed time, it has mean 0 whatever drives censoring.
    """
    times, start = Times.read(y), without[:, 0]
    risk, slope = _standardize(start, weights), 0.0
    for _ in range(_NEWTON_STEPS):
        hazards = weights * np.exp(slope * risk)
        total, first, second = (times.at_risk(hazards * risk**k) for k in range(3))
        mean, events = first / total.clip(1e-300), weights * times.event
        information = events @ (second / total.clip(1e-300) - mean**2)
        slope += np.clip(events @ (risk - mean) / max(information, 1e-12), -1, 1)
    residuals = times.residuals(weights, np.exp(slope * risk))
    # In the prediction's units: by how the events follow the whole prediction.
    whole = start + effect[:, 0]
    spread = np.sqrt(weights @ (whole - weights @ whole) ** 2)
    follows = weights @ (times.residuals(weights) * _standardize(whole, weights))
    least = max(np.sqrt(weights @ residuals**2) / _LONGEST_STEP, 1e-300)
    scale = spread / np.copysign(max(abs(follows), least), follows)
    return (start + scale * residuals)[:, np.newaxis]


def _standardize(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = (values - weights @ values) * (weights > 0)
    return centred / (np.sqrt(weights @ centred**2) or 1)
