"""Each warning with a near case that is silent, and degenerate data.

Warnings are errors in these tests, so a bare call asserts that there is none.
"""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from sklearn_condimp import ImportanceWarning, oob_impurity_importance
from sklearn_condimp.datasets import make_correlated_regression

from ..cases import importance, make_data, needs_weighted_bootstrap, out_of_bag_masks

RULES = ["matched", "party", "permimp", "none"]
lenient = pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")


def regressor(X, y, n_trees=15, **options):
    return RandomForestRegressor(n_trees, random_state=0, **options).fit(X, y), X, y


def classifier(X, y, n_trees=15, **options):
    return RandomForestClassifier(n_trees, random_state=0, **options).fit(X, y), X, y


def warns_once(message, *arguments, **options):
    with pytest.warns(ImportanceWarning, match=message) as caught:
        result = importance(*arguments, **options)
    assert len(caught) == 1
    assert caught[0].filename.endswith("cases.py")  # the caller's line, not ours
    return result


def diabetes_without_its_total():
    # Total cholesterol, s1, is the sum of LDL, HDL and a fifth of the triglycerides.
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    return X.drop(columns="s1"), y


@pytest.mark.parametrize(
    "case",
    [
        lambda: regressor(*diabetes_without_its_total()),
        lambda: classifier(*load_iris(return_X_y=True)),
        lambda: regressor(*make_correlated_regression(random_state=0)),
    ],
    ids=["diabetes", "iris", "block"],
)
def test_ordinary_data_raises_no_warning(case):
    importance(*case())


@pytest.mark.parametrize("rule", ["party", "permimp"])
def test_a_grid_that_is_too_fine(rule):
    X, y = make_correlated_regression(300, random_state=0)
    options = {"conditioning": rule, "condition_on": "all"}
    result = warns_once(
        "too fine for 'x0'.*conditioning='matched'", *regressor(X, y), **options
    )
    assert result.permuted_fraction.max() < 0.5
    importance(*regressor(X, y, max_depth=2), **options)


def test_strata_that_are_too_fine(regression):
    options = {"conditioning": "none"}
    pairs = np.arange(200) // 2
    warns_once("too fine.*coarser strata", *regression, strata=pairs, **options)
    importance(*regression, strata=np.arange(200) // 10, **options)


def test_strata_that_leave_no_rows_alike():
    X, y = make_data()
    case = regressor((100 * X).round(), y)  # whole numbers cannot be shifted
    pairs = np.arange(200) // 2
    warns_once("Too few rows are alike.*'x0', 'x1'", *case, strata=pairs)
    importance(*case, strata=np.arange(200) // 50)


def behind(step):
    X, y = make_data()
    forest = RandomForestRegressor(10, random_state=0)
    return make_pipeline(step, forest).fit(X, (y > 0) * 1), X, (y > 0) * 1


@pytest.mark.parametrize("nested", [False, True])
def test_a_step_that_saw_the_out_of_bag_rows(nested):
    def case(step):
        return behind(make_column_transformer((step, [0, 1, 2])) if nested else step)

    for step in (SelectKBest(k=2), LinearDiscriminantAnalysis()):
        warns_once(f"'{type(step).__name__}' learned from y.*cv=", *case(step))
        importance(*case(step), oob=False)
    for step in (SelectKBest(k="all"), VarianceThreshold()):
        importance(*case(step))


def test_oob_impurity_importance_warns_of_seen_rows_too():
    with pytest.warns(ImportanceWarning, match="learned from y"):
        oob_impurity_importance(*behind(SelectKBest(k=2)))
    oob_impurity_importance(*with_positives(0.05))


def test_a_number_that_a_category_all_but_determines():
    X, y = make_data(1000)
    grade = np.digitize(X[:, 0], np.linspace(-1.5, 1.5, 11))
    encode = make_column_transformer((OrdinalEncoder(), [0]), remainder="passthrough")
    model = make_pipeline(encode, RandomForestRegressor(10, random_state=0))

    def with_exceptions(share):
        table = pd.DataFrame({"grade": grade.astype(str), "other": X[:, 2]})
        table["rate"] = grade + (np.arange(1000) < 1000 * share)
        return model.fit(table, y), table, y

    warns_once("'rate' are all but determined", *with_exceptions(0.002))
    assert importance(*with_exceptions(0.5)).pvalues[0] < 0.01


@pytest.mark.parametrize("copy", [lambda x: x, np.exp, lambda x: -3 * x])
def test_copies(copy):
    X, y = make_data()
    X[:, 1] = copy(X[:, 0])
    case = regressor(X, y)
    warns_once("features 'x0', 'x1' are all but determined.*feature_groups", *case)
    assert importance(*case, feature_groups={"both": [0, 1]}).pvalues[0] < 0.01


def test_a_strong_correlation_is_not_a_copy():
    X, y = make_data()
    X[:, 1] = X[:, 0] + 0.2 * X[:, 3]
    importance(*regressor(X[:, :3], y))


def test_a_near_copy_is_named_unless_the_rows_tell_it_from_the_cause():
    X, y = make_data(1000)
    X[:, 1] = X[:, 0] + 0.07 * X[:, 3]
    assert importance(*regressor(X[:, :3], y)).pvalues[0] < 0.01
    X[:, 1] = X[:, 0] + 0.002 * X[:, 3]
    warns_once("'x0', 'x1' are all but determined", *regressor(X[:, :3], y))


def test_one_hot_columns():
    X, y = make_data(300)
    X = np.column_stack([np.eye(3)[np.digitize(X[:, 0], [-0.5, 0.5])], X[:, 2:]])
    case = regressor(X, y)
    warns_once("'x0', 'x1', 'x2' are all but determined", *case)
    importance(*case, feature_groups={"level": [0, 1, 2]})


def with_positives(share, **options):
    X, y = make_data(600)
    return classifier(
        X, np.where(y > np.quantile(y, 1 - share), "yes", "no"), **options
    )


@pytest.mark.slow
def test_a_rare_label_among_several_under_the_default_loss():
    X, y = make_data(600)
    rare = classifier(X, np.c_[y > 0, y > np.quantile(y, 0.95)] * 1)
    warns_once("class '1' is rare.*f1_macro", *rare)
    importance(*rare, scoring="f1_macro")
    importance(*rare, scoring="accuracy")


@needs_weighted_bootstrap
def test_a_class_that_is_seldom_or_never_out_of_bag():
    balanced = {"scoring": "balanced_accuracy"}
    seldom = with_positives(0.15, class_weight="balanced", n_trees=100)
    importance(*seldom, **balanced)
    warns_once(
        "class 'yes' is hardly ever out-of-bag.*balanced_subsample",
        *seldom,
        scoring="roc_auc",
    )
    for share in 0.02, 0.08:
        with pytest.raises(ValueError, match="class 'yes' is never out-of-bag"):
            importance(*with_positives(share, class_weight="balanced"), **balanced)
    importance(*with_positives(0.3, class_weight="balanced"), **balanced)
    importance(*with_positives(0.05, class_weight="balanced_subsample"), **balanced)


def assert_finite(result):
    for name in (
        "importances",
        "standard_errors",
        "pvalues",
        "redundancy",
        "permuted_fraction",
    ):
        assert np.isfinite(getattr(result, name)).all(), name


MODES = [{"conditioning": rule} for rule in RULES] + [
    {"aggregate": "forest"},
    {"oob": False},
]
every_mode = pytest.mark.parametrize("options", MODES, ids=str)


@lenient
@every_mode
def test_constant_and_empty_columns(options):
    X, y = make_data()
    X[:, 1], X[:, 3] = 7, np.nan
    result = importance(*regressor(X, y, 5), **options)
    assert_finite(result)
    assert not result.importances[[1, 3]].any()
    assert (result.pvalues[[1, 3]] == 1).all()
    assert not result.redundancy[[1, 3]].any()


@every_mode
def test_trees_of_one_leaf(options):
    X, y = make_data()
    for case in (
        regressor(X, y, 3, min_samples_leaf=200),
        regressor(0 * X, y, 3),
        regressor(X, 0 * y, 3),
        classifier(X, np.zeros(200), 3),
    ):
        result = importance(*case, **options)
        assert_finite(result)
        assert not result.importances.any()
        # The test is of the table, in which the first case has causes.
        assert (result.pvalues == 1).all() == (case[0].min_samples_leaf == 1)


@every_mode
def test_one_feature(options):
    X, y = make_data()
    result = importance(*regressor(X[:, :1], y, 5), **options)
    assert result.pvalues[0] < 0.01
    assert result.conditioned_on == {"x0": []}


@lenient
@every_mode
@pytest.mark.parametrize("n_rows", [4, 12])
def test_a_handful_of_rows(options, n_rows):
    X, y = make_data(n_rows, missing=0.1)
    assert_finite(importance(*regressor(X, y, 40), **options))
    assert_finite(importance(*classifier(X, y > np.median(y), 40), **options))


@lenient
def test_trees_without_out_of_bag_rows_under_any_scorer():
    X, y = make_data(4)
    forest, X, y = regressor(X, y, 40)
    assert not all(mask.any() for mask in out_of_bag_masks(forest, 4))
    result = importance(
        forest, X, y, scoring="neg_median_absolute_error", aggregate="tree"
    )
    assert np.isfinite(result.importances).all()


def test_two_rows_leave_nothing_to_exchange():
    with pytest.raises(ValueError, match="No tree has two out-of-bag rows"):
        importance(*regressor(*make_data(2)))


@lenient
@pytest.mark.parametrize("aggregate", ["tree", "forest"])
@pytest.mark.parametrize(
    "scoring", [None, "balanced_accuracy", "neg_log_loss", "neg_brier_score", "roc_auc"]
)
def test_trees_that_lack_a_class_out_of_bag(scoring, aggregate):
    X, y = make_data(40)
    case = classifier(X, y >= np.sort(y)[-2])
    if (scoring, aggregate) == ("roc_auc", "tree"):
        with pytest.raises(ValueError, match=r"single class.*aggregate='forest'"):
            importance(*case, scoring=scoring, aggregate=aggregate)
    else:
        assert_finite(importance(*case, scoring=scoring, aggregate=aggregate))


def test_one_subject_gives_no_standard_error(regression):
    result = importance(*regression, oob=False, groups=np.zeros(200))
    assert np.isfinite(result.importances).all()
    assert np.isnan(result.pvalues).all()
