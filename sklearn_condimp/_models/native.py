"""A scikit-learn wrapper for a Booster of LightGBM or XGBoost."""

from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from .._data.containers import Container


class NativeBooster(BaseEstimator):
    """A fitted classifier, of the labels 0, 1, ..., or regressor, by its objective."""

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        self.objective, n_classes, self.n_features_in_, names = self.describe()
        if n_classes is None:
            raise TypeError(
                f"The Booster's objective, {self.objective!r}, does not say that it "
                "predicts a number or one class per row. Wrap it in a scikit-learn "
                "estimator whose predict does, or pass oob=False and a function "
                "scoring(booster, X, y)."
            )
        if n_classes:
            self.classes_ = np.arange(n_classes)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)

    def describe(self) -> tuple[str, int | None, int, list[str] | None]:
        """The objective, the number of classes, and the columns' number and names.

        A regressor has 0 classes, and a model of any other task None.
        """
        raise NotImplementedError

    def output(self, X: Container) -> np.ndarray:
        """Numbers or probabilities. Of two classes, the second's will do."""
        raise NotImplementedError

    def fit(self, X: Container, y: np.ndarray) -> NoReturn:
        raise TypeError("A Booster cannot be refitted. Use its scikit-learn class.")

    def predict(self, X: Container) -> np.ndarray:
        if hasattr(self, "classes_"):
            return self.predict_proba(X).argmax(axis=1)
        return self.output(X)

    @available_if(lambda self: hasattr(self, "classes_"))
    def predict_proba(self, X: Container) -> np.ndarray:
        shares = self.output(X)
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self, "classes_"):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
