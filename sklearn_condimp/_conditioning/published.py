"""The published rules: Strobl et al. (2008), and Debeer and Strobl (2020)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from .._core.exchange import Grid
from .._core.full_grid import FullGrid
from .._core.matrix import Matrix
from .._models.model import Model
from .._models.trees import Tree
from .index import Request, fit_indices
from .lineup import line_up, redundancy
from .matched import DEFAULT_THRESHOLD
from .rule import Context, Plan, Rule

DEFAULT_THRESHOLDS = {"party": 0.2, "permimp": 0.95}
MAX_COLUMNS = 3000  # both rules test every pair
_CHUNK_CELLS = 2**21


@dataclass(frozen=True)
class PublishedPlan(Plan):
    """The square arrays are over the features in use, which `rank` numbers."""

    rank: np.ndarray
    fixed: np.ndarray  # what each feature is conditioned on, if a tree has both
    tested: np.ndarray  # the features for which each tree's own test decides instead
    threshold: float

    def new_pairs(self) -> np.ndarray:
        return np.zeros((len(self.features), len(self.fixed)), dtype=np.int32)

    def grid(
        self,
        model: Model,
        X: Matrix,
        trees: list[Tree],
        pool: np.ndarray,
        seed: int,
        pairs: np.ndarray,
    ) -> Grid:
        cutpoints = model.cutpoints(trees)
        columns = cutpoints.used_columns
        ranks = self.rank[model.feature_of[columns]]
        present, owners = np.unique(ranks, return_inverse=True)
        grid = FullGrid(X, cutpoints, columns, owners, len(present), pool)
        conditions = self.fixed[np.ix_(present, present)]
        if (tested := self.tested[present]).any():
            statistics, degrees = grid.chi_squared()
            pvalues = chdtrc(np.maximum(degrees, 1), np.maximum(statistics, 0))
            associated = (degrees > 0) & (1 - pvalues > self.threshold)
            conditions[tested] = associated[tested]
        np.fill_diagonal(conditions, False)

        owner_of_rank = np.full(len(self.fixed) + 1, -1, dtype=np.int32)
        owner_of_rank[present] = np.arange(len(present))
        owner_of_slot = owner_of_rank[self.rank[self.features]]
        grid.condition(owner_of_slot, conditions.view(np.uint8))
        # A feature's own entry counts the trees that split on it.
        slots = np.flatnonzero(owner_of_slot >= 0)
        noted = conditions | np.eye(len(present), dtype=bool)
        pairs[np.ix_(slots, present)] += noted[owner_of_slot[slots]]
        return grid


class PublishedRule(Rule):
    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context)
        self.name = name
        given = context.threshold
        self.threshold = DEFAULT_THRESHOLDS[name] if given is None else given
        self.used = np.flatnonzero(context.used)
        self.rank = np.where(context.used, np.cumsum(context.used) - 1, -1)

    def plan(self, model: Model) -> Plan:
        if not model.traced:
            raise ValueError(
                f"conditioning={self.name!r} needs the trees' cutpoints on the input "
                "columns, but a step of the Pipeline mixes columns. Use 'matched'."
            )
        columns = np.flatnonzero(self.context.used[model.feature_of])
        if len(columns) > MAX_COLUMNS:
            raise ValueError(
                f"conditioning={self.name!r} tests all pairs of columns and takes at "
                f"most {MAX_COLUMNS}, but the trees use {len(columns)}. Use 'matched'."
            )
        fixed = np.zeros((len(self.used), len(self.used)), dtype=bool)
        tested = np.full(len(self.used), self.name == "permimp")
        if self.name == "party":
            statistics = _pearson_statistics(model.space.values, columns)
            pairs = np.nonzero(1 - chdtrc(1, statistics) > self.threshold)
            ranks = self.rank[model.feature_of[columns]]
            fixed[ranks[pairs[0]], ranks[pairs[1]]] = True
        for feature, others in self.context.forced.items():
            if (rank := self.rank[feature]) >= 0:
                fixed[rank], tested[rank] = np.isin(self.used, others), False
        return PublishedPlan(
            self.block, self.lineups, self.rank, fixed, tested, self.threshold
        )

    def describe(self, pairs: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        sets = []
        for feature, counts in zip(self.block, pairs, strict=True):
            n_trees = counts[self.used == feature].sum()
            is_usual = (2 * counts >= n_trees) & (counts > 0) & (self.used != feature)
            sets.append(self.used[is_usual])
        everything = np.arange(len(self.rank))
        requests = (
            Request(feature, np.isin(everything, others))
            for feature, others in zip(self.block, sets, strict=True)
        )
        return sets, np.array(
            [
                0 if index is None else redundancy(index, line_up(index, None, None))
                for index in fit_indices(self.basis, requests, DEFAULT_THRESHOLD)
            ]
        )


def _pearson_statistics(values: Any, columns: np.ndarray) -> np.ndarray:
    """(n - 1) r² for each pair of columns. A missing value counts as the mean."""
    n_rows = values.shape[0]
    step = max(1, _CHUNK_CELLS // max(1, len(columns)))

    def chunk(start: int) -> np.ndarray:
        rows = values[start : start + step][:, columns]
        return (rows.toarray() if sparse.issparse(rows) else rows).astype(np.float64)

    sums, counts = np.zeros((2, len(columns)))
    for rows in map(chunk, range(0, n_rows, step)):
        sums += np.nansum(rows, axis=0)
        counts += np.isfinite(rows).sum(axis=0)
    gram = np.zeros((len(columns), len(columns)))
    for rows in map(chunk, range(0, n_rows, step)):
        centred = np.nan_to_num(rows - sums / np.maximum(counts, 1), copy=False)
        gram += centred.T @ centred
    squares = np.where(np.diag(gram) > 0, np.diag(gram), np.inf)
    return (n_rows - 1) * gram**2 / np.outer(squares, squares)
