"""Judge a model on rows that it has not seen: out-of-bag or held out."""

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
from .._models.estimators import check_keeps_rows, transforms_target, unwrap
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
    """Judge each tree on the training rows of which it saw no copy.

    `replays` is False if that is known, though the trees saw other values in X.
    """
    if data.groups is not None:
        raise ValueError(
            "groups needs oob=False: out-of-bag rows share their subjects with the "
            "bag, and no standard error repairs that. Pass held-out subjects' rows."
        )
    check_keeps_rows(estimator, remedy)
    if not transforms_target(final := unwrap(estimator)[1]):
        check_has_bags(final, remedy)
    target, loss = _read_loss(estimator, estimator, data, options)
    inner, inner_target, link = unwrap_transformed(estimator, target)
    check_keeps_rows(inner, remedy)
    check_has_bags(final := unwrap(inner)[1], remedy)
    model, table = read_model(
        inner, data.X, data.features, None, inner_target, loss.response
    )
    model = with_bags(final, model, remedy)
    data = with_copies(data, inner, table, target)
    uneven = check_training_data(
        final, model, inner_target, data.weights, remedy, replays
    )
    copies = data.copies if data.has_copies else None
    fold = Fold(model, Rows(None, data.weights > 0, uneven, uneven, copies), link)
    if not any(len(fold.rows.judged(tree)) > 1 for tree in model.trees):
        raise OutOfBagError(
            "No tree has two out-of-bag rows to exchange. Use more rows or a smaller "
            f"max_samples, or {remedy}."
        )
    return _settle(Study(data, target, (), table, [fold], loss, options, seed, remedy))


def held_out(
    estimator: Any,
    data: Dataset,
    options: Options,
    seed: int,
    splits: Splits = (),
    refits: Sequence[Any] = (),
) -> Study:
    """Judge a model that is said to have seen none of `data`.

    With `splits`, their `refits` are judged, and `estimator` lends only its classes.
    """
    models, tests = refits or [estimator], [test for _, test in splits] or [data.rows]
    target, loss = _read_loss(estimator, models[0], data, options)
    kept, folds, table = data.weights > 0, [], None
    position = (np.cumsum(kept) - 1).astype(np.int32)  # among the rows with weight
    for fitted, test in zip(models, tests, strict=True):
        model, table = read_model(
            fitted, data.X, data.features, table, target, loss.response
        )
        if len(judged := position[np.unique(test[kept[test]])]) < 2:
            raise ValueError(
                "A fold of cv holds out fewer than two rows with weight, so there is "
                "nothing to exchange. Use fewer, larger folds."
            )
        folds.append(Fold(model, Rows(judged, kept)))
    assert table is not None
    data = with_copies(data, estimator, table, target)
    study = _settle(Study(data, target, splits, table, folds, loss, options, seed))
    final = unwrap(estimator)[1]
    is_seen = not splits and are_training_rows(final, model, target, data.weights)
    return replace(study, is_training_data=is_seen)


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


def _read_loss(
    estimator: Any, scored: Any, data: Dataset, options: Options
) -> tuple[Target, AnyLoss]:
    """Read y as `estimator` does, and choose the loss for the model `scored`."""
    target, rows = read_target(data.y, data.X.shape[0], unwrap(estimator)[1]), data.rows
    return target, resolve_loss(
        options.scoring,
        scored,
        target.take(rows),
        data.weights[rows],
        options.loss,
        lambda some: take_rows(data.X, rows[some]),
        options.has_segments,
    )


def _settle(study: Study) -> Study:
    """Drop the rows without weight, and choose the aggregate and the donors."""
    folds, table, options = study.folds, study.table, study.options
    if len(rows := study.data.rows) < len(study.data.weights):
        folds = [replace(fold, model=fold.model.take(rows)) for fold in folds]
        table = table.take(rows)
    all_bagged = all(fold.model.is_average for fold in folds)
    # Behind a link, the model's prediction is no longer the mean of its trees'.
    by_tree = study.loss.suits_single_trees and folds[0].link is None
    per_tree = options.resolve_aggregate(all_bagged, by_tree) == "tree"
    study = replace(study, table=table, folds=folds, per_tree=per_tree)
    if options.conditioning == "matched" and _lacks_donors(study):
        folds = [replace(f, rows=replace(f.rows, borrows=True)) for f in folds]
    return replace(study, folds=folds)


def _lacks_donors(study: Study) -> bool:
    """Tell whether the judged rows alone would be too few or too alike as donors."""
    strata, splits = study.strata, study.splits
    per_stratum = (
        len(study.weights) if strata is None else Partition(strata).typical_size
    )
    if study.judged_share * per_stratum < _FEW_DONORS:
        return True
    # What is constant within a group has no other values in a fold of few groups.
    is_grouped = study.data.groups is not None and splits and not is_forward(splits)
    return bool(is_grouped and is_narrow(study.folds, study.table).any())
