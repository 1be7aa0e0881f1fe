"""What all the measures share: the forms of data they take, and what they refuse."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from sklearn_condimp.linear import relative_importance

from .reference import MEASURES, SIGNED, draw

NAMES = ["a", "b", "c", "d"]
FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "list": np.ndarray.tolist,
    "int8": lambda X: X.astype(np.int8),
    "float32": lambda X: X.astype(np.float32),
    "object": lambda X: X.astype(object),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES, index=np.arange(60)[::-1]),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype(
        {"a": "boolean", "b": "Int64", "c": "double[pyarrow]", "d": object}
    ),
    "decimal": lambda X: pd.DataFrame(np.vectorize(Decimal)(X), columns=NAMES),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES).cast({"a": bool, "b": pl.Int8}),
    "arrow": lambda X: pa.table(list(X.T), names=NAMES),
}


def each_measure(*skipped):
    names = [name for name in MEASURES if name not in skipped]
    return pytest.mark.parametrize("measure", [MEASURES[n] for n in names], ids=names)


def assert_same(actual, expected, atol=1e-9):
    assert_allclose(actual.to_frame(), expected.to_frame(), rtol=0, atol=atol)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x_gives_the_same_result(form):
    X, y = draw()
    X = np.column_stack([X[:, 0] > 0, np.round(5 * X[:, 1:])])
    table = FORMS[form](X)
    result = relative_importance(table, y)
    assert_same(result, relative_importance(X, y))
    named = hasattr(table, "columns")
    assert list(result.feature_names) == (NAMES if named else ["x0", "x1", "x2", "x3"])


@pytest.mark.parametrize(
    "form",
    [list, np.vstack, pl.Series, pd.DataFrame, lambda v: pd.Series(v, dtype="Float64")],
)
def test_every_form_of_vector_gives_the_same_result(form):
    X, y = draw()
    assert_same(
        relative_importance(X, form(y), sample_weight=form(y**2)),
        relative_importance(X, y, sample_weight=y**2),
    )


@each_measure()
def test_units_change_nothing(measure):
    X, y = draw()
    expected = measure(X, y)
    assert_same(measure(X * [1e-8, 1e8, 1e-200, 1e200], y * 1e8), expected)
    assert_same(measure(X + 1e6, y - 1e6), expected, atol=1e-7)


@each_measure()
def test_the_result_is_complete_and_the_data_untouched(measure):
    X, y = draw()
    weights = y**2
    for array in [X, y, weights]:
        array.setflags(write=False)
    result = pickle.loads(pickle.dumps(measure(X, y, sample_weight=weights)))
    assert result.feature_names.dtype == object
    assert {type(name) for name in result.feature_names} == {str}
    assert_array_equal(result.to_frame().index, result.feature_names)
    assert_array_equal(result.to_frame()["importance"], result.importances_mean)
    assert isinstance(result.label, str)
    assert len(repr(result).splitlines()) == 2 + 4


def test_the_repr_of_wide_data_is_cut_short():
    result = relative_importance(*draw(40), method="last")
    assert repr(result).endswith("and 10 more: see to_frame()")


@each_measure()
def test_whole_weights_are_repeated_rows(measure):
    X, y = draw()
    counts = np.arange(60) % 4
    # Tuning would put the copies of a row in different folds.
    fixed = (
        {"alpha": 0.1, "l1_ratio": 0.5} if measure is MEASURES["elastic_net"] else {}
    )
    assert_same(
        measure(X, y, sample_weight=counts, **fixed),
        measure(X.repeat(counts, axis=0), y.repeat(counts), **fixed),
        atol=1e-8,
    )


@each_measure(*SIGNED)
def test_a_group_may_hold_every_dummy(measure):
    X, y = draw(2)
    # The last of the four levels never occurs.
    X = np.column_stack([X, np.eye(4)[np.arange(60) % 3]])
    assert_same(
        measure(X, y, feature_groups={"level": [2, 3, 4, 5]}),
        measure(X[:, :4], y, feature_groups={"level": [2, 3]}),
    )


@each_measure("elastic_net")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_collinear_columns_are_named(measure, dtype):
    X, y = draw(5)
    X[:, 3] = 1e8 * (X[:, 0] + X[:, 2] + 1)
    with pytest.raises(ValueError, match=r"collinear columns: 'x0', 'x2', 'x3'\."):
        measure(X.astype(dtype), y)


@each_measure()
@pytest.mark.parametrize("values", [[0], [0.1], [0.3, 0.1 + 0.2]])
def test_constants_are_named(measure, values):
    X, y = draw()
    with pytest.raises(ValueError, match="y is constant"):
        measure(X, np.resize(values, 60))
    X[:, 1] = np.resize(values, 60)
    with pytest.raises(ValueError, match=r"constant columns: 'x1'\."):
        measure(X, y)


@each_measure()
def test_too_few_rows_are_refused(measure):
    with pytest.raises(ValueError, match="Too few rows"):
        measure(*draw(), sample_weight=np.arange(60) < 5)


@pytest.mark.parametrize("name", ["lmg", "pmvd", "dominance", "partitioning"])
def test_too_many_features_are_refused_until_grouped(name):
    X, y = draw(25)
    with pytest.raises(ValueError, match=r"at most 24 .* got 25.*feature_groups"):
        MEASURES[name](X, y)
    result = MEASURES[name](X, y, feature_groups={"rest": range(2, 25)})
    assert list(result.feature_names) == ["x0", "x1", "rest"]


@pytest.mark.parametrize(
    "X",
    [
        np.array([[1, np.nan], [2, 1]]),
        np.array([[1, np.inf], [2, 1]]),
        np.ma.masked_equal([[1, 9], [2, 1]], 9),
        [[1, None], [2, 1]],
        pd.DataFrame({"x0": [1, 2], "x1": pd.array([1, None], dtype="Int64")}),
        pd.DataFrame({"x0": [1, 2], "x1": pd.array([True, None], dtype="boolean")}),
        pl.DataFrame({"x0": [1, 2], "x1": [True, None]}),
    ],
)
def test_missing_values_are_named(X):
    with pytest.raises(ValueError, match=r"missing .* in 'x1'\."):
        relative_importance(X, [1, 2])


@pytest.mark.parametrize(
    "X",
    [
        [[1, "1"], [2, "2"]],
        pd.DataFrame({"x0": [1, 2], "x1": pd.Categorical([1, 2])}),
        pd.DataFrame({"x0": [1, 2], "x1": pd.date_range("2020", periods=2)}),
        pd.DataFrame({"x0": [1, 2], "x1": [1j, 2]}),
        pl.DataFrame({"x0": [1, 2], "x1": [1, 2]}).cast({"x1": pl.Date}),
        pl.DataFrame({"x0": [1, 2], "x1": ["1", "2"]}).cast({"x1": pl.Categorical}),
    ],
)
def test_columns_that_are_not_quantities_are_named(X):
    with pytest.raises(TypeError, match=r"not numbers: 'x1'\."):
        relative_importance(X, [1, 2])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"X": np.ones(60)}, ValueError, "X must be a table"),
        ({"X": np.ones((60, 0))}, ValueError, "X is empty"),
        ({"X": csr_array(np.ones((60, 2)))}, TypeError, "toarray"),
        ({"y": np.ones((60, 2))}, ValueError, "y must have one value"),
        ({"y": ["a", "b"] * 30}, TypeError, "binomial"),
        ({"y": [1, np.nan] * 30}, ValueError, "y contains NaN"),
        ({"sample_weight": [1, 2]}, ValueError, "sample_weight must have one value"),
        ({"sample_weight": [1, -1] * 30}, ValueError, "non-negative"),
        ({"sample_weight": [0] * 60}, ValueError, "non-zero"),
    ],
)
def test_malformed_arguments_are_refused(change, error, message):
    X, y = draw()
    with pytest.raises(error, match=message):
        relative_importance(**{"X": X, "y": y, **change})
