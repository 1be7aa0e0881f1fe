from enum import IntEnum
from typing import Any

import numpy as np

from .exchange import Donors
from .walk import Walk

class Kind(IntEnum):
    SQUARED = 0
    ABSOLUTE = 1
    LOG = 2
    MISCLASSIFICATION = 3

class RowLoss:
    def __init__(
        self, kind: int, targets: np.ndarray, scales: np.ndarray, n_classes: int
    ) -> None: ...
    def __call__(self, predictions: np.ndarray, rows: np.ndarray) -> np.ndarray: ...

class Tally:
    def __init__(
        self, loss: RowLoss, sums: Any, weights: np.ndarray, n_repeats: int
    ) -> None: ...
    def count_rows(self, rows: np.ndarray, pool: np.ndarray, scale: float) -> None: ...
    def start_tree(
        self, values: np.ndarray, rows: np.ndarray, leaves: np.ndarray, scale: float
    ) -> None: ...
    def add_walk(
        self, walk: Walk, donors: Donors, features: np.ndarray, seed: int
    ) -> np.ndarray: ...
    def add_leaves(
        self, slot: int, leaves: np.ndarray, donors: np.ndarray
    ) -> float: ...
