"""Rows that are not independent, as they share something with their neighbours."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .._learners.encoding import Encoding
from .._learners.scores import standardize
from .evidence import Evidence
from .units import Pairs, Units

# Rows that are searched for their nearest: first enough to show a correlation of 0.1,
# and then, if there is one, enough for the test.
_FEW_ROWS, _MANY_ROWS = 1536, 32_768
# A map; a map among other strong columns; and about the most that can show anything.
_N_COORDINATES = (2, 4, 12)
_TREE_COORDINATES = 4  # in more, comparing all pairs beats a k-d tree
_FEW_VALUES = 24  # the learner can fit any pattern of so few
_MAX_SORTED = 16  # columns that are tried alone, as a date is for its weekday
FEW_ROWS_PER_LEVEL = 5  # a larger level's mean is known well enough to condition on
_N_RUNS = 16  # enough for a t test, and each longer than most memories
_SLOW_SHARE = 0.1  # of the level: with a long memory, that test rejects too often
_SIGNIFICANT = 3  # a z score: with all kinds tried, 2% of features pass by chance
_NEGLIGIBLE = 0.01  # a product of correlations that widens an error by 1%


class Doubt(Enum):
    """Why a feature's importance and p-value may be far off."""

    STRUCTURE = "the learner missed part of what the other features say of it"
    ORDER = "it and y both depend on neighbouring rows"
    SPACE = "it and y both depend on rows that are near in other columns"
    LEVELS = "it and y both depend on a category with few rows a level"


class Retest(NamedTuple):
    kind: Doubt  # of neighbours
    correlation: float  # of their residuals of the feature
    pvalue: float | None  # from their differences; None if y's are independent


def retest(
    evidence: Evidence, encoding: Encoding, columns: np.ndarray
) -> Iterator[Retest]:
    """A new p-value for each kind of neighbours that are alike.

    `columns` are the other features', the likeliest first.
    """
    units = evidence.units
    y, unadjusted, own, feature = (
        values[[np.argmax(values.var(axis=1))]]
        for values in (evidence.y, evidence.unadjusted, evidence.own, evidence.feature)
    )
    # Rows that are sorted by y share no more of the feature than y explains.
    (beyond_y,) = units.residuals([own], np.vstack([y, unadjusted]))
    (left,) = units.residuals([unadjusted], own)
    shared = {
        Doubt.ORDER: _standardize([beyond_y, left], units),
        Doubt.SPACE: _standardize([own, left], units),
        # A small level's mean has taken up its rows' noise, so residuals won't tell.
        Doubt.LEVELS: _standardize([feature, y], units),
    }
    rows = np.flatnonzero(units.weights)
    if units.subjects is not None:
        # A row's copy would be its neighbour of every kind.
        firsts = np.unique(units.subjects.labels[rows], return_index=True)[1]
        rows = rows[np.sort(firsts)]
    for doubt, pairs in _alike(shared, rows, encoding, columns):
        correlation = float(np.mean(np.prod(shared[doubt][0, pairs], axis=0)))
        if not _are_alike(shared[doubt], pairs):
            yield Retest(doubt, correlation, None)
            continue
        weights = units.weights[pairs].sum(axis=0)
        local = evidence.between(Pairs(weights / weights.sum(), None, None, pairs))
        # A row's neighbours are in its trees, so the effect must save in full.
        pvalue = min(local.effect_pvalue(1), local.slopes().pvalue())
        if doubt is Doubt.ORDER:
            # Neighbours do not differ in the feature that a table is sorted by.
            slow = evidence.by_runs(_N_RUNS).slopes().pvalue()
            pvalue = min(1.0, pvalue / (1 - _SLOW_SHARE), slow / _SLOW_SHARE)
        yield Retest(doubt, correlation, pvalue)


def _standardize(arrays: list[np.ndarray], units: Units) -> np.ndarray:
    """Over the judged rows: the residuals of the others mean nothing."""
    values, is_judged = np.vstack(arrays), units.weights > 0
    scaled = np.zeros(values.shape, dtype=np.float32)
    scaled[:, is_judged] = standardize(values[:, is_judged])
    return scaled


def _alike(
    shared: dict[Doubt, np.ndarray],
    rows: np.ndarray,
    encoding: Encoding,
    columns: np.ndarray,
) -> Iterator[tuple[Doubt, np.ndarray]]:
    """Distinct pairs (2, n_pairs) of `rows`, of each kind that is alike.

    `shared` holds the feature and y. Near in other columns, the feature's
    residual alone counts: it shows structure that the learner missed.
    """
    if _are_alike(shared[Doubt.ORDER], pairs := np.array([rows[:-1], rows[1:]])):
        yield Doubt.ORDER, pairs
    if encoding.is_sparse:
        return
    is_unordered = encoding.table.unordered[columns]
    is_thin = encoding.n_levels[columns] * FEW_ROWS_PER_LEVEL > encoding.n_rows
    for j in columns[is_unordered & is_thin]:
        levels = encoding.table.values[rows, j]
        order = np.argsort(levels, kind="stable")
        pairs = np.array([order[:-1], order[1:]])
        pairs = rows[pairs[:, levels[order[:-1]] == levels[order[1:]]]]
        if _are_alike(shared[Doubt.LEVELS], pairs):
            yield Doubt.LEVELS, pairs
    numeric, own = columns[~is_unordered], shared[Doubt.SPACE][:1]
    is_judged = np.isin(np.arange(encoding.n_rows), rows, kind="table")
    for j in numeric[encoding.n_levels[numeric] > _FEW_VALUES][:_MAX_SORTED]:
        order = encoding.sorted_rows(j)
        order = order[is_judged[order]]
        if _are_alike(own, pairs := np.array([order[:-1], order[1:]])):
            yield Doubt.SPACE, pairs
    for size in sorted({min(size, len(numeric)) for size in _N_COORDINATES} - {0, 1}):
        points = encoding.linear[encoding.starts[numeric[:size]]]
        if _are_alike(own, pairs := _nearest(points, rows, _FEW_ROWS)):
            is_all = len(rows) <= _FEW_ROWS or size > _TREE_COORDINATES
            yield Doubt.SPACE, pairs if is_all else _nearest(points, rows, _MANY_ROWS)


def _are_alike(values: np.ndarray, pairs: np.ndarray) -> bool:
    if pairs.shape[1] < 2:
        return False
    products = values.take(pairs[0], axis=1) * values.take(pairs[1], axis=1)
    correlations = products.mean(axis=1)
    errors = np.maximum(products.std(axis=1), 1) / np.sqrt(pairs.shape[1])
    is_clear = (correlations > _SIGNIFICANT * errors).all()
    return bool(is_clear and correlations.prod() > _NEGLIGIBLE)


def _nearest(points: np.ndarray, rows: np.ndarray, most: int) -> np.ndarray:
    """Pair some of `rows` with their nearest. `points` is (n_coordinates, n_rows)."""
    rng = np.random.default_rng(0)
    rows = rng.choice(rows, min(most, len(rows)), replace=False)
    # The noise breaks ties, which would otherwise make one row everybody's nearest.
    own = points[:, rows].T + 1e-6 * rng.random((len(rows), len(points)))
    if len(points) <= _TREE_COORDINATES:
        nearest = KDTree(own, balanced_tree=False).query(own, [2])[1][:, 0]
    else:
        own = (own + 1e-2 * rng.random(own.shape)).astype(np.float32)
        closeness = own @ own.T
        closeness -= closeness.diagonal() / 2
        np.fill_diagonal(closeness, -np.inf)
        nearest = closeness.argmax(axis=1)
    asked = np.arange(len(rows))
    # Two rows that are each other's nearest are one pair.
    is_repeated = (nearest < asked) & (nearest[nearest] == asked)
    return rows[np.array([asked, nearest])[:, ~is_repeated]]
