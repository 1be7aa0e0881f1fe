"""Warn, or refuse, where a number would mislead."""

import numpy as np

from .._conditioning.basis import Basis
from .._conditioning.ridge import ridge
from .._conditioning.rule import Rule
from .._data.features import list_names
from .._data.target import Target
from .._exceptions import warn
from .._result import ImportanceResult

MIN_PERMUTED_FRACTION = 0.5
_MAX_REDUNDANCY = 0.999
_MAX_CORRELATION = 0.995  # a near-copy is worth a warning sooner: it is easily removed
_RARE_CLASS = 0.2  # of an equal share: 10% for two classes
_SELDOM_OUT_OF_BAG = 0.1  # of the rate of the class that is out-of-bag most often
_MAX_LOST_WEIGHT = 0.05
_MAX_COPIES = 0.2  # of the rows
_MAX_MISMATCH = 0.4
_REMEDY = "Use held-out rows: cv= on the estimator, or oob=False."


def _by_class(target: Target, values: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """For each output: its labels, their rows' sum of `values`, and their row count."""
    totals = (values @ target.values).reshape(-1, target.n_classes)
    counts = target.values.sum(axis=0).reshape(totals.shape)
    return [
        (labels[count[: len(labels)] > 0], total[count > 0], count[count > 0])
        for labels, total, count in zip(target.classes, totals, counts, strict=False)
    ]


def check_coverage(
    coverage: np.ndarray, n_trees: int, target: Target, weights: np.ndarray
) -> None:
    """For unevenly drawn bags: are the rows that matter ever out-of-bag?"""
    seldom, never = [], []
    for labels, total, count in _by_class(target, coverage):
        rates = total / count
        seldom += labels[rates < _SELDOM_OUT_OF_BAG * rates.max()].tolist()
        never += labels[total == 0].tolist()
    cause = (
        "as class_weight and sample_weight drive the bootstrap from scikit-learn 1.9. "
        f"Fit with class_weight='balanced_subsample'. Or: {_REMEDY}"
    )
    if never:
        raise ValueError(f"The class {list_names(never)} is never out-of-bag, {cause}")
    if seldom:
        warn(
            f"The class {list_names(seldom)} is hardly ever out-of-bag, so the "
            f"importances say little about it, {cause}"
        )
    by_chance = (1 - coverage.mean() / n_trees) ** n_trees
    lost = weights * (coverage == 0) / weights.sum()
    allowed = by_chance + _MAX_LOST_WEIGHT
    if lost.sum() <= allowed or (seldom and np.ptp(weights) == 0):
        return
    if lost.sum() - lost.max() > allowed:
        raise ValueError(
            f"Rows with {lost.sum():.0%} of the weight are never out-of-bag, as a "
            "heavy sample_weight or class_weight draws a row into every bag. More "
            f"trees help if the weights are mild. Or: {_REMEDY}"
        )
    # Nothing can be learned about a population from one row, however heavy.
    warn(
        f"One row has {lost.max():.0%} of the weight and is never out-of-bag, so the "
        f"importances describe the other rows alone. Cap sample_weight. Or: {_REMEDY}"
    )


def warn_rare_classes(target: Target, weights: np.ndarray) -> None:
    rare = []
    for labels, total, _ in _by_class(target, weights):
        rare += labels[total < _RARE_CLASS * total.mean()].tolist()
    if rare:
        warn(
            f"The class {list_names(rare)} is rare, so the default loss, the "
            "misclassification rate, hardly sees it. Pass scoring='balanced_accuracy' "
            "or 'roc_auc', or 'accuracy' to keep this loss."
        )


def warn_about_copies(labels: np.ndarray, is_unseen: bool) -> None:
    share = 1 - (labels.max() + 1) / len(labels)
    if share > _MAX_COPIES and not is_unseen:
        warn(
            f"{share:.0%} of the rows of X are copies of others, so the model has seen "
            "rows that it is judged on, and useless features get credit. Drop the "
            "copies, or hold them out together: pass groups with cv=GroupKFold(5)."
        )


def warn_about_supervised_steps(names: set[str]) -> None:
    if names:
        warn(
            f"The step {list_names(sorted(names))} learned from y. If it was fitted on "
            "these rows, the out-of-bag ones are not unseen, and useless features get "
            f"credit. {_REMEDY}"
        )


def _has_near_copy(result: ImportanceResult, feature: int, basis: Basis) -> bool:
    names, columns = basis.features.names, basis.features.columns
    given = np.flatnonzero(np.isin(names, result.conditioned_on[names[feature]]))
    own = basis.on_sample(basis.lines(columns[feature]))
    stand_ins = (basis.on_sample(basis.lines(columns[k])) for k in given)
    return any(
        ridge(lines, own)[1].min() < 1 - _MAX_CORRELATION**2
        for lines in stand_ins
        if len(lines)
    )


def warn_about_result(
    result: ImportanceResult, exchanged: np.ndarray, mismatch: np.ndarray, rule: Rule
) -> None:
    """Only the features in the mask `exchanged` can have been underrated."""
    names = result.feature_names
    stuck = exchanged & (result.permuted_fraction < MIN_PERMUTED_FRACTION)
    if stuck.any():
        remedy = "Use coarser strata, or more rows per fold."
        if result.conditioning in ("party", "permimp"):
            remedy = (
                "Use conditioning='matched', shallower trees (min_samples_leaf), a "
                "higher association_threshold or coarser strata."
            )
        warn(
            f"The grid is too fine for {list_names(names[stuck])}: most rows are alone "
            f"in their cell and keep their value, so the importance is too low. "
            f"{remedy}"
        )
    determined = exchanged & (result.redundancy > _MAX_CORRELATION**2)
    for feature in np.flatnonzero(determined & (result.redundancy <= _MAX_REDUNDANCY)):
        determined[feature] = _has_near_copy(result, int(feature), rule.basis)
    if determined.any():
        warn(
            f"The features {list_names(names[determined])} are all but determined by "
            "others (copies, totals, one-hot columns or an ID) or by the strata, so "
            "each scores about 0 however much they matter together. Join them with "
            "feature_groups, or drop the redundant ones."
        )
    if (distant := exchanged & ~stuck & ~determined & (mismatch > _MAX_MISMATCH)).any():
        warn(
            f"Too few rows are alike to condition {list_names(names[distant])} well, "
            "so the importance is too high and the p-value may be too low. Use smaller "
            "feature_groups, coarser strata, or more held-out groups."
        )
