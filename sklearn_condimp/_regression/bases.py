"""Nonlinear terms: the leaves of small boosted trees, and Gaussian radial bases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core.bases import boost, choose_centres, find_leaves, nearest_gaussians
from .._core.records import SparseTerms
from .design import N_BINS, N_SAMPLED, Column
from .solver import stack, standardize

LEARNING_RATE = 0.25  # faster trees fit more noise, and slower ones repeat their cuts
MIN_LEAF = 5  # rows; a smaller leaf would only take out its own rows' noise
# In residual variances. The best of a node's cuts seldom gains as much by chance.
CLEAR_GAIN = 14
# The heights of the bases, whose squares weigh them against the one penalty. Those that
# are few and known to matter are tall, and so hardly shrunk. A leaf is one of hundreds.
TALL, LEAF_HEIGHT, GAUSSIAN_HEIGHT = 2.5, 0.2, 3
# Of a Gaussian, in squared gaps between centres: in many columns, and per local column.
# Wider ones blur clusters and sites, and narrower ones make steps of a smooth surface.
WIDTH, LOCAL_WIDTH = 0.5, 1
# Local Gaussians lie in tanh(this x score / columns). That spreads one column as evenly
# as its ranks, and squeezes a map's edges less, which would sharpen the hills there.
_SQUEEZE = 0.8
# A flag tells too little of a surface to fit many Gaussians, and so do few rows.
_CENTRES_PER_VALUE, _ROWS_PER_GAUSSIAN = 4, 6
_ROWS_PER_CENTRE = 8  # among which the centres are placed
# Factors whose largest product with some weights is a draw by those.
_DRAWS = 1 / np.random.default_rng(0).exponential(size=N_SAMPLED)


class Trees(NamedTuple):
    """Boosted trees of depth 3. The arrays are (n_trees, 8), and node 1 is the root."""

    columns: list[Column]
    splits: np.ndarray  # each node's position in `columns`
    cuts: np.ndarray
    gains: np.ndarray  # in variances of the target; 0 where there is no cut
    bins: np.ndarray  # (n_grown, n_columns), of the rows that they were grown on
    left: np.ndarray  # (k, n_grown): what they leave of the residuals there
    repeats: float  # rows that count as one

    @classmethod
    def grow(
        cls,
        columns: list[Column],
        residuals: np.ndarray,
        n_trees: int,
        sample: np.ndarray,
        repeats: float = 1.0,
    ) -> "Trees":
        """Fit `residuals` (n_rows, k), in turn, on the first rows of `sample`."""
        sample = sample[:N_SAMPLED]
        bins = (
            np.array([column.bins for column in columns]).take(sample, axis=1).T.copy()
        )
        left = standardize(residuals[sample]).T.astype(np.float32, "C")
        none = np.zeros((0, 8))
        return cls(columns, none, none, none, bins, left, repeats).grow_more(n_trees)

    def grow_more(self, n_trees: int) -> "Trees":
        """Return the next trees of the same boosting."""
        left, leaf = self.left.copy(), round(MIN_LEAF * self.repeats)
        splits, cuts, gains = boost(self.bins, left, n_trees, LEARNING_RATE, leaf)
        gains /= self.repeats
        return self._replace(splits=splits, cuts=cuts, gains=gains, left=left)

    def relevance(self, is_counted: np.ndarray | bool = True) -> np.ndarray:
        """Return what the cuts in each of the columns gain."""
        gains = (self.gains * is_counted).ravel()
        return np.bincount(self.splits.ravel(), gains, len(self.columns))

    @property
    def is_clear(self) -> np.ndarray:
        """A mask of the nodes whose cut is not due to chance."""
        return self.gains > CLEAR_GAIN

    def pruned(self) -> "Trees":
        """Keep the clear cuts, and those that lead to one."""
        is_kept = self.is_clear
        for node in 3, 2, 1:
            is_kept[:, node] |= is_kept[:, 2 * node] | is_kept[:, 2 * node + 1]
        cuts, trees = np.where(is_kept, self.cuts, N_BINS), is_kept[:, 1]
        return self._replace(splits=self.splits[trees], cuts=cuts[trees])

    def leaves(self, height: float) -> SparseTerms:
        """Return a term for each leaf, which has this height in the leaf's rows."""
        bins = np.array([column.bins for column in self.columns]).T
        codes, n_leaves = find_leaves(bins, self.splits, self.cuts)
        return SparseTerms(codes, np.full(codes.shape, height, np.float32), n_leaves)


def most_centres(targets: np.ndarray, sample: np.ndarray) -> int:
    """Return how many Gaussians the values of `targets` (n_rows, k) can support."""
    some = targets[sample[:N_SAMPLED]] @ np.sqrt(2 + np.arange(targets.shape[1]))
    return min(
        _CENTRES_PER_VALUE * len(np.unique(some.astype(np.float32))),
        len(sample) // _ROWS_PER_GAUSSIAN + 2,
    )


def gaussians(
    columns: list[Column],
    relevance: np.ndarray,
    n_local: int,
    sizes: Sequence[int],
    sample: np.ndarray,
    local_height: float = GAUSSIAN_HEIGHT,
) -> list[SparseTerms]:
    """Return radial bases in the columns, and finer ones in the first `n_local`.

    `sizes` holds the number of each kind.
    """
    # The root keeps the lesser columns in view, whose gains are mostly in interactions.
    stretch = np.sqrt(relevance + 1e-9)
    points = np.array([column.scores for column in columns], dtype=np.float32).T
    points *= np.sqrt(stretch / stretch.sum())
    found = [_gaussians(points, sample, sizes[0], WIDTH, GAUSSIAN_HEIGHT)]
    if n_local:
        scores = stack([column.scores for column in columns[:n_local]])
        points = np.tanh(scores * (_SQUEEZE / n_local)).astype(np.float32)
        width = LOCAL_WIDTH * n_local
        found.append(_gaussians(points, sample, sizes[1], width, local_height))
    return found


def _gaussians(
    points: np.ndarray, sample: np.ndarray, size: int, width: float, height: float
) -> SparseTerms:
    """Return up to `size` Gaussians, round centres among the first rows of `sample`.

    It overwrites the float32 `points` (n_rows, k).
    """
    some = stack([points[sample[: _ROWS_PER_CENTRE * size]]])
    centres, gaps = choose_centres(some, _DRAWS[: len(some)], size)
    points /= (unit := np.float32(np.sqrt(width * gaps[len(gaps) // 2 :].mean())))
    codes, values = nearest_gaussians(points, (centres / unit).astype(np.float32))
    values *= height
    return SparseTerms(codes, values, len(centres))
