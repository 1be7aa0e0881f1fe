"""Say why a result holds NaN."""

from collections.abc import Hashable, Mapping

import numpy as np

from .._data.features import list_names
from .._losses import AnyLoss, ScorerLoss
from .._results.importance import ImportanceResult
from .findings import Finding


def untested(loss: AnyLoss, result: ImportanceResult) -> list[Finding]:
    if loss.target.is_opaque:
        cause = "as the model is no classifier, regressor or survival model."
    elif isinstance(loss, ScorerLoss):
        cause = (
            "as it depends on more than y and the predictions: on X, the model or the "
            "order of the rows. For a test, pass loss=, or a scorer of predictions "
            "alone."
        )
    elif loss.is_resampled and np.isnan(result.standard_errors).any():
        cause = "as it fails when some rows are left out. Use more rows or groups."
        return [Finding(f"The scorer {loss.name} gives no standard errors, {cause}")]
    else:
        return []
    return [Finding(f"The scorer {loss.name} gives no errors or p-values, {cause}")]


def undefined_segments(
    loss: AnyLoss, segments: Mapping[Hashable, ImportanceResult]
) -> list[Finding]:
    void, few = [], []
    for label, result in segments.items():
        if np.isnan(result.importances_mean).any():
            void.append(label)
        elif np.isnan(result.pvalues).any() and not isinstance(loss, ScorerLoss):
            few.append(label)
    causes = [
        (
            void,
            "have NaN for importances: none of their rows was judged, or the scoring "
            "is undefined on them, as one that compares classes is within a class. "
            "Merge them, or use a loss per row, such as 'neg_brier_score'.",
        ),
        (few, "have too few rows or groups for a p-value. Merge them with others."),
    ]
    return [
        Finding(f"For {loss.name}, the segments {list_names(labels)} {cause}")
        for labels, cause in causes
        if labels
    ]
