"""Read y as a model does, and the model's predictions in the same form."""

import copy
import sys
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.multioutput import ClassifierChain
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from .._data.columns import factorize
from .._data.containers import Container
from .._data.target import (
    Target,
    as_finite,
    binary_outputs,
    check_length,
    decode_labels,
    one_hot,
)
from .estimators import is_bagged, task_of, transforms_target, unwrap
from .trees import Link

# What a loss reads: `predict`, `predict_proba`, scores that only rank the rows, or a
# survival model's prediction with the sign that makes it high for an early event.
Response = Literal["predict", "probabilities", "ranks", "risks"]


def class_lists(model: Any) -> list[np.ndarray]:
    """Return the classes of each output, or nothing for a regressor."""
    if task_of(model) != "classifier":
        return []
    final, classes = unwrap(model)[1], model.classes_
    if isinstance(final, ClassifierChain):
        # Its lists are in the order of the chain, and its predictions in that of y.
        return [classes[link] for link in np.argsort(final.order_)]
    if isinstance(classes, list) and np.ndim(classes[0]):
        return classes
    is_multilabel = getattr(final, "multilabel_", False) or (
        isinstance(final, MLPClassifier)
        and final.out_activation_ == "logistic"
        and final.n_outputs_ > 1
    )
    return binary_outputs(len(classes)) if is_multilabel else [np.asarray(classes)]


def _may_be_multilabel(columns: np.ndarray, classes: list[np.ndarray]) -> bool:
    """Tell whether y has a column of 0 and 1 for each of the classes 0, 1, 2, ...

    RidgeClassifier and XGBoost show no other sign of a multilabel fit. A multiclass
    model that passes for one is refused when it predicts a single column.
    """
    n_labels = columns.shape[1]
    return (
        n_labels > 1
        and [known.tolist() for known in classes] == [list(range(n_labels))]
        and set(factorize(columns.ravel())[1]) <= {0, 1}
    )


def read_target(y: Any, n_rows: int, model: Any) -> Target:
    """Read y for the task, the outputs and the classes of a fitted `model`."""
    if (task := task_of(model)) is None:
        if y is not None:
            check_length(y := np.asarray(y), n_rows, "y")
        return Target(y, np.zeros((n_rows, 1)), [], is_opaque=True)
    if task == "survival model":
        check_length(y := np.asarray(y), n_rows, "y")
        return Target.of_times(y)
    if sparse.issparse(y) and is_classifier(model):
        y = y.toarray()  # an indicator of labels
    if y is None or sparse.issparse(y):
        raise ValueError("y must be the target, as a dense array or a column.")
    y = np.asarray(y)
    check_length(y, n_rows, "y")
    columns = y.reshape(n_rows, -1)
    if columns.shape[1] == 1:
        y = columns[:, 0]
    classes = class_lists(model)
    if _may_be_multilabel(columns, classes):
        classes = binary_outputs(columns.shape[1])
    # Bagging does not count its outputs, but its trees do.
    counter = model.estimators_[0] if is_bagged(model) else model
    n_outputs = len(classes) or getattr(counter, "n_outputs_", columns.shape[1])
    if columns.shape[1] != n_outputs:
        raise ValueError(
            f"y has {columns.shape[1]} columns but the model predicts {n_outputs}. "
            "Pass the kind of target that it was fitted on."
        )
    values = one_hot(columns, classes) if classes else as_finite(columns, "y")
    if y.dtype == object:
        # Scorers and classifiers refuse numbers that are held as objects.
        y = (decode_labels(values, classes) if classes else values).reshape(y.shape)
    return Target(y, values, classes)


def offers(estimator: Any, response: Response) -> bool:
    if response == "ranks" and hasattr(estimator, "decision_function"):
        return True
    predicts = response in ("predict", "risks")
    return hasattr(estimator, "predict" if predicts else "predict_proba")


def respond(
    estimator: Any, X: Container, target: Target, response: Response
) -> np.ndarray:
    """Predict X in the form of `target.values`, of shape (n_rows, n_outputs).

    Probabilities keep the model's dtype, on which scikit-learn's clipping rests.
    """
    if response == "predict":
        return target.encode(estimator.predict(X))
    if response == "risks":
        return _risk_sign(estimator) * target.encode(estimator.predict(X))
    if response == "ranks" and hasattr(estimator, "decision_function"):
        proba = from_margins(estimator.decision_function(X))
    else:
        proba = estimator.predict_proba(X)
    return from_probabilities(estimator, proba, target)


def _risk_sign(estimator: Any) -> int:
    """Return -1 if a survival model predicts a time. Only its `score` tells that."""
    if task_of(estimator) != "survival model":
        return 1
    # The innermost model, as a search or a wrapper scores by another measure.
    model = copy.copy(unwrap(estimator)[1])
    model.predict = lambda *_, **__: np.array([2.0, 1.0])
    X = np.ones((2, getattr(model, "n_features_in_", 1)))
    y = np.array([(True, 1.0), (True, 2.0)], dtype=[("event", bool), ("time", float)])
    with suppress(Exception):
        if (index := model.score(X, y)) in (0, 1):
            return 1 if index else -1
    # So may a subclass.
    mixin = sys.modules["sksurv.base"].SurvivalAnalysisMixin
    return 1 if mixin.score(model, X, y) else -1


def from_margins(margins: np.ndarray) -> np.ndarray:
    """Map margins into (0, 1), with a column per class that keeps their order."""
    margins = np.asarray(margins, np.float64).reshape(len(margins), -1)
    # Unlike the logistic function, this does not round large margins into ties.
    squashed = margins / (1 + np.abs(margins))
    if margins.shape[1] > 1:
        return (1 + squashed) / 2
    return np.hstack([1 - squashed, 1 + squashed]) / 2


def from_probabilities(estimator: Any, proba: Any, target: Target) -> np.ndarray:
    """Put the output of `predict_proba` into the target's columns."""
    if isinstance(proba, list):
        proba = np.hstack(proba)
    proba = np.asarray(proba.toarray() if sparse.issparse(proba) else proba)
    columns = target.columns_of(class_lists(estimator))
    if 2 * proba.shape[1] == len(columns):  # multilabel: each label's own chance
        proba = np.dstack([1 - proba, proba]).reshape(len(proba), -1)
    dtype = np.result_type(proba.dtype, np.float16)
    values = np.zeros((len(proba), target.values.shape[1]), dtype)
    values[:, columns] = proba
    return values


def unwrap_transformed(
    estimator: Any, target: Target
) -> tuple[Any, Target, Link | None]:
    """Return the model in a TransformedTargetRegressor, its target and the link.

    Any other model comes back as it is, with no link.
    """
    steps, final = unwrap(estimator)
    if not transforms_target(final):
        return estimator, target, None
    inner = make_pipeline(*steps, final.regressor_) if steps else final.regressor_
    # In the precision of y, since the trees' values are compared with it.
    y = final.transformer_.transform(target.y.reshape(target.values.shape).copy())
    inner_target = read_target(y, len(target.values), unwrap(inner)[1])
    return inner, inner_target, partial(_invert, final.transformer_)


def _invert(transformer: Any, predictions: np.ndarray) -> np.ndarray:
    values = np.asarray(transformer.inverse_transform(predictions.copy()), np.float64)
    if not np.isfinite(values).all():
        raise ValueError(
            "The target's inverse transform gave NaN or infinity for an out-of-bag "
            "prediction. Use one that is finite over the whole range of y."
        )
    return values.reshape(predictions.shape)
