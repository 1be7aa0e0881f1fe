"""Rows that are not independent, as they share something with their neighbours."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from .._core.neighbours import likeness
from .._learners.scores import standardize
from .evidence import Evidence
from .pairs import TREE_COORDINATES, Neighbours
from .units import Pairs, Units

# Rows that are searched for their nearest: first enough to show a correlation of 0.1,
# and then, if there is one, enough for the test.
_FEW_ROWS, _MANY_ROWS = 1536, 32_768
# A map; a map among other strong columns; and about the most that can show anything.
_N_COORDINATES = (2, 4, 12)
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
    evidence: Evidence, neighbours: Neighbours, columns: np.ndarray
) -> Iterator[Retest]:
    """A new p-value for each kind of neighbours that are alike.

    `columns` are the other features', the likeliest first.
    """
    units = evidence.units
    y, unadjusted, own, feature = (
        values if len(values) == 1 else values[[np.argmax(values.var(axis=1))]]
        for values in (evidence.y, evidence.unadjusted, evidence.own, evidence.feature)
    )
    # Rows that are sorted by y share no more of the feature than y explains.
    (beyond_y,) = units.residuals([own], np.vstack([y, unadjusted]))
    (left,) = units.residuals([unadjusted], own)
    scaled = _standardize([beyond_y, left, own, left, feature, y], units)
    shared = {
        Doubt.ORDER: scaled[:2],
        Doubt.SPACE: scaled[2:4],
        # A small level's mean has taken up its rows' noise, so residuals won't tell.
        Doubt.LEVELS: scaled[4:],
    }
    for doubt, pairs in _alike(shared, neighbours, columns):
        correlation = likeness(shared[doubt][:1], pairs)[0]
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
    if is_judged.all():
        return standardize(values)
    scaled = np.zeros(values.shape, dtype=np.float32)
    scaled[:, is_judged] = standardize(values[:, is_judged])
    return scaled


def _alike(
    shared: dict[Doubt, np.ndarray], neighbours: Neighbours, columns: np.ndarray
) -> Iterator[tuple[Doubt, np.ndarray]]:
    """The pairs of each kind of neighbours that are alike.

    `shared` holds the feature and y. Near in other columns, the feature's
    residual alone counts: it shows structure that the learner missed.
    """
    if _are_alike(shared[Doubt.ORDER], neighbours.in_order):
        yield Doubt.ORDER, neighbours.in_order
    if (encoding := neighbours.encoding).is_sparse:
        return
    is_unordered = encoding.table.unordered[columns]
    is_thin = encoding.n_levels[columns] * FEW_ROWS_PER_LEVEL > encoding.n_rows
    for j in columns[is_unordered & is_thin]:
        if _are_alike(shared[Doubt.LEVELS], pairs := neighbours.in_level(j)):
            yield Doubt.LEVELS, pairs
    numeric, own = columns[~is_unordered], shared[Doubt.SPACE][:1]
    for j in numeric[encoding.n_levels[numeric] > _FEW_VALUES][:_MAX_SORTED].tolist():
        if _are_alike(own, pairs := neighbours.along(j)):
            yield Doubt.SPACE, pairs
    for size in sorted({min(size, len(numeric)) for size in _N_COORDINATES} - {0, 1}):
        if _are_alike(own, pairs := neighbours.nearest(numeric[:size], _FEW_ROWS)):
            if len(neighbours.rows) > _FEW_ROWS and size <= TREE_COORDINATES:
                pairs = neighbours.nearest(numeric[:size], _MANY_ROWS)
            yield Doubt.SPACE, pairs


def _are_alike(values: np.ndarray, pairs: np.ndarray) -> bool:
    if pairs.shape[1] < 2:
        return False
    product, least_score = likeness(values, pairs)
    return least_score > _SIGNIFICANT and product > _NEGLIGIBLE
