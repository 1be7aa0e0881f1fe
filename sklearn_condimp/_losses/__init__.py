"""What it costs to predict wrongly."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from .._data.target import Target
from .._models.objectives import gives_probabilities
from .._models.response import offers
from .loss import LOSSES, Loss
from .per_row import (
    BalancedMisclassification,
    BrierScore,
    MeanSquaredError,
    Misclassification,
)
from .rankings import Concordance
from .recognition import TakeRows, attempt, known_loss, response_of, sklearn_name
from .scale import censored_times, check_scale
from .scorer import (
    LabelScore,
    LossFunction,
    ScorerLoss,
    StoredScore,
    UserLoss,
    is_sklearn_scorer,
)

__all__ = [
    "LOSSES",
    "AnyLoss",
    "Loss",
    "LossFunction",
    "ScorerLoss",
    "StoredScore",
    "attempt",
    "is_sklearn_scorer",
    "resolve_loss",
]

AnyLoss = Loss | ScorerLoss

# With more, the confusion matrix has more cells than resampling makes calls.
_MAX_CLASSES = 10
_DEFAULTS: dict[str, type[Loss]] = {
    "regressor": MeanSquaredError,
    "classifier": Misclassification,
    "survival model": Concordance,
}
# Where these do not apply, that is an error. Any other name of scikit-learn's then goes
# to its own scorer, which may know more cases, such as several labels.
_STRICT = (
    "accuracy",
    "balanced_accuracy",
    "neg_brier_score",
    "neg_log_loss",
    "neg_mean_absolute_error",
    "neg_mean_squared_error",
    "r2",
    "roc_auc",
)


def resolve_loss(
    scoring: Any,
    estimator: Any,
    target: Target,
    weights: np.ndarray,
    function: LossFunction | None = None,
    take_rows: TakeRows | None = None,
    has_segments: bool = False,
) -> AnyLoss:
    """Return the loss for `scoring`, or for the `function` that was given as `loss`.

    `take_rows` gives rows of X, and is None until the model is fitted.
    """
    if target.task not in _DEFAULTS:
        return ScorerLoss.of(scoring, estimator, target)
    if function is None:
        if scoring is None or scoring == Concordance.name:
            target = censored_times(estimator, target) or target
        if not target.is_survival:
            check_scale(scoring, estimator, target, weights, take_rows)
    loss: Loss
    if function is not None:
        loss = UserLoss(target, weights, function)
    elif scoring is None:
        loss = _default(estimator, target, weights, has_segments)
    elif isinstance(scoring, str) and (
        scoring in _STRICT or scoring not in get_scorer_names()
    ):
        loss = LOSSES[scoring](target, weights)
    else:
        return _read_scorer(scoring, estimator, target, weights, take_rows)
    loss.check(estimator)
    return loss


def _default(
    estimator: Any, target: Target, weights: np.ndarray, has_segments: bool
) -> Loss:
    """Choose the loss for `scoring=None`."""
    plain = _DEFAULTS[str(target.task)]
    if len(target.classes) != 1:
        return plain(target, weights)
    # A sound model may never predict a rare class, and then no exchange adds an error.
    # In a segment, it may even save errors by making a class less likely than it is.
    is_rare = bool(target.rare_classes(weights))
    if not (is_rare or has_segments):
        return plain(target, weights)
    if not (offers(estimator, "probabilities") and gives_probabilities(estimator)):
        return (BalancedMisclassification if is_rare else plain)(target, weights)
    loss = BrierScore(target, weights)
    # For fully grown trees and two classes, that is the misclassification rate still.
    loss.suits_single_trees = True
    return loss


def _read_scorer(
    scoring: Any,
    estimator: Any,
    target: Target,
    weights: np.ndarray,
    take_rows: TakeRows | None,
) -> AnyLoss:
    """Return the most informative loss that the scorer is known to equal."""
    scorer = ScorerLoss.of(scoring, estimator, target)
    if callable(scoring) and (name := sklearn_name(scoring)):
        scorer, scoring = replace(scorer, name=name), name
    if isinstance(scoring, str) and scoring in LOSSES:
        loss = LOSSES[scoring](target, weights)
        if attempt(loss.check, estimator) is None:
            return loss
    if known := known_loss(scorer, estimator, weights):
        return known
    response = response_of(scorer, estimator, weights, take_rows)
    if response is None:
        return scorer
    has_few_cells = len(target.classes) == 1 and target.n_classes <= _MAX_CLASSES
    kind = LabelScore if response == "predict" and has_few_cells else StoredScore
    return kind(scorer, weights, response)
