"""Keywords of `fit` reach the model, with the rows and columns that it is given."""

import pickle
from inspect import signature

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from .cases import kept, linear, wrap_plainly

X, y = linear()
X_VAL, Y_VAL = linear(80, seed=1)
WEIGHTS = np.where(X["b"] > 0, 5.0, 1.0)


@pytest.fixture(params=[False, True], ids=["plain", "routing"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


class Checking(RegressorMixin, BaseEstimator):
    """A ridge regression that must be given `twice` its target."""

    def fit(self, X, y, sample_weight=None, twice=None, alpha=None, eval_set=()):
        assert_array_equal(twice, 2 * y)
        self.ridge_ = Ridge(alpha).fit(X, y, sample_weight)
        self.weights_, self.eval_set_ = sample_weight, eval_set
        return self

    def predict(self, X):
        return self.ridge_.predict(X)


def requesting(model, routing, *names):
    return model.set_fit_request(**dict.fromkeys(names, True)) if routing else model


def select(model, **options):
    return wrap_plainly(model, cv=2, n_features_to_select=2, **options)


@pytest.mark.parametrize(
    ("nesting", "weights"),
    [("bare", WEIGHTS), ("pipeline", None), ("pipeline", WEIGHTS), ("search", WEIGHTS)],
    ids=["bare", "pipeline", "weighted pipeline", "search"],
)
def test_keywords_reach_every_fit_and_rows_follow_the_folds(nesting, weights, routing):
    model, prefix = requesting(Checking(), routing, "twice", "alpha"), ""
    if nesting != "bare":
        model = Pipeline([("none", "passthrough"), ("last", model)])
        prefix = "" if routing else "last__"
    if nesting == "search":
        model = GridSearchCV(model, {}, cv=2, error_score="raise")
    params = {prefix + "twice": list(2 * y), prefix + "alpha": 100}
    selector, few = select(model).fit(X, y, weights, **params), X[["b", "d"]]
    assert_allclose(selector.predict(X), Ridge(100).fit(few, y, weights).predict(few))


def test_routing_takes_them_through_outer_tools_under_an_alias():
    with config_context(enable_metadata_routing=True):
        model = Checking().set_fit_request(twice="double", alpha=True)
        search = GridSearchCV(Pipeline([("select", select(model))]), {}, cv=2)
        search.fit(X, y, double=2 * y, alpha=100)
        assert search.best_estimator_[0].estimator_.ridge_.alpha == 100
        with pytest.raises(TypeError, match=r"set_fit_request\(alpha=True\)"):
            select(Checking()).fit(X, y, alpha=100)


def test_a_table_gets_the_constants_that_X_does_in_memory_of_its_own():
    params = {"twice": 2 * y, "alpha": 1, "eval_set": [(X_VAL, Y_VAL)]}
    selector = select(Checking()).fit(X, y, **params)
    ((table, target),) = selector.reduced_estimator_[-1].eval_set_
    assert table[["b", "d"]].equals(X_VAL[["b", "d"]])
    assert table.nunique().tolist() == [1, 80, 1, 80, 1]
    assert_array_equal(target, Y_VAL)
    assert not np.shares_memory(selector.estimator_.eval_set_[0][0], X_VAL)


def test_a_table_for_a_later_step_is_not_taken_for_one_of_X():
    # It has X's width, but is in the step's order.
    reverse = make_column_transformer((StandardScaler(), list("edcba")))
    table = clone(reverse).fit(X).transform(X_VAL)
    params = {
        "last__twice": 2 * y,
        "last__alpha": 1,
        "last__eval_set": [(table, Y_VAL)],
    }
    model = Pipeline([("reverse", reverse), ("last", Checking())])
    reduced = select(model).fit(X, y, **params).reduced_estimator_
    assert_array_equal(reduced["last"].eval_set_[0][0], table)


def test_a_table_that_the_pipeline_transforms_follows_the_columns():
    if "X_val" not in signature(HistGradientBoostingRegressor.fit).parameters:
        pytest.skip("It takes validation rows from scikit-learn 1.7")
    with config_context(enable_metadata_routing=True):
        last = HistGradientBoostingRegressor(
            learning_rate=0.5, max_iter=5, early_stopping=True
        )
        last.set_fit_request(X_val=True, y_val=True)
        model = Pipeline(
            [("scale", StandardScaler()), ("last", last)], transform_input=["X_val"]
        )
        selector = select(model).fit(X, y, X_val=X_VAL, y_val=Y_VAL)
        by_hand = clone(selector.estimator_)
        by_hand.fit(X[["b", "d"]], y, X_val=X_VAL[["b", "d"]], y_val=Y_VAL)
    assert_array_equal(
        selector.reduced_estimator_[-1].validation_score_, by_hand[-1].validation_score_
    )


def test_weights_are_not_lost_where_routing_cannot_take_them():
    with config_context(enable_metadata_routing=True):
        first = Checking().set_fit_request(twice=True)
        model = VotingRegressor([("a", first), ("b", KNeighborsRegressor())])
        with pytest.raises(ValueError, match="Turn routing off"):
            select(model).fit(X, y, WEIGHTS, twice=2 * y)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_booster_stops_early_on_the_kept_columns(library, routing):
    module, settings = pytest.importorskip(library), {"learning_rate": 0.5, "n_jobs": 1}
    if library == "xgboost":
        model = module.XGBRegressor(early_stopping_rounds=2, **settings)
        params = {"verbose": False}
    else:
        model = module.LGBMRegressor(verbose=-1, **settings)
        params = {"callbacks": [module.early_stopping(2, verbose=False)]}

    def validating(table):
        if "eval_X" in signature(model.fit).parameters:
            return params | {"eval_X": table, "eval_y": Y_VAL}
        return params | {"eval_set": [(table, Y_VAL)]}

    model = requesting(model, routing, *validating(X_VAL))
    before = pickle.dumps(X_VAL)
    selector = select(model, n_jobs=2).fit(X, y, **validating(X_VAL))
    assert pickle.dumps(X_VAL) == before
    assert kept(selector) == ["b", "d"]
    by_hand = clone(selector.estimator_)
    by_hand.fit(X[["b", "d"]], y, **validating(X_VAL[["b", "d"]]))
    assert_array_equal(selector.predict(X), by_hand.predict(X[["b", "d"]]))
    reduced = selector.reduced_estimator_
    assert 0 < (getattr(reduced, "best_iteration_", 0) or reduced.best_iteration) < 50


def test_a_keyword_that_lists_positions_stays_with_its_column():
    lightgbm = pytest.importorskip("lightgbm")
    table = X.assign(a=np.arange(len(y)) % 3)
    target = y - 2 * X["d"] + 10 * (table["a"] % 2)
    model = lightgbm.LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1)
    selector = select(model).fit(table[[*"cdaeb"]], target, categorical_feature=[2])
    assert kept(selector) == ["a", "b"]
    columns = selector.reduced_estimator_[-1].booster_.dump_model()["feature_infos"]
    assert [name for name, column in columns.items() if column["values"]] == ["a"]


class WithOffset(Ridge):
    def fit(self, X, y, base_margin=0):
        return super().fit(X, y - base_margin)


@pytest.mark.parametrize("nested", [False, True])
def test_an_offset_is_refused_under_any_name(nested, routing):
    model, name = WithOffset(), "last__base_margin" if nested else "base_margin"
    if routing:
        model, name = model.set_fit_request(base_margin="start"), "start"
    model = Pipeline([("last", model)]) if nested else model
    with pytest.raises(ValueError, match=r"is an offset.*out of y"):
        select(model).fit(X, y, **{name: X["a"]})
