"""A table's columns as the test takes them, and the choice among them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._conditioning.learners.learner import Prediction
from .._conditioning.learners.scores import MAX_DUMMIES, normal_scores, rank
from .._conditioning.learners.stagewise import select_columns
from .._conditioning.sampler import Conditioning, Context
from .._data.partition import Partition
from .._runtime.lazy import lazy
from .linear import MAX_OUTPUTS
from .sample import Covariates

_THRESHOLD = 0.5  # for y's columns: a needless one costs little, and a missed one much
N_LEADING = 24  # columns that trees and neighbours see; each costs a pass per tree
_ROWS_PER_TERM = 4  # with fewer, terms that predict neither x nor y cost too much power
_N_BINS = 256  # places for a tree's cut
_FEW_VALUES = 24  # the learner can fit any pattern of so few
_SKEWED = 0.8  # with less of an R² between them, values cannot stand in for scores
_MAX_CACHED = 2**25  # cells; a wide sparse table must not become dense


class Column(NamedTuple):
    lines: np.ndarray  # (n_terms, n), standardized
    scores: np.ndarray
    levels: np.ndarray
    bins: np.ndarray
    order: np.ndarray | None  # the rows by their values, if those are many
    n_levels: int
    is_skewed: bool  # its values cannot stand in for its scores


def standardized(values: np.ndarray) -> np.ndarray:
    """In float64, as an exact sum must stay one. Constants become 0."""
    values = values - values.mean(axis=1, keepdims=True)
    spreads = np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1])
    return values / np.where(spreads > 0, spreads, np.inf)[:, np.newaxis]


def most_terms(n_rows: int) -> int:
    """Of one feature."""
    return max(2, min(MAX_DUMMIES, n_rows // (2 * _ROWS_PER_TERM)))


@dataclass(frozen=True)
class Columns:
    """The columns of a context's table, on the judged `rows`."""

    context: Context
    rows: np.ndarray
    predictors: np.ndarray  # the columns that predict y, the weightiest first
    _cache: dict[int, Column] = field(default_factory=dict)

    @classmethod
    def of(cls, context: Context, rows: np.ndarray, y: np.ndarray) -> "Columns":
        """`y` is (n_outputs, n_rows), on all rows."""
        encoding, y = context.encoding, y[:MAX_OUTPUTS]
        scores = [normal_scores(*rank(one[encoding.sample]), False)[0] for one in y]
        allowed = context.visible[context.feature_of]
        predictors = select_columns(encoding, np.array(scores), allowed, _THRESHOLD)
        return cls(context, rows, predictors)

    def __getitem__(self, j: int) -> Column:
        column = self._cache.get(j) or self._read(j)
        if len(self._cache) * len(self.rows) < _MAX_CACHED:
            self._cache[j] = column
        return column

    def _read(self, j: int) -> Column:
        values = self.context.encoding.raw(np.array([j]), slice(None))[0, self.rows]
        levels, counts = rank(values)
        is_missing = np.isnan(values)
        if self.context.table.unordered[j]:
            common = np.argsort(-counts, kind="stable")[:MAX_DUMMIES]
            lines = levels == common[:, np.newaxis]
        elif is_missing.any():
            fill = 0 if is_missing.all() else values[~is_missing].mean()
            lines = np.array([np.where(is_missing, fill, values), is_missing])
        else:
            lines = values[np.newaxis]
        bins = np.arange(len(counts))
        if len(counts) > _N_BINS:
            bins = (np.cumsum(counts) - counts) * _N_BINS // len(values)
        order = None
        if len(counts) > _FEW_VALUES:
            order = self._shuffled[np.argsort(levels[self._shuffled], kind="stable")]
        lines = standardized(lines.astype(np.float64)) * (len(counts) > 1)
        scores = normal_scores(levels, counts, bool(is_missing.any()))[0]
        is_number = len(counts) > 2 and not self.context.table.unordered[j]
        return Column(
            lines,
            scores,
            levels,
            bins.astype(np.uint8)[levels],
            order,
            len(counts),
            is_number and bool(np.mean(scores * lines[0]) ** 2 < _SKEWED),
        )

    @lazy
    def _shuffled(self) -> np.ndarray:
        """Ties must not go by the table's order, which may follow y."""
        return np.random.default_rng(0).permutation(len(self.rows))

    def terms(self, features: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The `line` and the `curve` of a `Sample` that tests these together."""
        columns = np.concatenate([self.context.columns_of[j] for j in features])
        most = most_terms(len(self.rows))
        some = columns[:: -(-len(columns) // most)].tolist()
        line = np.concatenate([self[j].lines for j in some])[:most]
        curve = [line[:0]]
        for number in filter(None, map(self._as_number, features)):
            curve.append(
                np.array([number.scores**2, number.scores][: 1 + number.is_skewed])
            )
        return line, np.concatenate(curve, dtype=np.float32)[:most]

    def _as_number(self, feature: int) -> Column | None:
        """Its column, if it is one number with enough values to bend."""
        first, *others = self.context.columns_of[feature].tolist()
        if others or self.context.table.unordered[first] or self[first].n_levels < 3:
            return None
        return self[first]

    def covariates(
        self, features: list[int], conditioning: Conditioning, without: np.ndarray
    ) -> Covariates:
        """`without` is the model's prediction after the `features` were exchanged."""
        context, n_rows = self.context, len(self.rows)
        is_given = context.visible & conditioning.covers_all
        is_given[conditioning.conditioned_on], is_given[features] = True, False
        index = conditioning.index
        of_x = np.arange(0) if index is None else index.columns
        # Double selection: what predicts x or y. Others follow while they cost little.
        likely = np.concatenate(
            [of_x[: N_LEADING // 2], self.predictors, of_x[N_LEADING // 2 :]]
        )
        given = np.flatnonzero(is_given[context.feature_of])
        selected = set(likely.tolist()).intersection(given.tolist())
        order = [j for j in likely.tolist() if j in selected]
        lines, n_terms = [np.empty((0, n_rows))], 0
        leading: list[Column] = []
        strata = context.encoding.strata
        factors = [strata.take(self.rows)] if strata else []
        for j in dict.fromkeys([*order, *given[:N_LEADING].tolist()]):
            column = self[j]
            terms = column.lines
            if column.is_skewed:
                terms = np.vstack([terms, column.scores])
            is_needed = j in selected or not conditioning.covers_all
            if len(leading) < N_LEADING and column.n_levels > 1:
                leading.append(column)
            if context.table.unordered[j] and column.n_levels > MAX_DUMMIES:
                if 2 * column.n_levels <= n_rows:
                    factors.append(Partition(column.levels))
            elif (n_terms + len(terms)) * (
                2 if is_needed else _ROWS_PER_TERM
            ) <= n_rows:
                lines.append(terms)
                n_terms += len(terms)
        predictions = [np.empty((0, n_rows))]
        if conditioning.mean is not None and len(of_x):
            predictions.append(self._from_learner(features[0], conditioning.mean))
        if index is not None:
            predictions.append(standardized(index.components[:, self.rows]))
        # Less a small set's mean, its rows' donors mirror their own values.
        uses_model = conditioning.covers_all and not factors
        return Covariates(
            np.concatenate(lines),
            np.concatenate(predictions),
            standardized(without[: MAX_OUTPUTS * uses_model]),
            np.array([c.scores for c in leading], np.float32).reshape(-1, n_rows),
            np.array([c.bins for c in leading], np.uint8).reshape(-1, n_rows),
            [c.order for c in leading if c.order is not None],
            _finest(factors),
        )

    def _from_learner(self, feature: int, mean: Prediction) -> np.ndarray:
        """Its prediction, and for a number that of the other terms that are tested."""
        predicted = mean.predicted[:, self.rows].astype(np.float64)
        if (number := self._as_number(feature)) is None:
            return predicted
        knots = np.sort(mean.targets[0, self.rows])
        order = np.argsort(predicted[0])  # the search for sorted values is far quicker
        value, score = both = np.empty((2, len(order)))
        for out, values in zip(both, (number.lines[0], number.scores), strict=True):
            out[order] = np.interp(predicted[0, order], knots, np.sort(values))
        return np.vstack([predicted, value, score, score**2])


def _finest(factors: list[Partition]) -> list[Partition]:
    """Without those whose means another's imply, as a site's do its region's."""
    kept: list[Partition] = []
    for coarser in sorted(factors, key=lambda factor: -len(factor.sizes)):
        if all(coarser.overlap(finer) < len(coarser.sizes) - 1e-6 for finer in kept):
            kept.append(coarser)
    return kept
