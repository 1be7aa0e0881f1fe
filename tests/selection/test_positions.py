"""Selection leaves every setting with its column, or says that it cannot."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)

from sklearn_condimp._models.restore import RestoreColumns, typical_row
from sklearn_condimp._models.restrict import restrict

from ..estimator.cases import (
    classifier,
    kept,
    linear,
    mixed,
    needs_polars_names,
    regressor,
    wrap,
)

X, y = linear()
B_AND_D = np.array([False, True, False, True, False])
COLOUR_AND_SIZE = np.array([False, False, True, False, True])


class OnColumns(RegressorMixin, BaseEstimator):
    """Least squares on the columns `k`: to scikit-learn, the name of a count."""

    def __init__(self, k=(1, 3)):
        self.k = k

    def _columns(self, X):
        X = X.toarray() if sparse.issparse(X) else np.asarray(X)
        return X[:, np.atleast_1d(self.k)]

    def fit(self, X, y, sample_weight=None):
        self.line_ = LinearRegression().fit(self._columns(X), y, sample_weight)
        return self

    def predict(self, X):
        return self.line_.predict(self._columns(X))


def b_and_d(X):
    return np.asarray(X)[:, [1, 3]]


def one_hot():
    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    return make_column_transformer((encoder, [1, 2]), remainder="passthrough")


def assert_predicts_as_with_all_columns(model, X, y, keep, rtol=1e-6):
    """For a model that reads none of the dropped columns."""
    few = X.loc[:, keep]
    reduced = clone(restrict(model, X, y, keep)).fit(few, y)
    assert_allclose(reduced.predict(few), clone(model).fit(X, y).predict(X), rtol=rtol)


READ_ONLY_B_AND_D = {
    "own class": OnColumns(),
    "number": OnColumns(k=3),
    "function": make_pipeline(FunctionTransformer(b_and_d), Ridge()),
    "names": make_pipeline(FunctionTransformer(lambda X: X[["b", "d"]]), Ridge()),
    "scaled": make_pipeline(StandardScaler(), OnColumns()),
    "products": make_pipeline(PolynomialFeatures(), OnColumns(k=(2, 4, 13))),
    "branch": make_pipeline(
        make_column_transformer((FunctionTransformer(b_and_d), list("edcb"))), Ridge()
    ),
    "union": make_pipeline(
        make_union(StandardScaler(), FunctionTransformer(b_and_d)), OnColumns((1, 6))
    ),
    "target": TransformedTargetRegressor(OnColumns(), transformer=StandardScaler()),
    "voting": VotingRegressor([("a", OnColumns()), ("b", OnColumns(3))]),
    "search": GridSearchCV(OnColumns(), {"k": [3, (1, 3)]}),
    "search of steps": GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("fit", Ridge())]),
        {"fit": [Ridge(1e6), OnColumns()]},
    ),
    "length scales": GaussianProcessRegressor(
        RBF([1e9, 1, 1e9, 2, 1e9]), alpha=0.1, optimizer=None
    ),
    "metric": KNeighborsRegressor(metric_params={"w": 1.0 * B_AND_D}),
}


@pytest.mark.parametrize("name", READ_ONLY_B_AND_D)
def test_dropping_what_a_model_does_not_read_changes_nothing(name):
    assert_predicts_as_with_all_columns(READ_ONLY_B_AND_D[name], X, y, B_AND_D)


# town's three dummies, colour's three, noise, other, size
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(one_hot(), OnColumns((4, 8))),
        make_pipeline(FunctionTransformer(pd.DataFrame), one_hot(), OnColumns((4, 8))),
        make_pipeline(one_hot().set_output(transform="pandas"), OnColumns((4, 8))),
        GridSearchCV(
            make_pipeline(one_hot(), OnColumns()), {"oncolumns__k": [8, (4, 8)]}
        ),
    ],
    ids=["plain", "constant level", "frame", "search"],
)
def test_positions_among_dummies(model):
    assert_predicts_as_with_all_columns(model, *mixed(), COLOUR_AND_SIZE)


def test_a_step_may_turn_the_table_into_texts():
    texts = FunctionTransformer(lambda X: X["colour"].tolist())
    model = make_pipeline(texts, CountVectorizer(max_features=3), OnColumns(1))
    assert_predicts_as_with_all_columns(model, *mixed(), COLOUR_AND_SIZE)


def test_a_constraint_follows_its_product():
    products = PolynomialFeatures(interaction_only=True, include_bias=False)
    names = products.fit(X).get_feature_names_out()
    boosting = HistGradientBoostingRegressor(monotonic_cst=1 * (names == "b d"))
    cut = restrict(make_pipeline(products, boosting), X, y, B_AND_D)
    assert list(cut[-1].monotonic_cst) == [0, 0, 1]  # b, d, b d


def test_a_small_number_of_random_features_is_no_count_of_columns():
    cut = restrict(make_pipeline(RBFSampler(n_components=4), Ridge()), X, y, B_AND_D)
    assert cut[0].n_components == 4


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pytest.param(pl.from_pandas, marks=needs_polars_names),
        pa.table,
        np.array,
        sparse.csr_array,
        sparse.csc_matrix,
    ],
)
def test_the_selector_around_a_model_of_ones_own(convert):
    weights = 1.0 + np.arange(len(y)) % 3
    selector = wrap(OnColumns(), cv=2, n_features_to_select=2)
    selector = pickle.loads(pickle.dumps(selector.fit(convert(X), y, weights)))
    assert_array_equal(selector.get_support(), B_AND_D)
    new = convert(linear(seed=1)[0])
    expected = OnColumns().fit(X, y, weights).predict(new)
    assert_allclose(selector.predict(new), expected)
    assert_allclose(
        selector.reduced_estimator_.predict(selector.transform(new)), expected
    )


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_out_of_bag_behind_a_function_that_picks_columns(output):
    pick = FunctionTransformer(lambda X: X[["b", "d", "e"]])
    with config_context(transform_output=output):
        selector = wrap(make_pipeline(pick, regressor()), n_features_to_select=2)
        assert kept(selector.fit(X, y)) == ["b", "d"]
        assert selector.score(X, y) > 0.9


def test_a_fold_may_lack_a_level():
    X, y = mixed()
    X.loc[0, "colour"] = "amber"
    model = make_pipeline(one_hot(), FunctionTransformer(lambda X: X), Ridge())
    selector = wrap(model, cv=3, n_features_to_select=2).fit(X, y)
    assert kept(selector) == ["colour", "size"]


def test_positions_that_cannot_be_kept_are_refused():
    model = make_pipeline(SelectKBest(f_regression, k=2), OnColumns(k=1))
    with pytest.raises(ValueError, match=r"OnColumns may refer.*earlier step"):
        restrict(model, X, y, np.array([True, False, False, True, True]))
    model = Pipeline([("encode", one_hot()), ("fit", Ridge())])
    search = GridSearchCV(model, {"fit": [Ridge(), OnColumns((4, 8))]})
    with pytest.raises(ValueError, match="best_estimator_"):
        restrict(search, *mixed(), COLOUR_AND_SIZE)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_restored_frame_has_its_names_and_dtypes(convert):
    table = mixed()[0].astype({"town": "category"}).set_axis(np.arange(240) // 2)
    table.iloc[0, 0] = np.nan
    full, few = convert(table), convert(table[["colour", "size"]])
    restored = RestoreColumns(typical_row(full), COLOUR_AND_SIZE).fit_transform(few)
    assert list(restored.columns) == list(full.columns)
    assert list(restored.dtypes) == list(full.dtypes)
    assert restored[["colour", "size"]].equals(few)
    assert set(restored["town"]) == {"q"}
    (constant,) = set(restored["noise"])
    assert_allclose(constant, table["noise"].median(), rtol=2**-8)  # a round number


@pytest.mark.parametrize(
    ("library", "settings"),
    [
        ("xgboost", {"monotone_constraints": (-1,)}),
        ("xgboost", {"monotone_constraints": "(-1,0,-1)"}),
        ("xgboost", {"monotone_constraints": {"a": -1}}),
        ("xgboost", {"interaction_constraints": [["a", "b"], ["d", "e"]]}),
        ("xgboost", {"feature_types": ["q"] * 5}),
        ("lightgbm", {"monotone_constraints": [-1, 0, -1, 0, -1]}),
        ("lightgbm", {"mc": "-1,0,-1,0,-1"}),
        ("lightgbm", {"feature_contri": [0, 1, 0, 1, 0]}),
        ("lightgbm", {"interaction_constraints": [[0, 1], [3, 4]]}),
    ],
    ids=str,
)
def test_a_booster_keeps_its_settings_on_their_columns(library, settings):
    selector = wrap(booster(library, **settings), cv=2, n_features_to_select=2)
    assert kept(selector.fit(X, y)) == ["b", "d"]
    by_hand = clone(selector.estimator_).fit(X * B_AND_D + 0.0, y)
    assert_allclose(selector.predict(X), by_hand.predict(X * B_AND_D), atol=1e-5)


def booster(library, **settings):
    module = pytest.importorskip(library)
    if library == "xgboost":
        return module.XGBRegressor(n_estimators=10, n_jobs=1, **settings)
    return module.LGBMRegressor(n_estimators=10, n_jobs=1, verbose=-1, **settings)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_booster_without_such_settings_is_fitted_on_the_kept_columns(library):
    model = booster(library, subsample=0.9)
    reduced = wrap(model, cv=2, n_features_to_select=2).fit(X, y).reduced_estimator_
    assert type(reduced) is type(model)
    assert reduced.n_features_in_ == 2


@pytest.mark.parametrize("categorical", [[4], ["e"], "auto"], ids=str)
def test_a_sampler_keeps_its_categorical_column(categorical):
    over = pytest.importorskip("imblearn.over_sampling")
    pipeline = pytest.importorskip("imblearn.pipeline")
    table = X.assign(e=pd.Categorical(np.arange(len(y)) % 3))
    model = pipeline.make_pipeline(over.SMOTENC(categorical), classifier())
    selector = wrap(model, cv=2, n_features_to_select=2).fit(table, y > 2)
    assert kept(selector) == ["b", "d"]
    assert list(selector.reduced_estimator_["smotenc"].categorical_features_) == [4]
