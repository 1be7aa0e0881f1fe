import numpy as np

from .exchange import Grid
from .matrix import Matrix
from .splits import Cutpoints

class FullGrid(Grid):
    def __init__(
        self,
        X: Matrix,
        cutpoints: Cutpoints,
        columns: np.ndarray,
        owners: np.ndarray,
        n_owners: int,
        pool: np.ndarray,
    ) -> None: ...
    def chi_squared(self) -> tuple[np.ndarray, np.ndarray]: ...
    def condition(self, owner_of_slot: np.ndarray, conditions: np.ndarray) -> None: ...
