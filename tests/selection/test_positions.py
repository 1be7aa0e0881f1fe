"""Selection leaves every setting with its column."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import uniform
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import SVC

from sklearn_condimp._models.pipeline import missing_codes

from ..estimator.cases import (
    classifier,
    kept,
    linear,
    mixed,
    needs_polars_names,
    regressor,
    wrap,
    wrap_plainly,
)

X, y = linear()
B_AND_D = np.array([False, True, False, True, False])
COLOUR_AND_SIZE = ["colour", "size"]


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


def reduced_to(names, model, X, y):
    """The selector, made to keep just these columns, at the least cost."""
    halves = [np.array_split(np.arange(len(y)), 2)]
    return wrap_plainly(
        model, cv=halves, n_features_to_select=len(names), always_keep=names
    ).fit(X, y)


def assert_predicts_as_with_all_columns(model, X, y, names):
    """For a model that reads none of the dropped columns."""
    selector = reduced_to(names, model, X, y)
    assert kept(selector) == names
    assert_allclose(selector.predict(X), selector.estimator_.predict(X), rtol=1e-6)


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
    "search": GridSearchCV(OnColumns(), {"k": [3, (1, 3)]}, cv=2),
    "search of steps": GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("fit", Ridge())]),
        {"fit": [Ridge(1e6), OnColumns()]},
        cv=2,
    ),
    "length scales": GaussianProcessRegressor(
        RBF([1e9, 1, 1e9, 2, 1e9]), alpha=0.1, optimizer=None
    ),
    "metric": KNeighborsRegressor(metric_params={"w": 1.0 * B_AND_D}),
}


@pytest.mark.parametrize("name", READ_ONLY_B_AND_D)
def test_dropping_what_a_model_does_not_read_changes_nothing(name):
    assert_predicts_as_with_all_columns(READ_ONLY_B_AND_D[name], X, y, ["b", "d"])


# town's three dummies, colour's three, noise, other, size
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(one_hot(), OnColumns((4, 8))),
        make_pipeline(FunctionTransformer(pd.DataFrame), one_hot(), OnColumns((4, 8))),
        make_pipeline(one_hot().set_output(transform="pandas"), OnColumns((4, 8))),
        GridSearchCV(
            make_pipeline(one_hot(), OnColumns()), {"oncolumns__k": [8, (4, 8)]}, cv=2
        ),
        # Too few dummies would raise no error here, but move "green" from its place.
        make_pipeline(one_hot(), OnColumns((4, -1))),
        VotingRegressor([("a", make_pipeline(one_hot(), OnColumns((4, -1))))]),
        GridSearchCV(
            Pipeline([("encode", one_hot()), ("fit", Ridge())]),
            {"fit": [Ridge(1e6), OnColumns((4, -1))]},
            cv=2,
        ),
    ],
    ids=["plain", "constant level", "frame", "search", "silent", "vote", "candidate"],
)
def test_positions_among_dummies(model):
    assert_predicts_as_with_all_columns(model, *mixed(), COLOUR_AND_SIZE)


def test_a_step_may_turn_the_table_into_texts():
    texts = FunctionTransformer(lambda X: X["colour"].tolist())
    model = make_pipeline(texts, CountVectorizer(max_features=3), OnColumns(1))
    assert_predicts_as_with_all_columns(model, *mixed(), COLOUR_AND_SIZE)


@pytest.mark.parametrize("kind", ["forest", "dummies", "boosting"])
def test_a_constraint_stays_with_its_column(kind):
    # y rises with size, so a model that may only fall with it cannot use it at all.
    X, y = mixed()
    if kind == "forest":
        X, model = X[["noise", "size", "other"]], regressor(3, monotonic_cst=[1, -1, 1])
    elif kind == "dummies":
        model = make_pipeline(one_hot(), regressor(3, monotonic_cst=[0] * 8 + [-1]))
    else:
        X = X[["noise", "size", "other"]]
        model = HistGradientBoostingRegressor(max_iter=5, monotonic_cst={"size": -1})
    selector = reduced_to(["size", "other"], model, X, y)
    rise = selector.predict(X.assign(size=1.0)) - selector.predict(X.assign(size=-1.0))
    assert rise.max() <= 0


@pytest.mark.parametrize(
    "model",
    [
        classifier(3, class_weight={False: 1, True: 2}, max_features=4),
        make_pipeline(MinMaxScaler(), FunctionTransformer(np.tanh), SVC()),
        make_pipeline(SelectKBest(k=4), RBFSampler(n_components=4), SVC()),
        VotingClassifier([("a", SVC()), ("b", "drop")]),
        RandomizedSearchCV(
            SVC(), {"C": uniform(1, 2), "kernel": ["rbf"]}, n_iter=1, cv=KFold(2)
        ),
    ],
    ids=["forest", "steps", "counts", "vote", "search"],
)
def test_a_model_with_no_use_for_positions_is_fitted_on_the_kept_columns(model):
    selector = reduced_to(["b", "d"], model, X, y > 0)
    reduced, few = selector.reduced_estimator_, X[["b", "d"]]
    assert type(reduced) is type(model)
    assert reduced.get_params().keys() == model.get_params().keys()
    with warnings.catch_warnings(action="ignore"):  # that k is over 2
        by_hand = clone(selector.estimator_).fit(few, y > 0)
    assert_array_equal(reduced.predict(few), by_hand.predict(few))


def test_a_count_that_exceeds_the_kept_columns_is_no_obstacle():
    selector = reduced_to(["b", "d"], make_pipeline(PCA(4), Ridge()), X, y)
    few = X[["b", "d"]]
    assert_allclose(selector.predict(X), Ridge().fit(few, y).predict(few))


def test_a_frozen_step_still_gets_all_its_columns():
    model = make_pipeline(FrozenEstimator(StandardScaler().fit(X)), LinearRegression())
    few = X[["b", "d"]]
    expected = LinearRegression().fit(few, y).predict(few)
    assert_allclose(reduced_to(["b", "d"], model, X, y).predict(X), expected)


@pytest.mark.parametrize(
    "step",
    [
        KBinsDiscretizer(strategy="uniform"),
        make_pipeline(SelectKBest(f_classif, k=2), FunctionTransformer(np.tanh)),
    ],
    ids=["bins", "scores"],
)
def test_constants_provoke_no_warning_and_stay_constants(step):
    model = make_pipeline(make_column_transformer((step, list(X))), classifier(3))
    first, second = (
        reduced_to(["b", "d"], model, table, y > 0).reduced_estimator_[-1]
        for table in (X, X.assign(a=X["a"].to_numpy()[::-1]))
    )
    assert_array_equal(first.feature_importances_, second.feature_importances_)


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
    selector = wrap_plainly(OnColumns(), cv=2, n_features_to_select=2)
    selector = pickle.loads(pickle.dumps(selector.fit(convert(X), y, weights)))
    assert_array_equal(selector.get_support(), B_AND_D)
    new = convert(linear(seed=1)[0])
    expected = OnColumns().fit(X, y, weights).predict(new)
    assert_allclose(selector.predict(new), expected)
    assert_allclose(
        selector.reduced_estimator_.predict(selector.transform(new)), expected
    )


@pytest.mark.slow
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_out_of_bag_behind_a_function_that_picks_columns(output):
    pick = FunctionTransformer(lambda X: X[["b", "d", "e"]])
    with config_context(transform_output=output):
        selector = wrap(make_pipeline(pick, regressor()), n_features_to_select=2)
        assert kept(selector.fit(X, y)) == ["b", "d"]
        assert selector.score(X, y) > 0.9


@pytest.mark.slow
def test_a_fold_may_lack_a_level():
    X, y = mixed()
    X.loc[0, "colour"] = "amber"
    model = make_pipeline(one_hot(), FunctionTransformer(lambda X: X), Ridge())
    selector = wrap(model, cv=3, n_features_to_select=2).fit(X, y)
    assert kept(selector) == ["colour", "size"]


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pytest.param(pl.from_pandas, marks=needs_polars_names)]
)
def test_a_restored_frame_has_its_names_and_dtypes(convert):
    table, y = mixed()
    table = table.astype({"town": "category"}).set_axis(np.arange(240) // 2)
    table.iloc[0, 0] = np.nan
    full, few = convert(table), convert(table[COLOUR_AND_SIZE])
    model = make_pipeline(FunctionTransformer(lambda X: X[["size"]]), Ridge())
    restored = (
        reduced_to(COLOUR_AND_SIZE, model, full, y).reduced_estimator_[0].transform(few)
    )
    assert list(restored.columns) == list(full.columns)
    assert list(restored.dtypes) == list(full.dtypes)
    assert restored[COLOUR_AND_SIZE].equals(few)
    assert set(restored["town"]) == {"q"}
    (constant,) = set(restored["noise"])
    assert_allclose(constant, table["noise"].median(), rtol=2**-8)  # a round number


def test_a_code_for_missing_values_is_known_behind_the_constants():
    table = X.assign(d=X["d"].where(X["a"] < 1, -999))
    impute = make_column_transformer((SimpleImputer(missing_values=-999), list(X)))
    selector = reduced_to(["b", "d"], make_pipeline(impute, Ridge()), table, y)
    codes = missing_codes(selector.reduced_estimator_, table[["b", "d"]])
    assert codes[-999].tolist() == [True, True]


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
    selector = reduced_to(["b", "d"], booster(library, **settings), X, y)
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
    reduced = (
        wrap_plainly(model, cv=2, n_features_to_select=2).fit(X, y).reduced_estimator_
    )
    assert type(reduced) is type(model)
    assert reduced.n_features_in_ == 2


@pytest.mark.filterwarnings("ignore:.*categorical_feature")
def test_a_booster_may_take_a_number_for_a_position():
    table = X.assign(a=np.arange(len(y)) % 3, d=X["d"].round() + 5)
    reduced = reduced_to(["a", "b", "d"], booster("lightgbm", cat_column=3), table, y)
    assert reduced.reduced_estimator_[-1].n_features_in_ == 5


@pytest.mark.parametrize("categorical", [[4], ["e"], "auto"], ids=str)
def test_a_sampler_keeps_its_categorical_column(categorical):
    over = pytest.importorskip("imblearn.over_sampling")
    pipeline = pytest.importorskip("imblearn.pipeline")
    table = X.assign(e=pd.Categorical(np.arange(len(y)) % 3))
    model = pipeline.make_pipeline(over.SMOTENC(categorical), classifier())
    selector = wrap_plainly(model, cv=2, n_features_to_select=2).fit(table, y > 2)
    assert kept(selector) == ["b", "d"]
    assert list(selector.reduced_estimator_["smotenc"].categorical_features_) == [4]
