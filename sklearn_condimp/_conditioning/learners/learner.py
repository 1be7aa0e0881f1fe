"""What a learner is asked, and what it answers."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..._runtime.lazy import lazy
from .encoding import Encoding

DEFAULT_THRESHOLD = 0.95  # as in Debeer and Strobl (2020)
DETERMINED = 1e-4  # below this unexplained share, the residual is rounding error


@dataclass(frozen=True)
class Task:
    """Predict the columns in `feature` from those in the mask `allowed`."""

    feature: np.ndarray
    allowed: np.ndarray
    threshold: float  # the 1 - p at which a column is taken in. At 0, all are.
    strengths: np.ndarray | None = None  # from `rank_columns`; it only saves work


@dataclass(frozen=True)
class Prediction:
    """Arrays are (n_targets, n_rows), in units of the targets' standard deviation."""

    targets: np.ndarray  # the feature as numbers; centred, and 0 where not `present`
    predicted: np.ndarray
    present: np.ndarray | None  # (n_rows,): the rows that have a value. None: all.
    columns: np.ndarray  # those that `predicted` rests on, the weightiest first
    error: float  # the share of the targets that it would leave unexplained on new rows
    degrees: float  # of freedom: how far it has adapted to these rows
    nonlinear: np.ndarray | None  # what `predicted` adds to a line in the scores

    @lazy
    def residuals(self) -> np.ndarray:
        residuals = self.targets - self.predicted
        return residuals if self.present is None else residuals * self.present


class Learner(Protocol):
    def fit(self, encoding: Encoding, task: Task) -> Prediction: ...
