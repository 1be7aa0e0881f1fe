"""The function against its definition, on exchanges that leave nothing to chance."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .cases import (
    assert_same_result,
    drops_in_score,
    importance,
    in_pairs,
    make_data,
    out_of_bag_masks,
    swapped,
)


def per_tree_by_definition(forest, X, y):
    """Features x trees: the change in each tree's mean out-of-bag loss."""
    changes = np.zeros((X.shape[1], len(forest.estimators_)))
    if is_classifier(forest):  # its trees predict positions in `classes_`
        codes = [np.unique(c, return_inverse=True)[1] for c in y.reshape(len(y), -1).T]
        y = np.column_stack(codes)
    y = y.reshape(len(y), -1)
    subsets = getattr(forest, "estimators_features_", [slice(None)] * changes.shape[1])
    for t, oob in enumerate(out_of_bag_masks(forest, len(y))):
        losses = []
        for table in (X, *(swapped(X, [j]) for j in range(X.shape[1]))):
            predicted = forest.estimators_[t].predict(table[:, subsets[t]])
            errors = (predicted.reshape(y.shape) - y)[oob]
            losses.append(
                errors.any(axis=1).mean()
                if is_classifier(forest)
                else (errors**2).mean()
            )
        changes[:, t] = np.array(losses[1:]) - losses[0]
    return changes


FORESTS = [
    RandomForestRegressor(),
    RandomForestRegressor(max_samples=0.4),
    RandomForestRegressor(max_samples=30),
    RandomForestRegressor(max_leaf_nodes=12),
    RandomForestRegressor(ccp_alpha=0.05),
    RandomForestRegressor(monotonic_cst=[1, -1, 0, 1]),
    RandomForestRegressor(criterion="absolute_error"),
    RandomForestRegressor(criterion="absolute_error", max_depth=2),
    RandomForestRegressor(criterion="poisson"),
    RandomForestRegressor(min_weight_fraction_leaf=0.05, min_impurity_decrease=0.01),
    RandomForestClassifier(),
    RandomForestClassifier(criterion="entropy", max_leaf_nodes=9),
    RandomForestClassifier(criterion="log_loss", ccp_alpha=0.01),
    RandomForestClassifier(monotonic_cst=[1, -1, 0, 1]),
    RandomForestClassifier(class_weight="balanced_subsample", max_depth=3),
    ExtraTreesRegressor(bootstrap=True),
    ExtraTreesClassifier(bootstrap=True),
    BaggingRegressor(bootstrap=False, max_samples=0.632),
    BaggingRegressor(max_features=3),
    BaggingClassifier(max_features=4, bootstrap_features=True),
    BaggingClassifier(
        DecisionTreeClassifier(max_depth=3), bootstrap=False, max_samples=99
    ),
]


@pytest.mark.parametrize("forest", FORESTS, ids=repr)
def test_every_kind_of_tree(forest):
    X, y = make_data(n_classes=2 * is_classifier(forest))
    X, y = X.round(1), y - y.min()
    forest = clone(forest).set_params(n_estimators=6, random_state=0).fit(X, y)
    result = in_pairs(forest, X, y)
    expected = per_tree_by_definition(forest, X, y)
    assert expected.any()
    assert_allclose(result.importances, expected, atol=1e-12)
    assert_allclose(result.importances_mean, expected.mean(axis=1), atol=1e-12)


@pytest.mark.parametrize(
    "forest",
    [RandomForestRegressor(), ExtraTreesClassifier(bootstrap=True), BaggingRegressor()],
    ids=repr,
)
def test_missing_values(forest):
    X, y = make_data(n_classes=3 * is_classifier(forest), missing=0.2)
    forest = clone(forest).set_params(n_estimators=6, random_state=0).fit(X, y)
    expected = per_tree_by_definition(forest, X, y)
    assert_allclose(in_pairs(forest, X, y).importances, expected, atol=1e-12)


@pytest.mark.parametrize(
    "forest",
    [RandomForestRegressor(), RandomForestClassifier(), BaggingRegressor()],
    ids=repr,
)
def test_several_outputs(forest):
    X, y = make_data(n_classes=3 * is_classifier(forest))
    y = np.column_stack([X[:, 3] > 0, y])
    forest = clone(forest).set_params(n_estimators=6, random_state=0).fit(X, y)
    expected = per_tree_by_definition(forest, X, y)
    assert_allclose(in_pairs(forest, X, y).importances, expected, atol=1e-12)
    assert_same_result(importance(forest, X, pd.DataFrame(y)), importance(forest, X, y))


@pytest.mark.slow
@pytest.mark.parametrize(
    "relabel",
    [
        lambda y: np.array(["no", "yes"])[y],
        lambda y: np.array(["no", "yes"], dtype=object)[y],
        lambda y: y.astype(bool),
        lambda y: 7.0 * y - 3,
        lambda y: (2 * y - 1).tolist(),
        lambda y: pd.Series(y, index=np.arange(len(y))[::-1], dtype="Int64"),
        lambda y: pd.Series(y, dtype="boolean"),
        lambda y: pd.Series(y).map({0: "no", 1: "yes"}).astype("string"),
        lambda y: pd.Categorical(np.array(["no", "yes"])[y], ["yes", "maybe", "no"]),
    ],
)
def test_labels_of_any_type(classification, relabel):
    forest, X, y = classification
    relabelled = clone(forest).fit(X, relabel(y))
    for options in ({}, {"scoring": "f1_macro"}, {"scoring": "roc_auc", "oob": False}):
        assert_same_result(
            importance(relabelled, X, relabel(y), n_repeats=1, **options),
            importance(forest, X, y, n_repeats=1, **options),
        )


@pytest.mark.parametrize("options", [{}, {"oob": False}], ids=repr)
@pytest.mark.parametrize(
    ("case", "scoring"),
    [("classification", "f1_macro"), ("regression", "neg_median_absolute_error")],
)
def test_scorers_take_a_target_of_numbers_held_as_objects(
    request, case, scoring, options
):
    forest, X, y = request.getfixturevalue(case)
    options = {"scoring": scoring, "n_repeats": 1, **options}
    assert_same_result(
        importance(forest, X, y.astype(object), **options),
        importance(forest, X, y, **options),
    )


class Formula(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.slope_ = 2
        return self

    def predict(self, X):
        return self.slope_ * X[:, 0] + X[:, 2]


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(n_estimators=15),
        GradientBoostingClassifier(n_estimators=10),
        HistGradientBoostingRegressor(max_iter=15),
        HistGradientBoostingClassifier(max_iter=10),
        DecisionTreeRegressor(max_depth=5),
        ExtraTreesRegressor(8),
        BaggingRegressor(LinearRegression(), 3),
        BaggingRegressor(DecisionTreeRegressor(), 5, max_features=3),
        make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cg")),
        SVC(),
        Formula(),
    ],
    ids=repr,
)
def test_any_predictor_on_held_out_rows(model):
    X, y = make_data(800, n_classes=3 * is_classifier(model))
    model = clone(model)
    model.set_params(**{k: 0 for k in model.get_params() if k.endswith("random_state")})
    model.fit(X[:400], y[:400])
    X, y = X[400:], y[400:]
    result = in_pairs(model, X, y, oob=False, aggregate="forest")
    scorer = get_scorer(result.scoring)
    expected = drops_in_score(lambda X: scorer(model, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=1e-12)

    matched = importance(model, X, y, oob=False)
    assert (matched.pvalues[[0, 2]] < 0.01).all()
    assert "x0" in matched.conditioned_on["x1"]


def test_the_conditional_importance_of_a_known_formula():
    # Redrawing x0 given x1 adds 2 slope^2 var(x0 | x1) to the squared error.
    X, y = make_data(4000)
    result = importance(Formula().fit(X, y), X, y, oob=False)
    exact = np.array([2 * 4 * 0.36, 0, 2, 0])
    assert (np.abs(result.importances_mean - exact) <= 4 * result.standard_errors).all()
    assert result.standard_errors.max() < 0.15
    assert_allclose(result.redundancy, [0.64, 0.64, 0, 0], atol=0.04)


def test_a_group_moves_as_one(regression):
    forest, X, y = regression
    result = in_pairs(
        forest, X, y, oob=False, aggregate="forest", feature_groups={"g": ["x3", 1]}
    )
    assert result.feature_names.tolist() == ["x0", "g", "x2"]
    scorer = get_scorer(result.scoring)
    expected = drops_in_score(lambda X: scorer(forest, X, y), X, [[0], [1, 3], [2]])
    assert_allclose(result.importances_mean, expected)


@pytest.mark.filterwarnings("ignore:The grid is too fine")
@pytest.mark.parametrize("rule", ["matched", "party", "permimp"])
def test_a_group_is_conditioned_on_the_columns_outside_it(rule):
    X, y = make_data(600)
    forest = RandomForestRegressor(20, max_depth=4, max_features=1, random_state=0)
    forest.fit(X, y)
    split = importance(forest, X, y, conditioning=rule, feature_groups={"g": [1, 3]})
    assert "x0" in split.conditioned_on["g"]
    assert "g" in split.conditioned_on["x0"]
    assert "g" not in split.conditioned_on["g"]


@pytest.mark.filterwarnings("ignore:The grid is too fine")
@pytest.mark.filterwarnings("ignore:The features 'x0' are .* by the strata")
@pytest.mark.parametrize("rule", ["matched", "party", "permimp", "none"])
def test_no_value_crosses_strata(rule):
    X, y = make_data()
    X[:, 0] = X[:, 0].round()
    forest = RandomForestRegressor(10, max_depth=4, random_state=0).fit(X, y)
    labels = np.where(X[:, 0] == 0, None, X[:, 0].astype(str))
    result = importance(forest, X, y, conditioning=rule, strata=labels)
    assert not result.importances[0].any()
    assert result.importances_mean[2] > 0


@pytest.mark.filterwarnings("ignore:The grid is too fine")
@pytest.mark.parametrize("rule", ["matched", "party", "permimp"])
def test_condition_on_replaces_the_choice_for_those_features(regression, rule):
    automatic = importance(*regression, conditioning=rule)
    forced = importance(
        *regression, conditioning=rule, condition_on={"x0": [], 2: ["x3"]}
    )
    assert forced.conditioned_on == automatic.conditioned_on | {"x0": [], "x2": ["x3"]}
    assert_array_equal(forced.importances[[1, 3]], automatic.importances[[1, 3]])
    everything = importance(*regression, conditioning=rule, condition_on="all")
    assert everything.conditioned_on["x1"] == ["x0", "x2", "x3"]


@pytest.mark.parametrize("rule", ["matched", "party", "permimp"])
def test_a_threshold_of_one_conditions_on_nothing(regression, rule):
    result = importance(*regression, conditioning=rule, association_threshold=1)
    assert not any(result.conditioned_on.values())
    assert not result.redundancy.any()


def test_repeats_average_out_the_noise_of_the_exchange(regression):
    def spread(n_repeats):
        runs = [
            importance(
                *regression, conditioning="none", n_repeats=n_repeats, random_state=s
            )
            for s in range(6)
        ]
        return np.std([run.importances[0] for run in runs], axis=0).mean()

    assert 3 < spread(1) / spread(25) < 8  # 5, by the square-root law


def test_subjects_are_the_unit_of_the_standard_error(regression):
    # Nine rows of a subject that are alike tell no more than one does.
    X, y = make_data(seed=1)
    # They differ a little, as copies would be one unit whatever the groups.
    jitter = 1e-3 * np.random.default_rng(0).normal(size=(1800, 4))
    alike = regression[0], np.repeat(X, 9, axis=0) + jitter, np.repeat(y, 9)
    options = {"oob": False, "conditioning": "none"}
    grouped = importance(*alike, groups=np.arange(1800) // 9, **options)
    naive = importance(*alike, **options)
    assert_array_equal(grouped.importances, naive.importances)
    assert (grouped.degrees_of_freedom, naive.degrees_of_freedom) == (199, 1799)
    ratios = grouped.standard_errors / naive.standard_errors
    assert_allclose(ratios[[0, 2]], 3, rtol=0.2)


@pytest.mark.parametrize("oob", [True, False])
@pytest.mark.parametrize("aggregate", ["tree", "forest"])
def test_nothing_of_the_callers_is_changed(oob, aggregate):
    X, y = make_data()
    X = X.astype(np.float32)
    forest = RandomForestRegressor(5, n_jobs=2, random_state=0).fit(X, y)
    weights, strata = np.arange(200.0) % 3, np.arange(200) % 2
    inputs = forest, X, y, weights, strata
    pickle.dumps(inputs)
    before = pickle.dumps(inputs), np.random.get_state()[1].tolist()  # noqa: NPY002
    importance(
        forest, X, y, oob=oob, aggregate=aggregate, sample_weight=weights, strata=strata
    )
    assert before == (pickle.dumps(inputs), np.random.get_state()[1].tolist())  # noqa: NPY002


def test_random_state(regression):
    first = importance(*regression, random_state=1)
    assert_same_result(
        first, importance(*regression, random_state=np.random.RandomState(1))
    )
    assert (
        first.importances != importance(*regression, random_state=2).importances
    ).any()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"aggregate": "forest"},
        {"scoring": "explained_variance", "aggregate": "tree"},
    ],
)
def test_verbose(regression, capsys, options):
    importance(*regression, **options)
    assert capsys.readouterr() == ("", "")
    importance(*regression, verbose=1, **options)
    out, err = capsys.readouterr()
    assert not out
    assert err.count("\r") > 1
    assert err.count("100% done") == err.count("\n") == 1
    assert err.endswith(" 0 s left  \n")


@pytest.mark.slow
def test_the_noise_of_few_donors_is_no_evidence():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 11))
    y = np.sin(3 * X[:, 0]) * X[:, 1] + 0.3 * rng.normal(size=20_000)
    forest = RandomForestRegressor(10, max_features=2, random_state=0).fit(X, y)
    pvalues = importance(forest, X, y, features=list(range(2, 11))).pvalues
    assert np.sum(pvalues < 0.05) <= 2  # Binomial(9, 0.05): 99%
