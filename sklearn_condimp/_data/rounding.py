"""Numbers in float32, in their order and still told apart."""

import numpy as np
from scipy import sparse

from .columns import ranks

# Among this many rows an ordinary measurement has next to no ties in float32, so one
# tolerance serves tables of every size. It also spares sorting a long column.
_N_CHECKED = 2048
# The share of rows that rounding may tie. Chance ties fewer, which should not cost a
# column its scale, and ties this rare do not change who is a donor by much.
_MAX_MERGED = 0.01
# 0.1 + 0.2 is meant to equal 0.3. This is float64's error after a subtraction that
# cancels five digits.
_ARITHMETIC_ERROR = 1e-11
_LARGEST = float(np.finfo(np.float32).max)


def to_float32(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Finite stand-ins for numbers without NaN, and whether they are the raw values.

    Totals and ratios show on the raw scale only, and totals survive a shift, so ranks
    are the last resort.
    """
    if values.dtype == object:
        return ranks(values).astype(np.float32), False
    if values.dtype.kind == "f" and np.isinf(values).any():
        return _with_infinities(values), False
    rounded = cast(values)
    if _keeps_apart(values, rounded):
        return rounded, True
    rounded = cast(_centred(values))
    if _keeps_apart(values, rounded):
        return rounded, False
    return ranks(values).astype(np.float32), False


def cast(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        return values.astype(np.float32)


def _with_infinities(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    inner = to_float32(values[finite])[0]
    beyond = 2 * float(np.abs(inner).max(initial=0)) + 1
    if beyond > _LARGEST:
        return ranks(values).astype(np.float32)
    rounded = np.where(values > 0, beyond, -beyond).astype(np.float32)
    rounded[finite] = inner
    return rounded


def _distance(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """high - low as floats, taken before large integers lose their last digits."""
    if high.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return high - low
    # Unsigned integers wrap around to the right answer where signed ones overflow.
    return (high.astype(np.uint64) - low.astype(np.uint64)).astype(np.float64)


def _centred(values: np.ndarray) -> np.ndarray:
    """The values less their median, which no outlier moves, within float32's range."""
    middle = len(values) // 2
    median = np.partition(values, middle)[middle : middle + 1]
    centred = np.where(
        values >= median, _distance(values, median), -_distance(median, values)
    )
    size = np.abs(centred).max()
    is_in_range = 1 / np.sqrt(_LARGEST) < size < _LARGEST
    return centred if is_in_range or not 0 < size < np.inf else centred / size


def _sample(rows: np.ndarray) -> np.ndarray:
    if len(rows) <= _N_CHECKED:
        return rows
    # Not every k-th row: in a sorted column those are never close.
    return rows[np.random.default_rng(0).integers(len(rows), size=_N_CHECKED)]


def _keeps_apart(values: np.ndarray, rounded: np.ndarray) -> bool:
    """Whether `rounded` is finite and merges next to none of the distinct values."""
    if not np.isfinite(rounded).all():
        return False
    changed = rounded != values
    if values.dtype.kind in "iu":
        changed |= np.abs(rounded) >= 2.0**53  # the comparison itself rounds these
    if not changed.any():
        return True
    # The changed rows get a sample of their own, as they may be few among zeros.
    sample = _sample(np.flatnonzero(changed))
    rows = np.concatenate([sample, _sample(np.flatnonzero(~changed))])
    # Rounding keeps the order, so the two still line up.
    values, rounded = np.sort(values[rows]), np.sort(rounded[rows])
    steps = rounded[1:] != rounded[:-1]
    if np.array_equal(steps, values[1:] != values[:-1]):
        return True
    first = np.flatnonzero(np.append(True, steps))
    last = np.append(first[1:], len(rows)) - 1
    widths = _distance(values[last], values[first])
    sizes = np.minimum(np.abs(values[first] * 1.0), _distance(values[-1:], values[:1]))
    # A whole step is never an error of arithmetic, however large the numbers.
    merged = widths > np.minimum(_ARITHMETIC_ERROR * sizes, 0.5)
    return (last - first + 1)[merged].sum() <= _MAX_MERGED * len(sample)


def sparse_to_float32(X: sparse.csr_array) -> sparse.csr_array:
    """A copy in which the columns that float32 cannot hold are ranks, with 0 at 0."""
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    rounded = cast(X.data)
    inexact = _columns_to_check(X, rounded)
    if len(inexact):
        cells = np.flatnonzero(np.isin(X.indices, inexact) & ~np.isnan(X.data))
        cells = cells[np.argsort(X.indices[cells], kind="stable")]
        for stored in np.split(cells, np.flatnonzero(np.diff(X.indices[cells])) + 1):
            values = np.append(X.data[stored], X.dtype.type(0))
            if not _keeps_apart(values, cast(values)):
                order = ranks(values)
                rounded[stored] = order[:-1] - order[-1]
    return sparse.csr_array((rounded, X.indices, X.indptr), shape=X.shape)


def _columns_to_check(X: sparse.csr_array, rounded: np.ndarray) -> np.ndarray:
    """Those that lose any value, found at once: there may be a million columns."""
    lost = np.isinf(rounded) | ((rounded == 0) & (X.data != 0))
    if not np.can_cast(X.dtype, np.float32):
        keys = X.indices.astype(np.int64) << 32 | rounded.view(np.uint32)
        order = np.argsort(keys)
        keys, data = keys[order], X.data[order]
        lost[order[1:][(keys[1:] == keys[:-1]) & (data[1:] != data[:-1])]] = True
    return np.unique(X.indices[lost & ~np.isnan(rounded)])
