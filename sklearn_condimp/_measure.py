"""From a `Study` to a result: fit the samplers, run the exchanges, test, and check."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ._conditioning.learners.estimator import EstimatorLearner
from ._conditioning.learners.learner import Learner, Prediction
from ._conditioning.learners.stagewise import StagewiseLearner
from ._conditioning.matched import MatchedSampler
from ._conditioning.published import PublishedSampler
from ._conditioning.sampler import Context, Sampler
from ._diagnostics.findings import Finding
from ._evaluation.evaluate import evaluate
from ._holdout.study import Study
from ._inputs.options import Settings
from ._models.refit import seeded
from ._results.importance import ImportanceResult
from ._runtime.progress import Progress
from ._tally import Request, Tally

_BLOCK_CELLS = 2**23  # features x rows x sums per row, at once: 64 MB a worker
_MAX_IDLE_FEATURES = 1000  # with more features, those that no tree uses are skipped


class Measurement(NamedTuple):
    result: ImportanceResult
    findings: list[Finding]
    context: Context
    means: dict[int, Prediction]  # the learner's, if the request asks to keep them


def measure(
    study: Study,
    seed: int,
    request: Request | None = None,
    context: Context | None = None,
) -> Measurement:
    """`context` spares making the study's."""
    tally = Tally(study, context or make_context(study, seed), request or Request())
    _run([tally], seed)
    return Measurement(*tally.finish(), tally.context, tally.means)


def measure_each(
    studies: Sequence[Study], seed: int, request: Request
) -> list[Measurement]:
    """Studies that differ in their loss alone. They share what they can."""
    groups: list[list[Tally]] = []
    tallies = []
    for study in studies:
        context = make_context(study, seed)
        group = next((g for g in groups if _is_same(g[0].context, context)), [])
        tallies.append(Tally(study, group[0].context if group else context, request))
        if not group:
            groups.append(group)
        group.append(tallies[-1])
    for group in groups:
        _run(group, seed)
    return [
        Measurement(*tally.finish(), tally.context, tally.means) for tally in tallies
    ]


def _run(tallies: list[Tally], seed: int) -> None:
    first = tallies[0]
    context, settings, wanted = first.context, first.study.settings, first.wanted
    n_rows, width = first.evaluation.loss.target.values.shape
    active = wanted[context.used[wanted] | (len(context.used) <= _MAX_IDLE_FEATURES)]
    active = (active if len(active) else wanted[:1]).astype(np.int32)
    n_cells = len(active) * n_rows * (2 + width + len(first.labels)) * len(tallies)
    n_blocks = min(len(active), -(-n_cells // _BLOCK_CELLS))
    progress = Progress(n_blocks, settings.verbose)
    evaluations = [tally.evaluation for tally in tallies]
    for block in np.array_split(active, n_blocks):
        sampler = _fit_sampler(context, block, settings)
        outcomes = evaluate(evaluations, sampler, seed, progress.advance)
        for tally in tallies:
            tally.add(sampler, outcomes.pop(0))
        del sampler  # before the next block's is made


def _is_same(first: Context, second: Context) -> bool:
    """A loss decides how the model is read, and with that what a sampler is given."""
    pairs = [
        (getattr(a, name), getattr(b, name))
        for a, b, names in [
            (first, second, ("feature_of", "can_shift", "visible", "used")),
            (first.table, second.table, ("unordered", "is_float")),
        ]
        for name in names
    ]
    a, b = first.table.values, second.table.values
    if sparse.issparse(a) and sparse.issparse(b):
        pairs += [(a.data, b.data), (a.indices, b.indices), (a.indptr, b.indptr)]
    elif sparse.issparse(a) or sparse.issparse(b):
        return False
    else:
        pairs.append((a, b))
    return np.array_equal(first.subjects, second.subjects) and all(  # type: ignore[arg-type]
        np.array_equal(*pair, equal_nan=True) for pair in pairs
    )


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
        has_groups=study.has_groups,
        pool_share=study.pool_share,
        seed=seed,
    )


def _fit_sampler(context: Context, features: np.ndarray, settings: Settings) -> Sampler:
    if (rule := settings.conditioning) == "none":
        return Sampler(context, features)
    if rule == "matched":
        return MatchedSampler.fit(context, features, settings.n_jobs)
    return PublishedSampler(context, features, rule)
