"""How well each feature predicts each other, alone and beside the rest."""

import numpy as np

from .._data.partition import Partition
from .learners.encoding import Encoding
from .learners.scores import MAX_DUMMIES, standardize
from .sampler import Context

MAX_COLUMNS = 15_000  # their pairs then take about 3 GB
_MAX_ROWS = 4096  # give a correlation to 0.02, which is enough to order the pairs
ROWS_PER_TERM = 4  # a category with more dummies would seem to predict anything
_CHUNK_CELLS = 2**23  # of the products of terms that are held at once: 32 MB


def dependence(context: Context) -> np.ndarray:
    """(n_features, n_features): the root of the best R² of one column on another.

    The partial correlation counts if it is larger, so a total is close to its parts.
    What the model never sees depends on nothing.
    """
    encoding, order = context.encoding, np.concatenate(context.columns_of)
    squares, rows = pairwise_r2(encoding, order), some_rows(encoding)
    seen = np.flatnonzero(context.visible[context.feature_of[order]])
    if len(seen) * ROWS_PER_TERM <= len(rows):
        scores = encoding.read(encoding.starts[order[seen]])[:, rows]
        pairs = np.ix_(seen, seen)
        squares[pairs] = np.maximum(squares[pairs], partial_r2(scores)[0])
    if len(order) > len(context.columns_of):
        sizes = np.array(list(map(len, context.columns_of)))
        for axis in (0, 1):
            squares = np.maximum.reduceat(squares, np.cumsum(sizes) - sizes, axis)
    squares[~context.visible] = squares[:, ~context.visible] = 0
    squares = np.maximum(squares, squares.T)
    return np.sqrt(squares, out=squares)


def some_rows(encoding: Encoding) -> np.ndarray:
    """Evenly spaced ones of the encoding's sample."""
    n_rows = min(encoding.n_sample, _MAX_ROWS)
    return np.arange(n_rows) * encoding.n_sample // n_rows


def pairwise_r2(encoding: Encoding, columns: np.ndarray) -> np.ndarray:
    """Entry (j, k) is the share of column j that a curve in k, or its levels, explain.

    So a flag is close to the count that it was made from.
    """
    if len(columns) > MAX_COLUMNS:
        raise ValueError(
            "Clusters and feature_groups='auto' compare all pairs of columns and take "
            f"at most {MAX_COLUMNS}, got {len(columns)}. Pass a linkage or a dict."
        )
    rows = some_rows(encoding)
    targets, bases = zip(*(_bases(encoding, j, rows) for j in columns), strict=True)
    n_targets, n_terms = (np.array(list(map(len, b))) for b in (targets, bases))
    terms, firsts = np.concatenate(bases), np.cumsum(n_terms) - n_terms
    # As in an adjusted R². A line is exempt, or unrelated columns would all be tied.
    chance = (n_terms / max(len(rows) - 1, 2)).astype(np.float32)
    squares = np.empty((len(columns), len(columns)), dtype=np.float32)
    step = max(1, _CHUNK_CELLS // (len(terms) * n_targets.max()))
    for start in range(0, len(columns), step):
        at = slice(start, start + step)
        products = np.square(np.concatenate(targets[at]) @ terms.T)
        products = np.add.reduceat(products, np.cumsum(n_targets[at]) - n_targets[at])
        products /= n_targets[at, np.newaxis]
        whole = (np.add.reduceat(products, firsts, axis=1) - chance) / (1 - chance)
        squares[at] = np.maximum(whole, products[:, firsts])
    is_long = encoding.table.unordered & (encoding.n_levels > MAX_DUMMIES)
    for k in np.flatnonzero(is_long[columns]):
        ids = encoding.raw(columns[[k]])[0, rows]
        levels = Partition(np.unique(ids, return_inverse=True)[1])
        if (n_free := len(rows) - len(levels.sizes)) * 2 >= len(rows):
            left = np.array([np.square(levels.deviations(t)).sum() for t in targets])
            explained = 1 - left / n_targets * len(rows) / n_free
            squares[:, k] = explained * np.array([t.any() for t in targets])
    return squares


def partial_r2(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (n_variables, n): each pair's squared correlation given all the others, and
    each one's adjusted R² on those.
    """
    values, (size, n_rows) = standardize(values).astype(np.float64), values.shape
    # The ridge stands for float32's rounding, and lets exact copies be inverted.
    precision = np.linalg.inv(values @ values.T / n_rows + 1e-4 * np.eye(size))
    diagonal = precision.diagonal()
    explained = (1 - n_rows / (n_rows - size) / diagonal) * values.any(axis=1)
    return precision**2 / np.outer(diagonal, diagonal), explained


def _bases(
    encoding: Encoding, column: int, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal terms of a column as a target, and as a predictor: (n, len(rows))."""
    terms = encoding.terms_of(np.array([column, encoding.n_columns + column]))
    terms = terms[: max(1, len(rows) // ROWS_PER_TERM)]
    values = standardize(encoding.read(terms)[:, rows].astype(np.float64))
    # Gram-Schmidt keeps the score first, and drops a dummy that the others imply.
    basis = values[:0]
    for term in values / np.float32(np.sqrt(len(rows))):
        term = term - basis @ term @ basis
        if (length := np.linalg.norm(term)) > 1e-2:  # beyond float32's rounding
            basis = np.vstack([basis, term / length])
    if not len(basis):
        basis = np.zeros_like(values[:1])
    return (basis if encoding.table.unordered[column] else basis[:1]), basis
