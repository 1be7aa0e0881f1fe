"""Features that tell exactly what others do: copies, in any units, and constants."""

import hashlib

import numpy as np
from scipy import sparse

from .._data.table import Table


class Copies:
    """Subsets that know the same are projected alike, so chance cannot part them."""

    def __init__(self, table: Table, feature_of: np.ndarray) -> None:
        is_sparse = sparse.issparse(table.values)
        values = table.values.tocsc() if is_sparse else table.values
        self._orders = [set[bytes]() for _ in range(feature_of.max() + 1)]
        for j, feature in enumerate(feature_of):
            column = values[:, [j]].toarray().ravel() if is_sparse else values[:, j]
            self._orders[feature] |= _order(column)
        # For each feature, the first that tells the same.
        self.originals = np.array([self._orders.index(each) for each in self._orders])

    def implied(self, known: np.ndarray) -> np.ndarray:
        """A mask of the known features, and of those that they hold a copy of."""
        orders = set[bytes]().union(*(self._orders[j] for j in np.flatnonzero(known)))
        return np.array([each <= orders for each in self._orders])


def _order(column: np.ndarray) -> set[bytes]:
    """A digest of how a column sorts the rows, up or down. A constant has none."""
    is_gap = np.isnan(column)
    ranks = np.unique(column[~is_gap], return_inverse=True)[1]
    if is_gap.all() or not (is_gap.any() or ranks.any()):
        return set()
    either = min(ranks.tobytes(), (ranks.max() - ranks).tobytes())
    return {hashlib.sha256(either + is_gap.tobytes()).digest()}
