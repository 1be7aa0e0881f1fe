"""The folds of the estimator's `cv`."""

import copy
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils.multiclass import type_of_target

from ._data.target import read_labels
from ._models.refit import takes_groups

Splits = Sequence[tuple[np.ndarray, np.ndarray]]


def make_splits(
    cv: Any, estimator: Any, X: Any, y: Any, groups: Any, seed: int
) -> Splits:
    """The training and held-out rows of each fold. None of them without `cv`."""
    if cv is None:
        return []
    read_labels(groups, X.shape[0], "groups")  # its message is the clearer one
    stratify = is_classifier(estimator) and type_of_target(y).endswith(
        ("binary", "multiclass")
    )
    if isinstance(cv, Integral) and groups is not None:
        cv = StratifiedGroupKFold(cv) if stratify else GroupKFold(cv)
    # A copy, as splitting would advance a RandomState in the user's parameter.
    splitter = copy.deepcopy(check_cv(cv, y, classifier=stratify))
    if getattr(splitter, "random_state", 0) is None:
        splitter.random_state = seed
    rows = np.arange(X.shape[0])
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


def is_forward(splits: Splits) -> bool:
    """Whether every fold trains only on rows before those it holds out, to forecast."""
    return bool(splits) and all(
        train.max(initial=-1) < test.min() for train, test in splits
    )
