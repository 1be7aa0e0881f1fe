"""The unconditional rule, whose interface the other rules fill in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.exchange import Grid
from .._core.matrix import Matrix
from .._data.features import Features
from .._data.table import Table
from .._models.model import Model
from .._models.trees import Tree
from .basis import Basis
from .lineup import Lineups


@dataclass(frozen=True)
class Context:
    """What a rule is told. `forced` maps a feature to its conditioning set."""

    table: Table
    features: Features
    visible: np.ndarray  # the features that reach the model's last step
    used: np.ndarray  # the features that some tree splits on
    threshold: float | None
    forced: dict[int, np.ndarray]
    strata: np.ndarray | None
    subjects: np.ndarray | None
    pool_share: float
    seed: int


@dataclass(frozen=True)
class Plan:
    """What a worker needs to exchange one block of features in one model."""

    features: np.ndarray
    lineups: Lineups

    def new_pairs(self) -> np.ndarray:
        """Counters for `grid` to note what it conditions on, where that varies."""
        return np.zeros((len(self.features), 0), dtype=np.int32)

    def grid(
        self,
        model: Model,
        X: Matrix,
        trees: list[Tree],
        pool: np.ndarray,
        seed: int,
        pairs: np.ndarray,
    ) -> Grid:
        """The cells in which the rows of `pool` are exchanged for these trees."""
        return Grid()


class Rule:
    """Conditions on nothing but the strata. Features are handled a block at a time."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @cached_property
    def basis(self) -> Basis:
        c = self.context
        return Basis(c.table, c.features, c.seed, c.strata, c.subjects)

    def start(self, block: np.ndarray) -> None:
        self.block, self.mismatch = block, np.zeros(len(block))
        n_rows = self.context.table.values.shape[0]
        self.lineups = Lineups(len(block), 0, n_rows, self.context.strata, window=0)

    def plan(self, model: Model) -> Plan:
        return Plan(self.block, self.lineups)

    def describe(self, pairs: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """The conditioning set and the redundancy of each feature in the block."""
        return [np.arange(0)] * len(self.block), np.zeros(len(self.block))

    def given(self, feature: int, conditioned_on: np.ndarray) -> np.ndarray:
        """The features whose effect the feature's test may take for granted."""
        return conditioned_on
