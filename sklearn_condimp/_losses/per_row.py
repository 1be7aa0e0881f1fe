"""The losses that have a value per row, and so a standard error and a test."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .._core.losses import FunctionLoss, LeafLoss, MisclassificationLoss, SquaredLoss
from .._data.target import Target
from .._models.response import Response, offers


@dataclass(frozen=True)
class Loss:
    """Minus a score, up to a constant. A subclass in `LOSSES` is a `scoring` name."""

    target: Target
    weights: np.ndarray  # (n_rows,): the user's

    name: ClassVar[str]
    label: ClassVar[str]  # of an importance, as on a plot's axis
    for_classes: ClassVar[bool] = False
    response: ClassVar[Response] = "predict"
    is_separable: ClassVar[bool] = True  # a row's loss depends on that row alone

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Each row's loss. Both arrays are (n, n_outputs), or a column per class."""
        raise NotImplementedError

    def among(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """A value per row, whose mean with these weights is the rows' loss."""
        return self.per_row(y, predicted)

    def for_kernel(self) -> LeafLoss:
        return FunctionLoss(self.per_row)

    def row_weights(self, weights: np.ndarray) -> np.ndarray:
        """What each row counts for in the score."""
        return weights

    @cached_property
    def scales(self) -> np.ndarray:
        """What each column of `target.values` counts for."""
        width = self.target.values.shape[1]
        return np.full(width, 1 / width)

    @property
    def suits_single_trees(self) -> bool:
        return self.response == "predict"  # a fully grown tree's shares are 0 or 1

    def check(self, estimator: Any) -> None:
        """Refuse a target or a model that the loss is not defined for."""
        is_classifier = bool(self.target.classes)
        if self.for_classes != is_classifier:
            known = [
                n for n, kind in LOSSES.items() if kind.for_classes == is_classifier
            ]
            raise ValueError(
                f"scoring={self.name!r} does not apply to a "
                f"{'classifier' if is_classifier else 'regressor'}. Use one of {known}."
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


class MeanSquaredError(Loss):
    name, label = "neg_mean_squared_error", "Increase in mean squared error"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return (predicted - y) ** 2 @ self.scales

    def for_kernel(self) -> LeafLoss:
        return SquaredLoss(self.scales)


class R2(MeanSquaredError):
    name, label = "r2", "Decrease in R²"

    @cached_property
    def scales(self) -> np.ndarray:
        y = self.target.values
        centred = y - np.average(y, 0, self.weights)
        return 1 / y.shape[1] / np.average(centred**2, 0, self.weights)

    def check(self, estimator: Any) -> None:
        super().check(estimator)
        if not np.ptp(self.target.values, axis=0).all():
            raise ValueError(
                "r2 is undefined, as y is constant. Use neg_mean_squared_error."
            )


class MeanAbsoluteError(Loss):
    name, label = "neg_mean_absolute_error", "Increase in mean absolute error"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.abs(predicted - y) @ self.scales


class Misclassification(Loss):
    name, label = "accuracy", "Increase in misclassification rate"
    for_classes = True

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        shape = (len(y), -1, self.target.n_classes)
        chosen = predicted.reshape(shape).argmax(axis=2, keepdims=True)
        return 1 - np.take_along_axis(y.reshape(shape), chosen, 2).min(axis=(1, 2))

    def for_kernel(self) -> LeafLoss:
        return MisclassificationLoss(self.target.n_classes)


class BalancedMisclassification(Misclassification):
    name, label = "balanced_accuracy", "Decrease in balanced accuracy"

    def row_weights(self, weights: np.ndarray) -> np.ndarray:
        in_class = self.target.values @ (weights @ self.target.values)
        return np.divide(weights, in_class, np.zeros_like(weights), where=weights > 0)


class BrierScore(MeanSquaredError):
    name, label = "neg_brier_score", "Increase in Brier score"
    for_classes, response = True, "probabilities"

    @cached_property
    def scales(self) -> np.ndarray:
        n_classes = self.target.n_classes
        return np.full(n_classes, 1.0 if n_classes > 2 else 1 / n_classes)


class LogLoss(Loss):
    name, label = "neg_log_loss", "Increase in log loss"
    for_classes, response = True, "probabilities"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        # As scikit-learn's scorer: of two classes it reads the second's share alone,
        # and it clips at the precision that the model predicts in.
        if y.shape[1] == 2:
            predicted = np.column_stack([1 - predicted[:, 1], predicted[:, 1]])
        least = np.finfo(predicted.dtype).eps
        shares = np.einsum("ij,ij->i", y, predicted.clip(least, 1 - least))
        return -np.log(shares)


class RocAuc(Loss):
    name, label = "roc_auc", "Decrease in ROC AUC"
    for_classes, response, is_separable = True, "ranks", False

    def among(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """1 - AUC plus each row's influence on it (DeLong's placement values)."""
        positive = y[:, 1] > 0
        if positive.all() or not positive.any():
            raise ValueError(
                "roc_auc is undefined on rows of a single class, which is all that "
                "there is to judge. Use more rows, and aggregate='forest'."
            )
        levels, level = np.unique(predicted[:, 1], return_inverse=True)
        below = []
        for in_class in (~positive, positive):
            mass = np.bincount(level, weights * in_class, len(levels))
            below.append(((np.cumsum(mass) - mass / 2) / mass.sum())[level])
        placement = np.where(positive, below[0], 1 - below[1])
        share = np.average(positive, weights=weights)
        auc = np.average(placement[positive], weights=weights[positive])
        return 1 - auc - (placement - auc) / np.where(positive, share, 1 - share)

    def check(self, estimator: Any) -> None:
        if len(self.target.classes) == 1 and self.target.n_classes != 2:
            raise ValueError("scoring='roc_auc' needs two classes. Use 'roc_auc_ovr'.")
        super().check(estimator)


LOSSES: dict[str, type[Loss]] = {
    loss.name: loss
    for loss in (
        MeanSquaredError,
        MeanAbsoluteError,
        R2,
        Misclassification,
        BalancedMisclassification,
        BrierScore,
        LogLoss,
        RocAuc,
    )
}
