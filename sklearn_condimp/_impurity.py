"""Impurity importance, corrected with out-of-bag rows (Zhou and Hooker's UFI)."""

from typing import Any

import numpy as np

from ._core.subtrees import sum_subtrees
from ._engine.prepare import prepare
from ._features import group_columns
from ._model.bags import route
from ._model.model import check_model, input_names
from ._model.table import as_rows
from ._model.trees import Tree
from ._result import ImpurityResult
from ._settings import Settings


def oob_impurity_importance(
    forest: Any, X: Any, y: Any, *, sample_weight: Any = None
) -> ImpurityResult:
    """Measure impurity importance without its bias toward many-valued features.

    Each split is credited with the decrease in impurity as out-of-bag rows bear it
    out, so a feature that is pure noise averages 0. The impurity is Gini's or the
    squared error, whatever the trees' criterion. The measure is not conditional.

    Parameters
    ----------
    forest : fitted estimator
        A RandomForest, ExtraTrees or Bagging of trees, with out-of-bag rows. It may
        end a Pipeline whose steps work column by column.
    X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
        The training rows, in their order.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The training target.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        The weights of the fit. Out-of-bag rows of zero weight take no part.

    Returns
    -------
    ImpurityResult
        The importances, per tree and on average.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from sklearn_condimp import oob_impurity_importance
    >>> from sklearn_condimp.datasets import make_mixed_cardinality
    >>> X, y = make_mixed_cardinality(1000, relevance=0.2, as_frame=True, random_state=0)
    >>> forest = RandomForestClassifier(random_state=0).fit(X, y)
    >>> X.columns[forest.feature_importances_.argmax()]
    'normal'
    >>> oob_impurity_importance(forest, X, y).to_frame()["importance"].idxmax()
    'levels_2'
    """
    check_model(forest)
    X = as_rows(X)
    features = group_columns(input_names(forest, X), None)
    study = prepare(
        forest,
        X,
        y,
        features,
        Settings(),
        oob=True,
        sample_weight=sample_weight,
        quiet=True,
    )
    (fold,) = study.folds
    model, target = fold.model, study.loss.target
    trees = (tree.estimator for tree in fold.trees)
    if not target.classes and any(
        tree.criterion == "absolute_error" or tree.monotonic_cst is not None
        for tree in trees
    ):
        raise ValueError(
            "oob_impurity_importance needs nodes that hold their rows' mean, which "
            "absolute_error and monotonic_cst do not give. Use "
            "conditional_permutation_importance with conditioning='none'."
        )
    if not model.traced:
        raise ValueError(
            "A step of the Pipeline mixes columns, so a split belongs to no one input "
            "column. Pass the forest itself with the transformed X."
        )
    # Each row counts for its weight over all trees, however seldom it is out-of-bag.
    weights = study.weights
    if study.coverage is not None:
        weights = weights / np.maximum(study.coverage, 1)
    importances = np.empty((len(features), len(fold.trees)))
    for position, tree in enumerate(fold.trees):
        rows, leaves = route(model, tree, fold.rows.judged(tree))
        splits, decreases = _decreases(
            tree,
            model.leaf_values(tree, target),
            leaves,
            target.values[rows],
            weights[rows],
            len(target.classes),
        )
        owners = model.feature_of[tree.split_columns()[splits]]
        importances[:, position] = np.bincount(owners, decreases, len(features))
    return ImpurityResult(
        feature_names=np.array(features.names, dtype=object),
        importances_mean=importances.mean(axis=1),
        importances=importances,
    )


def _decreases(
    tree: Tree,
    values: np.ndarray,
    leaves: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    n_class_outputs: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The splits with out-of-bag rows on both sides, and the credit for each."""
    nodes = tree.nodes
    left, right = nodes.children_left, nodes.children_right
    if not n_class_outputs:
        y, values = y - values[0], values - values[0]  # squares keep their precision
    per_row = (
        np.column_stack([np.ones(len(y)), np.sum(y * y, axis=1), y]) * weights[:, None]
    )
    sums = sum_subtrees(left, right, leaves, per_row)
    reached = sums[:, 0] > 0
    means = sums[:, 1:] / np.where(reached, sums[:, 0], 1)[:, np.newaxis]
    agreement = np.sum(values * means[:, 1:], axis=1)
    if n_class_outputs:
        impurity = 1 - agreement / n_class_outputs
    else:
        # The in-bag squared error is the mean of y², which cancels, less value².
        impurity = (means[:, 0] - 2 * agreement) / y.shape[1]
    impurity *= nodes.weighted_n_node_samples / nodes.weighted_n_node_samples[0]
    splits = np.flatnonzero((left >= 0) & reached[left] & reached[right])
    return splits, impurity[splits] - impurity[left[splits]] - impurity[right[splits]]
