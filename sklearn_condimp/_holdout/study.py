"""Check the data against the models, and gather them into a `Study`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Any

import numpy as np
from scipy import sparse

from .._data.containers import Container, take_rows
from .._data.copies import find_copies
from .._data.features import Features
from .._data.partition import Partition
from .._data.table import Table
from .._data.target import Target, read_labels, read_weights
from .._diagnostics.findings import Finding
from .._diagnostics.folds import is_narrow, shared_subjects
from .._diagnostics.interpolation import interpolated_rows
from .._diagnostics.rows import OutOfBagError, check_coverage, lost_classes, supervision
from .._diagnostics.seen import training_rows
from .._evaluation.evaluate import Evaluation, loss_unit
from .._evaluation.resampling import deal_batches
from .._inputs.options import Settings
from .._losses import resolve_loss
from .._models.bags import (
    HELD_OUT,
    are_training_rows,
    check_has_bags,
    check_training_data,
)
from .._models.derived import with_derived_columns
from .._models.model import Model, read_model
from .._models.pipeline import (
    check_keeps_rows,
    reached_inputs,
    supervised_steps,
    unwrap,
)
from .._models.transformed import open_up, transforms_target
from .._models.trees import is_bagged
from .folds import Fold, Rows
from .splits import Splits, is_forward

# Among fewer rows even neighbours are far apart, which inflates the importance more
# than donors that the tree was grown on deflate it.
_FEW_DONORS = 45
# Of the rows. Weighing so few up moves an importance by less than its noise, and would
# cost a second pass over the bags.
_FEW_COPIES = 0.04


@dataclass(frozen=True)
class Study:
    """Checked inputs, all over the same rows, none of which has zero weight."""

    table: Table  # the user's columns, and then those derived from them
    source: np.ndarray  # the user's column behind each of the table's
    can_shift: np.ndarray  # per column: whether every model takes new values of it
    features: Features
    evaluation: Evaluation
    strata: np.ndarray | None
    subjects: np.ndarray | None
    has_groups: bool  # else the subjects are the copies of a row
    settings: Settings
    pool_share: float  # of the rows: those that one exchange draws on
    splits: Splits  # of the estimator's `cv`, in the rows as they were given
    findings: list[Finding]
    seen: list[Finding]  # those of them that say that the model has seen these rows


def prepare(
    estimator: Any,
    X: Container,
    y: Any,
    features: Features,
    settings: Settings,
    *,
    oob: bool,
    splits: Splits = (),
    refits: Sequence[Any] = (),
    sample_weight: Any = None,
    strata: Any = None,
    groups: Any = None,
    held_out: str = HELD_OUT,
    replays: bool = True,
    copies: np.ndarray | EllipsisType | None = ...,
    seen: list[Finding] | None = None,
    can_hold_out: bool = False,
) -> Study:
    """`refits` are the models of the `splits`, to be judged instead of `estimator`.

    `held_out` is the remedy to name where out-of-bag rows will not do. `replays`
    is False if X is known to be the training rows, though the trees saw other values.
    `copies` are those of `copied_rows`, and `seen` an earlier study's, if known. If the
    caller `can_hold_out` rows, any doubt of the out-of-bag ones is an `OutOfBagError`.
    """
    n_rows = X.shape[0]
    steps, final = unwrap(estimator)
    if oob and not transforms_target(final):
        _check_has_bags(estimator, held_out)
    target = Target.read(y, n_rows, final)
    inner, inner_target, link = estimator, target, None
    if oob and transforms_target(final):
        check_keeps_rows(estimator, held_out)
        inner, inner_target, link = open_up(estimator, target)
        _check_has_bags(inner, held_out)
        steps, final = unwrap(inner)
    weights = read_weights(sample_weight, n_rows)
    strata = read_labels(strata, n_rows, "strata")
    subjects = read_labels(groups, n_rows, "groups")
    kept = weights > 0
    if (at := np.flatnonzero(kept)).size < 2:
        raise ValueError(
            f"An exchange needs two rows, but X has {kept.sum()} sample(s) with weight "
            f"(n_samples = {n_rows}). Pass more rows."
        )
    # A row without weight is neither judged nor a donor, and shapes no index.
    loss = resolve_loss(
        settings.scoring,
        refits[0] if refits else estimator,
        target.take(at),
        weights[at],
        settings.loss,
        lambda rows: take_rows(X, at[rows]),
    )
    findings = lost_classes(target, kept) + shared_subjects(splits, subjects)

    folds, table, is_proven = [], None, False
    tests = [test for _, test in splits] or [np.arange(n_rows)]
    for fitted, judged in zip(refits or [inner], tests, strict=True):
        model, table = read_model(
            fitted, X, features, table, inner_target, loss.response, oob
        )
        if copies is ...:
            copies = copied_rows(steps, table, target)
        if oob:
            uneven = check_training_data(
                final, model, inner_target, weights, held_out, replays
            )
            rows = Rows(None, kept, uneven, borrows=uneven, copies=copies)
        else:
            if not refits and seen is None:
                is_proven = are_training_rows(final, model, target, weights)
            position = (np.cumsum(kept) - 1).astype(np.int32)
            rows = Rows(position[np.unique(judged[kept[judged]])], kept)
        folds.append(Fold(model if kept.all() else model.take(at), rows, link))
    assert table is not None
    assert copies is not ...
    subjects = _units(subjects, copies)
    if not kept.all():
        table, weights = table.take(at), weights[at]
        strata, subjects = (None if a is None else a[at] for a in (strata, subjects))
    _check_rows_to_judge(folds, held_out)
    if seen is None:
        seen = interpolated_rows(table)
        if not (oob or refits):
            seen += training_rows(folds[0].model, table, loss.target, is_proven)

    pool_share = float(np.mean([fold.n_judged() for fold in folds])) / len(at)
    per_stratum = len(at) if strata is None else Partition(strata).typical_size
    lacks_donors = pool_share * per_stratum < _FEW_DONORS
    if groups is not None and splits and not is_forward(splits):
        # What is constant within a group has no other values in a fold of few groups.
        lacks_donors |= bool(is_narrow(folds, table).any())
    if settings.conditioning == "matched" and lacks_donors:
        folds = [replace(f, rows=replace(f.rows, borrows=True)) for f in folds]

    all_bagged = all(fold.model.is_average for fold in folds)
    # Behind a link, the model's prediction is no longer the mean of its trees'.
    by_tree = loss.suits_single_trees and link is None
    per_tree = settings.resolve_aggregate(all_bagged, by_tree) == "tree"
    coverage, rows = None, folds[0].rows
    # Such rows are out-of-bag less often than others, and must not count for less.
    is_uneven = rows.uneven or _has_many(rows.copies)
    is_plain = oob and per_tree and loss.is_separable and not (is_uneven or link)
    unit = loss_unit(loss)
    if not is_plain or np.ptp(loss.row_weights(weights)) or unit != 1:
        coverage = np.sum([fold.coverage(len(at)) for fold in folds], axis=0)
    doubts = supervision(supervised_steps(steps), held_out) if oob else []
    if coverage is not None and is_uneven:
        doubts += check_coverage(
            coverage, folds[0], loss.target, weights, per_tree, held_out
        )
    if doubts and can_hold_out:
        raise OutOfBagError(doubts[0].message)
    batches = None
    if loss.is_resampled and coverage is not None:
        batches = deal_batches(subjects, coverage > 0)
    n_repeats = settings.n_repeats or (1 if per_tree else 5)
    can_shift = _can_shift(table, [fold.model for fold in folds])
    table, source = with_derived_columns(table, folds[0].model)
    return Study(
        table,
        source,
        np.pad(can_shift, (0, len(source) - len(can_shift))),
        features,
        Evaluation(
            folds,
            loss,
            weights,
            coverage,
            per_tree,
            bool(refits),
            n_repeats,
            settings.n_jobs,
            batches,
            unit=unit,
        ),
        strata,
        subjects,
        groups is not None,
        settings,
        1.0 if folds[0].rows.borrows else pool_share,
        splits,
        findings + seen + doubts,
        seen,
    )


def copied_rows(steps: list[Any], table: Table, target: Target) -> np.ndarray | None:
    """A label per row, shared by copies. An ID that the `steps` drop parts none."""
    values, columns = table.values, reached_inputs(steps, table.values.shape[1])
    if 0 < len(columns) < values.shape[1]:
        values = values[:, columns]
    return find_copies(values, target.values)


def _units(groups: np.ndarray | None, copies: np.ndarray | None) -> np.ndarray | None:
    """Copies that were given different groups all count to the lowest of those."""
    if groups is None or copies is None:
        return copies if groups is None else groups
    lowest = np.full(copies.max() + 1, groups.max())
    np.minimum.at(lowest, copies, groups)
    return np.unique(lowest[copies], return_inverse=True)[1]


def _has_many(copies: np.ndarray | None) -> bool:
    return copies is not None and copies.max() + 1 < (1 - _FEW_COPIES) * len(copies)


def _check_has_bags(estimator: Any, held_out: str) -> None:
    steps, final = unwrap(estimator)
    check_keeps_rows(estimator, held_out)
    check_has_bags(final, steps, is_bagged(final), held_out)


def _can_shift(table: Table, models: list[Model]) -> np.ndarray:
    """Complete measurements, of which the trees see nothing but a straight line."""
    if sparse.issparse(table.values):
        return table.is_float
    some = np.sort(table.values[:: 1 + len(table.values) // 256], axis=0)
    can_shift = table.is_float & np.isfinite(table.values).all(axis=0)
    can_shift &= (some != some.round()).any(axis=0)
    can_shift &= 2 * np.count_nonzero(some[1:] != some[:-1], axis=0) > len(some)
    for model in models:
        can_shift[model.space.source[np.isnan(model.space.slopes)]] = False
    if not all(model.space.is_traced for model in models):
        # Any other model may take a logarithm, so an amount must not drop below 0.
        amounts = some[:, can_shift].astype(np.float64)
        can_shift[can_shift] = (amounts[0] < 0) | (amounts[0] > 3 * amounts.std(axis=0))
    return can_shift


def _check_rows_to_judge(folds: list[Fold], held_out: str) -> None:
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
                f"smaller max_samples, or {held_out}."
            )
