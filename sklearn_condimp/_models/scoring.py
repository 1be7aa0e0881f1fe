"""Score with weights, whatever the scorer and however scikit-learn hands them on."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike
from sklearn import config_context, get_config
from sklearn.dummy import DummyRegressor
from sklearn.metrics import check_scoring

from .pipeline import is_search, layers
from .routing import asks_for_weights, declines_weights

Scorer = Callable[..., Any]
# What scoring=None resolves to: it calls the model's own `score`.
_OwnScorer = type(check_scoring(DummyRegressor()))


def call_scorer(
    scorer: Scorer, estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None
) -> Any:
    """What `scorer` returns, with the weights or else a TypeError."""
    if sample_weight is None:
        return scorer(estimator, X, y)
    if isinstance(scorer, _OwnScorer):
        return own_score(estimator, X, y, sample_weight)
    # From scikit-learn 1.11 its scorers take weights only while routing is on.
    routed = hasattr(scorer, "set_score_request")
    routed |= get_config()["enable_metadata_routing"]
    try:
        with config_context(enable_metadata_routing=routed):
            return scorer(estimator, X, y, sample_weight=sample_weight)
    except TypeError as error:
        # No signature tells whether the metric behind a scorer takes weights.
        scorer(estimator, X, y)  # raises if they are not the cause
        name = getattr(scorer, "__name__", repr(scorer))
        raise TypeError(
            f"The scorer {name} takes no sample_weight, but the rows count unequally. "
            "Give it that parameter."
        ) from error


def own_score(model: Any, X: Any, y: Any, sample_weight: ArrayLike | None) -> float:
    """The model's `score`, which a search offers with weights only by routing."""
    if sample_weight is None:
        return model.score(X, y)
    weighted = {"sample_weight": sample_weight}
    for layer in layers(model, fitted=True):
        if is_search(layer.model):
            break
    for step in layer.steps:
        if hasattr(step, "transform"):
            asks = asks_for_weights(step, "transform")
            X = step.transform(X, **(weighted if asks else {}))
    model = layer.model
    if is_search(model) and hasattr(model, "scorer_"):  # a tuned threshold has none
        scorer = model.scorer_[model.refit] if model.multimetric_ else model.scorer_
        weights = None if declines_weights(scorer, "score") else sample_weight
        return call_scorer(scorer, model.best_estimator_, X, y, weights)
    if declines_weights(model, "score"):
        return model.score(X, y)
    with config_context(enable_metadata_routing=False):
        return model.score(X, y, **weighted)
