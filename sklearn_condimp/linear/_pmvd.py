"""Feldman's proportional marginal variance decomposition."""

import numpy as np

from ._subsets import count_features, subset_sizes


def pmvd(lost_r2: np.ndarray, nonzero: np.ndarray) -> np.ndarray:
    """Shares of R², from its table and a mask of the non-zero coefficients."""
    # As a coefficient tends to 0, all the weight goes to the orderings that put its
    # feature last. It gains nothing there, and the others fare as if it were absent.
    shares = np.zeros(len(nonzero))
    if nonzero.any():
        index = tuple(slice(None) if kept else 0 for kept in nonzero[::-1])
        table = lost_r2.reshape((2,) * len(nonzero))[index].ravel()
        shares[nonzero] = proportional_value(table)
    return shares


def proportional_value(lost_r2: np.ndarray) -> np.ndarray:
    """Split R² in proportion to the weight of the orderings that each feature starts.

    That equals the weighted mean of its gains, which is the definition. Further axes
    of `lost_r2` hold separate tables.
    """
    n_features = count_features(lost_r2)
    sizes = subset_sizes(n_features)
    # For each subset, the summed weight of all ways to go on from it to the full set.
    onward = np.zeros(lost_r2.shape)
    onward[-1] = 1
    for size in range(n_features - 1, 0, -1):
        subsets = np.flatnonzero(sizes == size)
        # Where j is already in the subset, this reads the subset's own entry: still 0.
        layer = sum(onward[subsets | 1 << j] for j in range(n_features))
        layer = layer / lost_r2[subsets]
        # Every ordering meets each size once, so a common factor cancels.
        onward[subsets] = layer / layer.max(axis=0)
    starts = onward[1 << np.arange(n_features)]
    return lost_r2[0] * starts / starts.sum(axis=0)
