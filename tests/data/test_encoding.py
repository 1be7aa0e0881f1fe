"""Conditioning has all the order and resolution that a model could use."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from sklearn_condimp._data import table
from sklearn_condimp._data.dataset import read_labels
from sklearn_condimp._data.table import Table

from ..cases import importance, make_data
from .cells import EMPTY, ORDERED, UNORDERED

NORMAL = np.random.default_rng(0).normal(size=500)


@pytest.mark.parametrize("name", [*ORDERED, *UNORDERED])
def test_a_column_is_the_same_in_any_container_and_dtype(name):
    first, *others = tables = (ORDERED | UNORDERED)[name]
    expected = Table.encode(first).values
    high, gap, low, middle = expected[:, 0]
    assert np.isnan(gap)
    assert -np.inf < low < middle < high < np.inf
    for X in others:
        assert_array_equal(Table.encode(X).values, expected)
    for X in tables:
        assert Table.encode(X).unordered.tolist() == [name in UNORDERED]


def test_a_column_of_gaps():
    for X in EMPTY:
        assert np.isnan(Table.encode(X).values).all()


def with_first(values, first):
    return np.append(first, values[1:])


RAW = {
    "normal": NORMAL,
    "long": np.random.default_rng(0).uniform(100, 200, 300_000),
    "skewed": np.exp(8 * NORMAL),
    "outlier": with_first(NORMAL, -3.4e38),
    # 0.1 + 0.2 and 0.3 are one value to the user.
    "sums of decimals": NORMAL.round(1) + NORMAL[::-1].round(1),
    "constant": np.full(9, 1e9 + 0.1),
}
SHIFTED = {
    "offset": 1e9 + NORMAL,
    "offset and outlier": with_first(1e9 + NORMAL, -1e30),
    "whole steps": 1e15 + np.arange(500) % 2,
    "ids": 2**62 + np.arange(500),
    "long ids": 10**9 + np.arange(300_000),
    "tiny": 1e-60 * NORMAL,
    "huge": 1e300 * NORMAL,
}
RANKED = {
    "outlier past float32": with_first(NORMAL, 1e300),
    "ends of float64": np.append(NORMAL, [-1.7e308, 1.7e308]),
    "two clusters": NORMAL + 1e12 * (np.arange(500) % 2),
    "two common values": np.append(NORMAL, 1e9 + np.arange(400) % 2),
    "a few among zeros": np.append(np.zeros(300_000, int), 2**60 + np.arange(20)),
    "infinities": np.append(NORMAL, [np.inf, -np.inf]),
    "infinity and outlier": np.append(NORMAL, [np.inf, 3e38]),
}


@pytest.mark.parametrize("name", RAW)
def test_numbers_keep_their_scale_where_float32_holds_them(name):
    encoded = Table.encode(RAW[name][:, np.newaxis])
    assert_array_equal(encoded.values[:, 0], RAW[name].astype(np.float32))
    assert encoded.is_float.all()


@pytest.mark.parametrize("name", [*SHIFTED, *RANKED])
def test_distinct_numbers_stay_distinct(name):
    values = (SHIFTED | RANKED)[name]
    encoded = Table.encode(values[:, np.newaxis])
    found = encoded.values[:, 0].astype(float)
    assert np.isfinite(found).all()
    assert_array_equal(*(np.unique(v, return_inverse=True)[1] for v in (found, values)))
    assert not encoded.is_float.any()
    if name in SHIFTED:
        steps, found = values[2:] - values[1], found[2:] - found[1]
        assert_allclose(found / np.ptp(found), steps / np.ptp(steps), atol=1e-6)


def test_a_large_sparse_matrix_keeps_its_order_and_its_zeros(monkeypatch):
    X = np.column_stack([NORMAL, 1e9 + NORMAL, 1e-60 * NORMAL, 1e300 * NORMAL])
    X[::3] = 0
    monkeypatch.setattr(table, "MAX_DENSIFIED_CELLS", 0)
    encoded = Table.encode(sparse.csr_array(X))
    found = encoded.values.toarray()
    assert_array_equal(rankdata(found, axis=0), rankdata(X, axis=0))
    assert_array_equal(np.sign(found), np.sign(X))
    assert_array_equal(found[:, 0], X[:, 0].astype(np.float32))
    assert not encoded.is_float.any()


def test_which_columns_are_floats():
    frame = pd.DataFrame({"a": NORMAL, "b": NORMAL.astype("f4"), "c": 1, "d": "text"})
    frame["e"] = NORMAL + 1e9
    for X in (frame, pl.from_pandas(frame), pa.table(frame), frame.convert_dtypes()):
        found = Table.encode(X).take(np.arange(3)).is_float
        assert found.tolist() == [True, True, False, False, False]
    floats = frame[["a"]]
    for X in (
        floats.astype(object),
        floats.astype("Sparse[float64]"),
        sparse.csr_array(floats),
    ):
        assert not Table.encode(X).is_float.any()


def test_a_table_wider_than_a_block():
    X = np.random.default_rng(0).normal(size=(5, 37))
    for other in (X, pd.DataFrame(X)):
        assert_array_equal(Table.encode(other).values, X.astype(np.float32))


def test_long_ids_with_a_gap_are_separate_labels():
    ids = [2**62 + 1, None, 2**62, 2**62 + 1]
    for labels in (pd.Series(ids, dtype="Int64"), pl.Series(ids), pa.array(ids)):
        assert read_labels(labels, 4, "groups").tolist() == [2, 0, 1, 2]


@pytest.mark.parametrize("form", ["period", "interval", "enum"])
def test_the_proxy_of_an_ordered_column_gets_no_credit(form):
    X, _ = make_data(600)
    day = (400 * X[:, 0]).round().astype(int) + 5000
    frame = pd.DataFrame({"day": day, "proxy": X[:, 1], "noise": X[:, 3]})
    y = 2 * X[:, 0] + 0.5 * X[:, 2]
    if form == "period":
        other = frame.assign(day=pd.to_datetime(frame.day, unit="D").dt.to_period("D"))
    elif form == "interval":
        other = frame.assign(day=pd.IntervalIndex.from_arrays(day, day + 1))
    else:
        days = pl.Enum(sorted(set(map(str, day))))
        other = pl.from_pandas(frame).cast({"day": pl.String}).cast({"day": days})
    model = make_pipeline(
        # scikit-learn 1.6 cannot pass a polars column through by position.
        make_column_transformer((OrdinalEncoder(), [0]), remainder=StandardScaler()),
        RandomForestRegressor(10, max_features=1, random_state=0),
    )
    expected, found = (importance(model.fit(T, y), T, y) for T in (frame, other))
    assert found.conditioned_on["proxy"]
    assert_allclose(found.importances_mean, expected.importances_mean, atol=0.05)


class Constant(RegressorMixin, BaseEstimator):
    """Takes any table, so that only the conditioning can tell two of them apart."""

    def fit(self, X, y):
        self.mean_ = np.mean(y)
        return self

    def predict(self, X):
        return np.full(X.shape[0], self.mean_)


def outlier(size):
    return lambda x: np.where(x == x.max(), size, x)


CHANGES = {
    "none": lambda x: x,
    "exp": lambda x: np.exp(5 * x),
    "cube": lambda x: x**3,
    "offset": lambda x: x + 1e9,
    "ticks": lambda x: (1e6 * x).astype(np.int64) + 2**52,
    "tiny": lambda x: 1e-200 * x,
    "outlier": outlier(3e38),
    "outlier past float32": outlier(1e300),
}
CONTAINERS = {
    "array": lambda columns: np.column_stack(list(columns.values())),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "batch": pa.RecordBatch.from_pydict,
}


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 1000),
    changes=st.lists(st.sampled_from(list(CHANGES)), min_size=4, max_size=4),
    signs=st.lists(st.sampled_from([1, -1]), min_size=4, max_size=4),
)
def test_monotone_changes_and_containers_leave_the_conditioning(seed, changes, signs):
    X, y = make_data(300, seed=seed)
    model = Constant().fit(X, y)
    expected = importance(model, X, y, oob=False, n_repeats=1)
    assert "x0" in expected.conditioned_on["x1"]
    columns = {
        f"x{j}": sign * CHANGES[change](X[:, j])
        for j, (change, sign) in enumerate(zip(changes, signs, strict=True))
    }
    for container in CONTAINERS.values():
        found = importance(model, container(columns), y, oob=False, n_repeats=1)
        # A total is sought on the raw scale, so a column of no weight may differ.
        assert "x0" in found.conditioned_on["x1"]
        # That is the standard error of an R² of 0.64 on 300 rows.
        assert_allclose(found.redundancy, expected.redundancy, atol=0.033)
