"""The models, the rows that judge them and the loss: all that steps 3 to 7 need."""

from dataclasses import dataclass, field

import numpy as np

from .._data.dataset import Dataset
from .._data.features import Features
from .._data.table import Table
from .._data.target import Target
from .._inputs.options import Options
from .._losses import AnyLoss
from .._runtime.findings import Finding
from .._runtime.lazy import lazy
from .folds import Fold
from .splits import Splits

# Of the rows. Weighing so few up moves an importance by less than its noise, and would
# cost a second pass over the bags.
_FEW_COPIES = 0.04


@dataclass(frozen=True)
class Study:
    # These three are of the rows as they were given.
    data: Dataset
    target: Target
    splits: Splits  # of the estimator's `cv`
    # All else is of the rows with weight.
    table: Table
    folds: list[Fold]
    loss: AnyLoss
    subjects: np.ndarray | None  # the groups, or else the copies of a row
    per_tree: bool  # the trees' losses are averaged, and not their predictions
    options: Options
    seed: int
    remedy: str  # what a message advises where out-of-bag rows will not do
    is_training_data: bool = False  # the trees prove it, though it was to be held out
    findings: list[Finding] = field(default_factory=list)  # about the rows

    @property
    def features(self) -> Features:
        return self.data.features

    @lazy
    def weights(self) -> np.ndarray:
        return self.data.weights[self.data.rows]

    @property
    def strata(self) -> np.ndarray | None:
        return None if self.data.strata is None else self.data.strata[self.data.rows]

    @property
    def is_out_of_bag(self) -> bool:
        return self.folds[0].rows.held_out is None

    @lazy
    def coverage(self) -> np.ndarray:
        """The number of trees that judge each row."""
        return np.sum([fold.coverage(len(self.weights)) for fold in self.folds], axis=0)

    @property
    def is_uneven(self) -> bool:
        """Whether heavy or copied rows are out-of-bag less often than the others."""
        rows = self.folds[0].rows
        if rows.uneven or rows.copies is None:
            return rows.uneven
        return bool(rows.copies.max() + 1 < (1 - _FEW_COPIES) * len(rows.copies))

    @property
    def judged_share(self) -> float:
        """Of the rows: those that judge one tree, or one fold's model."""
        return float(np.mean([f.n_judged() for f in self.folds])) / len(self.weights)
