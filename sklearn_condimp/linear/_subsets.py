"""Tables with one loss per subset of the features, and averages over them.

A subset's position in a table has bit j set if it holds feature j.
"""

from math import comb

import numpy as np

from ._least_squares import LeastSquares, triangular_factor

# A table of this many features takes 128 MB, and each further one doubles it.
MAX_FEATURES = 24
_BATCH_NUMBERS = 2**18


def check_feature_count(n_features: int, limit: int, measure: str) -> None:
    """Refuse, before any fit, a table that would be too large."""
    if n_features > limit:
        raise ValueError(
            f"{measure} fits every subset of the features, so it takes at most "
            f"{limit} features or groups, got {n_features}. Join related columns "
            "with feature_groups, or drop some."
        )


def tabulate_lost_r2(fit: LeastSquares) -> np.ndarray:
    """Return R²(all) - R²(subset) for every subset, of shape (2**n_features,).

    Each is a sum of squares and not a difference, so the small ones, by which PMVD
    divides, keep their digits.
    """
    # The last features are handled most often, so the widest groups go first.
    order = sorted(range(len(fit.blocks)), key=lambda j: -len(fit.blocks[j]))
    columns = np.concatenate([*(fit.blocks[j] for j in order), [-1]])
    table = np.empty(2 ** len(order))

    # A batch of partial subsets, each with the triangular factor of what it leaves
    # of the undecided columns and of y.
    factors = triangular_factor(fit.factor[:, columns])[None]
    stack = [(0, np.zeros(1, dtype=np.intp), factors)]
    while stack:
        depth, subsets, factors = stack.pop()
        feature = order[depth]
        width = len(fit.blocks[feature])
        taken, skipped = factors[:, width:, width:], factors[:, :, width:]
        if depth == len(order) - 1:
            table[subsets | 1 << feature] = taken[:, 0, 0] ** 2
            table[subsets] = np.einsum("bij,bij->b", skipped, skipped)
            continue
        children = [
            (subsets | 1 << feature, taken),
            (subsets, triangular_factor(skipped)),
        ]
        if taken.size < _BATCH_NUMBERS:
            subsets, factors = map(np.concatenate, zip(*children, strict=True))
            children = [(subsets, factors)]
        stack += [(depth + 1, *child) for child in children]
    return table


def count_features(table: np.ndarray) -> int:
    return len(table).bit_length() - 1


def subset_sizes(n_features: int) -> np.ndarray:
    """Count the features in each subset."""
    sizes = np.zeros(1, dtype=np.uint8)
    for _ in range(n_features):
        sizes = np.concatenate([sizes, sizes + 1])
    return sizes


def gains_by_size(losses: np.ndarray) -> np.ndarray:
    """Return at [j, k] the mean fall in loss when feature j joins k others.

    Over all orderings, j is equally often at each place, so the mean of row j is
    its gain averaged over orderings.
    """
    # A further feature never fits worse, so a negative gain is rounding.
    return np.maximum(signed_gains_by_size(losses), 0)


def signed_gains_by_size(losses: np.ndarray) -> np.ndarray:
    """Act as `gains_by_size` where a loss may rise. Further axes are other tables."""
    n_features = count_features(losses)
    sizes = subset_sizes(n_features - 1).astype(np.intp)
    counts = [comb(n_features - 1, k) for k in range(n_features)]
    tables = losses.reshape(len(losses), -1).T
    means = np.empty((n_features, n_features, len(tables)))
    for j in range(n_features):
        pairs = tables.reshape(len(tables), -1, 2, 2**j)
        for k, gains in enumerate(pairs[:, :, 0] - pairs[:, :, 1]):
            means[j, :, k] = np.bincount(sizes, gains.ravel()) / counts
    return means.reshape(n_features, n_features, *losses.shape[1:])


def pmvd(lost_r2: np.ndarray, nonzero: np.ndarray) -> np.ndarray:
    """Return Feldman's shares of R², given a mask of the non-zero coefficients."""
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
