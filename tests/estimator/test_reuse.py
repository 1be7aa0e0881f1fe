"""A round of selection fits again only the conditioning that lost a column."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from sklearn_condimp._selection import reuse

from .cases import regressor, wrap


@pytest.fixture
def rounds(monkeypatch):
    """Each later round's names, what it was handed, and its result with and without."""
    found, measure = [], reuse.measure

    def noting(study, seed, request, context):
        own = measure(study, seed, request, context)
        afresh = measure(study, seed).result
        found.append((list(study.features.names), context.known, own.result, afresh))
        return own

    monkeypatch.setattr(reuse, "measure", noting)
    return found


def pairs(n_rows=1000):
    """Two useless columns first, so that positions shift. y rests on a, b and c."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=["p", "q", *"abcd"])
    X["b"] += X["a"]
    X["p"] += X["c"]
    return X, X[[*"abcd"]] @ [2, 2, 2, 1] + 0.3 * rng.normal(size=n_rows)


@pytest.mark.parametrize(
    "model",
    [regressor(30), LinearRegression(), make_pipeline(PCA(), LinearRegression())],
    ids=["forest", "line", "pipeline"],
)
def test_a_conditioning_whose_columns_stay_is_kept(rounds, model):
    wrap(model, n_features_to_select=2, cv=2).fit(*pairs())
    names, known, result, afresh = rounds[0]
    assert names == [*"abcd"]
    assert {names[j] for j in known} == {"a", "b", "d"}  # c has lost p
    assert dict(result.conditioned_on) == {"a": ["b"], "b": ["a"], "c": [], "d": []}
    np.testing.assert_allclose(
        result.importances_mean, afresh.importances_mean, rtol=0.05
    )
