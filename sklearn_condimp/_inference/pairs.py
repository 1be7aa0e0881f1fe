"""Pairs of rows that are neighbours. All features ask for much the same ones."""

import numpy as np
from scipy.spatial import KDTree

from .._core.neighbours import nearest_others
from .._learners.encoding import Encoding
from .units import Units

TREE_COORDINATES = 4  # in more, comparing all pairs beats a k-d tree
_TREE_ROWS = 700  # in fewer, likewise
_KEPT_CELLS = 2**22  # of the pairs that are remembered: 32 MB


class Neighbours:
    """Methods return distinct pairs (2, n_pairs) of the rows that `units` judge."""

    def __init__(self, encoding: Encoding, units: Units) -> None:
        self.encoding, rows = encoding, np.flatnonzero(units.weights)
        if units.subjects is not None:
            # A row's copy would be its neighbour of every kind.
            firsts = np.unique(units.subjects.labels[rows], return_index=True)[1]
            rows = rows[np.sort(firsts)]
        self.rows, self.in_order = rows, _successive(rows)
        self._is_judged = np.isin(np.arange(encoding.n_rows), rows, kind="table")
        self._shuffled = np.random.default_rng(0).permutation(rows)
        self._known: dict[tuple[int, ...], np.ndarray] = {}
        self._n_cells = 0

    def in_level(self, column: int) -> np.ndarray:
        levels = self.encoding.table.values[self.rows, column]
        pairs = _successive(np.argsort(levels, kind="stable"))
        return self.rows[pairs[:, levels[pairs[0]] == levels[pairs[1]]]]

    def along(self, column: int) -> np.ndarray:
        if (pairs := self._known.get((column,))) is None:
            order = self.encoding.sorted_rows(column)
            pairs = self._keep((column,), _successive(order[self._is_judged[order]]))
        return pairs

    def nearest(self, columns: np.ndarray, most: int) -> np.ndarray:
        """Each of at most so many rows, with its nearest among them."""
        columns = np.sort(columns)
        if (pairs := self._known.get(key := (most, *columns.tolist()))) is None:
            rows, terms = self._shuffled[:most], self.encoding.starts[columns]
            nearest = _find_nearest(self.encoding.linear[terms, rows[:, np.newaxis]])
            asked = np.arange(len(rows))
            # Two rows that are each other's nearest are one pair.
            is_repeated = (nearest < asked) & (nearest[nearest] == asked)
            pairs = self._keep(key, rows[np.array([asked, nearest])[:, ~is_repeated]])
        return pairs

    def _keep(self, key: tuple[int, ...], pairs: np.ndarray) -> np.ndarray:
        if self._n_cells < _KEPT_CELLS:
            self._known[key], self._n_cells = pairs, self._n_cells + pairs.size
        return pairs


def _successive(rows: np.ndarray) -> np.ndarray:
    return np.array([rows[:-1], rows[1:]], dtype=np.intp)


def _find_nearest(points: np.ndarray) -> np.ndarray:
    # The noise breaks ties, which would otherwise make one row everybody's nearest.
    noise = np.random.default_rng(0).random(points.shape, dtype=np.float32)
    if points.shape[1] <= TREE_COORDINATES and len(points) > _TREE_ROWS:
        points = points + 1e-6 * noise.astype(np.float64)
        tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        return tree.query(points, [2])[1][:, 0]
    return nearest_others(np.ascontiguousarray(points + 1e-2 * noise))
