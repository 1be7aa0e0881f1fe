"""The check that X and y are the training data: no false alarm, and no miss."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from sklearn_condimp._data.features import group_columns
from sklearn_condimp._models.bags import HELD_OUT, check_training_data, with_bags
from sklearn_condimp._models.model import read_model
from sklearn_condimp._models.response import read_target

from ..cases import SKLEARN, importance, make_data

FORESTS = [
    RandomForestRegressor(),
    RandomForestRegressor(max_depth=1),
    RandomForestRegressor(max_depth=3, max_samples=0.5),
    RandomForestRegressor(max_depth=3, criterion="absolute_error"),
    RandomForestRegressor(max_depth=3, monotonic_cst=[1, -1, 1, 0]),
    ExtraTreesRegressor(bootstrap=True, min_samples_leaf=5),
    BaggingRegressor(max_features=3, bootstrap=False, max_samples=0.6),
    RandomForestClassifier(),
    RandomForestClassifier(max_depth=2),
    RandomForestClassifier(max_depth=2, class_weight="balanced"),
    RandomForestClassifier(max_depth=2, class_weight="balanced_subsample"),
    RandomForestClassifier(class_weight={0: 1, 1: 2, 2: 0.5}),
    BaggingClassifier(),
]


def check(forest, X, y, weights=None):
    """Run this check alone, as tiny or weighted tables would meet other refusals."""
    features = group_columns(list("abcd"), None)
    weights = np.ones(len(y)) if weights is None else weights
    target = read_target(y, len(y), forest)
    model, _ = read_model(forest, X, features, None, target, "predict")
    model = with_bags(forest, model, HELD_OUT)
    return check_training_data(forest, model, target, weights, HELD_OUT)


def case(forest, missing=0.0, n_rows=300, seed=0):
    options = forest.get_params()
    if missing and (
        options.get("monotonic_cst") or options.get("criterion") == "absolute_error"
    ):
        pytest.skip("not every scikit-learn fits these trees on NaN")
    X, y = make_data(n_rows, 3 * is_classifier(forest), missing, seed)
    return clone(forest).set_params(n_estimators=8, random_state=seed), X, y


@pytest.mark.filterwarnings("ignore:Using the fractional value max_samples")
@pytest.mark.filterwarnings("ignore:When fitting Bagging.* with sample_weight")
@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("forest", FORESTS, ids=repr)
def test_the_training_data_passes(forest, missing):
    for seed, n_rows in enumerate([12, 100, 300]):
        model, X, y = case(forest, missing, n_rows, seed)
        X[:, 2:] = X[:, 2:].round()
        rng = np.random.default_rng(seed)
        weights = [
            None,
            rng.exponential(size=n_rows),
            rng.integers(3, size=n_rows) * 1.0,
        ]
        for fitted_with in weights:
            model.fit(X, y, sample_weight=fitted_with)
            check(model, X, y, fitted_with)
            check(model, X, y, weights[1] if fitted_with is None else None)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("forest", FORESTS, ids=repr)
def test_reordered_rows_are_refused(forest, missing):
    forest, X, y = case(forest, missing)
    forest.fit(X, y)
    for order in (np.arange(300)[::-1], np.roll(np.arange(300), 1), np.argsort(y)):
        for target in (y[order], y):
            with pytest.raises(ValueError, match=r"same order|original order"):
                importance(forest, X[order], target)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("forest", FORESTS, ids=repr)
def test_another_target_is_refused(forest, missing):
    forest, X, y = case(forest, missing)
    if missing and SKLEARN < (1, 8) and getattr(forest, "class_weight", None):
        pytest.skip("an inexact replay cannot recover the classes' weights")
    forest.fit(X, y)
    changed = (y + 1) % 3 if is_classifier(forest) else 1.01 * y + 0.01
    for other in (y[::-1], changed):
        with pytest.raises(ValueError, match="y is not the target"):
            importance(forest, X, other)


def test_the_function_makes_the_check(regression):
    forest, X, y = regression
    for rows in (np.arange(150), np.arange(210) % 200):
        with pytest.raises(
            ValueError, match=f"not fitted on {len(rows)} rows.*oob=False"
        ):
            importance(forest, X[rows], y[rows])
    with pytest.raises(ValueError, match="do not reach the leaves"):
        importance(forest, X * [1, 1, 2, 1], y)


def test_appended_rows_are_noticed_whatever_the_bags_size():
    X, y = make_data(300)
    forest = RandomForestRegressor(8, max_samples=0.5, random_state=0)
    with pytest.raises(ValueError, match="no tree drew a row past"):
        importance(forest.fit(X[:200], y[:200]), X, y)


def test_a_weightless_tail_is_not_taken_for_appended_rows():
    X, y = make_data()
    forest = RandomForestRegressor(8, random_state=0)
    check(forest.fit(X, y, sample_weight=np.arange(200) < 150), X, y)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_unit_of_y_does_not_matter(scale, offset):
    X, y = make_data()
    y = scale * (y + offset)
    forest = RandomForestRegressor(4, random_state=0).fit(X, y)
    check(forest, X, y)
    with pytest.raises(ValueError, match="y is not the target"):
        importance(forest, X, y + scale)


@pytest.mark.parametrize("bagging", [BaggingRegressor(), BaggingClassifier()], ids=repr)
def test_bagging_under_metadata_routing(bagging):
    # Its trees may then be fitted on repeated rows, and lack a class.
    bagging, X, y = case(bagging)
    y = np.append(y[:-1] + 1, 0)
    scoring = "accuracy" if is_classifier(bagging) else None
    with config_context(enable_metadata_routing=True):
        result = importance(bagging.fit(X, y), X, y, scoring=scoring)
    assert result.importances_mean.argmax() == 0
    assert result.pvalues[0] < 0.01


def test_warm_start():
    X, y = make_data()
    forest = RandomForestRegressor(6, warm_start=True, random_state=0).fit(X, y)
    check(forest.set_params(n_estimators=10).fit(X, y), X, y)
    forest.set_params(n_estimators=11).fit(X[::-1], y[::-1])
    with pytest.raises(ValueError, match="warm_start"):
        importance(forest.set_params(n_estimators=20).fit(X, y), X, y)
    bagging = BaggingRegressor(n_estimators=3, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="last batch only"):
        importance(bagging.set_params(n_estimators=5).fit(X, y), X, y)


def test_a_forest_that_hides_its_bags():
    class Resampling(RandomForestRegressor):
        @property
        def estimators_samples_(self):
            raise AttributeError("no bags")

    X, y = make_data()
    with pytest.raises(TypeError, match=r"Resampling does not tell.*oob=False"):
        importance(Resampling(3).fit(X, y), X, y)


def test_bags_are_uneven_only_where_weights_drive_the_bootstrap():
    X, y = make_data(500)
    weights = np.where(X[:, 3] > 0, 4.0, 1.0)
    for forest, since in [
        (RandomForestRegressor(6, max_depth=1, random_state=0), (1, 9)),
        (BaggingRegressor(n_estimators=6, random_state=0), (1, 8)),
    ]:
        assert not check(forest.fit(X, y), X, y)
        assert check(forest.fit(X, y, sample_weight=weights), X, y) == (
            since <= SKLEARN
        )
