"""Read y as a model does: its task, its outputs and its classes."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.multioutput import ClassifierChain
from sklearn.neural_network import MLPClassifier

from .._data.columns import factorize
from .._data.survival import Times
from .._data.target import (
    Target,
    as_finite,
    binary_outputs,
    check_length,
    decode_labels,
    one_hot,
)
from .pipeline import unwrap
from .tasks import task_of
from .trees import is_bagged


def class_lists(model: Any) -> list[np.ndarray]:
    """The classes of each output, or nothing for a regressor."""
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
    """Whether y has a column of 0 and 1 for each class, and those are 0, 1, 2, ...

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
    if (task := task_of(model)) is None:
        if y is not None:
            check_length(y := np.asarray(y), n_rows, "y")
        return Target(y, np.zeros((n_rows, 1)), [], is_opaque=True)
    if task == "survival model":
        check_length(y := np.asarray(y), n_rows, "y")
        return Target(y, Times.read(y).residuals(np.ones(n_rows))[:, np.newaxis], [])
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
