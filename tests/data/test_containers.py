"""The model gets the user's own kind of table, in memory that it may overwrite."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_condimp._data.containers import (
    Replacement,
    copy_table,
    stack_exchanges,
    take_columns,
    take_rows,
)
from sklearn_condimp._data.table import Table

from ..cases import drops_in_score, importance, in_pairs, make_data
from .cells import EMPTY, ORDERED, UNORDERED

ALL = ORDERED | UNORDERED | {"gaps": EMPTY}
NAMES = ["a", "b", "c", "d"]
DENSE = {
    "array": np.array,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype(str(X.dtype).title()),
    "pandas on arrow": lambda X: DENSE["arrow"](X).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "polars": lambda X: pl.from_arrow(DENSE["arrow"](X)),
    "arrow": lambda X: pa.table(DENSE["pandas"](X)),
    "batch": lambda X: DENSE["arrow"](X).to_batches()[0],
}


def layout(X):
    """The container with its names and dtypes."""
    if isinstance(X, pd.DataFrame):
        return X.dtypes.to_dict()
    return type(X), X.schema if hasattr(X, "schema") else X.dtype


@pytest.mark.parametrize("name", ALL)
def test_any_column_is_carried(name):
    rows, donors = np.arange(4), np.array([3, 2, 0, 1])
    for X in ALL[name]:
        values = Table.encode(X).values
        stacked = stack_exchanges(X, rows, [([], rows), ([0], donors)])
        for found, expected in [
            (take_rows(X, donors), values[donors]),
            (take_columns(X, np.array([0])), values),
            (copy_table(X), values),
            (stacked, np.vstack([values, values[donors]])),
        ]:
            assert layout(found) == layout(X)
            assert_array_equal(Table.encode(found).values, expected)


@pytest.mark.parametrize("name", ["lists", "records", "ids past uint64", "gaps"])
def test_a_dropped_column_may_hold_anything(name):
    X, y = make_data(40)
    for odd in ALL[name]:
        odd = take_rows(odd, np.arange(40) % 4)
        if isinstance(odd, pd.DataFrame):
            table = odd.reset_index(drop=True).assign(x=X[:, 0])
        elif isinstance(odd, pl.DataFrame):
            table = odd.with_columns(x=X[:, 0])
        elif isinstance(odd, pa.Table):
            table = odd.append_column("x", [X[:, 0]])
        else:
            continue
        pick = FunctionTransformer(lambda T: np.asarray(T["x"])[:, np.newaxis])
        if not isinstance(odd, pa.Table):
            pick = make_column_transformer((StandardScaler(), [1]))
        model = make_pipeline(pick, LinearRegression()).fit(table, y)
        bare = LinearRegression().fit(X[:, :1], y)
        drop = drops_in_score(
            lambda T, m=bare: -np.mean((m.predict(T) - y) ** 2), X[:, :1]
        )
        assert_allclose(
            in_pairs(model, table, y, oob=False).importances_mean, [0, *drop]
        )


def memory(X):
    if sparse.issparse(X):
        return [X.data, X.indices, X.indptr]
    return [X] if isinstance(X, np.ndarray) else [np.asarray(X[name]) for name in NAMES]


@pytest.mark.parametrize("container", [*DENSE, "sparse"])
@pytest.mark.parametrize("rows", [np.arange(6), np.arange(1, 4)])
def test_no_memory_is_shared(container, rows):
    values = np.arange(24.0).reshape(6, 4)
    X = DENSE.get(container, sparse.csr_array)(values)
    for other in (
        copy_table(X),
        take_rows(X, rows),
        stack_exchanges(X, rows, [([], np.arange(6))]),
        stack_exchanges(X, rows, [([1], np.arange(6))]),
    ):
        assert other is not X
        # Arrow's buffers cannot be written to, and pandas never copies them.
        if container != "pandas on arrow":
            assert not any(
                np.shares_memory(a, b) for a in memory(X) for b in memory(other)
            )


@pytest.mark.parametrize("container", ["array", "pandas", "polars"])
def test_a_step_that_works_in_place(container):
    values, y = make_data()
    values = 50 + 10 * values
    results = []
    for copy in (True, False):
        model = make_pipeline(StandardScaler(copy=copy), LinearRegression())
        model.fit(DENSE[container](values.copy()), y)
        X = DENSE[container](values.copy())
        results.append(importance(model, X, y, oob=False).importances)
        assert_array_equal(X, values)
    assert_allclose(*results)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_stored_zeros_stay_stored_and_absent_cells_absent(kind):
    rng = np.random.default_rng(0)
    values = rng.integers(3, size=(30, 4))
    stored = rng.random(values.shape) < 0.6
    at = np.array(np.nonzero(stored), dtype=np.int32)
    X = kind((values[stored], tuple(at)), shape=values.shape)
    rows, exchanges = (
        np.arange(3, 30),
        [([], np.arange(30)), ([0, 2], rng.permutation(30))],
    )
    found = stack_exchanges(X, rows, exchanges)
    assert (type(found), found.dtype, found.indices.dtype) == (kind, X.dtype, np.int32)
    assert_array_equal(
        found.toarray(), stack_exchanges(values * stored, rows, exchanges)
    )
    found.data[:] = 1
    assert_array_equal(found.toarray(), stack_exchanges(stored, rows, exchanges))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("container", DENSE)
def test_shifts_are_added_in_the_columns_own_dtype(container, dtype):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6, 4)).astype(dtype)
    values[0, 1] = np.nan
    rows, donors, shifts = np.array([1, 2, 5]), np.arange(6)[::-1], rng.normal(size=6)
    X = DENSE[container](values)
    found = stack_exchanges(
        X, rows, [Replacement([1], donors), Replacement([1, 3], donors, {1: shifts})]
    )
    expected = np.vstack([values[rows], values[rows]])
    for i, row in enumerate(rows):
        expected[i, 1] = values[donors[row], 1]
        expected[3 + i, 1] = float(values[donors[row], 1]) + shifts[row]
        expected[3 + i, 3] = values[donors[row], 3]
    assert layout(found) == layout(X)
    if container != "array":
        # Through Arrow, a gap that is a null differs from one that is NaN.
        found, expected = pa.table(found), DENSE["arrow"](expected)
        assert found.to_pydict() == expected.to_pydict()
    assert_array_equal(found, expected)


@pytest.mark.parametrize("X", [np.ones((2, 1), int), sparse.csr_array(np.ones((2, 1)))])
def test_only_dense_floats_are_shifted(X):
    with pytest.raises(TypeError, match="dense column of a float dtype"):
        stack_exchanges(X, np.arange(2), [([0], np.arange(2), {0: np.full(2, 0.5)})])
