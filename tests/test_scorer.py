import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, cross_validate

from sklearn_condimp import ImportanceWarning, make_importance_scorer

from .cases import importance, make_data

KEEP = {
    "cv": 2,
    "return_estimator": True,
    "return_indices": True,
    "error_score": "raise",
}


def forest():
    return RandomForestRegressor(5, random_state=0)


def assert_folds_equal_the_function(scores, X, y, weights=None, **options):
    for fold, rows in enumerate(scores["indices"]["test"]):
        case = scores["estimator"][fold], X[rows], y[rows]
        weighted = {} if weights is None else {"sample_weight": weights[rows]}
        result = importance(*case, oob=False, **weighted, **options)
        found = [
            scores[f"test_importance_{name}"][fold] for name in result.feature_names
        ]
        assert_allclose(found, result.importances_mean)
        scorer = check_scoring(case[0], options.get("scoring"))
        assert_allclose(scores["test_score"][fold], scorer(*case, **weighted))


@pytest.mark.parametrize(
    "options",
    [{}, {"scoring": "neg_mean_absolute_error", "feature_groups": {"g": [0, 1]}}],
)
def test_each_fold_equals_the_function(options):
    X, y = make_data()
    scorer = pickle.loads(
        pickle.dumps(make_importance_scorer(random_state=0, **options))
    )
    scores = cross_validate(forest(), X, y, scoring=scorer, **KEEP)
    assert_folds_equal_the_function(scores, X, y, **options)


def test_routed_weights_reach_it():
    X, y = make_data()
    weights = 1.0 + np.arange(200) % 5
    with config_context(enable_metadata_routing=True):
        model = forest().set_fit_request(sample_weight=True)
        scorer = make_importance_scorer(random_state=0)
        scores = cross_validate(
            model, X, y, scoring=scorer, params={"sample_weight": weights}, **KEEP
        )
        unweighted = cross_validate(model, X, y, scoring=scorer, params={}, **KEEP)
    assert_folds_equal_the_function(scores, X, y, weights)
    assert_folds_equal_the_function(unweighted, X, y)


def test_in_a_grid_search():
    search = GridSearchCV(
        forest(),
        {"max_depth": [1, None]},
        scoring=make_importance_scorer(random_state=0),
        refit="score",
        cv=2,
    ).fit(*make_data())
    assert search.best_params_ == {"max_depth": None}
    stumps, grown = search.cv_results_["mean_test_importance_x2"]
    assert stumps == 0 < grown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"oob": True}, "does not take"),
        ({"strata": [0, 1]}, "cv="),
        ({"conditionning": "none"}, "conditionning"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"scoring": "auc"}, "not a known name"),
        ({"random_state": "seed"}, "cannot be used to seed"),
    ],
)
def test_bad_options_are_refused_before_any_fold(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_importance_scorer(**options)


def test_repr():
    assert (
        repr(make_importance_scorer(n_repeats=2))
        == "make_importance_scorer(n_repeats=2)"
    )


def test_feature_groups_of_the_wrong_type_are_refused_before_the_folds():
    with pytest.raises(TypeError, match="must be a dict"):
        make_importance_scorer(feature_groups=[1, 2])


@pytest.mark.parametrize(
    "scoring", [["r2", "neg_mean_absolute_error"], {"own": None, "fit": "r2"}]
)
def test_several_scores_equal_a_scorer_for_each(scoring):
    (X, y), model = make_data(), forest().fit(*make_data(seed=1))
    expected = {}
    for name in scoring:
        one = scoring[name] if isinstance(scoring, dict) else name
        scores = make_importance_scorer(scoring=one, random_state=0)(model, X, y)
        expected[name] = scores.pop("score")
        expected |= {f"{name}_{key}": value for key, value in scores.items()}
    scorer = make_importance_scorer(scoring=scoring, random_state=0)
    assert scorer(model, X, y) == expected


def test_marks_are_scores_and_their_warning_names_no_option_of_the_function():
    scorer = make_importance_scorer(random_state=0)
    with pytest.warns(ImportanceWarning, match="X holds the rows") as caught:
        scores = cross_validate(
            forest(), *make_data(), scoring=scorer, return_train_score=True, cv=2
        )
    assert scores["test_is_reliable_x0"].tolist() == [1, 1]
    assert scores["train_is_reliable_x0"].tolist() == [0, 0]
    assert not any("oob=" in str(warning.message) for warning in caught)
