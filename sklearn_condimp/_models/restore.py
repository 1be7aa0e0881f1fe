"""A step that gives a model fitted on fewer columns the positions that it had."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from .._data.columns import factorize
from .._data.containers import (
    Container,
    Replacement,
    Series,
    as_rows,
    exchange_together,
    get_column,
    has_float_dtype,
    is_arrow,
    is_frame,
    is_pandas,
    is_polars,
    take_columns,
    take_rows,
)
from .._migrations import upgraded

_SAMPLED_ROWS = 1000  # any value will do that is neither missing nor extreme
_MAX_LEVELS = 20  # with so few values a column may be a code, which must not be rounded
_ROUND_BITS = (8, 24)  # of the mantissa: sums are exact in float32, or else in float64


class RestoreColumns(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Put constants in the places of the columns that selection dropped.

    Parameters
    ----------
    row : array, DataFrame or sparse matrix of shape (1, n_features)
        The constants, in the container that the next step used to be given.
    kept : ndarray of shape (n_features,)
        True in the places that the columns of X take, in their order.
    sample : array, DataFrame or sparse matrix of shape (n, n_features), default=None
        Rows like `row`. If given, ``fit_transform`` fills each dropped column with its
        values in these, shuffled, for a next step that must learn a spread.
    """

    def __init__(
        self, row: Container, kept: np.ndarray, sample: Container | None = None
    ) -> None:
        self.row = row
        self.kept = kept
        self.sample = sample

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded(RestoreColumns, state))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the columns of X."""
        validate_data(self, as_rows(X), skip_check_array=True)
        return self

    def places(self, n_columns: int) -> np.ndarray:
        """Return `kept` for an input that may be narrower or wider at its end.

        Only a pickle of 0.2.0 needs that. It may hold this step behind an encoder,
        whose width depends on the levels that it met.
        """
        places = np.r_[self.kept, np.ones(n_columns, dtype=bool)]
        return places[~places | (np.cumsum(places) <= n_columns)]

    def fit_transform(self, X: Any, y: Any = None) -> Container:
        """Return X with constants, or else shuffled values, among its columns."""
        return self.fit(X)._restore(as_rows(X), self.sample)

    def transform(self, X: Any) -> Container:
        """Return X with the constants among its columns."""
        return self._restore(as_rows(X), None)

    def _restore(self, X: Container, sample: Container | None) -> Container:
        row, dropped = self.row, np.flatnonzero(~self.kept)
        validate_data(self, X, reset=False, skip_check_array=True)
        places = self.places(X.shape[1])
        if sparse.issparse(row):
            X = type(row)(X)
            columns = np.flatnonzero(places).astype(X.indices.dtype)[X.indices]
            shape = (X.shape[0], len(places))
            X = type(row)((X.data, columns, X.indptr), shape=shape, copy=True)
            if sample is None or not len(dropped):
                return X
            cells = _shuffled(take_columns(sample, dropped), shape[0]).tocoo()
            at = cells.row, np.flatnonzero(~places)[cells.col].astype(cells.col.dtype)
            return X + type(row)((cells.data, at), shape=shape)
        if sample is None or not len(dropped):
            constants = take_columns(row, dropped)
            constants = take_rows(constants, np.zeros(X.shape[0], dtype=np.intp))
        else:
            constants = _shuffled(take_columns(sample, dropped), X.shape[0])
        order = np.argsort(np.argsort(~places, kind="stable"))
        if not (is_frame(row) and type(X) is type(row)):
            X = X.toarray() if sparse.issparse(X) else np.asarray(X)
            return np.hstack([X, np.asarray(constants)])[:, order]
        labels = _labels(row, len(places))
        if is_pandas(X):
            import pandas as pd

            both = pd.concat([X, constants.set_axis(X.index)], axis=1)
            return both.iloc[:, order].set_axis(labels, axis=1)
        series = _series(X) + _series(constants)
        named = {label: series[j] for label, j in zip(labels, order, strict=True)}
        return type(X)(named) if is_polars(X) else type(X).from_pydict(named)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of all columns, the dropped ones too."""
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
    """Return X's labels, or x0, x1, ... if they do not fit that many columns."""
    if not is_frame(X) or X.shape[1] != width:
        return [f"x{j}" for j in range(width)]
    return X.column_names if is_arrow(X) else X.columns


def sample_rows(X: Container) -> Container:
    return take_rows(X, np.arange(0, X.shape[0], 1 + X.shape[0] // _SAMPLED_ROWS))


def _shuffled(sample: Container, n_rows: int) -> Container:
    """Shuffle each column by itself, so that it tells nothing of y or another."""
    rng, rows = np.random.default_rng(0), np.arange(n_rows)
    X = take_rows(sample, rows % sample.shape[0])
    orders = [Replacement([j], rng.permutation(n_rows)) for j in range(X.shape[1])]
    if sparse.issparse(X):  # column by column, which is much faster
        return sparse.hstack([X[:, columns][donors] for columns, donors, _ in orders])
    return exchange_together(X, rows, orders)


def typical_row(X: Container) -> Container:
    """Make a row of each column's middle distinct value, which any step can take."""
    if sparse.issparse(X):
        return type(X)((1, X.shape[1]), dtype=X.dtype)  # zeros keep it sparse
    X = sample_rows(X)
    replacements = [
        Replacement([j], np.array([row]), {j: np.array([shift])} if shift else None)
        for j, (row, shift) in enumerate(map(_middle, _series(X)))
    ]
    return exchange_together(X, np.zeros(1, dtype=np.intp), replacements)


def _middle(column: Series) -> tuple[int, float]:
    """Return the row of the middle value, and a shift that rounds a measurement.

    Copies of a round number add up exactly. Any other would leave a spread of 1e-16,
    by which a step that standardizes would divide without a sign of trouble.
    """
    cells = np.fromiter(column.to_pylist() if is_arrow(column) else column, object)
    codes, levels = factorize(cells)
    row = int(np.argmax(codes == len(levels) // 2))
    if not has_float_dtype(column) or len(levels) <= _MAX_LEVELS:
        return row, 0.0
    middle, (low, high) = float(cells[row]), (float(min(levels)), float(max(levels)))
    share, exponent = np.frexp(middle)
    for bits in _ROUND_BITS:
        if low < (value := np.ldexp(np.round(share * 2**bits), exponent - bits)) < high:
            return row, float(value - middle)
    return row, 0.0
