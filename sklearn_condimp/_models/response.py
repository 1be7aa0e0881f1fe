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
        margin = np.ravel(estimator.decision_function(X)).astype(np.float64)
        # Unlike the logistic function, this does not round large margins into ties.
        squashed = margin / (1 + np.abs(margin))
        shares = np.column_stack([1 - squashed, 1 + squashed]) / 2
    else:
        shares = estimator.predict_proba(X)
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
