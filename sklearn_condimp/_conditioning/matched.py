"""The default rule: exchange neighbours in an index, in cells cut where that helps."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.parallel import delayed

from .._core.exchange import Grid
from .._core.greedy_grid import GreedyGrid
from .._core.matrix import Matrix
from .._core.records import Search
from .._data.table import quantiles
from .._models.inputs import Space, cutpoints_at
from .._models.trees import Tree
from .._regression.screening import DEFAULT_THRESHOLD
from .._runtime.parallel import deal, in_order, one_blas_thread, workers_for
from .estimator import cross_fit
from .index import Index, Prediction, fit_shifts, make_index, predict_feature
from .ordering import Ordering, mismatch, order_rows, pack_orderings
from .sampler import Conditioning, Context, Plan, Sampler

_SEARCH_ROWS = 1024  # place a cut to a thousandth, in less time than the tree's walk
_SEARCHED_COLUMNS = 6  # the trial pays for each, and then every tree for those of use
_MAX_MODEL_COLUMNS = 32  # of those columns' dummies, likewise
_WORTH_A_GRID = 0.05  # of the residual; a trial grid that explains less is not repaid
_USUAL_LAGS = (1, 2, 3, 4)  # between a row and its out-of-bag neighbour
_WORTH_A_SHIFT = 0.15  # a mismatch; below it, observed values are the safer choice


@dataclass(frozen=True)
class Match:
    """One feature's fitted part of a `MatchedSampler`."""

    conditioning: Conditioning
    ordering: Ordering | None = None
    searched: tuple[int, ...] = ()  # the features whose cutpoints its grid may use
    min_cell: float = 1.0
    fitted: np.ndarray | None = None  # see `fit_shifts`


def match(context: Context, feature: int) -> Match:
    """Fit a feature's index, order the rows by it, and choose its grid and shifts."""
    threshold = DEFAULT_THRESHOLD if context.threshold is None else context.threshold
    allowed = context.visible & (threshold < 1)
    if is_forced := feature in context.forced:
        allowed[:], threshold = False, 0
        allowed[context.forced[feature]] = True
    columns, covers_all = context.columns_of[feature], not is_forced and threshold < 1
    chosen = context.forced.get(feature, np.arange(0))
    task = context.task([feature], allowed, threshold)
    if context.regressor is None:
        mean = predict_feature(task)
    else:
        mean = cross_fit(context.regressor, task, context.seed)
    if (index := make_index(task, mean)) is None:
        return Match(Conditioning(chosen, covers_all, mean=mean))

    ordering = order_rows(index, context.strata, context.subjects)
    explained = 1 - mean.error
    # A smaller cell loses more by distant neighbours than a cut can gain.
    min_cell = max(4, 1 / max(1 - explained, 1e-9)) * ordering.n_strata
    searched = _try_grid(context, index, ordering, min_cell)
    if searched:
        ordering = replace(ordering, window=2)
    distance = mismatch(mean, ordering, context.pool_share)
    fitted = None
    # A fit of many terms has also taken up that share of the residual.
    distortion = distance + mean.degrees / context.design.n_rows
    if distortion > _WORTH_A_SHIFT and context.can_shift[columns].all():
        fitted, distance = fit_shifts(task, index), 0.0
        if len(columns) > 1:
            searched = ()
    conditioning = Conditioning(
        chosen if is_forced else np.unique(context.feature_of[index.columns]),
        covers_all,
        explained,
        distance,
        mean=mean,
    )
    return Match(conditioning, ordering, searched, min_cell, fitted)


@one_blas_thread()
def _match_each(context: Context, features: list[int]) -> list[Match]:
    return [match(context, feature) for feature in features]


def _against_line(mean: Prediction) -> np.ndarray:
    """Return the feature and the linear part of its prediction, as (2, n_rows).

    Against the whole prediction a step would not show, as curves have smeared it out.
    """
    assert mean.nonlinear is not None
    main = np.argmax(mean.nonlinear.var(axis=0))
    line = mean.predicted[:, main] - mean.nonlinear[:, main]
    return np.array([mean.targets[:, main], line])


def _try_grid(
    context: Context, index: Index, ordering: Ordering, min_cell: float
) -> tuple[int, ...]:
    """Return the features to cut on, if a trial grid brings donors closer."""
    design, columns = context.design, index.columns[:_SEARCHED_COLUMNS]
    mean = index.mean
    # A step that is worth a grid has left a curve in the prediction. In a clustered
    # residual, a grid would find nothing but the subjects.
    if (
        mean.nonlinear is None
        or mean.nonlinear.var(axis=0).max() < _WORTH_A_GRID * mean.error
        or index.is_clustered
        or design.is_sparse
        or not len(columns)
    ):
        return ()
    n_rows = min(design.n_rows, 2 * _SEARCH_ROWS)
    rows = ordering.rows[np.arange(n_rows, dtype=np.int64) * design.n_rows // n_rows]
    values = np.ascontiguousarray(design.table.values[rows[:, np.newaxis], columns])
    both, everyone = (
        _against_line(mean)[:, rows],
        np.arange(n_rows, dtype=np.int32),
    )
    # A tree's pool has about a third of the rows.
    search = _pack_search(
        [both], [np.arange(len(columns))], [3 * min_cell * n_rows / design.n_rows]
    )
    cutpoints = cutpoints_at(quantiles(values))
    grid = GreedyGrid(Matrix(values), cutpoints, everyone, everyone, search)
    cells = grid.cells(0, n_rows)
    if not cells.any():
        return ()
    order = np.argsort(cells.astype(np.int16), kind="stable")  # so short, by radix

    def distance(values: np.ndarray, cells: np.ndarray) -> float:
        squares = [
            np.square(values[lag:] - values[:-lag])[cells[lag:] == cells[:-lag]]
            for lag in _USUAL_LAGS
        ]
        return float(np.concatenate(squares).mean())

    if distance(both[0, order], cells[order]) > (1 - _WORTH_A_GRID) * distance(
        both[0], 0 * cells
    ):
        return ()
    return tuple(context.feature_of[columns[grid.gains_by_column > 0]].tolist())


def _pack_search(
    values: list[np.ndarray], columns: list[np.ndarray], min_cell: list[float]
) -> Search:
    """Pack the grids' inputs. `values` has an entry for each slot with `columns`."""
    sizes = np.array(list(map(len, columns)))
    distinct, candidates = np.unique(np.concatenate(columns), return_inverse=True)
    return Search(
        np.array(values, dtype=np.float32),
        np.where(sizes > 0, np.cumsum(sizes > 0) - 1, -1).astype(np.int32),
        distinct.astype(np.int32),
        np.cumsum([0, *sizes]).astype(np.int32),
        candidates.astype(np.int32),
        np.array(min_cell, dtype=np.float64),
    )


@dataclass(frozen=True)
class MatchedPlan(Plan):
    """A plan that also cuts a grid at each tree's own cutpoints."""

    search: Search

    def grid(
        self, space: Space, X: Matrix, trees: list[Tree], pool: np.ndarray, seed: int
    ) -> tuple[Grid, int]:
        # Cuts that are chosen on other rows cannot adapt to the pool's own values.
        outside = np.ones(space.table.values.shape[0], dtype=bool)
        outside[pool] = False
        sample = np.flatnonzero(outside) if 3 * outside.sum() > len(pool) else pool
        if len(sample) > _SEARCH_ROWS:
            rng = np.random.default_rng(seed)
            sample = rng.choice(sample, _SEARCH_ROWS, replace=False, shuffle=False)
        cutpoints = space.cutpoints(trees)
        return GreedyGrid(X, cutpoints, sample.astype(np.int32), pool, self.search), 0


@dataclass(frozen=True)
class MatchedSampler(Sampler):
    """Exchanges each of `features` between neighbours in its index."""

    matches: list[Match]

    @classmethod
    def fit(
        cls, context: Context, features: np.ndarray, n_jobs: int | None
    ) -> "MatchedSampler":
        # The design is made here, and not by each worker.
        n_jobs = workers_for(n_jobs, context.design.n_rows)
        calls = (
            delayed(_match_each)(context, some) for some in deal(features.tolist())
        )
        matches = [each for some in in_order(calls, n_jobs) for each in some]
        return cls(context, features, matches)

    def plan(self, space: Space) -> Plan:
        context, matches = self.context, self.matches
        orderings = pack_orderings([m.ordering for m in matches], context.strata, 2)
        fitted = {
            int(column): values
            for feature, m in zip(self.features, matches, strict=True)
            if m.fitted is not None
            for column, values in zip(
                context.columns_of[feature], m.fitted, strict=True
            )
        }
        if not any(m.searched for m in matches):
            return Plan(self.features, orderings, fitted)
        columns = [
            np.flatnonzero(np.isin(space.feature_of, m.searched))[:_MAX_MODEL_COLUMNS]
            for m in matches
        ]
        values = [
            _against_line(m.conditioning.mean)
            for m, some in zip(matches, columns, strict=True)
            if len(some) and m.conditioning.mean
        ]
        if not values:
            return Plan(self.features, orderings, fitted)
        search = _pack_search(values, columns, [m.min_cell for m in matches])
        return MatchedPlan(self.features, orderings, fitted, search)

    def describe(self, counts: np.ndarray | int) -> list[Conditioning]:
        return [m.conditioning for m in self.matches]
