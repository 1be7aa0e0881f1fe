"""Drop the weakest features, refit and measure again, until it would cost too much."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control

from .._conditioning.sampler import Context
from .._data.features import Features, is_auto
from .._holdout.study import Study
from .._inputs.options import Request
from .._method import Measurement, measure
from .._regression.solver import Regression, Rows, stack
from .._results.importance import ImportanceResult
from .path import SelectionPath
from .scores import Score, score, skill

_FRACTION_ROUNDING = 1e-9  # or 0.29 of 100 features would be 28

# Shares of the first model's skill. A mere refit may cost the first. Few rows
# cannot prove a loss of the second, but do not excuse it.
_MIN_MARGIN, _MAX_MARGIN = 0.015, 0.03
_FINEST_STEP = 0.1  # of the features: a smaller gain is not worth another fit

# A p-value that the removal of other weak features will not rescue.
_DROP_FIRST_PVALUE = 0.25

# A round may not raise a dropped feature's unexplained variance over this many times:
# its low importance was measured given the others that the round drops.
_MAX_GROWTH = 2.0
_MIN_GROWTH = 1e-3  # of a feature's variance: less is no growth, even from 0


@dataclass(frozen=True)
class Goal:
    """Where an elimination is to stop, and what it may not drop."""

    n_features: int | None  # None stands for the significant ones
    is_protected: np.ndarray  # per feature, whether it is in `always_keep`
    alpha: float

    @classmethod
    def read(
        cls, wanted: Any, always_keep: Any, alpha: float, features: Features
    ) -> "Goal":
        """Read arguments that have passed `check_goal`."""
        protected = np.isin(np.arange(len(features)), _find(always_keep, features))
        if is_auto(wanted):
            return cls(None, protected, alpha)
        if isinstance(wanted, Integral):
            # A count that suits the columns must not fail on the groups of one fold.
            count = min(int(wanted), len(features))
        else:
            count = int((wanted or 1) * len(features) + _FRACTION_ROUNDING)
        return cls(max(count, 1, int(protected.sum())), protected, alpha)

    @property
    def fewest(self) -> int:
        return self.n_features or max(1, int(self.is_protected.sum()))


def check_goal(wanted: Any, always_keep: Any, features: Features) -> None:
    """Check `n_features_to_select`, given as `wanted`, and `always_keep`."""
    protected = _find(always_keep, features)
    if isinstance(wanted, Integral):
        is_valid = not isinstance(wanted, bool) and 1 <= int(wanted) <= len(features)
    elif isinstance(wanted, Real):
        is_valid = 0 < float(wanted) <= 1
    else:
        is_valid = wanted is None or is_auto(wanted)
    if not is_valid:
        raise ValueError(
            "n_features_to_select must be None, 'auto', a fraction in (0, 1] or an int "
            f"from 1 to n_features = {len(features)}, got {wanted!r}."
        )
    if isinstance(wanted, Integral) and int(wanted) < len(protected):
        names = features.quote(protected)
        raise ValueError(
            f"n_features_to_select={wanted} has no room for the {len(protected)} "
            f"features of always_keep: {names}. They count towards it, so raise it."
        )


def _find(always_keep: Any, features: Features) -> list[int]:
    return [] if always_keep is None else features.find(always_keep, "always_keep")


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
        dropping = separable(first, measurement.result, kept, candidates, step)
        while dropping:
            fewer = np.setdiff1d(kept, dropping)
            reduced = refit(fewer)
            current = score(reduced)
            is_worse = stake is not None and _is_clearly_worse(current, rounds, stake)
            rounds.append(_Round(fewer, current, not is_worse))
            if not is_worse:
                break
            step = len(dropping) // 2
            dropping = dropping[:step] if step >= _FINEST_STEP * len(kept) - 0.5 else []
        if not dropping:
            break
        if len(fewer) > goal.fewest:
            # A number needs only an order, for which the standard errors will do.
            request = Request(needs_tests=n_to_keep is None, will_select=True)
            (measurement,) = measure([reduced], request)
        kept, dropped = fewer, dropped + dropping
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
    """Compare with the best round and not the last, so that losses cannot add up."""
    best = min((r.score for r in rounds if r.is_accepted), key=lambda s: s.loss)
    excess, error = current.excess_over(best)
    return excess > min(max(error, _MIN_MARGIN * stake), _MAX_MARGIN * stake)


def _unconditional(study: Study) -> np.ndarray:
    """Measure each feature's plain permutation importance."""
    plain = study.options.unconditional()
    request = Request(needs_errors=False, needs_tests=False)
    (measurement,) = measure([replace(study, options=plain)], request)
    return measurement.result.importances_mean


def _weakest_first(result: ImportanceResult, unconditional: np.ndarray) -> np.ndarray:
    """Order the features of `result` as they are to be dropped."""
    # Importances near 0 differ by noise alone. Going by what each feature is worth on
    # its own keeps the total that y rests on, and not its parts.
    goes_first = result.pvalues > _DROP_FIRST_PVALUE
    worth = np.where(goes_first, unconditional, result.importances_mean)
    # What the model ignores goes before any negative importance, or a Pipeline could
    # be left with nothing but the columns that it drops.
    return np.lexsort((worth, ~goes_first, result.importances.any(axis=1)))


class Significance:
    """The tests of "auto", which remember the earlier rounds."""

    def __init__(self, n_features: int, alpha: float) -> None:
        self.alpha, self.n_rounds = alpha, 0
        self.lowest = np.ones(n_features)  # each feature's p-value in its best round

    def failing(
        self, measurement: Measurement, kept: np.ndarray, order: np.ndarray
    ) -> np.ndarray:
        """Return the positions in `kept` to drop next, in order. One always stays."""
        current = measurement.result.pvalues
        if np.isnan(current).any():
            raise ValueError(
                "n_features_to_select='auto' needs p-values, and those need at least "
                "two held-out groups. Hold out more, or pass a number of features."
            )
        trusted = current.copy()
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
        goes_first = np.minimum(pvalues, current)[failing] > _DROP_FIRST_PVALUE
        return failing[in_weaker_half | goes_first][: len(kept) - 1]


def separable(
    first: Measurement,
    result: ImportanceResult,
    kept: np.ndarray,
    candidates: np.ndarray,
    limit: int,
) -> list[int]:
    """Return the first `limit` candidates that can go without their stand-ins.

    Those are positions in `result`, which is about the features `kept` of `first`.
    """
    position_of = {name: j for j, name in enumerate(first.result.feature_names)}
    dropping: dict[int, _StandIns] = {}
    for at in candidates:
        feature = int(kept[at])
        names = result.conditioned_on[result.feature_names[at]]
        given = [position_of[name] for name in names]
        stand_ins = _StandIns(first.context, feature, given, result.redundancy[at])
        gone = {*dropping, feature}
        # Both ways: a column stands in for a flag made from it, not the reverse.
        affected = [c for c in dropping.values() if feature in c.given]
        if all(c.holds_without(gone) for c in (stand_ins, *affected)):
            dropping[feature] = stand_ins
        if len(dropping) == limit:
            break
    return list(dropping)


class _StandIns:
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
            self.limit = _MAX_GROWTH * before + _MIN_GROWTH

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
