"""Drop the weakest features, refit and measure again, until it would cost too much."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import false_discovery_control

from .._holdout.study import Study
from .._inputs.request import Request
from .._method import Measurement, measure
from .._results.importance import ImportanceResult
from .cover import separable
from .path import SelectionPath
from .reuse import measure_again
from .scores import Score, loss_at_stake, score

_HOPELESS = 0.25  # a p-value that the removal of other weak features will not rescue
# Shares of a constant's loss, as in R². A mere refit may cost the first. Few rows
# cannot prove a loss of the second, but do not excuse it.
_NEGLIGIBLE, _COSTLY = 0.01, 0.02
_FINEST_STEP = 0.1  # of the features: a smaller gain is not worth another fit


@dataclass(frozen=True)
class _Round:
    kept: np.ndarray
    score: Score
    is_accepted: bool


def eliminate(
    study: Study,
    first: Measurement,
    n_to_keep: int | None,
    alpha: float,
    refit: Callable[[np.ndarray], Study],
) -> tuple[np.ndarray, SelectionPath]:
    """Rank the features, 1 for those kept. `n_to_keep` is None for "auto".

    `refit` gives the study of a model of the features at the given positions.
    """
    n_features = len(study.features)
    significance = _Significance(n_features, alpha)
    unconditional = _unconditional(study)
    kept, measurement = np.arange(n_features), first
    rounds = [_Round(kept, score(study), True)]
    dropped: list[int] = []
    has_tests = not np.isnan(first.result.pvalues).any()
    stake = loss_at_stake(study) if n_to_keep is None and has_tests else None
    step = n_features
    while len(kept) > (n_to_keep or 1):
        order = _weakest_first(measurement.result, unconditional[kept])
        if n_to_keep is None:
            candidates = significance.failing(measurement, kept, order)
            # The best model may lie between the two ends of a longer step.
            step = min(step, (len(kept) + 1) // 2) if stake else step
        else:
            candidates = order[: (len(kept) - n_to_keep + 1) // 2]
        going = separable(first, measurement.result, kept, candidates, step)
        while going:
            fewer = np.setdiff1d(kept, going)
            reduced = refit(fewer)
            own = score(reduced)
            is_worse = stake is not None and _is_clearly_worse(own, rounds, stake)
            rounds.append(_Round(fewer, own, not is_worse))
            if not is_worse:
                break
            step = len(going) // 2
            going = going[:step] if step >= _FINEST_STEP * len(kept) - 0.5 else []
        if not going:
            break
        if len(fewer) > (n_to_keep or 1):
            measurement = measure_again(reduced, measurement, kept.searchsorted(fewer))
        kept, dropped = fewer, dropped + going
    ranking = np.ones(n_features, dtype=int)
    ranking[dropped] = np.arange(len(dropped) + 1, 1, -1)
    return ranking, SelectionPath(
        features=[[study.features.names[j] for j in own.kept] for own in rounds],
        scores=np.array([own.score.value for own in rounds]),
        standard_errors=np.array([own.score.standard_error for own in rounds]),
        is_accepted=np.array([own.is_accepted for own in rounds]),
        scoring=rounds[0].score.scoring,
    )


def _is_clearly_worse(own: Score, rounds: list[_Round], stake: float) -> bool:
    """Than the best round, and not the last: small losses must not add up."""
    best = min((r.score for r in rounds if r.is_accepted), key=lambda s: s.loss)
    excess, error = own.excess_over(best)
    return excess > min(max(error, _NEGLIGIBLE * stake), _COSTLY * stake)


def _unconditional(study: Study) -> np.ndarray:
    plain = replace(
        study.options,
        conditioning="none",
        condition_on=None,
        conditioning_estimator=None,
    )
    (measurement,) = measure([replace(study, options=plain)], Request())
    return measurement.result.importances_mean


def _weakest_first(result: ImportanceResult, unconditional: np.ndarray) -> np.ndarray:
    # Importances near 0 differ by noise alone. Going by what each feature is worth on
    # its own keeps the total that y rests on, and not its parts.
    is_hopeless = result.pvalues > _HOPELESS
    worth = np.where(is_hopeless, unconditional, result.importances_mean)
    # What the model ignores goes before any negative importance, or a Pipeline could
    # be left with nothing but the columns that it drops.
    return np.lexsort((worth, ~is_hopeless, result.importances.any(axis=1)))


class _Significance:
    """The tests of "auto", which remember the earlier rounds."""

    def __init__(self, n_features: int, alpha: float) -> None:
        self.alpha, self.n_rounds = alpha, 0
        self.lowest = np.ones(n_features)  # each feature's p-value in its best round

    def failing(
        self, measurement: Measurement, kept: np.ndarray, order: np.ndarray
    ) -> np.ndarray:
        """The positions in `kept` to drop next, in that order. One always stays."""
        own = measurement.result.pvalues
        if np.isnan(own).any():
            raise ValueError(
                "n_features_to_select='auto' needs p-values, and those need at least "
                "two held-out groups. Hold out more, or pass a number of features."
            )
        trusted = own.copy()
        for finding in measurement.findings:
            # A doubt about the whole table is no ground to prefer any feature.
            if isinstance(finding.unreliable, list):
                trusted[finding.unreliable] = 1
        # A feature that matters given more features still does given fewer, though a
        # model of few features may be too noisy to show it.
        self.n_rounds += 1
        pvalues = np.minimum(trusted, self.n_rounds * self.lowest[kept])
        self.lowest[kept] = np.minimum(self.lowest[kept], trusted)
        # Those dropped earlier were tested too, so they stay in the count.
        padded = np.pad(pvalues, (0, len(self.lowest) - len(kept)), constant_values=1)
        adjusted = np.atleast_1d(false_discovery_control(padded))
        failing = order[adjusted[order] > self.alpha]
        in_weaker_half = np.arange(len(failing)) < len(failing) / 2
        is_hopeless = np.minimum(pvalues, own)[failing] > _HOPELESS
        return failing[in_weaker_half | is_hopeless][: len(kept) - 1]
