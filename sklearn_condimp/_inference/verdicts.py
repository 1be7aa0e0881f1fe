"""Each feature's standard error and p-value, and whether to doubt them."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from .._core.records import Sums
from .._data.partition import Partition
from .._evaluation.evaluate import Evaluation
from .._evaluation.per_tree import Outcome
from .._learners.learner import DETERMINED
from .._losses import Loss
from .._parallel import deal, in_threads, one_blas_thread, workers_for
from .._samplers.sampler import Conditioning, Context
from .covariates import Columns, _partition
from .errors import Estimate
from .independence import NOTABLE, independence_test
from .sample import Sample
from .units import Units, neutral_weights

_STRIKING = 0.001  # the p-value of an importance that misleads if the test is silent
FEW_ROWS_PER_LEVEL = 5  # a larger level's mean is known well enough to condition on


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
        sums, loss = outcome.sums, self.evaluation.loss
        weights = neutral_weights(self.evaluation.weights, loss.target)
        weights = weights * (sums.n_judged > 0)
        units = Units(weights / (weights.sum() or 1), self.context.subject_partition)
        n_estimates = 1 + len(sums.segment_shares)
        is_untested = loss.is_resampled and not sums.resampled.size
        if units.count < 2 or not isinstance(loss, Loss) or is_untested:
            return [0] * n_estimates, [[Verdict()] * n_estimates] * len(features)
        estimates = [Estimate.of(outcome, units, units, None)]
        for k in range(n_estimates - 1):
            assert self.evaluation.segments is not None
            own = units.only(self.evaluation.segments.codes == k)
            estimates.append(Estimate.of(outcome, units, own, k))
        # Of two classes, one says it all.
        outputs = slice(1, None, 2) if loss.target.n_classes == 2 else slice(None)
        columns = Columns(
            self.context, np.flatnonzero(weights), loss.target.values.T[outputs]
        )

        def judge(slot: int) -> list[Verdict]:
            whole, *segments = estimates
            pvalue, doubt = self._test(
                loss, sums, units, columns, outputs, slot, features[slot],
                conditionings[slot], whole.first(slot),
            )
            # A segment needs both: the feature tells about y, and matters on its rows.
            return [Verdict(float(whole.errors[slot]), pvalue, doubt)] + [
                Verdict(float(own.errors[slot]), np.maximum(pvalue, own.first(slot)), doubt)
                for own in segments
            ]

        n_jobs = workers_for(self.evaluation.n_jobs, len(weights))
        slots = deal(range(len(features)))
        verdicts = in_threads(lambda own: list(map(judge, own)), slots, n_jobs)
        degrees = [estimate.degrees for estimate in estimates]
        return degrees, [each for own in verdicts for each in own]

    def _test(
        self, loss: Loss, sums: Sums, units: Units, columns: Columns, outputs: slice,
        slot: int, feature: int, conditioning: Conditioning, first: float,
    ) -> tuple[float, Doubt | None]:
        context, mean, rows = self.context, conditioning.mean, columns.rows
        is_determined = mean and mean.error < DETERMINED and mean.present is None
        if is_determined or not context.visible[feature]:
            return 1.0, None
        counts = np.maximum(sums.n_judged, 1)[:, np.newaxis]
        effect = -sums.changes[slot, :, 2:] / counts
        without = sums.predictions / counts - effect
        y = loss.working_target(without, effect, units.weights)[0]
        y, effect, without = (v[rows].T[outputs] for v in (y, effect, without))
        line, curve = columns.own_terms(feature)
        folds = self.evaluation.folds
        sample = Sample(
            y.astype(np.float64),
            line,
            curve,
            effect,
            columns.covariates(feature, conditioning, without),
            units.weights[rows] * len(rows),
            None if context.subjects is None else _partition(context.subjects[rows]),
            is_numeric=not (loss.target.classes or loss.target.is_survival),
            is_cross_fitted=len(folds) > 1 or folds[0].rows.held_out is None,
            may_be_series=not context.has_groups,
        )
        outcome = independence_test(sample)
        if outcome.may_be_proxy:
            return outcome.pvalue, Doubt.STRUCTURE
        is_inflated = first < _STRIKING and outcome.pvalue > NOTABLE
        if is_inflated and outcome.is_serial and not self._holds_out_runs:
            return outcome.pvalue, Doubt.ORDER
        return outcome.pvalue, None

    @property
    def _holds_out_runs(self) -> bool:
        """Whether the judged rows' neighbours in order were kept out of the fit."""
        judged = [fold.rows.held_out for fold in self.evaluation.folds]
        return all(rows is not None and np.ptp(rows) < len(rows) for rows in judged)
