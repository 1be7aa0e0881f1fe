import numpy as np

def sum_subtrees(
    left: np.ndarray, right: np.ndarray, leaves: np.ndarray, per_row: np.ndarray
) -> np.ndarray: ...
