"""Scorers and the user's own loss, and stand-ins that hold stored predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from .._data.target import Target
from .._models.response import Response, offers
from .._models.routing import Scorer, call_scorer
from .loss import Loss

LossFunction = Callable[[Any, Any], ArrayLike]


def is_sklearn_scorer(scoring: object) -> bool:
    """Tell whether it is a name, or was made by `make_scorer`."""
    return isinstance(scoring, str | type(get_scorer("r2")))


@dataclass(frozen=True)
class ScorerLoss:
    """By itself it is opaque: it gives importances, but no error and no test."""

    name: str
    scorer: Scorer
    target: Target
    methods: tuple[str, ...]  # those of the model that a stand-in offers too

    response = None  # it may call any method of the model
    perfect_score = 0.0
    is_separable = is_resampled = suits_single_trees = False

    @classmethod
    def of(cls, scoring: Scorer | str, estimator: Any, target: Target) -> "ScorerLoss":
        optional = "predict_proba", "decision_function"
        methods = tuple(method for method in optional if hasattr(estimator, method))
        if isinstance(scoring, str):
            return cls(scoring, get_scorer(scoring), target, methods)
        name = getattr(scoring, "__name__", repr(scoring))
        return cls(name, scoring, target, methods)

    def row_weights(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def score(self, estimator: Any, X: Any, y: Any, weights: np.ndarray) -> float:
        """Call the scorer, with the weights unless they are all 1."""
        # Equal weights, as those of one class may be, still scale a total cost.
        given = weights if (weights != 1).any() else None
        try:
            score = call_scorer(self.scorer, estimator, X, y, given)
        except (TypeError, ValueError):
            if given is None or np.ptp(weights):
                raise
            score = call_scorer(self.scorer, estimator, X, y, None)  # it takes none
        if np.ndim(score) or isinstance(score, dict) or not np.isfinite(score):
            raise ValueError(
                f"The scorer {self.name} returned {score!r}. Use one that gives one "
                "finite number on these rows."
            )
        return float(score)

    def stand_in(self, predictions: np.ndarray) -> "_StoredPredictions":
        kind = _StoredClassifier if self.target.classes else _StoredRegressor
        return kind(predictions, self.target, self.methods)

    def score_predictions(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> float:
        """Score predictions that no `predict` gives, such as out-of-bag ones."""
        estimator = self.stand_in(predictions)
        return self.score(estimator, estimator.X, y.copy(), weights)


class _UnavailableError(TypeError, AttributeError):
    """Also an AttributeError, so that `hasattr` goes on working."""


class _Unavailable:
    """Stands for X where a scorer may only hand it on to the model."""

    def __init__(self, n_rows: int) -> None:
        self.shape = (n_rows,)

    def __len__(self) -> int:
        return self.shape[0]

    def refuse(self, *_: Any, **__: Any) -> Any:
        raise _UnavailableError(
            "Out-of-bag or per tree, a scorer must pass X to the model untouched. For "
            "this scorer, pass held-out rows with oob=False and aggregate='forest'."
        )

    __array__ = __getattr__ = __getitem__ = refuse


class _StoredPredictions(BaseEstimator):
    def __init__(
        self, values: np.ndarray, target: Target, methods: tuple[str, ...]
    ) -> None:
        self.values, self.target, self.methods = values, target, methods
        self.X = _Unavailable(len(values))
        self.called: set[str] = set()

    def _read(self, X: Any, method: str) -> np.ndarray:
        if X is not self.X:
            self.X.refuse()
        self.called.add(method)
        return self.values.copy()

    def predict(self, X: Any) -> np.ndarray:
        return self.target.decode(self._read(X, "predict"))


class _StoredRegressor(RegressorMixin, _StoredPredictions):
    pass


class _StoredClassifier(ClassifierMixin, _StoredPredictions):
    @property
    def classes_(self) -> Any:
        classes = self.target.classes
        return classes if len(classes) > 1 else classes[0]

    @available_if(lambda self: "predict_proba" in self.methods)
    def predict_proba(self, X: Any) -> Any:
        return self.target.as_output(self._read(X, "predict_proba"))

    @available_if(lambda self: "decision_function" in self.methods)
    def decision_function(self, X: Any) -> np.ndarray:
        """Undo `from_margins`."""
        squashed = 2 * self._read(X, "decision_function") - 1
        if self.target.n_classes == 2:
            squashed = squashed[:, 1::2]
        margins = squashed / np.maximum(1 - np.abs(squashed), 1e-16)
        return margins[:, 0] if margins.shape[1] == 1 else margins


class UserLoss(Loss):
    """The function that was given as `loss`."""

    def __init__(
        self, target: Target, weights: np.ndarray, function: LossFunction
    ) -> None:
        super().__init__(target, weights)
        self.function = function
        # As scikit-learn names the score that is minus a loss.
        name = getattr(function, "__name__", "loss").replace("<lambda>", "loss")
        self.name = f"neg_{name}"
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
        """Use a jackknife that adds a row, as dropping one might lose a class."""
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
