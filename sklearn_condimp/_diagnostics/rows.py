"""Checks of the rows and the folds that a model is judged on."""

import numpy as np

from .._conditioning.sampler import Context
from .._data.features import list_names
from .._data.target import Target
from .._holdout.splits import Splits, is_forward
from .._holdout.study import Study, is_narrow
from .._models.bags import OutOfBagError
from .._runtime.exceptions import Finding

_SELDOM_OUT_OF_BAG = 0.1  # of the rate of the class that is out-of-bag most often
_MIN_JUDGED = 2 / 3  # of a class's rows, or of all: fewer are no fair sample of them
_MAX_LOST_WEIGHT = 0.05  # about the noise in an importance


def check_coverage(study: Study) -> list[Finding]:
    """Check that uneven bags or copies leave the rows that matter out-of-bag."""
    coverage, weights, target = study.coverage, study.weights, study.loss.target
    (fold,), remedy = study.folds, study.remedy
    seldom, unjudged, findings = [], [], []
    for (labels, total, count), (_, judged, _) in zip(
        target.by_class(coverage), target.by_class(coverage > 0), strict=True
    ):
        rates = total / count
        is_seldom = rates < _SELDOM_OUT_OF_BAG * rates.max()
        seldom += labels[is_seldom].tolist()
        unjudged += labels[is_seldom & (judged < _MIN_JUDGED * count)].tolist()
    cause = f"as nearly every bag has a copy of each row. Drop the copies, or {remedy}."
    if fold.rows.uneven:
        cause = (
            "as class_weight and sample_weight drive the bootstrap from scikit-learn "
            f"1.9. Fit with class_weight='balanced_subsample', or {remedy}."
        )
    if unjudged:
        raise OutOfBagError(
            f"Much of the class {list_names(unjudged)} is never out-of-bag, {cause}"
        )
    # Few trees make a single tree's loss no worse, but they do a mean prediction.
    if seldom and not study.per_tree:
        message = (
            f"The class {list_names(seldom)} is hardly ever out-of-bag, so far fewer "
            f"trees predict its rows than the others, {cause}"
        )
        findings.append(Finding(message, ..., "a class is seldom out-of-bag"))
    lost = weights * (coverage == 0) / weights.sum()
    if not fold.rows.uneven:
        # With a handful of trees, rows without a copy go unjudged too.
        is_judged_if_single = 1 - (1 - np.exp(-1)) ** len(fold.model.trees)
        judged = (1 - lost.sum()) / is_judged_if_single
        message = (
            f"{lost.sum():.0%} of the rows are never out-of-bag, as every bag has a "
            f"copy of them. Grow more trees, drop the copies, or {remedy}."
        )
        if judged < _SELDOM_OUT_OF_BAG:
            raise OutOfBagError(message)
        if judged < _MIN_JUDGED:
            findings.append(Finding(message, ..., "many rows are never out-of-bag"))
        return findings
    n_trees = len(fold.model.trees)
    by_chance = (1 - coverage.mean() / n_trees) ** n_trees
    allowed = by_chance + _MAX_LOST_WEIGHT
    if lost.sum() <= allowed or (seldom and np.ptp(weights) == 0):
        return findings
    if lost.sum() - lost.max() > allowed:
        raise OutOfBagError(
            f"Rows with {lost.sum():.0%} of the weight are never out-of-bag, as a "
            "heavy sample_weight or class_weight draws a row into every bag. More "
            f"trees help if the weights are mild. Otherwise, {remedy}."
        )
    # Nothing can be learned about a population from one row, however heavy.
    message = (
        f"One row has {lost.max():.0%} of the weight and is never out-of-bag, so the "
        f"importances describe the other rows alone. Cap sample_weight, or {remedy}."
    )
    return [*findings, Finding(message)]


def rare_classes(target: Target, weights: np.ndarray) -> list[Finding]:
    """Warn of a rare class among several outputs, which the default loss misses."""
    rare = target.rare_classes(weights) if len(target.classes) > 1 else []
    message = (
        f"The class {list_names(rare)} is rare, so the default loss for several "
        "outputs, the misclassification rate, hardly sees it. Pass a scoring such as "
        "'f1_macro', or 'accuracy' to keep this loss."
    )
    return [Finding(message)] if rare else []


def lost_classes(target: Target, has_weight: np.ndarray) -> list[Finding]:
    """Warn of a class that has no row with weight."""
    lost = []
    for labels, total, _ in target.by_class(has_weight):
        lost += labels[total == 0].tolist()
    message = (
        f"No row of the class {list_names(lost)} has weight, so none is a donor, "
        "and what tells that class from the others gets no credit. To judge the other "
        "rows alone but keep these as donors, give them a tiny weight."
    )
    return [Finding(message, ..., "a class has no weight")] if lost else []


def supervision(steps: set[str], remedy: str) -> list[Finding]:
    """Warn of steps that learned from y, and so have seen the out-of-bag rows."""
    message = (
        f"The step {list_names(sorted(steps))} learned from y. If it was fitted on "
        "these rows, the out-of-bag ones are not unseen, and useless features get "
        f"credit. Instead, {remedy}."
    )
    return [Finding(message, ..., "a step learned from y")] if steps else []


def shared_subjects(splits: Splits, subjects: np.ndarray | None) -> list[Finding]:
    """Warn if a fold trains on a group that it also holds out."""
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
    study: Study, context: Context, was_moved: np.ndarray
) -> list[Finding]:
    """Warn of features that differ mostly between folds, which no exchange crosses."""
    if not study.splits or study.folds[0].rows.borrows:
        return []
    features = np.unique(context.feature_of[is_narrow(study.folds, context.table)])
    # The others are unused, or have a warning of their own.
    if not (features := features[was_moved[features]].tolist()):
        return []
    remedy = "Pass cv=5, which shuffles sorted rows."
    if is_forward(study.splits):
        remedy = (
            "It says what they add within one fold's period. Use fewer, longer folds."
        )
    elif context.has_groups:
        remedy = "Put more groups in a fold."
    message = (
        f"The features {study.features.quote(features)} vary little within the folds "
        f"of cv, where values are exchanged, so their importance is too low. {remedy}"
    )
    return [Finding(message, features, "it varies little within the folds")]
