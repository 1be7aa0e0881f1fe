"""The target and the weights, as arrays that line up with a tree's `value`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.multioutput import ClassifierChain
from sklearn.neural_network import MLPClassifier

from .._models.pipeline import unwrap
from .._models.tasks import task_of
from .._models.trees import is_bagged
from .columns import factorize, ranks, read_column
from .containers import is_frame
from .features import list_names
from .survival import Times

_RARE_CLASS = 0.2  # of an equal share: 10% for two classes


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
    return _binary_outputs(len(classes)) if is_multilabel else [np.asarray(classes)]


def _binary_outputs(n_labels: int) -> list[np.ndarray]:
    return [np.arange(2) for _ in range(n_labels)]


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


def _check_length(values: np.ndarray, n_rows: int, name: str) -> None:
    if values.ndim == 0 or len(values) != n_rows:
        raise ValueError(
            f"{name} has shape {values.shape} but X has {n_rows} rows. "
            "Give it one entry for each row of X."
        )


@dataclass(frozen=True)
class Target:
    """`values` has a column per output, or for classifiers per output and class.

    Of survival times it holds the martingale residual, and of an unknown task zeros.
    """

    y: np.ndarray
    values: np.ndarray
    classes: list[np.ndarray]
    is_opaque: bool = False  # only a scorer knows what y means, and it may be None

    @classmethod
    def read(cls, y: Any, n_rows: int, model: Any) -> "Target":
        if (task := task_of(model)) is None:
            if y is not None:
                _check_length(y := np.asarray(y), n_rows, "y")
            return cls(y, np.zeros((n_rows, 1)), [], is_opaque=True)
        if task == "survival model":
            _check_length(y := np.asarray(y), n_rows, "y")
            return cls(y, Times.read(y).residuals(np.ones(n_rows))[:, np.newaxis], [])
        if sparse.issparse(y) and is_classifier(model):
            y = y.toarray()  # an indicator of labels
        if y is None or sparse.issparse(y):
            raise ValueError("y must be the target, as a dense array or a column.")
        y = np.asarray(y)
        _check_length(y, n_rows, "y")
        columns = y.reshape(n_rows, -1)
        if columns.shape[1] == 1:
            y = columns[:, 0]
        classes = class_lists(model)
        if _may_be_multilabel(columns, classes):
            classes = _binary_outputs(columns.shape[1])
        # Bagging does not count its outputs, but its trees do.
        counter = model.estimators_[0] if is_bagged(model) else model
        n_outputs = len(classes) or getattr(counter, "n_outputs_", columns.shape[1])
        if columns.shape[1] != n_outputs:
            raise ValueError(
                f"y has {columns.shape[1]} columns but the model predicts {n_outputs}. "
                "Pass the kind of target that it was fitted on."
            )
        values = _one_hot(columns, classes) if classes else _finite(columns, "y")
        if y.dtype == object:
            # Scorers and classifiers refuse numbers that are held as objects.
            y = (_decode(values, classes) if classes else values).reshape(y.shape)
        return cls(y, values, classes)

    @property
    def is_survival(self) -> bool:
        return not self.is_opaque and self.y.dtype.names is not None

    @property
    def task(self) -> str | None:
        """As `task_of` the model."""
        if self.is_opaque or self.is_survival:
            return None if self.is_opaque else "survival model"
        return "classifier" if self.classes else "regressor"

    @property
    def n_classes(self) -> int:
        """The columns of `values` that each output takes up."""
        return max(map(len, self.classes), default=1)

    def by_class(self, values: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        """For each output: its labels, their rows' sum of `values`, and their count."""
        totals = (values @ self.values).reshape(-1, self.n_classes)
        counts = self.values.sum(axis=0).reshape(totals.shape)
        return [
            (labels[count[: len(labels)] > 0], total[count > 0], count[count > 0])
            for labels, total, count in zip(self.classes, totals, counts, strict=False)
        ]

    def rare_classes(self, weights: np.ndarray) -> list[Any]:
        return [
            label
            for labels, total, _ in self.by_class(weights)
            for label in labels[total < _RARE_CLASS * total.mean()].tolist()
        ]

    def take(self, rows: np.ndarray) -> "Target":
        y = self.y if self.y is None else self.y[rows]
        return Target(y, self.values[rows], self.classes, self.is_opaque)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """A new array of the labels or numbers, as `predict` gives them."""
        columns = _decode(values, self.classes) if self.classes else values.copy()
        return columns[:, 0] if columns.shape[1] == 1 else columns

    def as_output(self, values: np.ndarray) -> np.ndarray | list[np.ndarray]:
        """As `predict_proba` gives them, or a regressor's `predict`."""
        if not self.classes:
            return values[:, 0] if values.shape[1] == 1 else values
        parts = zip(np.hsplit(values, len(self.classes)), self.classes, strict=True)
        shares = [part[:, : len(labels)] for part, labels in parts]
        return shares if len(shares) > 1 else shares[0]

    def columns_of(self, classes: list[np.ndarray]) -> np.ndarray:
        """Where in `values` a model's own classes go, output after output."""
        if len(classes) == 1 < len(self.classes):
            classes = _binary_outputs(len(classes[0]))  # see `_may_be_multilabel`
        return np.concatenate(
            [
                output * self.n_classes + np.flatnonzero(np.isin(ours, theirs))
                for output, (ours, theirs) in enumerate(
                    zip(self.classes, classes, strict=True)
                )
            ]
        )

    def encode(self, predictions: Any) -> np.ndarray:
        """Predicted labels or numbers in the form of `values`."""
        if sparse.issparse(predictions):
            predictions = predictions.toarray()
        columns = np.asarray(predictions).reshape(len(predictions), -1)
        n_outputs = len(self.classes) or self.values.shape[1]
        if columns.shape[1] != n_outputs:
            raise ValueError(
                f"y has {n_outputs} columns but the model predicts "
                f"{columns.shape[1]}. Pass the kind of target that it was fitted on."
            )
        if self.classes:
            return _one_hot(columns, self.classes)
        return _finite(columns, "The model's prediction")


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    try:
        numbers = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold numbers, and no missing values: {error}"
        ) from error
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} contains NaN or infinity. Drop those rows.")
    return numbers


def _one_hot(columns: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
    n_rows, n_outputs = columns.shape
    values = np.zeros((n_rows, n_outputs, max(map(len, classes))))
    for output, known in enumerate(classes):
        codes, labels = factorize(columns[:, output])
        if (codes < 0).any():
            raise ValueError(
                "y contains missing labels (NaN or None). Drop those rows."
            )
        position = {label: k for k, label in enumerate(known.tolist())}
        if unknown := [label for label in labels if label not in position]:
            raise ValueError(
                f"y contains the unknown labels {list_names(unknown)}: the model's "
                f"classes are {list_names(known)}. Use the labels that it was fitted "
                "on, with the same type."
            )
        positions = np.array([position[label] for label in labels])
        values[np.arange(n_rows), output, positions[codes]] = 1
    return values.reshape(n_rows, -1)


def _decode(values: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
    """The model's own labels for one-hot `values`, a column per output."""
    codes = values.reshape(len(values), len(classes), -1).argmax(axis=2)
    return np.column_stack([known[codes[:, k]] for k, known in enumerate(classes)])


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = _finite(np.asarray(sample_weight), "sample_weight")
    _check_length(weights, n_rows, "sample_weight")
    if weights.ndim != 1 or (weights < 0).any() or not weights.any():
        raise ValueError(
            "sample_weight must be one non-negative number per row, with at least one "
            "non-zero weight."
        )
    return weights


def read_labels(labels: Any, n_rows: int, name: str) -> np.ndarray | None:
    """Codes from 0 for a label per row. Missing labels form one more class."""
    if labels is None:
        return None
    if is_frame(labels) and not hasattr(labels, "columns"):
        # As an array, integers with a gap would be floats, which merge long ids.
        column = read_column(labels)
        labels = column.spread(ranks(column.values).astype(np.float64))
    values = np.asarray(labels)
    _check_length(values, n_rows, name)
    if values.size != n_rows:
        raise ValueError(
            f"{name} must be one label per row, got shape {values.shape}. "
            "Combine its columns into one label."
        )
    return ranks(factorize(values.ravel())[0])
