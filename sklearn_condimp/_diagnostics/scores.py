"""Say why a result holds NaN."""

from collections.abc import Hashable

import numpy as np

from .._data.features import list_names
from .._inference.estimates import Estimates
from .._losses import AnyLoss, ScorerLoss
from .._runtime.findings import Finding


def untested(loss: AnyLoss, estimates: Estimates, units: str) -> list[Finding]:
    """`units` is the word for what the standard errors count: rows or groups."""
    if loss.target.is_opaque:
        cause = "as the model is no classifier, regressor or survival model."
    elif isinstance(loss, ScorerLoss):
        cause = (
            "as it depends on more than y and the predictions: on X, the model or the "
            "order of the rows. For a test, pass loss=, or a scorer of predictions "
            "alone."
        )
    elif loss.is_resampled and _lacks_errors(estimates, 0):
        cause = f"as it fails when some rows are left out. Use more {units}."
        return [Finding(f"The scorer {loss.name} gives no standard errors, {cause}")]
    else:
        return []
    return [Finding(f"The scorer {loss.name} gives no errors or p-values, {cause}")]


def _lacks_errors(estimates: Estimates, k: int) -> bool:
    errors = [estimate.errors[k] for estimate in estimates.by_feature.values()]
    return not estimates.degrees[k] or bool(np.isnan(errors).any())


def undefined_segments(
    loss: AnyLoss, labels: list[Hashable], estimates: Estimates, units: str
) -> list[Finding]:
    undefined, few = [], []
    for k, label in enumerate(labels, 1):
        if any(np.isnan(one.parts[k]).any() for one in estimates.by_feature.values()):
            undefined.append(label)
        elif _lacks_errors(estimates, k) and not isinstance(loss, ScorerLoss):
            few.append(label)
    causes = [
        (
            undefined,
            "have NaN for importances: none of their rows was judged, or the scoring "
            "is undefined on them, as one that compares classes is within a class. "
            "Merge them, or use a loss per row, such as 'neg_brier_score'.",
        ),
        (few, f"have too few {units} for a p-value. Merge them with others."),
    ]
    return [
        Finding(f"For {loss.name}, the segments {list_names(labels)} {cause}")
        for labels, cause in causes
        if labels
    ]
