"""A model inside a TransformedTargetRegressor, whose trees work on another scale."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline

from .._data.target import Target
from .pipeline import unwrap
from .target import read_target

Link = Callable[[np.ndarray], np.ndarray]  # of (n_rows, n_outputs), to the user's scale


def transforms_target(model: object) -> bool:
    """A subclass may predict anything."""
    return getattr(type(model), "predict", None) is TransformedTargetRegressor.predict


def unwrap_transformed(
    estimator: Any, target: Target
) -> tuple[Any, Target, Link | None]:
    """The model inside with its own target, or else the two as they are."""
    steps, final = unwrap(estimator)
    if not transforms_target(final):
        return estimator, target, None
    inner = make_pipeline(*steps, final.regressor_) if steps else final.regressor_
    # In the precision of y, since the trees' values are compared with it.
    y = final.transformer_.transform(target.y.reshape(target.values.shape).copy())
    inner_target = read_target(y, len(target.values), unwrap(inner)[1])
    return inner, inner_target, partial(_invert, final.transformer_)


def _invert(transformer: Any, predictions: np.ndarray) -> np.ndarray:
    values = np.asarray(transformer.inverse_transform(predictions.copy()), np.float64)
    if not np.isfinite(values).all():
        raise ValueError(
            "The target's inverse transform gave NaN or infinity for an out-of-bag "
            "prediction. Use one that is finite over the whole range of y."
        )
    return values.reshape(predictions.shape)
