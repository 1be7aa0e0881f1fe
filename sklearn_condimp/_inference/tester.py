"""From a study to each feature's test and effects, on any of joblib's workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.parallel import delayed

from .._conditioning.index import predict
from .._conditioning.sampler import Conditioning, Context
from .._holdout.splits import is_forward
from .._holdout.study import Study
from .._regression.design import MAX_TERMS, Column, Design, encode_column
from .._regression.screening import (
    DEFAULT_THRESHOLD,
    fits_all,
    select_columns,
    shortlist,
)
from .._regression.solver import Rows, stack, standardize
from .._runtime.parallel import deal, in_order, lazy, one_blas_thread, workers_for
from .effects import EffectFitter, most_levels, most_terms
from .estimates import Effect
from .independence import MAX_OUTPUTS, NOTABLE, Evidence, Sample, independence_test


class Hypothesis(NamedTuple):
    """The features tell nothing more about y. Arrays are (n_rows, n_outputs)."""

    features: list[int]
    conditioning: Conditioning
    y: np.ndarray | None = None  # what stands for y under the loss, if it is not y
    contribution: np.ndarray | None = None  # what the features add to the prediction
    wants_effects: bool = False
    level: float = NOTABLE


# The evidence, without its fits, which are large, and the effects by column.
Outcome = tuple[Evidence, dict[int, Effect]]


@dataclass(frozen=True)
class Tester:
    """What the tests of a study's features share. It holds neither model nor loss."""

    context: Context
    effects: EffectFitter
    y: np.ndarray
    weights: np.ndarray
    is_judged: np.ndarray
    is_survival: bool
    is_cross_fitted: bool
    time_ordered: bool | str
    holds_out_runs: bool

    @classmethod
    def of(cls, study: Study, context: Context) -> "Tester":
        target, order = study.loss.target, study.options.time_ordered
        if isinstance(order, str) and (context.has_groups or is_forward(study.splits)):
            order = not context.has_groups
        judged = [fold.rows.held_out for fold in study.folds]
        return cls(
            context,
            EffectFitter(study.data, context, target, study.weights),
            target.values[:, target.outputs],
            study.weights,
            study.coverage > 0,
            target.is_survival,
            is_cross_fitted=len(study.folds) > 1 or study.is_out_of_bag,
            time_ordered=order if isinstance(order, str) else bool(order),
            holds_out_runs=all(r is not None and np.ptp(r) < len(r) for r in judged),
        )

    def __sizeof__(self) -> int:
        # Dask sends an argument to its workers just once if it looks large.
        return self.context.__sizeof__()

    def test_each(
        self,
        make_hypothesis: Callable[[Any], Hypothesis],
        items: Sequence[Any],
        n_jobs: int | None,
    ) -> list[Outcome]:
        """Test a hypothesis for each of `items`, on joblib's workers.

        The hypotheses are large, so each is made only when its turn comes.
        """
        tasks = (list(map(make_hypothesis, some)) for some in deal(items))
        calls = (delayed(_test_each)(self, hypotheses) for hypotheses in tasks)
        n_jobs = workers_for(n_jobs, len(self.weights))
        return [outcome for some in in_order(calls, n_jobs) for outcome in some]

    def test(self, hypothesis: Hypothesis) -> Outcome:
        """Test the hypothesis, and fit the effects if it asks for them."""
        sample, evidence, effects = None, Evidence(), {}
        if not hypothesis.conditioning.is_determined:
            sample = self._sample(hypothesis)
            evidence = independence_test(sample, hypothesis.level)
        if hypothesis.wants_effects:
            effects = self.effects.of(hypothesis.features[0], sample, evidence.fits)
        return replace(evidence, fits=None), effects

    def _sample(self, hypothesis: Hypothesis) -> Sample:
        """Gather the arrays that the test takes."""
        context, design = self.context, self.context.design
        conditioning, weights = hypothesis.conditioning, self.weights
        is_given = context.visible & conditioning.covers_all
        is_given[conditioning.conditioned_on], is_given[hypothesis.features] = (
            True,
            False,
        )
        given = np.flatnonzero(is_given[context.feature_of])
        y = self.y if hypothesis.y is None else hypothesis.y
        if hypothesis.y is not None:
            weights = weights * self.is_judged
        rows = Rows(
            weights / weights[weights > 0].mean() if np.ptp(weights) else None,
            (*context.strata_factors, *design.factors(given)),
        )
        own = [
            [design[j] for j in context.columns_of[f].tolist()]
            for f in hypothesis.features
        ]
        line, ranked, curve = _terms(own, design)
        mean, columns, searched = conditioning.mean, given, given
        if not fits_all(design, given, False, rows):
            # Double selection (Belloni et al. 2014): the predictors of x and of y.
            known = mean.candidates if mean else None
            searched = shortlist(design, ranked, given) if known is None else known
            columns = select_columns(
                design, ranked, given, DEFAULT_THRESHOLD, rows, searched
            )[0]
            columns, searched = (
                np.union1d(of_x, of_y[is_given[context.feature_of[of_y]]])
                for of_x, of_y in zip(
                    [columns, searched], self._predictors, strict=True
                )
            )
        return Sample(
            design,
            rows,
            given,
            searched,
            columns,
            mean.predicted if mean and len(mean.columns) else line[:, :0],
            mean.local if mean else given[:0],
            line,
            ranked,
            curve,
            np.zeros(y.shape)
            if hypothesis.contribution is None
            else hypothesis.contribution,
            y.astype(np.float64),
            self._curved_share if len(given) else 0.0,  # else there are no bases
            is_discrete=self.is_survival or ((y == y.min()) | (y == y.max())).all(),
            inflation=1.0 + self.is_cross_fitted,
            time_ordered=self.time_ordered,
            holds_out_runs=self.holds_out_runs,
        )

    @lazy
    def _curved_share(self) -> float:
        """The share of y's linear residual that bases explain."""
        task = self.context.task([], self.context.visible, DEFAULT_THRESHOLD)
        found = predict(task, standardize(self.y[:, :MAX_OUTPUTS]))
        curved = 0 if found.nonlinear is None else np.square(found.nonlinear).sum()
        return curved and curved / (curved + np.square(found.residuals).sum())

    @lazy
    def _predictors(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that predict y, and its shortlist.

        The threshold is lax, as a needless column costs less than a missed one.
        """
        context = self.context
        scores = stack([encode_column(y).scores for y in self.y.T[:MAX_OUTPUTS]])
        visible = np.flatnonzero(context.visible[context.feature_of])
        found = select_columns(context.design, scores, visible, 0.5, Rows())[0]
        return found, shortlist(context.design, scores, visible)


def _terms(features: list[list[Column]], design: Design) -> tuple[np.ndarray, ...]:
    """Return these features' linear, ranked and curved terms."""
    columns = [c for feature in features for c in feature]
    columns = [_pooled(c, design) for c in columns[:: -(-len(columns) // MAX_TERMS)]]
    curve = []
    for column, *others in features:
        if column.is_number and not others:
            curve.append(np.square(column.scores))
            if column.is_skewed:
                curve.append(column.scores)
    lines = [column.linear for column in columns]
    return (
        _join(lines),
        _join([column.ranked for column in columns]),
        _join([stack([term]) for term in curve] or [lines[0][:, :0]]),
    )


def _pooled(column: Column, design: Design) -> Column:
    """Pool a large category into sets of about equal size, so that every level counts.

    Common levels stay alone. Equally common ones are pooled as the shuffled `order` has
    them, since neighbours by name may well have opposite effects.
    """
    if (levels := column.factor) is None:
        return column
    order, most = design.order, most_levels(design.n_rows)
    first_rows = np.unique(levels.labels[order], return_index=True)[1]
    by_size = np.lexsort((first_rows, -levels.sizes))
    sizes, sets = levels.sizes[by_size], np.empty(len(by_size), dtype=np.int64)
    sets[by_size] = (sizes.cumsum() - sizes) * most // len(order)
    terms = standardize(1.0 * (sets[levels.labels] == np.unique(sets)[:, np.newaxis]).T)
    return column._replace(linear=terms, ranked=terms)


def _join(blocks: list[np.ndarray]) -> np.ndarray:
    """Take the blocks' terms in turns, or the principal components of their first."""
    n_rows = len(blocks[0])
    if len(blocks) > (most := most_terms(n_rows)):
        first = stack([block[:, 0] for block in blocks])
        return standardize(first @ np.linalg.eigh(first.T @ first)[1][:, -most:])
    turns = np.concatenate([np.arange(block.shape[1]) for block in blocks])
    return stack(blocks)[
        :, np.sort(np.argsort(turns, kind="stable")[: most_levels(n_rows)])
    ]


@one_blas_thread()
def _test_each(tester: Tester, hypotheses: list[Hypothesis]) -> list[Outcome]:
    return list(map(tester.test, hypotheses))
