"""Checks of the rows that a model is judged on."""

import numpy as np

from .._data.features import list_names
from .._data.target import Target
from .findings import Finding

_RARE_CLASS = 0.2  # of an equal share: 10% for two classes
_SELDOM_OUT_OF_BAG = 0.1  # of the rate of the class that is out-of-bag most often
_MAX_LOST_WEIGHT = 0.05  # about the noise in an importance
_MAX_COPIES = 0.2  # of the rows; fewer give noise too little credit to be significant


def _by_class(target: Target, values: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """For each output: its labels, their rows' sum of `values`, and their row count."""
    totals = (values @ target.values).reshape(-1, target.n_classes)
    counts = target.values.sum(axis=0).reshape(totals.shape)
    return [
        (labels[count[: len(labels)] > 0], total[count > 0], count[count > 0])
        for labels, total, count in zip(target.classes, totals, counts, strict=False)
    ]


def check_coverage(
    coverage: np.ndarray, n_trees: int, target: Target, weights: np.ndarray, remedy: str
) -> list[Finding]:
    """For unevenly drawn bags: are the rows that matter ever out-of-bag?"""
    seldom, never, findings = [], [], []
    for labels, total, count in _by_class(target, coverage):
        rates = total / count
        seldom += labels[rates < _SELDOM_OUT_OF_BAG * rates.max()].tolist()
        never += labels[total == 0].tolist()
    cause = (
        "as class_weight and sample_weight drive the bootstrap from scikit-learn 1.9. "
        f"Fit with class_weight='balanced_subsample', or {remedy}."
    )
    if never:
        raise ValueError(f"The class {list_names(never)} is never out-of-bag, {cause}")
    if seldom:
        message = (
            f"The class {list_names(seldom)} is hardly ever out-of-bag, so the "
            f"importances say little about it, {cause}"
        )
        findings.append(Finding(message, ...))
    by_chance = (1 - coverage.mean() / n_trees) ** n_trees
    lost = weights * (coverage == 0) / weights.sum()
    allowed = by_chance + _MAX_LOST_WEIGHT
    if lost.sum() <= allowed or (seldom and np.ptp(weights) == 0):
        return findings
    if lost.sum() - lost.max() > allowed:
        raise ValueError(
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
    rare = []
    for labels, total, _ in _by_class(target, weights):
        rare += labels[total < _RARE_CLASS * total.mean()].tolist()
    message = (
        f"The class {list_names(rare)} is rare, so the default loss, the "
        "misclassification rate, hardly sees it. Pass scoring='balanced_accuracy' "
        "or 'roc_auc', or 'accuracy' to keep this loss."
    )
    return [Finding(message)] if rare else []


def lost_classes(target: Target, has_weight: np.ndarray) -> list[Finding]:
    lost = []
    for labels, total, _ in _by_class(target, has_weight):
        lost += labels[total == 0].tolist()
    message = (
        f"No row of the class {list_names(lost)} has weight, so none is a donor, "
        "and what tells that class from the others gets no credit. To judge the other "
        "rows alone but keep these as donors, give them a tiny weight."
    )
    return [Finding(message, ...)] if lost else []


def copies(labels: np.ndarray | None) -> list[Finding]:
    share = 0 if labels is None else 1 - (labels.max() + 1) / len(labels)
    message = (
        f"{share:.0%} of the rows of X are copies of others, so the model has seen "
        "rows that it is judged on, and useless features get credit. Drop the "
        "copies, or hold them out together: pass groups with cv=GroupKFold(5)."
    )
    return [Finding(message, ...)] if share > _MAX_COPIES else []


def training_rows(has_bags: bool) -> list[Finding]:
    remedy = ", or drop oob=False to judge each tree out-of-bag" if has_bags else ""
    message = (
        "X holds the rows that the model was fitted on, so the importances show what "
        f"it has memorized, and useless features get credit. Pass other rows{remedy}."
    )
    return [Finding(message, ...)]


def supervision(steps: set[str], remedy: str) -> list[Finding]:
    message = (
        f"The step {list_names(sorted(steps))} learned from y. If it was fitted on "
        "these rows, the out-of-bag ones are not unseen, and useless features get "
        f"credit. Instead, {remedy}."
    )
    return [Finding(message, ...)] if steps else []
