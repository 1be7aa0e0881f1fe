from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import root
from scipy.special import expit

from sklearn_condimp.linear import hierarchical_partitioning

from .reference import R, draw, load, mean_over_orderings, residuals

GLMS = ["binomial", "poisson"]


def draw_family(family, n_features=4):
    X, y = draw(n_features, n_rows=150)
    rng = np.random.default_rng(1)
    if family == "binomial":
        y = rng.binomial(1, expit(y / 2))
    if family == "poisson":
        y = rng.poisson(np.exp(y / 4))
    return X, y


def partition(X, y, family, **options):
    return hierarchical_partitioning(X, y, family=family, **options).to_frame()


def log_likelihood(X, y, family):
    if family == "gaussian":
        errors = residuals(X, y)
        return stats.norm.logpdf(errors, scale=errors.std()).sum()
    law, mean = {
        "binomial": (stats.bernoulli, expit),
        "poisson": (stats.poisson, np.exp),
    }[family]
    X = np.column_stack([np.ones(len(y)), X])
    beta = root(lambda b: (y - mean(X @ b)) @ X, np.zeros(X.shape[1]), method="lm").x
    return law.logpmf(y, mean(X @ beta)).sum()


@pytest.mark.parametrize("scale", [1, 1e-8, 1e8])
@pytest.mark.parametrize("name", ["pima_binomial", "birthwt_poisson"])
def test_matches_r_at_any_scale(name, scale):
    X, y = load(name)
    X = X.assign(age=X["age"] * scale)
    result = hierarchical_partitioning(X, y, family=R[name]["family"])
    assert_allclose(result.independent, R[name]["independent"], rtol=0, atol=1e-6)
    assert_allclose(result.joint, R[name]["joint"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", *GLMS])
def test_follows_the_definition_with_groups_and_weights(family):
    X, y = draw_family(family)
    counts = np.arange(150) % 3
    blocks = [[0], [1, 3], [2]]

    @cache
    def fit(subset):
        columns = [column for j in subset for column in blocks[j]]
        return log_likelihood(X[:, columns].repeat(counts, 0), y.repeat(counts), family)

    table = partition(X, y, family, feature_groups={"g": [1, 3]}, sample_weight=counts)
    alone = [fit(frozenset([j])) - fit(frozenset()) for j in range(3)]
    assert_allclose(table["importance"], mean_over_orderings(fit, 3), atol=1e-7)
    assert_allclose(table["importance"] + table["joint"], alone, atol=1e-7)


@pytest.mark.parametrize("unit", [1e-8, 1e12])
def test_poisson_gains_are_proportional_to_y(unit):
    X, y = draw_family("poisson")
    assert_allclose(
        partition(X, y * unit, "poisson") / unit, partition(X, y, "poisson")
    )


def test_any_two_labels_serve_as_classes():
    X, y = draw_family("binomial")
    text = np.where(y, "no", "yes")
    expected = partition(X, y, "binomial")
    for labels in [y == 0, text, pd.Series(text, dtype="category"), pl.Series(text)]:
        assert_allclose(partition(X, labels, "binomial"), expected)


def test_one_overlapping_pair_is_enough_for_a_fit():
    x = np.linspace(-1, 1, 200)[:, None]
    y = (x[:, 0] > 0).astype(int)
    y[[99, 100]] = 1, 0
    gain = log_likelihood(x, y, "binomial") - log_likelihood(x[:, :0], y, "binomial")
    assert_allclose(partition(x, y, "binomial")["importance"], gain)


@pytest.mark.parametrize("scale", [1, 1e-8, 1e8])
def test_perfect_separation_names_the_columns(scale):
    X, _ = draw_family("binomial")
    with pytest.raises(ValueError, match="separated by 'x1', 'x3':"):
        partition(X * [1, scale, 1, 1], X[:, 1] > X[:, 3], "binomial")


@pytest.mark.parametrize("family", GLMS)
def test_quasi_separation_names_the_column(family):
    X, y = draw_family(family)
    X[:, 2] = np.arange(150) == np.argmin(y)
    with pytest.raises(ValueError, match="separated by 'x2':"):
        partition(X, y, family)


def test_rows_of_zero_weight_do_not_hide_separation():
    X, y = draw_family("binomial")
    with pytest.raises(ValueError, match="separated by 'x0':"):
        partition(X, y, "binomial", sample_weight=(X[:, 0] > 0) == y)


def test_an_exact_gaussian_fit_names_the_columns():
    X, _ = draw()
    with pytest.raises(ValueError, match="exact linear function of 'x0', 'x2', so"):
        partition(X, X[:, 0] - X[:, 2], "gaussian")


@pytest.mark.parametrize(
    ("family", "values", "message"),
    [
        ("gamma", [1, 2], "family must be one of"),
        ("binomial", [0, 1, 2], "needs two classes"),
        ("binomial", [1], "needs two classes"),
        ("binomial", [0, np.nan], "missing"),
        ("binomial", ["a", None], "missing"),
        ("poisson", [-1, 2], "negative"),
        ("poisson", [0], "y is constant"),
    ],
)
def test_a_target_outside_the_family_is_refused(family, values, message):
    with pytest.raises(ValueError, match=message):
        partition(draw()[0], np.resize(values, 60), family)


@pytest.mark.parametrize("family", GLMS)
def test_too_many_features_are_refused(family):
    with pytest.raises(ValueError, match=r"at most 15 .*feature_groups"):
        partition(*draw_family(family, 16), family)
