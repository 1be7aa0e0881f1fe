"""Backward elimination that never drops a feature together with its stand-in."""

from collections.abc import Callable

import numpy as np

from ._conditioning.basis import Basis
from ._conditioning.regression import ridge
from ._result import ImportanceResult, benjamini_hochberg

# A feature must wait if, without those dropped before it in the round, this many times
# more of it is its own: its importance was measured with their help.
_MAX_GROWTH = 2.0
_MAX_TERMS = 96
_HOPELESS = 0.25  # a p-value that the removal of other weak features will not rescue


def eliminate(
    result: ImportanceResult,
    basis: Basis,
    n_to_keep: int | None,
    alpha: float,
    refit: Callable[[np.ndarray], ImportanceResult],
) -> np.ndarray:
    """Rank the features, 1 for those kept. With `n_to_keep` None, the significant.

    `refit` gives the result for a model of the features at the given positions.
    """
    n_features = len(result.feature_names)
    position_of = {name: j for j, name in enumerate(result.feature_names)}
    kept, dropped = np.arange(n_features), []
    while True:
        if n_to_keep is None:
            candidates = _insignificant(result, n_features, alpha)
        else:
            n_dropped = (len(kept) - n_to_keep + 1) // 2
            candidates = np.argsort(result.importances_mean, kind="stable")[:n_dropped]
        in_round: list[int] = []
        for at in candidates:
            given = [
                position_of[n] for n in result.conditioned_on[result.feature_names[at]]
            ]
            if not _relies_on(basis, kept[at], given, in_round):
                in_round.append(kept[at])
        dropped += in_round
        kept = np.setdiff1d(kept, in_round)
        if not in_round or len(kept) == (n_to_keep or 1):
            break
        result = refit(kept)
    ranking = np.ones(n_features, dtype=int)
    ranking[dropped] = np.arange(len(dropped) + 1, 1, -1)
    return ranking


def _insignificant(result: ImportanceResult, n_tested: int, alpha: float) -> np.ndarray:
    """The features to drop next, the weakest first. One always stays."""
    pvalues = result.pvalues
    if np.isnan(pvalues).any():
        raise ValueError(
            "n_features_to_select='auto' needs p-values, which this scoring (or a "
            "single group) does not give. Pass a number of features, or another scoring."
        )
    # Those dropped earlier were tested too, so they stay in the count.
    padded = np.pad(pvalues, (0, n_tested - len(pvalues)), constant_values=1)
    failing = np.flatnonzero(benjamini_hochberg(padded)[: len(pvalues)] > alpha)
    failing = failing[np.argsort(result.importances_mean[failing], kind="stable")]
    is_due = (pvalues[failing] > _HOPELESS) | (
        np.arange(len(failing)) < len(failing) / 2
    )
    return failing[is_due][: len(pvalues) - 1]


def _relies_on(
    basis: Basis, feature: int, given: list[int], dropped: list[int]
) -> bool:
    remaining = sorted(set(given) - set(dropped))
    if len(remaining) == len(given):
        return False
    before, after = (
        _unexplained(basis, feature, others) for others in (given, remaining)
    )
    return after > _MAX_GROWTH * before + 1e-3


def _unexplained(basis: Basis, feature: int, others: list[int]) -> float:
    if not others:
        return 1.0
    columns = basis.features.columns
    blocks = [column for other in others for column in columns[other]]
    blocks += [basis.curve_block[j] for j in blocks if j in basis.curves]
    design = basis.on_sample(basis.lines(blocks)[:_MAX_TERMS])
    return float(
        ridge(design, basis.on_sample(basis.lines(columns[feature])))[1].mean()
    )
