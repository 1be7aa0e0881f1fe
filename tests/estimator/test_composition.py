"""The estimator inside scikit-learn's other tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from .cases import (
    classifier,
    kept,
    linear,
    needs_polars_names,
    regressor,
    wrap,
    wrap_plainly,
)

X, y = linear()
WEIGHTS = np.random.default_rng(1).uniform(0.5, 1.5, len(y))
GROUPS = np.arange(len(y)) // 4


def test_as_a_middle_step():
    model = make_pipeline(
        StandardScaler(), wrap(n_features_to_select=2), LinearRegression()
    ).fit(X, y)
    assert model[:-1].get_feature_names_out().tolist() == ["b", "d"]
    direct = LinearRegression().fit(X[["b", "d"]], y)
    assert_allclose(model.predict(X), direct.predict(X[["b", "d"]]))


@pytest.mark.parametrize(
    "selector",
    [SelectFromModel(wrap(), threshold=1.0), RFE(wrap(), n_features_to_select=2)],
)
def test_in_other_selectors(selector):
    assert kept(clone(selector).fit(X, y)) == ["b", "d"]


def test_in_rfecv_down_to_one_feature():
    search = RFECV(wrap_plainly(regressor(5)), cv=2).fit(X, y)
    assert {"b", "d"} <= set(kept(search))
    scores = search.cv_results_["mean_test_score"]
    assert scores[1] > scores[0] + 0.2  # "d" is 4/13 of the variance


def test_grid_over_nested_parameters():
    grid = {"estimator__max_depth": [1, None], "conditioning": ["none", "matched"]}
    search = GridSearchCV(wrap(), grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_estimator_.estimator_.max_depth is None
    result = search.best_estimator_.result_
    assert result.conditioning == search.best_params_["conditioning"]


@pytest.mark.parametrize("after", [[], [("line", LinearRegression())]])
def test_grid_over_the_number_of_features(after):
    model = Pipeline([("select", wrap_plainly(regressor(5))), *after])
    grid = {"select__n_features_to_select": [1, 2]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X, y)
    one, two = search.cv_results_["mean_test_score"]
    assert two > one + 0.2


def test_cross_validate_treats_it_as_the_classifier_that_it_wraps():
    # Sorted labels, so that only stratified folds train on both.
    order = np.argsort(y > 0, kind="stable")
    data = X.iloc[order], np.where(y > 0, "up", "down")[order]
    forest = classifier(random_state=0)
    ours, bare = (
        cross_validate(model, *data, cv=2, scoring=["roc_auc", "accuracy"])
        for model in (wrap(forest), forest)
    )
    for score in ("test_roc_auc", "test_accuracy"):
        assert_array_equal(ours[score], bare[score])


def test_offers_the_methods_of_the_wrapped_model():
    assert is_regressor(wrap())
    assert is_classifier(wrap(make_pipeline(StandardScaler(), classifier())))
    assert not hasattr(wrap(), "predict_proba")
    assert not hasattr(wrap().fit(X, y), "classes_")
    svm = wrap(LinearSVC(), cv=2, n_features_to_select=2).fit(X, y > 0)
    assert not hasattr(svm, "predict_proba")
    assert_array_equal(svm.classes_[(svm.decision_function(X) > 0) * 1], svm.predict(X))
    for method in (wrap().predict, wrap().transform):
        with pytest.raises(NotFittedError):
            method(X)


def test_pickling():
    selector = wrap(n_features_to_select=2).fit(X, y)
    copy = pickle.loads(pickle.dumps(selector))
    assert_array_equal(copy.predict(X), selector.predict(X))
    pd.testing.assert_frame_equal(copy.result_.to_frame(), selector.result_.to_frame())


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize(
    "given", ["array", "pandas", pytest.param("polars", marks=needs_polars_names)]
)
def test_set_output(given, output):
    table = {"array": X.to_numpy(), "pandas": X, "polars": pl.from_pandas(X)}[given]
    selector = wrap_plainly(regressor(3), n_features_to_select=2).set_output(
        transform=output
    )
    reduced = selector.fit_transform(table, y)
    assert isinstance(reduced, pd.DataFrame if output == "pandas" else pl.DataFrame)
    assert list(reduced.columns) == (["x1", "x3"] if given == "array" else ["b", "d"])
    assert_array_equal(reduced.to_numpy(), X[["b", "d"]])


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_set_output_from_arrow(output):
    selector = wrap_plainly(regressor(3), n_features_to_select=2).set_output(
        transform=output
    )
    reduced = selector.fit_transform(pa.table(X), y)
    assert isinstance(reduced, pd.DataFrame if output == "pandas" else pl.DataFrame)
    assert_array_equal(reduced.to_numpy(), X[["b", "d"]])


def test_a_frame_keeps_its_index_and_dtypes():
    table = X.astype({"b": "float32", "d": "Float64"}).set_index(X.index[::-1])
    reduced = wrap(n_features_to_select=2).fit_transform(table, y)
    pd.testing.assert_frame_equal(reduced, table[["b", "d"]])


@pytest.mark.parametrize("n_kept", [2, None])
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.from_pandas,
        pa.table,
        np.array,
        sparse.coo_array,
        lambda X: X.values.tolist(),
    ],
    ids=["pandas", "polars", "arrow", "array", "sparse", "list"],
)
def test_predict_uses_exactly_what_transform_returns(convert, n_kept):
    forest = classifier(5, random_state=0)
    selector = wrap_plainly(forest, n_features_to_select=n_kept).fit(convert(X), y > 0)
    columns = ["b", "d"] if n_kept else list(X)
    new = linear(seed=1)[0]
    direct = clone(forest).fit(convert(X[columns]), y > 0)
    expected = direct.predict_proba(convert(new[columns]))
    assert_array_equal(selector.predict_proba(convert(new)), expected)
    reduced = selector.transform(convert(new))
    assert_array_equal(selector.reduced_estimator_.predict_proba(reduced), expected)
    assert (selector.reduced_estimator_ is selector.estimator_) == (n_kept is None)


@pytest.mark.parametrize("method", ["predict", "transform"])
def test_other_columns_are_refused(method):
    selector = wrap(n_features_to_select=2).fit(X, y)
    with pytest.raises(ValueError, match="same order"):
        getattr(selector, method)(X[list("edcba")])


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_weights_reach_the_fit_and_the_loss(routing, nested):
    # Rows without weight follow another law, with ten times the effect.
    weights = np.arange(len(y)) % 2 * WEIGHTS
    target = np.where(weights > 0, y, 30 * X["a"])
    forest = regressor(random_state=0)
    model = make_pipeline(StandardScaler(), forest) if nested else forest
    with config_context(enable_metadata_routing=routing):
        selector = wrap(model, n_features_to_select=2)
        selector.fit(X, target, sample_weight=weights)
        score = selector.score(X, target, sample_weight=weights)
    assert kept(selector) == ["b", "d"]
    assert abs(selector.result_.importances_mean[0]) < 1
    assert score == r2_score(target, selector.predict(X), sample_weight=weights)
    assert score > 0.9


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("outer", ["pipeline", "middle", "search"])
def test_metadata_arrives_through_other_tools(outer, routing):
    metadata = {"sample_weight": WEIGHTS, "groups": GROUPS, "strata": GROUPS % 2}
    selector = wrap_plainly(regressor(2), cv=2)
    expected = clone(selector).fit(X, y, **metadata).result_
    with config_context(enable_metadata_routing=routing):
        line = LinearRegression()
        if routing:
            selector.set_fit_request(sample_weight=True, groups=True, strata=True)
            selector.set_score_request(sample_weight=True)
            line.set_fit_request(sample_weight=False)
        if outer == "search":
            if not routing:
                # Without routing, a search keeps the groups for its own splitter.
                del metadata["groups"]
                expected = clone(selector).fit(X, y, **metadata).result_
            cv = GroupKFold(2) if routing else 2
            search = GridSearchCV(selector, {"alpha": [0.1]}, cv=cv)
            fitted = search.fit(X, y, **metadata).best_estimator_
        else:
            steps = [("select", selector)] + [("line", line)] * (outer == "middle")
            prefix = "" if routing else "select__"
            Pipeline(steps).fit(X, y, **{prefix + k: v for k, v in metadata.items()})
            fitted = selector
    assert_array_equal(fitted.result_.importances, expected.importances)
    assert_array_equal(fitted.result_.standard_errors, expected.standard_errors)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_a_wrapped_search_gets_the_groups_and_scores_with_weights(nested, routing):
    search = GridSearchCV(
        regressor(3),
        {"max_depth": [4]},
        cv=GroupKFold(2),
        scoring=["r2", "neg_mean_absolute_error"],
        refit="neg_mean_absolute_error",
    )
    model = make_pipeline(StandardScaler(), search) if nested else search
    with config_context(enable_metadata_routing=routing):
        selector = wrap_plainly(model, cv=2).fit(X, y, WEIGHTS, groups=GROUPS)
        score = selector.score(X, y, WEIGHTS)
    assert score == -mean_absolute_error(y, selector.predict(X), sample_weight=WEIGHTS)


def test_a_frozen_model_is_measured_as_it_is():
    forest = regressor().fit(X, y)
    trees = list(forest.estimators_)
    selector = wrap(FrozenEstimator(forest)).fit(X, y)
    assert forest.estimators_ == trees
    assert forest.random_state is None
    assert_array_equal(selector.predict(X), forest.predict(X))
    assert selector.result_.pvalues[[1, 3]].max() < 1e-4
    with pytest.raises(ValueError, match="training rows"):
        wrap(FrozenEstimator(forest)).fit(X[:100], y[:100])


@pytest.mark.slow
def test_random_state_seeds_every_nested_one():
    search = GridSearchCV(
        Pipeline([("model", regressor(2))]),
        {"model": [regressor(3), regressor(4)]},
        cv=KFold(2, shuffle=True),
    )
    first, again, other = (
        wrap(search, cv=KFold(2, shuffle=True), random_state=seed).fit(X, y)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first.result_.importances, again.result_.importances)
    scores = [m.estimator_.cv_results_["mean_test_score"] for m in (first, again)]
    assert_array_equal(*scores)
    assert not np.allclose(first.predict(X), other.predict(X))


def test_a_nested_seed_of_the_users_own_stays():
    assert wrap(regressor(random_state=7)).fit(X, y).estimator_.random_state == 7
    assert wrap(random_state=None).fit(X, y).estimator_.random_state is None


def test_n_jobs_changes_nothing():
    one, two = (
        wrap(regressor(4), cv=2, n_features_to_select=3, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 2)
    )
    assert_array_equal(one.result_.importances, two.result_.importances)
    assert_array_equal(one.ranking_, two.ranking_)


@pytest.mark.parametrize("seed", [None, np.random.RandomState(0)])
def test_fit_changes_no_parameter(seed):
    pipeline = Pipeline([("model", regressor(3, max_features=4, random_state=seed))])
    selector = wrap(
        GridSearchCV(pipeline, {"model__max_features": [5]}, cv=KFold(2, shuffle=True)),
        cv=KFold(2, shuffle=True, random_state=seed),
        feature_groups={"pair": ["a", "b"]},
        condition_on={"d": ["c", "pair"]},
        n_features_to_select=2,
    )
    before = pickle.dumps(selector.get_params())
    selector.fit(X, y)
    assert pickle.dumps(selector.get_params()) == before


def test_a_failed_fit_leaves_the_previous_one_whole():
    selector = wrap(n_features_to_select=2).fit(X, y)
    expected = selector.predict(X)
    with pytest.raises(ValueError, match="infinity"):
        selector.fit(X[list("edcba")].assign(a=np.inf), y)
    assert_array_equal(selector.predict(X), expected)
