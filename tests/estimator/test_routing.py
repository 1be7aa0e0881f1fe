"""Weights and groups reach nested estimators, against fits and scores by hand."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.feature_selection import RFECV
from sklearn.linear_model import (
    LassoCV,
    LogisticRegression,
    LogisticRegressionCV,
    RANSACRegressor,
    Ridge,
    RidgeCV,
)
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from sklearn_condimp import ImportanceWarning

from .cases import linear, wrap_plainly

X, y = (np.asarray(part) for part in linear())
WEIGHTS = np.where(X[:, 1] > 0, 5.0, 1.0)
GROUPS = np.arange(len(y)) // 4


@pytest.fixture(autouse=True, params=[False, True], ids=["plain", "routing"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


def fit_wrapped(model, X, y, weights, groups=None):
    """The model as the meta-estimator fits it on all rows."""
    one_fold = [np.array_split(np.arange(len(y)), 2)]
    wrapped = wrap_plainly(model, cv=one_fold)
    return wrapped.fit(X, y, weights, groups=groups).estimator_


def scaled(model=None):
    last = Ridge(100) if model is None else model
    return Pipeline([("scale", StandardScaler()), ("model", last)])


def by_hand(rows=slice(None), alpha=100):
    """The scaler gets no weights unless it asks, as it does from scikit-learn 1.10."""
    model = fit_wrapped(scaled(Ridge(alpha)), X[rows], y[rows], WEIGHTS[rows])
    expected = Ridge(alpha).fit(model[0].transform(X[rows]), y[rows], WEIGHTS[rows])
    assert_allclose(model[1].coef_, expected.coef_)
    return model


@pytest.mark.parametrize(
    "model",
    [
        VotingRegressor([("a", scaled()), ("b", scaled())]),
        make_pipeline(None, VotingRegressor([("a", scaled())])),
        TransformedTargetRegressor(scaled()),
        GridSearchCV(scaled(Ridge(1)), {"model": [Ridge(100)]}, cv=2),
    ],
)
def test_weights_reach_a_pipeline_inside(model):
    before = pickle.dumps(model)
    fitted = wrap_plainly(model, cv=2).fit(X, y, WEIGHTS)
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict(X), by_hand().predict(X))
    assert pickle.dumps(model) == before


def test_weights_reach_every_output_and_a_stack():
    outputs = MultiOutputRegressor(scaled())
    fitted = fit_wrapped(outputs, X, np.c_[y, y], WEIGHTS)
    assert_allclose(fitted.predict(X)[:, 1], by_hand().predict(X))
    stack = StackingRegressor([("a", scaled())], Ridge(), cv=2)
    fitted = fit_wrapped(stack, X, y, WEIGHTS)
    assert_allclose(fitted.estimators_[0].predict(X), by_hand().predict(X))


def function(model, X, y, sample_weight=None):
    return r2_score(y, model.predict(X), sample_weight=sample_weight)


@pytest.mark.parametrize(
    "scoring", [None, "r2", make_scorer(r2_score), function, ["r2"], {"r2": function}]
)
def test_a_search_of_a_pipeline_scores_with_weights(scoring):
    name = "r2" if isinstance(scoring, list | dict) else "score"
    search = GridSearchCV(
        scaled(),
        {"model__alpha": [100]},
        scoring=scoring,
        refit=name == "score" or name,
        cv=GroupKFold(2),
    )
    fitted = wrap_plainly(search, cv=2).fit(X, y, WEIGHTS, groups=GROUPS)
    expected = [
        function(by_hand(train), X[test], y[test], WEIGHTS[test])
        for train, test in GroupKFold(2).split(X, y, GROUPS)
    ]
    assert_allclose(
        fitted.estimator_.cv_results_[f"mean_test_{name}"], np.mean(expected)
    )
    assert_allclose(fitted.score(X, y, WEIGHTS), function(fitted, X, y, WEIGHTS))


def test_a_scorer_may_decline_weights(routing):
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(r2_score).set_score_request(sample_weight=False)
    search = GridSearchCV(scaled(), {}, scoring=scorer, cv=2)
    expected = [
        function(by_hand(train), X[test], y[test], None if routing else WEIGHTS[test])
        for train, test in KFold(2).split(X)
    ]
    assert_allclose(fit_wrapped(search, X, y, WEIGHTS).best_score_, np.mean(expected))


class Unaware(RegressorMixin, BaseEstimator):
    def fit(self, X, y, **parameters):
        self.weights_ = parameters["sample_weight"]
        return self

    def predict(self, X):
        return X[:, 1]


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (AdaBoostRegressor(n_estimators=2), None),
        (Unaware(), None),
        (None, "neg_max_error"),
        (RANSACRegressor(random_state=0), None),
    ],
)
def test_scoring_weights_are_never_lost_silently(model, scoring):
    search = GridSearchCV(scaled(model), {}, scoring=scoring, cv=2)
    with pytest.warns(ImportanceWarning, match="candidates without sample_weight"):
        assert np.isfinite(fit_wrapped(search, X, y, WEIGHTS).best_score_)


@pytest.mark.parametrize("last", [Unaware(), KNeighborsRegressor()])
def test_a_step_that_asks_takes_nothing_from_the_last(last):
    with config_context(enable_metadata_routing=True):
        first = StandardScaler().set_fit_request(sample_weight=True)
        fitted = fit_wrapped(make_pipeline(first, last), X, y, WEIGHTS)
    assert_allclose(fitted[0].mean_, np.average(X, 0, WEIGHTS))
    assert_allclose(getattr(fitted[1], "weights_", WEIGHTS), WEIGHTS)


@pytest.mark.parametrize("last", [Unaware(), AdaBoostRegressor(n_estimators=2)])
def test_a_nested_step_is_weighted_though_the_last_knows_no_routing(last):
    with config_context(enable_metadata_routing=True):
        scale = StandardScaler().set_fit_request(sample_weight=True)
        steps = make_column_transformer((scale, slice(0, X.shape[1])))
        fitted = fit_wrapped(make_pipeline(steps, last), X, y, WEIGHTS)
    assert_allclose(fitted[0].transformers_[0][1].mean_, np.average(X, 0, WEIGHTS))
    assert type(fitted[1]) is type(last)
    assert_allclose(getattr(fitted[1], "weights_", WEIGHTS), WEIGHTS)


def test_a_member_that_takes_no_weights_is_not_passed_over():
    vote = VotingRegressor([("a", KNeighborsRegressor()), ("b", scaled())])
    with pytest.raises(TypeError, match=r"sample.weight"):
        fit_wrapped(vote, X, y, WEIGHTS)


class Recording(GroupKFold):
    seen = []  # noqa: RUF012

    def split(self, X, y=None, groups=None):
        self.seen.append(groups)
        return super().split(X, y, groups)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(LogisticRegression(), cv=Recording(2)),
        TunedThresholdClassifierCV(scaled(LogisticRegression()), cv=Recording(2)),
        TransformedTargetRegressor(GridSearchCV(scaled(), {}, cv=Recording(2))),
        scaled(LassoCV(cv=Recording(2))),
        make_pipeline(RFECV(Ridge(), cv=Recording(2), scoring="r2"), Ridge()),
    ],
)
def test_groups_reach_the_models_own_splitter(model, weights):
    Recording.seen.clear()
    fit_wrapped(clone(model), X, (y > 0) * 1, weights, GROUPS)
    # The groups of all rows, and those of the fold's training rows.
    assert set(map(tuple, Recording.seen)) == {tuple(GROUPS), tuple(GROUPS[:100])}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "wrapper",
    [
        FixedThresholdClassifier,
        OneVsOneClassifier,
        OneVsRestClassifier,
        partial(RFECV, min_features_to_select=4, cv=2),
    ],
)
def test_weights_reach_a_wrapper_that_takes_them_only_by_routing(wrapper, nested):
    model, labels = wrapper(LogisticRegression()), y + 5 * X[:, 0] ** 2 > 4
    fitted = fit_wrapped(
        make_pipeline(model) if nested else model, X, labels, WEIGHTS, None
    )
    fitted = fitted[-1] if nested else fitted
    inner = (
        fitted.estimators_[0] if hasattr(fitted, "estimators_") else fitted.estimator_
    )
    columns = X[:, getattr(fitted, "support_", slice(None))]
    assert_allclose(
        inner.coef_, LogisticRegression().fit(columns, labels, WEIGHTS).coef_
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "model",
    [
        BaggingRegressor(DecisionTreeRegressor(min_samples_leaf=5), random_state=0),
        LassoCV(),
        LogisticRegressionCV(Cs=2, cv=2),
        RidgeCV(),
        RidgeCV(scoring="r2"),
    ],
)
def test_routing_gives_the_fit_that_a_plain_keyword_does(model):
    labels = (y + 5 * X[:, 0] ** 2 > 4) * 1
    with config_context(enable_metadata_routing=False):
        expected = clone(model).fit(X, labels, sample_weight=WEIGHTS).predict(X)
    assert_allclose(fit_wrapped(model, X, labels, WEIGHTS, GROUPS).predict(X), expected)


def test_a_part_that_routing_cannot_reach_is_named_as_the_cause():
    model = OneVsRestClassifier(AdaBoostClassifier(n_estimators=2))
    with pytest.raises(ValueError, match="a part inside it does not support"):
        fit_wrapped(model, X, y > 0, WEIGHTS)
