"""The three ways to judge a model on rows that it has not seen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.containers import take_rows
from .._data.copies import find_copies
from .._data.dataset import Dataset, Partition
from .._data.table import Table
from .._data.target import Target
from .._inputs.options import Options
from .._losses import AnyLoss, resolve_loss
from .._models.bags import (
    HELD_OUT,
    OutOfBagError,
    are_training_rows,
    check_has_bags,
    check_training_data,
    with_bags,
)
from .._models.estimators import check_keeps_rows, is_bagged, transforms_target, unwrap
from .._models.model import read_model
from .._models.pipeline import reached_inputs
from .._models.response import read_target, unwrap_transformed
from .splits import Splits, is_forward
from .study import Fold, Rows, Study, is_narrow

# Among fewer rows even neighbours are far apart, which inflates the importance more
# than donors that the tree was grown on deflate it.
_FEW_DONORS = 45


def out_of_bag(
    estimator: Any,
    data: Dataset,
    options: Options,
    seed: int,
    remedy: str = HELD_OUT,
    replays: bool = True,
) -> Study:
    """`data` is that of the fit, and each tree gets the rows of which it saw no copy.

    `replays` is False if that is known, though the trees saw other values in X.
    """
    if data.groups is not None:
        raise ValueError(
            "groups needs oob=False: out-of-bag rows share their subjects with the "
            "bag, and no standard error repairs that. Pass held-out subjects' rows."
        )
    check_keeps_rows(estimator, remedy)
    if not transforms_target(unwrap(estimator)[1]):
        _check_has_bags(estimator, remedy)
    target, loss = _read_loss(estimator, data, options)
    inner, inner_target, link = unwrap_transformed(estimator, target)
    _check_has_bags(inner, remedy)
    final = unwrap(inner)[1]
    model, table = read_model(
        inner, data.X, data.features, None, inner_target, loss.response
    )
    model, data = (
        with_bags(final, model, remedy),
        with_copies(data, inner, table, target),
    )
    uneven = check_training_data(
        final, model, inner_target, data.weights, remedy, replays
    )
    rows = Rows(None, data.weights > 0, uneven, uneven, _if_any(data.copies))
    return _study(
        data, target, (), table, [Fold(model, rows, link)], loss, options, seed, remedy
    )


def held_out(estimator: Any, data: Dataset, options: Options, seed: int) -> Study:
    """The model is said to have seen none of `data`."""
    target, loss = _read_loss(estimator, data, options)
    model, table = read_model(
        estimator, data.X, data.features, None, target, loss.response
    )
    data = with_copies(data, estimator, table, target)
    fold = Fold(model, _among_weighted(data.rows, data))
    return replace(
        _study(data, target, (), table, [fold], loss, options, seed),
        is_training_data=are_training_rows(
            unwrap(estimator)[1], model, target, data.weights
        ),
    )


def cross_validated(
    estimator: Any,
    refits: Sequence[Any],
    splits: Splits,
    data: Dataset,
    options: Options,
    seed: int,
) -> Study:
    """`refits` are the models of the `splits`. `estimator` lends only its classes."""
    target, loss = _read_loss(estimator, data, options, refits[0])
    folds, table = [], None
    for refit, (_, test) in zip(refits, splits, strict=True):
        model, table = read_model(
            refit, data.X, data.features, table, target, loss.response
        )
        folds.append(Fold(model, _among_weighted(test, data)))
    assert table is not None
    data = with_copies(data, estimator, table, target)
    return _study(data, target, splits, table, folds, loss, options, seed)


def with_copies(data: Dataset, estimator: Any, table: Table, target: Target) -> Dataset:
    """Find the copies of rows, unless they are known. A dropped ID parts none."""
    if data.copies is not None:
        return data
    values = table.values
    columns = reached_inputs(unwrap(estimator)[0], values.shape[1])
    if 0 < len(columns) < values.shape[1]:
        values = values[:, columns]
    copies = find_copies(values, target.values)
    return replace(
        data, copies=np.arange(values.shape[0]) if copies is None else copies
    )


def _if_any(copies: np.ndarray | None) -> np.ndarray | None:
    return None if copies is None or copies.max() + 1 == len(copies) else copies


def _read_loss(
    estimator: Any, data: Dataset, options: Options, scored: Any = None
) -> tuple[Target, AnyLoss]:
    """`scored` is a model that the loss will be given, if `estimator` is not."""
    target, rows = read_target(data.y, data.X.shape[0], unwrap(estimator)[1]), data.rows
    return target, resolve_loss(
        options.scoring,
        estimator if scored is None else scored,
        target.take(rows),
        data.weights[rows],
        options.loss,
        lambda some: take_rows(data.X, rows[some]),
        options.has_segments,
    )


def _among_weighted(rows: np.ndarray, data: Dataset) -> Rows:
    kept = data.weights > 0
    position = (np.cumsum(kept) - 1).astype(np.int32)
    return Rows(position[np.unique(rows[kept[rows]])], kept)


def _study(
    data: Dataset,
    target: Target,
    splits: Splits,
    table: Table,
    folds: list[Fold],
    loss: AnyLoss,
    options: Options,
    seed: int,
    remedy: str = HELD_OUT,
) -> Study:
    """`table` and `folds` still have the rows without weight."""
    subjects = _units(data.groups, _if_any(data.copies))
    if len(rows := data.rows) < len(data.weights):
        folds = [replace(fold, model=fold.model.take(rows)) for fold in folds]
        table, subjects = table.take(rows), None if subjects is None else subjects[rows]
    _check_rows_to_judge(folds, remedy)
    all_bagged = all(fold.model.is_average for fold in folds)
    # Behind a link, the model's prediction is no longer the mean of its trees'.
    by_tree = loss.suits_single_trees and folds[0].link is None
    per_tree = options.resolve_aggregate(all_bagged, by_tree) == "tree"
    study = Study(
        data,
        target,
        splits,
        table,
        folds,
        loss,
        subjects,
        per_tree,
        options,
        seed,
        remedy,
    )
    if options.conditioning == "matched" and _lacks_donors(study):
        folds = [replace(f, rows=replace(f.rows, borrows=True)) for f in folds]
    return replace(study, folds=folds)


def _lacks_donors(study: Study) -> bool:
    strata, splits = study.strata, study.splits
    per_stratum = (
        len(study.weights) if strata is None else Partition(strata).typical_size
    )
    if study.judged_share * per_stratum < _FEW_DONORS:
        return True
    # What is constant within a group has no other values in a fold of few groups.
    is_grouped = study.data.groups is not None and splits and not is_forward(splits)
    return bool(is_grouped and is_narrow(study.folds, study.table).any())


def _units(groups: np.ndarray | None, copies: np.ndarray | None) -> np.ndarray | None:
    """Copies that were given different groups all count to the lowest of those."""
    if groups is None or copies is None:
        return copies if groups is None else groups
    lowest = np.full(copies.max() + 1, groups.max())
    np.minimum.at(lowest, copies, groups)
    return np.unique(lowest[copies], return_inverse=True)[1]


def _check_has_bags(estimator: Any, remedy: str) -> None:
    final = unwrap(estimator)[1]
    check_keeps_rows(estimator, remedy)
    check_has_bags(final, is_bagged(final), remedy)


def _check_rows_to_judge(folds: list[Fold], remedy: str) -> None:
    for fold in folds:
        if fold.rows.held_out is not None:
            if len(fold.rows.held_out) < 2:
                raise ValueError(
                    "A fold of cv holds out fewer than two rows with weight, so there "
                    "is nothing to exchange. Use fewer, larger folds."
                )
        elif not any(len(fold.rows.judged(tree)) > 1 for tree in fold.model.trees):
            raise OutOfBagError(
                "No tree has two out-of-bag rows to exchange. Use more rows or a "
                f"smaller max_samples, or {remedy}."
            )
