"""The folds of the estimator's `cv`."""

import copy
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import type_of_target

from .._data.copies import content_order
from .._data.dataset import read_labels
from .._data.table import Table
from .._models.routing import takes_groups

Splits = Sequence[tuple[np.ndarray, np.ndarray]]


def make_splits(
    cv: Any, estimator: Any, X: Any, y: Any, groups: Any, seed: int
) -> Splits:
    """Return each fold's training and held-out rows. Without `cv` there are none."""
    if cv is None:
        return []
    stratify = is_classifier(estimator) and type_of_target(y).endswith(
        ("binary", "multiclass")
    )
    rows = np.arange(X.shape[0])
    if isinstance(cv, Integral):
        # The models get their rows in this order too, so they are the same models.
        rows = content_order(Table.encode(X).values, _ranks(y))
        rows = np.random.default_rng(seed).permutation(rows)
        if groups is None:
            splitter = (StratifiedKFold if stratify else KFold)(cv)
        else:
            splitter = (StratifiedGroupKFold if stratify else GroupKFold)(cv)
            groups = groups[rows]
        folds = splitter.split(rows, _safe_indexing(y, rows), groups)
    else:
        # A copy, as splitting would advance a RandomState in the user's parameter.
        splitter = copy.deepcopy(check_cv(cv, y, classifier=stratify))
        if getattr(splitter, "random_state", 0) is None:
            splitter.random_state = seed
        folds = splitter.split(X, y, groups if takes_groups(splitter) else None)
    splits = [(rows[train], rows[test]) for train, test in folds]
    if not splits or any(np.isin(test, train).any() for train, test in splits):
        raise ValueError(
            "cv must give at least one fold, and hold out only rows that it does not "
            "train on. (A generator is used up by one fit: pass a list.)"
        )
    if min(len(test) for _, test in splits) < 2:
        raise ValueError(
            "A fold of cv holds out fewer than two rows, so there is nothing to "
            f"exchange (n_samples = {len(rows)}). Use fewer, larger folds."
        )
    return splits


def _ranks(y: Any) -> np.ndarray:
    """Return a column of codes for each output, or each field of a survival target."""
    y = np.asarray(y)
    names = y.dtype.names
    columns = [y[name] for name in names] if names else y.reshape(len(y), -1).T
    return np.array([read_labels(column, len(y), "y") for column in columns]).T


def keep_together(
    splits: Splits, copies: np.ndarray | None, has_groups: bool
) -> Splits:
    """Adjust the folds so that none trains on a copy of a row that it holds out."""
    if copies is None or not splits or copies.max() + 1 == len(copies):
        return splits

    def unseen(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return rows[~np.isin(copies[rows], copies[others])]

    if is_forward(splits):  # no row may move in time
        together = [(train, unseen(test, train)) for train, test in splits]
    elif has_groups:  # nor leave its group
        together = [(unseen(train, test), test) for train, test in splits]
    else:
        leaders, together = _leaders(splits, copies), []
        for train, test in splits:
            rows = np.concatenate([train, test])
            train, test = (rows[np.isin(leaders[rows], side)] for side in (train, test))
            together.append((train, test))
    together = [
        (train, test) for train, test in together if len(train) and len(test) > 1
    ]
    if not together:
        raise ValueError(
            "Nearly every row that cv holds out has a copy among those that it trains "
            "on. Drop the copies, or use other folds."
        )
    return together


def _leaders(splits: Splits, copies: np.ndarray) -> np.ndarray:
    """Choose at random the copy that each row follows into its fold.

    The first copies would crowd the early folds.
    """
    # The folds' own order of the rows, which for an int does not rest on the table's.
    order = np.concatenate([*splits[0], np.arange(len(copies))])
    order = order[np.sort(np.unique(order, return_index=True)[1])]
    order = np.random.default_rng(0).permutation(order)
    return order[np.unique(copies[order], return_index=True)[1]][copies]


def is_forward(splits: Splits) -> bool:
    """Tell whether every fold trains only on rows before those that it holds out."""
    return bool(splits) and all(
        train.max(initial=-1) < test.min() for train, test in splits
    )
