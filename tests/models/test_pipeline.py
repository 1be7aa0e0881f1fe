"""Pipelines: importances by original column, on the compiled path where possible."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import (
    ColumnTransformer,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline

from sklearn_condimp._evaluation import per_tree
from sklearn_condimp._models.pipeline import chain_sources

from ..cases import (
    SKLEARN,
    assert_same_result,
    drops_in_score,
    importance,
    in_pairs,
    make_data,
    swapped,
)

NUMBERS, TEXT = ["a", "b", "gaps"], ["heat", "heat_qc"]


def make_table(seed=0):
    """Its dummy `heat_qc_good` could, by name, belong to either text column."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "heat": rng.choice(
                ["qc_good", "gas", "oil", "wood"], 240, p=[0.4, 0.4, 0.1, 0.1]
            ),
            "a": rng.normal(size=240),
            "heat_qc": rng.choice(["fair", "good"], 240),
            "b": rng.exponential(size=240),
            "gaps": np.where(rng.random(240) < 0.3, np.nan, rng.normal(size=240)),
        },
        index=rng.permutation(240) // 2,
    )
    return X, X["a"] + 2 * (X["heat"] == "gas") + 2 * X["gaps"].isna()


def on(columns, *steps, **options):
    return ColumnTransformer([("it", make_pipeline(*steps), columns)], **options)


def usual(**options):
    return make_column_transformer(
        (pre.OneHotEncoder(), TEXT),
        (SimpleImputer(add_indicator=True), NUMBERS),
        **options,
    )


class Mixer(pre.StandardScaler):
    def transform(self, X):
        return super().transform(X).cumsum(axis=1)


TRACED = {
    "usual": usual(),
    "sparse": usual(sparse_threshold=1),
    "drop first": on(TEXT, pre.OneHotEncoder(drop="first")),
    "drop if binary": on(TEXT, pre.OneHotEncoder(drop="if_binary")),
    "infrequent": on(TEXT, pre.OneHotEncoder(min_frequency=40, drop="first")),
    "max categories": on(TEXT[::-1], pre.OneHotEncoder(max_categories=2)),
    "remainder": on(TEXT, pre.OrdinalEncoder(), remainder="passthrough"),
    "fitted remainder": on(TEXT, pre.OrdinalEncoder(), remainder=SimpleImputer()),
    "selector": on(make_column_selector(dtype_include="number"), pre.RobustScaler()),
    "positions": on([3, -4], pre.MinMaxScaler()),
    "mask": on(np.array([False, True, False, True, False]), pre.MaxAbsScaler()),
    "slice of names": on(slice("b", "gaps"), pre.StandardScaler()),
    "slice": on(slice(1, None, 2), pre.PowerTransformer(), pre.Binarizer()),
    "text": on("heat", CountVectorizer()),
    "twice, dropped and empty": ColumnTransformer(
        [
            ("one", "passthrough", ["b", "a"]),
            ("two", "drop", TEXT),
            ("none", pre.StandardScaler(), []),
            ("three", pre.FunctionTransformer(np.exp), ["a", "b"]),
        ]
    ),
    "bins": on(["a", "b"], pre.KBinsDiscretizer([3, 4], strategy="uniform")),
    "splines": on(["a", "b"], pre.SplineTransformer(include_bias=False)),
    "quantiles": on(["a", "b"], pre.QuantileTransformer(n_quantiles=20)),
    "target": on(TEXT, pre.TargetEncoder(target_type="continuous")),
    "selection": make_pipeline(usual(), "passthrough", SelectKBest(f_regression, k=4)),
    "union": on(
        NUMBERS,
        FeatureUnion(
            [
                ("x", SimpleImputer()),
                ("y", "drop"),
                ("z", MissingIndicator()),
                ("w", "passthrough"),
            ]
        ),
    ),
    "nested": on(
        ["gaps", *TEXT], on(TEXT, pre.OneHotEncoder(), remainder="passthrough")
    ),
    "frames": make_pipeline(
        on(
            TEXT,
            pre.OrdinalEncoder(),
            remainder="passthrough",
            verbose_feature_names_out=False,
        ),
        on(["gaps", "heat"], SimpleImputer(add_indicator=True)),
    ).set_output(transform="pandas"),
}
MIXED = {
    "pca": make_pipeline(usual(), PCA(3)),
    "products": on(["a", "b"], pre.PolynomialFeatures()),
    "neighbours": on(NUMBERS, KNNImputer()),
    "norm": on(["a", "b"], pre.Normalizer()),
    "function": on(["a", "b"], pre.FunctionTransformer(np.fliplr)),
    "subclass": on(["a", "b"], Mixer()),
}


def probe(step, X):
    """Inputs x outputs: whether changing the one changes the other."""

    def outputs(X):
        values = step.transform(X)
        return np.nan_to_num(
            values.toarray() if sparse.issparse(values) else np.asarray(values, float)
        )

    return np.array(
        [
            (outputs(swapped(X, [j])) != outputs(X)).any(axis=0)
            for j in range(X.shape[1])
        ]
    )


def forest():
    return RandomForestRegressor(6, max_features=0.6, random_state=0)


@pytest.mark.filterwarnings("ignore:.*remainder.*:FutureWarning")
@pytest.mark.parametrize("name", TRACED)
def test_the_mapping_equals_a_probe(name):
    X, y = make_table()
    step = clone(TRACED[name]).fit(X, y)
    sources = chain_sources([FrozenEstimator(step)], 5)
    assert_array_equal(sources == np.arange(5)[:, np.newaxis], probe(step, X))


@pytest.mark.filterwarnings("ignore:Skipping features without")
@pytest.mark.parametrize("keep_empty", [False, True])
def test_an_imputer_may_drop_an_empty_column(keep_empty):
    X = make_data(missing=0.1)[0]
    X[:, 1] = np.nan
    step = SimpleImputer(add_indicator=True, keep_empty_features=keep_empty).fit(X)
    expected = [0, 1, 2, 3] if keep_empty else [0, 2, 3]
    assert chain_sources([step], 4).tolist() == [*expected, 0, 1, 2, 3]


@pytest.mark.parametrize("name", MIXED)
def test_steps_that_mix_columns_are_not_traced(name):
    X, y = make_table()
    step = clone(MIXED[name]).fit(X, y)
    assert chain_sources([step], 5) is None


@pytest.mark.parametrize(
    "name", ["usual", "sparse", "text", "frames", "target", "pca", "subclass"]
)
def test_equals_the_drop_in_the_pipelines_score(name):
    model = make_pipeline(clone((TRACED | MIXED)[name]), forest()).fit(*make_table())
    X, y = make_table(seed=1)
    result = in_pairs(model, X, y, oob=False, aggregate="forest")
    scorer = get_scorer(result.scoring)
    assert result.feature_names.tolist() == list(X)
    expected = drops_in_score(lambda X: scorer(model, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=1e-12)


def test_out_of_bag_the_compiled_path_runs(monkeypatch):
    monkeypatch.delattr(per_tree, "_apply")
    X, y = make_table()
    result = importance(make_pipeline(usual(), forest()).fit(X, y), X, y)
    assert set(result.feature_names[np.argsort(result.pvalues)[:3]]) == {
        "a",
        "heat",
        "gaps",
    }


def test_wrappers_change_nothing():
    X, y = make_table()
    plain = make_pipeline(usual(), forest())
    searched = GridSearchCV(forest(), {"max_depth": [None]}, cv=2)
    expected = importance(clone(plain).fit(X, y), X, y)
    for model in [
        Pipeline(
            [
                ("a", "passthrough"),
                ("b", make_pipeline(usual(), None, make_pipeline(forest()))),
            ]
        ),
        make_pipeline(usual(), searched),
        GridSearchCV(plain, {"memory": [None]}, cv=2),
        FrozenEstimator(clone(plain).fit(X, y)),
        make_pipeline(FrozenEstimator(usual().fit(X)), forest()),
    ]:
        assert_same_result(importance(model.fit(X, y), X, y), expected)


@pytest.mark.skipif(SKLEARN < (1, 9), reason="ColumnTransformer cannot read polars 2")
@pytest.mark.parametrize("name", ["usual", "pca"])
def test_polars_gives_what_pandas_does(name):
    X, y = make_table()
    results = []
    for table in (X, pl.from_pandas(X)):
        model = make_pipeline(clone((TRACED | MIXED)[name]), forest())
        model.fit(table, y)
        results.append(importance(model, table, y, n_repeats=2))
    assert_same_result(*results)


def test_a_step_that_works_in_place_leaves_the_callers_table_alone():
    X, y = make_data()
    X = 3 * X + 5
    original = X.copy()
    results = []
    for copy in (False, True):
        model = make_pipeline(pre.StandardScaler(copy=copy), forest()).fit(X.copy(), y)
        results.append(importance(model, X, y))
        assert_array_equal(X, original)
    assert_same_result(*results)


def test_codes_are_categories_wherever_their_encoder_is_nested():
    X, y = make_data(300)
    X[:, 3] = np.array([2, 0, 3, 1])[np.digitize(X[:, 0], [-0.7, 0, 0.7])]
    step = on([3], pre.OneHotEncoder(sparse_output=False), remainder="passthrough")
    direct, nested = (
        importance(make_pipeline(first, forest()).fit(X, y), X, y)
        for first in (step, FeatureUnion([("all", step)]))
    )
    assert_same_result(nested, direct)
