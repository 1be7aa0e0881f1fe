"""From a booster's raw sums, (n_rows, n_outputs), to its prediction.

That of a classifier is a probability for each class.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

Link = Callable[[np.ndarray], np.ndarray]


def identity(raw: np.ndarray) -> np.ndarray:
    return raw


def signed_square(raw: np.ndarray) -> np.ndarray:
    return raw * np.abs(raw)


def softplus(raw: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, raw)


def logistic(raw: np.ndarray, slope: float = 1.0) -> np.ndarray:
    return special.expit(slope * raw)


def two_classes(raw: np.ndarray, slope: float = 1.0) -> np.ndarray:
    second = logistic(raw, slope)
    return np.hstack([1 - second, second])


def softmax(raw: np.ndarray) -> np.ndarray:
    return special.softmax(raw, axis=1)
