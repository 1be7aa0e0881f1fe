"""The estimator's fits: on all rows, per fold, and on subsets of the features."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.parallel import Parallel, delayed

from .._exceptions import warn
from .._features import Features
from .._model.refit import fit_clone, restrict
from .._model.table import take_columns, take_rows
from .._model.target import read_labels
from .._result import ImportanceResult
from .._settings import Settings
from .measure import Study, measure
from .prepare import prepare

Splits = list[tuple[np.ndarray, np.ndarray]]


def make_splits(
    cv: Any, estimator: Any, X: Any, y: Any, groups: Any, seed: int
) -> Splits:
    """The training and held-out rows of each fold. None of them without `cv`."""
    if cv is None:
        return []
    subjects = read_labels(groups, X.shape[0], "groups")
    stratify = is_classifier(estimator) and type_of_target(y) in (
        "binary",
        "multiclass",
    )
    if isinstance(cv, Integral) and groups is not None:
        cv = StratifiedGroupKFold(cv) if stratify else GroupKFold(cv)
    splitter = check_cv(cv, y, classifier=stratify)
    if getattr(splitter, "random_state", 0) is None:
        splitter = copy.copy(splitter)
        splitter.random_state = seed
    rows = np.arange(X.shape[0])
    splits = [(rows[a], rows[b]) for a, b in splitter.split(X, y, subjects)]
    if not splits or any(np.isin(test, train).any() for train, test in splits):
        raise ValueError(
            "cv must give at least one fold, and hold out only rows that it does not "
            "train on. (A generator is used up by one fit: pass a list.)"
        )
    if subjects is not None and any(
        np.isin(subjects[test], subjects[train]).any() for train, test in splits
    ):
        warn(
            "cv trains on some of the groups that it holds out, so a feature that merely "
            "identifies the subject gets credit. Use cv=GroupKFold(5), for one."
        )
    return splits


@dataclass(frozen=True)
class Training:
    """An unfitted model, with the data that it is to be fitted and judged on."""

    template: Any
    X: Any
    y: Any
    sample_weight: Any
    groups: Any
    strata: Any
    splits: Splits
    features: Features
    settings: Settings

    def fit(self, rows: np.ndarray | None = None) -> Any:
        X, others = self.X, [self.y, self.sample_weight, self.groups]
        if rows is not None:
            X = take_rows(X, rows)
            others = [None if a is None else _safe_indexing(a, rows) for a in others]
        return fit_clone(self.template, X, *others)

    def study(self, model: Any, quiet: bool) -> Study:
        """Judge `model` out-of-bag. With folds it lends only its classes to theirs."""
        refits = None
        if self.splits:
            fitted = Parallel(self.settings.n_jobs, prefer="threads")(
                delayed(self.fit)(train) for train, _ in self.splits
            )
            refits = list(zip(fitted, [test for _, test in self.splits], strict=True))
        return prepare(
            model,
            self.X,
            self.y,
            self.features,
            self.settings,
            oob=not self.splits,
            refits=refits,
            sample_weight=self.sample_weight,
            strata=self.strata,
            groups=self.groups,
            quiet=quiet,
        )

    def measure(self, full_model: Any, seed: int) -> ImportanceResult:
        """Fit and measure again, without repeating the first round's warnings."""
        study = self.study(full_model if self.splits else self.fit(), quiet=True)
        return measure(study, seed, quiet=True)

    def on_features(self, kept: np.ndarray, full_model: Any) -> "Training":
        features, settings = self.features, self.settings
        keep = np.isin(features.of_column, kept)
        if isinstance(settings.condition_on, Mapping):
            forced = {
                features.names[feature]: [
                    features.names[j] for j in others if j in kept
                ]
                for feature, others in settings.forced_sets(features).items()
                if feature in kept
            }
            settings = replace(settings, condition_on=forced)
        return replace(
            self,
            template=restrict(self.template, full_model, keep),
            X=take_columns(self.X, np.flatnonzero(keep)),
            features=features.subset(kept),
            settings=settings,
        )
