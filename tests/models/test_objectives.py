"""Boosters whose prediction is not on the scale of y get a fitting loss, or none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingRegressor, StackingRegressor, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_absolute_error, roc_auc_score
from sklearn.pipeline import make_pipeline

from sklearn_condimp import ConditionalPermutationImportance, make_importance_scorer

from ..cases import assert_same_result, drops_in_score, importance, in_pairs

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 400, 3))
TIMES, COUNTS = [], []  # of X, and of NEW
for table in X, NEW:
    death, exit_ = rng.exponential(np.exp(-table[:, :2])).T
    TIMES.append(np.where(death < exit_, death, -exit_))
    COUNTS.append(rng.poisson(np.exp(1 + table[:, 0] / 2)))
LABELS = [(counts > 2) * 1 for counts in COUNTS]


def xgb(kind="XGBRegressor", **options):
    make = getattr(pytest.importorskip("xgboost"), kind)
    return make(n_estimators=20, max_depth=2, n_jobs=1, **options)


def lgbm(kind="LGBMRegressor", **options):
    make = getattr(pytest.importorskip("lightgbm"), kind)
    return make(n_estimators=40, num_leaves=4, verbose=-1, n_jobs=1, **options)


def cat(kind="CatBoostRegressor", **options):
    make = getattr(pytest.importorskip("catboost"), kind)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return make(iterations=20, depth=2, learning_rate=0.3, **quiet, **options)


def measure(model, y, **options):
    return importance(model, NEW, y, oob=False, n_repeats=1, **options)


def concordance(risks, signed):
    """Harrell's, over all pairs."""
    is_first = (signed > 0)[:, None] & (signed[:, None] < np.abs(signed))
    return np.mean((1 + np.sign(risks[:, None] - risks, dtype=float))[is_first] / 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: xgb(objective="survival:cox"),
        lambda: make_pipeline(None, xgb(objective="survival:cox")),
        lambda: BaggingRegressor(xgb(objective="survival:cox"), 2, random_state=0),
        lambda: cat(loss_function="Cox"),
    ],
)
def test_a_hazard_is_judged_by_concordance(make):
    model, y = make().fit(X, TIMES[0]), TIMES[1]
    result = in_pairs(model, NEW, y, oob=False, n_repeats=1)
    expected = drops_in_score(lambda X: concordance(model.predict(X), y), NEW)
    assert result.scoring == "concordance_index"
    assert_allclose(result.importances_mean, expected, atol=1e-9)
    assert measure(model, y).pvalues[0] < 0.01
    with pytest.raises(ValueError, match=r"(?i)cox.*concordance_index"):
        measure(model, y, scoring="r2")


def test_a_hazard_elsewhere():
    model, y = xgb(objective="survival:cox").fit(X, TIMES[0]), TIMES[1]
    assert_same_result(measure(model, y), measure(model.get_booster(), y))
    scores = make_importance_scorer(scoring="concordance_index")(model, NEW, y)
    assert_allclose(scores["score"], concordance(model.predict(NEW), y))
    selector = ConditionalPermutationImportance(
        model, cv=2, n_features_to_select=1, random_state=0
    ).fit(X, TIMES[0])
    assert selector.get_support().tolist() == [True, False, False]


def log_link(y, raw):
    return np.exp(raw) - y, np.exp(raw)


def asymmetric(y, predicted):
    slope = np.where(predicted > y, 1.0, 2.0)
    return slope * (predicted - y), slope


def with_weights(y, predicted, weight):
    return asymmetric(y, predicted)


class LogLink:
    def calc_ders_range(self, raw, y, weights):
        return [(y[i] - np.exp(raw[i]), -np.exp(raw[i])) for i in range(len(y))]


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: xgb(objective="rank:pairwise"), "rank:pairwise"),
        (lambda: xgb(objective="binary:logitraw"), "logitraw"),
        (lambda: xgb(objective=log_link), "log_link"),
        (lambda: lgbm(objective=log_link), "log_link"),
        (lambda: lgbm(objective="xentlambda"), "xentlambda"),
        (lambda: cat(loss_function="LogLinQuantile"), "LogLinQuantile"),
        (lambda: cat(loss_function=LogLink(), eval_metric="RMSE"), "LogLink"),
        (
            lambda: VotingRegressor([("a", Ridge()), ("b", xgb(objective=log_link))]),
            "log_",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*numba")
def test_another_scale_is_refused_unless_the_loss_allows_for_it(make, name):
    model, y = make().fit(X, LABELS[0]), LABELS[1]
    absolute = make_scorer(mean_absolute_error, greater_is_better=False)
    for scoring in None, "neg_median_absolute_error", absolute:
        with pytest.raises(ValueError, match=f"objective '.*{name}.*loss="):
            measure(model, y, scoring=scoring)
    own = measure(model, y, loss=lambda y, raw: -(y - y.mean()) * raw)
    order = measure(model, y, scoring=make_scorer(roc_auc_score))
    assert own.importances_mean.argmax() == order.importances_mean.argmax() == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: xgb(objective=asymmetric),
        lambda: lgbm(objective=with_weights),
        lambda: cat(loss_function="Tweedie:variance_power=1.5"),
        lambda: StackingRegressor([("raw", xgb(objective=log_link))], cv=2),
    ],
)
def test_the_scale_of_y_keeps_the_squared_error(make):
    model, y = make().fit(X, COUNTS[0]), COUNTS[1]
    result = in_pairs(model, NEW, y, oob=False, n_repeats=1)
    expected = drops_in_score(lambda X: -np.mean((model.predict(X) - y) ** 2), NEW)
    assert_allclose(result.importances_mean, expected, atol=1e-5)


def test_an_objective_that_holds_its_own_rows_needs_a_stated_scoring():
    costs = np.linspace(1, 2, 300)
    model = lgbm(objective=lambda y, p: (costs * (p - y), costs))
    model.fit(X[:300], COUNTS[0][:300])
    with pytest.raises(ValueError, match="objective"):
        measure(model, COUNTS[1])
    assert measure(model, COUNTS[1], scoring="r2").importances_mean.argmax() == 0


def test_margins_are_no_probabilities():
    model, y = xgb("XGBClassifier", objective="binary:logitraw"), LABELS[1]
    with pytest.raises(ValueError, match=r"logitraw.*roc_auc"):
        measure(model.fit(X, LABELS[0]), y, scoring="neg_brier_score")
    assert measure(model, y, scoring="roc_auc").importances_mean.argmax() == 0
    calibrated = CalibratedClassifierCV(model, cv=2).fit(X, LABELS[0])
    assert measure(calibrated, y, scoring="neg_brier_score").pvalues[0] < 0.01
    raw = lgbm("LGBMClassifier", objective=log_link).fit(X, LABELS[0])
    with pytest.raises(ValueError, match=r"log_link.*scoring\(model"):
        measure(raw, y)


@pytest.mark.parametrize(
    ("make", "argument"),
    [
        (lambda: lgbm(objective="poisson"), "init_score"),
        (lambda: xgb(objective="count:poisson", subsample=0.8), "base_margin"),
    ],
)
def test_an_offset_must_be_taken_out_of_y(make, argument):
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.2, 0.6, 400)
    counts, new = (rng.binomial(own, exposure) for own in COUNTS)
    model = make().fit(X, counts, **{argument: np.log(exposure)})
    with pytest.raises(ValueError, match=r"offset.*y / exposure"):
        measure(model, new)
    assert measure(model, new / exposure, sample_weight=exposure).pvalues[0] < 0.01
    # Without an offset, rows on another level have merely drifted.
    assert measure(make().fit(X, counts), new * 1.5).importances_mean[0] > 0


@pytest.mark.parametrize("kind", ["CatBoostRegressor", "CatBoostClassifier"])
def test_a_loaded_catboost_model(kind, tmp_path):
    model, loaded = cat(kind).fit(X, LABELS[0]), cat(kind)
    with pytest.raises(NotFittedError):
        measure(loaded, LABELS[1])
    model.save_model(tmp_path / "model")
    loaded.load_model(tmp_path / "model")
    assert_same_result(measure(loaded, LABELS[1]), measure(model, LABELS[1]))
    with pytest.raises(ValueError, match="expecting 3 features"):
        importance(loaded, NEW[:, :2], LABELS[1], oob=False)


def test_a_catboost_ranker_passes_for_a_regressor():
    model = cat("CatBoostRanker").fit(X, LABELS[0], group_id=np.arange(400) // 20)
    with pytest.raises(ValueError, match="YetiRank"):
        measure(model, LABELS[1])
