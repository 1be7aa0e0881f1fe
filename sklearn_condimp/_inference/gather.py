"""From the sums of the exchanges to the arrays that a feature's test takes."""

from dataclasses import dataclass

import numpy as np

from .._conditioning.sampler import Conditioning, Context
from .._core.records import Sums
from .._evaluation.evaluate import Evaluation
from .._losses import Loss
from .._runtime.lazy import lazy
from .covariates import Columns
from .sample import Sample, Terms
from .units import Units


@dataclass(frozen=True)
class Samples:
    evaluation: Evaluation
    context: Context
    sums: Sums
    units: Units

    @property
    def outputs(self) -> slice:
        """Of two classes, one says it all."""
        is_binary = self.evaluation.loss.target.n_classes == 2
        return slice(1, None, 2) if is_binary else slice(None)

    @lazy
    def columns(self) -> Columns:
        y = self.evaluation.loss.target.values.T[self.outputs]
        return Columns(self.context, np.flatnonzero(self.units.weights), y)

    def of(self, slot: int, feature: int, conditioning: Conditioning) -> Sample:
        loss, folds = self.evaluation.loss, self.evaluation.folds
        sums, units, columns, rows = (
            self.sums,
            self.units,
            self.columns,
            self.columns.rows,
        )
        assert isinstance(loss, Loss)
        counts = np.maximum(sums.n_judged, 1)[:, np.newaxis]
        effect = -sums.changes[slot, :, 2:] / counts
        without = sums.predictions / counts - effect
        y = loss.working_target(without, effect, units.weights)
        y, effect, without = (v[rows].T[self.outputs] for v in (y, effect, without))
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
