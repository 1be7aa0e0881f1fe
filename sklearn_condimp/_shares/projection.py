"""The error of the model's mean prediction, given a subset of the features."""

import hashlib
from collections.abc import Sequence

import numpy as np

from .._core.matrix import Matrix
from .._core.projection import Projector, squared_errors
from .._data.table import Table, kernel_layout
from .trend import Member, Trend, each_column, find_factors, without_unlearned_levels

# In rows: from cells that count in full to the trend alone. Each subset takes the best.
_PENALTIES = np.array([0.3, 1, 3, 10, 30, 100, 300, 1e4])
# A trend helps with slopes, and is in the way of steps. The full set takes the best.
_STRENGTHS = (0.0, 0.5, 1.0)
# Of a cell's four cuts. The tree's find what matters among many features. The others
# are random, and reach the features that the tree passed over for a stand-in.
_N_TREE_CUTS = 2
# Cells are divided down to four donors, or this times the root of the rows. Finer ones
# double the time, and are mostly shrunk away.
_MIN_SPLIT, _SPLIT_PER_ROOT = 4, 0.2
# Pairs of runs with other cuts, to see how far chance moves a score, and the standard
# deviations that it may part two scores by, of which one was picked as the largest.
_N_RERUNS, _CHANCE = 8, 5.0


class Projection:
    """The `members`, projected on any subset of the features.

    `y` and the model's `predictions` have shape (n_rows, n_outputs). They and the
    members' values are centred and of unit scale. `is_predicted` masks the rows that
    have a prediction, and `feature_of` gives the feature of each column of the `table`.
    """

    def __init__(
        self,
        table: Table,
        feature_of: np.ndarray,
        members: Sequence[Member],
        y: np.ndarray,
        predictions: np.ndarray,
        is_predicted: np.ndarray,
        weights: np.ndarray,
        n_units: int,
        seed: int,
    ) -> None:
        self._feature_of, self._seed = feature_of, seed
        self._y, self._predictions = y, predictions
        self._n_judged = np.bincount(
            np.concatenate([member.judged for member in members]), minlength=len(y)
        )
        self.weights = weights * (self._n_judged > 0)
        # A row in most bags, for its weight or its copies, must not count twice.
        as_donor = weights / (1 + len(members) - self._n_judged)
        as_donor = (as_donor / as_donor.mean()).astype(np.float32)
        factors = find_factors(table, feature_of, n_units)
        members = [
            without_unlearned_levels(
                member, factors.values(), predictions, as_donor * is_predicted
            )
            for member in members
        ]
        self._trend = Trend(table, feature_of, factors, members, as_donor)
        X = Matrix(kernel_layout(table.values.T))
        self._projectors = [
            Projector(
                X,
                table.unordered.astype(np.uint8),
                member.nodes,
                member.donors,
                member.judged,
                np.ascontiguousarray(member.values, np.float32),
                as_donor[member.donors],
                max(_MIN_SPLIT, round(_SPLIT_PER_ROOT * len(y) ** 0.5)),
            )
            for member in members
        ]
        self._everything = np.ones(feature_of.max() + 1, dtype=bool)
        self._strength = min(
            _STRENGTHS,
            key=lambda s: min(self.weights @ self._errors(self._everything, s, y)),
        )

    def losses(self, known: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        """Return each row's weighted squared error, given a mask of known features."""
        errors = self._errors(known, self._strength, self._y if y is None else y)
        return self.weights * errors[:, np.argmin(self.weights @ errors)]

    def missed(self) -> float:
        """Return the part of the predictions' variance that the projection misses."""
        deviations = self._predictions - np.average(self._predictions, 0, self.weights)
        lost = self.losses(self._everything, self._predictions).sum()
        return float(lost / (self.weights @ (deviations**2).sum(axis=1) or np.inf))

    def resolution(self) -> float:
        """Return the largest gap between two summed losses that may be due to chance.

        The random cuts make one. They are rerun without one feature at a time, since
        with all the trend may suffice. The trend makes one of about a row's loss,
        which is what a term that fits only noise costs.
        """
        features, gaps = np.arange(len(self._everything)), []
        for k in range(_N_RERUNS):
            known = features != k * len(features) // _N_RERUNS
            first, second = (
                self.weights @ self._errors(known, self._strength, self._y, rerun)
                for rerun in (2 * k, 2 * k + 1)
            )
            # With luck a subset takes finer cells, so their noise is what counts.
            finer = max((first + second).argmin() - 2, 0)
            gaps.append(first[finer] - second[finer])
        of_cuts = _CHANCE * np.sqrt(np.mean(np.square(gaps)) / 2)
        of_trend = self.losses(self._everything)[self.weights > 0].mean()
        return float(max(of_cuts, of_trend))

    def _errors(
        self, known: np.ndarray, strength: float, y: np.ndarray, rerun: int = 0
    ) -> np.ndarray:
        """Return squared errors (n_rows, n_penalties), less the estimate's variance.

        That variance is no fault of the features. Left in, it would charge each of
        them for its number of terms, and move shares from fine shapes to plain slopes.
        """
        mask = known[self._feature_of].astype(np.uint8)
        columns = np.flatnonzero(mask).astype(np.int32)
        sums = np.zeros((*y.shape, 2, len(_PENALTIES)), dtype=np.float32)
        trends = self._trend.predict(known, strength)
        pairs = zip(self._projectors, trends, strict=True)
        first_seed = self._seed + rerun * len(self._projectors)
        for seed, (projector, trend) in enumerate(pairs, first_seed):
            projector.add_predictions(
                mask, columns, trend, _PENALTIES, _N_TREE_CUTS, seed, sums
            )
        errors = squared_errors(sums, self._n_judged, y)
        errors -= self._trend.variance(trends)[:, np.newaxis]
        return errors


class Copies:
    """Features that tell exactly what others do: copies, in any units, and constants.

    Subsets that know the same are projected alike, so that chance cannot part them.
    """

    def __init__(self, table: Table, feature_of: np.ndarray) -> None:
        self._orders = [set[bytes]() for _ in range(feature_of.max() + 1)]
        for feature, column in zip(feature_of, each_column(table), strict=True):
            self._orders[feature] |= _order(column)
        # For each feature, the first that tells the same.
        self.originals = np.array([self._orders.index(each) for each in self._orders])

    def implied(self, known: np.ndarray) -> np.ndarray:
        """Mask the known features, and those that they hold a copy of."""
        orders = set[bytes]().union(*(self._orders[j] for j in np.flatnonzero(known)))
        return np.array([each <= orders for each in self._orders])


def _order(column: np.ndarray) -> set[bytes]:
    """Digest how a column sorts the rows, up or down. A constant has no order."""
    is_gap = np.isnan(column)
    ranks = np.unique(column[~is_gap], return_inverse=True)[1]
    if is_gap.all() or not (is_gap.any() or ranks.any()):
        return set()
    either = min(ranks.tobytes(), (ranks.max() - ranks).tobytes())
    return {hashlib.sha256(either + is_gap.tobytes()).digest()}
