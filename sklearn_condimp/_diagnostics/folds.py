"""Checks of the folds of the estimator's `cv`."""

import numpy as np

from .._data.features import list_names
from .._data.table import Table
from .._holdout.folds import Fold, is_narrow
from .._holdout.splits import Splits, is_forward
from .._runtime.findings import Finding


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
    return [Finding(message, ..., "the folds share groups")]


def narrow_folds(
    splits: Splits,
    folds: list[Fold],
    table: Table,
    feature_of: np.ndarray,
    names: list[str],
    was_moved: np.ndarray,
    has_groups: bool,
) -> list[Finding]:
    """Values are exchanged within a fold, so what differs between folds goes unseen."""
    if not splits or folds[0].rows.borrows:
        return []
    features = np.unique(feature_of[is_narrow(folds, table)])
    # The others are unused, or have a warning of their own.
    features = features[was_moved[features]]
    remedy = "Pass cv=5, which shuffles sorted rows."
    if is_forward(splits):
        remedy = (
            "It says what they add within one fold's period. Use fewer, longer folds."
        )
    elif has_groups:
        remedy = "Put more groups in a fold."
    message = (
        f"The features {list_names(names[j] for j in features)} vary little within the "
        f"folds of cv, where values are exchanged, so their importance is too low. "
        f"{remedy}"
    )
    return (
        [Finding(message, features.tolist(), "it varies little within the folds")]
        if len(features)
        else []
    )
