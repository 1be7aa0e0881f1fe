"""Impurity importance, corrected with out-of-bag rows (Zhou and Hooker's UFI)."""

from typing import Any

import numpy as np

from ._core.subtrees import sum_subtrees
from ._data.target import Target
from ._diagnostics.diagnose import check_rows
from ._holdout.choose import out_of_bag
from ._holdout.study import Fold
from ._inputs.checks import check_data, check_model
from ._inputs.options import Options
from ._models.trees import Tree
from ._results.importance import ImpurityResult
from ._runtime.exceptions import warn_of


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
        The weights of the fit. Rows of zero weight take no part. The forest's
        ``class_weight`` shapes its trees, but does not weigh the out-of-bag rows.

    Returns
    -------
    ImpurityResult
        The importances, per tree and on average.

    Notes
    -----
    This is Zhou and Hooker's unbiased feature importance. For classes, a node's
    impurity is ``1 - sum(p_in_bag * p_out_of_bag)``. For numbers, it is the in-bag
    plus the out-of-bag squared error around the in-bag mean, so a real effect scores
    about twice the variance that it explains. Nodes count by their in-bag weight,
    outputs are averaged, and a split is skipped if a child has no out-of-bag row.

    Unequal weights are this library's extension. A child's out-of-bag sums, taken
    around its parent's mean, are divided by the weight that its in-bag share leads
    one to expect. Dividing by the weight that it received would bias noise away from 0
    wherever the weights go with y.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from sklearn_condimp import oob_impurity_importance
    >>> from sklearn_condimp.datasets import make_mixed_cardinality
    >>> X, y = make_mixed_cardinality(900, relevance=0.2, as_frame=True, random_state=0)
    >>> forest = RandomForestClassifier(random_state=0).fit(X, y)
    >>> X.columns[forest.feature_importances_.argmax()]
    'normal'
    >>> oob_impurity_importance(forest, X, y).to_frame()["importance"].idxmax()
    'levels_2'
    """
    check_model(forest)
    data = check_data(forest, X, y, Options(), sample_weight=sample_weight)
    remedy = "call conditional_permutation_importance on held-out rows, with oob=False"
    (study,) = check_rows([out_of_bag(forest, data, Options(), 0, remedy)])
    warn_of(study.findings)
    (fold,), features = study.folds, study.features
    model, target = fold.model, study.loss.target
    if fold.link or target.is_survival:
        raise TypeError(
            "Impurity importance needs a forest of classification or regression trees "
            "that were grown on y itself. Use conditional_permutation_importance."
        )
    if not model.space.is_traced:
        raise ValueError(
            "A step of the Pipeline mixes columns, so a split belongs to no one input "
            "column. Pass the forest itself with the transformed X."
        )
    weights = study.weights
    unequal = fold.rows.uneven or bool(np.ptp(weights))
    if unequal:
        # Each row counts for its weight over all trees, however seldom out-of-bag.
        weights = weights / np.maximum(study.coverage, 1)
    importances = np.empty((len(features), len(model.trees)))
    for position, tree in enumerate(model.trees):
        rows, leaves = model.route(tree, fold.rows.judged(tree))
        splits, decreases = _decreases(
            tree,
            _in_bag_means(fold, tree, target, study.weights),
            leaves,
            target.values[rows],
            weights[rows],
            n_class_outputs=len(target.classes),
            unequal=unequal,
        )
        owners = model.space.feature_of[tree.nodes.column[splits]]
        importances[:, position] = np.bincount(owners, decreases, len(features))
    return ImpurityResult(
        feature_names=np.array(features.names, dtype=object),
        importances_mean=importances.mean(axis=1),
        importances=importances,
    )


def _node_means(
    tree: Tree, leaves: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight of these rows in each node, and their mean there.

    The shapes are (n_nodes,) and (n_nodes, n_columns). A node without rows has mean 0.
    """
    per_row = np.column_stack([weights, values * weights[:, np.newaxis]])
    nodes = tree.nodes
    sums = sum_subtrees(nodes.left, nodes.right, leaves, per_row)
    return sums[:, 0], sums[:, 1:] / np.where(sums[:, :1] > 0, sums[:, :1], 1)


def _in_bag_means(
    fold: Fold, tree: Tree, target: Target, weights: np.ndarray
) -> np.ndarray:
    """Return each node's mean of `target.values`, as the fit weighed the rows."""
    grown = tree.estimator
    if tree.holds_means and grown.monotonic_cst is None:
        return tree.values(target)
    # These nodes hold quantiles or clipped means, so the bag is walked again.
    kept = fold.rows.kept
    assert tree.bag is not None
    counts = np.bincount(tree.bag, minlength=len(kept))[kept]
    rows, leaves = fold.model.route(tree, np.flatnonzero(counts))
    # By scikit-learn's version, weights drive the draws or multiply them.
    for weighed in (counts[rows] * 1.0, counts[rows] * weights[rows]):
        totals, means = _node_means(tree, leaves, target.values[rows], weighed)
        if np.allclose(totals, grown.tree_.weighted_n_node_samples, rtol=1e-9, atol=0):
            return means
    raise ValueError(
        "With absolute_error or monotonic_cst, the nodes' means must be computed anew, "
        "but the trees were grown with other weights than these. Pass the "
        "sample_weight of the fit, and give class weights through it too."
    )


def _decreases(
    tree: Tree,
    in_bag: np.ndarray,
    leaves: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    *,
    n_class_outputs: int,
    unequal: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the splits with out-of-bag rows on both sides, and each one's credit.

    `in_bag` has shape (n_nodes, n_outputs). `leaves`, `y` and `weights` have an entry
    per out-of-bag row.
    """
    nodes = tree.nodes
    left, right = nodes.left, nodes.right
    sizes = tree.estimator.tree_.weighted_n_node_samples
    shares = sizes / sizes[0]
    if not n_class_outputs:
        y, in_bag = y - in_bag[0], in_bag - in_bag[0]  # squares keep their precision
    moments = np.column_stack([np.sum(y * y, axis=1), y])
    totals, means = _node_means(tree, leaves, moments, weights)
    splits = np.flatnonzero((left >= 0) & (totals[left] > 0) & (totals[right] > 0))

    def impurity(at: np.ndarray, out_of_bag: np.ndarray) -> np.ndarray:
        agreement = np.sum(in_bag[at] * out_of_bag[:, 1:], axis=1)
        if n_class_outputs:
            return shares[at] * (1 - agreement / n_class_outputs)
        # The in-bag squared error is the mean of y², which cancels, less in_bag².
        return shares[at] * (out_of_bag[:, 0] - 2 * agreement) / y.shape[1]

    decreases = impurity(splits, means[splits])
    for children in (left[splits], right[splits]):
        shift = means[children] - means[splits]
        if unequal:
            # A weighted mean of few rows leans toward the plain one. A sum does not.
            expected = totals[splits] * shares[children] / shares[splits]
            shift *= (totals[children] / expected)[:, np.newaxis]
        decreases -= impurity(children, means[splits] + shift)
    return splits, decreases
