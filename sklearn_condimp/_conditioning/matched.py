"""The default rule: exchange neighbours in an index, in cells cut where that helps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.exchange import Grid
from .._core.greedy_grid import GreedyGrid
from .._core.matrix import Matrix
from .._core.splits import Cutpoints
from .._models.model import Model, quantile_cutpoints
from .._models.trees import Tree
from .index import Index, fit_indices
from .laws import Request
from .lineup import Lineup, Lineups, Search, line_up, mismatch, redundancy
from .rule import Plan, Rule

DEFAULT_THRESHOLD = 0.95
_SEARCH_ROWS = 1024
_SCREENED_COLUMNS = 12
_SEARCHED_COLUMNS = 4
_MAX_MODEL_COLUMNS = 32
_WORTH_SEARCHING = 0.03  # the share of the residual that a trial grid must explain


@dataclass(frozen=True)
class MatchedPlan(Plan):
    search: Search

    def grid(
        self,
        model: Model,
        X: Matrix,
        trees: list[Tree],
        pool: np.ndarray,
        seed: int,
        pairs: np.ndarray,
    ) -> Grid:
        # Cuts that are chosen on other rows cannot adapt to the pool's own values.
        outside = np.ones(model.space.values.shape[0], dtype=bool)
        outside[pool] = False
        sample = np.flatnonzero(outside) if 3 * outside.sum() > len(pool) else pool
        if len(sample) > _SEARCH_ROWS:
            rng = np.random.default_rng(seed)
            sample = rng.choice(sample, _SEARCH_ROWS, replace=False, shuffle=False)
        cutpoints = model.cutpoints(trees)
        return GreedyGrid(X, cutpoints, sample.astype(np.int32), pool, self.search)


class MatchedRule(Rule):
    @property
    def threshold(self) -> float:
        given = self.context.threshold
        return DEFAULT_THRESHOLD if given is None else given

    def start(self, block: np.ndarray) -> None:
        context, self.block = self.context, block
        n_rows = context.table.values.shape[0]
        self.lineups = Lineups(len(block), len(block), n_rows, context.strata, window=2)
        self._sets = [context.forced.get(feature, np.arange(0)) for feature in block]
        self._redundancy, self.mismatch = np.zeros((2, len(block)))
        self._searched: list[list[int]] = [[] for _ in block]
        self._min_cell = np.ones(len(block))
        owner, residuals = context.features.of_column, []
        # A forced set is tested for curves at the default level whatever the threshold.
        level = self.threshold if self.threshold < 1 else DEFAULT_THRESHOLD
        for slot, index in enumerate(fit_indices(self.basis, self._requests(), level)):
            if index is None:
                continue
            lineup = line_up(index, context.strata, context.subjects)
            self._redundancy[slot] = redundancy(index, lineup)
            self.mismatch[slot] = self._mismatch(block[slot], index, lineup)
            if block[slot] not in context.forced:
                self._sets[slot] = np.unique(owner[index.columns])
            # A smaller cell loses more by distant neighbours than a cut can gain.
            left = max(1 - self._redundancy[slot], 1e-9)
            self._min_cell[slot] = max(4, 1 / left) * lineup.n_strata
            if columns := self._screen(index, self._min_cell[slot]):
                self._searched[slot] = list(dict.fromkeys(owner[columns]))
                residuals.append(index.residual)
                lineup = Lineup(lineup.order, lineup.keys, window=2)
            self.lineups.set(slot, lineup)
        self.lineups.trim()
        self._residuals = np.array(residuals, dtype=np.float32)

    def _mismatch(self, feature: int, index: Index, lineup: Lineup) -> float:
        """How far the user's groups or strata keep donors from being alike."""
        context, components = self.context, index.components
        if len(context.features.columns[feature]) == 1:
            if context.strata is None and not index.is_clustered:
                return 0.0
            components = components[:1]  # the spread and the like matter far less
        return mismatch(components, lineup, context.pool_share) / len(index.targets)

    def _requests(self) -> Iterator[Request]:
        for feature in self.block:
            allowed = self.context.visible & (self.threshold < 1)
            if forced := feature in self.context.forced:
                allowed[:] = False
                allowed[self.context.forced[feature]] = True
            allowed[feature] = False
            yield Request(feature, allowed, forced)

    @cached_property
    def _quantiles(self) -> Cutpoints:
        return quantile_cutpoints(self.context.table)

    def _screen(self, index: Index, min_cell: float) -> list[int]:
        """The columns on which a trial grid explains some of the residual."""
        basis = self.basis
        if basis.is_sparse or index.residual is None:
            return []
        rows = np.arange(basis.n_rows, dtype=np.int32)[basis.sample]
        rows = rows[:: 1 + (len(rows) - 1) // _SEARCH_ROWS].copy()
        search = Search.build(
            index.residual[np.newaxis],
            np.zeros(1),
            [np.array(index.columns[:_SCREENED_COLUMNS])],
            np.array([3 * min_cell * len(rows) / basis.n_rows]),
        )
        X = Matrix(basis.table.values)
        gains = GreedyGrid(X, self._quantiles, rows, rows, search).explained(0)
        if gains.sum() <= _WORTH_SEARCHING * np.sum(index.residual[rows] ** 2):
            return []
        best = np.argsort(-gains)[:_SEARCHED_COLUMNS]
        return search.columns[best[gains[best] > 0]].tolist()

    def plan(self, model: Model) -> Plan:
        if not len(self._residuals):
            return super().plan(model)
        columns = [
            np.flatnonzero(np.isin(model.feature_of, features))[:_MAX_MODEL_COLUMNS]
            for features in self._searched
        ]
        is_searched = np.array(list(map(bool, self._searched)))
        residual_of = np.where(is_searched, np.cumsum(is_searched) - 1, -1)
        search = Search.build(self._residuals, residual_of, columns, self._min_cell)
        return MatchedPlan(self.block, self.lineups, search)

    def describe(self, pairs: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        return self._sets, self._redundancy

    def given(self, feature: int, conditioned_on: np.ndarray) -> np.ndarray:
        if feature in self.context.forced or self.threshold == 1:
            return conditioned_on
        # The automatic set stands for all other features.
        return np.flatnonzero(self.context.visible)
