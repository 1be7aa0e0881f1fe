"""The user's own `loss=`, and scorers that can be given stored predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.target import Target
from .._models.response import Response, offers
from .loss import Loss
from .scorer import ScorerLoss

LossFunction = Callable[[Any, Any], ArrayLike]

# With more, the confusion matrix has more cells than resampling makes calls.
_MAX_CLASSES = 10


class UserLoss(Loss):
    def __init__(
        self, target: Target, weights: np.ndarray, function: LossFunction
    ) -> None:
        super().__init__(target, weights)
        self.function = function
        # As scikit-learn names the score that is minus a loss.
        self.name = "neg_" + getattr(function, "__name__", "loss").replace(
            "<lambda>", "loss"
        )
        self.response = "probabilities" if target.classes else "predict"
        self.is_separable = not target.is_survival  # the kernel holds no records

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        target = self.target
        given = y.copy() if y.dtype.names else target.decode(y)
        losses = np.asarray(self.function(given, target.as_output(predicted.copy())))
        if losses.shape != (len(y),) or losses.dtype.kind not in "biuf":
            raise ValueError(
                f"loss must return one number per row, of shape {(len(y),)}, but gave "
                f"{losses.dtype} of shape {losses.shape}. For a metric that gives one "
                "number, pass scoring=sklearn.metrics.make_scorer(metric)."
            )
        return losses.astype(np.float64)

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return self.finite(target.y if target.is_survival else target.values, predicted)

    def working_target(
        self, without: np.ndarray, effect: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        y = super().working_target(without, effect, weights)
        if self.target.n_classes > 2:
            # Keep the classes whose probability the loss reads: halve each to see.
            losses = self.finite(y, even := np.full(y.shape, 1 / y.shape[1]))
            halved = (even * (1 - indicator / 2) for indicator in np.eye(y.shape[1]))
            is_read = np.array([(self.finite(y, p) != losses).any() for p in halved])
            return y * is_read if is_read.any() else y
        return y

    def check(self, estimator: Any) -> None:
        if not offers(estimator, self.response):
            raise ValueError(
                "A classifier's loss= gets probabilities, but the model lacks "
                "predict_proba. For a cost of labels, pass "
                "scoring=sklearn.metrics.make_scorer(cost, greater_is_better=False)."
            )


class StoredScore(Loss):
    """A score of predictions, of unknown form. Its error comes from resampling."""

    is_separable, is_resampled, follows_mean = False, True, True

    def __init__(
        self, scorer: ScorerLoss, weights: np.ndarray, response: Response
    ) -> None:
        super().__init__(scorer.target, weights)
        self.scorer, self.name, self.response = scorer, scorer.name, response

    def value(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> float:
        return -self.scorer.score_predictions(predicted, target.y, weights)

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return np.full(len(weights), self.value(target, predicted, weights))


class LabelScore(StoredScore):
    """A score of labels. Rows in one cell of the confusion matrix weigh on it alike."""

    is_resampled = False

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """A jackknife that adds a row, as dropping one might lose a class."""
        loss, all_rows = self.value(target, predicted, weights), np.arange(len(weights))
        cells = target.values.argmax(axis=1) * target.n_classes + predicted.argmax(1)
        influence = np.zeros(len(weights))
        for cell in np.unique(cells):
            in_cell = np.flatnonzero(cells == cell)
            typical = in_cell[np.argmin(np.abs(weights[in_cell] - weights.mean()))]
            rows = np.append(all_rows, typical)
            more = self.value(target.take(rows), predicted[rows], weights[rows])
            influence[in_cell] = (more - loss) * (1 + weights.sum() / weights[typical])
        return loss + influence - np.average(influence, weights=weights)


def stored_score(
    scorer: ScorerLoss, weights: np.ndarray, response: Response
) -> StoredScore:
    target = scorer.target
    has_few_cells = len(target.classes) == 1 and target.n_classes <= _MAX_CLASSES
    kind = LabelScore if response == "predict" and has_few_cells else StoredScore
    return kind(scorer, weights, response)


class ScaledLoss(StoredScore):
    """A known loss times a factor that the rows' y alone sets, as in D²."""

    perfect_score = 1.0
    is_resampled = False

    def __init__(self, scorer: ScorerLoss, known: Loss) -> None:
        super().__init__(scorer, known.weights, known.response)
        self.known, self.follows_mean = known, known.follows_mean

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return self.known.per_row(y, predicted)

    def factor(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> float:
        y = target.values
        rise = np.average(self.finite(y, predicted) - self.finite(y, y), None, weights)
        ends = [self.value(target, values, weights) for values in (predicted, y)]
        return (ends[0] - ends[1]) / rise if rise else 0.0

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        losses = self.finite(target.values, predicted)
        return self.factor(target, predicted, weights) * losses
