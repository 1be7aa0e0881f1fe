"""Rows that are not independent, as they share something with their neighbours."""

from collections.abc import Iterator
from enum import Enum

import numpy as np
from scipy.spatial import KDTree

from .._learners.encoding import Encoding
from .._learners.scores import standardize
from .evidence import Evidence
from .units import Pairs

_MAX_ROWS = 2048  # searched for neighbours; they show a correlation of 0.07
_N_COORDINATES = (2, 4)  # a map; a map among other strong columns
FEW_ROWS_PER_LEVEL = 5  # a larger level's mean is known well enough to condition on
_N_RUNS = 16  # enough for a t test, and each longer than most memories
_SLOW_SHARE = 0.1  # of the level: with a long memory, that test rejects too often
_SIGNIFICANT = 3  # a z score, twice over: independent rows pass once in a million
_NEGLIGIBLE = 0.01  # a product of correlations that widens an error by 1%


class Doubt(Enum):
    """Why a feature's importance and p-value may be far off."""

    STRUCTURE = "the learner missed part of what the other features say of it"
    ORDER = "it and y both depend on neighbouring rows"
    SPACE = "it and y both depend on rows that are near in other columns"
    LEVELS = "it and y both depend on a category with few rows a level"


def retest(
    evidence: Evidence, encoding: Encoding, columns: np.ndarray
) -> Iterator[tuple[Doubt, float]]:
    """A new p-value for each kind of neighbours that are alike in y and the feature.

    `columns` are the other features', the likeliest first.
    """
    units = evidence.units
    y, unadjusted, own, feature = (
        values[[np.argmax(values.var(axis=1))]]
        for values in (evidence.y, evidence.unadjusted, evidence.own, evidence.feature)
    )
    # Rows that are sorted by y share no more of the feature than y explains.
    residuals = units.residuals([own], np.vstack([y, unadjusted]))
    residuals += units.residuals([unadjusted], own)
    for doubt, pairs in _neighbours(np.flatnonzero(units.weights), encoding, columns):
        # A small level's mean has taken up its rows' noise, so residuals won't tell.
        both = np.vstack([feature, y] if doubt is Doubt.LEVELS else residuals)
        first, second = pairs
        if len(first) > 1 and _are_alike(standardize(both), first, second):
            weights = units.weights[first] + units.weights[second]
            local = evidence.between(Pairs(weights / weights.sum(), None, None, pairs))
            # A row's neighbours are in its trees, so the effect must save in full.
            pvalue = min(local.effect_pvalue(1), local.slopes().pvalue())
            if doubt is Doubt.ORDER:
                # Neighbours do not differ in the feature that a table is sorted by.
                slow = evidence.by_runs(_N_RUNS).slopes().pvalue()
                pvalue = min(1.0, pvalue / (1 - _SLOW_SHARE), slow / _SLOW_SHARE)
            yield doubt, pvalue


def _are_alike(values: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    products = values[:, first] * values[:, second]
    correlations = products.mean(axis=1)
    errors = np.maximum(products.std(axis=1), 1) / np.sqrt(len(first))
    is_clear = (correlations > _SIGNIFICANT * errors).all()
    return bool(is_clear and correlations.prod() > _NEGLIGIBLE)


def _neighbours(
    rows: np.ndarray, encoding: Encoding, columns: np.ndarray
) -> Iterator[tuple[Doubt, np.ndarray]]:
    """Distinct pairs among `rows`: (2, n_pairs)."""
    yield Doubt.ORDER, np.array([rows[:-1], rows[1:]])
    if encoding.is_sparse:
        return
    is_unordered = encoding.table.unordered[columns]
    is_thin = encoding.n_levels[columns] * FEW_ROWS_PER_LEVEL > encoding.n_rows
    for j in columns[is_unordered & is_thin]:
        levels = encoding.table.values[rows, j]
        order = np.argsort(levels, kind="stable")
        pairs = np.array([order[:-1], order[1:]])
        yield Doubt.LEVELS, rows[pairs[:, levels[order[:-1]] == levels[order[1:]]]]
    numeric = columns[~is_unordered][: max(_N_COORDINATES)]
    if not len(numeric):
        return
    # Shuffled, so that tied rows are not paired by their order.
    rows = np.random.default_rng(0).permutation(rows)
    points = encoding.linear[encoding.starts[numeric]][:, rows[: 4 * _MAX_ROWS]].T
    for size in sorted({min(size, len(numeric)) for size in _N_COORDINATES}):
        own = points[:, :size] + np.random.default_rng(0).normal(
            0, 1e-6, (len(points), size)
        )
        nearest = KDTree(own, balanced_tree=False).query(own[:_MAX_ROWS], [2])[1][:, 0]
        asked = np.arange(len(nearest))
        # Two rows that are each other's nearest are one pair.
        is_mutual = (nearest < asked) & (nearest.take(nearest, mode="clip") == asked)
        yield Doubt.SPACE, rows[np.array([asked, nearest])[:, ~is_mutual]]
