"""Send a tree's own bag down it, and compare with what the fit left in its nodes."""

from typing import Any

import numpy as np
import sklearn
from scipy import sparse

from .._core.subtrees import sum_subtrees
from .._data.survival import Times
from .._data.target import Target
from .trees import Tree

# Until 1.8, a split on a column with NaN could put a row or two on the wrong side.
_MISPLACES_ROWS = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 8)
_MISPLACED_PER_SPLIT = 2


def may_be_misplaced(values: np.ndarray) -> bool:
    """Whether a fit on these values may disagree with its own `predict`."""
    if not _MISPLACES_ROWS or sparse.issparse(values):
        return False
    return bool(np.isnan(values).any())


def _slack(nodes: Any) -> np.ndarray:
    slack = _MISPLACED_PER_SPLIT * (nodes.compute_node_depths() - 1.0)
    # The same fault can leave a threshold of NaN, below which any row may stray.
    lost = np.flatnonzero(np.isnan(nodes.threshold))
    while len(lost := lost[nodes.children_left[lost] >= 0]):
        lost = np.append(nodes.children_left[lost], nodes.children_right[lost])
        slack[lost] = nodes.n_node_samples[0]
    return slack


class Replay:
    """The distinct in-bag `rows` of a tree, each drawn `counts` times, by leaf."""

    def __init__(
        self,
        tree: Tree,
        rows: np.ndarray,
        leaves: np.ndarray,
        counts: np.ndarray,
        inexact: bool,
    ) -> None:
        self.tree, self.rows, self.leaves = tree, rows, leaves
        self.counts, self.inexact = counts.astype(np.float64), inexact
        self.nodes = tree.estimator.tree_
        # The rows by which each node may differ from the fit's.
        self.slack = _slack(self.nodes) if inexact else np.zeros(self.nodes.node_count)

    def _sums(self, per_row: np.ndarray) -> np.ndarray:
        nodes = self.nodes
        columns = np.ascontiguousarray(per_row.reshape(len(self.rows), -1))
        return sum_subtrees(
            nodes.children_left, nodes.children_right, self.leaves, columns
        )

    def fits_rows(self) -> bool:
        expected = self.nodes.n_node_samples
        # Bagging may hand a tree its bag as repeated rows instead of as weights.
        repeated = expected[0] == self.counts.sum()
        counted = self.counts if repeated else np.ones(len(self.rows))
        # Zero-weight rows in the bag were not counted, so a surplus proves nothing.
        shortfall = expected - self._sums(counted)[:, 0]
        return bool((shortfall <= self.slack * counted.max()).all())

    def fits_target(
        self, target: Target, values: np.ndarray, weights: np.ndarray
    ) -> bool:
        """Whether the nodes' `values` come from `target`, as far as can be told."""
        if target.is_survival:
            return self._fits_risks(Times.read(target.y), values[:, 0], weights)
        y, grown = target.values[self.rows], self.tree.estimator
        tolerance = 1e-6 * np.ptp(y, axis=0) + 1e-9 * np.abs(y).max(axis=0)
        is_clipped = grown.monotonic_cst is not None
        # The fit's weights are not public, but the nodes' weights confirm a guess.
        guesses = self.counts, self.counts * weights[self.rows]
        is_known = self.tree.holds_means or grown.criterion == "absolute_error"
        if is_known and (confirmed := list(filter(self._is_weighed_by, guesses))):
            return any(
                self._fits_moments(y, values, weighed, tolerance, is_clipped)
                for weighed in confirmed
            )
        if is_clipped:
            return True
        if len(target.classes) == 1 and not self.inexact:
            fitted = self._class_counts(values)
            if fitted is not None:
                return np.array_equal(fitted, self._sums(self.counts[:, None] * y))
        return self._is_in_range(y, values, tolerance)

    def _fits_risks(self, times: Times, risks: np.ndarray, weights: np.ndarray) -> bool:
        """A leaf's risk is its Nelson-Aalen estimate, summed over the event times."""
        event, rank = times.event[self.rows], times.rank[self.rows]
        event_times = np.unique(times.rank[times.event])
        n_later = len(event_times) - np.searchsorted(event_times, rank)
        # In this order a leaf's rows are together, so its own are a difference of sums.
        keys = self.leaves.astype(np.int64) * len(times.rank) + rank
        order = np.argsort(keys)
        starts, ends = np.searchsorted(
            keys[order], [keys, keys - rank + len(times.rank)]
        )
        guesses = self.counts, self.counts * weights[self.rows]
        fits = []
        for weighed in filter(self._is_weighed_by, guesses):
            sums = np.append(0, np.cumsum(weighed[order]))
            jumps = weighed * event / (sums[ends] - sums[starts]).clip(1e-300)
            found = np.bincount(self.leaves, jumps * n_later)[self.leaves]
            fits.append(np.allclose(found, risks[self.leaves], 1e-6, 1e-9))
        return any(fits) or not fits or self.inexact

    def _is_weighed_by(self, weighed: np.ndarray) -> bool:
        if self.tree.class_weight == "balanced_subsample":
            return False  # those weights add up to the bag's size too
        expected = self.nodes.weighted_n_node_samples
        tolerance = self.slack * weighed.max() + 1e-9 * expected[0]
        return bool((np.abs(self._sums(weighed)[:, 0] - expected) <= tolerance).all())

    def _fits_moments(
        self,
        y: np.ndarray,
        values: np.ndarray,
        weighed: np.ndarray,
        tolerance: np.ndarray,
        is_clipped: bool,
    ) -> bool:
        total = weighed.sum()
        if self.tree.estimator.criterion == "absolute_error":
            deviation = weighed @ np.abs(y - values[0]).mean(axis=1) / total
            return abs(deviation - self.nodes.impurity[0]) <= tolerance.max()
        errors = self._sums(weighed[:, None] * y) - values * self._sums(weighed)
        allowed = total * tolerance + np.outer(
            2 * self.slack * weighed.max(), np.ptp(y, axis=0)
        )
        # Monotonic constraints clip every node but the root.
        return bool((np.abs(errors) <= allowed)[: 1 if is_clipped else None].all())

    def _class_counts(self, values: np.ndarray) -> np.ndarray | None:
        """Each node's draws of each class, if the fit's weights went by class alone."""
        mass = values * self.nodes.weighted_n_node_samples[:, None]
        draws = self._sums(self.counts)[:, 0]
        shares = mass / np.where(mass[0] > 0, mass[0], 1)
        per_class, _, rank, _ = np.linalg.lstsq(shares, draws, rcond=1e-9)
        counts = shares * per_class
        is_known = (
            rank == np.count_nonzero(mass[0])
            and np.allclose(counts, counts.round(), rtol=0, atol=1e-6)
            and np.array_equal(counts.round().sum(axis=1), draws)
            # Otherwise some rows had no weight, and their draws are in no class.
            and self.nodes.n_node_samples[0] == len(self.rows)
        )
        return counts.round() if is_known else None

    def _is_in_range(
        self, y: np.ndarray, values: np.ndarray, tolerance: np.ndarray
    ) -> bool:
        """Whatever the weights, a leaf's value lies between its rows' targets."""
        leaves = self.leaves
        above, below = np.zeros((2, *values.shape), dtype=bool)
        for reached, side in ((above, 1), (below, -1)):
            row, column = np.nonzero(side * (y - values[leaves]) >= -tolerance)
            reached[leaves[row], column] = True
        is_wrong = ~(above & below).all(axis=1)[np.unique(leaves)]
        return is_wrong.sum() <= (2 + len(is_wrong) / 4 if self.inexact else 0)
