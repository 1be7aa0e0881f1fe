"""Check the data against the models, and gather them into a `Study`."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._conditioning.partition import Partition
from .._data.features import Features
from .._data.table import label_copies, take_rows
from .._data.target import Target, read_labels, read_weights
from .._losses import Loss
from .._models.bags import check_has_bags, check_training_data
from .._models.model import read_model
from .._models.pipeline import supervised_steps, unwrap
from .._models.trees import is_bagged
from .._settings import Settings
from .diagnostics import (
    check_coverage,
    warn_about_copies,
    warn_about_supervised_steps,
)
from .fold import Fold, Rows
from .measure import Study

# Among fewer rows even neighbours are far apart, which inflates the importance more
# than donors that the tree was grown on deflate it.
_FEW_DONORS = 45


def prepare(
    estimator: Any,
    X: Any,
    y: Any,
    features: Features,
    settings: Settings,
    *,
    oob: bool,
    refits: list[tuple[Any, np.ndarray]] | None = None,
    sample_weight: Any = None,
    strata: Any = None,
    groups: Any = None,
    quiet: bool = False,
) -> Study:
    """`refits` pairs fold models with their held-out rows, to be judged instead."""
    n_rows = X.shape[0]
    steps, final = unwrap(estimator)
    if oob:
        check_has_bags(final, steps, is_bagged(final))
    target = Target.read(y, n_rows, final)
    weights = read_weights(sample_weight, n_rows)
    strata = read_labels(strata, n_rows, "strata")
    subjects = read_labels(groups, n_rows, "groups")
    kept = weights > 0
    if kept.sum() < 2:
        raise ValueError(
            f"An exchange needs two rows, but X has {kept.sum()} sample(s) with weight "
            f"(n_samples = {n_rows}). Pass more rows."
        )

    folds, shares, table = [], [], None
    for fitted, held_out in refits or [(estimator, np.arange(n_rows))]:
        model, trees, table = read_model(fitted, X, features, table, with_bags=oob)
        if oob:
            uneven = check_training_data(final, model, trees, target, weights)
            rows = Rows(None, kept, uneven, borrows=uneven)
            n_judged = len(rows.judged(trees[0]))
        else:
            position = (np.cumsum(kept) - 1).astype(np.int32)
            judged = position[np.unique(held_out[kept[held_out]])]
            rows, n_judged = Rows(judged, kept), len(judged)
        shares.append(n_judged / kept.sum())
        folds.append(Fold(fitted, model, trees, rows))
    assert table is not None
    if not kept.all():
        # A row without weight is neither judged nor a donor, and shapes no index.
        at = np.flatnonzero(kept)
        X, table, target = take_rows(X, at), table.take(at), target.take(at)
        weights = weights[at]
        strata, subjects = (None if a is None else a[at] for a in (strata, subjects))
        folds = [replace(fold, model=fold.model.take(at)) for fold in folds]

    pool_share = float(np.mean(shares))
    n_rows = len(weights)
    per_stratum = n_rows if strata is None else Partition(strata).typical_size
    if settings.conditioning == "matched" and pool_share * per_stratum < _FEW_DONORS:
        folds = [replace(f, rows=replace(f.rows, borrows=True)) for f in folds]
    if subjects is None and (subjects := label_copies(table)) is not None and not quiet:
        warn_about_copies(subjects, is_unseen=not oob and refits is None)

    loss = Loss.resolve(settings.scoring, estimator, target, weights)
    all_bagged = all(is_bagged(unwrap(fold.estimator)[1]) for fold in folds)
    aggregate = settings.resolve_aggregate(all_bagged, loss.suits_single_trees)
    coverage = None
    is_plain = aggregate == "tree" and loss.in_kernel and not folds[0].rows.uneven
    if not (oob and is_plain) or np.ptp(loss.row_weights(weights)):
        coverage = np.sum([fold.coverage(len(weights)) for fold in folds], axis=0)
    _check_rows_to_judge(folds)
    if coverage is not None and folds[0].rows.uneven and not quiet:
        check_coverage(coverage, len(folds[0].trees), target, weights)
    if oob and not quiet:
        warn_about_supervised_steps(supervised_steps(steps))
    return Study(
        X=X,
        table=table,
        features=features,
        folds=folds,
        loss=loss,
        weights=weights,
        strata=strata,
        subjects=subjects,
        settings=settings,
        aggregate=aggregate,
        by_fold=refits is not None,
        coverage=coverage,
        pool_share=1.0 if folds[0].rows.borrows else pool_share,
    )


def _check_rows_to_judge(folds: list[Fold]) -> None:
    for fold in folds:
        if fold.rows.held_out is not None:
            if len(fold.rows.held_out) < 2:
                raise ValueError(
                    "A fold of cv holds out fewer than two rows with weight, so there "
                    "is nothing to exchange. Use fewer, larger folds."
                )
        elif not any(len(fold.rows.judged(tree)) > 1 for tree in fold.trees):
            raise ValueError(
                "No tree has two out-of-bag rows to exchange. Use more rows or a "
                "smaller max_samples, or held-out rows: cv= on the estimator, or "
                "oob=False."
            )
