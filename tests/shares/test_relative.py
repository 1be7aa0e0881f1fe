"""Shares of fitted models, on designs whose exact ones are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit, logit
from shares import (
    CAUSE,
    LINEAR,
    NONLINEAR,
    UNUSED,
    added,
    all_subsets,
    exact_fractions,
    exponentiated,
    fractions,
    spvim,
)
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import LinearSVC

from sklearn_condimp import ImportanceWarning, linear, relative_importance
from sklearn_condimp._shares import relative

PROXY = LINEAR["cause and proxy"]


@pytest.fixture(autouse=True)
def fewest_trees(monkeypatch):
    monkeypatch.setattr(relative, "_FEW_SUBSETS", 0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def forest(kind=RandomForestRegressor, **options):
    return kind(**{"n_estimators": 30, "random_state": 0} | options)


def shares(model, X, y, **options):
    return relative_importance(model, X, y, **{"random_state": 0} | options)


def lmg(X, y, **options):
    return fractions(linear.relative_importance(X, y, **options))


def model_fractions(model, sample, n_rows=1000, n_draws=16):
    """By the definition. Of independent columns, E[f | X_S] is a mean over draws."""
    X, y = sample(n_rows)
    others, explained = [sample(n_rows)[0] for _ in range(n_draws)], []
    for known in all_subsets(X.shape[1]):
        draws = np.array([model.predict(np.where(known, X, Z)) for Z in others])
        errors = (draws.mean(axis=0) - y) ** 2 - draws.var(axis=0, ddof=1) / n_draws
        explained.append(-errors.mean())
    return exact_fractions(np.array(explained) - explained[0], "shapley")


@pytest.fixture(scope="module")
def fitted():
    X, y = PROXY.sample(np.random.default_rng(0), 600)
    X = pd.DataFrame(X, columns=["$a_{$", "b", "proxy"])
    return forest(oob_score=True).fit(X, y), X, y


@pytest.mark.parametrize(
    ("method", "twin"), [("shapley", "lmg"), ("proportional", "pmvd")]
)
def test_on_linear_data_the_linear_shares_divide_the_oob_score(fitted, method, twin):
    model, X, y = fitted
    result = shares(model, X, y, method=method)
    assert result.importances_mean.sum() == pytest.approx(model.oob_score_)
    assert_allclose(fractions(result), lmg(X, y, method=twin), atol=0.02)
    last = lmg(X, y, method="last")
    assert_allclose(result.unique / result.r2, last, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("oob", [True, False])
def test_nonlinear_shares(rng, oob):
    design = NONLINEAR["step and wave"]
    X, y = design.sample(rng, 3000)
    model = forest(n_estimators=24) if oob else HistGradientBoostingRegressor()
    model.fit(X, y)
    X, y = (X, y) if oob else design.sample(rng, 1500)
    result = shares(model, X, y, oob=oob)
    expected = exact_fractions(design.explained, "shapley")
    assert_allclose(fractions(result), expected, atol=0.03)
    assert oob or result.r2 == pytest.approx(model.score(X, y))


def test_intervals_are_as_wide_as_the_linear_bootstrap(fitted):
    _, X, y = fitted
    model = LinearRegression().fit(X, y)
    ours = shares(model, X, y, oob=False).confidence_interval(0.9)
    theirs = linear.relative_importance(X, y, n_bootstrap=400, random_state=0)
    widths = np.ptp(theirs.confidence_interval(0.9), axis=0)
    assert_allclose(np.ptp(ours, axis=0), widths, rtol=0.25)


@pytest.mark.parametrize("oob", [True, False])
def test_copies_of_a_column_share_equally_and_noise_gets_nothing(rng, oob):
    X, y = added(CAUSE, UNUSED).sample(rng, 1000)
    X = np.column_stack([X, X[:, 0], np.ones(1000)])
    # A booster splits on the first copy alone.
    model = forest() if oob else HistGradientBoostingRegressor(max_iter=30)
    rows = slice(500) if oob else slice(500, None)
    found = fractions(shares(model.fit(X[:500], y[:500]), X[rows], y[rows], oob=oob))
    assert_allclose(found, [0.5, 0, 0.5, 0], atol=0.01)


@pytest.mark.parametrize("oob", [True, False])
def test_the_shares_are_of_what_the_model_has_learned(rng, oob):
    X = rng.normal(size=(1000, 2))
    y = 2 * np.sign(X[:, 0]) + X[:, 1]
    stumps = forest(max_depth=1).fit(X[:500], y[:500])
    rows = slice(500) if oob else slice(500, None)
    found = fractions(shares(stumps, X[rows], y[rows], oob=oob))
    assert_allclose(found, [1, 0], atol=0.02)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_divides_its_brier_skill(rng, n_classes):
    X, y = added(CAUSE, UNUSED).sample(rng, 500)
    y = np.array(list("abc"))[np.digitize(y, [-0.3, 0.6][: n_classes - 1])]
    model = forest(RandomForestClassifier, oob_score=True).fit(X, y)
    result = shares(model, X, y)
    truth = y[:, None] == model.classes_
    brier = np.sum((model.oob_decision_function_ - truth) ** 2)
    skill = 1 - brier / np.sum((truth.mean(axis=0) - truth) ** 2)
    assert result.importances_mean.sum() == pytest.approx(skill)
    assert_allclose(fractions(result), [1, 0], atol=0.03)
    assert "Brier skill" in result.label


@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
def test_several_targets_count_equally(rng, kind):
    X = rng.normal(size=(500, 2))
    y = X * [1, 3] if kind is RandomForestRegressor else X > [0, 0.8]
    model = forest(kind, oob_score=True).fit(X, y)
    result = shares(model, X, y)
    assert_allclose(fractions(result), 0.5, atol=0.03)
    if kind is RandomForestRegressor:
        assert result.r2 == pytest.approx(model.oob_score_)


@pytest.mark.parametrize("oob", [True, False])
def test_a_raw_table_with_levels_gaps_and_a_dropped_column(rng, oob):
    level, amount = rng.integers(6, size=1200), rng.normal(size=1200)
    is_gap = rng.random(1200) < 0.3
    parts = np.column_stack([level % 2, np.where(is_gap, 1, amount / 2)])
    y = parts.sum(axis=1) + 0.2 * rng.normal(size=1200)
    X = pd.DataFrame({"leak": y, "level": np.array(list("abcdef"))[level]})
    X["amount"] = np.where(is_gap, np.nan, amount)
    encode = make_column_transformer(
        ("passthrough", ["amount"]),
        (OneHotEncoder(sparse_output=False), ["level"]),
    )
    model = make_pipeline(encode, forest()).fit(X[:600], y[:600])
    rows = slice(600) if oob else slice(600, None)
    result = shares(model, X[rows], y[rows], oob=oob)
    assert result.importances_mean[0] == result.unique[0] == 0
    assert_allclose(fractions(result)[1:], lmg(parts[rows], y[rows]), atol=0.02)


def test_codes_of_levels_need_no_order(rng):
    X = np.column_stack([rng.integers(12, size=600), rng.normal(size=(600, 2))])
    parts = np.column_stack([2 * (X[:, 0] % 2), X[:, 1:]])
    y = parts @ [1, 1, 0] + 0.5 * rng.normal(size=600)
    model = forest(oob_score=True).fit(X, y)
    # The forest learns only a part of the codes' effect, and so explains less with it.
    learned = LinearRegression().fit(parts, model.oob_prediction_).coef_
    true = LinearRegression().fit(parts, y).coef_
    explained = lmg(parts, y) * (1 - (1 - learned / true) ** 2) * [1, 1, 0]
    expected = explained / explained.sum()
    assert_allclose(fractions(shares(model, X, y)), expected, atol=0.02)


def test_a_pipeline_that_mixes_columns_is_judged_by_the_raw_ones(fitted):
    _, X, y = fitted
    model = make_pipeline(PCA(), forest(oob_score=True)).fit(X, y)
    result = shares(model, X, y)
    assert result.r2 == pytest.approx(model[-1].oob_score_)
    assert_allclose(fractions(result), lmg(X, y), atol=0.02)


def test_a_transformed_target_is_judged_on_the_scale_of_y(fitted):
    _, X, y = fitted
    inner = forest(oob_score=True)
    model = TransformedTargetRegressor(inner, func=np.exp, inverse_func=np.log)
    result = shares(model.fit(X, y / 9), X, y / 9)
    predictions = np.log(model.regressor_.oob_prediction_)
    assert result.r2 == pytest.approx(r2_score(y / 9, predictions))
    assert_allclose(fractions(result), lmg(X, y), atol=0.02)


def test_a_group_is_one_feature(fitted):
    model, X, y = fitted
    groups = {"pair": [0, 2]}
    result = shares(model, X, y, feature_groups=groups)
    assert list(result.feature_names) == ["pair", "b"]
    assert_allclose(fractions(result), lmg(X, y, feature_groups=groups), atol=0.02)


@pytest.mark.parametrize("oob", [True, False])
def test_a_matrix_that_stays_sparse(rng, monkeypatch, oob):
    monkeypatch.setattr("sklearn_condimp._data.table.MAX_DENSIFIED_CELLS", 0)
    X = rng.normal(size=(1000, 3)) * (rng.random((1000, 3)) < 0.5)
    y = X @ [2, 1, 0] + 0.3 * rng.normal(size=1000)
    model = (forest() if oob else LinearRegression()).fit(X[:500], y[:500])
    X, y = (X[:500], y[:500]) if oob else (X[500:], y[500:])
    found = fractions(shares(model, sparse.csr_array(X), y, oob=oob))
    assert_allclose(found, lmg(X, y), atol=0.02)


@pytest.mark.parametrize("oob", [True, False])
def test_weights_choose_the_population(rng, oob):
    X, y = added(CAUSE, CAUSE).sample(rng, 800)
    weights = np.where(abs(X[:, 0]) > 1, 5.0, 1.0) * (rng.random(800) < 0.9)
    model = (forest(oob_score=True) if oob else LinearRegression()).fit(X, y)
    result = shares(model, X, y, oob=oob, sample_weight=1e6 * weights)
    predictions = model.oob_prediction_ if oob else model.predict(X)
    assert result.r2 == pytest.approx(r2_score(y, predictions, sample_weight=weights))
    assert_allclose(fractions(result), lmg(X, y, sample_weight=weights), atol=0.02)


@pytest.mark.parametrize("oob", [True, False])
def test_repeated_rows_neither_credit_noise_nor_narrow_the_intervals(rng, oob):
    X, y = added(CAUSE, CAUSE, UNUSED).sample(rng, 300)
    model = forest(n_estimators=60) if oob else LinearRegression()
    once = shares(model.fit(X, y), X, y, oob=oob)
    X, y, groups = np.tile(X, (2, 1)), np.tile(y, 2), None
    if not oob:  # near enough to leak, but no copies
        X, groups = X + 1e-4 * rng.normal(size=X.shape), np.arange(600) % 300
    twice = shares(model.fit(X, y), X, y, oob=oob, groups=groups)
    assert abs(twice.importances_mean[2]) < 0.015
    widths = [np.ptp(one.confidence_interval(), axis=0)[:2] for one in (once, twice)]
    assert_allclose(*widths, rtol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["shapley", "proportional"])
def test_threads_change_nothing_where_subsets_are_sampled(rng, method, monkeypatch):
    monkeypatch.setattr(relative, "_MAX_MEMBERS", 24)
    X, y = added(*[CAUSE] * 11).sample(rng, 300)
    model = LinearRegression().fit(X, y)
    one, two = (shares(model, X, y, oob=False, method=method, n_jobs=n) for n in (1, 2))
    assert one.n_subsets < 2**11
    assert one.importances_mean.sum() == pytest.approx(model.score(X, y))
    assert_array_equal(one.bootstrap_importances, two.bootstrap_importances)


def test_one_feature_takes_all_and_the_input_stays_as_it_was(rng):
    X, y = CAUSE.sample(rng, 100)
    model = make_pipeline(StandardScaler(copy=False), LogisticRegression())
    model.fit(X.copy(), y > 0)
    before = pickle.dumps((model, X))
    for method in ("shapley", "proportional"):
        assert_allclose(fractions(shares(model, X, y > 0, oob=False, method=method)), 1)
    assert pickle.dumps((model, X)) == before


def test_the_table_and_the_plot(fitted, capsys):
    result = shares(*fitted, verbose=1)
    assert "100% done" in capsys.readouterr().err
    assert "R^2" in repr(result)
    table = result.to_frame()
    assert list(table) == ["importance", "ci_low", "ci_high", "unique"]
    ax = result.plot(ax=Figure().subplots(), top_k=2).ax_
    ax.figure.draw_without_rendering()  # a name would fail as mathtext
    expected = table.nlargest(2, "importance")["unique"]
    assert_allclose(ax.lines[-1].get_xdata(), expected)
    assert "(bars: 95% interval)" in ax.get_xlabel()
    assert ax.get_legend().get_window_extent().y0 > ax.transData.transform((0, 0))[1]
    assert [text.get_text() for text in ax.get_legend().texts] == [
        "share",
        "unique part",
    ]
    with pytest.raises(ValueError, match="level"):
        result.confidence_interval(95)


def test_text_counts_by_its_words(rng):
    X = pd.DataFrame({"amount": rng.normal(size=600)})
    is_good = rng.random(600) < 0.5
    X["text"] = [f"no{k} {'good' if good else 'bad'}" for k, good in enumerate(is_good)]
    y = X["amount"] + 2 * is_good
    words = make_column_transformer(
        (CountVectorizer(vocabulary=["good"]), "text"), remainder="passthrough"
    )
    model = make_pipeline(words, LinearRegression()).fit(X, y)
    expected = lmg(np.column_stack([X["amount"], is_good]), y)
    assert_allclose(fractions(shares(model, X, y, oob=False)), expected, atol=0.02)
    mixing = make_pipeline(words, PCA(), LinearRegression()).fit(X, y)
    assert_allclose(fractions(shares(mixing, X, y, oob=False)), expected, atol=0.02)


def test_levels_that_the_held_out_rows_barely_show(rng):
    level, amount = rng.integers(150, size=3000), rng.normal(size=3000)
    parts = np.column_stack([rng.normal(size=150)[level], amount])
    y = parts.sum(axis=1) + 0.5 * rng.normal(size=3000)
    X = pd.DataFrame({"level": level.astype(str), "amount": amount})
    encode = make_column_transformer(
        (OneHotEncoder(), ["level"]), remainder="passthrough"
    )
    model = make_pipeline(encode, LinearRegression()).fit(X[500:], y[500:])
    result = shares(model, X[:500], y[:500], oob=False)
    assert_allclose(fractions(result), lmg(parts[:500], y[:500]), atol=0.03)


class Formula(RegressorMixin, BaseEstimator):
    def __init__(self, function):
        self.function = function

    def fit(self, X, y):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return self.function(*X.T)


def test_a_slope_for_each_of_many_codes(rng):
    slopes = rng.choice([-1, 1], 150)
    X = np.column_stack([rng.integers(150, size=500), rng.normal(size=(500, 2))])
    model = Formula(lambda code, x, z: slopes[code.astype(int)] * x + z)
    y = model.predict(X)
    # Only the two together tell of the product, so they halve its share.
    product, z = lmg(
        np.column_stack([y - X[:, 2], X[:, 2]]), y + rng.normal(0, 0.01, 500)
    )
    found = fractions(shares(model.fit(X, y), X, y, oob=False))
    assert_allclose(found, [product / 2, product / 2, z], atol=0.03)


def test_it_warns_of_predictions_that_the_rows_cannot_reproduce(rng):
    # A seventh of the variance is in a table of pairs of codes, each seen about once.
    cells = rng.normal(0, 0.4, (40, 40))
    X = np.column_stack([rng.integers(40, size=(500, 2)), rng.normal(size=500)])
    model = Formula(lambda a, b, x: cells[a.astype(int), b.astype(int)] + x)
    y = model.predict(X) + 0.5 * rng.normal(size=500)
    with pytest.warns(ImportanceWarning, match="could be reproduced"):
        shares(model.fit(X, y), X, y, oob=False)
    # Where the table is noise that the model has learned, nothing is missed.
    shares(model, X, X[:, 2], oob=False)


@pytest.mark.parametrize("raises", [True, False])
def test_a_model_that_cannot_predict_mixed_rows(rng, raises):
    def root_of_gap(start, end):
        if raises and (end < start).any():
            raise ValueError("It ends before it starts.")
        return np.sqrt(end - start)

    X = rng.random((300, 2)).cumsum(axis=1)
    model = Formula(root_of_gap)
    y = model.predict(X)
    assert shares(model.fit(X, y), X, y, oob=False).r2 == pytest.approx(1)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_copies_in_any_units_halve_a_proportional_share(rng, jitter, seed):
    X, y = added(CAUSE, CAUSE).sample(rng, 300)
    first, second = lmg(X, y, method="pmvd")
    X = np.column_stack([X, 32 - 1.8 * rng.normal(X[:, 0], jitter)])
    result = shares(forest().fit(X, y), X, y, method="proportional", random_state=seed)
    assert_allclose(fractions(result), [first / 2, second, first / 2], atol=0.02)
    assert_allclose(result.unique[[0, 2]], 0, atol=10 * jitter)


def test_a_wave_is_followed_though_the_rows_are_few_for_the_columns(rng):
    X = rng.normal(size=(400, 6))
    parts = np.column_stack([np.sin(2 * X[:, 0]), 0.7 * X[:, 1]])
    y = parts.sum(axis=1) + 0.5 * rng.normal(size=400)
    found = fractions(shares(forest().fit(X, y), X, y))
    assert_allclose(found[:2], lmg(parts, y), atol=0.03)


def test_it_warns_of_training_rows(fitted):
    with pytest.warns(ImportanceWarning, match="fitted on"):
        shares(*fitted, oob=False)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((99, 2), {"method": "lmg"}, "must be one of"),
        ((9, 2), {}, "at least 10"),
        ((99, 2), {"groups": np.arange(99) % 4}, "at least 10"),
        ((99, 2), {"y": np.ones(99)}, "constant on the judged"),
        ((99, 2), {"y": np.arange(99)}, "no better than a constant"),
        ((99, 2), {"n_jobs": 0}, "n_jobs"),
    ],
)
def test_data_without_shares_is_refused(rng, shape, options, message):
    X = rng.normal(size=shape)
    model = LinearRegression().fit(X, X[:, 0])
    with pytest.raises(ValueError, match=message):
        shares(model, X, **{"y": X[:, 0], "oob": False} | options)


def test_models_without_shares_are_refused(fitted):
    _, X, y = fitted
    with pytest.raises(TypeError, match=r"no out-of-bag rows.*with oob=False\.$"):
        shares(LinearRegression().fit(X, y), X, y)
    with pytest.raises(TypeError, match="CalibratedClassifierCV"):
        shares(LinearSVC().fit(X, y > 0), X, y > 0, oob=False)


def test_a_survival_model_is_refused(fitted):
    ensemble = pytest.importorskip("sksurv.ensemble")
    _, X, y = fitted
    times = np.rec.fromarrays([y > -9, np.exp(y)], names="event,time")
    model = ensemble.RandomSurvivalForest(2, max_depth=2).fit(X, times)
    with pytest.raises(TypeError, match="no R²"):
        shares(model, X, times)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "encoder"),
    [
        (0, "passthrough"),
        (1, OrdinalEncoder()),
        (2, OneHotEncoder(sparse_output=False)),
    ],
)
def test_a_number_keeps_its_share_beside_levels_that_the_forest_half_learns(
    seed, encoder
):
    rng = np.random.default_rng([1, seed])
    effects = rng.normal(size=120)

    def sample(n_rows):
        X = np.column_stack(
            [rng.integers(120, size=n_rows), rng.normal(size=(n_rows, 2))]
        )
        return X, effects[X[:, 0].astype(int)] + X[:, 1] + rng.normal(0, 0.5, n_rows)

    X, y = sample(1200)
    encode = make_column_transformer((encoder, [0]), remainder="passthrough")
    model = make_pipeline(encode, forest(n_estimators=60)).fit(X, y)
    expected = model_fractions(model, sample)
    # Both sides rest on about 1,000 rows, which give each an error of 0.03.
    assert_allclose(fractions(shares(model, X, y)), expected, atol=0.1)


@pytest.mark.slow
def test_a_fine_shape_is_not_charged_for_its_terms():
    """Where the strong cause is unknown, each fitted term costs 2% of the wave."""
    errors = []
    for seed in range(12):
        rng = np.random.default_rng([2, seed])
        X = rng.normal(size=(400, 3))
        parts = X * [1, 1, 0]
        parts[:, 1] = 0.5 * np.sin(3 * X[:, 1])
        y = parts.sum(axis=1) + 0.2 * rng.normal(size=400)
        found = fractions(shares(forest().fit(X, y), X, y, random_state=seed))
        errors.append(found[1] / lmg(parts[:, :2], y)[1] - 1)
    assert abs(np.mean(errors)) < 0.1


@pytest.mark.slow
def test_intervals_cover_with_skewed_features():
    design, hits = exponentiated(added(NONLINEAR["product"], CAUSE)), []
    exact = exact_fractions(design.explained, "shapley")
    for seed in range(20):
        rng = np.random.default_rng([3, seed])
        X, y = design.sample(rng, 400)
        model = forest(n_estimators=60).fit(X, y)
        truth = exact * model.score(*design.sample(rng, 5000))
        low, high = shares(model, X, y, random_state=seed).confidence_interval()
        hits.append((low <= truth) & (truth <= high))
    assert np.mean(hits) >= 0.85  # two standard errors below 90%, of 100 intervals


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_change_no_share_of_a_logistic_model(n_classes):
    """In a logistic model, they move the intercepts alone (Prentice and Pyke 1979)."""
    rng = np.random.default_rng([4, n_classes])
    X = rng.normal(size=(9000, 3))
    logits = np.column_stack([0 * X[:, 0], X @ [1.5, 1, 0] - 3.5, X[:, 1] - 2])
    y = (logits + rng.gumbel(size=logits.shape))[:, :n_classes].argmax(axis=1)
    plain, balanced = (
        shares(
            LogisticRegression(class_weight=weights).fit(X[2000:], y[2000:]),
            X[:2000],
            y[:2000],
            oob=False,
        )
        for weights in (None, "balanced")
    )
    assert plain.score_name == "Brier skill"
    assert balanced.score_name == "calibrated Brier skill"
    assert_allclose(balanced.importances_mean, plain.importances_mean, atol=0.01)


def test_a_balanced_forest_is_calibrated_out_of_bag():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(3000, 3))
    y = rng.random(3000) < expit(2 * X[:, 0] - 3.5)
    model = forest(
        RandomForestClassifier, class_weight="balanced_subsample", min_samples_leaf=50
    )
    result = shares(model.set_params(oob_score=True).fit(X, y), X, y)
    logits = logit(model.oob_decision_function_[:, 1])
    shift = brentq(lambda shift: np.mean(expit(logits + shift) - y), -9, 9)
    assert r2_score(y, expit(logits)) < 0
    assert result.r2 == pytest.approx(r2_score(y, expit(logits + shift)))
    assert_allclose(fractions(result), [1, 0, 0], atol=0.05)


def test_it_warns_of_a_column_too_small_to_split_on():
    X, y = added(CAUSE, UNUSED).sample(np.random.default_rng(6), 200)
    X[:, 1] *= 1e-9
    with pytest.warns(ImportanceWarning, match="x1.* vary too little"):
        shares(forest().fit(X, y), X, y)


@pytest.mark.slow
def test_a_few_causes_and_their_proxies_are_found_among_200_columns():
    X, y, exact = spvim(np.random.default_rng(7), 1500)
    result = shares(forest(n_estimators=24, max_features=1 / 3).fit(X, y), X, y)
    assert_allclose(fractions(result), exact, atol=0.04)
    assert fractions(result)[exact == 0].sum() < 0.02
    assert result.importances_mean.sum() == pytest.approx(result.r2)


def test_a_cause_that_shows_only_in_company_leaves_the_pool():
    rng = np.random.default_rng(8)
    X = rng.normal(size=(600, 40))
    X[:, 0] += X[:, 39]
    y = X[:, 0] - X[:, 39] + 0.5 * rng.normal(size=600)
    model = LinearRegression().fit(X[:300], y[:300])
    result = shares(model, X[300:], y[300:], oob=False, method="proportional")
    expected = lmg(X[300:, [0, 39]], y[300:], method="pmvd")
    assert_allclose(fractions(result)[[0, 39]], expected, atol=0.03)


def test_it_warns_where_the_pooled_features_matter(monkeypatch):
    monkeypatch.setitem(relative._MAX_PLAYERS, "shapley", 3)
    X = np.random.default_rng(9).normal(size=(500, 6))
    y = X @ [3, 3, 1, 1, 1, 1]
    with pytest.warns(ImportanceWarning, match="the 4 weakest"):
        result = shares(LinearRegression().fit(X, y), X, y, oob=False)
    assert_allclose(fractions(result), lmg(X, y), atol=0.02)


def test_infinite_values_that_the_model_takes():
    X, y = added(CAUSE, CAUSE).sample(np.random.default_rng(10), 800)
    parts = np.column_stack([X[:, 0].clip(-1.5, 1.5), X[:, 1]])
    y += parts[:, 0] - X[:, 0]
    X[:, 0] = np.where(abs(X[:, 0]) > 1.5, np.inf * X[:, 0], X[:, 0])
    model = Formula(lambda x, z: x.clip(-1.5, 1.5) + z).fit(X, y)
    assert_allclose(fractions(shares(model, X, y, oob=False)), lmg(parts, y), atol=0.02)
