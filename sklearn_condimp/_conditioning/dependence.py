"""How well features predict one another, and the groups that are near-copies."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .._regression.design import MAX_LEVELS, Design
from .._regression.screening import ROWS_PER_TERM
from .._regression.solver import stack, standardize
from .sampler import Context

MAX_COLUMNS = 15_000  # their pairs then take about 3 GB
_MAX_ROWS = 4096  # give a correlation to 0.02, which is enough to order the pairs
_KNOTS = (-1, 0, 1)  # in normal scores: a curve may bend at each
_CHUNK_CELLS = 2**23  # of the products of terms that are held at once: 32 MB
# With under a twentieth of it its own, a feature that y rests on is seldom significant.
NEAR_COPY = 0.95
_NEEDED = 0.5  # a partial R²: without such a part, a total's residual would double
_WILD = 5  # times a column's ninth decile of deviations: beyond any normal value
_EXACT = 0.999  # an R² that leaves only rounding error
_TIED = 0.001  # a partial R² that exact sums without a common part stay far below


def dependence(context: Context) -> np.ndarray:
    """Return the root of the best R² of one column on another, for each two features.

    The partial correlation counts if it is larger, so a total is close to its parts.
    What the model never sees depends on nothing.
    """
    design, order = context.design, np.concatenate(context.columns_of)
    squares, rows = pairwise_r2(design, order), some_rows(design)
    seen = np.flatnonzero(context.visible[context.feature_of[order]])
    if len(seen) * ROWS_PER_TERM <= len(rows):
        scores = stack([design[j].scores[rows] for j in order[seen].tolist()])
        pairs = np.ix_(seen, seen)
        squares[pairs] = np.maximum(squares[pairs], partial_r2(scores)[0])
    if len(order) > len(context.columns_of):
        sizes = np.array(list(map(len, context.columns_of)))
        for axis in (0, 1):
            squares = np.maximum.reduceat(squares, np.cumsum(sizes) - sizes, axis)
    squares[~context.visible] = squares[:, ~context.visible] = 0
    squares = np.maximum(squares, squares.T)
    return np.sqrt(squares, out=squares)


def some_rows(design: Design) -> np.ndarray:
    """Return the rows on which columns are compared."""
    return design.order[:_MAX_ROWS]


def pairwise_r2(design: Design, columns: np.ndarray) -> np.ndarray:
    """Return the share of column j that a curve in k, or its levels, explain.

    The result has shape (n_columns, n_columns). By it, a flag is close to the count
    that it was made from.
    """
    if len(columns) > MAX_COLUMNS:
        raise ValueError(
            "Clusters and feature_groups='auto' compare all pairs of columns and take "
            f"at most {MAX_COLUMNS}, got {len(columns)}. Pass a linkage or a dict."
        )
    rows = some_rows(design)
    targets, bases = zip(
        *(_bases(design, j, rows) for j in columns.tolist()), strict=True
    )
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
    for k, j in enumerate(columns.tolist()):
        for factor in design.factors(np.array([j])):
            weights = 1.0 * np.isin(np.arange(design.n_rows), rows)
            n_free = len(rows) - np.count_nonzero(factor.sums(weights))
            for i, target in enumerate(targets):
                values = np.zeros((design.n_rows, len(target)))
                values[rows] = target.T
                left = np.square(values - factor.means(values, weights))[rows].sum()
                explained = 1 - left / len(target) * len(rows) / max(n_free, 1)
                squares[i, k] = explained * target.any()
    return squares


def partial_r2(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's squared correlation given the other columns of `values`.

    With it comes each column's adjusted R² on all the others.
    """
    values, (n_rows, size) = standardize(values), values.shape
    # The ridge stands for float32's rounding, and lets exact copies be inverted.
    precision = np.linalg.inv(values.T @ values / n_rows + 1e-4 * np.eye(size))
    diagonal = precision.diagonal()
    explained = (1 - n_rows / (n_rows - size) / diagonal) * values.any(axis=0)
    return precision**2 / np.outer(diagonal, diagonal), explained


def _bases(design: Design, j: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal terms (k, n) of a column as a target and a predictor."""
    column = design[j]
    terms = [column.ranked[rows]]
    if column.is_number and column.n_levels <= MAX_LEVELS:
        terms.append(column.bins[rows, np.newaxis] == np.arange(column.n_levels))
    elif column.is_number:
        terms.append(np.maximum(column.scores[rows, np.newaxis], _KNOTS))
    values = standardize(stack(terms)[:, : max(1, len(rows) // ROWS_PER_TERM)])
    # Gram-Schmidt keeps the score first, and drops a dummy that the others imply.
    basis = values.T[:0]
    for term in values.T / np.sqrt(len(rows)):
        term = term - basis @ term @ basis
        if (length := np.linalg.norm(term)) > 1e-2:
            basis = np.vstack([basis, term / length])
    basis = (basis if len(basis) else 0 * values.T[:1]).astype(np.float32)
    return (basis if design.table.unordered[j] else basis[:1]), basis


def near_copies(
    context: Context, features: np.ndarray, shares: Sequence[float] = (NEAR_COPY,)
) -> Iterator[list[list[int]]]:
    """Groups among `features`, for each of the descending `shares` in turn.

    A column joins one that explains over that share of it. If several do so together,
    it joins those that are needed.
    """
    columns = np.flatnonzero(np.isin(context.feature_of, features))
    if len(features) < 2:
        return
    owners, sets = context.feature_of[columns].tolist(), DisjointSet(features.tolist())
    alone = pairwise_r2(context.design, columns)
    # Of several copies, none would seem needed beside the others.
    is_copy = np.tril(np.minimum(alone, alone.T) > shares[0], -1).any(axis=1)
    together = _as_totals(context, columns, ~is_copy)
    for share in shares:
        for j, k in np.argwhere(np.maximum(alone, together) > share).tolist():
            sets.merge(owners[j], owners[k])
        yield sorted(sorted(group) for group in sets.subsets() if len(group) > 1)


def _as_totals(
    context: Context, columns: np.ndarray, is_tried: np.ndarray
) -> np.ndarray:
    """Return the R² of column j on all, at (j, k) if column k is needed for it.

    On the raw scale that finds sums, and in logs products and ratios.
    """
    design, rows = context.design, some_rows(context.design)
    found = np.zeros((len(columns), len(columns)), dtype=np.float32)
    numbers = np.flatnonzero(is_tried & ~design.table.unordered[columns])
    if not 2 <= len(numbers) <= len(rows) / ROWS_PER_TERM:
        return found
    values = design.raw(columns[numbers])[rows].T
    # A few wild rows could make any columns look alike, and a true sum needs none.
    distances = np.abs(values - np.median(np.nan_to_num(values), axis=1, keepdims=True))
    limits = _WILD * np.quantile(np.nan_to_num(distances), 0.9, axis=1, keepdims=True)
    is_usual = (distances <= np.where(limits > 0, limits, np.inf)).all(axis=0)
    # That leaves out the rows with gaps too, or if those are most, the columns.
    if 2 * is_usual.sum() > len(rows):
        values = values[:, is_usual]
    for scaled in values, np.log(np.where(values > 0, values, np.nan)):
        scaled = np.where(np.isfinite(scaled).all(axis=1, keepdims=True), scaled, 0)
        partial, explained = partial_r2(scaled.T)
        # Among overlapping exact sums, each part has a replacement, but is tied to it.
        is_exact = explained > _EXACT
        is_needed = partial > np.where(np.outer(is_exact, is_exact), _TIED, _NEEDED)
        pairs = np.ix_(numbers, numbers)
        found[pairs] = np.maximum(found[pairs], is_needed * explained[:, None])
    return found
