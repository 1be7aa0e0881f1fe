import numpy as np

def boost(
    bins: np.ndarray, residuals: np.ndarray, n_trees: int, rate: float, min_rows: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def find_leaves(
    bins: np.ndarray, columns: np.ndarray, cuts: np.ndarray
) -> tuple[np.ndarray, int]: ...
def nearest_gaussians(
    points: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def explained_by_cells(
    fine: np.ndarray, side: int, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def choose_centres(
    points: np.ndarray, luck: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]: ...
