"""Boosters take the compiled path, which changes no importance, or else fall back."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler

from sklearn_condimp import ConditionalPermutationImportance
from sklearn_condimp._holdout import choose
from sklearn_condimp._models import adapters, booster
from sklearn_condimp._models.adapters import scikit_learn
from sklearn_condimp._models.model import read_model

from ..cases import assert_same_result, drops_in_score, importance, in_pairs
from .boosters import (
    FAMILIES,
    N_LEVELS,
    TASKS,
    booster_of,
    make_array,
    make_booster,
    make_case,
    make_frame,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_condimp.ImportanceWarning",
    "ignore:X does not have valid feature names",  # LightGBM makes them up
)


def tolerance(family):
    return 1e-4 if family == "xgboost" else 1e-9  # it adds in float32


def assert_paths_agree(monkeypatch, measure, rtol):
    def general(*args):
        model, table = read_model(*args)
        assert model.booster
        return replace(model, booster=None), table

    compiled = measure()
    monkeypatch.setattr(choose, "read_model", general)
    assert_same_result(compiled, measure(), rtol)


def assert_is_the_drop_in_score(model, X, y, scoring=None, atol=1e-6):
    result = in_pairs(model, X, y, oob=False, scoring=scoring, n_repeats=1)
    expected = drops_in_score(lambda X: get_scorer(result.scoring)(model, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=atol)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("regression", {}),
        ("regression", {"conditioning": "none", "feature_groups": {"g": [0, 2]}}),
        ("regression", {"sample_weight": np.arange(600) % 3, "n_jobs": 2}),
        ("binary", {}),
        ("binary", {"scoring": "roc_auc"}),
        ("binary", {"scoring": "neg_brier_score", "groups": np.arange(600) // 4}),
        ("multiclass", {"scoring": "balanced_accuracy"}),
        ("multiclass", {"scoring": "neg_log_loss"}),
    ],
)
def test_the_paths_agree(monkeypatch, family, task, options):
    # With fewer trees, rounding orders the rows, and an AUC rightly takes `predict`.
    size = {"max_iter": 30} if family == "histogram" else {}
    model = make_booster(family, task, **size).fit(*make_case(family, task))
    X, y = make_case(family, task, seed=1)
    assert_paths_agree(
        monkeypatch,
        lambda: importance(model, X, y, oob=False, n_repeats=2, **options),
        # A rounding error may turn a pair of rows, of which there are 90,000.
        1e-3 if options.get("scoring") == "roc_auc" else tolerance(family),
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "step", [StandardScaler(), QuantileTransformer(n_quantiles=50)]
)
def test_the_paths_agree_on_new_values_in_a_pipeline(monkeypatch, family, step):
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["level"]), remainder=step
    )
    model = make_pipeline(encoder, make_booster(family)).fit(*make_frame(missing=0))
    X, y = make_frame(missing=0, seed=1, n_rows=100)
    X["proxy"] = X["proxy"].astype(np.float32)
    calls, together, before = [], booster.exchange_together, X.copy()
    monkeypatch.setattr(
        booster, "exchange_together", lambda *args: calls.append(1) or together(*args)
    )
    assert_paths_agree(
        monkeypatch, lambda: importance(model, X, y, oob=False), tolerance(family)
    )
    assert calls or (family == "gradient" and isinstance(step, QuantileTransformer))
    assert_frame_equal(X, before)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_paths_agree_over_folds(monkeypatch, family):
    estimator = ConditionalPermutationImportance(
        make_booster(family), cv=2, n_repeats=1, random_state=0
    )
    assert_paths_agree(
        monkeypatch,
        lambda: estimator.fit(*make_case(family)).result_,
        tolerance(family),
    )


@pytest.mark.parametrize("family", ["histogram", "xgboost"])
def test_more_rows_than_one_task_takes(family):
    model = make_booster(family).fit(*make_frame())
    X, y = make_frame(n_rows=5000, seed=1)
    assert booster_of(model, X, y)
    assert_is_the_drop_in_score(model, X, y)


RF = {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}
LINKS = [
    ("gradient", "regression", {"loss": "huber"}),
    ("gradient", "binary", {"loss": "exponential"}),
    ("gradient", "multiclass", {"n_iter_no_change": 1, "tol": 0.1}),
    ("histogram", "regression", {"loss": "poisson"}),
    ("histogram", "regression", {"loss": "gamma"}),
    ("histogram", "regression", {"loss": "quantile", "quantile": 0.8}),
    ("histogram", "binary", {"early_stopping": True, "n_iter_no_change": 1, "tol": 1}),
    ("lightgbm", "regression", {"objective": "tweedie"}),
    ("lightgbm", "regression", {"objective": "mae"}),
    ("lightgbm", "regression", {"reg_sqrt": True}),
    ("lightgbm", "regression", RF),
    ("lightgbm", "multiclass", RF),
    ("lightgbm", "binary", {"sigmoid": 0.6}),
    ("lightgbm", "multiclass", {"objective": "multiclassova"}),
    ("xgboost", "regression", {"objective": "count:poisson"}),
    ("xgboost", "regression", {"objective": "reg:gamma"}),
    ("xgboost", "regression", {"objective": "reg:tweedie"}),
    ("xgboost", "regression", {"objective": "reg:absoluteerror"}),
    ("xgboost", "multiclass", {"objective": "multi:softmax"}),
]


@pytest.mark.parametrize(("family", "task", "options"), LINKS)
def test_links(family, task, options):
    X, y = make_case(family, task)
    model = make_booster(family, task, **options).fit(X, y)
    assert booster_of(model, X, y)
    assert_is_the_drop_in_score(model, X, y)


def test_two_outputs():
    X, y = make_frame()
    y = np.column_stack([y, X["a"]])
    model = make_booster("xgboost").fit(X, y)
    assert booster_of(model, X, y)
    assert_is_the_drop_in_score(model, X, y)


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
@pytest.mark.parametrize("family", ["lightgbm", "xgboost"])
def test_early_stopping(family):
    X, y = make_frame()
    model = make_booster(family, n_estimators=60, learning_rate=0.9)
    model.set_params(early_stopping_rounds=2)
    model.fit(X, y, eval_set=[make_frame(seed=1)])
    is_xgboost = family == "xgboost"
    assert (model.best_iteration if is_xgboost else model.best_iteration_) < 50
    assert booster_of(model, X, y)
    assert booster_of(model.get_booster() if is_xgboost else model.booster_, X, y)


def test_levels_beyond_ascii():
    X, y = make_frame(labels=[f"é{k}" for k in range(N_LEVELS)])
    assert_is_the_drop_in_score(make_booster("xgboost").fit(X, y), X, y)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_auc_with_many_ties(monkeypatch, family):
    rounds = "max_iter" if family == "histogram" else "n_estimators"
    model = make_booster(family, "binary", **{rounds: 1})
    model.fit(*make_case(family, "binary"))
    X, y = make_case(family, "binary", seed=1)
    walked = in_pairs(model, X, y, oob=False, scoring="roc_auc")
    monkeypatch.setattr(adapters, "ADAPTERS", [])
    predicted = in_pairs(model, X, y, oob=False, scoring="roc_auc")
    assert_allclose(walked.importances, predicted.importances, atol=1e-4)


def test_a_tie_goes_as_in_the_model():
    # Where both columns are 0 the classes are even, and the raw prediction is 0.
    X = np.tile(
        [[0.0, 0], [0, 0], [1, 0], [0, 1], [0, 0], [1, 0], [0, 0], [0, 1]], (8, 1)
    )
    y = np.tile([0, 1, 1, 0, 0, 1, 1, 0], 8)
    model = GradientBoostingClassifier(n_estimators=1).fit(X, y)
    assert (model.decision_function(X) == 0).any()
    y[(X == 0).all(axis=1)] = 1
    assert booster_of(model, X, y)
    assert_is_the_drop_in_score(model, X, y, atol=1e-12)


def squared_error(y, predicted):
    return predicted - y, np.ones(len(y))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gradient", {"init": LinearRegression()}),
        ("histogram", {"min_samples_leaf": 1000}),  # no split at all
        ("lightgbm", {"linear_tree": True}),
        ("lightgbm", {"objective": squared_error}),
        ("xgboost", {"booster": "gblinear"}),
        ("xgboost", {"base_score": 1e6}),  # float32 rounds its sums visibly
    ],
)
def test_what_cannot_be_walked_is_predicted(family, options):
    X, y = make_array(missing=0)
    y += options.get("base_score", 0)
    model = make_booster(family, **options).fit(X, y)
    assert booster_of(model, X, y) is None
    assert_is_the_drop_in_score(model, X, y, atol=1e-5)


class Cautious(HistGradientBoostingRegressor):
    def predict(self, X):
        """Its trees' sum on every real row, and not on most exchanged ones."""
        return super().predict(X) * (np.abs(X[:, 0] - X[:, 3]) < 1)


class Surcharged(HistGradientBoostingRegressor):
    def predict(self, X):
        return super().predict(X) + 50 * X[:, 3]


def test_the_check_sees_a_rule_for_a_single_row():
    X, y = make_array(n_rows=4000)
    X[:, 3] = np.arange(4000) == 2
    assert booster_of(Surcharged(max_iter=5).fit(X, y), X, y) is None


def test_the_check_sees_what_only_exchanged_rows_show():
    X, y = make_array()
    model = Cautious(max_iter=5).fit(X, y)
    assert booster_of(model, X, y) is None
    assert_is_the_drop_in_score(model, X, y)


@pytest.mark.parametrize(
    "fault",
    [
        lambda nodes: nodes._replace(missing_left=1 - nodes.missing_left),
        lambda nodes: nodes._replace(threshold=nodes.threshold + 0.01),
        lambda nodes: nodes._replace(categories=None),
        lambda nodes: nodes._replace(right=nodes.right + 1000),
        lambda nodes: nodes.renamed,
    ],
)
def test_a_misread_model_is_predicted(monkeypatch, fault):
    X, y = make_frame()
    model, read = make_booster("histogram").fit(X, y), scikit_learn._nodes
    monkeypatch.setattr(scikit_learn, "_nodes", lambda *args: fault(read(*args)))
    assert booster_of(model, X, y) is None
    assert_is_the_drop_in_score(model, X, y)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("make", [make_array, make_frame])
def test_a_native_booster_equals_its_wrapper(family, task, make):
    model = make_booster(family, task).fit(*make(task))
    native = model.booster_ if family == "lightgbm" else model.get_booster()
    X, y = make(task, seed=1)
    assert booster_of(native, X, y)
    for scoring in [None, "explained_variance" if task == "regression" else "f1_macro"]:
        ours, theirs = (
            importance(each, X, y, oob=False, scoring=scoring, n_repeats=1)
            for each in (native, model)
        )
        assert_allclose(ours.importances, theirs.importances, atol=1e-12)
    with pytest.raises(TypeError, match="oob=False"):
        importance(native, X, y)
    with pytest.raises(ValueError, match="expecting 4"):
        importance(native, np.zeros((600, 3)), y, oob=False)


@pytest.mark.parametrize(
    ("task", "objective"),
    [("binary", "binary:logitraw"), ("multiclass", "multi:softmax")],
)
def test_a_native_booster_that_predicts_no_probabilities(task, objective):
    X, y = make_array(task)
    model = make_booster("xgboost", task, objective=objective).fit(X, y)
    assert booster_of(model.get_booster(), X, y)


def test_a_native_booster_of_an_unknown_task_is_refused():
    X, y = make_array()
    model = make_booster("lightgbm", objective=squared_error).fit(X, y)
    with pytest.raises(TypeError, match="objective"):
        importance(model.booster_, X, y, oob=False)


@pytest.mark.slow
def test_neither_library_is_imported_for_another_model():
    code = """if True:
        import sys
        from sklearn.datasets import make_regression
        from sklearn.linear_model import Ridge
        from sklearn_condimp import conditional_permutation_importance
        X, y = make_regression(100, 3, random_state=0)
        conditional_permutation_importance(Ridge().fit(X, y), X, y, oob=False)
        assert not {"lightgbm", "xgboost"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
