"""Raw tables from R's packages, as a user would hand them over."""

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from sklearn_condimp import make_importance_scorer

from .cases import SKLEARN, assert_same_result, importance, load, make_data

# Real tables hold columns that others determine, such as an area and its parts.
pytestmark = pytest.mark.filterwarnings("ignore:The features .* are all but determined")


def encoded(X, forest, encoder=None):
    text = list(X.select_dtypes(exclude="number"))
    encoder = encoder or OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(
        make_column_transformer((encoder, text), remainder="passthrough"), forest
    )


@pytest.fixture(scope="module")
def ames():
    X, y = load("modeldata", "ames", "Sale_Price")
    forest = RandomForestRegressor(
        10, max_features=0.2, min_samples_leaf=5, random_state=0
    )
    return encoded(X, forest), X, np.log(y)


# Houses are listed by neighbourhood, which their coordinates all but determine.
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
def test_ames_by_original_column(ames):
    model, X, y = ames
    result = importance(model.fit(X, y), X, y)
    assert result.feature_names.tolist() == list(X)
    assert len(result.feature_names) == 73
    assert np.isfinite(result.to_frame().select_dtypes("number")).all(axis=None)
    if SKLEARN >= (1, 9):  # earlier versions cannot read polars 2
        some = list(X)[::8]  # of every dtype, and each conditioned on all columns
        assert set(X[some].dtypes) == set(X.dtypes)
        expected = importance(model, X, y, features=some)
        X = pl.from_pandas(X)
        assert_same_result(importance(model.fit(X, y), X, y, features=some), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
def test_ames_has_the_same_keys_in_every_fold(ames):
    model, X, y = ames
    scores = cross_validate(
        model,
        X,
        y,
        scoring=make_importance_scorer(
            conditioning="none", n_repeats=1, random_state=0
        ),
        cv=KFold(2),
        return_estimator=True,
        error_score="raise",
    )
    assert len({fitted[-1].n_features_in_ for fitted in scores["estimator"]}) > 1
    for name in X:
        assert np.isfinite(scores[f"test_importance_{name}"]).sum() == 2


@pytest.mark.slow
def test_credit_data_needs_no_imputer():
    X, y = load("modeldata", "credit_data", "Status")
    assert X.isna().any(axis=None)
    forest = RandomForestClassifier(20, min_samples_leaf=5, random_state=0)
    frame = importance(encoded(X, forest, OrdinalEncoder()).fit(X, y), X, y).to_frame()
    assert np.isfinite(frame["importance"]).all()
    assert (frame.loc[["Records", "Income"], "pvalue"] < 0.01).all()


def test_a_column_whose_missingness_alone_predicts_y_is_found():
    X, _ = make_data(600)
    rng = np.random.default_rng(1)
    missing = rng.random(600) < 0.3
    X[missing, 1] = np.nan
    y = missing + 0.5 * rng.normal(size=600)
    forest = RandomForestRegressor(30, min_samples_leaf=5, random_state=0).fit(X, y)
    result = importance(forest, X, y)
    assert result.pvalues[1] < 0.001
    assert (
        abs(result.importances_mean[1] - 2 * missing.var())
        < 4 * result.standard_errors[1]
    )


@pytest.fixture(scope="module")
def lending_club():
    X, y = load("modeldata", "lending_club", "Class")
    shuffled = np.random.default_rng(0).permutation(y)
    cases = []
    for target in (y, shuffled):
        forest = RandomForestClassifier(
            40,
            max_depth=6,
            min_samples_leaf=20,
            class_weight="balanced_subsample",
            random_state=0,
        )
        cases.append((encoded(X, forest, OrdinalEncoder()).fit(X, target), X, target))
    return cases


@pytest.mark.slow
@pytest.mark.parametrize("scoring", ["balanced_accuracy", "roc_auc"])
def test_lending_club(lending_club, scoring):
    real, shuffled = lending_club
    options = {"scoring": scoring, "n_repeats": 2}
    frame = importance(*real, conditioning="none", **options).to_frame()
    assert set(frame["importance"].nlargest(2).index) == {"int_rate", "sub_grade"}
    null = importance(*shuffled, **options)
    assert (np.abs(null.importances_mean) <= 4 * null.standard_errors).all()
    assert np.abs(null.importances_mean).max() < 0.02
