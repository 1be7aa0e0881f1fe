"""What it costs to predict wrongly."""

from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from .._data.target import Target
from .per_row import LOSSES, Loss, MeanSquaredError, Misclassification
from .scorer import ScorerLoss

__all__ = ["LOSSES", "AnyLoss", "Loss", "ScorerLoss", "resolve_loss"]

AnyLoss = Loss | ScorerLoss


def resolve_loss(
    scoring: Any, estimator: Any, target: Target, weights: np.ndarray
) -> AnyLoss:
    if callable(scoring):
        return ScorerLoss(getattr(scoring, "__name__", repr(scoring)), scoring, target)
    if scoring is not None and scoring not in LOSSES:
        return ScorerLoss(scoring, get_scorer(scoring), target)
    default = Misclassification if target.classes else MeanSquaredError
    loss = LOSSES.get(scoring, default)(target, weights)
    loss.check(estimator)
    return loss
