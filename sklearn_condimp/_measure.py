"""From a `Study` to a result: fit the samplers, run the exchanges, test, and check."""

from typing import NamedTuple

import numpy as np

from ._diagnostics.features import MIN_PERMUTED_FRACTION, Measured, check_features
from ._diagnostics.findings import Finding
from ._diagnostics.folds import narrow_folds
from ._diagnostics.rows import rare_classes
from ._inference.verdicts import Inference
from ._learners.estimator import EstimatorLearner
from ._learners.learner import Learner
from ._learners.stagewise import StagewiseLearner
from ._models.refit import seeded
from ._progress import Progress
from ._result import ImportanceResult
from ._samplers.matched import MatchedSampler
from ._samplers.published import PublishedSampler
from ._samplers.sampler import Context, Sampler
from ._study import Study

_BLOCK_CELLS = 2**23  # features x rows x (2 + outputs) summed at once: 64 MB a worker
_MAX_IDLE_FEATURES = 1000  # with more features, those that no tree uses are skipped


class Measurement(NamedTuple):
    result: ImportanceResult
    findings: list[Finding]
    context: Context


def measure(
    study: Study,
    seed: int,
    only: np.ndarray | None = None,
    context: Context | None = None,
) -> Measurement:
    """Features that are not in `only` score 0. `context` spares making the study's."""
    evaluation, settings, names = study.evaluation, study.settings, study.features.names
    context, n_features = context or make_context(study, seed), len(names)
    n_rows, width = evaluation.loss.target.values.shape
    active = np.flatnonzero(context.used | (n_features <= _MAX_IDLE_FEATURES))
    active = active if only is None else only
    active = (active if len(active) else np.arange(1)).astype(np.int32)
    n_blocks = min(len(active), -(-len(active) * n_rows * (2 + width) // _BLOCK_CELLS))
    progress, inference = (
        Progress(n_blocks, settings.verbose),
        Inference(evaluation, context),
    )

    parts, measured = [], [Measured()] * n_features
    for block in np.array_split(active, n_blocks):
        sampler = _fit_sampler(context, block, settings.conditioning)
        outcome = evaluation.run(sampler, seed, progress.advance)
        conditionings = sampler.describe(outcome.counts)
        n_units, verdicts = inference.run(outcome, block, conditionings)
        for slot, feature in enumerate(block):
            measured[feature] = Measured.of(
                conditionings[slot], verdicts[slot], *outcome.sums.n_moved[slot]
            )
        parts.append(outcome.totals)
        del sampler, outcome, conditionings  # before the next block's are made
    importances = np.zeros((n_features, parts[0].shape[1]))
    importances[active] = np.concatenate(parts)

    findings = list(study.findings)
    if settings.scoring is None:
        findings += rare_classes(evaluation.loss.target, evaluation.weights)
    findings += check_features(measured, names, context, settings.conditioning)
    moved = np.array([m.permuted_fraction for m in measured])
    findings += narrow_folds(
        study.splits,
        evaluation.folds,
        study.table,
        context.feature_of,
        names,
        moved >= MIN_PERMUTED_FRACTION,
    )
    is_reliable = np.ones(n_features, dtype=bool)
    for finding in findings:
        is_reliable[finding.unreliable] = False
    has_test = 1.0 if n_units > 1 else np.nan
    result = ImportanceResult(
        feature_names=np.array(names, dtype=object),
        importances_mean=importances.mean(axis=1),
        importances=importances,
        standard_errors=has_test * np.array([m.verdict.error for m in measured]),
        pvalues=has_test * np.array([m.verdict.pvalue for m in measured]),
        conditioned_on={
            name: [names[j] for j in m.conditioning.conditioned_on]
            for name, m in zip(names, measured, strict=True)
        },
        redundancy=np.array([m.conditioning.redundancy for m in measured]),
        permuted_fraction=moved,
        is_reliable=is_reliable,
        feature_groups=study.features.groups,
        degrees_of_freedom=max(n_units - 1, 0),
        scoring=evaluation.loss.name,
        conditioning=settings.conditioning,
        aggregate="tree" if evaluation.per_tree else "forest",
    )
    return Measurement(result, findings, context)


def make_context(study: Study, seed: int) -> Context:
    settings, loss = study.settings, study.evaluation.loss
    visible, used = np.zeros((2, len(study.features)), dtype=bool)
    for fold in study.evaluation.folds:
        visible[fold.model.visible] = True
        used |= fold.model.used_features(loss.target, loss.response)
    learner: Learner = StagewiseLearner()
    if settings.conditioning_estimator is not None:
        learner = EstimatorLearner(seeded(settings.conditioning_estimator, seed), seed)
    return Context(
        table=study.table,
        feature_of=study.features.of_column[study.source],
        can_shift=study.can_shift,
        visible=visible,
        used=used,
        threshold=settings.association_threshold,
        forced=settings.forced_sets(study.features),
        learner=learner,
        strata=study.strata,
        subjects=study.subjects,
        pool_share=study.pool_share,
        seed=seed,
        y=loss.target.values[:, int(loss.target.n_classes == 2) :],
    )


def _fit_sampler(context: Context, features: np.ndarray, rule: str) -> Sampler:
    if rule == "none":
        return Sampler(context, features)
    if rule == "matched":
        return MatchedSampler.fit(context, features)
    return PublishedSampler(context, features, rule)
