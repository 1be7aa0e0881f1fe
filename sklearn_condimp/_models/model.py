"""A fitted model together with one table, and the quickest faithful way through it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from .._core.matrix import Matrix
from .._core.walk import Walk
from .._data.containers import Container, Replacement, stack_exchanges, take_rows
from .._data.features import Features
from .._data.table import Table, kernel_layout
from .._data.target import Target, class_lists
from .pipeline import chain_sources, reached_inputs, unwrap
from .response import Response, offers, respond
from .space import Space, affine_slopes
from .trees import Tree, is_bagged, read_trees

_CHECKED_ROWS = 256  # any rule that changes 2% of the predictions shows in these


@dataclass(frozen=True)
class Inputs:
    """The user's table, and the steps that make it the last step's input."""

    X: Container
    steps: list[Any]
    columns: list[list[int]]  # of each feature

    def exchange(
        self,
        rows: np.ndarray,
        exchanges: list[tuple[int, np.ndarray] | None],
        fitted: dict[int, np.ndarray],
    ) -> Container:
        """One copy of `rows` per (feature, donors), or unchanged for None."""
        replacements = []
        for exchange in exchanges:
            columns = [] if exchange is None else self.columns[exchange[0]]
            donors = np.arange(self.X.shape[0]) if exchange is None else exchange[1]
            shifts = {j: fitted[j] - fitted[j][donors] for j in columns if j in fitted}
            replacements.append(Replacement(columns, donors, shifts))
        return stack_exchanges(self.X, rows, replacements)

    def transform(self, X: Container) -> Container:
        for step in self.steps:
            X = step.transform(X)
        return X


@dataclass(frozen=True)
class Model:
    estimator: Any
    inputs: Inputs
    space: Space
    trees: list[Tree]
    is_average: bool  # its prediction was seen to be the mean of the trees' values
    is_walkable: bool  # the kernel's walk of `space` reaches the trees' own leaves
    visible: np.ndarray  # the features that reach the last step

    def take(self, rows: np.ndarray) -> "Model":
        inputs = replace(self.inputs, X=take_rows(self.inputs.X, rows))
        return replace(self, inputs=inputs, space=self.space.take(rows))

    def route(self, tree: Tree, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows, in any order, and the leaf of each."""
        if not self.is_walkable:
            return rows, tree.apply(
                self.inputs.transform(take_rows(self.inputs.X, rows))
            )
        one_feature = np.zeros_like(self.space.feature_of)
        X = Matrix(self.space.table.values)
        return Walk(X, tree.nodes, one_feature, 1, rows).routes

    def used_features(self, target: Target, response: Response | None) -> np.ndarray:
        """A mask of the features whose exchange can change a prediction."""
        visible, split = np.zeros((2, len(self.inputs.columns)), dtype=bool)
        visible[self.visible] = True
        if not self.space.is_traced:
            return visible
        for tree in self.trees:
            columns = tree.nodes.column
            split[self.space.feature_of[columns[columns >= 0]]] = True
            if split[self.visible].all():
                return visible
        if self.is_average:
            return split
        # The model may be more than its trees, as boosting is with its own `init`.
        idle = [j for k in np.flatnonzero(~split) for j in self.inputs.columns[k]]
        rows, X = _spread(self.inputs.X.shape[0]), self.inputs.X
        donors = np.random.default_rng(0).permutation(X.shape[0])
        both = stack_exchanges(X, rows, [([], donors), (idle, donors)])
        for own in _responses(self.estimator, response):
            before, after = np.split(respond(self.estimator, both, target, own), 2)
            if not np.array_equal(before, after):
                return visible
        return split


def _spread(n_rows: int) -> np.ndarray:
    return np.unique(np.arange(_CHECKED_ROWS) * n_rows // _CHECKED_ROWS).astype(
        np.int32
    )


def _responses(estimator: Any, response: Response | None) -> list[Response]:
    """What a loss may read. None stands for a scorer, which may call anything."""
    everything: list[Response] = ["predict", "probabilities", "ranks"]
    return [response] if response else [r for r in everything if offers(estimator, r)]


def read_model(
    estimator: Any,
    X: Container,
    features: Features,
    table: Table | None,
    target: Target,
    response: Response | None,
    with_bags: bool,
) -> tuple[Model, Table]:
    """The model, and X as a `Table` (`table`, if that is given)."""
    steps, final = unwrap(estimator)
    inputs = Inputs(X, steps, features.columns)
    trees = read_trees(final, class_lists(final), with_bags)
    source = chain_sources(steps, X.shape[1]) if trees else None
    categorical = [j for tree in trees for j in tree.categorical]
    if source is None or len(source) != final.n_features_in_:
        table = table or Table.encode(X)
        source, ones = np.arange(X.shape[1]), np.ones(X.shape[1])
        space = Space(table, False, source, features.of_column, ones)
        source = reached_inputs(steps, X.shape[1])
    else:
        # A step with copy=False would write into the caller's table.
        last = inputs.transform(take_rows(X, np.arange(X.shape[0]))) if steps else X
        seen, slopes = (
            _as_the_trees_see_it(final, last, categorical),
            np.ones(X.shape[1]),
        )
        if steps:
            table = table or Table.encode(X)
            slopes = affine_slopes(seen, table, source)
        space = Space(seen, True, source, features.of_column[source], slopes)
    visible = np.unique(features.of_column[source])
    model = Model(estimator, inputs, space, trees, False, False, visible)
    if is_bagged(final):
        for walks in [True, False] if space.is_traced and not categorical else [False]:
            candidate = replace(model, is_average=True, is_walkable=walks)
            if _is_average(candidate, target, response):
                model = candidate
                break
    # Where only the kernel reads the table, the trees' view of it is all there is.
    return model, table or (
        space.table if model.is_walkable and response else Table.encode(X)
    )


def _as_the_trees_see_it(final: Any, X: Container, categorical: list[int]) -> Table:
    if categorical:
        table = Table.encode(X, exact=True)
        table.unordered[categorical] = True
        return table
    values = validate_data(
        final,
        X,
        reset=False,
        dtype=np.float32,
        accept_sparse="csr",
        ensure_all_finite=not get_tags(final).input_tags.allow_nan or "allow-nan",
    )
    return Table.of_numbers(kernel_layout(values))


def _is_average(model: Model, target: Target, response: Response | None) -> bool:
    """Whether the model's own predictions on some rows are the mean of its trees'."""
    rows, trees = _spread(model.inputs.X.shape[0]), model.trees
    if model.is_walkable:
        values = model.space.table.values[rows]
        values = values.toarray() if sparse.issparse(values) else values
        # Our walk of each whole tree would take longer than the rest of a small call.
        walked, reached = model.route(trees[0], rows)
        leaves = [reached[np.argsort(walked)]]
        leaves += [tree.apply_numbers(values) for tree in trees[1:]]
    else:
        last = model.inputs.transform(take_rows(model.inputs.X, rows))
        leaves = [tree.apply(last) for tree in trees]
    mean = sum(tree.values(target)[at] for tree, at in zip(trees, leaves, strict=True))
    mean = np.divide(mean, len(trees))
    for own in _responses(model.estimator, response):
        theirs = respond(model.estimator, take_rows(model.inputs.X, rows), target, own)
        ours = mean
        if own == "predict" and target.classes:
            # A tie may go either way, so compare the chosen class's share with the top.
            shape = (len(rows), -1, target.n_classes)
            ours, theirs = (
                mean.reshape(shape).max(2),
                (mean * theirs).reshape(shape).sum(2),
            )
        # A subclass may round to float32.
        tolerance = 1e-6 * (np.ptp(ours, axis=0) + 0.1 * np.abs(ours).max(axis=0))
        if not (np.abs(ours - theirs) <= tolerance).all():
            return False
    return True
