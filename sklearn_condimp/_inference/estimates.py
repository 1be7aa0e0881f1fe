"""What remains of each feature once its rows have been summed up."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from .._conditioning.sampler import Conditioning
from .._data.dataset import Segments
from .._losses import AnyLoss
from .slopes import Slopes


class Caveat(Enum):
    """Why a feature's importance or p-value may be far off."""

    STRUCTURE = "may be a proxy for a pattern in other features"
    ORDER = "it and y both resemble neighbouring rows"
    LEVELS = "may be a proxy for an ID or text"


class Effect(NamedTuple):
    """Of one column. The numbers are None if they are all unknown."""

    levels: Sequence[Hashable] = (None,)  # None stands for a number's slope
    # (4, n_levels, n_outputs): the estimates, their errors, and the intervals' ends.
    numbers: np.ndarray | None = None
    reason: str = ""  # why any is NaN
    is_unsettled: bool = False  # confounding that was missed may still move them
    values: np.ndarray | None = None  # of a numeric column, where its curve is known
    curve: np.ndarray | None = None  # (3, n_outputs, n_values): with the band's ends
    deciles: np.ndarray | None = None
    unit: str = ""
    slopes: Slopes | None = None  # from which the numbers were made
    # A category's reference level, or for one of a set of dummies the reference column.
    reference: Hashable = None


@dataclass(frozen=True)
class Estimate:
    """The first axis of the first three is for all rows, and then for each segment."""

    parts: np.ndarray  # (1 + n_segments, n_parts): the importance is their mean
    errors: np.ndarray
    pvalues: np.ndarray
    conditioning: Conditioning = field(default_factory=Conditioning)  # without arrays
    caveat: Caveat | None = None
    is_serial: bool = False  # its test allowed for autocorrelation
    n_moved: int = 0  # rows that were given another row's value
    n_exchanged: int = 0  # rows that took part
    by_row: np.ndarray | float = 0.0  # on request: each judged row's importance
    effects: dict[int, Effect] = field(default_factory=dict)  # by column
    segment_effects: list[dict[int, Effect]] = field(default_factory=list)
    heterogeneity: float = np.nan  # the p-value for equal slopes in all segments

    @property
    def permuted_fraction(self) -> float:
        return self.n_moved / max(self.n_exchanged, 1)


class Joint(NamedTuple):
    """Features that are significant together, though none is alone."""

    features: list[int]
    are_copies: bool  # they all but determine one another


@dataclass(frozen=True)
class Estimates:
    by_feature: dict[int, Estimate]
    degrees: np.ndarray  # of freedom, for all rows and each segment. 0: no errors.
    predictions: np.ndarray  # (n_rows, n_outputs), before any exchange
    n_judged: np.ndarray  # (n_rows,): how many each of those is the mean of
    baseline: np.ndarray  # the score before any exchange, like `degrees`
    horizon: float | None = None  # of the survival times that effects are on
    is_time_ordered: bool = False  # the rows were declared a series, and so filtered
    together: list[Joint] = field(default_factory=list)

    @classmethod
    def join(cls, blocks: list["Estimates"], wanted: np.ndarray) -> "Estimates":
        """Join the blocks. A `wanted` feature that is in none is one that is unused."""
        found = {j: one for block in blocks for j, one in block.by_feature.items()}
        parts = np.zeros_like(next(iter(found.values())).parts)
        idle = Estimate(parts, np.zeros(len(parts)), np.ones(len(parts)))
        return replace(
            blocks[0], by_feature={j: found.get(j, idle) for j in wanted.tolist()}
        )

    def without_void_segments(
        self, loss: AnyLoss, segments: Segments | None
    ) -> "Estimates":
        """Blank the segments on which the loss is undefined.

        On rows of one class, F1 and its kin may give 0 for whatever is predicted.
        """
        if segments is None:
            return self
        parts = np.array([one.parts for one in self.by_feature.values()])
        is_void = np.append(False, np.isnan(parts[:, 1:]).any(axis=(0, 2)))
        for k in range(1, len(is_void)):
            if loss.target.classes and not (loss.is_separable or parts[:, k].any()):
                y = loss.target.values[segments.codes == k - 1]
                is_void[k] = parts[:, 0].any() and (y == y[:1]).all()
        parts[:, is_void] = np.nan
        pairs = zip(self.by_feature.items(), parts, strict=True)
        by_feature = {j: replace(one, parts=kept) for (j, one), kept in pairs}
        return replace(self, by_feature=by_feature, degrees=self.degrees * ~is_void)
