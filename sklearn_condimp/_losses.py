"""The losses behind scikit-learn's scorer names, each defined per row."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from ._core.tally import Kind, RowLoss
from ._data.target import Target

_CLASSIFICATION = {
    "accuracy": Kind.MISCLASSIFICATION,
    "balanced_accuracy": Kind.MISCLASSIFICATION,
    "neg_brier_score": Kind.SQUARED,
    "neg_log_loss": Kind.LOG,
    "roc_auc": Kind.SQUARED,  # never used as such: see `Loss.per_row`
}
_REGRESSION = {
    "neg_mean_squared_error": Kind.SQUARED,
    "neg_mean_absolute_error": Kind.ABSOLUTE,
    "r2": Kind.SQUARED,
}
_OF_PROBABILITIES = ("neg_brier_score", "neg_log_loss", "roc_auc")


@dataclass(frozen=True)
class Loss:
    """Minus a score, up to a constant. `scorer` is set if it has no per-row form."""

    name: str
    target: Target
    kind: int
    scales: np.ndarray
    scorer: Any = None

    @classmethod
    def resolve(
        cls, scoring: Any, estimator: Any, target: Target, weights: np.ndarray
    ) -> "Loss":
        known = _CLASSIFICATION if target.classes else _REGRESSION
        scales = np.full(target.values.shape[1], 1 / target.values.shape[1])
        name = next(iter(known)) if scoring is None else scoring
        if callable(name):
            label = getattr(name, "__name__", repr(name))
            return cls(label, target, int(Kind.SQUARED), scales, name)
        if name not in _CLASSIFICATION | _REGRESSION:
            return cls(name, target, int(Kind.SQUARED), scales, get_scorer(name))
        _check_applies(name, known, estimator, target)
        if name == "neg_brier_score" and target.n_classes > 2:
            scales[:] = 1
        elif name == "r2":
            centred = target.values - np.average(target.values, 0, weights)
            variances = np.average(centred**2, 0, weights)
            if not np.ptp(target.values, axis=0).all():
                raise ValueError(
                    "r2 is undefined, as y is constant. Use neg_mean_squared_error."
                )
            scales /= variances
        return cls(name, target, int(known[name]), scales)

    @property
    def in_kernel(self) -> bool:
        """Whether a row's loss depends on that row alone."""
        return self.scorer is None and self.name != "roc_auc"

    @property
    def suits_single_trees(self) -> bool:
        # A fully grown tree predicts only 0 or 1.
        return self.scorer is None and self.name not in _OF_PROBABILITIES

    @property
    def by_label(self) -> bool:
        return self.kind == Kind.MISCLASSIFICATION

    def row_weights(self, weights: np.ndarray) -> np.ndarray:
        """What each row counts for in the score."""
        if self.name != "balanced_accuracy":
            return weights
        class_total = self.target.values @ (weights @ self.target.values)
        return np.divide(
            weights, class_total, np.zeros_like(weights), where=weights > 0
        )

    def compiled(self) -> RowLoss:
        target = self.target
        return RowLoss(self.kind, target.values, self.scales, target.n_classes)

    def per_row(
        self, predictions: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Values whose weighted mean over `rows` is the loss."""
        if self.name == "roc_auc":
            positive = self.target.values[rows, 1] > 0
            return _auc_losses(predictions[:, 1], positive, weights)
        return self.compiled()(np.ascontiguousarray(predictions), rows)

    def score(
        self, estimator: Any, X: Any, rows: np.ndarray, weights: np.ndarray
    ) -> float:
        weighted = {"sample_weight": weights} if np.ptp(weights) else {}
        if weighted and not _takes_weights(self.scorer):
            raise TypeError(
                f"The scorer {self.name} takes no sample_weight, but the rows count "
                "unequally. Give it that parameter."
            )
        score = self.scorer(estimator, X, self.target.y[rows], **weighted)
        if np.ndim(score) or isinstance(score, dict) or not np.isfinite(score):
            raise ValueError(
                f"The scorer {self.name} returned {score!r}. Use one that gives one "
                "finite number on these rows."
            )
        return float(score)

    def score_predictions(
        self, predictions: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> float:
        """Score predictions that no `predict` gives, such as out-of-bag ones."""
        stand_in = _StoredClassifier if self.target.classes else _StoredRegressor
        estimator = stand_in(predictions, self.target.classes)
        return self.score(estimator, estimator.X, rows, weights)


def _takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(scorer).parameters.values()
    return any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in parameters)


def _check_applies(name: str, known: dict, estimator: Any, target: Target) -> None:
    if name not in known:
        kind = "classifier" if target.classes else "regressor"
        raise ValueError(
            f"scoring={name!r} does not apply to a {kind}. Use one of {list(known)}."
        )
    if len(target.classes) > 1 and name != "accuracy":
        raise ValueError(
            f"scoring={name!r} needs a target with one output. Use 'accuracy', or a "
            "scorer made with sklearn.metrics.make_scorer."
        )
    if name == "roc_auc" and target.n_classes != 2:
        raise ValueError("scoring='roc_auc' needs two classes. Use 'roc_auc_ovr'.")
    ranks = name == "roc_auc" and hasattr(estimator, "decision_function")
    if name in _OF_PROBABILITIES and not (ranks or hasattr(estimator, "predict_proba")):
        raise ValueError(
            f"scoring={name!r} needs predict_proba, which the model lacks. "
            "Use 'accuracy' or 'balanced_accuracy'."
        )


def _auc_losses(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """1 - AUC plus each row's influence on it (DeLong's placement values)."""
    if positive.all() or not positive.any():
        raise ValueError(
            "roc_auc is undefined on rows of a single class, which a fold or a tree "
            "was left with. Use stratified folds, and aggregate='forest'."
        )
    levels, level = np.unique(scores, return_inverse=True)
    below = []
    for in_class in (~positive, positive):
        mass = np.bincount(level, weights * in_class, len(levels))
        below.append(((np.cumsum(mass) - mass / 2) / mass.sum())[level])
    placement = np.where(positive, below[0], 1 - below[1])
    share = np.average(positive, weights=weights)
    auc = np.average(placement[positive], weights=weights[positive])
    return 1 - auc - (placement - auc) / np.where(positive, share, 1 - share)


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
    def __init__(self, values: np.ndarray, classes: list[np.ndarray]) -> None:
        self.values, self.classes = values, classes
        self.X = _Unavailable(len(values))

    def _outputs(self, X: Any, n_outputs: int) -> list[np.ndarray]:
        if X is not self.X:
            self.X.refuse()
        return np.split(self.values, n_outputs, axis=1)


class _StoredRegressor(RegressorMixin, _StoredPredictions):
    def predict(self, X: Any) -> np.ndarray:
        (values,) = self._outputs(X, 1)
        return values[:, 0] if values.shape[1] == 1 else values


class _StoredClassifier(ClassifierMixin, _StoredPredictions):
    @property
    def classes_(self) -> Any:
        return self.classes if len(self.classes) > 1 else self.classes[0]

    def _shares(self, X: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        outputs = self._outputs(X, len(self.classes))
        return list(zip(outputs, self.classes, strict=True))

    def predict_proba(self, X: Any) -> Any:
        shares = [part[:, : len(labels)] for part, labels in self._shares(X)]
        return shares if len(shares) > 1 else shares[0]

    def predict(self, X: Any) -> np.ndarray:
        chosen = [labels[part.argmax(axis=1)] for part, labels in self._shares(X)]
        return np.column_stack(chosen) if len(chosen) > 1 else chosen[0]
