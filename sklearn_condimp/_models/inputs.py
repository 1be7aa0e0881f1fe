"""The user's table, and its way to the last step of a model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.containers import (
    Container,
    Replacement,
    exchange_together,
    stack_exchanges,
    take_rows,
)
from .pipeline import layers

_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "sklearn_condimp")


@dataclass(frozen=True)
class Inputs:
    """The user's table, and the steps that make it the last step's input."""

    X: Container
    steps: list[Any]
    columns: list[list[int]]  # of each feature

    def take(self, rows: np.ndarray) -> "Inputs":
        return replace(self, X=take_rows(self.X, rows))

    def exchange(
        self,
        rows: np.ndarray,
        exchanges: list[tuple[int, np.ndarray] | None],
        fitted: dict[int, np.ndarray],
    ) -> Container:
        """One copy of `rows` per (feature, donors), or unchanged for None."""
        replacements = [self._replacement(each, fitted) for each in exchanges]
        return stack_exchanges(self.X, rows, replacements)

    def exchange_together(
        self,
        rows: np.ndarray,
        exchanges: list[tuple[int, np.ndarray]],
        fitted: dict[int, np.ndarray],
    ) -> Container:
        """One copy of `rows` of a dense table, with all of the exchanges."""
        replacements = [self._replacement(each, fitted) for each in exchanges]
        return exchange_together(self.X, rows, replacements)

    def _replacement(
        self, exchange: tuple[int, np.ndarray] | None, fitted: dict[int, np.ndarray]
    ) -> Replacement:
        columns = [] if exchange is None else self.columns[exchange[0]]
        donors = np.arange(self.X.shape[0]) if exchange is None else exchange[1]
        shifts = {j: fitted[j] - fitted[j][donors] for j in columns if j in fitted}
        return Replacement(columns, donors, shifts)

    def transform(self, X: Container) -> Container:
        for step in self.steps:
            X = step.transform(X)
        return X

    def transformed(self) -> Container:
        """The last step's input for all rows. Without steps, it is X itself."""
        if not self.steps:
            return self.X
        # A step with copy=False would write into the caller's table.
        return self.transform(take_rows(self.X, np.arange(self.X.shape[0])))


def checked_rows(estimator: Any, n_rows: int, size: int) -> np.ndarray:
    """The rows on which a walk is compared with the model: `size`, evenly spaced.

    A class of the user's own may have a rule for any row, so there they are all.
    """
    classes = (type(layer.model) for layer in layers(estimator, fitted=True))
    if any(kind.__module__.split(".")[0] not in _LIBRARIES for kind in classes):
        size = n_rows
    return np.unique(np.arange(size) * n_rows // size).astype(np.int32)
