"""What the adapters share: links, encodings, and a wrapper for a bare Booster."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from ..._core.records import BY_SET, Categories
from ..._data.containers import Container, get_column, is_pandas
from ..trees import UnreadableError

_MAX_WORDS = 512  # of a set of codes. Every node has one, so this bounds the memory.


def identity(raw: np.ndarray) -> np.ndarray:
    return raw


def signed_square(raw: np.ndarray) -> np.ndarray:
    return raw * np.abs(raw)


def softplus(raw: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, raw)


def logistic(raw: np.ndarray, slope: float = 1.0) -> np.ndarray:
    return special.expit(slope * raw)


def two_classes(raw: np.ndarray, slope: float = 1.0) -> np.ndarray:
    second = logistic(raw, slope)
    return np.hstack([1 - second, second])


def softmax(raw: np.ndarray) -> np.ndarray:
    return special.softmax(raw, axis=1)


def validated(model: Any, X: Container) -> Container:
    """Return X as scikit-learn's own trees take it."""
    return validate_data(
        model,
        X,
        reset=False,
        dtype=np.float32,
        accept_sparse="csr",
        ensure_all_finite=not get_tags(model).input_tags.allow_nan or "allow-nan",
    )


def category_columns(X: Container) -> list[int]:
    """Return the positions of a pandas frame's categorical columns."""
    dtypes = X.dtypes if is_pandas(X) else []
    return [j for j, dtype in enumerate(dtypes) if dtype.name == "category"]


def frame_numbers(X: Container, levels: Mapping[int, Sequence]) -> np.ndarray:
    """Convert a frame to float64, a category to its position in `levels` or NaN."""
    numbers = np.empty(X.shape, order="F")
    for j in range(X.shape[1]):
        column = get_column(X, j)
        if j in levels:
            codes = column.cat.set_categories(levels[j]).cat.codes.to_numpy()
            numbers[:, j] = np.where(codes < 0, np.nan, codes)
        elif is_pandas(X):
            numbers[:, j] = column.to_numpy(np.float64, na_value=np.nan)
        elif (cells := np.asarray(column)).dtype.kind in "biuf":
            numbers[:, j] = cells
        else:
            raise UnreadableError("Categories are read from pandas frames only.")
    return numbers


def map_cells(
    X: Container, rule: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Container:
    """Return a new table of rule(values, their columns). Absent cells stay absent."""
    if not sparse.issparse(X):
        return rule(X, np.arange(X.shape[1]))
    X = X.tocsr()
    return sparse.csr_array((rule(X.data, X.indices), X.indices, X.indptr), X.shape)


def pack_sets(n_nodes: int, sets: Mapping[int, np.ndarray]) -> Categories | None:
    """Pack the codes that go left at some nodes into bit sets."""
    if not sets:
        return None
    n_words = 1 + max(int(codes.max(initial=0)) for codes in sets.values()) // 32
    if n_words > _MAX_WORDS:
        raise UnreadableError("The codes of a category are too large.")
    kind, bits = np.zeros(n_nodes, np.int8), np.zeros((n_nodes, 32 * n_words), bool)
    for node, codes in sets.items():
        kind[node], bits[node, codes] = BY_SET, True
    return Categories(kind, np.packbits(bits, axis=1, bitorder="little").view("<u4"))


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
        """Return the objective, the counts of classes and columns, and any names.

        A regressor has 0 classes, and a model of any other task None.
        """
        raise NotImplementedError

    def output(self, X: Container) -> np.ndarray:
        """Predict numbers or probabilities. Of two classes, the second's will do."""
        raise NotImplementedError

    def fit(self, X: Container, y: np.ndarray) -> NoReturn:
        raise TypeError("A Booster cannot be refitted. Use its scikit-learn class.")

    def predict(self, X: Container) -> np.ndarray:
        if hasattr(self, "classes_"):
            return self.predict_proba(X).argmax(axis=1)
        return self.output(X)

    @available_if(lambda self: hasattr(self, "classes_"))
    def predict_proba(self, X: Container) -> np.ndarray:
        proba = self.output(X)
        return proba if proba.ndim == 2 else np.column_stack([1 - proba, proba])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self, "classes_"):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
