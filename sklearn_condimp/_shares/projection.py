"""The model's prediction from a subset of the features, on unseen rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core.matrix import Matrix
from .._core.projection import Projector
from .._core.records import Nodes
from .._data.table import Table
from .trend import Trend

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


class Member(NamedTuple):
    """A tree and its rows. No cut or value depends on the y of a judged row."""

    nodes: Nodes
    donors: np.ndarray  # int32
    values: np.ndarray  # (n_donors, n_outputs): what the tree or the model predicts
    judged: np.ndarray  # int32


class Projection:
    """`y` (n_rows, n_outputs) and the members' values are centred and of unit scale."""

    def __init__(
        self,
        table: Table,
        feature_of: np.ndarray,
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
        samples = [
            (m.donors, np.ascontiguousarray(m.values, np.float32), as_donor[m.donors])
            for m in members
        ]
        X, unordered = Matrix(table.values), table.unordered.astype(np.uint8)
        self._projectors = [
            Projector(X, unordered, member.nodes, donors, member.judged, *rest)
            for member, (donors, *rest) in zip(members, samples, strict=True)
        ]
        self._min_split = max(_MIN_SPLIT, round(_SPLIT_PER_ROOT * len(y) ** 0.5))
        self._trend = Trend(table, feature_of, samples)
        everything = np.ones(feature_of.max() + 1, dtype=bool)
        self._strength = min(
            _STRENGTHS, key=lambda strength: self._losses(everything, strength).sum()
        )

    def losses(self, known: np.ndarray) -> np.ndarray:
        """Each row's weighted squared error, given a mask of the known features."""
        return self._losses(known, self._strength)

    def _losses(self, known: np.ndarray, strength: float) -> np.ndarray:
        mask = known[self._feature_of].astype(np.uint8)
        columns = np.flatnonzero(mask).astype(np.int32)
        sums = np.zeros((*self._y.shape, len(_PENALTIES)))
        effort = _N_TREE_CUTS, _N_CUTS, self._min_split
        pairs = zip(self._projectors, self._trend.predict(known, strength), strict=True)
        for seed, (projector, trend) in enumerate(pairs, self._seed):
            projector.add_predictions(
                mask, columns, trend, _PENALTIES, *effort, seed, sums
            )
        errors = sums / self._n_judged - self._y[:, :, None]
        losses = np.einsum("ikl,ikl,i->li", errors, errors, self.weights)
        return losses[losses.sum(axis=1).argmin()]
