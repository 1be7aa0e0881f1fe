"""The method, top to bottom. Each step has a folder, and every entry point ends here.

The estimator takes steps 1 and 2 in its own way, as it fits the models. Clusters and
selection repeat steps 3 to 7, for other sets of features.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._conditioning.dependence import near_copies
from ._conditioning.rules import condition
from ._conditioning.sampler import Context
from ._data.features import is_auto, join
from ._diagnostics.diagnose import check_rows, diagnose
from ._evaluation.evaluate import Evaluation, evaluate
from ._holdout.choose import held_out, out_of_bag
from ._holdout.context import is_same, make_context
from ._holdout.study import Study, regroup
from ._inference.estimates import Estimates
from ._inference.infer import infer, with_joint_tests
from ._inference.tester import Tester
from ._inputs.checks import check_data, check_estimator
from ._inputs.options import Options, Request, draw_seed
from ._results.importance import ImportanceResult
from ._results.report import report
from ._runtime.exceptions import Finding
from ._runtime.parallel import Progress, one_blas_thread

_BLOCK_CELLS = 2**23  # features x rows x sums per row, at once: 64 MB a worker
_MAX_IDLE_FEATURES = 1000  # with more features, those that no tree uses are skipped


class Measurement(NamedTuple):
    result: ImportanceResult
    findings: list[Finding]  # for the entry point to warn of
    context: Context


def study_model(
    estimator: Any,
    X: Any,
    y: Any,
    options: Sequence[Options],
    *,
    oob: bool,
    **rows: Any,
) -> list[Study]:
    """Steps 1 and 2, for each of `options`, which differ in `scoring` alone.

    `rows` are `sample_weight`, `strata` and `groups`.
    """
    # 1. Check the input.
    models = [check_estimator(estimator, one.scoring, oob) for one in options]
    data = check_data(estimator, X, y, options[0], **rows)
    seed = draw_seed(options[0].random_state)

    # 2. Choose the held-out rows.
    choose = out_of_bag if oob else held_out
    pairs = zip(models, options, strict=True)
    studies = [choose(model, data, one, seed) for model, one in pairs]
    return with_auto_groups(check_rows(studies))


def measure(
    studies: Sequence[Study], request: Request, context: Context | None = None
) -> list[Measurement]:
    """Steps 3 to 7, for studies that differ in their loss alone.

    `context` spares making theirs.
    """
    context, options = context or make_context(studies[0]), studies[0].options
    if not all(is_same(context, make_context(other)) for other in studies[1:]):
        return [measure([study], request)[0] for study in studies]
    evaluations = [Evaluation.of(study, request) for study in studies]
    testers = [Tester.of(study, context) for study in studies]
    wanted, blocks = _blocks(context, request, evaluations)
    progress = Progress(len(blocks), options.verbose)
    by_block: list[list[Estimates]] = [[] for _ in studies]
    for block in blocks:
        # 3. Condition: from X alone, which rows may give a row its new value?
        sampler = condition(context, block, options.conditioning, options.n_jobs)
        # 4. Evaluate: by how much does each row's loss change with that value?
        changes = evaluate(evaluations, sampler, context.seed, progress.advance)
        # 5. Infer: the importances' standard errors, the tests and the effects.
        for k, evaluation in enumerate(evaluations):
            by_block[k].append(
                infer(
                    studies[k], testers[k], evaluation, sampler, changes.pop(0), request
                )
            )
        del sampler  # before the next block's is made

    measurements = []
    for k, study in enumerate(studies):
        estimates = Estimates.join(by_block[k], wanted)
        estimates = estimates.without_void_segments(study.loss, evaluations[k].segments)
        if request.is_final:
            estimates = with_joint_tests(testers[k], estimates, options.n_jobs)
        # 6. Diagnose: which numbers would mislead?
        findings = diagnose(study, context, request, estimates)
        # 7. Report.
        result = report(study, request, estimates, findings)
        measurements.append(Measurement(result, findings, context))
    return measurements


def with_auto_groups(studies: list[Study]) -> list[Study]:
    """Join near-copies, if `feature_groups` asks for that."""
    first = studies[0]
    if not is_auto(first.options.feature_groups):
        return studies
    context = make_context(first)
    with one_blas_thread():
        groups = next(near_copies(context, np.flatnonzero(context.visible)), [])
    return [regroup(study, join(first.features, groups)) for study in studies]


def _blocks(
    context: Context, request: Request, evaluations: list[Evaluation]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The features to report, and those to measure in blocks that bound the memory."""
    n_features = len(context.used)
    wanted = np.arange(n_features) if request.features is None else request.features
    active = wanted[context.used[wanted] | (len(wanted) <= _MAX_IDLE_FEATURES)]
    active = (active if len(active) else wanted[:1]).astype(np.int32)
    n_rows, n_outputs = evaluations[0].loss.target.values.shape
    n_sums = 2 + n_outputs + (len(request.segments.labels) if request.segments else 0)
    n_cells = len(active) * n_rows * n_sums * len(evaluations)
    return wanted, np.array_split(active, min(len(active), -(-n_cells // _BLOCK_CELLS)))
