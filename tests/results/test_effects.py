"""Effects against least squares, known curves and their definitions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sklearn_condimp import ConditionalPermutationImportance, ImportanceWarning
from sklearn_condimp._data.target import restricted_times

from ..cases import importance, load, make_data

lenient = pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")


def forest(kind=RandomForestRegressor):
    return kind(15, min_samples_leaf=3, random_state=0)


def effects(X, y, model=None, **options):
    model = forest() if model is None else model
    return importance(model.fit(X, y), X, y, **options).effects


def least_squares(X, y):
    """The slopes, and their standard errors."""
    design = np.column_stack([X, np.ones(len(y))]).astype(float)
    slopes, (squares,), *_ = np.linalg.lstsq(design, y, rcond=None)
    variances = np.linalg.inv(design.T @ design).diagonal() * squares
    return slopes[:-1], np.sqrt(variances / (len(y) - len(slopes)))[:-1]


def assert_within(found, expected, n_errors=3):
    gaps = np.abs(found.estimates - np.reshape(expected, found.estimates.shape))
    assert (gaps <= n_errors * found.standard_errors).all()


def mixed(n_rows=400):
    rng = np.random.default_rng(0)
    colour = rng.choice(["blue", "red", "$a$"], n_rows, p=[0.3, 0.5, 0.2])
    X = pd.DataFrame(
        {"colour": colour, "size": rng.normal(size=n_rows) + (colour == "blue")}
    )
    y = 2 * (colour == "blue") + 3 * X["size"] + rng.normal(size=n_rows)
    encode = make_column_transformer((OneHotEncoder(), [0]), (StandardScaler(), [1]))
    return X, y.rename("price"), make_pipeline(encode, forest())


def test_on_linear_data_they_are_nearly_least_squares():
    X, y = make_data(1000)
    found, (slopes, errors) = effects(X, y), least_squares(X, y)
    assert_within(found, slopes, 1)
    assert_allclose(found.standard_errors[:, 0], errors, rtol=0.3)
    assert found.outputs == [None]
    assert found.to_frame()["level"].tolist() == [None] * 4


def test_a_proxy_is_flat_beside_its_cause():
    slopes = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 1000)
        found = effects(X, X[:, 0] + 0.5 * rng.normal(size=1000))
        slopes.append(found.estimates[:, 0])
        assert np.abs(found.curve("x1").estimate).max() < 0.4  # the cause's reaches 2.3
    assert_allclose(np.mean(slopes, axis=0), [1, 0], atol=0.05)


def test_birth_weight():
    X, y = load("MASS", "birthwt", "bwt")
    X = X.drop(columns="low")
    at = X.columns.get_indexer(["smoke", "ht", "ui"])
    found, (slopes, errors) = effects(X, y), least_squares(X, y)
    assert (np.abs(found.estimates[at, 0] - slopes[at]) < errors[at]).all()
    assert [found.directions()[name] for name in X.columns[at]] == ["-"] * 3


@pytest.mark.parametrize(
    "shape", [lambda x: x, np.square, lambda x: 1.0 * (x > 0), np.tanh]
)
def test_bands_cover_a_known_curve_and_are_narrow(shape):
    covered = []
    for seed in range(5):
        (X, _), rng = make_data(600, seed=seed), np.random.default_rng([seed, 1])
        y = shape(X[:, 0]) + np.sin(2 * X[:, 1]) + 0.5 * rng.normal(size=600)
        curve = effects(X, y, features=[0]).curve("x0")
        truth = shape(curve["values"]) - shape(X[:, 0]).mean()
        covered.append(np.mean((curve.ci_low <= truth) & (truth <= curve.ci_high)))
        assert np.median(curve.ci_high - curve.ci_low) < 0.6
    assert np.mean(covered) >= 0.88


@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (-1e6, 3e6)])
def test_they_are_in_the_users_units(scale, shift):
    X, y = make_data(400)
    X[:, 0] = scale * X[:, 0] + shift
    found = effects(X, 50 * y)
    assert_within(found, [100 / scale, 0, 50, 0])
    assert np.isin(found.curve("x0")["values"], X[:, 0]).all()


def test_integers_beyond_float32_and_dates_behind_a_step():
    X, y = make_data(400)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta((100 * X[:, 2]).round(), "D")
    table = pd.DataFrame({"id": (1000 * X[:, 0]).astype(int) + 10**12, "day": days})
    step = FunctionTransformer(
        lambda X: X.assign(id=X["id"] - 10**12, day=(X["day"] - days[0]).dt.days)
    )
    found = effects(table, y, make_pipeline(step, forest()))
    assert_within(found, [2 / 1000, 1 / 100])
    assert (
        found.plot("day").ax_.get_xlabel() == f"day (days after {days.min():%Y-%m-%d})"
    )


@pytest.mark.slow
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_levels_are_named_and_compared_with_the_commonest(convert):
    X, y, model = mixed()
    found = importance(model.fit(X, y), X, y).effects
    assert found.levels.tolist() == ["$a$", "blue", "red", None]
    assert_within(found, [0, 2, 0, 3])
    assert repr(found).splitlines()[4].split() == [
        "colour,",
        "red",
        "0.00",
        "reference",
    ]
    assert found.directions() == {"colour": "blue +", "size": "+"}
    steps = make_pipeline(FunctionTransformer(lambda X: pa.table(X).to_pandas()), model)
    other = effects(convert(X), y, steps)
    assert_array_equal(other.levels, found.levels)
    assert_within(other, found.estimates, 0.5)


def test_a_sparse_table():
    X, y = make_data(400)
    X[np.abs(X) < 0.5] = 0
    assert_allclose(
        effects(sparse.csr_array(X), y).estimates, effects(X, y).estimates, atol=0.02
    )


def test_missing_values_do_not_dilute_a_slope():
    X, y = make_data(1000)
    X[::3, 0] = np.nan  # of the column that has a proxy
    y[::3] += 5
    found = effects(X, y, features=[0])
    assert found.levels.tolist() == [None, "missing"]
    assert_within(found, [2, 5])
    curve = found.curve("x0")
    assert_allclose(
        curve.estimate, 2 * (curve["values"] - np.nanmean(X[:, 0])), atol=0.25
    )


@pytest.mark.parametrize("keys", [["y", "a"], ["site", "y", "a"], ["a", "y"]])
def test_sorting_the_table_is_not_taken_for_time(keys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=600), "site": rng.integers(3, size=600)})
    table["a"] = table["a"].round() if keys[0] == "a" else table["a"]
    table["y"] = table["a"] + rng.normal(size=600)
    table["y"] = table["y"] if keys[0] == "a" else table["y"].round()
    table = table.sort_values(keys)
    assert_within(effects(table[["a", "site"]], table["y"], features=["a"]), [1])


@lenient
def test_a_close_proxy_of_a_curve_has_no_unmarked_effect():
    for seed in range(6):
        X, error = np.split(np.random.default_rng(seed).normal(size=(400, 3)), [2], 1)
        X[:, 1] = X[:, 0] ** 2 + 0.1 * X[:, 1]
        y = X[:, 0] ** 2 + error[:, 0]
        result = importance(forest().fit(X, y), X, y, features=[1])
        assert not (result.effects.is_reliable[0] and result.effects.directions())
        assert result.pvalues[0] > 0.01


def test_a_constant_and_targets_with_different_classes():
    X, y = make_data()
    X[:, 3] = 7
    labels = pd.DataFrame({"u": 1 * (y > 0), "v": np.digitize(y, [-1, 1])})
    found = effects(X, labels, forest(RandomForestClassifier))
    assert found.outputs == ["u=1", "v=0", "v=1", "v=2"]
    assert found.reasons[3] == "it is constant"
    assert "x3" not in found.plot().features_


@pytest.mark.parametrize("code", [-999, 3e38])
def test_a_wild_value_does_not_flatten_a_slope(code):
    X, y = make_data(500)
    X[:2, 2] = code
    assert_within(effects(X, y, features=[2]), [1])


def test_classes_are_in_probability():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 2))
    edges = np.column_stack([0.1 + 0.5 * X[:, 0], np.full(2000, 0.8)])
    y = np.array(["a", "b", "c"])[(rng.random((2000, 1)) > edges).sum(axis=1)]
    found = effects(X, y, forest(RandomForestClassifier))
    assert found.outputs == ["a", "b", "c"]
    assert_within(found, [[0.5, -0.5, 0], [0, 0, 0]])
    assert_array_equal(found.curve("x0", "b").estimate, found.curve("x0").estimate[1])
    binary = effects(X, y == "a", forest(RandomForestClassifier))
    assert (binary.outputs, binary.scale) == ([True], "probability of True")
    assert_within(binary, [0.5, 0])


def test_several_targets():
    X, y = make_data(500)
    noise = np.random.default_rng(1).normal(size=500)
    found = effects(X, pd.DataFrame({"u": y, "v": 100 * (noise - X[:, 3])}))
    assert found.to_frame()["output"].tolist() == ["u", "v"] * 4
    assert_within(found, [[2, 0], [0, 0], [1, 0], [0, -100]])


def records(event, time):
    return np.array(list(zip(event, time, strict=True)), [("e", bool), ("t", float)])


def test_without_censoring_a_pseudo_observation_is_the_restricted_time():
    time = np.random.default_rng(0).integers(1, 20, 100)
    y, strata = records([True] * 100, time), np.arange(100) % 2
    found, horizon = restricted_times(y, np.arange(1.0, 101), strata)
    assert horizon == np.sort(time)[89]
    assert_allclose(found, np.minimum(time, horizon))


def test_survival_is_in_restricted_mean_time():
    survival = pytest.importorskip("sksurv.ensemble")
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=800), rng.normal(size=800)])
    time, censored = rng.exponential(1 + 2 * X[:, 0]), rng.exponential(4, 800)
    y = records(time < censored, np.minimum(time, censored))
    model = survival.RandomSurvivalForest(15, min_samples_leaf=40, random_state=0)
    found = effects(X, y, model)
    horizon, means = found.horizon, np.array([1, 3])
    assert_within(found, [np.diff(means * -np.expm1(-horizon / means))[0], 0])
    assert found.ci_low[0, 0] > 0


def test_survival_where_follow_up_depends_on_the_treatment():
    survival = pytest.importorskip("sksurv.ensemble")
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=3000), rng.normal(size=3000)])
    means = np.array([2, 5])
    time = rng.exponential(means[X[:, 0].astype(int)])
    censored = rng.exponential(np.where(X[:, 0], 2, 20))
    y = records(time < censored, np.minimum(time, censored))
    model = survival.RandomSurvivalForest(5, min_samples_leaf=200, random_state=0)
    found = effects(X, y, model, features=[0])
    assert_within(found, np.diff(means * -np.expm1(-found.horizon / means)))
    assert found.standard_errors[0, 0] < 0.15


@pytest.mark.parametrize("codes", [[-999], [999], [-99, 99], [97, 98, 99]], ids=str)
def test_a_lump_of_codes_is_a_contrast_and_bends_no_slope(codes):
    X, y = make_data(1500)
    is_coded = np.arange(1500) < 90
    X[is_coded, 2], y = np.resize(codes, 90), y + 3 * is_coded
    found = effects(X, y, features=[0, 2])
    assert found.levels.tolist() == [None, None, *codes]
    assert_within(found, [2, 1] + [3] * len(codes))
    assert np.abs(found.curve("x2")["values"]).max() < 4


@pytest.mark.parametrize("doses", [[0, 1, 10, 100, 1000], [1, 3, 10, 30, 100]], ids=str)
def test_doses_that_grow_steadily_are_no_codes(doses):
    X, y = make_data(1500)
    y, X[:, 2] = y - X[:, 2], np.resize(doses, 1500)
    found = effects(X, y + 0.01 * X[:, 2], features=[2])
    assert found.levels.tolist() == [None]
    assert_within(found, [0.01])


def test_integers_that_are_one_hot_encoded_are_levels_but_binned_ones_are_not():
    rng = np.random.default_rng(0)
    X = np.c_[rng.choice([3, 5, 8], 600, p=[0.5, 0.3, 0.2]), rng.integers(40, size=600)]
    y = 2 * (X[:, 0] == 5) + 0.1 * X[:, 1] + 0.3 * rng.normal(size=600)
    by_tens = make_pipeline(FunctionTransformer(lambda x: x // 10), OneHotEncoder())
    encode = make_column_transformer((OneHotEncoder(), [0]), (by_tens, [1]))
    found = effects(X, y, make_pipeline(encode, forest()))
    assert found.levels.tolist() == [3, 5, 8, None]
    assert_within(found, [0, 2, 0, 0.1])


def test_a_full_set_of_dummies_is_compared_with_the_commonest():
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(3)[rng.choice(3, 600, p=[0.2, 0.5, 0.3])], rng.normal(size=600)]
    y = X @ [1, 4, 6, 1] + rng.normal(size=600)
    found = effects(X, y, feature_groups={"kind": [0, 1, 2]})
    assert_within(found, [-3, 0, 2, 1])
    assert repr(found).splitlines()[3].endswith("reference")


def test_periods_are_dates():
    rng = np.random.default_rng(0)
    months = pd.period_range("2020-01", periods=60, freq="M")[
        rng.integers(60, size=300)
    ]
    y = 0.01 * (months.start_time - months.start_time.min()).days + rng.normal(size=300)
    step = FunctionTransformer(lambda X: X["month"].array.asi8[:, None])
    found = effects(pd.DataFrame({"month": months}), y, make_pipeline(step, forest()))
    assert_within(found, [0.01])


@lenient
@pytest.mark.parametrize("seed", range(3))
def test_a_curve_stays_within_what_y_can_change_by(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 1)) + 0.02 * rng.normal(size=(150, 2))
    y = X[:, 0] + rng.logistic(size=150) > 0
    curve = effects(X, y, forest(RandomForestClassifier)).curve("x0")
    assert np.abs([curve.ci_low, curve.ci_high]).max(initial=0) <= 1


def test_weights_that_follow_y_restore_the_population():
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 2))
    y = rng.random(20_000) < 0.05 + 0.1 * X[:, 0]
    kept = y | (rng.random(20_000) < 0.1)  # a case-control study
    X, y, weights = X[kept], 1.0 * y[kept], np.where(y[kept], 1, 10)
    model = forest().set_params(min_samples_leaf=200).fit(X[::2], y[::2], weights[::2])
    X, y, weights = X[1::2], y[1::2], weights[1::2]
    found = importance(model, X, y, oob=False, sample_weight=weights).effects
    assert_within(found, [0.1, 0])
    assert found.ci_high[0, 0] < least_squares(X, y)[0][0]  # which ignores the weights


@lenient
def test_grouped_rows_widen_the_errors():
    rng, groups = np.random.default_rng(0), np.arange(600) % 60
    x, error = rng.normal(size=(2, 60))[:, groups] + 0.3 * rng.normal(size=(2, 600))
    X, y = np.column_stack([x, rng.normal(size=600)]), x + error
    model = ConditionalPermutationImportance(forest(), cv=GroupKFold(3), random_state=0)
    found = model.fit(X, y, groups=groups).result_.effects
    assert_within(found, [1, 0])
    assert_allclose(found.standard_errors[0], 60**-0.5, rtol=0.4)


@lenient
def test_a_determined_feature_has_none():
    X, y = make_data(400)
    X[:, 3] = X[:, 0] + X[:, 1]
    for groups in None, {"all": [0, 1, 3]}:
        found = effects(X, y, feature_groups=groups)
        assert np.isnan(found.estimates[:, 0]).tolist() == [True, True, False, True]
        assert ["determine" in text for text in found.reasons] == [
            True,
            True,
            False,
            True,
        ]
        assert not len(found.curve("x3")["values"])
    assert "determine" in found.plot("x3").ax_.get_title()


def test_a_groups_columns_each_have_their_own():
    X, y = make_data(500)
    found = effects(X, y, feature_groups={"pair": [0, 1]})
    assert found.features.tolist() == ["x0", "x1", "x2", "x3"]
    assert_within(found, [2, 0, 1, 0])


@lenient
def test_a_curve_leaves_out_values_that_others_dictate():
    rng = np.random.default_rng(0)
    smokes = rng.integers(2, size=600)
    X = np.column_stack([smokes, smokes * rng.uniform(10, 20, 600)])
    curve = effects(X, X @ [5, 1] + rng.normal(size=600)).curve("x1")
    assert 10 < curve["values"].min() < 11
    assert_allclose(curve.estimate, curve["values"] - 15, atol=0.5)


def test_a_marked_features_effect_is_marked():
    X, y = make_data()
    with pytest.warns(ImportanceWarning, match="learned from y"):
        result = importance(
            make_pipeline(SelectKBest(f_regression, k=3), forest()).fit(X, y), X, y
        )
    assert result.reasons.tolist() == ["a step learned from y"] * 4
    assert not result.effects.is_reliable.any()
    assert result.effects.reasons[0] == "a step learned from y"
    assert result.effects.reasons[3] == "the model does not use it"


@pytest.mark.parametrize("rule", ["none", "permimp"])
@lenient
def test_other_rules_give_none(regression, rule):
    assert importance(*regression, conditioning=rule).effects is None


def test_the_pickle_does_not_grow_with_the_table():
    sizes = [len(pickle.dumps(effects(*make_data(n)))) for n in (400, 4000)]
    assert sizes[1] < 1.2 * sizes[0]


def test_the_plot_draws_the_stored_numbers():
    found = effects(*mixed())
    display = found.plot(features=["size", "colour"], color="red")
    size, colour = display.axes_
    assert_array_equal(size.lines[0].get_ydata(), found.curve("size").estimate)
    assert_array_equal(colour.lines[0].get_ydata(), found.estimates[:3, 0])
    labels = colour.get_xticklabels()
    assert [label.get_text() for label in labels] == ["$a$", "blue", "red"]
    assert not any(label.get_parse_math() for label in labels)
    assert size.get_ylabel() == "Effect on price"
    figure, axes = plt.subplots(1, 3)
    assert found.plot(ax=axes[:2]).axes_.tolist() == axes[:2].tolist()
    assert len(found.plot(ax=axes[2]).axes_) == 2
    figure.canvas.draw()
    with pytest.raises(ValueError, match="one Axes per panel"):
        found.plot(ax=axes)
    with pytest.raises(ValueError, match="unknown feature"):
        found.plot(features=["shape"])
    with pytest.raises(ValueError, match="is a category"):
        found.curve("colour")


def test_a_very_wide_band_does_not_flatten_the_clear_effects():
    X, y = make_data()
    X = pd.DataFrame(X).add_prefix("x")
    X["x3"] = X["x2"] + np.random.default_rng(0).normal(0, 0.02, len(X))
    with pytest.warns(ImportanceWarning, match="all but determined"):
        found = effects(X, y)
    bands = [found.curve(name) for name in ("x0", "x1")]
    reach = max(np.abs([band.ci_low, band.ci_high]).max() for band in bands)
    low, high = found.plot().axes_[0].get_ylim()
    assert reach < max(-low, high) <= 3.001 * reach
    plt.close("all")
