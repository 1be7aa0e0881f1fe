"""A fitted model together with one table, and the fastest exact way to predict."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._core.matrix import Matrix
from .._core.walk import Walk
from .._data.columns import Kind, read_column
from .._data.containers import Container, get_column, stack_exchanges, take_rows
from .._data.features import Features
from .._data.table import Table, cast, kernel_layout, quantiles
from .._data.target import Target
from .adapters import read_ensemble
from .booster import Booster, matches_model
from .estimators import is_bagged, is_plain_forest, unwrap
from .inputs import Inputs, Space, affine_slopes, checked_rows
from .pipeline import chain_sources, missing_codes, reached_inputs
from .response import Response, offers, respond
from .trees import Tree, TreeEnsemble

_CHECKED_ROWS = 256  # any rule that changes 2% of the predictions shows in these
_WALKED_TREES = 8  # of a forest with categories, whose rules are private

# The trees cast X to float32, and then split no neighbours that are closer than this.
RESOLUTION = 1e-7
# Of a column's spread. So much is lost by cutting an even column into 60 steps.
_MAX_BLUR = 0.01
_ARITHMETIC_ERROR = 1e-14  # of a number's size: 0.1 + 0.2 is meant to equal 0.3


@dataclass(frozen=True)
class Model:
    """A fitted model with one table, and the fastest exact way to predict that."""

    estimator: Any
    inputs: Inputs
    space: Space
    trees: list[Tree]
    visible: np.ndarray  # the features that reach the last step
    blurred: np.ndarray  # the user's columns whose values the trees cannot tell apart
    booster: Booster | None = None  # its sum of trees was seen to be its prediction
    is_average: bool = False  # its prediction was seen to be the mean of its trees'
    is_walkable: bool = False  # the kernel's walk of `space` reaches the trees' leaves

    def take(self, rows: np.ndarray) -> "Model":
        booster = self.booster.take(rows) if self.booster else None
        inputs = booster.inputs if booster else self.inputs.take(rows)
        space = self.space.take(rows)
        return replace(self, inputs=inputs, space=space, booster=booster)

    def regroup(self, features: Features) -> "Model":
        """Return the model with `features`, each of which is a union of its own."""
        inputs, booster = replace(self.inputs, columns=features.columns), self.booster
        of_column = features.of_column
        if booster:
            feature_of = of_column[booster.source]
            booster = replace(booster, inputs=inputs, feature_of=feature_of)
        space = replace(self.space, feature_of=of_column[self.space.source])
        visible = np.unique(
            of_column[[self.inputs.columns[k][0] for k in self.visible]]
        )
        return replace(
            self, inputs=inputs, space=space, visible=visible, booster=booster
        )

    def route(self, tree: Tree, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows, in any order, and the leaf that each reaches."""
        if not self.is_walkable:
            return rows, tree.apply(
                self.inputs.transform(take_rows(self.inputs.X, rows))
            )
        one_feature = np.zeros_like(self.space.feature_of)
        X = Matrix(self.space.table.values)
        return Walk(X, tree.nodes, one_feature, 1, rows).routes

    def used_features(self, target: Target, response: Response | None) -> np.ndarray:
        """Mask the features whose exchange can change a prediction."""
        visible, split = np.zeros((2, len(self.inputs.columns)), dtype=bool)
        visible[self.visible] = True
        if self.booster:
            split[self.booster.feature_of] = True
            return split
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
        X = self.inputs.X
        rows = checked_rows(self.estimator, X.shape[0], _CHECKED_ROWS)
        donors = np.random.default_rng(0).permutation(X.shape[0])
        both = stack_exchanges(X, rows, [([], donors), (idle, donors)])
        for kind in _responses(self.estimator, response):
            before, after = np.split(respond(self.estimator, both, target, kind), 2)
            if not np.array_equal(before, after):
                return visible
        return split


def _responses(estimator: Any, response: Response | None) -> list[Response]:
    """List what a loss may read. None stands for a scorer, which may call anything."""
    everything: list[Response] = ["predict", "probabilities", "ranks"]
    return [response] if response else [r for r in everything if offers(estimator, r)]


def read_model(
    estimator: Any,
    X: Container,
    features: Features,
    table: Table | None,
    target: Target,
    response: Response | None,
) -> tuple[Model, Table]:
    """Read a fitted model, and X as a `Table` unless `table` is given.

    Any shortcut through the trees is first checked against the model's own `response`.
    """
    steps, final = unwrap(estimator)
    inputs = Inputs(X, steps, features.columns)
    ensemble = None if target.is_opaque else read_ensemble(final)
    trees = ensemble.trees if ensemble else []
    source = chain_sources(steps, X.shape[1]) if ensemble else None
    if source is not None and len(source) != getattr(final, "n_features_in_", None):
        source = None
    booster, is_encoded, blurred = None, False, np.arange(0)
    if ensemble and ensemble.boosting and source is not None:
        with suppress(Exception):  # if the fault is the input's, `predict` will name it
            binned = Booster.of(estimator, ensemble, inputs, source, features.of_column)
            booster = binned if matches_model(binned, target, response) else None
    if ensemble and trees and source is not None:
        last = inputs.transformed()
        seen, is_encoded = _as_the_trees_see_it(ensemble, last)
        blurred = source[_blurred_columns(last, seen)]
        slopes = np.ones(X.shape[1])
        if steps:
            table = table or _encode(estimator, X)
            slopes = affine_slopes(seen, table, source)
        slopes[seen.unordered] = np.nan
        space = Space(seen, True, source, features.of_column[source], slopes)
    else:
        table = table or _encode(estimator, X)
        columns, ones = np.arange(X.shape[1]), np.ones(X.shape[1])
        space = Space(table, False, columns, features.of_column, ones)
        space = booster.space() if booster else space
        source = reached_inputs(steps, X.shape[1])
    visible = np.unique(features.of_column[source])
    model = Model(estimator, inputs, space, trees, visible, blurred, booster)
    if is_bagged(final):
        for walks in [True, False] if is_encoded else [False]:
            candidate = replace(model, is_average=True, is_walkable=walks)
            if _is_average(candidate, target, response):
                model = candidate
                break
    # Where only the kernel reads the table, the trees' view of it is all there is. But
    # a proxy of what that view blurs must be conditioned on the exact values.
    is_exact = not (len(blurred) or space.table.unordered.any())
    is_all = model.is_walkable and response and is_exact
    return model, table or (space.table if is_all else _encode(estimator, X))


def _encode(estimator: Any, X: Container) -> Table:
    return Table.encode(X, missing=missing_codes(estimator, X))


def _as_the_trees_see_it(ensemble: TreeEnsemble, X: Container) -> tuple[Table, bool]:
    """Return X as the trees compare it, and whether categories have their codes."""
    categorical = np.unique(np.concatenate([t.categorical for t in ensemble.trees]))
    if not len(categorical):
        return Table.of_numbers(kernel_layout(ensemble.encode(X))), True
    try:
        table, is_encoded = Table.of_numbers(kernel_layout(ensemble.encode(X))), True
    except Exception:  # the codes are private; if X is at fault, `predict` says so
        table, is_encoded = Table.encode(X, exact=True), False
    table.unordered[categorical], table.is_float[categorical] = True, False
    return table, is_encoded


def _is_average(model: Model, target: Target, response: Response | None) -> bool:
    """Tell whether the model's predictions of some rows are its trees' mean."""
    rows = checked_rows(model.estimator, model.inputs.X.shape[0], _CHECKED_ROWS)
    trees, estimator = model.trees, model.estimator
    # scikit-learn documents that mean, so only our walk needs a check.
    is_documented = is_plain_forest(estimator) and not len(trees[0].categorical)
    if is_documented and model.is_walkable:
        trees = trees[:1]
    if model.is_walkable:
        values = model.space.table.values[rows]
        if sparse.issparse(values) and len(rows) > _CHECKED_ROWS:
            leaves = [tree.apply(values) for tree in trees]  # too many to make dense
        else:
            values = values.toarray() if sparse.issparse(values) else values
            leaves = [tree.apply_numbers(values) for tree in trees]
        # Our walk of each whole tree would take longer than the rest of a small call.
        for k in range(len(trees))[: _WALKED_TREES if trees[0].categories else 1]:
            walked, reached = model.route(trees[k], rows)
            theirs, leaves[k] = leaves[k], reached[np.argsort(walked)]
        if is_documented:
            return np.array_equal(theirs, leaves[0])
    else:
        last = model.inputs.transform(take_rows(model.inputs.X, rows))
        leaves = [tree.apply(last) for tree in trees]
    mean = sum(tree.values(target)[at] for tree, at in zip(trees, leaves, strict=True))
    mean = np.divide(mean, len(trees))
    for kind in _responses(model.estimator, response):
        theirs = respond(estimator, take_rows(model.inputs.X, rows), target, kind)
        ours = mean
        if kind == "predict" and target.classes:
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


def _blurred_columns(X: Container, seen: Table) -> np.ndarray:
    """Return the positions of the columns of X that `seen`, the trees' view, blurs."""
    if sparse.issparse(X):
        return np.arange(0)
    # Only a column whose values are on average about one step apart needs a sort.
    cuts, n_rows = quantiles(seen.values), X.shape[0]
    low, high = cuts[[len(cuts) // 4, -len(cuts) // 4]].astype(np.float64)
    steps = np.maximum(np.finfo(np.float32).eps * np.abs(low), RESOLUTION)
    is_wide = (high - low > n_rows * steps) | seen.unordered
    columns = np.flatnonzero(~is_wide)
    read = (read_column(get_column(X, j)) for j in columns.tolist())
    return columns[
        [one.kind is Kind.NUMBER and _is_blurred(one.values) for one in read]
    ]


def _is_blurred(values: np.ndarray) -> bool:
    """Tell whether the runs of `values` that no split can part hide much of them."""
    if not len(values):
        return False
    values = np.sort(values.astype(np.float64))
    starts = np.append(True, np.diff(cast(values)) > RESOLUTION)
    runs = np.cumsum(starts) - 1
    offsets = values - values[starts][runs]
    blur = np.std(offsets - (np.bincount(runs, offsets) / np.bincount(runs))[runs])
    least = _ARITHMETIC_ERROR * np.abs(values).max()
    # Between the quartiles, since a code such as 0 among timestamps is no spread.
    spread = values[3 * len(values) // 4] - values[len(values) // 4]
    spread = spread if spread > least else values[-1] - values[0]
    return bool(spread > least and blur > _MAX_BLUR * spread)
