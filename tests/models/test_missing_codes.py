"""A model's code for a gap gives what NaN in the same cells gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.feature_selection import RFE, VarianceThreshold
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

from sklearn_condimp._data import table
from sklearn_condimp._data.table import Table
from sklearn_condimp._models.pipeline import missing_codes

from ..cases import assert_same_result, importance

pytestmark = pytest.mark.filterwarnings("ignore:.*all but determined by one another")

rng = np.random.default_rng(0)
a, b, own, error = rng.normal(size=(4, 400))
X = np.c_[a + b + 0.01 * own, a, b]
y = 2 * X[:, 0] + 0.3 * error
X[rng.random(400) < 0.2, 0] = np.nan


def held_out(model, X):
    return importance(model.fit(X[:200], y[:200]), X[200:], y[200:], oob=False)


def xgb(**options):
    kind = pytest.importorskip("xgboost").XGBRegressor
    return kind(n_estimators=10, max_depth=3, n_jobs=1, **options)


def lgbm(**options):
    kind = pytest.importorskip("lightgbm").LGBMRegressor
    return kind(n_estimators=10, verbose=-1, n_jobs=1, **options)


def gap(code):
    return SimpleImputer(missing_values=code)


def imputing(code, final=None):
    return make_pipeline(gap(code), Ridge() if final is None else final)


MODELS = {
    "xgboost": lambda code: xgb(missing=code),
    "linear": imputing,
    "forest": lambda code: imputing(code, RandomForestRegressor(5, random_state=0)),
    "neighbours": lambda code: make_pipeline(KNNImputer(missing_values=code), Ridge()),
    "search": lambda code: GridSearchCV(imputing(code), {"ridge__alpha": [1]}, cv=2),
    "vote": lambda code: VotingRegressor([("one", imputing(code))]),
    "target": lambda code: TransformedTargetRegressor(imputing(code)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_code_gives_what_nan_gives(name):
    coded = np.nan_to_num(X, nan=-99.9)
    before = coded.copy()
    assert_same_result(
        held_out(MODELS[name](np.nan), X), held_out(MODELS[name](-99.9), coded), 1e-6
    )
    assert_array_equal(coded, before)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_zeros_and_absent_cells():
    zeros, expected = np.nan_to_num(X), held_out(xgb(), X)
    absent = held_out(xgb(), sparse.csr_matrix(zeros))
    assert_allclose(absent.redundancy, expected.redundancy)
    model = lgbm(zero_as_missing=True)
    assert_allclose(held_out(model, zeros).redundancy, expected.redundancy)
    native = importance(model.booster_, zeros[200:], y[200:], oob=False)
    assert_allclose(native.redundancy, expected.redundancy)


def branches(*parts, **options):
    return make_column_transformer(*parts, remainder="passthrough", **options)


ALL = [0, 1, 2]
# A model, and the columns in which it takes each code for missing.
CODES = [
    (lambda: imputing(np.nan), {}),
    (lambda: lgbm(), {}),
    (lambda: lgbm(zero_as_missing=True, use_missing=False), {}),
    (lambda: make_pipeline(StandardScaler(), imputing(-1)), {}),
    (lambda: make_pipeline(PCA(), branches((gap(-1), [1])), Ridge()), {}),
    (lambda: make_pipeline(OneHotEncoder(), lgbm(zero_as_missing=True)), {}),
    (lambda: make_pipeline(MaxAbsScaler(), imputing(-1)), {}),
    (lambda: make_pipeline(MaxAbsScaler(), imputing(0)), {0: ALL}),
    (
        lambda: make_pipeline(VarianceThreshold(), gap(-1), imputing(2)),
        {-1: ALL, 2: ALL},
    ),
    (
        lambda: make_pipeline(branches((gap(0), [2]), (gap(-1), [0])), Ridge()),
        {0: [2], -1: [0]},
    ),
    (lambda: make_pipeline(branches((PCA(1), [1, 2])), imputing(-1)), {-1: [0]}),
    (
        lambda: make_pipeline(
            make_union(PCA(1), MissingIndicator(missing_values=-1)), Ridge()
        ),
        {-1: ALL},
    ),
    # Its output is sparse, and XGBoost takes what that leaves out for missing.
    (
        lambda: make_pipeline(
            branches((OneHotEncoder(), [1]), sparse_threshold=1), xgb()
        ),
        {0: [0, 2]},
    ),
    (lambda: BaggingRegressor(xgb(missing=-1), 2), {-1: ALL}),
    (lambda: RFE(xgb(missing=-1), n_features_to_select=1), {-1: [2]}),
    (lambda: CalibratedClassifierCV(imputing(0, LogisticRegression()), cv=2), {0: ALL}),
]


@pytest.mark.parametrize(("make", "expected"), CODES)
def test_a_code_holds_for_the_columns_that_reach_its_step_unchanged(make, expected):
    X = np.random.default_rng(0).integers(-1, 4, (60, 3)).astype(float)
    found = missing_codes(make().fit(X, X[:, 2] > 1), X)
    assert {
        c: list(np.flatnonzero(at)) for c, at in found.items() if at.any()
    } == expected


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("cells", "code"),
    [([3, -1, 5], -1), ([3.5, 1e30, 5], 1e30), (["a", "?", "c"], "?")],
)
def test_in_any_container(convert, cells, code):
    frame = pd.DataFrame({"x": cells})
    coded = convert({"x": cells} if convert is pl.DataFrame else frame)
    values = Table.encode(coded, missing={code: [True]}).values[:, 0]
    assert np.isnan(values).tolist() == [False, True, False]
    assert_array_equal(values[::2], Table.encode(frame[::2]).values[:, 0])


def test_numbers_with_text_for_a_gap_are_numbers():
    cells = np.array([[1.5], ["?"], [None], [0.25]], dtype=object)
    found = Table.encode(cells, missing={"?": [True]})
    assert_array_equal(found.values[:, 0], [1.5, np.nan, np.nan, 0.25])
    assert not found.unordered.any()


def test_stored_cells_of_a_sparse_matrix(monkeypatch):
    X = sparse.csr_array(([0, -1, -1], [0, 0, 1], [0, 1, 2, 3]))
    missing = dict.fromkeys([-1, table.ABSENT], np.array([True, False]))
    assert_array_equal(
        Table.encode(X, missing=missing).values, [[0, 0], [np.nan, 0], [np.nan, -1]]
    )
    monkeypatch.setattr(table, "MAX_DENSIFIED_CELLS", 0)
    assert_array_equal(Table.encode(X, missing=missing).values.data, [0, np.nan, -1])
