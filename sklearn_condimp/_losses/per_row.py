"""The losses that have a value per row, or are a smooth function of its mean."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import xlogy

from .._core.losses import LeafLoss, MisclassificationLoss, SquaredLoss
from .._data.target import Target
from .loss import Loss


class MeanSquaredError(Loss):
    name, label = "neg_mean_squared_error", "Increase in mean squared error"
    suits_single_trees = follows_mean = True

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return (predicted - y) ** 2 @ self.scales

    def for_kernel(self) -> LeafLoss:
        return SquaredLoss(self.scales)


class R2(MeanSquaredError):
    name, label = "r2", "Decrease in R²"
    perfect_score = 1.0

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
    suits_single_trees = True

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.abs(predicted - y) @ self.scales


class Pinball(Loss):
    """Of the quantile `alpha`. It has no name: a scorer of scikit-learn's sets it."""

    def __init__(self, target: Target, weights: np.ndarray, alpha: float) -> None:
        super().__init__(target, weights)
        self.alpha, self.name = alpha, "neg_mean_pinball_loss"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return (y - predicted) * (self.alpha - (y < predicted)) @ self.scales


class PercentageError(Loss):
    name = "neg_mean_absolute_percentage_error"
    label = "Increase in mean absolute percentage error"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        sizes = np.maximum(np.abs(y), np.finfo(np.float64).eps)  # as in scikit-learn
        return np.abs(predicted - y) / sizes @ self.scales


class SquaredLogError(Loss):
    name, label = "neg_mean_squared_log_error", "Increase in mean squared log error"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return (np.log1p(predicted) - np.log1p(y)) ** 2 @ self.scales


class PoissonDeviance(Loss):
    name, label = "neg_mean_poisson_deviance", "Increase in mean Poisson deviance"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        deviance = xlogy(y, y) - xlogy(y, predicted) - y + predicted
        return 2 * np.where(predicted < 0, np.nan, deviance) @ self.scales


class GammaDeviance(Loss):
    name, label = "neg_mean_gamma_deviance", "Increase in mean gamma deviance"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return 2 * (np.log(predicted) - np.log(y) + y / predicted - 1) @ self.scales


def _root_mean_square(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return pseudo-values of each column's root mean square, by the delta method."""
    root = np.sqrt(np.average(errors**2, 0, weights))
    return root / 2 + errors**2 / (2 * np.where(root > 0, root, 1))


class RootMeanSquaredError(Loss):
    name, label = "neg_root_mean_squared_error", "Increase in root mean squared error"
    is_separable, follows_mean = False, True

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return _root_mean_square(predicted - target.values, weights) @ self.scales


class RootMeanSquaredLogError(SquaredLogError):
    name = "neg_root_mean_squared_log_error"
    label, is_separable = "Increase in root mean squared log error", False

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        self.finite(target.values, predicted)
        errors = np.log1p(predicted) - np.log1p(target.values)
        return _root_mean_square(errors, weights) @ self.scales


class ExplainedVariance(Loss):
    name, label = "explained_variance", "Decrease in explained variance"
    perfect_score = 1.0
    is_separable, follows_mean = False, True

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        if not np.ptp(y := target.values, axis=0).all():
            raise ValueError(
                "explained_variance is undefined, as y is constant on the rows that "
                "are judged. Use neg_mean_squared_error."
            )
        left, whole = ((v - np.average(v, 0, weights)) ** 2 for v in (y - predicted, y))
        variance = np.average(whole, 0, weights)
        ratio = np.average(left, 0, weights) / variance
        return (ratio + (left - ratio * whole) / variance) @ self.scales

    def check(self, estimator: Any) -> None:
        super().check(estimator)
        # scikit-learn's own scorer then takes over, which has a rule for this.
        if not np.ptp(self.target.values, axis=0).all():
            raise ValueError("explained_variance has no slope where y is constant.")


class Misclassification(Loss):
    name, label = "accuracy", "Increase in misclassification rate"
    perfect_score = 1.0
    task, suits_single_trees = "classifier", True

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
    task, response, suits_single_trees = "classifier", "probabilities", False

    @cached_property
    def scales(self) -> np.ndarray:
        n_classes = self.target.n_classes
        return np.full(n_classes, 1.0 if n_classes > 2 else 1 / n_classes)


class LogLoss(Loss):
    name, label = "neg_log_loss", "Increase in log loss"
    task, response = "classifier", "probabilities"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        # As scikit-learn's scorer: of two classes it reads the second's share alone,
        # and it clips at the precision that the model predicts in.
        if y.shape[1] == 2:
            predicted = np.column_stack([1 - predicted[:, 1], predicted[:, 1]])
        least = np.finfo(predicted.dtype).eps
        shares = np.einsum("ij,ij->i", y, predicted.clip(least, 1 - least))
        return -np.log(shares)
