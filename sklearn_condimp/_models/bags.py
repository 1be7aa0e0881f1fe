"""Check that X and y are the training data, so that out-of-bag rows really are."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.features import list_names
from .._data.target import Target
from .model import Model
from .pipeline import supervised_steps
from .replay import Replay, may_be_misplaced
from .trees import Tree, attach_bags, is_bagged

_N_CHECKED_TREES = 4  # one deep tree is proof enough, and four stumps
_N_CHECKED_INEXACT = 16  # where each tree's evidence is weaker
# Other rows match the fit's counts at one split in ten at most, so these are proof.
_CONCLUSIVE_SPLITS = 7
HELD_OUT = "pass held-out rows with oob=False, or set cv= on the estimator"


class OutOfBagError(ValueError):
    """Out-of-bag rows cannot judge this model, though held-out rows could."""


def out_of_bag(tree: Tree, n_rows: int, copies: np.ndarray | None) -> np.ndarray:
    """A mask of the rows of which the tree saw no copy."""
    assert tree.bag is not None
    bag, mask = tree.bag.astype(np.intp), np.ones(n_rows, dtype=bool)
    mask[bag if copies is None else copies[bag]] = False
    return mask if copies is None else mask[copies]


def check_has_bags(final: Any, bagged: bool, remedy: str) -> None:
    """Refuse a model, fitted or not, whose kind leaves no row unseen."""
    if hasattr(final, "reduced_estimator_"):
        raise TypeError(
            "The selector only holds a model. Pass its estimator_ with X, or its "
            "reduced_estimator_ with transform(X)."
        )
    if not bagged:
        raise TypeError(
            f"{type(final).__name__} has no out-of-bag rows: only RandomForest, "
            f"ExtraTrees and Bagging of trees do. For other models, {remedy}."
        )


def check_training_data(
    final: Any,
    model: Model,
    target: Target,
    weights: np.ndarray,
    remedy: str,
    replays: bool = True,
) -> bool:
    """Refuse other data than the fit saw. True if rows were drawn unevenly."""
    n_rows, trees = len(weights), model.trees
    if not model.is_average:
        raise TypeError(
            f"{type(model.estimator).__name__} does not predict the mean of its trees, "
            f"so their out-of-bag rows say nothing about it. Instead, {remedy}."
        )
    inexact = may_be_misplaced(model.space.table.values)
    n_checked = min(len(trees), _N_CHECKED_INEXACT if inexact else _N_CHECKED_TREES)
    if final.warm_start:
        n_checked = len(trees)  # any of them may have been grown on other rows
    # Only a forest's full-sized bag tells how many rows the fit saw.
    is_whole = final.max_samples is None and trees[0].in_forest
    draws, highest, n_misfits = np.zeros(n_rows), 0, 0
    for index in np.linspace(0, len(trees) - 1, n_checked).astype(int):
        tree = trees[index]
        bag = tree.bag
        assert bag is not None
        highest = max(highest, bag.max())
        if highest >= n_rows or (is_whole and len(bag) != n_rows):
            raise _not_training_rows(f"the model was not fitted on {n_rows} rows")
        counts = np.bincount(bag, minlength=n_rows)
        if not final.bootstrap and counts.all():
            raise ValueError(
                "The model has no out-of-bag rows: with bootstrap=False every tree saw "
                f"every row. Fit it with bootstrap=True, or {remedy}."
            )
        draws += counts
        if not replays:
            continue
        rows, leaves = model.route(tree, np.flatnonzero(counts))
        replay = Replay(tree, rows, leaves, counts[rows], inexact)
        if not replay.fits_rows():
            raise _not_reproduced(model.inputs.steps, remedy)
        values = tree.values(target)
        n_misfits += not replay.fits_target(target, values, weights)
    # In one small tree, unknown weights can add up just as a wrong guess does.
    if n_misfits >= (1 if final.warm_start else n_checked / 2):
        raise ValueError(
            "y is not the target that the model was fitted on, in the same order: the "
            "trees' values do not match it. Pass the training y, or oob=False."
        )
    undrawn_tail = weights[highest + 1 :].sum() / weights.sum()
    if not is_whole and undrawn_tail * draws.sum() > 25:  # by chance: exp(-25)
        raise _not_training_rows(
            f"no tree drew a row past row {highest} (if those rows had no weight in "
            "the fit, pass its sample_weight)"
        )
    return _is_uneven(draws[weights > 0], n_checked, final.bootstrap)


def are_training_rows(
    final: Any, model: Model, target: Target, weights: np.ndarray
) -> bool:
    """Whether scikit-learn's trees plainly were grown on these rows, in this order."""
    n_rows, n_splits = len(weights), 0
    try:
        trees = attach_bags(final, model.trees) if is_bagged(final) else model.trees
        for tree in trees[:_N_CHECKED_INEXACT]:
            nodes = tree.estimator.tree_
            bag = np.arange(nodes.n_node_samples[0]) if tree.bag is None else tree.bag
            if bag.max() >= n_rows:
                return False
            counts = np.bincount(bag, minlength=n_rows)
            if nodes.n_node_samples[0] not in (np.count_nonzero(counts), len(bag)):
                return False
            rows, leaves = model.route(tree, np.flatnonzero(counts))
            replay = Replay(tree, rows, leaves, counts[rows], False)
            # A designed experiment may be repeated with the same X, and a new y.
            values = tree.values(target)
            if not (replay.fits_rows() and replay.fits_target(target, values, weights)):
                return False
            if (n_splits := n_splits + nodes.node_count // 2) >= _CONCLUSIVE_SPLITS:
                return True
    except (AttributeError, ValueError):  # the model does not tell its bags
        pass
    return False


def with_bags(final: Any, model: Model, remedy: str) -> Model:
    try:
        return replace(model, trees=attach_bags(final, model.trees))
    except AttributeError as error:
        raise TypeError(
            f"{type(final).__name__} does not tell its out-of-bag rows through "
            f"estimators_samples_. Instead, {remedy}."
        ) from error


def _not_training_rows(evidence: str) -> ValueError:
    return ValueError(
        f"X is not the model's training rows in their original order: {evidence}. "
        "Out-of-bag importance needs exactly the data of the fit, and one fit (no "
        "warm_start on other rows). For any other rows, pass oob=False."
    )


def _not_reproduced(steps: list[Any], remedy: str) -> ValueError:
    """Behind a step, the trees cannot tell other rows from another encoding of them."""
    evidence = "in-bag rows do not reach the leaves they were fitted to"
    if not steps:
        return _not_training_rows(evidence)
    names = sorted(supervised_steps(steps) or {type(step).__name__ for step in steps})
    return OutOfBagError(
        f"The trees were grown on other values than these: {evidence}. Either X is not "
        "the model's training rows in their original order, or a step's fit_transform "
        f"differs from its transform (see {list_names(names)}), as where an encoder "
        f"leaves out each row's own y. In that case, {remedy}."
    )


def _is_uneven(draws: np.ndarray, n_trees: int, with_replacement: bool) -> bool:
    """Whether the draws per row vary more than they do when all rows are alike."""
    mean = draws.mean()
    variance = mean if with_replacement else mean * (1 - mean / n_trees)
    spread = np.sqrt((2 + 1 / max(mean, 1e-9)) / len(draws))
    return bool(draws.var() > variance * (1 + 6 * spread))
