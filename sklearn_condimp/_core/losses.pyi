from collections.abc import Callable

import numpy as np

class LeafLoss: ...

class FunctionLoss(LeafLoss):
    def __init__(
        self, function: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> None: ...

class SquaredLoss(LeafLoss):
    def __init__(self, scales: np.ndarray) -> None: ...

class MisclassificationLoss(LeafLoss):
    def __init__(self, n_classes: int) -> None: ...
