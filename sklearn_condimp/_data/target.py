"""The target and the weights, as arrays that line up with a tree's `value`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .columns import factorize, ranks, read_column
from .containers import is_frame
from .features import list_names

_RARE_CLASS = 0.2  # of an equal share: 10% for two classes


def binary_outputs(n_labels: int) -> list[np.ndarray]:
    return [np.arange(2) for _ in range(n_labels)]


def check_length(values: np.ndarray, n_rows: int, name: str) -> None:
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

    @property
    def outputs(self) -> np.ndarray:
        """The columns of `values` that say it all: of two classes, the second."""
        if not self.classes:
            return np.arange(self.values.shape[1])
        parts = [np.arange(len(labels) == 2, len(labels)) for labels in self.classes]
        return np.concatenate([k * self.n_classes + at for k, at in enumerate(parts)])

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
        columns = decode_labels(values, self.classes) if self.classes else values.copy()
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
            classes = binary_outputs(len(classes[0]))  # a model of several labels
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
            return one_hot(columns, self.classes)
        return as_finite(columns, "The model's prediction")


def as_finite(values: np.ndarray, name: str) -> np.ndarray:
    try:
        numbers = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold numbers, and no missing values: {error}"
        ) from error
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} contains NaN or infinity. Drop those rows.")
    return numbers


def one_hot(columns: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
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


def decode_labels(values: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
    """The model's own labels for one-hot `values`, a column per output."""
    codes = values.reshape(len(values), len(classes), -1).argmax(axis=2)
    return np.column_stack([known[codes[:, k]] for k, known in enumerate(classes)])


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_finite(np.asarray(sample_weight), "sample_weight")
    check_length(weights, n_rows, "sample_weight")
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
    check_length(values, n_rows, name)
    if values.size != n_rows:
        raise ValueError(
            f"{name} must be one label per row, got shape {values.shape}. "
            "Combine its columns into one label."
        )
    return ranks(factorize(values.ravel())[0])
