"""Each feature's standard error and p-value, and whether to doubt them."""

from dataclasses import replace

import numpy as np

from .._conditioning.learners.learner import DETERMINED
from .._conditioning.sampler import Conditioning, Context, Sampler
from .._evaluation.evaluate import Evaluation
from .._evaluation.per_tree import Changes
from .._losses import Loss
from .._runtime.parallel import deal, in_threads, one_blas_thread, workers_for
from .errors import StandardErrors
from .estimates import Caveat, Estimate, Estimates
from .gather import Samples
from .independence import NOTABLE, Evidence, independence_test
from .units import Units, neutral_weights

_STRIKING = 0.001  # the p-value of an importance that misleads if the test is silent
_FEW_ROWS_PER_LEVEL = 5  # a larger level's mean is known well enough to condition on


@one_blas_thread()
def infer(
    evaluation: Evaluation, sampler: Sampler, changes: Changes, per_row: bool
) -> Estimates:
    """For the block of features that `sampler` was fitted for."""
    context, sums, loss = sampler.context, changes.sums, evaluation.loss
    features, conditionings = (
        sampler.features.tolist(),
        sampler.describe(changes.counts),
    )
    is_judged = sums.n_judged > 0
    weights = neutral_weights(evaluation.weights, loss.target) * is_judged
    units = Units(weights / (weights.sum() or 1), context.subject_partition)
    errors = _standard_errors(evaluation, changes, units)
    samples = Samples(evaluation, context, sums, units)
    n_sets = 1 + len(sums.segment_shares)

    def estimate(slot: int) -> Estimate:
        feature, conditioning = features[slot], conditionings[slot]
        parts = np.vstack([changes.totals[slot], changes.segment_totals[slot]])
        found = Estimate(
            evaluation.unit * parts,
            np.zeros(n_sets),
            np.ones(n_sets),
            replace(conditioning, mean=None, index=None),
            None,
            *sums.n_moved[slot].tolist(),
        )
        if per_row:
            # Over its weight, so that the rows average to the importance.
            judged = evaluation.weights[is_judged]
            by_row = evaluation.unit * sums.changes[slot, is_judged, 0]
            found = replace(found, by_row=by_row * (judged.sum() / judged))
        if not errors:
            return found
        evidence = Evidence()
        if context.visible[feature] and not _is_determined(conditioning):
            evidence = independence_test(samples.of(slot, feature, conditioning))
        # A segment needs both: the feature tells about y, and matters on its rows.
        segments = [one.pvalue(slot) for one in errors[1:]]
        # Only a learner's conditioning is meant to leave a proxy nothing.
        is_striking = (
            conditioning.mean is not None and errors[0].pvalue(slot) < _STRIKING
        )
        return replace(
            found,
            errors=evaluation.unit * np.array([one.errors[slot] for one in errors]),
            pvalues=np.maximum(evidence.pvalue, [0, *segments]),
            caveat=_caveat(evaluation, context, feature, evidence, is_striking),
        )

    n_jobs = workers_for(evaluation.n_jobs, len(weights))
    tasks = in_threads(
        lambda slots: list(map(estimate, slots)), deal(range(len(features))), n_jobs
    )
    return Estimates(
        dict(zip(features, (one for task in tasks for one in task), strict=True)),
        np.array([one.degrees for one in errors] or [0] * n_sets),
        sums.predictions / np.maximum(sums.n_judged, 1)[:, np.newaxis],
        sums.n_judged,
    )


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


def _is_determined(conditioning: Conditioning) -> bool:
    mean = conditioning.mean
    return mean is not None and mean.error < DETERMINED and mean.present is None


def _caveat(
    evaluation: Evaluation,
    context: Context,
    feature: int,
    evidence: Evidence,
    is_striking: bool,
) -> Caveat | None:
    is_inflated = is_striking and evidence.pvalue > NOTABLE
    # Structure that cannot be seen is the likeliest to have been missed.
    is_suspect = evidence.may_be_proxy or is_inflated
    if is_suspect and (thin_categories(context) != feature).any():
        return Caveat.LEVELS
    if evidence.may_be_proxy:
        return Caveat.STRUCTURE
    judged = [fold.rows.held_out for fold in evaluation.folds]
    # Then the judged rows' neighbours in order were kept out of the fit.
    holds_out_runs = all(r is not None and np.ptp(r) < len(r) for r in judged)
    is_serial = evidence.is_serial and not holds_out_runs
    return Caveat.ORDER if is_inflated and is_serial else None


def thin_categories(context: Context) -> np.ndarray:
    """The features with too few rows a level to condition on."""
    encoding = context.encoding
    is_thin = encoding.n_levels * _FEW_ROWS_PER_LEVEL > encoding.n_rows
    features = np.unique(context.feature_of[encoding.table.unordered & is_thin])
    return features[context.visible[features]]
