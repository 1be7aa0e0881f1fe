from typing import Any

import numpy as np

from .matrix import Matrix

class Walk:
    def __init__(
        self,
        X: Matrix,
        tree: Any,
        columns: np.ndarray,
        feature_of: np.ndarray,
        n_features: int,
        rows: np.ndarray,
    ) -> None: ...
    @property
    def routes(self) -> tuple[np.ndarray, np.ndarray]: ...
