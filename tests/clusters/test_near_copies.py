"""Automatic groups, and the warning that proposes them.

Warnings are errors in these tests, so a bare call asserts that there is none.
"""

import ast

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from sklearn_condimp import ImportanceWarning, make_importance_scorer

from ..cases import assert_same_result, importance, load
from ..estimator.cases import kept, regressor, wrap
from .cases import fitted, twins

lenient = pytest.mark.filterwarnings("ignore:The results for")
X, y = twins()


def proposed(*case, **options):
    with pytest.warns(ImportanceWarning) as caught:
        importance(*case, **options)
    (text,) = [str(w.message) for w in caught if "all but determined" in str(w.message)]
    return ast.literal_eval(text.partition("feature_groups=")[2])


def test_only_copies_that_matter_are_named_in_a_form_to_paste():
    case = fitted(X, y)
    groups = proposed(*case)
    assert groups == {"a & a2": ["a", "a2"]}
    importance(*case, feature_groups=groups)
    importance(*fitted(X.drop(columns="a2"), y))


@pytest.mark.parametrize(
    "options",
    [{"scoring": "neg_median_absolute_error"}, {"condition_on": {"a": ["a2"]}}],
)
def test_the_warning_under_other_options(options):
    assert ["a", "a2"] in proposed(*fitted(X, y), **options).values()


def test_the_proposal_keeps_the_users_own_groups():
    groups = proposed(*fitted(X, y), feature_groups={"mine": ["b", "d"]})
    assert groups == {"a & a2": ["a", "a2"], "mine": ["b", "d"]}


def test_a_flag_made_from_a_count():
    table, churn = load("modeldata", "mlc_churn", "churn")
    pair = ["voice_mail_plan", "number_vmail_messages"]
    table = table[[*pair, "total_day_minutes", "number_customer_service_calls"]]
    table = table.assign(voice_mail_plan=table["voice_mail_plan"] == "yes")
    case = fitted(table, 1.0 * (churn == "yes"), min_samples_leaf=10)
    assert list(proposed(*case).values()) == [pair]


def test_a_feature_that_matters_only_with_its_stand_ins():
    # Total cholesterol is the sum of LDL, HDL and a fifth of the triglycerides.
    case = fitted(*load_diabetes(return_X_y=True, as_frame=True), 50)
    result = importance(*case)
    (group,) = result.together
    assert "Significant only together: 's1', 's2'" in repr(result)
    assert {"s1", "s2", "s3", "s5"} <= set(group) <= {"s1", "s2", "s3", "s4", "s5"}


@lenient
@pytest.mark.parametrize("conditioning", ["matched", "none"])
def test_auto_is_the_same_as_naming_the_groups(conditioning):
    case = fitted(X, y)
    groups = {"a & a2": ["a", "a2"], "c & c2": ["c", "c2"]}
    result = importance(*case, feature_groups="auto", conditioning=conditioning)
    assert result.feature_groups == groups
    named = importance(*case, feature_groups=groups, conditioning=conditioning)
    assert_same_result(result, named)


@lenient
@pytest.mark.parametrize("combine", [np.add, np.multiply])
def test_auto_joins_a_total_with_its_parts_and_not_with_a_correlate(combine):
    table = np.exp(twins(600)[0][list("abcd")] / 2)
    table = table.assign(
        whole=combine(table["a"], table["b"]), c=table["c"] + table["a"]
    )
    result = importance(*fitted(table, table["whole"]), feature_groups="auto")
    assert result.feature_groups == {"a & b & whole": ["a", "b", "whole"]}


def test_a_joint_name_that_is_taken():
    table = X.rename(columns={"d": "a & a2"})
    result = importance(*fitted(table, y), feature_groups="auto")
    assert result.feature_groups["a & a2'"] == ["a", "a2"]


@pytest.mark.parametrize(
    ("wanted", "cv", "expected"),
    [(2, None, ["a", "b", "a2"]), (0.25, 2, ["a", "a2"]), (6, None, list(X))],
)
def test_the_estimator_selects_automatic_groups(wanted, cv, expected):
    model = wrap(feature_groups="auto", n_features_to_select=wanted, cv=cv).fit(X, y)
    assert kept(model) == expected
    assert model.feature_importances_[0] == model.feature_importances_[4] > 1


def test_the_estimator_warns_unless_it_selects():
    with pytest.warns(ImportanceWarning, match="'a', 'a2' are all but determined"):
        wrap().fit(X, y)
    grid = {"n_features_to_select": [2, 6]}
    GridSearchCV(wrap(), grid, cv=2, error_score="raise").fit(X, y)


def test_the_scorer_refuses_groups_that_vary_by_fold():
    with pytest.raises(ValueError, match="other keys"):
        make_importance_scorer(feature_groups="auto")


@pytest.mark.slow
@lenient
def test_a_ratio_joins_its_terms_in_a_wide_table():
    X = np.random.default_rng(0).lognormal(size=(800, 150))
    X[:, 1] = X[:, 0] / X[:, 2]
    result = importance(
        *fitted(X, np.log(X[:, 1]), max_features=20), feature_groups="auto"
    )
    assert list(result.feature_groups.values()) == [["x0", "x1", "x2"]]


@lenient
def test_auto_does_not_chain_a_real_table_into_one_group():
    table, price = load("modeldata", "ames", "Sale_Price")
    table = table.select_dtypes("number")[:1000]
    case = fitted(table, price[:1000], 5, max_depth=4)
    groups = importance(
        *case, feature_groups="auto", conditioning="none"
    ).feature_groups
    # The living area is the sum of the floors, and of a column that this table lacks.
    assert ["First_Flr_SF", "Second_Flr_SF", "Gr_Liv_Area"] in groups.values()
    assert max(map(len, groups.values())) <= 4


def test_a_number_that_an_id_determines():
    rng = np.random.default_rng(0)
    site, noise = rng.integers(100, size=1000), rng.normal(size=(2, 1000))
    table = pd.DataFrame(
        {
            "site": site.astype(str),
            "height": rng.normal(size=100)[site],
            "other": noise[0],
        }
    )
    encode = make_column_transformer(
        (OrdinalEncoder(), ["site"]), remainder="passthrough"
    )
    model = make_pipeline(encode, regressor(random_state=0)).fit(
        table, y := table["height"] + noise[1]
    )
    assert proposed(model, table, y) == {"site & height": ["site", "height"]}


def test_the_warning_is_for_copies_and_the_result_names_looser_groups():
    rng = np.random.default_rng(0)
    cause, *noise = rng.normal(size=(5, 150))
    X = np.column_stack([cause + 0.15 * one for one in noise[:3]])
    result = importance(*fitted(X, cause + 1.5 * noise[3]))
    assert result.together == [["x0", "x1", "x2"]]
    assert result.to_frame()["matters_with"]["x1"] == ["x0", "x2"]


def test_overlapping_sums_are_one_group():
    table, purchase = load("ISLR", "OJ", "Purchase")
    table = table.select_dtypes("number")
    case = fitted(table, purchase == "CH", min_samples_leaf=5)
    assert any(
        {"PriceDiff", "SalePriceMM", "DiscCH"} <= set(g)
        for g in proposed(*case).values()
    )


def test_a_shared_code_for_gaps_makes_no_copies():
    table = X[list("abcd")].copy()
    table.loc[:2, ["b", "c"]] = -999
    assert not importance(*fitted(table, y), feature_groups="auto").feature_groups
