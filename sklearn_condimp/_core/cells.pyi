import numpy as np

def explain_by_columns(
    bins: np.ndarray,
    n_bins: np.ndarray,
    columns: np.ndarray,
    residual: np.ndarray,
    target: np.ndarray,
) -> np.ndarray: ...
def explain_by_pairs(
    positions: np.ndarray,
    columns: np.ndarray,
    n_rows: int,
    side: int,
    residual: np.ndarray,
    target: np.ndarray,
) -> np.ndarray: ...
