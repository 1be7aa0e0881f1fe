"""Where no donor is close, residuals are exchanged in place of values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sklearn_condimp._conditioning import matched

from ..cases import assert_same_result, importance, make_data
from ..evaluation.test_paths import forbid_the_walk

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")


def in_pairs(model, X, y, **options):
    """Strata of two rows leave no donor close."""
    return importance(model, X, y, strata=np.arange(len(y)) // 2, **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"n_repeats": 2, "feature_groups": {"g": [1, 3]}}, {"aggregate": "forest"}],
    ids=["tree", "group", "forest"],
)
@pytest.mark.parametrize("steps", [[], [StandardScaler]], ids=["alone", "scaled"])
def test_the_general_path_equals_the_compiled_one(monkeypatch, steps, options):
    X, y = make_data()
    X = X * [30, 0.1, 1, -2] + 5
    forest = RandomForestRegressor(8, max_features=2, random_state=0)
    model = make_pipeline(*[step() for step in steps], forest).fit(X, y)
    options = {"oob": False, **options}
    compiled = in_pairs(model, X, y, **options)
    with monkeypatch.context() as patch:
        patch.setattr(matched, "_WORTH_A_SHIFT", np.inf)
        unshifted = in_pairs(model, X, y, **options)
    assert compiled.importances_mean[0] < 0.8 * unshifted.importances_mean[0]
    forbid_the_walk(monkeypatch)
    assert_same_result(in_pairs(model, X, y, **options), compiled, rtol=1e-6)


def test_a_linear_model_gets_its_exact_importance():
    X, y = make_data(4000)
    result = in_pairs(LinearRegression().fit(X, y), X, y, oob=False)
    # Twice the squared slope times the variance given the other columns.
    assert_allclose(result.importances_mean, [2 * 4 * 0.36, 0, 2, 0], 0.15, 0.02)


def test_a_positive_column_stays_positive_for_a_logarithm():
    X, y = make_data()
    model = make_pipeline(FunctionTransformer(np.log), LinearRegression())
    result = in_pairs(model.fit(np.exp(X), y), np.exp(X), y, oob=False)
    assert result.importances_mean[0] > 1


def test_a_column_of_doses_keeps_its_levels_for_an_encoder():
    X, y = make_data()
    X[:, 0] = (2 * X[:, 0]).round() / 2
    encode = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    model = make_pipeline(encode, LinearRegression()).fit(X, y)
    assert in_pairs(model, X, y, oob=False).importances_mean[0] > 1


@pytest.mark.parametrize(
    "options", [{"condition_on": "all"}, {"conditioning_estimator": Ridge(30)}], ids=str
)
def test_more_columns_than_rows_leave_a_residual_to_exchange(options):
    rng, found = np.random.default_rng(0), []
    for _ in range(4):
        X = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 50))
        X += 0.4 * rng.normal(size=X.shape)
        y = 3 * X[:, 0] + 0.1 * rng.normal(size=40)
        model = Lasso(0.01, max_iter=10_000).fit(X, y)
        result = importance(model, X, y, oob=False, features=["x0"], **options)
        found.append(result.importances_mean[0])
    # No other column can explain a column's own noise.
    assert min(found) > 0.25 * (2 * 3**2 * 0.4**2)
