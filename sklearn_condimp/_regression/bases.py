"""Nonlinear terms: the splits of small boosted trees, and Gaussian radial bases."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._core.bases import boost, choose_centres, split_contrasts
from .design import Column, Design
from .screening import leading_columns
from .solver import Regression, Rows, stack, standardize

LEARNING_RATE = 0.2  # faster trees fit more noise, and slower ones repeat their cuts
MIN_LEAF = 5  # rows; a smaller leaf would only take out its own rows' noise
_MAX_GROWN = 4096  # rows, which place a cut about as well as all would
# The heights of the bases, whose squares weigh them against the one penalty. Those that
# are few and known to matter are tall, and so hardly shrunk. A leaf is one of hundreds.
TALL, LEAF_HEIGHT, GAUSSIAN_HEIGHT = 6, 0.17, 3
CLEAR_GAIN = (
    18  # in residual variances. The best of a node's cuts seldom gains it by chance.
)
# Of a Gaussian, in squared gaps between centres: in many columns, and in one or two.
# Wider ones blur clusters and sites, and narrower ones make steps of a smooth surface.
WIDTHS = 0.5, 1
_ROWS_PER_CENTRE = 8  # among which the centres are placed


class Target(NamedTuple):
    """A variable (n_rows, k) for which `n_trees` are grown."""

    values: np.ndarray
    residuals: np.ndarray  # of least squares
    n_trees: int
    # The heights of the cuts that chance could have made, and of the clear ones.
    heights: tuple[float, float] = LEAF_HEIGHT, LEAF_HEIGHT


class Expansion(NamedTuple):
    """A regression with bases, and what was seen in making them."""

    regression: Regression | None  # None if there are no bases
    columns: np.ndarray  # those that show clear structure, the most relevant first
    local: np.ndarray  # the one or two of them whose cells differ clearly, if any


def with_bases(
    design: Design,
    linear: Sequence[np.ndarray],
    rows: Rows,
    allowed: np.ndarray,
    predictions: Sequence[Column],
    targets: Sequence[Target],
    n_centres: int,
    sample: np.ndarray,
    only_if_clear: bool = False,
) -> Expansion:
    """Return the regression on `linear` terms and on bases that suit the `targets`.

    The bases are made from the `allowed` columns and from `predictions` of the feature,
    on the rows in `sample`. With `only_if_clear` there are none unless a cut or the
    cells of some columns clearly explain a target.
    """
    leading, local = leading_columns(
        design,
        stack([target.values for target in targets]),
        stack([target.residuals for target in targets]),
        allowed,
    )
    if not len(leading):
        return Expansion(None, leading, local)
    columns, sample = [*(design[j] for j in leading), *predictions], sample[:_MAX_GROWN]
    bins = np.array([column.bins for column in columns]).T
    grown = np.ascontiguousarray(bins[sample])
    trees = zip(
        *(_grow_trees(grown, target, sample) for target in targets), strict=True
    )
    splits, cuts, gains, heights = map(np.concatenate, trees)
    relevance = np.bincount(splits.ravel(), gains.ravel(), len(columns)) / len(sample)
    is_clear = np.bincount(splits[gains > CLEAR_GAIN], minlength=len(columns)) > 0
    is_clear[: len(local)] = True
    order = np.argsort(-relevance[: len(leading)], kind="stable")
    clear = leading[order[is_clear[order]]]
    if only_if_clear and not is_clear.any():
        return Expansion(None, clear, local)

    scores = stack([column.scores for column in columns])
    # The root keeps the lesser columns in view, whose gains are mostly in interactions.
    stretch = np.sqrt(relevance + 1e-9)
    spaces = [scores * np.sqrt(stretch / stretch.sum())]
    if len(local):
        spaces.append(stack([design[j].ranks for j in local]) / design.n_rows)
    centres = [_centres(points[sample], n_centres) for points in spaces]

    # A prediction's square is low, as it would else absorb a U-shaped effect.
    smooth = [TALL * scores, *(TALL * column.linear for column in predictions)]
    smooth += [LEAF_HEIGHT * np.square(column.scores) for column in predictions]
    known = stack([np.ones(design.n_rows), *linear, *smooth])
    sizes = [known.shape[1], np.count_nonzero(heights), *(len(c) for c, _ in centres)]
    terms = np.empty((design.n_rows, sum(sizes)), order="F")
    first, contrasts, *gaussians = np.split(terms, np.cumsum(sizes)[:-1], axis=1)
    first[:] = known
    if contrasts.size:
        split_contrasts(bins, splits, cuts, heights, contrasts)
    for points, (at, gap), width, out in zip(
        spaces, centres, WIDTHS, gaussians, strict=False
    ):
        _fill_gaussians(points, at, width * gap, out)

    n_linear = 1 + sum(t.size for t in linear) // design.n_rows
    return Expansion(Regression(terms, n_linear, rows), clear, local)


def _grow_trees(bins: np.ndarray, target: Target, sample: np.ndarray) -> tuple:
    """Return the column, cut, gain and height of each node: arrays (n_trees, 8)."""
    residuals = standardize(target.residuals[sample]).T.astype(np.float32, "C")
    splits, cuts, gains = boost(
        bins, residuals, target.n_trees, LEARNING_RATE, MIN_LEAF
    )
    heights = np.take(target.heights, gains > CLEAR_GAIN) * (gains > 0.0)
    return splits, cuts, gains * (heights > 0), heights.astype(np.float64)


def _centres(points: np.ndarray, size: int) -> tuple[np.ndarray, float]:
    """Return centres for the Gaussians, and the usual squared gap between them."""
    points = np.asfortranarray(points[: _ROWS_PER_CENTRE * size])
    centres, gaps = choose_centres(
        points, _luck(len(points)), min(size, len(points) // 2 + 1)
    )
    return centres, gaps[len(gaps) // 2 :].mean()


@lru_cache(maxsize=8)
def _luck(size: int) -> np.ndarray:
    """The largest product with these is a draw in proportion to the other factor."""
    return 1 / np.random.default_rng(0).exponential(size=size)


def _fill_gaussians(
    points: np.ndarray, centres: np.ndarray, width: float, out: np.ndarray
) -> None:
    """Write exp(-distance² / width) for each centre, scaled to one sum in every row."""
    out = np.matmul(centres * (2 / width), points.T, out=out.T)
    out -= np.square(centres).sum(axis=1, keepdims=True) / width
    out -= out.max(axis=0)
    np.exp(out.clip(-30, 0, out=out), out=out)  # denormal numbers are slow
    out *= GAUSSIAN_HEIGHT / out.sum(axis=0)
