"""Bad input gets an error that names its cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomTreesEmbedding,
)
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

from sklearn_condimp import ImportanceWarning

from ..cases import importance, make_data


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conditioning": "strobl"}, "conditioning must be one of"),
        ({"conditioning": None}, "conditioning must be one of"),
        ({"aggregate": ["tree"]}, "aggregate must be one of"),
        ({"aggregate": "forest", "conditioning": "party"}, "defined per tree"),
        ({"scoring": "max_error_", "conditioning": "permimp"}, "not a known name"),
        ({"scoring": "explained_variance", "conditioning": "permimp"}, "per tree"),
        ({"association_threshold": 1.5}, "association_threshold"),
        ({"association_threshold": np.nan}, "association_threshold"),
        ({"association_threshold": "high"}, "association_threshold"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"n_repeats": 2.0}, "n_repeats"),
        ({"n_repeats": True}, "n_repeats"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"verbose": -1}, "verbose"),
        ({"oob": "no"}, "oob"),
        ({"random_state": "seed"}, "cannot be used to seed"),
        ({"scoring": []}, "scoring is empty"),
        ({"scoring": ["r2", "r2"]}, "repeats"),
        ({"scoring": [len]}, "as a dict"),
        ({"scoring": {"a": ["r2"]}}, "flat"),
        ({"loss": "r2"}, "as scoring"),
        ({"loss": np.subtract, "scoring": "r2"}, "not both"),
        ({"loss": lambda y, predicted: 1.0}, "one number per row"),
        ({"loss": lambda y, predicted: np.log(predicted)}, "finite there"),
        ({"features": []}, "features is empty"),
        ({"features": "x0"}, "list of features"),
        ({"features": ["x9"]}, "unknown feature"),
        ({"segments": [0, 1]}, "segments has shape"),
        ({"per_row": "yes"}, "per_row"),
        ({"per_row": True, "scoring": "neg_max_error"}, "a value per row"),
        ({"scoring": r2_score}, "make_scorer"),
        ({"scoring": "accuracy"}, "does not apply to a regressor"),
        ({"condition_on": ["x0"]}, "'all' or a dict"),
        ({"condition_on": {"x9": []}}, "unknown feature 'x9'"),
        ({"condition_on": {0: [4]}}, "unknown feature 4"),
        ({"condition_on": {0: [-1]}}, "unknown feature -1"),
        ({"condition_on": {0: "x1"}}, "needs a list"),
        ({"condition_on": {0: ["x0"]}}, "on itself"),
        ({"condition_on": {0: [1], "x0": [2]}}, "two entries for 'x0'"),
        ({"condition_on": {0: [1]}, "feature_groups": {"g": [0, 1]}}, "on itself"),
        ({"condition_on": "all", "conditioning": "none"}, "contradicts"),
        ({"feature_groups": [[0, 1]]}, "must be a dict"),
        ({"feature_groups": {"g": []}}, "empty groups"),
        ({"feature_groups": {"g": [True, False]}}, "unknown feature True"),
        ({"feature_groups": {"g": [0, 1], "h": [1]}}, "more than one group"),
        ({"feature_groups": {"x2": [0, 1]}}, "reuses the names"),
        ({"groups": np.arange(200)}, "needs oob=False"),
        ({"groups": np.arange(5), "oob": False}, "groups has shape"),
        ({"strata": "x0"}, "strata has shape"),
        ({"strata": np.zeros((200, 2))}, "one label per row"),
        ({"sample_weight": np.ones(5)}, "sample_weight has shape"),
        ({"sample_weight": -np.ones(200)}, "non-negative"),
        ({"sample_weight": np.zeros(200)}, "non-zero"),
        ({"sample_weight": np.full(200, np.nan)}, "sample_weight contains NaN"),
        ({"sample_weight": np.arange(200) == 0}, "needs two rows"),
    ],
)
def test_bad_parameters(regression, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        importance(*regression, **options)


def search(**options):
    forest = RandomForestRegressor(3)
    return GridSearchCV(forest, {"max_depth": [2]}, cv=2, **options)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(),
        make_pipeline(StandardScaler(), BaggingRegressor()),
        search(),
    ],
)
def test_an_unfitted_model(model):
    with pytest.raises(NotFittedError):
        importance(model, *make_data())


@pytest.mark.parametrize("model", [RandomForestRegressor, None, np.mean])
def test_not_a_model(model):
    with pytest.raises(TypeError, match="instance of a scikit-learn estimator"):
        importance(model, *make_data())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (IsolationForest(n_estimators=3), "predicts no target"),
        (RandomTreesEmbedding(3), "predicts no target"),
        (make_pipeline(StandardScaler(), "passthrough"), "predicts no target"),
        (search(refit=False), "refit=True"),
        (GradientBoostingRegressor(n_estimators=3), "no out-of-bag rows.*oob=False"),
        (BaggingRegressor(LinearRegression(), 3), "no out-of-bag rows.*oob=False"),
        (BaggingRegressor(DecisionTreeClassifier(), 3), "no out-of-bag rows"),
        (ExtraTreesRegressor(3), "bootstrap=True"),
        (BaggingRegressor(n_estimators=3, bootstrap=False), "bootstrap=True"),
    ],
)
def test_unsupported_models(model, message):
    X, y = make_data(n_classes=2)
    with pytest.raises((ValueError, TypeError), match=message):
        importance(clone(model).fit(X, y), X, y)


@pytest.mark.parametrize("frozen", [False, True])
def test_target_encoding_has_no_unseen_training_rows(frozen):
    X, y = make_data()
    X = X.round()
    encoder = make_pipeline(TargetEncoder(), StandardScaler())
    encoder = FrozenEstimator(encoder.fit(X, y)) if frozen else encoder
    model = make_pipeline(encoder, RandomForestRegressor(3)).fit(X, y)
    if frozen:  # it may have been fitted on other rows
        with pytest.warns(ImportanceWarning, match="'TargetEncoder' learned from y"):
            assert not importance(model, X, y).is_reliable.any()
    else:
        with pytest.raises(
            ValueError, match=r"fit_transform.*TargetEncoder.*oob=False"
        ):
            importance(model, X, y)


@pytest.mark.parametrize("options", [{"aggregate": "tree"}, {"conditioning": "party"}])
def test_per_tree_options_need_bagged_trees(options):
    X, y = make_data()
    with pytest.raises(ValueError, match="need a RandomForest"):
        importance(LinearRegression().fit(X, y), X, y, oob=False, **options)


def test_the_published_rules_need_cutpoints_on_the_input():
    X, y = make_data()
    model = make_pipeline(PCA(), RandomForestRegressor(3)).fit(X, y)
    with pytest.raises(ValueError, match="mixes columns"):
        importance(model, X, y, conditioning="permimp")


@pytest.mark.parametrize("oob", [True, False])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X[:, :3], y), "expecting 4 features"),
        (lambda X, y: (X[:, 0], y), "rows and columns"),
        (lambda X, y: (pl.DataFrame(X).lazy(), y), "collect a lazy frame"),
        (lambda X, y: (X[:0], y[:0]), "X is empty"),
        (lambda X, y: (np.where(X > 2, np.inf, X), y), "infinity"),
        (lambda X, y: (np.full(X.shape, "a"), y), "could not convert"),
        (lambda X, y: (X, None), "y must be the target"),
        (lambda X, y: (X, sparse.csr_array(y[:, None])), "dense array"),
        (lambda X, y: (X, y[:-1]), "one entry for each row"),
        (lambda X, y: (X, np.where(y > 2, np.nan, y)), "y contains NaN"),
        (lambda X, y: (X, np.full(len(y), "a")), "y must hold numbers"),
        (lambda X, y: (X, np.column_stack([y, y])), "y has 2 columns"),
    ],
)
def test_bad_data(regression, spoil, message, oob):
    forest, X, y = regression
    with pytest.raises(ValueError, match=message):
        importance(forest, *spoil(X, y), oob=oob)


@pytest.mark.parametrize(
    "model", [BaggingRegressor(n_estimators=3), LinearRegression()]
)
def test_outputs_are_counted_for_models_that_do_not_tell(model):
    X, y = make_data()
    both = np.column_stack([y, y])
    for fitted_on, given in ((y, both), (both, y)):
        with pytest.raises(ValueError, match="columns but the model predicts"):
            importance(clone(model).fit(X, fitted_on), X, given, oob=False)


def test_bad_labels(classification):
    forest, X, y = classification
    with pytest.raises(ValueError, match="unknown labels '2'"):
        importance(forest, X, y + 1)
    with pytest.raises(ValueError, match="same type"):
        importance(forest, X, y.astype(str))
    with pytest.raises(ValueError, match="missing labels"):
        importance(forest, X, np.where(y, 1, None))


def test_bad_column_names():
    X, y = make_data()
    X = pd.DataFrame(X, columns=list("abcd"))
    forest = RandomForestRegressor(3).fit(X, y)
    with pytest.raises(ValueError, match="same columns in the same order"):
        importance(forest, X[list("bacd")], y)
    with pytest.raises(ValueError, match="repeated column names: 'a'"):
        importance(forest, X[list("aacd")], y)


def test_scorings_that_do_not_fit_the_target():
    X, y = make_data(n_classes=3)
    both = np.column_stack([y, y])
    forest = RandomForestClassifier(3)
    for model, target, scoring, message in [
        (forest, y, "roc_auc", "roc_auc_ovr"),
        (forest, y, "r2", "does not apply to a classifier"),
        (forest, both, "neg_log_loss", "one output"),
        (RidgeClassifier(), y, "neg_log_loss", "needs predict_proba"),
        (RandomForestRegressor(3), 0 * y, "r2", "y is constant"),
    ]:
        with pytest.raises(ValueError, match=message):
            importance(model.fit(X, target), X, target, oob=False, scoring=scoring)


def test_a_number_that_is_both_a_label_and_a_position():
    X, y = make_data()
    table = pd.DataFrame(X, columns=[1, 2, 3, 4])
    forest = RandomForestRegressor(3, random_state=0).fit(table, y)
    for options in ({"feature_groups": {"g": [1, 2]}}, {"condition_on": {1: [0]}}):
        with pytest.raises(ValueError, match=r"feature 1 is ambiguous.*rename"):
            importance(forest, table, y, **options)
        importance(forest, pd.DataFrame(X), y, **options)


@pytest.mark.parametrize("option", ["condition_on", "feature_groups"])
def test_an_iterator_of_features_would_be_used_up(option):
    X, y = make_data()
    forest = RandomForestRegressor(3, random_state=0).fit(X, y)
    with pytest.raises(TypeError, match=r"needs a list.*list\(\)"):
        importance(forest, X, y, **{option: {1: iter([0])}})
