"""Never drop a feature in the same round as its stand-in."""

import numpy as np

from .._conditioning.sampler import Context
from .._method import Measurement
from .._regression.solver import Regression, Rows, stack
from .._results.importance import ImportanceResult

# A round may not raise a dropped feature's unexplained variance over this many times:
# its low importance was measured given the others that the round drops.
_MAX_GROWTH = 2.0
_ROUNDING = 1e-3  # of a feature's variance: less is no growth, even from 0


def separable(
    first: Measurement,
    result: ImportanceResult,
    kept: np.ndarray,
    candidates: np.ndarray,
    limit: int,
) -> list[int]:
    """The first `limit` of the `candidates` that can go together.

    Those are positions in `result`, which is about the features `kept` of `first`.
    """
    position_of = {name: j for j, name in enumerate(first.result.feature_names)}
    going: dict[int, _Cover] = {}
    for at in candidates:
        feature = int(kept[at])
        names = result.conditioned_on[result.feature_names[at]]
        given = [position_of[name] for name in names]
        cover = _Cover(first.context, feature, given, result.redundancy[at])
        gone = {*going, feature}
        # Both ways: a column stands in for a flag made from it, not the reverse.
        affected = [c for c in going.values() if feature in c.given]
        if all(c.holds_without(gone) for c in (cover, *affected)):
            going[feature] = cover
        if len(going) == limit:
            break
    return list(going)


class _Cover:
    """How well the features that one feature was conditioned on stand in for it."""

    def __init__(
        self, context: Context, feature: int, given: list[int], redundancy: float
    ) -> None:
        self.given, self.context = set(given), context
        columns = context.columns_of[feature].tolist()
        self.target = stack([context.design[j].ranked for j in columns])
        if given:
            # The rule also sees curves and products, which this linear fit does not.
            before = np.minimum(self._unexplained(set()), 1 - redundancy)
            self.limit = _MAX_GROWTH * before + _ROUNDING

    def holds_without(self, gone: set[int]) -> bool:
        if self.given.isdisjoint(gone) or self.limit.min() >= 1:
            return True
        return bool((self._unexplained(gone) <= self.limit).all())

    def _unexplained(self, gone: set[int]) -> np.ndarray:
        """Return a share per term, as only one of a group's columns may be copied."""
        design, is_given = self.context.design, list(self.given - gone)
        columns = np.flatnonzero(np.isin(self.context.feature_of, is_given))
        fit = Regression.linear(
            design.terms(columns, ranked=True), design.n_rows, Rows()
        )
        kept = max(1 - fit.n_parameters / design.n_rows, 0.1)
        return np.square(fit.residuals(self.target)).mean(axis=0) / kept**2
