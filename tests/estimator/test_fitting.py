"""The fit does what the user's model would, and leaves the user's table alone."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metadata_routing import get_routing_for_object

from sklearn_condimp import ImportanceWarning, make_importance_scorer

from ..cases import importance
from .cases import classifier, leaders, linear, wrap, wrap_plainly

X, y = linear()
WEIGHTS = np.where(X["b"] > 0, 5.0, 1.0)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def asks(model):
    return bool(get_routing_for_object(model).consumes("fit", ["sample_weight"]))


def requesting(model, fit):
    return model if fit is None else model.set_fit_request(sample_weight=fit)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(("in_branch", "n_kept"), [(False, None), (True, 4)])
@pytest.mark.parametrize("last", [True, False, None])
@pytest.mark.parametrize("first", [True, False, None])
def test_each_step_gets_weights_as_it_asked(first, last, in_branch, n_kept):
    scaler, ridge = requesting(StandardScaler(), first), requesting(Ridge(100), last)
    # From scikit-learn 1.10, a step that was told nothing may ask of its own accord.
    first, asked = asks(scaler), asks(ridge)
    if in_branch:
        scaler = make_column_transformer((scaler, list(X)))
    model = make_pipeline(scaler, ridge)
    selector = wrap_plainly(model, cv=2, n_features_to_select=n_kept).fit(X, y, WEIGHTS)
    few = selector.transform(X)
    scaled = StandardScaler().fit(few, None, WEIGHTS if first else None).transform(few)
    by_hand = Ridge(100).fit(scaled, y, None if last is False else WEIGHTS)
    assert_allclose(selector.predict(X), by_hand.predict(scaled))
    assert asks(ridge) == asked


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("searched", [False, True])
def test_a_model_that_declines_weights_gets_none(searched):
    model = Ridge().set_fit_request(sample_weight=False)
    model.set_score_request(sample_weight=False)
    if searched:
        model = GridSearchCV(model, {"alpha": [1]}, cv=GroupKFold(2))
    selector = wrap_plainly(model, cv=2).fit(
        X, y, WEIGHTS, groups=np.arange(len(y)) // 4
    )
    expected = Ridge().fit(X, y).predict(X)
    assert_allclose(selector.predict(X), expected)
    assert_allclose(selector.score(X, y, WEIGHTS), r2_score(y, expected))
    scores = make_importance_scorer()(selector.estimator_, X, y, WEIGHTS)
    assert_allclose(scores["score"], r2_score(y, expected))


def test_requests_mean_nothing_without_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=False)
    selector = wrap_plainly(model, cv=2).fit(X, y, WEIGHTS)
    assert_allclose(selector.predict(X), Ridge().fit(X, y, WEIGHTS).predict(X))


@pytest.mark.usefixtures("routing")
def test_weights_under_another_name_are_not_lost_silently():
    with pytest.raises(ValueError, match="'costs'"):
        wrap(requesting(Ridge(), "costs"), cv=2).fit(X, y, WEIGHTS)


@pytest.mark.parametrize("convert", [pd.DataFrame, np.array])
@pytest.mark.parametrize(
    "make",
    [
        lambda copy: LinearRegression(copy_X=copy),
        lambda copy: make_pipeline(StandardScaler(copy=copy), Ridge()),
        lambda copy: make_pipeline(StandardScaler(copy=copy), PCA(5), Ridge()),
    ],
    ids=["model", "step", "steps"],
)
def test_a_fit_in_place_changes_neither_the_table_nor_the_result(make, convert):
    values = 50 + 10 * X.to_numpy()
    table = convert(values.copy())
    in_place, copying = (
        wrap(make(copy), cv=2, n_features_to_select=4, n_repeats=1).fit(table, y)
        for copy in (False, True)
    )
    assert_allclose(in_place.result_.importances, copying.result_.importances)
    assert_allclose(in_place.predict(table), copying.predict(table))
    StandardScaler(copy=False).fit_transform(in_place.transform(table))
    assert_array_equal(table, values)


def sampling():
    over = pytest.importorskip("imblearn.over_sampling")
    pipeline = pytest.importorskip("imblearn.pipeline")
    return pipeline.make_pipeline(over.SMOTE(), classifier())


def test_resamplers_are_found_through_every_wrapper():
    search = GridSearchCV(sampling(), {"smote__k_neighbors": [3]}, cv=2)
    fitted = clone(search).fit(X, y > 2)
    for model in (search, FrozenEstimator(fitted)):
        with pytest.raises(ValueError, match="resampled by SMOTE"):
            wrap(model).fit(X, y > 2)
    with pytest.raises(ValueError, match="resampled by SMOTE"):
        importance(fitted, X, y > 2)


def test_a_resampler_is_named_before_the_fit(monkeypatch):
    monkeypatch.setattr("sklearn_condimp._estimator.training.fit_clone", None)
    with pytest.raises(ValueError, match=r"SMOTE.*cv=5"):
        wrap(sampling()).fit(X, y > 2)
    with pytest.raises(ValueError, match=r"SMOTE.*sample_weight"):
        wrap(sampling(), cv=2).fit(X, y > 2, WEIGHTS)


def test_a_resampler_that_a_search_chose_is_named():
    grid = {"smote": [sampling()[0]]}
    search = GridSearchCV(sampling().set_params(smote="passthrough"), grid, cv=2)
    with pytest.raises(ValueError, match=r"SMOTE.*cv=5"):
        wrap(search).fit(X, y > 2)


@pytest.mark.usefixtures("routing")
def test_behind_a_resampler_weights_can_weigh_the_loss_alone():
    model = sampling()
    model[-1].set_fit_request(sample_weight=False)
    assert leaders(wrap(model, cv=2).fit(X, y > 2, WEIGHTS), 2) == {"b", "d"}


def test_a_forecaster_is_not_told_to_use_group_folds():
    with pytest.warns(
        ImportanceWarning, match="trains on some of the groups"
    ) as caught:
        wrap(Ridge(), cv=TimeSeriesSplit(3)).fit(X, y, groups=np.arange(len(y)) // 30)
    assert not any("GroupKFold" in str(warning.message) for warning in caught)
