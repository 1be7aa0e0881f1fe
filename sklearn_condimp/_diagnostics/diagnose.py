"""The list of checks: of the rows before anything is measured, and of the estimates."""

from dataclasses import replace

import numpy as np

from .._conditioning.sampler import Context
from .._holdout.study import Study
from .._inference.estimates import Estimates
from .._inputs.options import Request
from .._models.pipeline import supervised_steps
from .._runtime.exceptions import Finding
from .features import (
    MIN_PERMUTED_FRACTION,
    caveats,
    fixed_by_strata,
    hidden_copies,
    poor_donors,
    undefined_segments,
    untested,
)
from .fit import extreme_units, worse_than_constant
from .leakage import interpolated_rows, training_rows
from .rows import (
    check_coverage,
    lost_classes,
    narrow_folds,
    rare_classes,
    shared_subjects,
    supervision,
)


def check_rows(studies: list[Study]) -> list[Study]:
    """Give studies of the same rows their findings. It may refuse out-of-bag rows."""
    first = studies[0]
    shared = lost_classes(first.target, first.data.weights > 0)
    shared += shared_subjects(first.splits, first.data.groups)
    shared += interpolated_rows(first.table)
    shared += training_rows(first)
    return [replace(one, findings=shared + check_out_of_bag(one)) for one in studies]


def check_out_of_bag(study: Study) -> list[Finding]:
    """Run the checks that held-out rows would pass."""
    if not study.is_out_of_bag:
        return []
    (fold,) = study.folds
    findings = supervision(supervised_steps(fold.model.inputs.steps), study.remedy)
    return findings + (check_coverage(study) if study.is_uneven else [])


def diagnose(
    study: Study, context: Context, request: Request, estimates: Estimates
) -> list[Finding]:
    """Run the checks that need the estimates, and add those of the rows."""
    options = study.options
    is_ignored, was_moved = ~context.used, np.zeros(len(context.used), dtype=bool)
    for j, estimate in estimates.by_feature.items():
        is_ignored[j] = not estimate.parts[0].any()
        was_moved[j] = estimate.permuted_fraction >= MIN_PERMUTED_FRACTION
    findings = study.findings + worse_than_constant(study, estimates)
    findings += extreme_units(study, is_ignored)
    if options.scoring is None and options.loss is None:
        findings += rare_classes(study.loss.target, study.weights)
    findings += poor_donors(study, estimates, context)
    findings += caveats(study, estimates, context)
    findings += narrow_folds(study, context, was_moved)
    if request.is_final:
        findings += fixed_by_strata(study, estimates, context)
    if not request.will_select:  # else one of the copies is kept anyway
        findings += hidden_copies(study, estimates)
    if request.needs_errors:
        findings += untested(study, estimates)
    if request.segments:
        findings += undefined_segments(study, request.segments.labels, estimates)
    return findings
