"""Backward elimination that never drops a feature together with its stand-in."""

from collections.abc import Callable
from itertools import count

import numpy as np
from scipy.stats import false_discovery_control

from ._learners.columns import unexplained
from ._result import ImportanceResult
from ._samplers.sampler import Context

# A round may not make this many times more of a dropped feature its own: its low
# importance was measured with the help of the others that the round drops.
_MAX_GROWTH = 2.0
_ROUNDING = 1e-3  # of a feature's variance: less is no growth, even from 0
_MAX_TERMS = 192  # of the stand-ins; a fit then takes a few milliseconds
_HOPELESS = 0.25  # a p-value that the removal of other weak features will not rescue


def eliminate(
    result: ImportanceResult,
    unconditional: np.ndarray,
    context: Context,
    n_to_keep: int | None,
    alpha: float,
    refit: Callable[[np.ndarray], ImportanceResult],
) -> np.ndarray:
    """Rank the features, 1 for those kept. With `n_to_keep` None, the significant.

    `refit` gives the result for a model of the features at the given positions.
    """
    n_features = len(result.feature_names)
    position_of = {name: j for j, name in enumerate(result.feature_names)}
    kept = np.arange(n_features)
    dropped: list[int] = []
    lowest = np.ones(n_features)  # each feature's p-value in its best round
    for n_rounds in count(1):
        order = _weakest_first(result, unconditional[kept])
        if n_to_keep is None:
            # A feature that matters given more features still does given fewer, though
            # a model of few features may be too noisy to show it.
            pvalues = np.minimum(result.pvalues, n_rounds * lowest[kept])
            lowest[kept] = np.minimum(lowest[kept], result.pvalues)
            candidates = _insignificant(pvalues, order, n_features, alpha)
        else:
            candidates = order[: (len(kept) - n_to_keep + 1) // 2]
        in_round: dict[int, _Cover] = {}
        for at in candidates:
            feature = int(kept[at])
            names = result.conditioned_on[result.feature_names[at]]
            given = [position_of[name] for name in names]
            cover = _Cover(context, feature, given, result.redundancy[at])
            gone = {*in_round, feature}
            # Both ways: a column stands in for a flag made from it, not the reverse.
            affected = [c for c in in_round.values() if feature in c.given]
            if all(c.holds_without(gone) for c in (cover, *affected)):
                in_round[feature] = cover
        dropped += in_round
        kept = np.setdiff1d(kept, list(in_round))
        if not in_round or len(kept) == (n_to_keep or 1):
            break
        result = refit(kept)
    ranking = np.ones(n_features, dtype=int)
    ranking[dropped] = np.arange(len(dropped) + 1, 1, -1)
    return ranking


def _weakest_first(result: ImportanceResult, unconditional: np.ndarray) -> np.ndarray:
    # Importances near 0 differ by noise alone. Going by what each feature is worth on
    # its own keeps the total that y rests on, and not its parts.
    is_hopeless = result.pvalues > _HOPELESS
    worth = np.where(is_hopeless, unconditional, result.importances_mean)
    # What the model ignores goes before any negative importance, or a Pipeline could
    # be left with nothing but the columns that it drops.
    return np.lexsort((worth, ~is_hopeless, result.importances.any(axis=1)))


def _insignificant(
    pvalues: np.ndarray, order: np.ndarray, n_tested: int, alpha: float
) -> np.ndarray:
    """The features to drop next, in the given order. One always stays."""
    if np.isnan(pvalues).any():
        raise ValueError(
            "n_features_to_select='auto' needs p-values, and those need at least two "
            "held-out groups. Hold out more, or pass a number of features."
        )
    # Those dropped earlier were tested too, so they stay in the count.
    padded = np.pad(pvalues, (0, n_tested - len(pvalues)), constant_values=1)
    failing = order[np.atleast_1d(false_discovery_control(padded))[order] > alpha]
    in_weaker_half = np.arange(len(failing)) < len(failing) / 2
    return failing[in_weaker_half | (pvalues[failing] > _HOPELESS)][: len(pvalues) - 1]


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
        self.own = encoding.read(encoding.terms_of(context.columns_of[feature]))
        if len(terms) > _MAX_TERMS:
            products = np.abs(self.own @ encoding.read(terms).T).max(axis=0)
            terms = terms[np.argsort(-products)[:_MAX_TERMS]]
        self.encoding, self.terms = encoding, terms
        self.owners = encoding.feature_of[encoding.column_of[terms]]
        # The rule also sees products and ratios, which this additive fit does not.
        before = np.minimum(self._unexplained(set()), 1 - redundancy)
        self.limit = _MAX_GROWTH * before + _ROUNDING
        if self.limit.min() < 1:
            self.given = set(self.owners.tolist())

    def holds_without(self, gone: set[int]) -> bool:
        if self.given.isdisjoint(gone):
            return True
        return bool((self._unexplained(gone) <= self.limit).all())

    def _unexplained(self, gone: set[int]) -> np.ndarray:
        """A share per term of the feature: a group may have one copied column."""
        terms = self.terms[~np.isin(self.owners, list(gone))]
        return unexplained(self.encoding.read(terms), self.own)
