"""A scorer that can only be called: it gives importances, but no value per row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from .._data.target import Target
from .._models.scoring import Scorer, call_scorer


@dataclass(frozen=True)
class ScorerLoss:
    name: str
    scorer: Scorer
    target: Target

    response = None  # it may call any method of the model
    is_separable = suits_single_trees = False

    def row_weights(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def score(
        self, estimator: Any, X: Any, rows: np.ndarray, weights: np.ndarray
    ) -> float:
        unequal = weights if np.ptp(weights) else None
        score = call_scorer(self.scorer, estimator, X, self.target.y[rows], unequal)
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
