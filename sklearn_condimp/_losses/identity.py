"""Know scikit-learn's own scorers by what they are made of.

What a function computes is never guessed from its values: it may differ from a known
loss only on predictions that no trial holds.
"""

from typing import Any

import numpy as np
from sklearn import metrics

from .custom import ScaledLoss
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
from .scorer import ScorerLoss

_TWEEDIE = {0: MeanSquaredError, 1: PoissonDeviance, 2: GammaDeviance}
_WITHOUT_OPTIONS: dict[str, type[Loss]] = {
    "d2_absolute_error_score": MeanAbsoluteError,
    "d2_brier_score": BrierScore,
    "d2_log_loss_score": LogLoss,
    "average_precision_score": AveragePrecision,
    "roc_auc_score": RocAuc,
}


def _parts(scorer: Any) -> tuple[Any, dict[str, Any]]:
    """The metric and the options that `make_scorer` was given, if they can be seen."""
    if type(scorer) is not type(metrics.get_scorer("r2")):
        return None, {}
    held = vars(scorer).values()
    options = next((part for part in held if isinstance(part, dict)), {})
    return next(filter(callable, held), None), options


def _is_same(scorer: Any, other: Any) -> bool:
    # The repr has all arguments, but of the metric only the name, which any may bear.
    return _parts(scorer)[0] is _parts(other)[0] and repr(scorer) == repr(other)


def sklearn_name(scorer: Any) -> str | None:
    """The name under which scikit-learn has this very scorer."""
    if _parts(scorer)[0] is None:
        return None
    names = metrics.get_scorer_names()
    return next((n for n in names if _is_same(scorer, metrics.get_scorer(n))), None)


def is_sklearn_metric(scorer: Any) -> bool:
    """Whether it is a scorer of one of the functions in `sklearn.metrics`."""
    metric = _parts(scorer)[0]
    return getattr(metrics, getattr(metric, "__name__", ""), False) is metric


def known_loss(scorer: ScorerLoss, estimator: Any, weights: np.ndarray) -> Loss | None:
    """The loss behind a metric of scikit-learn's that is no `scoring` of ours."""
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
