"""Find out whether a scorer can be given stored predictions, and which it reads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.containers import Container
from .._data.target import Target
from .._models.response import Response, respond
from .._runtime.exceptions import ignoring_warnings
from .scorer import ScorerLoss

TakeRows = Callable[[np.ndarray], Container]

_TRIAL_ROWS = 512
_TOLERANCE = 1e-7  # far above rounding, and far below any error of an importance
_FLOAT32_TOLERANCE = 1e-5  # a metric may work in the precision of the model
_RESPONSES: dict[tuple[str, ...], Response] = {
    ("predict",): "predict",
    ("predict_proba",): "probabilities",
    ("predict", "predict_proba"): "probabilities",
    ("decision_function",): "ranks",
}


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """What a call that runs the user's code returns, or NaN if it fails."""
    try:
        # The rows or predictions are of our making, so the user need not hear of them.
        with ignoring_warnings(), np.errstate(all="ignore"):
            return function(*arguments)
    except Exception:
        return np.nan


def response_of(
    scorer: ScorerLoss, estimator: Any, weights: np.ndarray, take_rows: TakeRows | None
) -> Response | None:
    """The predictions that it reads. None if it needs X, the model or the order."""
    rows = _trial_rows(scorer.target)
    target, weights = scorer.target.take(rows), weights[rows]
    predicted, y = _valid_predictions(target), target.y
    stand_in = scorer.stand_in(predicted)
    score = attempt(scorer.score, stand_in, stand_in.X, y.copy(), weights)
    order = np.random.default_rng(1).permutation(len(y))
    again = attempt(
        scorer.score_predictions, predicted[order], y[order], weights[order]
    )
    response = _RESPONSES.get(tuple(sorted(stand_in.called)))
    if response is None or not np.isclose(score, again, _TOLERANCE, 0):
        return None
    if take_rows is None:
        return response
    # The model itself must score as its stored predictions do. Each call gets its own
    # rows, as a step with copy=False writes into them.
    predicted = attempt(respond, estimator, take_rows(rows), target, response)
    stored = attempt(scorer.score_predictions, predicted, y, weights)
    direct = attempt(scorer.score, estimator, take_rows(rows), y, weights)
    return response if np.isclose(direct, stored, _FLOAT32_TOLERANCE, 1e-12) else None


def _trial_rows(target: Target) -> np.ndarray:
    """Never all rows, so that a scorer that holds an array per row fails on them."""
    order = np.random.default_rng(0).permutation(len(target.values))
    # The first of each class, then any.
    first = target.values[order].argmax(axis=0) if target.classes else order[:0]
    first = np.unique(first)
    order = np.append(order[first], np.delete(order, first))
    return order[: min(_TRIAL_ROWS, len(order) - 1)]


def _valid_predictions(target: Target) -> np.ndarray:
    """Positive and without ties, so that any metric is defined on them."""
    y = target.values
    noise = np.random.default_rng(0).normal(size=y.shape)
    if not target.classes:
        spread = y.std(axis=0) + (np.ptp(y, axis=0) == 0)
        return (np.abs(y) + spread / 10) * np.exp(0.3 * noise)
    sizes = np.array([len(labels) for labels in target.classes])
    exists = np.arange(target.n_classes) < sizes[:, np.newaxis]
    odds = np.exp(y + noise).reshape(len(y), *exists.shape) * exists
    return (odds / odds.sum(axis=2, keepdims=True)).reshape(y.shape)
