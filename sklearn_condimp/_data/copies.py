"""Rows that are copies of each other, as against rows that agree by chance."""

import numpy as np
from scipy import sparse

# A row is rare if chance would give it fewer equals than this. Only then does an equal
# tell anything, and only then is it cheap to hold the two out together.
_RARE = 1.5
# Equal rows are plainly copies if chance accounts for less than this share of them. It
# is well below a half, as dependent columns make chance look smaller than it is.
_BY_CHANCE = 0.1
# Standard deviations by which equal pairs must exceed chance. It is low, as rare rows
# lose little by being taken for copies.
_EXCESS = 2
# With a smaller share of distinct rows, a set of equal rows is seldom out-of-bag.
_MIN_DISTINCT = 0.4
# Adjacent columns are taken together beyond this many, as each block costs four sorts.
_MAX_BLOCKS = 12
# Between random real numbers the median gap is 34 times the gaps' second percentile.
# On a grid, such as ages, that is one step, and ten steps apart only 4% tie by chance.
_UNEVEN_GAPS = 10
_MIN_GAPS = 30  # for that percentile to mean anything
# A row is a common state, such as all zeros, if it fills this much of a table, or is
# ten times as frequent as the fifth commonest. Copying repeats many rows alike.
_COMMON_ROW, _STANDS_OUT, _N_PEERS = 0.1, 10, 5


def find_copies(
    values: np.ndarray | sparse.csr_array, target: np.ndarray | None
) -> np.ndarray | None:
    """Return a label per row that only copies share, or None if there are none.

    `values` is float32 of shape (n_rows, n_columns), and `target` has a row for each.
    """
    if target is not None and isinstance(values, np.ndarray):
        is_key = np.array([_is_key(column) for column in values.T])
        if is_key.any() and not is_key.all():
            # Rows that differ in a key could differ in time, so y must agree too.
            levels = np.unique(target, axis=0, return_inverse=True)[1].ravel()
            values = np.column_stack([values[:, ~is_key], levels.astype(values.dtype)])
    hashes = _hash_blocks(values, min(values.shape[1], _MAX_BLOCKS), seed=0)
    whole = hashes.sum(axis=0)
    _, first, group, sizes = np.unique(
        whole, return_index=True, return_inverse=True, return_counts=True
    )
    peer = np.sort(sizes)[-_N_PEERS:][0]
    is_state = sizes > min(max(_COMMON_ROW * len(whole), 2), _STANDS_OUT * peer)
    if not (is_tied := ((sizes > 1) & ~is_state)[group]).any():
        return None
    # Repeated measurements of a subject differ in the target, and are copies still.
    is_measured = _has_a_measurement(values, first)
    if is_measured:
        # How often a real number recurs says how often it was copied, and no more.
        is_rare = _pooled_estimate(_by_chance(hashes, near_misses_only=True)) < _RARE
        return _label(whole, is_tied & is_rare)
    # Equal counts or categories prove less: ages agree with years of birth.
    both = hashes
    if target is not None:
        target = np.asarray(target, np.float64).reshape(len(target), -1)
        both = np.vstack([hashes, _hash_blocks(target, 1, seed=1)])
    keys = both.sum(axis=0)
    n_equal = np.where(is_tied, _n_agreeing(keys) - 1, 0)
    if n_equal.sum() / 2 <= _EXCESS:
        return None
    expected = _by_chance(both)
    is_rare = (_pooled_estimate(expected) < _RARE) & ~is_state[group]
    n_pairs = n_equal[is_rare].sum() / 2
    by_chance = expected[:, is_rare].sum(axis=1).max() / 2
    # If most equal rows agree by chance, the rest are the tail of the same chance.
    is_tail = 2 * np.count_nonzero(n_equal[is_rare]) < np.count_nonzero(n_equal)
    if is_tail or n_pairs <= by_chance + _EXCESS * np.sqrt(by_chance + 1):
        return None
    if by_chance > _BY_CHANCE * n_pairs:
        if len(sizes) < _MIN_DISTINCT * len(whole):
            return None
        # Some are replicates. Keeping only those with the same y out of a row's fit
        # would leave those with another y in it, and teach the model the opposite.
        by_x = _pooled_estimate(_by_chance(hashes)) < _RARE
        is_plain = _pooled_estimate(expected) < _BY_CHANCE * _RARE
        keys, is_rare = np.where(by_x, whole, keys), by_x | is_plain
    return _label(keys, is_rare & is_tied)


def content_order(
    values: np.ndarray | sparse.csr_array, target: np.ndarray
) -> np.ndarray:
    """Order the rows by what they hold, whatever their places in the table."""
    # Sorting comes before hashing, so that a change of units seldom changes the order.
    leading = values[:, :_MAX_BLOCKS]
    leading = leading if isinstance(leading, np.ndarray) else leading.toarray()
    return np.lexsort([*_hash_blocks(values, 1, seed=0), *leading.T[::-1], *target.T])


def _hash_blocks(
    values: np.ndarray | sparse.csr_array, n_blocks: int, seed: int
) -> np.ndarray:
    """Hash each row's cells in each of `n_blocks` blocks of adjacent columns.

    The result has shape (n_blocks, n_rows). A sum of hashes is the hash of those
    blocks.
    """
    if isinstance(values, np.ndarray):
        bits = np.add(values, 0, order="C").view(np.uint32)  # the sum makes -0 into 0
    else:
        data = (values.data + 0).view(np.uint32).astype(np.uint64)
        bits = sparse.csr_array((data, values.indices, values.indptr), values.shape)
    n_columns = bits.shape[1]
    rng = np.random.default_rng(seed)
    salt = np.asarray(rng.integers(2**64, size=n_columns, dtype=np.uint64))
    salt |= 1  # an even factor would drop high bits
    edges = np.arange(n_blocks + 1, dtype=np.int64) * n_columns // n_blocks
    blocks = map(slice, edges[:-1], edges[1:])
    if isinstance(bits, np.ndarray):
        # Unlike `@`, this makes no 64-bit copy of the table.
        return np.array([np.einsum("ij,j->i", bits[:, b], salt[b]) for b in blocks])
    return np.array([bits[:, b] @ salt[b] for b in blocks])


def _is_key(column: np.ndarray) -> bool:
    """Tell whether it holds distinct whole numbers, as a row number or an ID does."""
    return all(
        (values == np.floor(values)).all() and len(np.unique(values)) == len(values)
        for values in (column[:_MIN_GAPS], column)  # the first rows rule out most
    )


def _has_a_measurement(
    values: np.ndarray | sparse.csr_array, first: np.ndarray
) -> bool:
    """Tell whether a column of real numbers parts most of the distinct rows."""
    if not isinstance(values, np.ndarray):
        return False
    for column in values[first].T:
        gaps = np.diff(np.unique(column[~np.isnan(column)]).astype(np.float64))
        if len(gaps) >= max(_MIN_GAPS, len(first) / 2):
            narrow, median = np.quantile(gaps, [0.02, 0.5])
            if median > _UNEVEN_GAPS * narrow:
                return True
    return False


def _label(keys: np.ndarray, may_be_copy: np.ndarray) -> np.ndarray | None:
    """Number the rows from 0, with one number for copies. Return None if none are."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    original = np.where(may_be_copy, first[group], np.arange(len(keys)))
    distinct, labels = np.unique(original, return_inverse=True)
    return labels if len(distinct) < len(keys) else None


def _n_agreeing(keys: np.ndarray) -> np.ndarray:
    """Count, for each row, the rows that have its key, itself included."""
    _, labels, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return sizes[labels]


def _by_chance(hashes: np.ndarray, near_misses_only: bool = False) -> np.ndarray:
    """Estimate how many others would equal each row, as (n_estimates, n_rows).

    Each estimate takes one part of the row to be independent of the rest, and counts
    near misses: rows that agree in one of the two. Chance leaves many of those, and
    copying leaves none. The last takes all blocks to be independent.
    """
    n_rows, whole = hashes.shape[1], hashes.sum(axis=0)
    sizes, estimates = _n_agreeing(whole), []
    # Runs of blocks too, since dummy columns never differ one at a time.
    for part in [*hashes, *np.cumsum(hashes, axis=0)[1:-1]]:
        only_part, only_rest = (_n_agreeing(h) - sizes for h in (part, whole - part))
        neither = n_rows - sizes - only_part - only_rest
        estimates.append(only_part * only_rest / np.maximum(neither, 1))
    if not near_misses_only:
        shares = [_n_agreeing(block) / n_rows for block in hashes]
        estimates.append(n_rows * np.prod(shares, axis=0))
    return np.array(estimates)


def _pooled_estimate(estimates: np.ndarray) -> np.ndarray:
    """Average the high estimates, as each is noisy and dependence lowers some."""
    totals = estimates.sum(axis=1)
    return estimates[totals >= totals.max() / 2].mean(axis=0)
