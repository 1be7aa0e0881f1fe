"""Drop the weakest features, refit and measure again, until it would cost too much."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._holdout.study import Study
from .._inputs.request import Request
from .._method import Measurement, measure
from .._results.importance import ImportanceResult
from .cover import separable
from .goal import Goal
from .path import SelectionPath
from .scores import Score, score, skill
from .significance import HOPELESS, Significance

# Shares of the first model's skill. A mere refit may cost the first. Few rows
# cannot prove a loss of the second, but do not excuse it.
_NEGLIGIBLE, _COSTLY = 0.015, 0.03
_FINEST_STEP = 0.1  # of the features: a smaller gain is not worth another fit


@dataclass(frozen=True)
class _Round:
    kept: np.ndarray
    score: Score
    is_accepted: bool


def eliminate(
    study: Study,
    first: Measurement,
    goal: Goal,
    refit: Callable[[np.ndarray], Study],
) -> tuple[np.ndarray, SelectionPath]:
    """Rank the features, 1 for those kept.

    `refit` gives the study of a model of the features at the given positions.
    """
    n_features, n_to_keep = len(study.features), goal.n_features
    significance = Significance(n_features, goal.alpha)
    unconditional = _unconditional(study)
    kept, measurement = np.arange(n_features), first
    rounds = [_Round(kept, score(study), True)]
    dropped: list[int] = []
    has_tests = not np.isnan(first.result.pvalues).any()
    stake = skill(study) if n_to_keep is None and has_tests else None
    step = n_features
    while len(kept) > goal.fewest:
        order = _weakest_first(measurement.result, unconditional[kept])
        order = order[~goal.is_protected[kept[order]]]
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
            current = score(reduced)
            is_worse = stake is not None and _is_clearly_worse(current, rounds, stake)
            rounds.append(_Round(fewer, current, not is_worse))
            if not is_worse:
                break
            step = len(going) // 2
            going = going[:step] if step >= _FINEST_STEP * len(kept) - 0.5 else []
        if not going:
            break
        if len(fewer) > goal.fewest:
            # A number needs only an order, for which the standard errors will do.
            request = Request(needs_tests=n_to_keep is None, will_select=True)
            (measurement,) = measure([reduced], request)
        kept, dropped = fewer, dropped + going
    ranking = np.ones(n_features, dtype=int)
    ranking[dropped] = np.arange(len(dropped) + 1, 1, -1)
    return ranking, SelectionPath(
        features=[[study.features.names[j] for j in r.kept] for r in rounds],
        scores=np.array([r.score.value for r in rounds]),
        standard_errors=np.array([r.score.standard_error for r in rounds]),
        is_accepted=np.array([r.is_accepted for r in rounds]),
        scoring=rounds[0].score.scoring,
    )


def _is_clearly_worse(current: Score, rounds: list[_Round], stake: float) -> bool:
    """Than the best round, and not the last: small losses must not add up."""
    best = min((r.score for r in rounds if r.is_accepted), key=lambda s: s.loss)
    excess, error = current.excess_over(best)
    return excess > min(max(error, _NEGLIGIBLE * stake), _COSTLY * stake)


def _unconditional(study: Study) -> np.ndarray:
    plain = study.options.unconditional()
    request = Request(needs_errors=False, needs_tests=False)
    (measurement,) = measure([replace(study, options=plain)], request)
    return measurement.result.importances_mean


def _weakest_first(result: ImportanceResult, unconditional: np.ndarray) -> np.ndarray:
    # Importances near 0 differ by noise alone. Going by what each feature is worth on
    # its own keeps the total that y rests on, and not its parts.
    is_hopeless = result.pvalues > HOPELESS
    worth = np.where(is_hopeless, unconditional, result.importances_mean)
    # What the model ignores goes before any negative importance, or a Pipeline could
    # be left with nothing but the columns that it drops.
    return np.lexsort((worth, ~is_hopeless, result.importances.any(axis=1)))
