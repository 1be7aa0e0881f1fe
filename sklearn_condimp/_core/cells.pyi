import numpy as np

def explained_by_cells(
    bins: np.ndarray, pairs: np.ndarray, residual: np.ndarray, target: np.ndarray
) -> np.ndarray: ...
