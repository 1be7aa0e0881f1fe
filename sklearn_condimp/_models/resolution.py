"""The columns whose values scikit-learn's trees cannot tell apart."""

import numpy as np
from scipy import sparse

from .._data.columns import Kind, read_column
from .._data.containers import Container, get_column
from .._data.rounding import cast
from .._data.table import Table, quantiles

# The trees cast X to float32, and then split no neighbours that are closer than this.
RESOLUTION = 1e-7
# Of a column's spread. So much is lost by cutting an even column into 60 steps.
_MAX_BLUR = 0.01
_ARITHMETIC_ERROR = 1e-14  # of a number's size: 0.1 + 0.2 is meant to equal 0.3


def blurred_columns(X: Container, seen: Table) -> np.ndarray:
    """Return the positions of the columns of X that `seen`, the trees' view, blurs."""
    if sparse.issparse(X):
        return np.arange(0)
    # Only a column whose values are on average about one step apart needs a sort.
    cuts, n_rows = quantiles(seen.values), X.shape[0]
    low, high = cuts[[len(cuts) // 4, -len(cuts) // 4]].astype(np.float64)
    steps = np.maximum(np.finfo(np.float32).eps * np.abs(low), RESOLUTION)
    is_wide = (high - low > n_rows * steps) | seen.unordered
    columns = np.flatnonzero(~is_wide)
    read = (read_column(get_column(X, j)) for j in columns.tolist())
    return columns[
        [one.kind is Kind.NUMBER and _is_blurred(one.values) for one in read]
    ]


def _is_blurred(values: np.ndarray) -> bool:
    """Whether the runs of `values` that no split can part hide much of them."""
    if not len(values):
        return False
    values = np.sort(values.astype(np.float64))
    starts = np.append(True, np.diff(cast(values)) > RESOLUTION)
    runs = np.cumsum(starts) - 1
    offsets = values - values[starts][runs]
    blur = np.std(offsets - (np.bincount(runs, offsets) / np.bincount(runs))[runs])
    least = _ARITHMETIC_ERROR * np.abs(values).max()
    # Between the quartiles, since a code such as 0 among timestamps is no spread.
    spread = values[3 * len(values) // 4] - values[len(values) // 4]
    spread = spread if spread > least else values[-1] - values[0]
    return bool(spread > least and blur > _MAX_BLUR * spread)
