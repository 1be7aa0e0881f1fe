import numpy as np

class Ridge:
    size: int
    penalty: float
    squares: float
    trace: float
    least_tail: float
    targets: np.ndarray
    terms: np.ndarray
    residuals: np.ndarray
    probes: np.ndarray
    tails: np.ndarray
    coefficients: np.ndarray
    def __init__(
        self, targets: np.ndarray, n_rows: float, gram: np.ndarray | None = None
    ) -> None: ...
    def plus(
        self, values: np.ndarray, spent: float, known: np.ndarray | None = None
    ) -> Ridge: ...
    def less(self, offsets: np.ndarray) -> Ridge: ...
    def take_out_of(self, values: np.ndarray) -> np.ndarray: ...
    def evidence(self, terms: np.ndarray, tails: np.ndarray) -> np.ndarray: ...
