"""The p-value and the standard error are those that doc/method.rst defines."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from sklearn_condimp._inference import tester

from ..cases import importance, in_pairs, make_data, swapped
from . import reference

N_ROWS = 200
# In standard errors. A float32 sum of 200 products is off by about 1e-6 of itself, and
# the ridge regression magnifies that by its condition, which is up to 1,000.
TOLERANCE = 1e-3


def make_case(name, seed=0):
    """y has a curve in x0, slopes in x2 and a skewed x3, and x1 is a proxy."""
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(N_ROWS, 4)), rng.normal(size=N_ROWS)
    options = {}
    if "series" in name:
        X, noise = (lfilter([0.6], [1, -0.8], own, axis=0) for own in (X, noise))
    if name == "groups":
        options["groups"] = groups = rng.integers(40, size=N_ROWS)
        X[:, 2] = X[groups, 2]
        noise += rng.normal(size=40)[groups]
    X = pd.DataFrame(X)
    X[1], X[3] = X[0] ** 2 + 0.7 * X[1], np.exp(X[3])
    y = X[0] ** 2 + 0.3 * X[2] + 0.15 * X[3] + noise
    if name == "strong":
        y = X[2] + noise
    if name == "interaction":
        y = 2 * X[0] * X[2] + noise
    if name == "wild":
        y[0] = 999
    if "two targets" in name:
        y = pd.DataFrame({0: y, 1: 30 * X[2] + 100 * rng.normal(size=N_ROWS)})
    if "classes" in name:
        y = pd.cut(y.rank(), [0, 50, 110, N_ROWS], labels=False).astype(str)
    if name == "category":
        X[2] = np.digitize(X[2], [-1, 0, 0.6]).astype(str)
    if name == "ties":
        X = X.round()
    if "weights" in name:
        options["sample_weight"] = rng.uniform(0.3, 3, N_ROWS)
    if "strata" in name:
        options["strata"] = rng.integers(5, size=N_ROWS)
    return X, y, options


def both_ways(name, monkeypatch, seed=0):
    """The product's p-values, and the reference's results."""
    X, y, options = make_case(name, seed)
    kind = RandomForestClassifier if "classes" in name else RandomForestRegressor
    forest = kind(30, min_samples_leaf=3, random_state=0)
    if name == "category":
        encoder = make_column_transformer(
            (OrdinalEncoder(), [2]), remainder="passthrough"
        )
        forest = make_pipeline(encoder, forest)
    oob = name not in {"held out", "groups"}
    forest.fit(*((X, y) if oob else make_case(name, seed + 1)[:2]))
    samples, test = [], tester.independence_test
    monkeypatch.setattr(
        tester,
        "independence_test",
        lambda *given: samples.append(given[0]) or test(*given),
    )
    pvalues = importance(forest, X, y, oob=oob, **options).pvalues
    results, numbers = [], X.astype(float)
    for j, sample in zip(X, samples, strict=True):
        leading = [
            numbers[numbers.corrwith(pd.Series(own), method="spearman").idxmax()]
            for own in sample.covariates.scores
        ]
        result = reference.independence_test(
            X[j],
            X.drop(columns=j),
            pd.DataFrame(y),
            predictions=sample.covariates.predictions.T,
            effect=sample.terms.contribution.T,
            m=sample.covariates.without.T,
            leading=leading,
            is_cross_fitted=oob,
            **options,
        )
        results.append(result)
    return pvalues, pd.DataFrame(results)


@pytest.mark.parametrize(
    "name",
    [
        "plain",
        "strong",
        "interaction",
        "held out",
        "wild",
        "two targets",
        "classes",
        "category",
        "ties",
        "weights",
        "classes, weights",
        "strata",
        "strata, weights",
        "groups",
        "series",
        "series, two targets",
        "series, classes",
        "series, weights",
    ],
)
def test_pvalues_follow_the_manual(name, monkeypatch):
    pvalues, expected = both_ways(name, monkeypatch)
    z = stats.norm.isf(np.array([pvalues, expected.pvalue]) / 2)
    assert_allclose(*z, rtol=0, atol=TOLERANCE)
    # The cases must reach the steps that they are here for.
    assert expected.is_serial.any() == ("series" in name)
    if name == "plain":
        assert set(expected.is_flexible) == {True, False}
    if name == "strong":
        assert expected.pvalue[2] < 1e-7
        assert expected.is_flexible[2]


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("has_weights", [False, True])
@pytest.mark.parametrize("kind", ["one exchange", "three repeats", "trees"])
def test_standard_errors_follow_the_manual(kind, has_weights, has_groups):
    X, y = make_data(N_ROWS)
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.3, 3, N_ROWS) if has_weights else np.ones(N_ROWS)
    groups = np.arange(N_ROWS) % 25 if has_groups else None
    if kind == "trees":
        model = RandomForestRegressor(5, random_state=0).fit(*make_data(seed=1))
        parts, options = model.estimators_, {"aggregate": "tree", "n_repeats": 1}
    else:
        model = LinearRegression().fit(*make_data(seed=1))
        parts = [model] * (3 if kind == "three repeats" else 1)
        options = {"n_repeats": len(parts)}
    if has_weights:
        options["sample_weight"] = weights
    result = in_pairs(model, X, y, oob=False, groups=groups, **options)

    def losses(X):
        return np.array([(y - part.predict(X)) ** 2 for part in parts])

    expected = [
        reference.standard_error(
            losses(swapped(X, [j])) - losses(X),
            np.arange(N_ROWS) ^ 1,
            weights,
            groups,
            is_per_tree=kind == "trees",
        )
        for j in range(X.shape[1])
    ]
    # Predictions may be held in float32.
    assert_allclose(result.standard_errors, expected, rtol=1e-4)
