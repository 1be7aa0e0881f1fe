"""Selection behind a step of the user's own that cannot take a constant column."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from .cases import linear, wrap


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


@pytest.mark.parametrize("step", [Standardize, Whiten])
def test_selection_keeps_the_causes(step):
    X, y = linear()
    X = X.to_numpy()
    model = wrap(make_pipeline(step(), Ridge()), cv=3, n_features_to_select=2).fit(X, y)
    assert model.get_support(indices=True).tolist() == [1, 3]
    assert model.score(X, y) > 0.98
