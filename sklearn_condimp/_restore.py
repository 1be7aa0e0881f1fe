"""A step that gives a model fitted on fewer columns the positions that it had.

Users' pickles name this module and its class, so neither may move.
"""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from ._data.columns import factorize
from ._data.containers import (
    Container,
    Series,
    as_rows,
    get_column,
    is_arrow,
    is_frame,
    is_pandas,
    is_polars,
    take_columns,
    take_rows,
)

_SAMPLED_ROWS = 1000  # any value will do that is neither missing nor extreme


class RestoreColumns(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Put constants in the places of the columns that selection dropped.

    Parameters
    ----------
    row : array, DataFrame or sparse matrix of shape (1, n_features)
        The constants, in the container that the next step used to be given.
    kept : ndarray of shape (n_features,)
        True in the places that the columns of X take, in their order.
    """

    def __init__(self, row: Container, kept: np.ndarray) -> None:
        self.row = row
        self.kept = kept

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the columns of X."""
        validate_data(self, as_rows(X), skip_check_array=True)
        return self

    def places(self, n_columns: int) -> np.ndarray:
        """`kept`, for an input that may be narrower or wider at its end.

        An encoder's width depends on the levels in a fold, with selection or without.
        """
        places = np.r_[self.kept, np.ones(n_columns, dtype=bool)]
        return places[~places | (np.cumsum(places) <= n_columns)]

    def transform(self, X: Any) -> Container:
        """X with the constants among its columns."""
        X, row = as_rows(X), self.row
        validate_data(self, X, reset=False, skip_check_array=True)
        places = self.places(X.shape[1])
        if sparse.issparse(row):
            X = type(row)(X)
            columns = np.flatnonzero(places).astype(X.indices.dtype)[X.indices]
            shape = (X.shape[0], len(places))
            return type(row)((X.data, columns, X.indptr), shape=shape, copy=True)
        constants = take_columns(row, np.flatnonzero(~self.kept))
        constants = take_rows(constants, np.zeros(X.shape[0], dtype=np.intp))
        order = np.argsort(np.argsort(~places, kind="stable"))
        if not (is_frame(row) and type(X) is type(row)):
            X = X.toarray() if sparse.issparse(X) else np.asarray(X)
            return np.hstack([X, np.asarray(constants)])[:, order]
        if is_pandas(X):
            constants.index = X.index
        series = _series(X) + _series(constants)
        return _frame(row, [series[j] for j in order])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of all columns, the dropped ones too."""
        width = len(self.places(self.n_features_in_))
        names = list(_labels(self.row, width))
        if not all(isinstance(name, str) for name in names):
            names = [f"x{j}" for j in range(width)]
        return np.array(names, dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Change nothing: the next step must get the container that it always did."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _series(X: Container) -> list[Series]:
    return [get_column(X, j) for j in range(X.shape[1])]


def _labels(X: Container, width: int) -> Sequence[Hashable]:
    """X's own labels, unless they do not fit that many columns."""
    if not is_frame(X) or X.shape[1] != width:
        return [f"x{j}" for j in range(width)]
    return X.column_names if is_arrow(X) else X.columns


def _frame(like: Container, series: list[Series]) -> Container:
    labels = _labels(like, len(series))
    if is_pandas(like):
        import pandas as pd

        return pd.concat(series, axis=1).set_axis(labels, axis=1)
    named = dict(zip(labels, series, strict=True))
    return type(like)(named) if is_polars(like) else type(like).from_pydict(named)


def typical_row(X: Container) -> Container:
    """Each column's middle distinct value, which any step that took X can take."""
    if sparse.issparse(X):
        return type(X)((1, X.shape[1]), dtype=X.dtype)  # zeros keep it sparse
    X = take_rows(X, np.arange(0, X.shape[0], 1 + X.shape[0] // _SAMPLED_ROWS))
    rows = [_middle(column) for column in _series(X)]
    if not is_frame(X):
        return X[rows, np.arange(len(rows))][None]
    cells = _series(X)
    if is_pandas(X):
        cells = [c.iloc[[i]].set_axis([0]) for c, i in zip(cells, rows, strict=True)]
    else:
        cells = [c[i : i + 1] for c, i in zip(cells, rows, strict=True)]
    return _frame(X, cells)


def _middle(column: Series) -> int:
    cells = column.to_pylist() if is_arrow(column) else column
    codes, levels = factorize(np.fromiter(cells, dtype=object))
    return int(np.argmax(codes == len(levels) // 2))
