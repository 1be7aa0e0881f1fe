"""What a model predicts, in the form of a `Target`'s values."""

import copy
import sys
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from scipy import sparse

from .._data.containers import Container
from .._data.target import Target
from .pipeline import unwrap
from .target import class_lists
from .tasks import task_of

# What a loss reads: `predict`, `predict_proba`, scores that only rank the rows, or a
# survival model's prediction with the sign that makes it high for an early event.
Response = Literal["predict", "probabilities", "ranks", "risks"]


def offers(estimator: Any, response: Response) -> bool:
    if response == "ranks" and hasattr(estimator, "decision_function"):
        return True
    predicts = response in ("predict", "risks")
    return hasattr(estimator, "predict" if predicts else "predict_proba")


def respond(
    estimator: Any, X: Container, target: Target, response: Response
) -> np.ndarray:
    """Probabilities keep the model's dtype, on which scikit-learn's clipping rests."""
    if response == "predict":
        return target.encode(estimator.predict(X))
    if response == "risks":
        return _risk_sign(estimator) * target.encode(estimator.predict(X))
    if response == "ranks" and hasattr(estimator, "decision_function"):
        shares = from_margins(estimator.decision_function(X))
    else:
        shares = estimator.predict_proba(X)
    return from_shares(estimator, shares, target)


def _risk_sign(estimator: Any) -> int:
    """Some survival models predict a time. Only their own `score` tells in public."""
    if task_of(estimator) != "survival model":
        return 1
    # The innermost model, as a search or a wrapper scores by another measure.
    model = copy.copy(unwrap(estimator)[1])
    model.predict = lambda *_, **__: np.array([2.0, 1.0])
    X = np.ones((2, getattr(model, "n_features_in_", 1)))
    y = np.array([(True, 1.0), (True, 2.0)], dtype=[("event", bool), ("time", float)])
    with suppress(Exception):
        if (index := model.score(X, y)) in (0, 1):
            return 1 if index else -1
    # So may a subclass.
    mixin = sys.modules["sksurv.base"].SurvivalAnalysisMixin
    return 1 if mixin.score(model, X, y) else -1


def from_margins(margins: np.ndarray) -> np.ndarray:
    """A column per class that ranks the rows as its margins do."""
    margins = np.asarray(margins, np.float64).reshape(len(margins), -1)
    # Unlike the logistic function, this does not round large margins into ties.
    squashed = margins / (1 + np.abs(margins))
    if margins.shape[1] > 1:
        return (1 + squashed) / 2
    return np.hstack([1 - squashed, 1 + squashed]) / 2


def from_shares(estimator: Any, shares: Any, target: Target) -> np.ndarray:
    """What `predict_proba` gave, in the target's columns."""
    if isinstance(shares, list):
        shares = np.hstack(shares)
    shares = np.asarray(shares.toarray() if sparse.issparse(shares) else shares)
    columns = target.columns_of(class_lists(estimator))
    if 2 * shares.shape[1] == len(columns):  # multilabel: each label's own chance
        shares = np.dstack([1 - shares, shares]).reshape(len(shares), -1)
    dtype = np.result_type(shares.dtype, np.float16)
    values = np.zeros((len(shares), target.values.shape[1]), dtype)
    values[:, columns] = shares
    return values
