"""A dendrogram of the features, from how well each predicts each other."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .._conditioning.learners.encoding import Encoding
from .._conditioning.learners.scores import standardize
from .._conditioning.sampler import Context

MAX_COLUMNS = 15_000  # their pairs then take about 3 GB
_MAX_ROWS = 4096  # give a correlation to 0.02, which is enough to order the pairs
_ROWS_PER_TERM = 4  # a category with more dummies would seem to predict anything
_CHUNK_CELLS = 2**23  # of the products of terms that are held at once: 32 MB


def make_linkage(context: Context) -> np.ndarray:
    """Ward's linkage on the root of 1 less the dependence of two features.

    Average linkage adds features to one cluster one by one, and each link of such a
    chain is a large cluster to measure.
    """
    n_features = len(context.visible)
    if n_features < 2:
        return np.empty((0, 4))
    if len(context.feature_of) > MAX_COLUMNS:
        raise ValueError(
            f"The dendrogram compares all pairs of columns and takes at most "
            f"{MAX_COLUMNS}, got {len(context.feature_of)}. Pass your own linkage."
        )
    distances = squareform(dependence(context), checks=False)
    np.subtract(1, distances, out=distances)
    np.sqrt(distances.clip(0, out=distances), out=distances)
    return hierarchy.linkage(distances, "ward")


def dependence(context: Context) -> np.ndarray:
    """(n_features, n_features): the root of the best R² of one column on another.

    The predictor may bend or be a category, so a flag is close to the count that it
    was made from. The partial correlation counts if it is larger, so a total is close
    to its parts. What the model never sees depends on nothing.
    """
    encoding, order = context.encoding, np.concatenate(context.columns_of)
    n_rows = min(encoding.n_sample, _MAX_ROWS)
    rows = np.arange(n_rows) * encoding.n_sample // n_rows
    targets, bases = zip(*(_bases(encoding, j, rows) for j in order), strict=True)
    n_targets, n_terms = (np.array(list(map(len, b))) for b in (targets, bases))
    terms, firsts = np.concatenate(bases), np.cumsum(n_terms) - n_terms
    # As in an adjusted R². A line is exempt, or unrelated columns would all be tied.
    chance = (n_terms / max(n_rows - 1, 2)).astype(np.float32)
    squares = np.empty((len(order), len(order)), dtype=np.float32)
    step = max(1, _CHUNK_CELLS // (len(terms) * n_targets.max()))
    for start in range(0, len(order), step):
        at = slice(start, start + step)
        products = np.square(np.concatenate(targets[at]) @ terms.T)
        products = np.add.reduceat(products, np.cumsum(n_targets[at]) - n_targets[at])
        products /= n_targets[at, np.newaxis]
        whole = (np.add.reduceat(products, firsts, axis=1) - chance) / (1 - chance)
        squares[at] = np.maximum(whole, products[:, firsts])
    seen = np.flatnonzero(context.visible[context.feature_of[order]])
    if len(seen) * _ROWS_PER_TERM <= n_rows:
        pairs = np.ix_(seen, seen)
        squares[pairs] = np.maximum(squares[pairs], _partial(terms[firsts[seen]]) ** 2)
    if len(order) > len(context.columns_of):
        sizes = np.array(list(map(len, context.columns_of)))
        for axis in (0, 1):
            squares = np.maximum.reduceat(squares, np.cumsum(sizes) - sizes, axis)
    squares[~context.visible] = squares[:, ~context.visible] = 0
    squares = np.maximum(squares, squares.T)
    return np.sqrt(squares, out=squares)


def _partial(terms: np.ndarray) -> np.ndarray:
    """The correlation of each two unit vectors given all the others."""
    # The ridge stands for float32's rounding, and lets exact copies be inverted.
    precision = np.linalg.inv(terms @ terms.T + 1e-4 * np.eye(len(terms)))
    return precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))


def _bases(
    encoding: Encoding, column: int, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal terms of a column as a target, and as a predictor: (n, len(rows))."""
    terms = encoding.terms_of(np.array([column, encoding.n_columns + column]))
    terms = terms[: max(1, len(rows) // _ROWS_PER_TERM)]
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


def read_linkage(linkage: ArrayLike, n_features: int) -> np.ndarray:
    """A checked copy of the user's."""
    remedy = (
        f"Pass what scipy.cluster.hierarchy.linkage returns for the {n_features} "
        "features, such as linkage(X.T, 'average', 'correlation'). A group counts as "
        "one feature."
    )
    try:
        matrix = np.array(linkage, dtype=np.float64)
    except (TypeError, ValueError):
        raise TypeError(
            f"linkage must be a matrix, got {linkage!r}. {remedy}"
        ) from None
    if matrix.shape != (n_features - 1, 4):
        raise ValueError(
            f"linkage must have the shape {(n_features - 1, 4)}, got {matrix.shape}. "
            f"{remedy}"
        )
    children = matrix[:, :2]
    if not (
        np.array_equal(np.sort(children, axis=None), np.arange(children.size))
        and (n_features + np.arange(len(matrix)) > children.T).all()
        and np.isfinite(matrix).all()
        and (matrix >= 0).all()
    ):
        raise ValueError(f"linkage does not describe a tree. {remedy}")
    return matrix


def children(linkage: np.ndarray, node: int) -> list[int]:
    """Nodes are numbered as in SciPy: the features, and then the rows of `linkage`."""
    row = node - len(linkage) - 1
    return [] if row < 0 else linkage[row, :2].astype(int).tolist()


def leaves(linkage: np.ndarray, node: int) -> list[int]:
    """The features under a node, from left to right."""
    found, pending = [], [node]
    while pending:
        if below := children(linkage, node := pending.pop()):
            pending += below[::-1]
        else:
            found.append(node)
    return found
