"""Pieces that several adapters are built from."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from ..._core.records import BY_SET, Categories
from ..._data.containers import Container, get_column, is_pandas
from ..ensemble import UnreadableError

_MAX_WORDS = 512  # of a set of codes. Every node has one, so this bounds the memory.


def validated(model: Any, X: Container) -> Container:
    """X as scikit-learn's own trees take it."""
    return validate_data(
        model,
        X,
        reset=False,
        dtype=np.float32,
        accept_sparse="csr",
        ensure_all_finite=not get_tags(model).input_tags.allow_nan or "allow-nan",
    )


def category_columns(X: Container) -> list[int]:
    """Those of a pandas frame."""
    dtypes = X.dtypes if is_pandas(X) else []
    return [j for j, dtype in enumerate(dtypes) if dtype.name == "category"]


def frame_numbers(X: Container, levels: Mapping[int, Sequence]) -> np.ndarray:
    """A frame in float64. A category becomes its position in `levels`, or else NaN."""
    numbers = np.empty(X.shape, order="F")
    for j in range(X.shape[1]):
        column = get_column(X, j)
        if j in levels:
            codes = column.cat.set_categories(levels[j]).cat.codes.to_numpy()
            numbers[:, j] = np.where(codes < 0, np.nan, codes)
        elif is_pandas(X):
            numbers[:, j] = column.to_numpy(np.float64, na_value=np.nan)
        elif (cells := np.asarray(column)).dtype.kind in "biuf":
            numbers[:, j] = cells
        else:
            raise UnreadableError("Categories are read from pandas frames only.")
    return numbers


def map_cells(
    X: Container, rule: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Container:
    """A new table of rule(values, their columns). An absent cell stays absent."""
    if not sparse.issparse(X):
        return rule(X, np.arange(X.shape[1]))
    X = X.tocsr()
    return sparse.csr_array((rule(X.data, X.indices), X.indices, X.indptr), X.shape)


def pack_sets(n_nodes: int, sets: Mapping[int, np.ndarray]) -> Categories | None:
    """`Categories` from the codes that go left at some nodes."""
    if not sets:
        return None
    n_words = 1 + max(int(codes.max(initial=0)) for codes in sets.values()) // 32
    if n_words > _MAX_WORDS:
        raise UnreadableError("The codes of a category are too large.")
    kind, bits = np.zeros(n_nodes, np.int8), np.zeros((n_nodes, 32 * n_words), bool)
    for node, codes in sets.items():
        kind[node], bits[node, codes] = BY_SET, True
    return Categories(kind, np.packbits(bits, axis=1, bitorder="little").view("<u4"))
