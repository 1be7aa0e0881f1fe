"""A scorer that can only be called, and stand-ins that hand it stored predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from .._data.target import Target
from .._models.scoring import Scorer, call_scorer


def is_sklearn_scorer(scoring: object) -> bool:
    """Whether it is a name, or was made by `make_scorer`."""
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
        return cls(
            getattr(scoring, "__name__", repr(scoring)), scoring, target, methods
        )

    def row_weights(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def score(self, estimator: Any, X: Any, y: Any, weights: np.ndarray) -> float:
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
        """It undoes `from_margins`."""
        squashed = 2 * self._read(X, "decision_function") - 1
        if self.target.n_classes == 2:
            squashed = squashed[:, 1::2]
        margins = squashed / np.maximum(1 - np.abs(squashed), 1e-16)
        return margins[:, 0] if margins.shape[1] == 1 else margins
