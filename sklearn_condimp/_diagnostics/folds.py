"""Checks of the folds of the estimator's `cv`."""

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from .._data.features import list_names
from .._data.table import Table
from .._holdout.folds import Fold
from .._holdout.splits import Splits, is_forward
from .findings import Finding

_MIN_SPREAD_IN_FOLDS = 0.5  # of a column's variance; importances shrink with it
_BY_CHANCE = 1e-5  # keeps a wide table with small folds silent


def shared_subjects(splits: Splits, subjects: np.ndarray | None) -> list[Finding]:
    if subjects is None or not any(
        np.isin(subjects[test], subjects[train]).any() for train, test in splits
    ):
        return []
    remedy = (
        "To judge on new subjects, end each fold's training rows where a group ends"
        if is_forward(splits)
        else "Use cv=GroupKFold(5), for one"
    )
    message = (
        "cv trains on some of the groups that it holds out, so a feature that merely "
        f"identifies the subject gets credit. {remedy}."
    )
    return [Finding(message, ...)]


def narrow_folds(
    splits: Splits,
    folds: list[Fold],
    table: Table,
    feature_of: np.ndarray,
    names: list[str],
    was_moved: np.ndarray,
) -> list[Finding]:
    """Values are exchanged within a fold, so what differs between folds goes unseen."""
    if not splits or folds[0].rows.borrows:
        return []
    features = np.unique(feature_of[is_narrow(folds, table)])
    # The others are unused, or have a warning of their own.
    features = features[was_moved[features]]
    remedy = (
        "It says what they add within one fold's period. Use fewer, longer folds."
        if is_forward(splits)
        else "Pass cv=5, which shuffles sorted rows, or put more groups in a fold."
    )
    message = (
        f"The features {list_names(names[j] for j in features)} vary little within the "
        f"folds of cv, where values are exchanged, so their importance is too low. "
        f"{remedy}"
    )
    return [Finding(message, features.tolist())] if len(features) else []


def is_narrow(folds: list[Fold], table: Table) -> np.ndarray:
    """Per column: an analysis of variance between the folds."""
    moments = []
    for fold in folds:
        values = table.values[fold.rows.held_out].astype(np.float64)
        counts = np.full(values.shape[1], values.shape[0])
        if sparse.issparse(values):
            values = sparse.csr_array(values)
        else:
            counts = np.isfinite(values).sum(axis=0)
            values[~np.isfinite(values)] = 0
        moments.append((counts, values.sum(axis=0), (values**2).sum(axis=0)))
    counts, sums, squares = np.array(moments).transpose(1, 0, 2)
    n_rows, n_folds = counts.sum(axis=0), (counts > 0).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        within = np.maximum(np.nansum(squares - sums**2 / counts, axis=0), 0)
        total = squares.sum(axis=0) - sums.sum(axis=0) ** 2 / n_rows
        variance = within / (n_rows - n_folds)
        ratio = (total - within) / (n_folds - 1) / variance
        return (
            (total > 1e-13 * squares.sum(axis=0))
            & (variance < _MIN_SPREAD_IN_FOLDS * total / (n_rows - 1))
            & (fdtrc(n_folds - 1, n_rows - n_folds, ratio) < _BY_CHANCE)
        )
