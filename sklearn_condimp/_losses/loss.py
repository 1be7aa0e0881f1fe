"""What a loss is. A subclass that states a `name` is a `scoring` of that name."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._core.losses import FunctionLoss, LeafLoss
from .._data.target import Target, Times
from .._models.response import Response, offers

LOSSES: dict[str, type["Loss"]] = {}

PerRow = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Of the typical error. It keeps the kink of a quantile's loss sharp, yet gives a loss
# with steps a slope near them.
_DIFFERENCE_STEP = 0.05
# Of the typical error. A pinball loss at 0.99 asks for 4. More means that the curvature
# was too faint to measure.
_LONGEST_STEP = 10
_N_COX_ITERATIONS = 6  # of a concave likelihood in one coefficient, from 0


class Loss:
    """Minus a score, up to a constant. A subclass defines `per_row` or `among`."""

    name: str
    label: str  # of an importance, as on a plot's axis
    task = "regressor"  # or "classifier", or "survival model"
    response: Response = "predict"
    perfect_score = 0.0  # the score is this less the loss
    is_separable = True  # a row's loss depends on that row alone
    is_resampled = False  # no row's influence is known, so errors need a jackknife
    pools_folds = False  # one loss of all folds' rows, rather than one for each fold
    suits_single_trees = False  # it may be taken of one tree's extreme predictions
    follows_mean = False  # the mean of y minimizes it, so its residual is y's own

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LOSSES[cls.name] = cls

    def __init__(self, target: Target, weights: np.ndarray) -> None:
        self.target = target
        self.weights = weights  # (n_rows,): `sample_weight`

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return each row's loss, of shape (n_rows,).

        Both arrays have shape (n_rows, n_outputs), with a column per class for a
        classifier.
        """
        raise NotImplementedError

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return the loss of these rows plus each one's influence, as (n_rows,).

        Their weighted mean is the loss. If that is separable, they are `per_row`.
        """
        return self.finite(target.values, predicted)

    def finite(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return `per_row`, or raise where that is not finite."""
        with np.errstate(all="ignore"):
            losses = self.per_row(y, predicted)
        if not (is_finite := np.isfinite(losses)).all():
            at = np.argmin(is_finite)
            raise ValueError(
                f"The loss behind {self.name} is {losses[at]} where y is {y[at]} and "
                f"the prediction is {predicted[at]}. Use a loss that is finite there, "
                "or a model that predicts less extreme values."
            )
        return losses

    def for_kernel(self) -> LeafLoss:
        return FunctionLoss(self.finite)

    def row_weights(self, weights: np.ndarray) -> np.ndarray:
        """Return what each row counts for in the score."""
        return weights

    @cached_property
    def scales(self) -> np.ndarray:
        """What each column of `target.values` counts for."""
        width = self.target.values.shape[1]
        return np.full(width, 1 / width)

    def working_target(
        self, without: np.ndarray, effect: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return a target for the test, whose squared error acts as this loss does.

        `without` is the prediction without a feature, and `effect` what that adds.
        """
        y = self.target.values
        if self.target.is_survival:
            return hazard_target(self.target.y, without, effect, weights)
        # A class's probability is its whole distribution, so y itself will do.
        if self.follows_mean or self.target.classes:
            return y
        return gradient_target(self.per_row, y, without, effect, weights)

    def check(self, estimator: Any) -> None:
        """Refuse a target or a model that the loss is not defined for."""
        if self.task != (task := self.target.task):
            known = [name for name, kind in LOSSES.items() if kind.task == task]
            raise ValueError(
                f"scoring={self.name!r} does not apply to a {task}. Use one of {known}."
            )
        if len(self.target.classes) > 1 and self.name != "accuracy":
            raise ValueError(
                f"scoring={self.name!r} needs a target with one output. Use "
                "'accuracy', or a scorer made with sklearn.metrics.make_scorer."
            )
        if self.response != "predict" and not offers(estimator, self.response):
            raise ValueError(
                f"scoring={self.name!r} needs predict_proba, which the model lacks. "
                "Use 'accuracy' or 'balanced_accuracy'."
            )


def gradient_target(
    per_row: PerRow,
    y: np.ndarray,
    without: np.ndarray,
    effect: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return the prediction `without` a feature plus the loss's Newton step.

    Arrays have shape (n_rows, n_outputs). `weights` add up to 1, and are 0 for a row
    that is not judged. The result is y for a loss without a slope, and 0 in an output
    that the loss ignores.
    """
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
            _slope(per_row, y, without, k, at, _DIFFERENCE_STEP * error, bounds)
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
    """Differentiate each row's loss in one output at `at`, by central differences."""
    low, high = predicted.copy(), predicted.copy()
    # A loss of positive amounts bends ever faster towards 0.
    steps = np.minimum(step, _DIFFERENCE_STEP * at) if bounds[0] > 0 else step
    low[:, output], high[:, output] = np.clip([at - steps, at + steps], *bounds)
    with np.errstate(all="ignore"):
        return (per_row(y, high) - per_row(y, low)) / (high - low)[:, output]


def hazard_target(
    y: np.ndarray, without: np.ndarray, effect: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the risk `without` a feature plus a Cox model's martingale residual.

    Unlike a function of the observed time, that residual has mean 0 whatever drives
    censoring. `y` holds the records, and the other arguments are those of
    `gradient_target`.
    """
    times, start = Times.read(y), without[:, 0]
    risk, slope = _standardize(start, weights), 0.0
    for _ in range(_N_COX_ITERATIONS):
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
