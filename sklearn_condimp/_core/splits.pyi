import numpy as np

class Cutpoints:
    def __init__(
        self, columns: np.ndarray, thresholds: np.ndarray, n_columns: int
    ) -> None: ...
    @property
    def used_columns(self) -> np.ndarray: ...
