import numpy as np

from .matrix import Matrix
from .records import Nodes, Shifts

class Walk:
    def __init__(
        self,
        X: Matrix,
        tree: Nodes,
        feature_of: np.ndarray,
        n_features: int,
        rows: np.ndarray,
        shifts: Shifts | None = None,
    ) -> None: ...
    @property
    def routes(self) -> tuple[np.ndarray, np.ndarray]: ...
