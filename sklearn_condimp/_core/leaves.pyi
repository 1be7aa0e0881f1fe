import numpy as np

def boost(
    bins: np.ndarray,
    residuals: np.ndarray,
    n_trees: int,
    depth: int,
    rate: float,
    min_rows: int,
) -> tuple[np.ndarray, np.ndarray]: ...
