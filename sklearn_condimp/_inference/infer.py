"""Each feature's standard error, p-value and mark, and the tests of groups."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from .._conditioning.dependence import near_copies
from .._conditioning.sampler import Conditioning, Context, Sampler
from .._core.records import Sums
from .._evaluation.evaluate import Evaluation
from .._evaluation.per_tree import Changes
from .._holdout.study import Study
from .._inputs.options import Request
from .._losses import Loss
from .._runtime.parallel import in_threads, one_blas_thread, workers_for
from .errors import StandardErrors, Units, refit_inflation
from .estimates import Caveat, Estimate, Estimates, Joint
from .independence import NOTABLE, Evidence
from .segments import SegmentEffects
from .tester import Hypothesis, Outcome, Tester

_STRIKING = 0.001  # the p-value of an importance that misleads if the test is silent
_SIGNIFICANT = 0.01  # strict, as several groups are tried
# Of a feature: copies explain the first share. Under the last, stand-ins do not even
# double its standard error.
_SHARES = 0.99, 0.9, 0.7
_MAX_FEATURES = 200  # the search takes their square


@one_blas_thread()
def infer(
    study: Study,
    tester: Tester,
    evaluation: Evaluation,
    sampler: Sampler,
    changes: Changes,
    request: Request,
) -> Estimates:
    """Return the errors, tests and effects of the features in `sampler`."""
    conditionings, sums = sampler.describe(changes.counts), changes.sums
    weights = study.weights * (study.coverage > 0)
    units = Units(weights / (weights.sum() or 1), sampler.context.subject_partition)
    errors = _standard_errors(evaluation, changes, units)
    has_effects = bool(errors) and request.wants_effects(study.options)

    outcomes = {}
    if errors and request.needs_tests:
        outcomes = _test(study, tester, sampler, conditionings, sums, has_effects)
    by_segment = {}
    if has_effects and evaluation.segments:
        wholes = {slot: effects for slot, (_, effects) in outcomes.items()}
        fitter = SegmentEffects.of(tester, evaluation.segments, wholes.values())
        found = in_threads(
            lambda slot: fitter.compare(
                int(sampler.features[slot]), conditionings[slot], wholes[slot]
            ),
            list(wholes),
            workers_for(study.options.n_jobs, len(weights)),
        )
        by_segment = dict(zip(wholes, found, strict=True))

    opaque = opaque_features(tester.context).tolist()

    def estimate(slot: int) -> Estimate:
        feature, conditioning = int(sampler.features[slot]), conditionings[slot]
        found = _summed_up(evaluation, changes, slot, conditioning, request.per_row)
        if not errors:
            return found
        evidence, effects = outcomes.get(slot, (Evidence(), {}))
        is_open = tester.context.visible[feature] and not conditioning.is_determined
        if is_open and not request.needs_tests:
            evidence = Evidence(errors[0].pvalue(slot))
        # A segment needs both: the feature tells about y, and matters on its rows.
        segments = [one.pvalue(slot) for one in errors[1:]]
        # Only a learner's conditioning is meant to leave a proxy nothing.
        is_striking = (
            conditioning.mean is not None and errors[0].pvalue(slot) < _STRIKING
        )
        caveat = _caveat(tester, feature, conditioning, evidence, is_striking, opaque)
        if caveat is Caveat.ORDER and tester.holds_out_runs and not request.is_final:
            caveat = None  # only the p-value is in doubt, and no user reads it
        spreads = np.array([one.errors[slot] for one in errors])
        spreads *= refit_inflation(study, changes, slot, spreads[0])
        segment_effects, heterogeneity = by_segment.get(slot, ([], np.nan))
        return replace(
            found,
            errors=evaluation.unit * spreads,
            pvalues=np.maximum(evidence.pvalue, [0, *segments]),
            caveat=caveat,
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
    """Return the importance, without an error or a test."""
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
        conditioning=replace(conditioning, mean=None),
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
) -> dict[int, Outcome]:
    """Test the features that reach the model, and return the outcomes by slot."""
    counts = np.maximum(sums.n_judged, 1)[:, np.newaxis]

    loss, weights = study.loss, study.weights * tester.is_judged
    assert isinstance(loss, Loss)

    def make_hypothesis(slot: int) -> Hypothesis:
        contribution = -sums.changes[slot, :, 2:] / counts
        without = sums.predictions / counts - contribution
        y = loss.working_target(without, contribution, weights / weights.sum())
        return Hypothesis(
            [int(sampler.features[slot])],
            conditionings[slot],
            None if y is loss.target.values else y[:, loss.target.outputs],
            contribution[:, loss.target.outputs],
            wants_effects,
        )

    slots = np.flatnonzero(tester.context.visible[sampler.features]).tolist()
    outcomes = tester.test_each(make_hypothesis, slots, study.options.n_jobs)
    return dict(zip(slots, outcomes, strict=True))


def _standard_errors(
    evaluation: Evaluation, changes: Changes, units: Units
) -> list[StandardErrors]:
    """Return those of all rows and then of each segment, if the loss gives any."""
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
    opaque: list[int],
) -> Caveat | None:
    """Return the reason to mark a feature as unreliable, if there is one."""
    is_inflated = is_striking and evidence.pvalue > NOTABLE
    # The regression sees only a summary of these, so what goes with one is in doubt.
    opaque = [j for j in opaque if j != feature]
    goes_with = evidence.pvalue < NOTABLE and any(
        j in conditioning.conditioned_on or _is_alike_within(tester, conditioning, j)
        for j in opaque
    )
    if len(opaque) and (goes_with or is_inflated or evidence.may_be_proxy):
        return Caveat.LEVELS
    if evidence.may_be_proxy:
        return Caveat.STRUCTURE
    return Caveat.ORDER if is_inflated and evidence.is_serial else None


def _is_alike_within(tester: Tester, conditioning: Conditioning, feature: int) -> bool:
    """Tell whether rows that share a level of `feature` have like residuals."""
    levels = tester.context.design[tester.context.columns_of[feature][0]].factor
    if conditioning.mean is None or levels is None:
        return False
    residuals = conditioning.mean.residuals[:, 0]
    # Each level's sum of the products of its pairs, which has a mean of 0 by chance.
    products = levels.sums(residuals) ** 2 - levels.sums(residuals**2)
    return bool(products.sum() > -ndtri(_STRIKING) * np.linalg.norm(products))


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


@one_blas_thread()
def with_joint_tests(
    tester: Tester, estimates: Estimates, n_jobs: int | None
) -> Estimates:
    """Test the closest groups of features without a clear finding, then wider ones."""
    if not estimates.degrees[0]:
        return estimates
    context, by_feature = tester.context, estimates.by_feature
    silent = {
        j: one.conditioning
        for j, one in by_feature.items()
        if one.pvalues[0] >= _SIGNIFICANT
    }
    redundant = [
        j for j in silent if silent[j].redundancy > _SHARES[-1] and context.used[j]
    ]
    redundant.sort(key=lambda j: -silent[j].redundancy)
    stand_ins = [
        k for j in redundant for k in silent[j].conditioned_on.tolist() if k in silent
    ]
    candidates = np.sort(list(dict.fromkeys(redundant + stand_ins))[:_MAX_FEATURES])
    found: list[Joint] = []
    tried: list[list[int]] = []
    closest: set[int] = set()

    def make_hypothesis(group: list[int]) -> Hypothesis:
        return Hypothesis(group, Conditioning(covers_all=True), level=_SIGNIFICANT)

    for level, groups in enumerate(near_copies(context, candidates, _SHARES)):
        new = [
            group
            for group in groups
            if group not in tried and not any(one.features[0] in group for one in found)
        ]
        tried += new
        closest = closest if level else {j for group in groups for j in group}
        if not new:
            continue
        outcomes = tester.test_each(make_hypothesis, new, n_jobs)
        for group, (evidence, _) in zip(new, outcomes, strict=True):
            if evidence.pvalue < _SIGNIFICANT and not evidence.may_be_proxy:
                found.append(
                    Joint(group, are_copies=2 * len(closest & {*group}) > len(group))
                )
    # That a member tells nothing by itself is then explained, and needs no mark.
    explained = {
        j: replace(member, caveat=None)
        for one in found
        for j in one.features
        if (member := by_feature[j]).pvalues[0] >= NOTABLE
        and member.caveat is Caveat.STRUCTURE
    }
    return replace(estimates, by_feature=by_feature | explained, together=found)
