"""What a booster's objective says about the scale of its prediction."""

from collections.abc import Callable
from enum import Enum, auto
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from .adapters import lightgbm, xgboost
from .estimators import is_instance, members, unwrap


class Scale(Enum):
    TARGET = auto()  # that of y, or labels and their probabilities
    HAZARD = auto()  # a risk, fitted to times that are negative where censored
    MARGIN = auto()  # labels, but `predict_proba` gives no probabilities
    CUSTOM = auto()  # whatever a function of the user's makes it
    OTHER = auto()


class Objective(NamedTuple):
    name: str
    scale: Scale
    # Of a custom one: each row's slope, up to its sign, from (y, predicted).
    gradient: Callable[[np.ndarray, np.ndarray], Any] | None = None


_XGBOOST_ON_SCALE = ("reg:", "count:", "binary:logistic", "binary:hinge")
_LIGHTGBM_OFF_SCALE = (
    *("lambdarank", "rank_xendcg", "xendcg", "xe_ndcg", "xe_ndcg_mart", "xendcg_mart"),
    *("cross_entropy_lambda", "xentlambda"),
)
_CATBOOST_ON_SCALE = (
    *("RMSE", "RMSPE", "MultiRMSE", "MultiRMSEWithMissingValues", "MAE", "MAPE"),
    *("Expectile", "GroupQuantile", "Huber", "LogCosh", "Lq", "Quantile"),
)


def objectives(estimator: Any) -> list[Objective]:
    """Return the objectives of the boosters whose predictions the model hands on."""
    final = unwrap(estimator)[1]
    if hasattr(final, "final_estimator_"):
        return objectives(final.final_estimator_)
    if hasattr(final, "calibrated_classifiers_"):
        return []
    if is_instance(final, "catboost", "CatBoost"):
        return [_of_catboost(final)]
    if xgboost.accepts(final):
        return [_of_xgboost(final)]
    if lightgbm.accepts(final):
        return [_of_lightgbm(final)]
    return [
        objective for member, _ in members(final) for objective in objectives(member)
    ]


def gives_probabilities(estimator: Any) -> bool:
    return all(objective.scale is Scale.TARGET for objective in objectives(estimator))


def predicts_quantile(estimator: Any) -> bool:
    """Tell whether its class or loss says so. Any custom loss may be a quantile's."""
    final, found = unwrap(estimator)[1], objectives(estimator)
    names = type(final).__name__, getattr(final, "loss", ""), *(o.name for o in found)
    return (
        any(word in str(names).lower() for word in ("quantile", "expectile"))
        or any(objective.scale is Scale.CUSTOM for objective in found)
        or any(predicts_quantile(member) for member, _ in members(final))
    )


def may_have_offset(estimator: Any) -> bool:
    """Tell whether its trees do not start at the mean of y, though told to."""
    final = unwrap(estimator)[1]
    if any(objective.gradient for objective in objectives(final)):
        return False  # its best constant need not be the mean
    return any(
        adapter.accepts(final) and adapter.skips_mean(final)
        for adapter in (lightgbm, xgboost)
    )


def _of_xgboost(model: Any) -> Objective:
    name = model.objective or "reg:squarederror"
    if is_classifier(model):
        # It applies the logistic function or softmax to a custom objective's sum.
        is_raw = isinstance(name, str) and name.startswith(("binary:logitraw", "rank:"))
        is_raw &= not isinstance(model, xgboost.XGBoostBooster)
        return Objective(str(name), Scale.MARGIN if is_raw else Scale.TARGET)
    if callable(name):
        return _custom(name, lambda y, predicted: name(y, predicted)[0])
    if name == "survival:cox":
        return Objective(name, Scale.HAZARD)
    is_plain = name.startswith(_XGBOOST_ON_SCALE)
    return Objective(name, Scale.TARGET if is_plain else Scale.OTHER)


def _of_lightgbm(model: Any) -> Objective:
    name = getattr(model, "objective_", model.objective)  # the fit resolves aliases
    if not callable(name):
        is_off = name in _LIGHTGBM_OFF_SCALE
        return Objective(str(name), Scale.OTHER if is_off else Scale.TARGET)
    if is_classifier(model):  # even `predict` then gives raw sums
        return _custom(name, None)._replace(scale=Scale.OTHER)

    def gradient(y: np.ndarray, predicted: np.ndarray) -> Any:
        # It passes as many of y, the predictions, weights and groups as are named.
        arguments = y, predicted, np.ones(len(y)), None
        return name(*arguments[: len(signature(name).parameters)])[0]

    return _custom(name, gradient)


def _of_catboost(model: Any) -> Objective:
    given = model.get_params()
    name = given.get("loss_function", given.get("objective", "RMSE"))
    if is_instance(model, "catboost", "CatBoostClassifier"):
        return Objective(str(name), Scale.TARGET)
    if not isinstance(name, str):
        return _custom(
            name, lambda y, at: [d[0] for d in name.calc_ders_range(at, y, None)]
        )
    kind = name.partition(":")[0]
    if kind == "Cox":
        return Objective(name, Scale.HAZARD)
    # Only the regressor's `predict` undoes the log link.
    is_linked = is_instance(model, "catboost", "CatBoostRegressor")
    is_plain = kind in _CATBOOST_ON_SCALE or (
        is_linked and kind in ("Poisson", "Tweedie")
    )
    return Objective(name, Scale.TARGET if is_plain else Scale.OTHER)


def _custom(objective: Any, gradient: Callable[..., Any] | None) -> Objective:
    name = getattr(objective, "__name__", type(objective).__name__)
    return Objective(name, Scale.CUSTOM, gradient)
