"""The published rules: Strobl et al. (2008), and Debeer and Strobl (2020)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from .._core.exchange import Grid
from .._core.full_grid import FullGrid
from .._core.matrix import Matrix
from .._models.inputs import Space
from .._models.trees import Tree
from .._regression.screening import DEFAULT_THRESHOLD
from .._runtime.parallel import one_blas_thread
from .index import predict_feature
from .sampler import Conditioning, Plan, Sampler

DEFAULT_THRESHOLDS = {"party": 0.2, "permimp": 0.95}  # those of the R packages
MAX_COLUMNS = 3000  # both rules test every pair
_CHUNK_CELLS = 2**21  # bounds the memory of the correlations


@dataclass(frozen=True)
class PublishedPlan(Plan):
    """The square arrays are over the features in use, which `rank` numbers."""

    rank: np.ndarray
    fixed: np.ndarray  # what each feature is conditioned on, if a tree has both
    tested: np.ndarray  # the features for which each tree's own test decides instead
    threshold: float

    def grid(
        self, space: Space, X: Matrix, trees: list[Tree], pool: np.ndarray, seed: int
    ) -> tuple[Grid, np.ndarray]:
        """Cut at every cutpoint of the features that each feature is conditioned on."""
        cutpoints = space.cutpoints(trees)
        columns = cutpoints.used_columns
        ranks = self.rank[space.feature_of[columns]]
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
        counts = np.zeros((len(self.features), len(self.fixed)), dtype=np.int32)
        counts[np.ix_(slots, present)] = noted[owner_of_slot[slots]]
        return grid, counts


@dataclass(frozen=True)
class PublishedSampler(Sampler):
    """Permutes within each tree's grid, by the rule that `name` names."""

    name: str

    def plan(self, space: Space) -> Plan:
        """Fix the sets that are the same for all trees."""
        context, used = self.context, np.flatnonzero(self.context.used)
        if not space.is_traced:
            raise ValueError(
                f"conditioning={self.name!r} needs the trees' cutpoints on the input "
                "columns, but a step of the Pipeline mixes columns. Use 'matched'."
            )
        columns = np.flatnonzero(context.used[space.feature_of])
        if len(columns) > MAX_COLUMNS:
            raise ValueError(
                f"conditioning={self.name!r} tests all pairs of columns and takes at "
                f"most {MAX_COLUMNS}, but the trees use {len(columns)}. Use 'matched'."
            )
        given = context.threshold
        threshold = DEFAULT_THRESHOLDS[self.name] if given is None else given
        rank = np.where(context.used, np.cumsum(context.used) - 1, -1)
        fixed = np.zeros((len(used), len(used)), dtype=bool)
        tested = np.full(len(used), self.name == "permimp")
        if self.name == "party":
            statistics = _pearson_statistics(space.table.values, columns)
            pairs = np.nonzero(1 - chdtrc(1, statistics) > threshold)
            ranks = rank[space.feature_of[columns]]
            fixed[ranks[pairs[0]], ranks[pairs[1]]] = True
        for feature, others in context.forced.items():
            if (at := rank[feature]) >= 0:
                fixed[at], tested[at] = np.isin(used, others), False
        orderings = super().plan(space).orderings
        return PublishedPlan(
            self.features, orderings, {}, rank, fixed, tested, threshold
        )

    @one_blas_thread()
    def describe(self, counts: np.ndarray | int) -> list[Conditioning]:
        """Give each feature the set on which half of its trees agree."""
        context, used = self.context, np.flatnonzero(self.context.used)
        counts = np.broadcast_to(counts, (len(self.features), len(used)))
        found = []
        for feature, votes in zip(self.features, counts, strict=True):
            n_trees = votes[used == feature].sum()
            others = used[(2 * votes >= n_trees) & (votes > 0) & (used != feature)]
            given = np.isin(np.arange(len(context.used)), others)
            task = context.task([feature], given, DEFAULT_THRESHOLD)
            error = predict_feature(task).error
            found.append(Conditioning(others, redundancy=1 - error))
        return found


def _pearson_statistics(values: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """Return (n - 1) r² for each two columns. A missing value counts as the mean."""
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
