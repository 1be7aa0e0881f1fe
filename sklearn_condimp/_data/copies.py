"""Rows that are copies of each other, as against rows that agree by chance."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

# Of the rows. Fewer copies hardly change a standard error.
_FEW_COPIES = 0.05
# Equal rows are copies if chance accounts for less than this share of them. It is well
# below a half, as dependence among the columns makes chance look smaller than it is.
_BY_CHANCE = 0.05
# Adjacent columns are taken together beyond this many, as each block costs four sorts.
_MAX_BLOCKS = 12
# Between random real numbers the median gap is 34 times the gaps' second percentile.
# On a grid, such as ages, that is one step, and ten steps apart only 4% tie by chance.
_UNEVEN_GAPS = 10
_MIN_GAPS = 30  # for that percentile to mean anything
# A row that fills this much of a table is a common state, such as all zeros. Taken for
# one subject, it would leave the standard errors resting on that subject.
_COMMON_ROW = 0.1


def find_copies(
    values: np.ndarray | sparse.csr_array, target: np.ndarray | None
) -> np.ndarray | None:
    """A label per row, shared by copies only, or None if there are few copies."""
    hashes = _hash_blocks(values, min(values.shape[1], _MAX_BLOCKS), seed=0)
    if not _has_many_ties(hashes):
        return None
    # Repeated measurements of a subject differ in the target, and are copies still.
    is_measured = _has_a_measurement(values, hashes)
    if is_measured or target is None:
        return _label(hashes, is_measured)
    # Equal counts or categories prove less: ages agree with years of birth.
    target = np.ascontiguousarray(target, dtype=np.float64).reshape(len(target), -1)
    hashes = np.vstack([hashes, _hash_blocks(target, 1, seed=1)])
    return _label(hashes, is_measured) if _has_many_ties(hashes) else None


def _hash_blocks(
    values: np.ndarray | sparse.csr_array, n_blocks: int, seed: int
) -> np.ndarray:
    """Hashes of shape (n_blocks, n_rows). Their sum is a hash of several blocks."""
    if isinstance(values, np.ndarray):
        bits = values.view(np.uint32)
    else:
        data = values.data.view(np.uint32).astype(np.uint64)
        bits = sparse.csr_array((data, values.indices, values.indptr), values.shape)
    n_columns = bits.shape[1]
    rng = np.random.default_rng(seed)
    salt = np.asarray(rng.integers(2**64, size=n_columns, dtype=np.uint64))
    salt |= 1  # an even factor would drop high bits
    edges = np.arange(n_blocks + 1) * n_columns // n_blocks
    blocks = map(slice, edges[:-1], edges[1:])
    if isinstance(bits, np.ndarray):
        # Unlike `@`, this makes no 64-bit copy of the table.
        return np.array([np.einsum("ij,j->i", bits[:, b], salt[b]) for b in blocks])
    return np.array([bits[:, b] @ salt[b] for b in blocks])


def _has_many_ties(hashes: np.ndarray) -> bool:
    ordered = np.sort(hashes.sum(axis=0))
    return np.sum(ordered[1:] == ordered[:-1]) >= _FEW_COPIES * len(ordered)


def _has_a_measurement(
    values: np.ndarray | sparse.csr_array, hashes: np.ndarray
) -> bool:
    """Whether some column of real numbers alone tells most distinct rows apart."""
    if not isinstance(values, np.ndarray):
        return False
    first = np.unique(hashes.sum(axis=0), return_index=True)[1]
    for column in values[first].T:
        gaps = np.diff(np.unique(column[~np.isnan(column)]).astype(np.float64))
        if len(gaps) >= max(_MIN_GAPS, len(first) / 2):
            narrow, median = np.quantile(gaps, [0.02, 0.5])
            if median > _UNEVEN_GAPS * narrow:
                return True
    return False


def _label(hashes: np.ndarray, is_measured: bool) -> np.ndarray | None:
    n_rows = hashes.shape[1]
    _, first, group, sizes = np.unique(
        hashes.sum(axis=0), return_index=True, return_inverse=True, return_counts=True
    )
    n_extra = np.where(sizes > _COMMON_ROW * n_rows, 0, sizes - 1)
    # If most equal rows agree by chance, the rest are the tail of the same chance.
    needed = max(_FEW_COPIES * n_rows, n_extra.sum() / 2)
    is_copied = n_extra > 0
    for expected in _equal_by_chance(hashes[:, first], sizes, is_measured):
        is_copied &= expected < _BY_CHANCE * n_extra
        if n_extra[is_copied].sum() < needed:
            return None
    original = np.where(is_copied[group], first[group], np.arange(n_rows))
    return np.unique(original, return_inverse=True)[1]


def _equal_by_chance(
    hashes: np.ndarray, sizes: np.ndarray, is_measured: bool
) -> Iterator[np.ndarray]:
    """Estimates of how many rows would equal each distinct row by chance.

    The first takes all blocks to be independent. The others take only one part of the
    row to be independent of the rest, and count near misses: rows that agree in one
    of the two. Chance leaves many of those, and copying leaves none.
    """
    n_rows, whole = sizes.sum(), hashes.sum(axis=0)

    def n_agreeing(part: np.ndarray) -> np.ndarray:
        labels = np.unique(part, return_inverse=True)[1]
        return np.bincount(labels, sizes)[labels]

    # How often a real number recurs says how often it was copied, and no more.
    if not is_measured:
        yield n_rows * np.prod([n_agreeing(block) / n_rows for block in hashes], axis=0)
    # Runs of blocks too, since dummy columns never differ one at a time.
    for part in [*hashes, *np.cumsum(hashes, axis=0)[1:-1]]:
        only_part, only_rest = (n_agreeing(h) - sizes for h in (part, whole - part))
        neither = n_rows - sizes - only_part - only_rest
        yield only_part * only_rest / np.maximum(neither, 1)
