"""A fitted model together with one table, ready to be walked or replayed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from .._core.splits import Cutpoints
from .._data.features import Features
from .._data.table import Table, kernel_layout, take_rows
from .._data.target import Target, class_lists
from .pipeline import chain_sources, reached_inputs, unwrap
from .trees import Tree, is_bagged, read_trees

_POOLED_NODES = 50_000  # enough to cover every column's range


@dataclass(frozen=True)
class Model:
    """What a worker needs of a model and its input, apart from the trees.

    Grids are cut in `space`, whose columns belong to the features in `feature_of`.
    That is the last step's input if its trees' cutpoints can be traced to features
    (`traced`), and otherwise the table itself.
    """

    steps: list[Any]
    X: Any  # the user's table; None where the kernel can walk `space`
    space: Table
    feature_of: np.ndarray
    input_columns: list[list[int]]  # of each feature, in the user's table
    traced: bool
    visible: np.ndarray  # the features that reach the last step
    classes: list[np.ndarray]

    @property
    def walkable(self) -> bool:
        return self.X is None

    def take(self, rows: np.ndarray) -> "Model":
        X = None if self.walkable else take_rows(self.X, rows)
        return replace(self, X=X, space=self.space.take(rows))

    def transform(self, X: Any) -> Any:
        return _transform(self.steps, X)

    def leaf_values(self, tree: Tree, target: Target) -> np.ndarray:
        """Each node's prediction, in the form of `target.values`."""
        value = tree.nodes.value
        sizes = list(map(len, target.classes))
        if not sizes or sizes == tree.nodes.n_classes.tolist():
            return value.reshape(len(value), -1)
        own = class_lists(tree.estimator)
        # Some class was not among the training rows. A tree's labels are positions.
        seen = [
            ours[at.astype(int)] for ours, at in zip(self.classes, own, strict=True)
        ]
        values = np.zeros((len(value), target.values.shape[1]))
        values[:, target.columns_of(seen)] = np.hstack(
            [value[:, output, : len(labels)] for output, labels in enumerate(own)]
        )
        return values

    def cutpoints(self, trees: list[Tree]) -> Cutpoints:
        """The trees' cutpoints in `space`, or quantiles where there are none."""
        if not self.traced:
            return quantile_cutpoints(self.space)
        columns, thresholds, n_nodes = [], [], 0
        for tree in trees:
            split_columns = tree.split_columns()
            for column in tree.categorical:
                # A categorical split has no threshold: each level gets its own bin.
                if column in split_columns:
                    levels = np.unique(self.space.values[:, column]).astype(np.float64)
                    columns.append(np.where(np.isnan(levels), -2, column))
                    thresholds.append(levels)
                    split_columns = np.where(split_columns == column, -2, split_columns)
            columns.append(split_columns)
            thresholds.append(tree.nodes.threshold)
            n_nodes += len(split_columns)
            if n_nodes > _POOLED_NODES:
                break
        return Cutpoints(
            np.concatenate(columns), np.concatenate(thresholds), len(self.feature_of)
        )


def quantile_cutpoints(table: Table) -> Cutpoints:
    """Cutpoints at 47 quantiles of each column of a dense table."""
    n_rows, n_columns = table.values.shape
    ordered = np.sort(table.values[:: max(1, n_rows // 1024)], axis=0)
    cuts = ordered[np.arange(1, 48) * len(ordered) // 48].astype(np.float64)
    columns = np.where(np.isnan(cuts), -2, np.arange(n_columns)).astype(np.intp)
    return Cutpoints(columns.ravel(), cuts.ravel(), n_columns)


def _transform(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def read_model(
    estimator: Any, X: Any, features: Features, table: Table | None, with_bags: bool
) -> tuple[Model, list[Tree], Table]:
    """The model, its trees, and X as a `Table` (`table`, if that is given)."""
    steps, final = unwrap(estimator)
    trees = read_trees(final, with_bags)
    sources = chain_sources(steps, X.shape[1]) if trees else None
    traced = sources is not None and len(sources) == final.n_features_in_
    categorical = any(tree.categorical.size for tree in trees)
    space, inputs = None, X
    if traced and steps:
        # A step with copy=False would otherwise write into the caller's table.
        inputs = _transform(steps, take_rows(X, np.arange(X.shape[0])))
    if traced and categorical:
        space = Table.encode(inputs, exact=True)
        for tree in trees:
            space.unordered[tree.categorical] = True
    elif traced:
        values = validate_data(
            final,
            inputs,
            reset=False,
            dtype=np.float32,
            accept_sparse="csr",
            ensure_all_finite=not get_tags(final).input_tags.allow_nan or "allow-nan",
        )
        space = Table.of_numbers(kernel_layout(values))
    if table is None:
        table = Table.encode(X) if steps or space is None else space
    reached = sources if traced else reached_inputs(steps, X.shape[1])
    model = Model(
        steps=steps,
        X=None if traced and not categorical and is_bagged(final) else X,
        space=table if space is None else space,
        feature_of=features.of_column[sources] if traced else features.of_column,
        input_columns=features.columns,
        traced=traced,
        visible=np.unique(features.of_column[reached]),
        classes=class_lists(final),
    )
    return model, trees, table


def respond(estimator: Any, X: Any, target: Target, by_label: bool) -> np.ndarray:
    """Any model's predictions, in the form of `target.values`."""
    if by_label or not target.classes:
        return target.encode(estimator.predict(X))
    if hasattr(estimator, "predict_proba"):
        shares = estimator.predict_proba(X)
    else:
        margin = np.asarray(estimator.decision_function(X))
        # Unlike the logistic function, this does not round large margins into ties.
        squashed = margin / (1 + np.abs(margin))
        shares = np.column_stack([1 - squashed, 1 + squashed]) / 2
    values = np.zeros((X.shape[0], target.values.shape[1]))
    values[:, target.columns_of(class_lists(estimator))] = np.hstack(
        shares if isinstance(shares, list) else [shares]
    )
    return values
