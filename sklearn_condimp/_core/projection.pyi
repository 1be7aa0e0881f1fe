import numpy as np

from .matrix import Matrix
from .records import Nodes

class Projector:
    def __init__(
        self,
        X: Matrix,
        unordered: np.ndarray,
        tree: Nodes,
        donors: np.ndarray,
        judged: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        min_split: int,
    ) -> None: ...
    def add_predictions(
        self,
        known: np.ndarray,
        columns: np.ndarray,
        trend: np.ndarray,
        penalties: np.ndarray,
        n_tree_cuts: int,
        seed: int,
        out: np.ndarray,
    ) -> None: ...

def squared_errors(
    sums: np.ndarray, counts: np.ndarray, y: np.ndarray
) -> np.ndarray: ...
