"""Weights reach any scorer that can take them, in either of scikit-learn's forms."""

import numpy as np
import pytest
from sklearn import config_context, get_config
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer, make_scorer, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_condimp import make_importance_scorer

from .cases import linear, wrap_plainly

X, y = linear()
WEIGHTS = np.where(X["b"] > 0, 5.0, 1.0)
MODEL = make_pipeline(StandardScaler(), Ridge(100)).fit(X, y)
EXPECTED = pytest.approx(r2_score(y, MODEL.predict(X), sample_weight=WEIGHTS))


@pytest.fixture(autouse=True, params=["installed", "1.11"])
def scorers(request, monkeypatch):
    """In 1.11 the weights are one of the keywords, which all need routing."""
    kind = type(get_scorer("r2"))
    installed = kind.__call__

    def call(self, estimator, X, y_true, **kwargs):
        if kwargs and not get_config()["enable_metadata_routing"]:
            raise ValueError("Only supported if enable_metadata_routing=True.")
        return installed(self, estimator, X, y_true, **kwargs)

    if request.param == "1.11":
        monkeypatch.setattr(kind, "__call__", call)


def score(scoring, weights):
    scorer = make_importance_scorer(scoring=scoring, conditioning="none", features=[0])
    return scorer(MODEL, X, y, sample_weight=weights)["score"]


def function(model, X, y, sample_weight=None):
    return r2_score(y, model.predict(X), sample_weight=sample_weight)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("scoring", ["r2", make_scorer(r2_score), function, None])
def test_weights_reach_any_scorer(scoring, routing):
    with config_context(enable_metadata_routing=routing):
        assert score(scoring, WEIGHTS) == EXPECTED
        assert score(scoring, None) == r2_score(y, MODEL.predict(X))


@pytest.mark.parametrize("scorer", [lambda m, X, y: 0, make_scorer(lambda y, p: 0)])
def test_a_scorer_that_takes_no_weights_is_refused(scorer):
    with pytest.raises(TypeError, match="takes no sample_weight"):
        score(scorer, WEIGHTS)


def test_a_scorers_own_error_is_not_blamed_on_the_weights():
    with pytest.raises(TypeError, match="len"):
        score(lambda *_, **__: len(0), WEIGHTS)


@pytest.mark.parametrize("scoring", ["r2", None])
def test_the_importance_scorer_and_a_wrapped_search(scoring):
    scorer = make_importance_scorer(scoring=scoring)
    search = GridSearchCV(MODEL, {"ridge__alpha": [100]}, scoring=scoring, cv=2)
    selector = wrap_plainly(search, cv=2).fit(X, y)
    assert selector.score(X, y, WEIGHTS) == EXPECTED
    for model in (MODEL, selector.estimator_):
        assert scorer(model, X, y, sample_weight=WEIGHTS)["score"] == EXPECTED
