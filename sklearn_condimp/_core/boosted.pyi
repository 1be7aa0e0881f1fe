import numpy as np

from .records import BinnedTrees

class BoostedWalk:
    def __init__(self, trees: BinnedTrees, slot_of: np.ndarray) -> None: ...
    def add(self, old: np.ndarray, new: np.ndarray, sums: np.ndarray) -> None: ...
