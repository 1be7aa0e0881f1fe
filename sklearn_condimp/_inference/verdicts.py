"""Each feature's standard error and p-value, and whether to doubt them."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from .._conditioning.learners.learner import DETERMINED
from .._conditioning.sampler import Conditioning, Context
from .._core.records import Sums
from .._evaluation.evaluate import Evaluation
from .._evaluation.per_tree import Outcome
from .._losses import Loss
from .._runtime.parallel import deal, in_threads, one_blas_thread, workers_for
from .covariates import Columns
from .errors import Estimate
from .independence import NOTABLE, Evidence, independence_test
from .sample import Sample, Terms
from .units import Units, neutral_weights

_STRIKING = 0.001  # the p-value of an importance that misleads if the test is silent
_FEW_ROWS_PER_LEVEL = 5  # a larger level's mean is known well enough to condition on


class Doubt(Enum):
    """Why a feature's importance or p-value may be far off."""

    STRUCTURE = "it and y share structure in the other features that was missed"
    ORDER = "it and y both depend on earlier rows"
    LEVELS = "it and y may both depend on a category with few rows a level"


@dataclass(frozen=True)
class Verdict:
    error: float = 0.0
    pvalue: float = 1.0
    doubt: Doubt | None = None


@dataclass(frozen=True)
class Inference:
    evaluation: Evaluation
    context: Context

    @one_blas_thread()
    def run(
        self, outcome: Outcome, features: np.ndarray, conditionings: list[Conditioning]
    ) -> tuple[list[int], list[list[Verdict]]]:
        """The degrees of freedom, and per feature the verdicts.

        Both are for all rows, and then for each segment.
        """
        sums, loss, context = outcome.sums, self.evaluation.loss, self.context
        weights = neutral_weights(self.evaluation.weights, loss.target)
        weights = weights * (sums.n_judged > 0)
        units = Units(weights / (weights.sum() or 1), context.subject_partition)
        n_estimates = 1 + len(sums.segment_shares)
        is_untested = loss.is_resampled and not sums.resampled.size
        if units.count < 2 or not isinstance(loss, Loss) or is_untested:
            return [0] * n_estimates, [[Verdict()] * n_estimates] * len(features)
        whole, segments = Estimate.of(outcome, units, units, None), []
        for k in range(n_estimates - 1):
            assert self.evaluation.segments is not None
            own = units.only(self.evaluation.segments.codes == k)
            segments.append(Estimate.of(outcome, units, own, k))
        y = loss.target.values.T[self._outputs]
        columns = Columns(context, np.flatnonzero(weights), y)

        def judge(slot: int) -> list[Verdict]:
            feature, conditioning = int(features[slot]), conditionings[slot]
            mean, evidence = conditioning.mean, Evidence()
            is_determined = mean and mean.error < DETERMINED and mean.present is None
            if context.visible[feature] and not is_determined:
                sample = self._sample(sums, slot, units, columns, feature, conditioning)
                evidence = independence_test(sample)
            # Only a learner's conditioning is meant to leave a proxy nothing.
            is_striking = mean is not None and whole.pvalue(slot) < _STRIKING
            doubt = self._doubt(feature, evidence, is_striking)
            # A segment needs both: the feature tells about y, and matters on its rows.
            pvalues = [
                np.maximum(evidence.pvalue, own.pvalue(slot)) for own in segments
            ]
            return [
                Verdict(float(own.errors[slot]), float(pvalue), doubt)
                for own, pvalue in zip(
                    [whole, *segments], [evidence.pvalue, *pvalues], strict=True
                )
            ]

        n_jobs = workers_for(self.evaluation.n_jobs, len(weights))
        slots = deal(range(len(features)))
        verdicts = in_threads(lambda own: list(map(judge, own)), slots, n_jobs)
        degrees = [estimate.degrees for estimate in (whole, *segments)]
        return degrees, [each for own in verdicts for each in own]

    @property
    def _outputs(self) -> slice:
        """Of two classes, one says it all."""
        is_binary = self.evaluation.loss.target.n_classes == 2
        return slice(1, None, 2) if is_binary else slice(None)

    def _sample(
        self,
        sums: Sums,
        slot: int,
        units: Units,
        columns: Columns,
        feature: int,
        conditioning: Conditioning,
    ) -> Sample:
        loss, folds, rows = self.evaluation.loss, self.evaluation.folds, columns.rows
        assert isinstance(loss, Loss)
        counts = np.maximum(sums.n_judged, 1)[:, np.newaxis]
        effect = -sums.changes[slot, :, 2:] / counts
        without = sums.predictions / counts - effect
        y = loss.working_target(without, effect, units.weights)
        y, effect, without = (v[rows].T[self._outputs] for v in (y, effect, without))
        is_flag = ((y == y.min()) | (y == y.max())).all()
        return Sample(
            y.astype(np.float64),
            Terms(*columns.own_terms(feature), effect),
            columns.covariates(feature, conditioning, without),
            units.weights[rows] * len(rows),
            units.subjects and units.subjects.take(rows),
            is_numeric=not (is_flag or loss.target.is_survival),
            is_cross_fitted=len(folds) > 1 or folds[0].rows.held_out is None,
            may_be_series=not self.context.has_groups,
        )

    def _doubt(
        self, feature: int, evidence: Evidence, is_striking: bool
    ) -> Doubt | None:
        is_inflated = is_striking and evidence.pvalue > NOTABLE
        # Structure that cannot be seen is the likeliest to have been missed.
        is_suspect = evidence.may_be_proxy or is_inflated
        if is_suspect and (thin_categories(self.context) != feature).any():
            return Doubt.LEVELS
        if evidence.may_be_proxy:
            return Doubt.STRUCTURE
        judged = [fold.rows.held_out for fold in self.evaluation.folds]
        # Then the judged rows' neighbours in order were kept out of the fit.
        holds_out_runs = all(r is not None and np.ptp(r) < len(r) for r in judged)
        is_serial = evidence.is_serial and not holds_out_runs
        return Doubt.ORDER if is_inflated and is_serial else None


def thin_categories(context: Context) -> np.ndarray:
    """The features with too few rows a level to condition on."""
    encoding = context.encoding
    is_thin = encoding.n_levels * _FEW_ROWS_PER_LEVEL > encoding.n_rows
    features = np.unique(context.feature_of[encoding.table.unordered & is_thin])
    return features[context.visible[features]]
