import numpy as np

def weight_before(
    keys: np.ndarray,
    below: np.ndarray,
    up_to: np.ndarray,
    positions: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray: ...
