"""Run the tests, and fit the effects, on any of joblib's workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.parallel import delayed

from .._conditioning.sampler import Conditioning
from .._data.partition import Partition
from .._runtime.parallel import deal, in_order, one_blas_thread, workers_for
from .covariates import Columns
from .effects import EffectFitter
from .estimates import Effect
from .independence import NOTABLE, Evidence, independence_test
from .sample import Sample, Terms


class Question(NamedTuple):
    """Do the features tell about y? Arrays are (n_outputs, n), of the judged rows."""

    features: list[int]
    conditioning: Conditioning
    y: np.ndarray
    without: np.ndarray  # the model's prediction after the exchanges
    contribution: np.ndarray  # what the features add to that
    wants_effects: bool = False
    level: float = NOTABLE


class Answer(NamedTuple):
    evidence: Evidence  # without its adjustment, which is as large as the bases
    effects: dict[int, Effect]


@dataclass(frozen=True)
class Tester:
    """All that a worker needs for that. It holds neither the model nor the loss."""

    columns: Columns
    effects: EffectFitter
    weights: np.ndarray
    subjects: Partition | None
    is_survival: bool
    is_cross_fitted: bool

    def __sizeof__(self) -> int:
        # Dask sends an argument to its workers just once if it looks large.
        return self.columns.context.__sizeof__()

    def answers(
        self, ask: Callable[[Any], Question], topics: Sequence[Any], n_jobs: int | None
    ) -> list[Answer]:
        """The questions are large, so each is asked only when its turn comes."""
        tasks = (list(map(ask, some)) for some in deal(topics))
        calls = (delayed(_answer_each)(self, questions) for questions in tasks)
        n_jobs = workers_for(n_jobs, len(self.weights))
        return [answer for some in in_order(calls, n_jobs) for answer in some]

    def answer(self, question: Question) -> Answer:
        sample, evidence, effects = None, Evidence(), {}
        if not question.conditioning.is_determined:
            sample = self._sample(question)
            evidence = independence_test(sample, question.level)
        if question.wants_effects:
            effects = self.effects.of(question.features[0], sample, evidence)
        evidence.pop_adjustment()
        return Answer(evidence, effects)

    def _sample(self, question: Question) -> Sample:
        features, y, columns = question.features, question.y, self.columns
        is_flag = ((y == y.min()) | (y == y.max())).all()
        return Sample(
            y.astype(np.float64),
            Terms(*columns.terms(features), question.contribution),
            columns.covariates(features, question.conditioning, question.without),
            self.weights,
            self.subjects,
            is_numeric=not (is_flag or self.is_survival),
            is_cross_fitted=self.is_cross_fitted,
            may_be_series=not columns.context.has_groups,
        )


@one_blas_thread()
def _answer_each(tester: Tester, questions: list[Question]) -> list[Answer]:
    return list(map(tester.answer, questions))
