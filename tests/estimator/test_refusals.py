"""Mistakes that can be known beforehand are refused before anything is fitted."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.cluster import KMeans
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from .cases import classifier, leaders, linear, regressor, wrap

X, y = linear(60)
ROWS = np.arange(60)
SEARCH = GridSearchCV(regressor(2), {"max_depth": [2]}, cv=2)


@pytest.fixture
def no_fit(monkeypatch):
    def fail(*_):
        pytest.fail("The model was fitted before the refusal.")

    monkeypatch.setattr("sklearn_condimp._estimator.training.fit_clone", fail)


@pytest.mark.usefixtures("no_fit")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"n_features_to_select": value}, "n_features_to_select must be")
            for value in (0, 6, -1, 0.0, 1.5, np.nan, True, "all", [1])
        ),
        *(({"alpha": value}, "alpha") for value in (0, 1, np.nan, "0.05", None)),
        ({"always_keep": ["z"]}, "unknown feature 'z'"),
        ({"always_keep": "a"}, "needs a list"),
        ({"always_keep": ["a", 2], "n_features_to_select": 1}, "no room.*'a', 'c'"),
        ({"conditioning": "exact"}, "conditioning must be"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"random_state": "seed"}, "seed"),
        ({"condition_on": {"a": ["z"]}}, "unknown feature 'z'"),
        ({"feature_groups": {"g": ["z"]}}, "unknown feature 'z'"),
        ({"scoring": "accuracy"}, "does not apply to a regressor"),
        (
            {"n_features_to_select": "auto", "scoring": lambda m, X, y: X.sum()},
            "p-values",
        ),
        ({"cv": 1}, "n_splits"),
        ({"cv": "five"}, "cv"),
        ({"cv": []}, "at least one fold"),
        ({"cv": [(ROWS, ROWS[:9])]}, "does not train on"),
        ({"cv": LeaveOneOut()}, "larger folds"),
        ({"cv": GroupKFold(2)}, "groups"),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_bad_parameters(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wrap(**options).fit(X, y)


@pytest.mark.usefixtures("no_fit")
@pytest.mark.parametrize(
    "nest",
    [
        lambda model: model,
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: GridSearchCV(model, {"random_state": [0]}),
    ],
    ids=["bare", "pipeline", "search"],
)
@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (Ridge(), {}, TypeError, "no out-of-bag rows.*cv=5"),
        (ensemble.GradientBoostingRegressor(), {}, TypeError, "no out-of-bag rows"),
        (ensemble.BaggingRegressor(Ridge()), {}, TypeError, "no out-of-bag rows"),
        (ensemble.ExtraTreesRegressor(), {}, ValueError, "bootstrap=True"),
        (ensemble.BaggingRegressor(bootstrap=False), {}, ValueError, "bootstrap=True"),
        (ensemble.IsolationForest(), {}, TypeError, "predicts no target"),
        (KMeans(), {"cv": 2}, TypeError, "predicts no target"),
        (Ridge(), {"cv": 2, "conditioning": "party"}, ValueError, "per tree"),
        (SVC(), {"cv": 2, "scoring": "neg_log_loss"}, ValueError, "predict_proba"),
    ],
)
def test_unsuitable_models(nest, model, options, error, message):
    with pytest.raises(error, match=message):
        wrap(nest(model), **options).fit(X, y > 0)


@pytest.mark.usefixtures("no_fit")
@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("forest", "must be an instance"),
        (ensemble.RandomForestRegressor, "must be an instance"),
        (GridSearchCV(regressor(), {}, refit=False), "refit=True"),
    ],
)
def test_other_unsuitable_models(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wrap(model).fit(X, y)


@pytest.mark.parametrize("options", [{"cv": 2}, {"n_features_to_select": 2}], ids=str)
@pytest.mark.parametrize(
    "model", [regressor(2), SEARCH, make_pipeline(StandardScaler(), regressor(2))]
)
def test_a_frozen_model_cannot_be_refitted(model, options):
    # Its "held-out" rows would be its own training rows.
    with pytest.raises(ValueError, match="FrozenEstimator forbids"):
        wrap(FrozenEstimator(model.fit(X, y)), **options).fit(X, y)


@pytest.mark.usefixtures("no_fit")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": None}, "requires y"),
        ({"y": y[1:] > 0}, "inconsistent numbers"),
        ({"y": y}, "Unknown label type"),
        ({"y": np.ones(60)}, "only one class"),
        ({"sample_weight": y > 0}, "only one class"),
        ({"sample_weight": -np.ones(60)}, "non-negative"),
        ({"sample_weight": np.ones(9)}, "sample_weight has shape"),
        ({"strata": np.ones(9)}, "strata has shape"),
        ({"groups": ROWS}, "groups needs cv"),
        ({"X": X[[]]}, "0 feature"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data(arguments, message):
    with pytest.raises(ValueError, match=message):
        wrap(classifier()).fit(**{"X": X, "y": y > 0} | arguments)


def test_auto_needs_two_held_out_groups():
    cv = [(ROWS[:40], ROWS[40:])]
    with pytest.raises(ValueError, match="two held-out groups"):
        wrap(cv=cv, n_features_to_select="auto").fit(X, y, groups=ROWS // 20)


def test_a_used_up_generator_is_explained():
    selector = wrap(cv=KFold(2).split(X)).fit(X, y)
    with pytest.raises(ValueError, match="pass a list"):
        selector.fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.ExtraTreesRegressor(10, bootstrap=True),
        ensemble.BaggingRegressor(bootstrap=False, max_samples=0.632),
        ensemble.BaggingRegressor(bootstrap=False, max_samples=100),
    ],
)
def test_near_cases_that_do_have_out_of_bag_rows(model):
    assert leaders(wrap(model).fit(*linear()), 2) == {"b", "d"}
