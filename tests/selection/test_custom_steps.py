"""Selection behind a step of the user's own that cannot take a constant column."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from ..estimator.cases import linear, needs_polars_names, regressor, wrap, wrap_plainly


class Standardize(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.spreads_ = X.std(axis=0)
        return self

    def transform(self, X):
        return X / self.spreads_


class Whiten(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.root_ = np.linalg.cholesky(np.cov(X.T))
        return self

    def transform(self, X):
        return np.linalg.solve(self.root_, X.T).T


class Remember(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.seen_ = self.transform(X)
        assert np.ptp(self.seen_, axis=0).all()
        return self

    def transform(self, X):
        return X.toarray() if sparse.issparse(X) else np.asarray(X)


@pytest.mark.parametrize("step", [Standardize, Whiten])
def test_selection_keeps_the_causes(step):
    X, y = linear()
    X = X.to_numpy()
    model = wrap(make_pipeline(step(), Ridge()), cv=3, n_features_to_select=2).fit(X, y)
    assert model.get_support(indices=True).tolist() == [1, 3]
    assert model.score(X, y) > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_out_of_bag_rows_serve_behind_such_a_step(convert):
    X, y = linear()
    model = wrap(make_pipeline(Whiten(), regressor()), n_features_to_select=2)
    assert model.fit(convert(X), y).get_support(indices=True).tolist() == [1, 3]
    assert model.score(convert(X), y) > 0.9


@pytest.mark.parametrize("seed", range(2))
def test_a_constant_is_not_divided_by_its_rounding_error(seed):
    X, y = linear(seed=seed)
    model = make_pipeline(Standardize(), KNeighborsRegressor(algorithm="brute"))
    model = wrap(model, cv=3, n_features_to_select=4).fit(X.to_numpy(), y)
    assert model.reduced_estimator_["standardize"].spreads_.min() > 0.5


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        pd.DataFrame,
        pytest.param(pl.from_pandas, marks=needs_polars_names),
        pa.table,
        sparse.csr_array,
    ],
)
def test_dropped_columns_are_shuffled_in_the_fit_alone(convert):
    X, y = linear()
    model = make_pipeline(Remember(), Ridge())
    selector = wrap_plainly(model, cv=2, n_features_to_select=2).fit(convert(X), y)
    keep, values, reduced = (
        selector.get_support(),
        X.to_numpy(),
        selector.reduced_estimator_,
    )
    filled = reduced["remember"].seen_
    assert_array_equal(filled[:, keep], values[:, keep])
    assert_array_equal(np.sort(filled, axis=0), np.sort(values, axis=0))
    assert (filled[:, ~keep] == values[:, ~keep]).mean() < 0.05
    few = selector.transform(convert(X))
    assert not np.ptp(reduced[:-1].transform(few)[:, ~keep], axis=0).any()
    assert_array_equal(clone(reduced).fit(few, y).predict(few), reduced.predict(few))
