"""From a study to the trees that are projected, and the model's own predictions."""

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from .._core.records import Nodes
from .._data.table import Table, kernel_layout
from .._holdout.study import Study
from .._models.pipeline import chain_sources
from .._models.trees import Tree
from .trend import Member

_N_FOLDS = 3  # so a tree has about as many donors among held-out rows as in a bag
# A guide only proposes cuts, for which these are enough rows and small enough leaves.
_GUIDE_ROWS, _GUIDE_LEAF = 10_000, 3


def visible_table(study: Study) -> tuple[Table, np.ndarray]:
    """The columns that reach the last step, and each one's place in `model.visible`."""
    model = study.folds[0].model
    table, feature_of = _traced_table(study)
    columns = np.flatnonzero(np.isin(feature_of, model.visible))
    if len(columns) < len(feature_of):
        values = kernel_layout(table.values[:, columns])
        table = Table(values, table.unordered[columns], table.is_float[columns])
    return table, np.searchsorted(model.visible, feature_of[columns])


def _traced_table(study: Study) -> tuple[Table, np.ndarray]:
    """The last step's input, unless a step mixes columns, and each column's feature.

    Not a booster's bins: those would hide a feature that it passed over for a copy.
    """
    model, feature_of = study.folds[0].model, study.features.of_column
    if model.space.is_traced:
        return model.space.table, model.space.feature_of
    steps = model.inputs.steps
    if steps and (source := chain_sources(steps, len(feature_of))) is not None:
        table = Table.encode(model.inputs.transformed())
        if table.values.shape[1] == len(source):
            return table, feature_of[source]
    return study.table, feature_of


def out_of_bag_members(
    study: Study, table: Table, n_members: int
) -> tuple[list[Member], np.ndarray]:
    """With them, the out-of-bag prediction of all trees, or 0 if there is none."""
    (fold,) = study.folds
    target, link = study.loss.target, fold.link or (lambda values: values)
    everyone, members = fold.rows.everyone(), list[Member]()
    predictions = np.zeros(target.values.shape)
    for tree in fold.model.trees:
        judged, values = fold.rows.judged(tree), tree.values(target)
        if not len(judged):
            continue
        rows, leaves = fold.model.route(tree, judged)
        predictions[rows] += values[leaves]
        if len(members) < n_members and len(judged) < len(everyone):
            donors, leaves = fold.model.route(tree, np.delete(everyone, judged))
            fitted = link(values[leaves])
            is_plain = fold.model.is_walkable and tree.categories is None
            nodes = tree.nodes if is_plain else _guide(table, donors, fitted)
            members.append(Member(nodes, donors, fitted, judged))
    is_judged = study.coverage > 0
    means = predictions[is_judged] / study.coverage[is_judged, None]
    predictions[is_judged] = link(means)
    return members, predictions


def held_out_members(
    table: Table,
    predictions: np.ndarray,
    units: np.ndarray,
    n_members: int,
    rng: np.random.Generator,
) -> list[Member]:
    """The donors give the model's own predictions.

    No row has a donor of its own unit, or any column that tells the units apart would
    seem to explain the prediction.
    """
    members = []
    for _ in range(-(-n_members // _N_FOLDS)):
        folds = rng.permutation(units.max() + 1)[units] % _N_FOLDS
        for k in np.unique(folds):
            donors = np.flatnonzero(folds != k).astype(np.int32)
            judged = np.flatnonzero(folds == k).astype(np.int32)
            nodes = _guide(table, donors, predictions[donors])
            members.append(Member(nodes, donors, predictions[donors], judged))
    return members


def _guide(table: Table, donors: np.ndarray, values: np.ndarray) -> Nodes:
    """A tree of what the model predicts, where it has none that cuts these columns."""
    some = slice(None, None, 1 + len(donors) // _GUIDE_ROWS)
    X, values = table.values[donors[some]], values[some] - values.mean(axis=0)
    if sparse.issparse(X):
        X.data = np.nan_to_num(X.data, posinf=0, neginf=0)
    else:
        X[np.isinf(X)] = np.nan
    guide = DecisionTreeRegressor(min_samples_leaf=_GUIDE_LEAF, random_state=0)
    return Tree(guide.fit(X, values / (np.abs(values).max() or 1)), []).nodes
