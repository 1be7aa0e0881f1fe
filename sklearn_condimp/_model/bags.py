"""Check that X and y are the training data, so that out-of-bag rows really are."""

from typing import Any

import numpy as np
from scipy import sparse

from .._core.matrix import Matrix
from .._core.walk import Walk
from .model import Model
from .pipeline import has_target_encoder
from .table import take_rows
from .target import Target
from .trees import Tree, is_bagged

_N_CHECKED_TREES = 4
_HELD_OUT = "pass held-out rows with oob=False, or set cv= on the estimator"


def out_of_bag(tree: Tree, n_rows: int) -> np.ndarray:
    mask = np.ones(n_rows, dtype=bool)
    mask[tree.bag()] = False
    return mask


def check_has_bags(final: Any, steps: list[Any]) -> None:
    if not is_bagged(final):
        raise TypeError(
            f"{type(final).__name__} has no out-of-bag rows: only RandomForest, "
            f"ExtraTrees and Bagging of trees do. For other models, {_HELD_OUT}."
        )
    if has_target_encoder(steps):
        raise ValueError(
            "A TargetEncoder's transform leaks each training row's own target, so "
            f"out-of-bag rows are not unseen. Instead, {_HELD_OUT}."
        )


def check_training_data(
    final: Any, model: Model, trees: list[Tree], target: Target, weights: np.ndarray
) -> bool:
    """Refuse other data than the fit saw. True if rows were drawn unevenly."""
    n_rows = len(weights)
    # A warm start may have grown any of the trees on other rows.
    n_checked = len(trees) if final.warm_start else min(len(trees), _N_CHECKED_TREES)
    draws, highest = np.zeros(n_rows), 0
    for index in np.linspace(0, len(trees) - 1, n_checked).astype(int):
        bag = _read_bag(trees[index], final)
        highest = max(highest, bag.max())
        whole = final.max_samples is None and trees[index].forest is not None
        if highest >= n_rows or (whole and len(bag) != n_rows):
            raise _not_training_rows(f"the model was not fitted on {n_rows} rows")
        counts = np.bincount(bag, minlength=n_rows)
        if not final.bootstrap and counts.all():
            raise ValueError(
                "The model has no out-of-bag rows: with bootstrap=False every tree saw "
                f"every row. Fit it with bootstrap=True, or {_HELD_OUT}."
            )
        _check_tree(model, trees[index], counts, target, weights)
        draws += counts
    undrawn_tail = weights[highest + 1 :].sum() / weights.sum()
    if undrawn_tail * draws.sum() > 25:  # by chance: exp(-25)
        raise _not_training_rows(f"no tree drew a row past row {highest}")
    return _is_uneven(draws[weights > 0], n_checked, final.bootstrap)


def _read_bag(tree: Tree, final: Any) -> np.ndarray:
    try:
        return tree.bag()
    except AttributeError as error:
        raise TypeError(
            f"{type(final).__name__} does not tell its out-of-bag rows through "
            f"estimators_samples_. Instead, {_HELD_OUT}."
        ) from error


def _not_training_rows(evidence: str) -> ValueError:
    return ValueError(
        f"X is not the model's training rows in their original order: {evidence}. "
        "Out-of-bag importance needs exactly the data of the fit, and one fit (no "
        "warm_start on other rows). For any other rows, pass oob=False."
    )


def _is_uneven(draws: np.ndarray, n_trees: int, with_replacement: bool) -> bool:
    """Whether the draws per row vary more than they do when all rows are alike."""
    mean = draws.mean()
    variance = mean if with_replacement else mean * (1 - mean / n_trees)
    spread = np.sqrt((2 + 1 / max(mean, 1e-9)) / len(draws))
    return bool(draws.var() > variance * (1 + 6 * spread))


def route(model: Model, tree: Tree, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows, in any order, and the leaf of each."""
    if not model.walkable:
        return rows, tree.apply(model.transform(take_rows(model.X, rows)))
    one_feature = np.zeros_like(model.feature_of)
    X = Matrix(model.space.values)
    return Walk(X, tree.nodes, tree.split_columns(), one_feature, 1, rows).routes


def _check_tree(
    model: Model, tree: Tree, counts: np.ndarray, target: Target, weights: np.ndarray
) -> None:
    nodes = tree.nodes
    rows, leaves = route(model, tree, np.flatnonzero(counts))
    expected = np.where(nodes.children_left < 0, nodes.n_node_samples, 0)
    # Zero-weight rows in the bag were not counted, so a surplus proves nothing.
    shortfall = np.maximum(expected - np.bincount(leaves, minlength=len(expected)), 0)
    # Before 1.8, a tree's fit and its predict send rows with NaN different ways.
    values = model.space.values
    n_excused = 0
    if shortfall.any() and not sparse.issparse(values):
        n_excused = np.isnan(values[rows]).any(axis=1).sum()
    if shortfall.sum() > n_excused:
        raise _not_training_rows(
            "in-bag rows do not reach the leaves they were fitted to"
        )
    if not _fits_target(model, tree, rows, leaves, counts, target, weights, n_excused):
        raise ValueError(
            "y is not the target that the model was fitted on, in the same order: the "
            "trees' values do not match it. Pass the training y, or oob=False."
        )


def _fits_target(
    model: Model,
    tree: Tree,
    rows: np.ndarray,
    leaves: np.ndarray,
    counts: np.ndarray,
    target: Target,
    weights: np.ndarray,
    n_excused: int,
) -> bool:
    nodes, y = tree.nodes, target.values[rows]
    values = model.leaf_values(tree, target)
    tolerance = 1e-6 * np.ptp(y, axis=0) + 1e-9 * np.abs(y).max(axis=0)
    # If the root's weight tells how rows were weighed, its value is their mean.
    for weighed in (counts[rows], counts[rows] * weights[rows]):
        total = nodes.weighted_n_node_samples[0]
        by_leaf = np.bincount(leaves, weighed, minlength=len(values))
        if np.isclose(weighed.sum(), total, rtol=1e-12) and np.allclose(
            by_leaf[leaves], nodes.weighted_n_node_samples[leaves]
        ):
            if tree.estimator.criterion == "absolute_error":
                deviation = weighed @ np.abs(y - values[0]).mean(axis=1) / total
                return abs(deviation - nodes.impurity[0]) <= tolerance.max()
            if (np.abs(weighed @ y / total - values[0]) > tolerance).any():
                return False
    if tree.estimator.monotonic_cst is not None:
        return True  # its leaves are clipped
    # Whatever the weights, a leaf's value lies between its rows' targets.
    above, below = np.zeros((2, *values.shape), dtype=bool)
    for reached, side in ((above, 1), (below, -1)):
        row, column = np.nonzero(side * (y - values[leaves]) >= -tolerance)
        reached[leaves[row], column] = True
    n_wrong = len(np.unique(leaves[~(above & below).all(axis=1)[leaves]]))
    return n_wrong <= 2 * n_excused
