"""The models, the rows that judge them and the loss: all that steps 3 to 7 need."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from .._data.dataset import Dataset
from .._data.features import Features
from .._data.table import Table
from .._data.target import Target
from .._inputs.options import Options
from .._losses import AnyLoss
from .._models.bags import HELD_OUT, out_of_bag
from .._models.model import Model
from .._models.trees import Link, Tree
from .._runtime.exceptions import Finding
from .._runtime.parallel import lazy
from .splits import Splits

# Of the rows. Weighing so few up moves an importance by less than its noise, and would
# cost a second pass over the bags.
_FEW_COPIES = 0.04

_MIN_SPREAD_IN_FOLDS = 0.5  # of a column's variance; importances shrink with it
_NARROW_PVALUE = 1e-5  # keeps a wide table with small folds silent


@dataclass(frozen=True)
class Rows:
    """The rows that a tree is judged on: `held_out`, or else its out-of-bag ones."""

    held_out: np.ndarray | None
    # Out-of-bag only: which of the training rows have weight, and so are in the table.
    kept: np.ndarray
    # Where heavy rows are rarely out-of-bag, the others are no fair sample of donors.
    uneven: bool = False
    borrows: bool = False  # whether all rows serve as donors, and not only the judged
    copies: np.ndarray | None = None  # out-of-bag only: a label per training row

    def judged(self, tree: Tree) -> np.ndarray:
        """Return the rows on which this tree is judged."""
        if self.held_out is not None:
            return self.held_out
        mask = out_of_bag(tree, len(self.kept), self.copies)
        mask = mask if self.kept.all() else mask[self.kept]
        return np.flatnonzero(mask).astype(np.int32)

    def everyone(self) -> np.ndarray:
        """Return the rows on which any tree may be judged."""
        if self.held_out is not None:
            return self.held_out
        return np.arange(np.count_nonzero(self.kept), dtype=np.int32)

    def pool(self, judged: np.ndarray) -> np.ndarray:
        """Return the rows among which values are exchanged."""
        if not self.borrows:
            return judged
        return np.arange(np.count_nonzero(self.kept), dtype=np.int32)


@dataclass(frozen=True)
class Fold:
    """A fitted model with the rows that judge it."""

    model: Model
    rows: Rows
    link: Link | None = None  # from the model's predictions to those that are judged

    def coverage(self, n_rows: int) -> np.ndarray:
        """Count the trees that judge each row. A model without trees counts as 1."""
        counts = np.zeros(n_rows, dtype=np.int32)
        if self.rows.held_out is not None:
            counts[self.rows.held_out] = max(1, len(self.model.trees))
        else:
            for tree in self.model.trees:
                counts[self.rows.judged(tree)] += 1
        return counts


@dataclass(frozen=True)
class Study:
    """The fitted models, their held-out rows and the loss, for one set of options."""

    # These three are of the rows as they were given.
    data: Dataset
    target: Target
    splits: Splits  # of the estimator's `cv`
    # All else is of the rows with weight.
    table: Table
    folds: list[Fold]
    loss: AnyLoss
    options: Options
    seed: int
    remedy: str = HELD_OUT  # what a message advises where out-of-bag rows will not do
    per_tree: bool = False  # the trees' losses are averaged, and not their predictions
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

    @lazy
    def subjects(self) -> np.ndarray | None:
        """Each row's independent unit: its group, or else its set of copies."""
        groups, copies = self.data.groups, self.data.copies
        if copies is None or not self.data.has_copies:
            return None if groups is None else groups[self.data.rows]
        if groups is None:
            return copies[self.data.rows]
        # Copies that were given different groups all count to the lowest of those.
        lowest = np.full(copies.max() + 1, groups.max())
        np.minimum.at(lowest, copies, groups)
        return np.unique(lowest[copies], return_inverse=True)[1][self.data.rows]

    @property
    def visible(self) -> np.ndarray:
        """A mask of the features that reach the last step of some fold's model."""
        reached = np.hstack([fold.model.visible for fold in self.folds])
        return np.isin(np.arange(len(self.features)), reached)

    @lazy
    def used(self) -> np.ndarray:
        """A mask of the features whose exchange can change some prediction."""
        target, response = self.loss.target, self.loss.response
        masks = [fold.model.used_features(target, response) for fold in self.folds]
        return np.logical_or.reduce(masks)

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
        if self.is_out_of_bag:
            (fold,) = self.folds
            return len(fold.rows.judged(fold.model.trees[0])) / len(self.weights)
        sizes = [len(fold.rows.everyone()) for fold in self.folds]
        return float(np.mean(sizes)) / len(self.weights)


def regroup(study: Study, features: Features) -> Study:
    """Return the study with `features`, each of which is a union of its own."""
    folds = [replace(fold, model=fold.model.regroup(features)) for fold in study.folds]
    return replace(study, data=replace(study.data, features=features), folds=folds)


def is_narrow(folds: list[Fold], table: Table) -> np.ndarray:
    """Mask the columns that vary little within the folds, by an F test."""
    moments = []
    for fold in folds:
        values = table.values[fold.rows.held_out].astype(np.float64)
        counts = np.full(values.shape[1], values.shape[0])
        if sparse.issparse(values):
            values = sparse.csr_array(values)
        else:
            counts = np.isfinite(values).sum(axis=0)
            values[~np.isfinite(values)] = 0
        moments.append((counts, values.sum(axis=0), (values**2).sum(axis=0)))
    counts, sums, squares = np.array(moments).transpose(1, 0, 2)
    n_rows, n_folds = counts.sum(axis=0), (counts > 0).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        within = np.maximum(np.nansum(squares - sums**2 / counts, axis=0), 0)
        total = squares.sum(axis=0) - sums.sum(axis=0) ** 2 / n_rows
        variance = within / (n_rows - n_folds)
        ratio = (total - within) / (n_folds - 1) / variance
        return (
            (total > 1e-13 * squares.sum(axis=0))
            & (variance < _MIN_SPREAD_IN_FOLDS * total / (n_rows - 1))
            & (fdtrc(n_folds - 1, n_rows - n_folds, ratio) < _NARROW_PVALUE)
        )
