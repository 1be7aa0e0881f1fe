"""A ridge regression on any subset of the features, for each projected tree.

Cell means are flat, so they miss a part of every slope, and the more so the more
features are known. That would shift shares from features that act jointly to those
that act alone. So the cells average only what this trend leaves.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from .._core.records import Nodes
from .._data.table import Table

# The trend is solved for each tree and subset, at the cube of this.
_MAX_TERMS, _MAX_PRODUCTS = 128, 32
# A product's t-value must pass this. Few of thousands do by chance, so choosing them on
# all rows does not flatter the out-of-bag error.
_MIN_T = 4.0
# Cosines of a column's ranks follow steps and waves. Each needs rows to pay its way,
# unless their squared t-values sum to this, as they do by chance once in a thousand.
_MAX_COSINES, _ROWS_PER_COSINE, _MIN_CHI2 = 5, 75, 20.5
# In standard deviations. A normal column loses nothing, and an outlier its leverage.
_CLIP = 4.0
# In rows. It settles collinear terms, and tames a trend on few rows.
_RIDGE = 2.0
# The scale of a number's other terms. Being less likely than a line, they shrink more.
_CURVE = 0.3
# A column of so few values may hold an OrdinalEncoder's codes, which follow no curve.
# Each gets a term, if there are enough rows to learn it from.
_MAX_CODES, _ROWS_PER_CODE = 20, 30
# A feature with more indicators than this can fit the noise of the unknown features,
# and its profile may leave them nothing to do. So each subset takes the best penalty
# for them, in units of their sum of squares, by the errors of a few trees.
_MAX_FREE_LEVELS, _LEVEL_PENALTIES, _N_TRIAL_TREES = 5, (0, 0.3, 1.5, 1000), 3


class Member(NamedTuple):
    """A tree and its rows. No cut or value depends on the y of a judged row."""

    nodes: Nodes
    donors: np.ndarray  # int32
    values: np.ndarray  # (n_donors, n_outputs): what the tree or the model predicts
    judged: np.ndarray  # int32


class Trend:
    """`weights` are those of the rows as donors."""

    def __init__(
        self,
        table: Table,
        feature_of: np.ndarray,
        n_profiles: int,
        members: Sequence[Member],
        weights: np.ndarray,
        y: np.ndarray,
    ) -> None:
        pooled = _Pooled(members, weights)
        n_columns = len(feature_of) - n_profiles
        n_free = len(y) // (_ROWS_PER_COSINE * n_columns)
        terms, _ = _make_terms(table, feature_of, n_profiles, lambda _: n_free)
        residuals = pooled.residuals(terms)

        def n_cosines(cosines: np.ndarray) -> int:
            t_values = _t_values(cosines, terms[:1], residuals)
            return len(cosines) if np.sum(t_values**2) > _MIN_CHI2 else n_free

        terms, features = _make_terms(table, feature_of, n_profiles, n_cosines)
        first, second = _choose_products(terms, pooled.residuals(terms))
        self._terms = np.vstack([terms, terms[first] * terms[second]])
        # The two features that each term needs, which are the same but for a product.
        self._needs = np.hstack([[features] * 2, features[np.array([first, second])]])
        self._is_level = np.pad(_among_many_levels(terms, features), (0, len(first)))
        self._trials = [
            (m.judged, y[m.judged], weights[m.judged]) for m in members[:_N_TRIAL_TREES]
        ]
        grams, moments = [], []
        for member in members:
            terms = self._terms[:, member.donors].astype(np.float64)
            weighted = terms * weights[member.donors]
            grams.append(weighted @ terms.T)
            moments.append(weighted @ member.values)
        self._grams = np.array(grams) + _RIDGE * np.eye(len(self._terms))
        self._moments = np.array(moments)

    def predict(self, known: np.ndarray, strength: float) -> Iterator[np.ndarray]:
        """Each tree's trend (n_rows, n_outputs) in the `known` features."""
        is_usable = np.append(known & (strength > 0), True)
        used = np.flatnonzero(is_usable[self._needs].all(axis=0))
        grams, terms = self._grams[:, used[:, None], used], self._terms[used].T
        moments, levels = self._moments[:, used], np.diag(self._is_level[used])

        def solve(penalty: float, n_trees: int | None = None) -> np.ndarray:
            penalized = grams[:n_trees] * (1 + penalty * levels)
            return np.linalg.solve(penalized, moments[:n_trees]).astype(np.float32)

        def error(penalty: float) -> float:
            trials = zip(solve(penalty, _N_TRIAL_TREES), self._trials, strict=True)
            return sum(
                np.sum(weights @ ((terms @ slopes)[rows] - y) ** 2)
                for slopes, (rows, y, weights) in trials
            )

        slopes = solve(min(_LEVEL_PENALTIES, key=error) if levels.any() else 0)
        # The intercept stays whole: the cells' means are shrunk towards the trend.
        slopes[:, 1:] *= strength
        return (terms @ each for each in slopes)


def _among_many_levels(terms: np.ndarray, features: np.ndarray) -> np.ndarray:
    """A mask of the indicators of the features that have many."""
    is_indicator = np.array([np.isin(t, [t.min(), t.max()]).all() for t in terms])
    counts = np.bincount(features + 1, is_indicator)[features + 1]
    return is_indicator & (counts > _MAX_FREE_LEVELS)


class _Pooled:
    """All the trees' donors as one sample, on which the terms are chosen."""

    def __init__(self, members: Sequence[Member], as_donor: np.ndarray) -> None:
        self._weights = np.zeros(len(as_donor))
        self._totals = np.zeros((len(as_donor), members[0].values.shape[1]))
        for _, donors, values, _ in members:
            self._weights[donors] += as_donor[donors] / len(members)
            self._totals[donors] += as_donor[donors, None] * values / len(members)

    def residuals(self, terms: np.ndarray) -> np.ndarray:
        """(n_rows, n_outputs): what a regression on `terms` leaves, times a weight."""
        gram = (terms * self._weights) @ terms.T + _RIDGE * np.eye(len(terms))
        fitted = terms.T @ np.linalg.solve(gram, terms @ self._totals)
        return self._totals - self._weights[:, None] * fitted


def _t_values(left: np.ndarray, right: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """For each product of a `left` and a `right` term, the largest over the outputs."""
    t_values = np.zeros((len(left), len(right)))
    for column in residuals.T:
        errors = np.sqrt((left * column) ** 2 @ right.T**2)
        scores = np.abs((left * column) @ right.T)
        t_values = np.maximum(t_values, scores / np.maximum(errors, 1e-300))
    return t_values


def _choose_products(
    terms: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The pairs of terms whose product follows what the additive trend leaves.

    Each is tested alone, so that a copy or a proxy gets the products of its original.
    """
    t_values = _t_values(terms, terms, residuals)
    first, second = np.nonzero(np.triu(t_values > _MIN_T))
    best = np.argsort(-t_values[first, second], kind="stable")[:_MAX_PRODUCTS]
    return first[best], second[best]


def _make_terms(
    table: Table,
    feature_of: np.ndarray,
    n_profiles: int,
    n_cosines: Callable[[np.ndarray], int],
) -> tuple[np.ndarray, np.ndarray]:
    """The terms (n_terms, n_rows) and the feature of each. The intercept's is -1.

    `n_cosines` says how many of a column's cosines to keep.
    """
    values = table.values
    values = values.tocsc() if sparse.issparse(values) else values
    by_feature = []
    for feature in np.unique(feature_of):
        columns = np.flatnonzero(feature_of == feature)
        if sparse.issparse(values):
            columns = columns[
                np.argsort(-np.diff(values.indptr)[columns], kind="stable")
            ]
        by_feature.append(
            (
                feature,
                _feature_terms(values, table.unordered, columns, n_profiles, n_cosines),
            )
        )
    terms, features = [np.ones(values.shape[0], dtype=np.float32)], [-1]
    # In turns, so that a feature of many levels leaves room for the others.
    while by_feature and len(terms) < _MAX_TERMS:
        feature, source = by_feature.pop(0)
        if (term := next(source, None)) is not None:
            terms.append(term.astype(np.float32))
            features.append(feature)
            by_feature.append((feature, source))
    return np.array(terms), np.array(features)


def _feature_terms(
    values: Any,
    unordered: np.ndarray,
    columns: np.ndarray,
    n_profiles: int,
    n_cosines: Callable[[np.ndarray], int],
) -> Iterator[np.ndarray]:
    for j in columns:
        column = values[:, [j]].toarray() if sparse.issparse(values) else values[:, j]
        column = column.ravel().astype(np.float64)
        is_gap = ~np.isfinite(column)
        levels, counts = np.unique(column[~is_gap], return_counts=True)
        if len(levels) > 1 and not unordered[j]:
            line = _standardize(np.where(is_gap, column[~is_gap].mean(), column))
            line = _standardize(line.clip(-_CLIP, _CLIP))
            yield line
            if j < n_profiles:  # it has the model's shape already
                continue
            if len(levels) > 2:
                # Like a square near the mean, but straight in the tails.
                yield _CURVE * _standardize(np.hypot(1, line))
            if len(levels) > _MAX_CODES:
                angles = np.pi * (rankdata(line) - 0.5) / len(line)
                # The first cosine would be nearly the line, and the second the curve.
                waves = np.cos(np.outer(3 + np.arange(_MAX_COSINES), angles))
                cosines = np.array([_standardize(wave) for wave in waves])
                yield from _CURVE * cosines[: n_cosines(cosines)]
        may_be_codes = 3 < len(levels) <= min(_MAX_CODES, len(column) / _ROWS_PER_CODE)
        if unordered[j] or may_be_codes:
            order = np.argsort(-counts, kind="stable")
            for level in levels[order[counts[order] > 1]]:
                yield (1 if unordered[j] else _CURVE) * _standardize(column == level)
        if len(levels) and is_gap.any():
            yield _standardize(is_gap)


def _standardize(term: np.ndarray) -> np.ndarray:
    return (term - term.mean()) / (term.std() or 1)
