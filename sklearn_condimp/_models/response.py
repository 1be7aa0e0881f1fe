"""What a model predicts, in the form of a `Target`'s values."""

from typing import Any, Literal

import numpy as np
from scipy import sparse

from .._data.containers import Container
from .._data.target import Target, class_lists

# What a loss reads: `predict`, `predict_proba`, or scores that only rank the rows.
Response = Literal["predict", "probabilities", "ranks"]


def offers(estimator: Any, response: Response) -> bool:
    if response == "ranks" and hasattr(estimator, "decision_function"):
        return True
    return hasattr(estimator, "predict" if response == "predict" else "predict_proba")


def respond(
    estimator: Any, X: Container, target: Target, response: Response
) -> np.ndarray:
    """Probabilities keep the model's dtype, on which scikit-learn's clipping rests."""
    if response == "predict":
        return target.encode(estimator.predict(X))
    if response == "ranks" and hasattr(estimator, "decision_function"):
        shares = from_margins(estimator.decision_function(X))
    else:
        shares = estimator.predict_proba(X)
    return from_shares(estimator, shares, target)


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
