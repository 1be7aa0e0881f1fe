"""From a study and its exchanges to the questions that a `Tester` answers."""

from dataclasses import dataclass

import numpy as np

from .._conditioning.sampler import Conditioning, Context
from .._holdout.study import Study
from .._losses import Loss
from .._runtime.lazy import lazy
from .covariates import Columns
from .effects import EffectFitter
from .tester import Question, Tester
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
    def tester(self) -> Tester:
        study, units, rows = self.study, self.units, self.rows
        target = study.loss.target
        return Tester(
            Columns.of(self.context, rows, target.values.T[target.outputs]),
            EffectFitter(study.data, study.table, target, study.weights, rows),
            units.weights[rows] * len(rows),
            units.subjects and units.subjects.take(rows),
            target.is_survival,
            is_cross_fitted=len(study.folds) > 1 or study.is_out_of_bag,
        )

    def question(
        self,
        features: list[int],
        conditioning: Conditioning,
        without: np.ndarray | None = None,
        contribution: np.ndarray | None = None,
    ) -> Question:
        """`without` is the model's prediction once they were exchanged, if they were,
        and `contribution` what they add to that. Both are (n_rows, n_outputs).
        """
        loss = self.study.loss
        assert isinstance(loss, Loss)
        if without is None or contribution is None:
            y = loss.target.values
            without = contribution = np.zeros(y.shape)
        else:
            y = loss.working_target(without, contribution, self.units.weights)
        y, without, contribution = (
            v.T[loss.target.outputs].take(self.rows, axis=1)
            for v in (y, without, contribution)
        )
        return Question(features, conditioning, y, without, contribution)
