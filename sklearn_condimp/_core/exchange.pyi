import numpy as np

from .records import Orderings

class Grid:
    def cells(self, slot: int, pool_size: int) -> np.ndarray: ...

class Donors:
    def __init__(self, table: np.ndarray) -> None: ...
    def sample(self, slot: int, feature: int, seed: int, repeat: int) -> np.ndarray: ...

class Exchange(Donors):
    def __init__(
        self,
        pool: np.ndarray,
        n_rows: int,
        orderings: Orderings,
        grid: Grid,
        counts: np.ndarray,
    ) -> None: ...
