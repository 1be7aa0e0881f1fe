"""A dendrogram of the features, from how well each predicts each other."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .._conditioning.dependence import dependence
from .._conditioning.sampler import Context


def make_linkage(context: Context) -> np.ndarray:
    """Ward's linkage on the root of 1 less the dependence of two features.

    Average linkage adds features to one cluster one by one, and each link of such a
    chain is a large cluster to measure.
    """
    n_features = len(context.visible)
    if n_features < 2:
        return np.empty((0, 4))
    distances = squareform(dependence(context), checks=False)
    np.subtract(1, distances, out=distances)
    np.sqrt(distances.clip(0, out=distances), out=distances)
    return hierarchy.linkage(distances, "ward")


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
