import numpy as np

from .exchange import Donors
from .losses import LeafLoss
from .records import Sums
from .walk import Walk

class Accumulator:
    @property
    def segment_totals(self) -> np.ndarray: ...
    def __init__(
        self,
        loss: LeafLoss,
        targets: np.ndarray,
        weights: np.ndarray,
        n_repeats: int,
        sums: Sums,
        segment_of: np.ndarray | None = None,
    ) -> None: ...
    def start_tree(
        self, values: np.ndarray, rows: np.ndarray, leaves: np.ndarray, scale: float
    ) -> None: ...
    def count_tree(self, pool: np.ndarray) -> None: ...
    def add_walk(
        self,
        walk: Walk,
        donors: Donors,
        features: np.ndarray,
        seed: int,
        repeats: range,
    ) -> np.ndarray: ...
    def add_leaves(
        self, slot: int, leaves: np.ndarray, donors: np.ndarray
    ) -> float: ...
