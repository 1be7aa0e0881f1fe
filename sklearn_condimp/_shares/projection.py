"""The model's prediction from a subset of the features, on unseen rows."""

from collections.abc import Sequence

import numpy as np

from .._core.matrix import Matrix
from .._core.projection import Projector
from .._data.table import Table
from .trend import Member, Trend

# In rows: from cells that count in full to the trend alone. Each subset takes the best.
_PENALTIES = np.array([0.3, 1, 3, 10, 30, 100, 300, 1e4])
# A trend helps with slopes, and is in the way of steps. The full set takes the best.
_STRENGTHS = (0.0, 0.5, 1.0)
# A cell takes the best of four cuts. The tree's two find what matters among many
# features. The random ones reach those that the tree passed over for a stand-in.
_N_TREE_CUTS, _N_CUTS = 2, 4
# Cells are divided down to four donors, or this times the root of the rows. Finer ones
# double the time, and are mostly shrunk away.
_MIN_SPLIT, _SPLIT_PER_ROOT = 4, 0.2
# Pairs of runs with other cuts, to see how far chance moves a score, and the standard
# deviations that it may part two scores by, of which one was picked as the largest.
_N_RERUNS, _CHANCE = 8, 5.0


def _best(losses: np.ndarray) -> np.ndarray:
    return losses[losses.sum(axis=1).argmin()]


class Projection:
    """`y` (n_rows, n_outputs) and the members' values are centred and of unit scale.

    The first `n_profiles` columns of the table are the model's profiles.
    """

    def __init__(
        self,
        table: Table,
        feature_of: np.ndarray,
        n_profiles: int,
        members: Sequence[Member],
        y: np.ndarray,
        weights: np.ndarray,
        seed: int,
    ) -> None:
        self._feature_of, self._y, self._seed = feature_of, y, seed
        n_judged = np.bincount(
            np.concatenate([member.judged for member in members]), minlength=len(y)
        )
        self._n_judged = np.maximum(n_judged, 1)[:, None, None]
        self.weights = weights * (n_judged > 0)
        # A row in most bags, for its weight or its copies, must not count twice.
        as_donor = weights / (1 + len(members) - n_judged)
        as_donor = (as_donor / as_donor.mean()).astype(np.float32)
        values = [np.ascontiguousarray(m.values, np.float32) for m in members]
        members = [m._replace(values=v) for m, v in zip(members, values, strict=True)]
        X, unordered = Matrix(table.values), table.unordered.astype(np.uint8)
        self._projectors = [
            Projector(
                X, unordered, m.nodes, m.donors, m.judged, m.values, as_donor[m.donors]
            )
            for m in members
        ]
        self._min_split = max(_MIN_SPLIT, round(_SPLIT_PER_ROOT * len(y) ** 0.5))
        self._trend = Trend(table, feature_of, n_profiles, members, as_donor, y)
        self._everything = np.ones(feature_of.max() + 1, dtype=bool)
        self._strength = min(
            _STRENGTHS,
            key=lambda strength: _best(
                self._losses(self._everything, strength, y)
            ).sum(),
        )

    def losses(self, known: np.ndarray) -> np.ndarray:
        """Each row's weighted squared error, given a mask of the known features."""
        return _best(self._losses(known, self._strength, self._y))

    def missed(self, predictions: np.ndarray) -> float:
        """The part of their variance that all the features fail to reproduce."""
        deviations = predictions - np.average(predictions, 0, self.weights)
        lost = _best(self._losses(self._everything, self._strength, predictions)).sum()
        return float(lost / (self.weights @ (deviations**2).sum(axis=1) or np.inf))

    def resolution(self) -> float:
        """The largest gap between two summed losses that says nothing of the features.

        The random cuts make one. They are rerun without one feature at a time, since
        with all the trend may suffice. The trend makes one of about a row's loss,
        which is what a term that fits only noise costs.
        """
        features, gaps = np.arange(len(self._everything)), []
        for k in range(_N_RERUNS):
            known = features != k * len(features) // _N_RERUNS
            first, second = (
                self._losses(known, self._strength, self._y, rerun).sum(axis=1)
                for rerun in (2 * k, 2 * k + 1)
            )
            # With luck a subset takes finer cells, so their noise is what counts.
            finer = max((first + second).argmin() - 2, 0)
            gaps.append(first[finer] - second[finer])
        of_cuts = _CHANCE * np.sqrt(np.mean(np.square(gaps)) / 2)
        of_trend = self.losses(self._everything)[self.weights > 0].mean()
        return float(max(of_cuts, of_trend))

    def _losses(
        self, known: np.ndarray, strength: float, target: np.ndarray, rerun: int = 0
    ) -> np.ndarray:
        """(n_penalties, n_rows)."""
        mask = known[self._feature_of].astype(np.uint8)
        columns = np.flatnonzero(mask).astype(np.int32)
        sums = np.zeros((*self._y.shape, len(_PENALTIES)))
        effort = _N_TREE_CUTS, _N_CUTS, self._min_split
        pairs = zip(self._projectors, self._trend.predict(known, strength), strict=True)
        first_seed = self._seed + rerun * len(self._projectors)
        for seed, (projector, trend) in enumerate(pairs, first_seed):
            projector.add_predictions(
                mask, columns, trend, _PENALTIES, *effort, seed, sums
            )
        errors = sums / self._n_judged - target[:, :, None]
        return np.einsum("ikl,ikl,i->li", errors, errors, self.weights)
