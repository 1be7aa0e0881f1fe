import numpy as np

from .exchange import Grid
from .matrix import Matrix
from .records import Search
from .splits import Cutpoints

class GreedyGrid(Grid):
    def __init__(
        self,
        X: Matrix,
        cutpoints: Cutpoints,
        sample: np.ndarray,
        pool: np.ndarray,
        search: Search,
    ) -> None: ...
    @property
    def gains_by_column(self) -> np.ndarray: ...
