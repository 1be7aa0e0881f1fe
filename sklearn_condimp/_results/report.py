"""From estimates and findings to an `ImportanceResult`."""

from dataclasses import replace

import numpy as np

from .._holdout.study import Study
from .._inference.estimates import Estimates
from .._inputs.request import Request
from .._runtime.findings import Finding
from .importance import ImportanceResult


def report(
    study: Study, request: Request, estimates: Estimates, findings: list[Finding]
) -> ImportanceResult:
    is_reliable = np.ones(len(study.features), dtype=bool)
    for finding in findings:
        is_reliable[finding.unreliable] = False
    whole, *others = (
        _result(study, estimates, k, is_reliable) for k in range(len(estimates.degrees))
    )
    if request.segments:
        whole = replace(
            whole, segments=dict(zip(request.segments.labels, others, strict=True))
        )
    if request.per_row:
        by_row = np.full((len(estimates.by_feature), len(study.data.weights)), np.nan)
        judged = study.data.rows[estimates.n_judged > 0]
        for row, estimate in zip(by_row, estimates.by_feature.values(), strict=True):
            row[judged] = estimate.by_row
        whole = replace(whole, row_importances=by_row)
    return whole


def _result(
    study: Study, estimates: Estimates, k: int, is_reliable: np.ndarray
) -> ImportanceResult:
    """Of all rows if `k` is 0, and else of a segment."""
    names, wanted = study.features.names, list(estimates.by_feature)
    found = estimates.by_feature.values()
    parts = np.array([one.parts[k] for one in found])
    has_test = 1.0 if estimates.degrees[k] else np.nan
    return ImportanceResult(
        feature_names=np.array(names, dtype=object)[wanted],
        importances_mean=parts.mean(axis=1),
        importances=parts,
        standard_errors=has_test * np.array([one.errors[k] for one in found]),
        pvalues=has_test * np.array([one.pvalues[k] for one in found]),
        conditioned_on={
            names[feature]: [names[j] for j in one.conditioning.conditioned_on]
            for feature, one in estimates.by_feature.items()
        },
        redundancy=np.array([one.conditioning.redundancy for one in found]),
        permuted_fraction=np.array([one.permuted_fraction for one in found]),
        is_reliable=is_reliable[wanted],
        feature_groups=study.features.groups,
        degrees_of_freedom=int(estimates.degrees[k]),
        scoring=study.loss.name,
        conditioning=study.options.conditioning,
        aggregate="tree" if study.per_tree else "forest",
    )
