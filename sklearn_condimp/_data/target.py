"""The target, in arrays that line up with a tree's `value`, and censored times."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .columns import factorize
from .features import list_names

_RARE_CLASS = 0.2  # of an equal share: 10% for two classes

_HORIZON = 0.9  # a quantile of the times. Beyond it, too few rows are still at risk.
_MIN_AT_RISK = 3  # in a stratum. With fewer, its curve would end in a guess.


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
    """y as the model takes it, and as numbers.

    `values` has shape (n_rows, n_outputs), or for a classifier a one-hot column per
    output and class. For survival times it holds the martingale residual, and for an
    unknown task zeros.
    """

    y: np.ndarray
    values: np.ndarray
    classes: list[np.ndarray]
    is_opaque: bool = False  # only a scorer knows what y means, and it may be None

    @classmethod
    def of_times(cls, y: np.ndarray) -> "Target":
        """Make the target of a survival model from its records."""
        return cls(y, Times.read(y).residuals(np.ones(len(y)))[:, np.newaxis], [])

    @property
    def is_survival(self) -> bool:
        return not self.is_opaque and self.y.dtype.names is not None

    @property
    def task(self) -> str | None:
        """The kind of model that predicts it, in the words of `task_of`."""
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
        """Return for each output its labels, their sums of `values`, and counts."""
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
        """Convert `values` to a new array of labels or numbers, like `predict`'s."""
        columns = decode_labels(values, self.classes) if self.classes else values.copy()
        return columns[:, 0] if columns.shape[1] == 1 else columns

    def as_output(self, values: np.ndarray) -> np.ndarray | list[np.ndarray]:
        """Shape `values` as `predict_proba` would, or a regressor's `predict`."""
        if not self.classes:
            return values[:, 0] if values.shape[1] == 1 else values
        parts = zip(np.hsplit(values, len(self.classes)), self.classes, strict=True)
        shares = [part[:, : len(labels)] for part, labels in parts]
        return shares if len(shares) > 1 else shares[0]

    def columns_of(self, classes: list[np.ndarray]) -> np.ndarray:
        """Return the columns of `values` for a model's classes, output by output."""
        if len(classes) == 1 < len(self.classes):
            classes = binary_outputs(len(classes[0]))  # a model of several labels
        pairs = zip(self.classes, classes, strict=True)
        parts = [np.flatnonzero(np.isin(ours, theirs)) for ours, theirs in pairs]
        return np.concatenate([k * self.n_classes + at for k, at in enumerate(parts)])

    def encode(self, predictions: Any) -> np.ndarray:
        """Convert predicted labels or numbers to the form of `values`."""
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
    """Encode labels of shape (n_rows, n_outputs) as (n_rows, n_outputs * n_classes)."""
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
    """Undo `one_hot`, by taking each output's most probable class."""
    codes = values.reshape(len(values), len(classes), -1).argmax(axis=2)
    return np.column_stack([known[codes[:, k]] for k, known in enumerate(classes)])


class Times(NamedTuple):
    """Censored times, read from scikit-survival's records of an event and a time."""

    event: np.ndarray  # bool: False if the row was censored
    rank: np.ndarray  # of its time among the distinct ones

    @classmethod
    def read(cls, y: np.ndarray) -> "Times":
        names = y.dtype.names or ()
        kinds = "".join(y.dtype[name].kind for name in names)
        if y.ndim != 1 or kinds not in ("bf", "bi", "bu"):
            raise ValueError(
                "A survival model's y must be a structured array of a boolean event "
                "and a time. Make it with sksurv.util.Surv.from_arrays."
            )
        if not np.isfinite(y[names[1]]).all():
            raise ValueError("The times in y contain NaN or infinity. Drop those rows.")
        return cls(y[names[0]], np.unique(y[names[1]], return_inverse=True)[1])

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, for each row, over the rows that lasted at least as long."""
        return np.cumsum(np.bincount(self.rank, values)[::-1])[::-1][self.rank]

    def residuals(
        self, weights: np.ndarray, hazards: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Return martingale residuals at these relative hazards, after Breslow."""
        jumps = weights * self.event / self.at_risk(weights * hazards).clip(1e-300)
        return (
            self.event - hazards * np.cumsum(np.bincount(self.rank, jumps))[self.rank]
        )


def restricted_times(
    y: np.ndarray, weights: np.ndarray, strata: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return pseudo-observations of the time survived, and their horizon.

    They are taken within `strata` of rows that are censored alike (Andersen and Perme
    2010). The horizon is one up to which each of those is still followed.
    """
    event, time = (y[name] for name in y.dtype.names or ())
    horizon = float(np.quantile(time, _HORIZON, method="lower"))
    sets = [np.flatnonzero(strata == label) for label in np.unique(strata)]
    for rows in sets:
        last = rows[np.lexsort((event[rows], time[rows]))[-_MIN_AT_RISK:]]
        if not event[last].all():
            horizon = min(horizon, float(time[last[0]]))
    values = np.empty(len(y))
    for rows in sets:
        values[rows] = _pseudo_observations(y[rows], weights[rows], horizon)
    return values, horizon


def _pseudo_observations(
    y: np.ndarray, weights: np.ndarray, horizon: float
) -> np.ndarray:
    """Return the area under the Kaplan-Meier curve, plus each row's influence on it.

    Without censoring, that is the lesser of the row's time and the horizon.
    """
    times, names = Times.read(y), y.dtype.names or ()
    ends = np.minimum(np.unique(y[names[1]]), horizon)
    at_risk = np.cumsum(np.bincount(times.rank, weights)[::-1])[::-1]
    events = np.bincount(times.rank, weights * times.event)
    hazards = events / at_risk
    # The area under the curve after each time.
    slices = np.cumprod(1 - hazards) * np.diff(ends, append=horizon)
    areas = np.cumsum(slices[::-1])[::-1]
    jumps = areas / np.where(at_risk > events, at_risk - events, np.inf)
    influence = np.cumsum(jumps * hazards)[times.rank] - times.event * jumps[times.rank]
    return ends[0] + areas[0] + weights.sum() * influence
