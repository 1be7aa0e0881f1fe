"""Nonlinear terms: the cuts of small boosted trees, and Gaussian radial bases."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._core.bases import boost, choose_centres, split_contrasts
from .design import N_SAMPLED, Column, Design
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
# Local Gaussians lie in tanh(this x score / columns). One column is then spread as evenly
# as its ranks, and the edges of a map are squeezed less, which would sharpen its hills.
_SQUEEZE = 0.8
# A flag tells too little of a surface to fit many Gaussians, and so do few rows.
_CENTRES_PER_VALUE, _ROWS_PER_GAUSSIAN = 4, 6
_ROWS_PER_CENTRE = 8  # among which the centres are placed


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

    def terms(self, heights: np.ndarray | float) -> np.ndarray:
        """Return a contrast (n_rows, k) for each cut that has a height."""
        heights = heights * (self.gains > 0.0)
        bins = np.array([column.bins for column in self.columns]).T
        out = np.empty((len(bins), np.count_nonzero(heights)), order="F")
        if out.size:
            split_contrasts(
                bins, self.splits, self.cuts, heights.astype(np.float64), out
            )
        return out


def most_centres(targets: np.ndarray, sample: np.ndarray) -> int:
    """Return how many Gaussians the values of `targets` (n_rows, k) can support."""
    some = targets[sample[:N_SAMPLED]] @ np.sqrt(2 + np.arange(targets.shape[1]))
    return min(
        _CENTRES_PER_VALUE * len(np.unique(some.astype(np.float32))),
        len(sample) // _ROWS_PER_GAUSSIAN + 2,
    )


def gaussians(
    design: Design,
    columns: list[Column],
    relevance: np.ndarray,
    local: np.ndarray,
    sizes: tuple[int, int],
    sample: np.ndarray,
) -> list[np.ndarray]:
    """Return radial bases in the trees' columns, and finer ones in `local` columns."""
    # The root keeps the lesser columns in view, whose gains are mostly in interactions.
    stretch = np.sqrt(relevance + 1e-9)
    scores = stack([column.scores for column in columns])
    spaces = [scores * np.sqrt(stretch / stretch.sum())]
    if len(local):
        scores = stack([design[j].scores for j in local])
        spaces.append(np.tanh(scores * (_SQUEEZE / len(local))))
    widths = WIDTH, LOCAL_WIDTH * len(local)
    return [
        _gaussians(points, sample[: _ROWS_PER_CENTRE * size], size, width)
        for points, size, width in zip(spaces, sizes, widths, strict=False)
    ]


def _gaussians(
    points: np.ndarray, sample: np.ndarray, size: int, width: float
) -> np.ndarray:
    """Return exp(-distance² / width) for each centre, with one sum in every row."""
    some = np.asfortranarray(points[sample])
    centres, gaps = choose_centres(some, _draw_factors(len(sample)), size)
    width *= gaps[len(gaps) // 2 :].mean()
    out = (centres * (2 / width)) @ points.T
    out -= np.square(centres).sum(axis=1, keepdims=True) / width
    out -= out.max(axis=0)
    np.exp(out.clip(-30, 0, out=out), out=out)  # denormal numbers are slow
    out *= GAUSSIAN_HEIGHT / out.sum(axis=0)
    return out.T


@lru_cache(maxsize=8)
def _draw_factors(size: int) -> np.ndarray:
    """Return factors whose largest product with some weights is a draw by those."""
    return 1 / np.random.default_rng(0).exponential(size=size)
