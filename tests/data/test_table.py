"""The same data gives the same result in any container."""

import datetime as dt
import enum
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_condimp._data import table
from sklearn_condimp._data.containers import stack_exchanges
from sklearn_condimp._data.table import Table

from ..cases import assert_same_result, importance, in_pairs, make_data

NAMES = ["x0", "x1", "x2", "x3"]


def read_only(X):
    X = X.astype(np.float32)
    X.flags.writeable = False
    return X


CONTAINERS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "integers": lambda X: X.astype(np.int16),
    "objects": lambda X: X.astype(object),
    "lists": lambda X: X.tolist(),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES, index=["same"] * len(X)),
    "unnamed": lambda X: pd.DataFrame(X, columns=[3, 2, 1, 0]),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype("Int64"),
    "arrow": lambda X: pd.DataFrame(X, columns=NAMES).astype("float64[pyarrow]"),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
}


def forest():
    return RandomForestRegressor(6, max_features=2, random_state=0)


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container, general):
    X, y = make_data()
    X = (3 * X).round()
    other = CONTAINERS[container](X)
    # One model for both, since a fit on sparse data may break ties in another way.
    model = (
        make_pipeline(TruncatedSVD(3, random_state=0), LinearRegression())
        if general
        else forest()
    )
    is_named = container in ("pandas", "nullable", "arrow", "polars")
    refitted = clone(model).fit(other if is_named else X, y)
    assert_same_result(
        importance(refitted, other, y, oob=not general),
        importance(model.fit(X, y), X, y, oob=not general),
        rtol=1e-4 if general else 0,
    )


def test_missing_values_of_any_kind():
    X, y = make_data(missing=0.15)
    frame = pd.DataFrame(X, columns=NAMES)
    expected = importance(forest().fit(X, y), X, y)
    for other in (frame.astype("Float64"), pl.from_pandas(frame)):
        assert_same_result(importance(forest().fit(other, y), other, y), expected)


DAYS = [dt.datetime(2020, 1, 3), None, dt.datetime(1960, 1, 1), dt.datetime(2020, 1, 2)]
Colour = enum.Enum("Colour", "A B C")


@pytest.mark.parametrize(
    ("column", "unordered"),
    [
        (pd.Series([3, None, 1, 2], dtype="Int64"), False),
        (pd.Series([3, pd.NA, 1.5, 2], dtype=object), False),
        (pd.Series([np.inf, np.nan, -np.inf, 0]), False),
        (pd.Series([3e300, np.nan, -1e300, 0]), False),
        (pd.Series([3e-60, np.nan, 1e-60, 2e-60]), False),
        (pd.Series([3, np.nan, 1, 2]) + 1.7e9, False),
        (pd.Series(DAYS), False),
        (pd.Series(DAYS).dt.tz_localize("UTC"), False),
        (pd.Series(DAYS) - DAYS[0], False),
        (
            pd.Series(pd.Categorical(["a", None, "c", "b"], list("cba"), ordered=True)),
            False,
        ),
        (pd.Series([3, None, 1, 2], dtype="category"), True),
        (pd.Series(["c", None, "a", "b"], dtype="string"), True),
        (pd.Series([3, np.nan, "a", 2], dtype=object), True),
        (pd.Series([[3], None, [1], [2]]), True),
        (pd.Series([Colour.C, None, Colour.A, Colour.B]), True),
        (pl.Series([3, None, 1, 2]), False),
        (pl.Series(DAYS), False),
        (pl.Series(DAYS, dtype=pl.Datetime("ns")), False),
        (pl.Series(["c", None, "a", "b"]), True),
        (pl.Series(["c", None, "a", "b"], dtype=pl.Categorical), True),
    ],
)
def test_a_column_keeps_its_order_its_gaps_and_its_distinct_values(column, unordered):
    encoded = Table.encode(column.to_frame())
    values = encoded.values[:, 0]
    assert encoded.unordered.tolist() == [unordered]
    assert np.isfinite(values).tolist() == [True, False, True, True]
    assert np.isnan(values[1])
    assert len(set(values[[0, 2, 3]])) == 3
    assert unordered or values[2] < values[3] < values[0]


def test_a_far_offset_does_not_hide_a_dependence():
    X, y = make_data()
    results = [
        importance(make_pipeline(StandardScaler(), forest()).fit(data, y), data, y)
        for data in (X, X + 1e9)
    ]
    assert "x0" in results[1].conditioned_on["x1"]
    assert_allclose(results[1].redundancy, results[0].redundancy, atol=0.02)


@pytest.mark.parametrize(
    ("step", "final"),
    [("passthrough", forest()), (PCA(), forest()), ("passthrough", LinearRegression())],
)
def test_columns_that_the_model_drops_play_no_part(step, final):
    X, y = make_data()
    frame = pd.DataFrame(X, columns=NAMES).assign(
        column_names=[[i] for i in range(200)],
        when=pd.date_range("2020", periods=200),
        copy=X[:, 0],
    )
    model = make_pipeline(make_column_transformer((step, NAMES)), clone(final))
    result = importance(model.fit(frame, y), frame, y, oob=False)
    assert result.feature_names.tolist() == list(frame)
    assert not result.importances[4:].any()
    assert "copy" not in result.conditioned_on["x0"]


@pytest.mark.parametrize("container", ["fortran", "csr", "nullable", "polars"])
def test_stacked_copies_each_have_their_own_donors(container):
    X = np.arange(24.0).reshape(6, 4)
    rows = np.array([1, 2, 4])
    exchanges = [
        ([0], np.arange(6)[::-1]),
        ([], np.arange(6)),
        ([0, 2], np.arange(6) // 2),
    ]
    expected = []
    for columns, donors in exchanges:
        expected.append(X[rows])
        expected[-1][:, columns] = X[donors[rows]][:, columns]
    stacked = stack_exchanges(CONTAINERS[container](X), rows, exchanges)
    stacked = stacked.toarray() if sparse.issparse(stacked) else np.asarray(stacked)
    assert_array_equal(stacked, np.vstack(expected))


@pytest.mark.filterwarnings("ignore:The grid is too fine")
@pytest.mark.parametrize("rule", ["none", "party", "permimp"])
def test_the_sparse_kernel_equals_the_dense_one(monkeypatch, rule):
    X, y = make_data()
    X[np.abs(X) < 0.7] = 0
    model = forest().set_params(max_depth=4).fit(X, y)
    dense = importance(model, X, y, conditioning=rule)
    monkeypatch.setattr(table, "MAX_DENSIFIED_CELLS", 0)
    found = importance(model, sparse.csc_array(X), y, conditioning=rule)
    assert_same_result(
        replace(found, redundancy=dense.redundancy, pvalues=dense.pvalues), dense
    )
    assert_array_equal(
        in_pairs(model, sparse.csr_array(X), y).importances,
        in_pairs(model, X, y).importances,
    )


@pytest.mark.slow
def test_a_huge_sparse_matrix_stays_sparse():
    n_rows, n_columns = 3000, 50_000
    rng = np.random.default_rng(0)
    signal = (rng.random((n_rows, 1)) < 0.3) * 1.0
    at = rng.integers(n_rows, size=30_000), rng.integers(n_columns - 1, size=30_000)
    noise = sparse.csr_matrix((np.ones(30_000), at), shape=(n_rows, n_columns - 1))
    X = sparse.hstack([sparse.csr_matrix(signal), noise], "csr")
    y = signal[:, 0] + 0.1 * rng.normal(size=n_rows)
    model = RandomForestRegressor(4, max_depth=3, random_state=0).fit(X, y)
    tracemalloc.start()
    try:
        result = importance(model, X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n_rows * n_columns * 4 / 8  # an eighth of X as dense float32
    assert (
        abs(result.importances_mean[0] - 2 * 0.3 * 0.7) < 4 * result.standard_errors[0]
    )
    assert np.abs(result.importances_mean[1:]).max() < 0.01
