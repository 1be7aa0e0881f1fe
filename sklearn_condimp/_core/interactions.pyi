import numpy as np

def screen_products(
    terms: np.ndarray,
    tails: np.ndarray,
    residual: np.ndarray,
    n_leading: int,
    most: int,
) -> tuple[np.ndarray, np.ndarray, int]: ...
def multiply(terms: np.ndarray, factors: np.ndarray) -> np.ndarray: ...
def find_steps(
    sums: np.ndarray, counts: np.ndarray, penalty: float, smallest: float
) -> np.ndarray: ...
