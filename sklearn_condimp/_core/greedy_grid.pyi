from typing import Any

import numpy as np

from .exchange import Grid
from .matrix import Matrix
from .splits import Cutpoints

class GreedyGrid(Grid):
    def __init__(
        self,
        X: Matrix,
        cutpoints: Cutpoints,
        sample: np.ndarray,
        pool: np.ndarray,
        search: Any,
    ) -> None: ...
    def explained(self, slot: int) -> np.ndarray: ...
