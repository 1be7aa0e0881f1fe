"""From the table and the exchanges to the arrays that a test takes."""

from dataclasses import dataclass

import numpy as np

from .._conditioning.sampler import Conditioning, Context
from .._holdout.study import Study
from .._losses import Loss
from .._runtime.lazy import lazy
from .covariates import Columns
from .effects import EffectFitter
from .sample import Sample, Terms
from .units import Units, neutral_weights


@dataclass(frozen=True)
class Samples:
    """What the tests of a study's features share."""

    study: Study
    context: Context

    @lazy
    def units(self) -> Units:
        study = self.study
        weights = neutral_weights(study.weights, study.loss.target) * (
            study.coverage > 0
        )
        return Units(weights / (weights.sum() or 1), self.context.subject_partition)

    @lazy
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.units.weights)

    @lazy
    def columns(self) -> Columns:
        y = self.study.loss.target.values.T[self.study.loss.target.outputs]
        return Columns(self.context, self.rows, y)

    @lazy
    def effects(self) -> EffectFitter:
        return EffectFitter(self.study, self.rows)

    def of(
        self,
        features: list[int],
        conditioning: Conditioning,
        without: np.ndarray | None = None,
        contribution: np.ndarray | None = None,
    ) -> Sample:
        """`without` is the model's prediction once they were exchanged, if they were,
        and `contribution` what they add to that. Both are (n_rows, n_outputs).
        """
        study, units, rows, loss = self.study, self.units, self.rows, self.study.loss
        assert isinstance(loss, Loss)
        if without is None or contribution is None:
            y = loss.target.values
            without = contribution = np.zeros(y.shape)
        else:
            y = loss.working_target(without, contribution, units.weights)
        y, contribution, without = (
            v[rows].T[loss.target.outputs] for v in (y, contribution, without)
        )
        is_flag = ((y == y.min()) | (y == y.max())).all()
        return Sample(
            y.astype(np.float64),
            Terms(*self.columns.terms(features), contribution),
            self.columns.covariates(features, conditioning, without),
            units.weights[rows] * len(rows),
            units.subjects and units.subjects.take(rows),
            is_numeric=not (is_flag or loss.target.is_survival),
            is_cross_fitted=len(study.folds) > 1 or study.is_out_of_bag,
            may_be_series=not self.context.has_groups,
        )
