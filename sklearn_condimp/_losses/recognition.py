"""Find out what a scorer is: a known loss, a score of predictions, or neither.

scikit-learn's own scorers are known by what they are made of. What a function computes
is never guessed from its values: it may differ from a known loss only on predictions
that no trial holds.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import metrics

from .._data.containers import Container
from .._data.target import Target
from .._models.response import Response, respond
from .._runtime.exceptions import ignoring_warnings
from .loss import Loss
from .per_row import (
    BrierScore,
    GammaDeviance,
    LogLoss,
    MeanAbsoluteError,
    MeanSquaredError,
    Pinball,
    PoissonDeviance,
)
from .rankings import AveragePrecision, RocAuc
from .scorer import ScaledLoss, ScorerLoss

_TWEEDIE = {0: MeanSquaredError, 1: PoissonDeviance, 2: GammaDeviance}
_WITHOUT_OPTIONS: dict[str, type[Loss]] = {
    "d2_absolute_error_score": MeanAbsoluteError,
    "d2_brier_score": BrierScore,
    "d2_log_loss_score": LogLoss,
    "average_precision_score": AveragePrecision,
    "roc_auc_score": RocAuc,
}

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


def _parts(scorer: Any) -> tuple[Any, dict[str, Any]]:
    """Return the metric and the options that `make_scorer` was given, if visible."""
    if type(scorer) is not type(metrics.get_scorer("r2")):
        return None, {}
    held = vars(scorer).values()
    options = next((part for part in held if isinstance(part, dict)), {})
    return next(filter(callable, held), None), options


def _is_same(scorer: Any, other: Any) -> bool:
    # The repr has all arguments, but of the metric only the name, which any may bear.
    return _parts(scorer)[0] is _parts(other)[0] and repr(scorer) == repr(other)


def sklearn_name(scorer: Any) -> str | None:
    """Return the name under which scikit-learn has this very scorer, if any."""
    if _parts(scorer)[0] is None:
        return None
    names = metrics.get_scorer_names()
    return next((n for n in names if _is_same(scorer, metrics.get_scorer(n))), None)


def is_sklearn_metric(scorer: Any) -> bool:
    """Tell whether it is a scorer of one of the functions in `sklearn.metrics`."""
    metric = _parts(scorer)[0]
    return getattr(metrics, getattr(metric, "__name__", ""), False) is metric


def known_loss(scorer: ScorerLoss, estimator: Any, weights: np.ndarray) -> Loss | None:
    """Return our loss for a scorer made from a metric of scikit-learn's, if any."""
    if not is_sklearn_metric(scorer.scorer):
        return None
    metric, options = _parts(scorer.scorer)
    name, target = metric.__name__, scorer.target
    loss: Loss | None = None
    if name in ("mean_pinball_loss", "d2_pinball_score") and set(options) <= {"alpha"}:
        alpha = options.get("alpha", 0.5)
        loss = Pinball(target, weights, alpha) if 0 <= alpha <= 1 else None
    elif "tweedie" in name and set(options) <= {"power"}:
        kind = _TWEEDIE.get(options.get("power", 0))
        loss = kind(target, weights) if kind else None
    elif name in _WITHOUT_OPTIONS and not options:
        loss = _WITHOUT_OPTIONS[name](target, weights)
    if loss is None or (
        loss.response == "ranks" and hasattr(estimator, "decision_function")
    ):
        return None
    expected = metrics.make_scorer(
        metric,
        greater_is_better=name.endswith("_score"),
        response_method="predict" if loss.response == "predict" else "predict_proba",
        **options,
    )
    if not _is_same(scorer.scorer, expected):
        return None
    try:
        loss.check(estimator)
    except ValueError:  # the scorer itself may know more cases
        return None
    if name.startswith("d2_"):
        # Each output has its own factor.
        return ScaledLoss(scorer, loss) if target.y.ndim == 1 else None
    # It stays the user's scorer, which is taken of each whole model.
    loss.name = scorer.name
    loss.suits_single_trees = loss.pools_folds = False
    return loss


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that runs the user's code, and return NaN if it fails."""
    try:
        # The rows or predictions are of our making, so the user need not hear of them.
        with ignoring_warnings(), np.errstate(all="ignore"):
            return function(*arguments)
    except Exception:
        return np.nan


def response_of(
    scorer: ScorerLoss, estimator: Any, weights: np.ndarray, take_rows: TakeRows | None
) -> Response | None:
    """Find by trial which predictions the scorer reads.

    The result is None if it also needs X, the model or the order of the rows.
    """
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
    """Choose rows, but never all: a scorer that holds an array per row must fail."""
    order = np.random.default_rng(0).permutation(len(target.values))
    # The first of each class, then any.
    first = target.values[order].argmax(axis=0) if target.classes else order[:0]
    first = np.unique(first)
    order = np.append(order[first], np.delete(order, first))
    return order[: min(_TRIAL_ROWS, len(order) - 1)]


def _valid_predictions(target: Target) -> np.ndarray:
    """Make up positive predictions without ties, on which any metric is defined."""
    y = target.values
    noise = np.random.default_rng(0).normal(size=y.shape)
    if not target.classes:
        spread = y.std(axis=0) + (np.ptp(y, axis=0) == 0)
        return (np.abs(y) + spread / 10) * np.exp(0.3 * noise)
    sizes = np.array([len(labels) for labels in target.classes])
    exists = np.arange(target.n_classes) < sizes[:, np.newaxis]
    odds = np.exp(y + noise).reshape(len(y), *exists.shape) * exists
    return (odds / odds.sum(axis=2, keepdims=True)).reshape(y.shape)
