"""What all samplers share, and the one that conditions on nothing but the strata."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core.exchange import Grid
from .._core.matrix import Matrix
from .._core.records import Orderings
from .._data.dataset import Partition
from .._data.table import Table
from .._models.inputs import Space
from .._models.trees import Tree
from .._regression.design import Design
from .._regression.solver import DETERMINED
from .._runtime.parallel import lazy
from .index import Prediction, Task
from .ordering import pack_orderings


@dataclass(frozen=True)
class Context:
    """What a sampler is fitted on."""

    table: Table
    feature_of: np.ndarray  # (n_columns,): the feature that each column belongs to
    can_shift: np.ndarray  # (n_columns,): whether the model takes new values of it
    visible: np.ndarray  # (n_features,): whether it reaches the model's last step
    used: np.ndarray  # (n_features,): whether it can change a prediction
    threshold: float | None
    forced: dict[int, np.ndarray]  # conditioning sets that the user chose
    regressor: Any  # the `conditioning_estimator`, if any
    strata: np.ndarray | None
    subjects: np.ndarray | None
    has_groups: bool  # else the subjects are the copies of a row
    pool_share: float  # of the rows: those that one exchange draws on
    seed: int

    @lazy
    def design(self) -> Design:
        return Design(self.table, self.visible[self.feature_of], self.subject_partition)

    def with_design_of(self, other: "Context") -> "Context":
        """Spare encoding a table that `other` has too, in other features."""
        vars(self)["design"] = other.design
        return self

    def task(self, features: list[int], given: np.ndarray, threshold: float) -> Task:
        """Ask for a prediction of `features` from the others in the mask `given`."""
        is_own = np.zeros(len(given), dtype=bool)
        is_own[features] = True
        is_own = is_own[self.feature_of]
        allowed = np.flatnonzero(given[self.feature_of] & ~is_own)
        return Task(
            self.design,
            np.flatnonzero(is_own),
            allowed,
            threshold,
            self.strata_partition,
        )

    def __sizeof__(self) -> int:
        # Dask sends an argument to its workers just once if it looks large.
        return self.table.values.data.nbytes

    @lazy
    def subject_partition(self) -> Partition | None:
        return None if self.subjects is None else Partition.of(self.subjects)

    @lazy
    def strata_partition(self) -> Partition | None:
        return None if self.strata is None else Partition.of(self.strata)

    @property
    def strata_factors(self) -> tuple[Partition, ...]:
        return (self.strata_partition,) if self.strata_partition else ()

    @lazy
    def columns_of(self) -> list[np.ndarray]:
        ends = np.cumsum(Partition(self.feature_of).sizes)
        return np.split(np.argsort(self.feature_of, kind="stable"), ends[:-1])


@dataclass(frozen=True)
class Conditioning:
    """How one feature was conditioned on the others."""

    conditioned_on: np.ndarray = field(default_factory=lambda: np.arange(0))
    covers_all: bool = False  # the set stands for all visible features
    redundancy: float = 0.0
    mismatch: float = 0.0  # about the share by which distant donors inflate it
    mean: Prediction | None = None  # the feature's, given the others

    @property
    def is_determined(self) -> bool:
        """A feature that the others determine tells nothing beyond them."""
        # Bases can learn a step or a trait of a few units, which is left to the test.
        if (mean := self.mean) is None or mean.nonlinear is not None:
            return False
        return mean.error < DETERMINED and mean.present is None


@dataclass(frozen=True)
class Plan:
    """What a worker needs to draw donors for some features in one model."""

    features: np.ndarray  # int32 (n_slots,)
    orderings: Orderings
    # For input columns that get new values: the `fitted` of `_core.records.Shifts`.
    fitted: dict[int, np.ndarray]

    def grid(
        self, space: Space, X: Matrix, trees: list[Tree], pool: np.ndarray, seed: int
    ) -> tuple[Grid, np.ndarray | int]:
        """Return the cells in which the rows of `pool` are exchanged for these trees.

        With them come counts of what they condition on, if that varies by tree. Their
        sum goes to `Sampler.describe`.
        """
        return Grid(), 0


@dataclass(frozen=True)
class Sampler:
    """Permutes each of `features` uniformly within strata."""

    context: Context
    features: np.ndarray

    def plan(self, space: Space) -> Plan:
        """Return what the workers need to draw donors for a model of this `space`."""
        nothing = [None] * len(self.features)
        return Plan(self.features, pack_orderings(nothing, self.context.strata, 0), {})

    def describe(self, counts: np.ndarray | int) -> list[Conditioning]:
        """Tell how each feature was conditioned, given the sum of the grids' counts."""
        return [Conditioning()] * len(self.features)
