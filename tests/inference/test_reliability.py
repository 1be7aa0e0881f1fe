"""A useless feature is not significant, or else marked; and the remedies work."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from designs import DESIGNS
from scipy.signal import lfilter
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from sklearn_condimp import ConditionalPermutationImportance, ImportanceWarning

from ..cases import credited, importance, load

SEEDS = range(4)


def forest():
    return RandomForestRegressor(30, max_features=1 / 3, random_state=0)


def measure(X, y, model=None, fit=None, **options):
    """The result, and the warnings as one text."""
    wrapped = ConditionalPermutationImportance(
        model or forest(), random_state=0, **options
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ImportanceWarning)
        result = wrapped.fit(X, y, **(fit or {})).result_
    return result, " ".join(str(w.message) for w in caught)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["seasons", "exclusive or", "offsets of 100 sites"])
def test_a_strong_cause_beside_shared_structure_gets_credit(name):
    design = DESIGNS[name]
    X, y = design.draw(design.n_rows, np.random.default_rng(len(name)))
    assert credited(measure(X, y)[0])[design.used].all()


def median_and_copy(seed, is_cause=False):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(1500, 5))
    x = np.median(Z, axis=1) + 0.3 * rng.normal(size=1500)
    signal = x if is_cause else np.median(Z, axis=1)
    return np.c_[x, Z], 2 * signal + 0.5 * rng.normal(size=1500)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_proxy_of_half_learned_structure_gets_no_credit_and_a_cause_does(seed):
    result, message = measure(*median_and_copy(seed))
    assert not credited(result)[0]
    assert result.is_reliable[0] or "conditioning_estimator" in message
    assert credited(measure(*median_and_copy(seed, is_cause=True))[0])[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_rows", "noise", "n_missed"), [(200, 0.1, 1), (500, 0.05, 1), (2000, 0.1, 0)]
)
def test_a_close_proxy_of_a_clean_curve_seldom_gets_credit_and_a_cause_does(
    n_rows, noise, n_missed
):
    """In few rows the proxy fits y better than the bases can: see the limits."""
    n_credited = n_lost = 0
    for rng in map(np.random.default_rng, SEEDS):
        Z, errors = rng.normal(size=(n_rows, 3)), noise * rng.normal(size=(2, n_rows))
        curve = np.sin(2 * Z[:, 0]) + Z[:, 1] * Z[:, 2]
        X = np.c_[curve + errors[0], Z]
        n_credited += credited(measure(X, curve + errors[1])[0])[0]
        n_lost += not credited(measure(X, X[:, 0] + errors[1])[0])[0]
    assert n_credited <= n_missed
    assert n_lost <= (n_rows < 500)


@pytest.mark.slow
def test_a_regressor_that_knows_the_structure_lifts_the_mark():
    knows = make_pipeline(FunctionTransformer(np.sort), LinearRegression())
    results = [
        measure(*median_and_copy(s), conditioning_estimator=knows)[0] for s in SEEDS
    ]
    assert sum(r.is_reliable[0] and r.pvalues[0] > 0.05 for r in results) >= 3


def series(seed, effect=0.0):
    noise = np.random.default_rng(seed).normal(size=(800, 5))
    *X, y = lfilter([1], [1, -0.95], noise, axis=0)[200:].T
    return np.transpose(X), y + effect * X[0]


@pytest.mark.slow
@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(3)], ids=["out-of-bag", "later"])
def test_independent_series_get_no_credit_and_a_cause_does(cv):
    results, messages = zip(
        *(measure(*series(s, 1.5), cv=cv) for s in range(6)), strict=True
    )
    found = np.array(list(map(credited, results)))
    assert found[:, 1:].sum() <= 3  # Binomial(18, 0.05): 99%
    assert found[:, 0].sum() >= 4
    assert any("TimeSeriesSplit" in message for message in messages) == (cv is None)


def test_rows_that_no_fold_judges_cast_no_doubt_on_independent_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = 50 + X.sum(axis=1) + rng.normal(size=600)
    result, message = measure(X, y, cv=TimeSeriesSplit(2))
    assert credited(result).all()
    assert not message


def fields(seed):
    """Three rough fields over one map, independent of each other."""
    rng = np.random.default_rng(seed)
    places = rng.uniform(size=(1000, 2))
    waves = np.cos(
        places @ rng.normal(0, 25, (3, 2, 60)) + rng.uniform(0, 7, (3, 1, 60))
    )
    *others, y = waves.sum(axis=2) / 30**0.5 + 0.2 * rng.normal(size=(3, 1000))
    return np.column_stack([*others, places]), y


@pytest.mark.slow
def test_independent_fields_over_a_map_get_no_credit():
    results = [measure(*fields(seed))[0] for seed in range(8)]
    assert np.sum([credited(result)[:2] for result in results]) <= 3


def behind(step, column):
    encode = make_column_transformer((step, column), remainder="passthrough")
    return make_pipeline(encode, forest())


def test_a_category_with_few_rows_a_level_leaves_its_proxy_no_credit():
    rng = np.random.default_rng(0)
    site = rng.integers(400, size=1000)
    effect = rng.normal(size=400)[site]
    X = pd.DataFrame(
        {"site": site.astype(str), "proxy": effect + 0.5 * rng.normal(size=1000)}
    )
    y = 2 * effect + 0.5 * rng.normal(size=1000)
    result, _ = measure(X, y, behind(OrdinalEncoder(), ["site"]))
    assert not credited(result)[1]


@pytest.mark.parametrize("vectorizer", [CountVectorizer, TfidfVectorizer])
def test_text_is_named_for_its_length_but_spares_an_unrelated_feature(vectorizer):
    rng = np.random.default_rng(0)
    is_keen, age = rng.random(700) < 0.5, rng.normal(size=700)
    words = [
        " ".join(f"word{k}" for k in rng.integers(40, size=rng.integers(4, 10)))
        for _ in age
    ]
    text = pd.Series(words) + np.where(is_keen, " absolutely wonderful", "")
    X = pd.DataFrame({"text": text, "length": text.str.len(), "age": age})
    y = 3 * is_keen + age + 0.5 * rng.normal(size=700)
    result, message = measure(X, y, behind(vectorizer(), "text"))
    assert credited(result).tolist() == [True, False, True]
    assert result.is_reliable[1] or "proxies for 'text'" in message


@pytest.mark.parametrize("by", ["y", "x0"])
def test_sorting_the_rows_costs_a_cause_nothing(by):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = X[:, 0] + X[:, 1] + rng.normal(size=600)
    order = np.argsort(y if by == "y" else X[:, 0])
    result, message = measure(X[order], y[order])
    assert credited(result)[:2].all()
    assert not message


@pytest.mark.slow
def test_the_useless_bands_of_a_spectrum_score_about_zero():
    X = load("modeldata", "meats", "fat")[0].filter(like="x_")
    bands = {"low": list(X)[:30], "middle": list(X)[30:60], "high": list(X)[60:]}
    signal = (X.x_058 - X.x_036) / (X.x_058 - X.x_036).std()
    noise = 0.3 * np.random.default_rng(0).normal(size=(6, len(X)))
    results = [measure(X, signal + e, feature_groups=bands)[0] for e in noise]
    assert np.sum([credited(result)[[0, 2]] for result in results]) <= 2
    plain = measure(X, signal + noise[0], feature_groups=bands, conditioning="none")[0]
    found = np.mean([result.importances_mean for result in results], axis=0)
    assert (np.abs(found) < 0.02 * plain.importances_mean)[[0, 2]].all()


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_an_interval_is_above_zero_only_where_the_pvalue_agrees(level):
    result = pickle.loads(pickle.dumps(measure(*series(0))[0]))
    z = result.importances_mean / result.standard_errors
    is_doubted = result.pvalues >= 1 - level
    assert (z[is_doubted] > 2).any()
    assert (result.confidence_interval(level)[0][is_doubted] <= 0).all()


def test_blood_pressure_and_sex_matter_in_diabetes_as_in_a_linear_model():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImportanceWarning)
        result = importance(RandomForestRegressor(random_state=0).fit(X, y), X, y)
    assert {"bp", "sex", "bmi"} <= set(result.feature_names[credited(result)])


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[(499, 2), (500, 2)], [(800, 24), (800, 25)]])
def test_one_more_row_or_column_changes_little(sizes):
    rng = np.random.default_rng(0)
    Z, (own, error) = rng.normal(size=(800, 25)), rng.normal(size=(2, 800))
    x = np.sin(3 * Z[:, 0]) * np.cos(3 * Z[:, 1]) + 0.3 * own
    found = [
        measure(np.c_[x, Z][:n, : 1 + p], (2 * x + 0.5 * error)[:n])[0]
        for n, p in sizes
    ]
    assert abs(found[0].redundancy[0] - found[1].redundancy[0]) < 0.1
    assert 2 / 3 < found[0].importances_mean[0] / found[1].importances_mean[0] < 1.5


def test_the_unit_of_y_changes_no_pvalue_and_raises_no_warning():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3))
    y = X[:, 0] + rng.normal(size=90)
    plain, price = (
        importance(LinearRegression().fit(X, own), X, own, oob=False).pvalues
        for own in (y, 2**17 * y)
    )
    np.testing.assert_allclose(price, plain, rtol=1e-6)


def test_some_copied_rows_do_not_hide_that_series_are_independent():
    rows = np.sort(np.r_[:600, :600:12])
    cases = (series(seed) for seed in range(3))
    found = [credited(measure(X[rows], y[rows])[0]) for X, y in cases]
    assert np.sum(found) <= 3  # Binomial(12, 0.05): 99%


def test_strata_that_are_a_column_too_cost_their_degrees_of_freedom_once():
    rng, site = np.random.default_rng(0), np.arange(400) // 2
    X = pd.DataFrame({"site": site.astype(str), "x": rng.normal(size=400)})
    y = X["x"] + rng.normal(size=400)
    result, _ = measure(X, y, behind(OrdinalEncoder(), ["site"]), {"strata": site})
    assert result.pvalues[1] < 1e-6


def test_causes_are_found_among_skewed_columns():
    rng = np.random.default_rng(0)
    latent = 0.95 * rng.normal(size=(800, 1)) + 0.3 * rng.normal(size=(800, 5))
    y = latent[:, :3].sum(axis=1) + 0.5 * rng.normal(size=800)
    assert credited(measure(np.exp(2 * latent), y)[0])[:3].all()
