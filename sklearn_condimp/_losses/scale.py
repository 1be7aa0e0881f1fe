"""Never compare y with a prediction that is on another scale."""

from typing import Any

import numpy as np

from .._data.target import Target
from .._models.objectives import Objective, Scale, may_have_offset, objectives
from .._models.response import respond
from .recognition import TakeRows, attempt, is_sklearn_metric

# Words in the names of the metrics that read a prediction's size, not just its rank.
_OF_SIZES = ("brier", "d2_", "deviance", "error", "log_loss", "r2", "variance")
_STEP = 0.01  # of the spread of y
_CHECKED_ROWS = 4096
# A mean prediction is off if it misses by both: in standard errors, and of the mean.
_MAX_ERRORS, _MAX_BIAS = 4, 0.1


def censored_times(estimator: Any, target: Target) -> Target | None:
    """Return y as survival times, if the model reads its sign as censoring."""
    scales = {objective.scale for objective in objectives(estimator)}
    if scales != {Scale.HAZARD} or target.y.ndim != 1:
        return None
    signed = target.values[:, 0]
    y = np.empty(len(signed), dtype=[("event", bool), ("time", np.float64)])
    y["event"], y["time"] = signed > 0, np.abs(signed)
    return Target.of_times(y)


def check_scale(
    scoring: Any,
    estimator: Any,
    target: Target,
    weights: np.ndarray,
    take_rows: TakeRows | None,
) -> None:
    """Refuse a standard loss. One of the user's own may allow for any scale."""
    if not (scoring is None or isinstance(scoring, str) or is_sklearn_metric(scoring)):
        return
    reads_sizes = any(word in str(scoring) for word in _OF_SIZES)
    if not target.classes:
        reads_sizes |= scoring is None
    for objective in objectives(estimator):
        lacks_labels = target.classes and objective.scale is Scale.OTHER
        if lacks_labels or (reads_sizes and _is_off_scale(objective, target, scoring)):
            raise ValueError(
                f"With the objective {objective.name!r}, the model is not known to "
                "predict on the scale of y, so a standard loss would mean nothing. "
                + _remedy(objective, target)
            )
    is_plain = reads_sizes and target.task == "regressor" and target.y.ndim == 1
    if is_plain and take_rows and attempt(may_have_offset, estimator) is True:
        _check_bias(estimator, target, weights, take_rows)


def _is_off_scale(objective: Objective, target: Target, scoring: Any) -> bool:
    if objective.scale is not Scale.CUSTOM:
        return objective.scale is not Scale.TARGET
    is_least = attempt(_is_least_at_target, objective, target.y.astype(np.float64))
    # If the objective cannot be called, a scoring that was asked for is trusted.
    return is_least is False or (is_least is not True and scoring is None)


def _is_least_at_target(objective: Objective, y: np.ndarray) -> bool:
    """Tell whether the gradient changes sign at y, as it does without a link."""
    assert objective.gradient
    step = _STEP * (y.std() or 1)
    below, above = (
        np.ravel(objective.gradient(y.copy(), y + shift)) for shift in (-step, step)
    )
    # A loss of amounts may be undefined below 0, or clip there.
    is_inside = np.isfinite(below * above) & ((y.ravel() > step) | (y.min() < 0))
    return bool(is_inside.any() and ((below * above)[is_inside] <= 0).all())


def _remedy(objective: Objective, target: Target) -> str:
    if objective.scale is Scale.HAZARD:
        return "Use scoring='concordance_index', or pass loss=."
    if objective.scale is Scale.MARGIN:
        return "Use scoring='roc_auc', or an objective that gives probabilities."
    if target.classes:
        return "Pass a function scoring(model, X, y) that reads its raw predictions."
    return (
        "Pass loss=, a function (y_true, y_pred) of what it does predict, or a scorer "
        "of your own."
    )


def _check_bias(
    estimator: Any, target: Target, weights: np.ndarray, take_rows: TakeRows
) -> None:
    """Refuse a biased mean prediction. There is none if y is free of the offset."""
    rows = np.arange(0, len(weights), 1 + len(weights) // _CHECKED_ROWS)
    y, shares = target.values[rows, 0], weights[rows] / weights[rows].sum()
    predicted = respond(estimator, take_rows(rows), target, "predict")[:, 0]
    bias = shares @ (predicted - y)
    error = np.linalg.norm(shares * (predicted - y - bias))
    if abs(bias) > max(_MAX_ERRORS * error, _MAX_BIAS * abs(shares @ y)):
        raise ValueError(
            "The model seems to have been fitted with an offset (init_score or "
            f"base_margin), which its predictions lack: they miss y by {bias:.3g} on "
            "average. Take the offset out of y: for counts, pass y / exposure with "
            "sample_weight=exposure. If it had none, pass loss=."
        )
