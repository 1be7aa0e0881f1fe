"""The user's table, and the columns that the model's last step gets from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core.records import Shifts
from .._core.splits import Cutpoints
from .._data.containers import Container, Replacement, stack_exchanges, take_rows
from .._data.table import Table, quantiles
from .estimators import layers
from .trees import Tree

_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "sklearn_condimp")

_POOLED_NODES = 50_000  # enough to cover every column's range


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
        """Stack one copy of `rows` per (feature, donors), or unchanged for None."""
        replacements = [self.replacement(each, fitted) for each in exchanges]
        return stack_exchanges(self.X, rows, replacements)

    def replacement(
        self, exchange: tuple[int, np.ndarray] | None, fitted: dict[int, np.ndarray]
    ) -> Replacement:
        """Express an exchange in columns, with shifts for those that are `fitted`."""
        columns = [] if exchange is None else self.columns[exchange[0]]
        donors = np.arange(self.X.shape[0]) if exchange is None else exchange[1]
        shifts = {j: fitted[j] - fitted[j][donors] for j in columns if j in fitted}
        return Replacement(columns, donors, shifts)

    def transform(self, X: Container) -> Container:
        for step in self.steps:
            X = step.transform(X)
        return X

    def transformed(self) -> Container:
        """Return the last step's input for all rows. Without steps, that is X."""
        if not self.steps:
            return self.X
        # A step with copy=False would write into the caller's table.
        return self.transform(take_rows(self.X, np.arange(self.X.shape[0])))


def checked_rows(estimator: Any, n_rows: int, size: int) -> np.ndarray:
    """Choose `size` evenly spaced rows on which to compare a walk with the model.

    A class of the user's own may have a rule for any row, so there they are all.
    """
    classes = (type(layer.model) for layer in layers(estimator, fitted=True))
    if any(kind.__module__.split(".")[0] not in _LIBRARIES for kind in classes):
        size = n_rows
    return np.unique(np.arange(size, dtype=np.int64) * n_rows // size).astype(np.int32)


@dataclass(frozen=True)
class Space:
    """The columns in which trees are walked and grids are cut.

    They are the last step's input, if that `is_traced` to the user's columns. Otherwise
    they are the user's columns, or a booster's bins, which come with their `cuts`.
    """

    table: Table
    is_traced: bool
    source: np.ndarray  # (n_columns,): the user's column that each is computed from
    feature_of: np.ndarray  # int32 (n_columns,): the feature that it moves with
    slopes: np.ndarray  # (n_columns,): on the source; NaN if it is no line in that
    cuts: tuple[np.ndarray, np.ndarray] | None = None  # columns and thresholds

    def take(self, rows: np.ndarray) -> "Space":
        return replace(self, table=self.table.take(rows))

    def shifts(self, fitted: dict[int, np.ndarray]) -> Shifts | None:
        """Carry fitted values of the user's columns over to these."""
        columns = np.flatnonzero(np.isin(self.source, list(fitted)))
        if not len(columns):
            return None
        fitted_of = np.full(len(self.source), -1, dtype=np.int32)
        fitted_of[columns] = np.arange(len(columns))
        scaled = [self.slopes[j] * fitted[self.source[j]] for j in columns]
        return Shifts(np.array(scaled), fitted_of)

    @cached_property
    def _levels(self) -> tuple[np.ndarray, np.ndarray]:
        """The column and code of each level of the unordered columns."""
        columns = np.flatnonzero(self.table.unordered)
        codes = [np.unique(self.table.values[:, j]) for j in columns]
        codes = [levels[~np.isnan(levels)].astype(np.float64) for levels in codes]
        return np.repeat(columns, list(map(len, codes))), np.concatenate(codes)

    def cutpoints(self, trees: list[Tree]) -> Cutpoints:
        """Return the trees' cutpoints, or quantiles where there are none."""
        if self.cuts is not None:
            return Cutpoints(*self.cuts, len(self.feature_of))
        if not self.is_traced:
            return cutpoints_at(quantiles(self.table.values))
        columns, thresholds, n_nodes = [], [], 0
        for tree in trees:
            nodes = tree.nodes
            split_columns = nodes.column
            if len(categorical := tree.categorical):
                # A categorical split has no threshold: each level gets its own bin.
                # The two further entries are for leaves, whose column is -2.
                by_level = np.zeros(len(self.feature_of) + 2, dtype=bool)
                by_level[categorical] = True
                is_split = np.zeros_like(by_level)
                is_split[split_columns] = True
                owners, levels = self._levels
                columns.append(np.where((by_level & is_split)[owners], owners, -2))
                thresholds.append(levels)
                split_columns = np.where(by_level[split_columns], -2, split_columns)
            columns.append(split_columns)
            thresholds.append(nodes.threshold)
            n_nodes += len(split_columns)
            if n_nodes > _POOLED_NODES:
                break
        return Cutpoints(
            np.concatenate(columns), np.concatenate(thresholds), len(self.feature_of)
        )


def cutpoints_at(cuts: np.ndarray) -> Cutpoints:
    """Make cutpoints from an array of shape (n_cuts, n_columns), where NaN is none."""
    n_columns = cuts.shape[1]
    columns = np.where(np.isnan(cuts), -2, np.arange(n_columns)).astype(np.intp)
    return Cutpoints(columns.ravel(), cuts.astype(np.float64).ravel(), n_columns)


def affine_slopes(outputs: Table, inputs: Table, source: np.ndarray) -> np.ndarray:
    """Return each output column's slope on its source, or NaN if it is no line."""
    slopes = np.full(len(source), np.nan)
    columns = np.flatnonzero(inputs.is_float[source] & outputs.is_float)
    if len(columns):
        rows = slice(None, None, 1 + inputs.values.shape[0] // 4096)
        x, y = inputs.values[rows][:, source[columns]], outputs.values[rows][:, columns]
        x, y = (v - v.mean(axis=0, dtype=np.float64) for v in (x, y))
        fitted = (x * y).sum(axis=0) / (x * x).sum(axis=0).clip(1e-300)
        # Within a thousandth: both sides were rounded to float32.
        is_line = np.abs(y - fitted * x).max(axis=0) <= 1e-3 * y.std(axis=0)
        slopes[columns[is_line]] = fitted[is_line]
    return slopes
