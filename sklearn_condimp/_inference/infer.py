"""Each feature's standard error and p-value, and whether to doubt them."""

from dataclasses import replace

import numpy as np

from .._conditioning.sampler import Conditioning, Context, Sampler
from .._core.records import Sums
from .._evaluation.evaluate import Evaluation
from .._evaluation.per_tree import Changes
from .._holdout.study import Study
from .._inputs.options import Request
from .._losses import Loss
from .._runtime.parallel import in_threads, one_blas_thread, workers_for
from .errors import StandardErrors, refit_inflation
from .estimates import Caveat, Estimate, Estimates
from .independence import NOTABLE, Evidence
from .segments import SegmentEffects
from .tester import Answer, Question, Tester
from .units import Units

_STRIKING = 0.001  # the p-value of an importance that misleads if the test is silent


@one_blas_thread()
def infer(
    study: Study,
    tester: Tester,
    evaluation: Evaluation,
    sampler: Sampler,
    changes: Changes,
    request: Request,
) -> Estimates:
    """For the block of features that `sampler` was fitted for."""
    conditionings, sums = sampler.describe(changes.counts), changes.sums
    weights = study.weights * (study.coverage > 0)
    units = Units(weights / (weights.sum() or 1), sampler.context.subject_partition)
    errors = _standard_errors(evaluation, changes, units)
    has_effects = bool(errors) and request.wants_effects(study.options)

    answers = {}
    if errors and request.needs_tests:
        answers = _test(study, tester, sampler, conditionings, sums, has_effects)
    by_segment = {}
    if has_effects and evaluation.segments:
        wholes = {slot: answer.effects for slot, answer in answers.items()}
        fitter = SegmentEffects.of(tester, evaluation.segments, wholes.values())
        found = in_threads(
            lambda slot: fitter.compare(
                int(sampler.features[slot]), conditionings[slot], wholes[slot]
            ),
            list(wholes),
            workers_for(study.options.n_jobs, len(weights)),
        )
        by_segment = dict(zip(wholes, found, strict=True))

    def estimate(slot: int) -> Estimate:
        feature, conditioning = int(sampler.features[slot]), conditionings[slot]
        found = _summed_up(evaluation, changes, slot, conditioning, request.per_row)
        if not errors:
            return found
        evidence, effects = answers.get(slot, (Evidence(), {}))
        is_open = tester.context.visible[feature] and not conditioning.is_determined
        if is_open and not request.needs_tests:
            evidence = Evidence(errors[0].pvalue(slot))
        # A segment needs both: the feature tells about y, and matters on its rows.
        segments = [one.pvalue(slot) for one in errors[1:]]
        # Only a learner's conditioning is meant to leave a proxy nothing.
        is_striking = (
            conditioning.mean is not None and errors[0].pvalue(slot) < _STRIKING
        )
        spreads = np.array([one.errors[slot] for one in errors])
        spreads *= refit_inflation(study, changes, slot, spreads[0])
        segment_effects, heterogeneity = by_segment.get(slot, ([], np.nan))
        return replace(
            found,
            errors=evaluation.unit * spreads,
            pvalues=np.maximum(evidence.pvalue, [0, *segments]),
            caveat=_caveat(tester, feature, conditioning, evidence, is_striking),
            is_serial=evidence.is_serial,
            effects=effects,
            segment_effects=segment_effects,
            heterogeneity=heterogeneity,
        )

    return Estimates(
        {j: estimate(slot) for slot, j in enumerate(sampler.features.tolist())},
        np.array(
            [one.degrees for one in errors] or [0] * (1 + len(sums.segment_shares))
        ),
        sums.predictions / np.maximum(sums.n_judged, 1)[:, np.newaxis],
        sums.n_judged,
        evaluation.baseline_scores(sums),
        tester.effects.outcome.horizon if has_effects else None,
        tester.time_ordered is True,
    )


def _summed_up(
    evaluation: Evaluation,
    changes: Changes,
    slot: int,
    conditioning: Conditioning,
    per_row: bool,
) -> Estimate:
    """The importance, without an error or a test."""
    sums, by_row = changes.sums, 0.0
    parts = np.vstack([changes.totals[slot], changes.segment_totals[slot]])
    if per_row:
        # Each row's change over its weight, so that they average to the importance.
        weights = evaluation.weights[is_judged := sums.n_judged > 0]
        by_row = (
            evaluation.unit
            * sums.changes[slot, is_judged, 0]
            * (weights.sum() / weights)
        )
    return Estimate(
        evaluation.unit * parts,
        errors=np.zeros(len(parts)),
        pvalues=np.ones(len(parts)),
        conditioning=replace(conditioning, mean=None, index=None),
        n_moved=int(sums.n_moved[slot, 0]),
        n_exchanged=int(sums.n_moved[slot, 1]),
        by_row=by_row,
    )


def _test(
    study: Study,
    tester: Tester,
    sampler: Sampler,
    conditionings: list[Conditioning],
    sums: Sums,
    wants_effects: bool,
) -> dict[int, Answer]:
    """By slot, for the features that reach the model."""
    counts = np.maximum(sums.n_judged, 1)[:, np.newaxis]

    loss, weights = study.loss, study.weights * tester.is_judged
    assert isinstance(loss, Loss)

    def ask(slot: int) -> Question:
        contribution = -sums.changes[slot, :, 2:] / counts
        without = sums.predictions / counts - contribution
        y = loss.working_target(without, contribution, weights / weights.sum())
        return Question(
            [int(sampler.features[slot])],
            conditionings[slot],
            None if y is loss.target.values else y[:, loss.target.outputs],
            contribution[:, loss.target.outputs],
            wants_effects,
        )

    slots = np.flatnonzero(tester.context.visible[sampler.features]).tolist()
    answers = tester.answers(ask, slots, study.options.n_jobs)
    return dict(zip(slots, answers, strict=True))


def _standard_errors(
    evaluation: Evaluation, changes: Changes, units: Units
) -> list[StandardErrors]:
    """For all rows, and then for each segment. Nothing if the loss gives none."""
    loss, segments = evaluation.loss, evaluation.segments
    is_untested = loss.is_resampled and evaluation.batches is None
    if units.count < 2 or not isinstance(loss, Loss) or is_untested:
        return []
    found = [StandardErrors.of(changes, units, units, None)]
    for k, _ in enumerate(segments.labels if segments else []):
        assert segments is not None
        found.append(
            StandardErrors.of(changes, units, units.only(segments.codes == k), k)
        )
    return found


def _caveat(
    tester: Tester,
    feature: int,
    conditioning: Conditioning,
    evidence: Evidence,
    is_striking: bool,
) -> Caveat | None:
    is_inflated = is_striking and evidence.pvalue > NOTABLE
    # Of these the regression sees a summary at most, so what goes with one is in doubt.
    opaque = np.setdiff1d(opaque_features(tester.context), [feature])
    goes_with = (
        evidence.pvalue < NOTABLE and np.isin(opaque, conditioning.conditioned_on).any()
    )
    if len(opaque) and (goes_with or is_inflated or evidence.may_be_proxy):
        return Caveat.LEVELS
    if evidence.may_be_proxy:
        return Caveat.STRUCTURE
    is_serial = evidence.is_serial and not tester.holds_out_runs
    return Caveat.ORDER if is_inflated and is_serial else None


def opaque_features(context: Context) -> np.ndarray:
    """Return the IDs and texts: categories too large for dummies or fixed effects."""
    design, categories = (
        context.design,
        np.flatnonzero(context.table.unordered).tolist(),
    )
    large = [j for j in categories if design[j].factor]
    thin = [j for j in large if not design.factors(np.array([j]))]
    features = np.unique(context.feature_of[thin])
    return features[context.visible[features]]
