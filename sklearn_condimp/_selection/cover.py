"""Never drop a feature in the same round as its stand-in."""

import numpy as np

from .._conditioning.learners.columns import unexplained
from .._conditioning.sampler import Context
from .._method import Measurement
from .._results.importance import ImportanceResult

# A round may not raise a dropped feature's unexplained variance over this many times:
# its low importance was measured given the others that the round drops.
_MAX_GROWTH = 2.0
_ROUNDING = 1e-3  # of a feature's variance: less is no growth, even from 0
_MAX_TERMS = 192  # of the stand-ins; a fit then takes a few milliseconds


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
        self.given: set[int] = set()
        if not given:
            return
        encoding = context.encoding
        columns = np.concatenate([context.columns_of[other] for other in given])
        terms = encoding.terms_of(np.append(columns, encoding.n_columns + columns))
        self.target = encoding.read(encoding.terms_of(context.columns_of[feature]))
        if len(terms) > _MAX_TERMS:
            products = np.abs(self.target @ encoding.read(terms).T).max(axis=0)
            terms = terms[np.argsort(-products)[:_MAX_TERMS]]
        self.encoding, self.terms = encoding, terms
        self.targeters = encoding.feature_of[encoding.column_of[terms]]
        # The rule also sees products and ratios, which this additive fit does not.
        before = np.minimum(self._unexplained(set()), 1 - redundancy)
        self.limit = _MAX_GROWTH * before + _ROUNDING
        if self.limit.min() < 1:
            self.given = set(self.targeters.tolist())

    def holds_without(self, gone: set[int]) -> bool:
        if self.given.isdisjoint(gone):
            return True
        return bool((self._unexplained(gone) <= self.limit).all())

    def _unexplained(self, gone: set[int]) -> np.ndarray:
        """A share per term of the feature: a group may have one copied column."""
        terms = self.terms[~np.isin(self.targeters, list(gone))]
        return unexplained(self.encoding.read(terms), self.target)
