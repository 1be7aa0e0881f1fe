"""What a loss is. A subclass that states a `name` is a `scoring` of that name."""

from functools import cached_property
from typing import Any

import numpy as np

from .._core.losses import FunctionLoss, LeafLoss
from .._data.target import Target
from .._models.response import Response, offers
from .residuals import gradient_target, hazard_target

LOSSES: dict[str, type["Loss"]] = {}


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
        """Each row's loss. Both arrays are (n, n_outputs), or a column per class."""
        raise NotImplementedError

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Pseudo-values: the loss of these rows, plus each one's influence on it.

        Their weighted mean is the loss. If that is separable, they are `per_row`.
        """
        return self.finite(target.values, predicted)

    def finite(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """`per_row`, or an error where that is undefined."""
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
        """What each row counts for in the score."""
        return weights

    @cached_property
    def scales(self) -> np.ndarray:
        """What each column of `target.values` counts for."""
        width = self.target.values.shape[1]
        return np.full(width, 1 / width)

    def working_target(
        self, without: np.ndarray, effect: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """A target for the test, whose squared error acts as this loss does.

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
