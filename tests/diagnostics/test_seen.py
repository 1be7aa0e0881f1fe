"""Rows that the model has seen are marked, and rows that it has not are left alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from sklearn_condimp import ImportanceWarning
from sklearn_condimp._data.table import Table
from sklearn_condimp._diagnostics.leakage import interpolated_rows

from ..cases import importance, make_data, needs_weighted_bootstrap
from ..estimator.cases import classifier, regressor, wrap

pytestmark = pytest.mark.filterwarnings("error:X holds the rows")
HELD_OUT = {"oob": False, "conditioning": "none", "n_repeats": 1}

rng = np.random.default_rng(0)
X = rng.normal(size=(1000, 8))
y = X[:, 0] + rng.normal(size=1000)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        ensemble.ExtraTreesRegressor(20, random_state=0),
        ensemble.RandomForestClassifier(30, random_state=0),
        ensemble.GradientBoostingRegressor(random_state=0),
        ensemble.HistGradientBoostingClassifier(),
        make_pipeline(StandardScaler(), KNeighborsRegressor()),
        KernelRidge(kernel="rbf"),
        SVC(),
        ensemble.BaggingRegressor(
            KNeighborsRegressor(), max_features=6, random_state=0
        ),
        ensemble.VotingRegressor([("a", KernelRidge()), ("b", LinearRegression())]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_training_rows_wholly_or_in_part(model):
    table = pd.DataFrame(X, columns=list("abcdefgh"))
    target = y > 0 if is_classifier(model) else y
    model = clone(model).fit(table[:500], target[:500])
    for rows in np.argsort(y[:500]), np.arange(300, 450), np.arange(250, 750):
        with pytest.warns(ImportanceWarning, match="fitted on.*Pass other rows"):
            result = importance(model, table.iloc[rows], target[rows], **HELD_OUT)
        assert not result.is_reliable.any()
    assert importance(model, table[500:], target[500:], **HELD_OUT).is_reliable.all()


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (LinearRegression(), X.sum(axis=1)),
        (regressor(random_state=0), (X[:, :4] > 0).sum(axis=1)),
        (ensemble.HistGradientBoostingRegressor(), np.sin(3 * X[:, :2]).sum(axis=1)),
        (classifier(random_state=0), X[:, 0] > X[:, 1]),
        (classifier(random_state=0), y > 2.3),
    ],
    ids=["line", "steps", "waves", "boundary", "rare class"],
)
def test_a_sharp_truth_is_no_memory(model, target):
    scoring = "accuracy" if is_classifier(model) else None
    model.fit(X[:500], target[:500])
    importance(model, X[500:], target[500:], scoring=scoring, **HELD_OUT)


@pytest.mark.parametrize("model", [LinearRegression(), regressor(random_state=0)])
@pytest.mark.parametrize(
    "table", [np.floor(8 * X[:, :2]), X[:, :1]], ids=["whole numbers", "one column"]
)
def test_a_slope_without_noise_is_no_memory(model, table):
    model.fit(table[:500], table[:500].sum(axis=1))
    importance(model, table[500:], table[500:].sum(axis=1), **HELD_OUT)


@pytest.mark.parametrize("table", [X, X.round()], ids=["real", "discrete"])
def test_a_tenth_of_the_rows_were_in_a_forest(table):
    model = regressor(random_state=0).fit(table[:500], y[:500])
    with pytest.warns(ImportanceWarning, match="fitted on"):
        importance(model, table[450:950], y[450:950], **HELD_OUT)
    importance(model, table[500:], y[500:], **HELD_OUT)


def test_training_rows_in_a_sparse_matrix():
    table = sparse.csr_array(X * (X > -0.5))
    model = regressor(random_state=0).fit(table[:500], y[:500])
    with pytest.warns(ImportanceWarning, match="fitted on"):
        importance(model, table[100:400], y[100:400], **HELD_OUT)
    importance(model, table[500:], y[500:], **HELD_OUT)


def test_training_rows_of_a_cox_booster():
    model = pytest.importorskip("xgboost").XGBRegressor(objective="survival:cox")
    times = np.exp(-y) * np.where(np.arange(1000) % 4, 1, -1)
    model.set_params(n_estimators=30).fit(X[:500], times[:500])
    with pytest.warns(ImportanceWarning, match="fitted on"):
        importance(model, X[:500], times[:500], **HELD_OUT)
    importance(model, X[500:], times[500:], **HELD_OUT)


def test_two_skewed_columns_are_in_line_by_chance():
    tables = np.random.default_rng(0).normal(size=(50, 300, 2)) ** 3
    assert not any(interpolated_rows(Table.encode(table)) for table in tables)


@pytest.mark.parametrize("n_levels", [3, 12, 40])
def test_neighbours_that_agree_by_chance(n_levels):
    grid = np.floor(n_levels * rng.random((1000, 3)))
    target = grid[:, 0] / n_levels + 0.1 * X[:, 0]
    model = KNeighborsRegressor().fit(grid[:800], target[:800])
    importance(model, grid[800:], target[800:], **HELD_OUT)


@pytest.mark.parametrize("name", ["SMOTE", "ADASYN", "BorderlineSMOTE"])
@pytest.mark.parametrize("cv", [None, 2])
def test_interpolated_rows(name, cv):
    sampler = getattr(pytest.importorskip("imblearn.over_sampling"), name)
    table, target = sampler(random_state=0).fit_resample(X[:400], y[:400] > 1.2)
    with pytest.warns(ImportanceWarning, match="straight lines.*in a Pipeline"):
        model = wrap(classifier(), cv=cv, conditioning="none").fit(table, target)
    assert not model.result_.is_reliable.any()


@pytest.mark.parametrize(
    "table",
    [
        X[:, :2],
        X[:, :3].round(1),
        np.log(rng.integers(1, 9, (1000, 4))),
        np.c_[X[:, 0], 1.8 * X[:, 0] + 32, rng.integers(200, size=1000) / 2],
        np.vander(rng.random(20_000), 4),
        np.repeat(X[:300], 3, axis=0),
    ],
    ids=["plane", "rounded", "grades", "two units", "powers", "copies"],
)
def test_rows_that_are_in_line_for_other_reasons(table):
    assert not interpolated_rows(Table.encode(table))


@pytest.mark.slow
@needs_weighted_bootstrap
@pytest.mark.parametrize("share", [0.05, 0.08])
def test_the_estimator_holds_out_a_class_that_every_bag_has(share):
    target = y > np.quantile(y, 1 - share)
    forest = classifier(30, class_weight="balanced", min_samples_leaf=5)
    by_itself, by_folds = (
        wrap(forest, scoring="roc_auc", cv=cv).fit(X, target).result_
        for cv in (None, 5)
    )
    np.testing.assert_array_equal(by_itself.importances, by_folds.importances)
    assert by_itself.pvalues[0] < 0.01
    assert by_itself.is_reliable[0]


def test_the_estimator_holds_rows_out_of_a_step_that_learns_from_y():
    step = SelectKBest(f_regression, k=3)
    result = wrap(make_pipeline(step, regressor())).fit(X, y).result_
    assert result.importances.shape == (8, 5)
    assert result.is_reliable.all()
    frozen = make_pipeline(FrozenEstimator(step.fit(X, y)), regressor())
    with pytest.warns(ImportanceWarning, match="learned from y"):
        wrap(frozen).fit(X, y)


def test_a_lone_tree_on_a_frame_raises_no_warning():
    (X, y), (new, new_y) = make_data(), make_data(seed=1)
    tree = DecisionTreeRegressor(max_depth=4).fit(
        pd.DataFrame(X, columns=list("abcd")), y
    )
    result = importance(tree, pd.DataFrame(new, columns=list("abcd")), new_y, oob=False)
    assert result.importances_mean.argmax() == 0
