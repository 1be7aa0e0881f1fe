"""The options that the entry points share, with their defaults and their checks."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import get_scorer_names
from sklearn.utils import check_random_state, check_scalar

from .._data.dataset import Dataset, Segments
from .._data.features import FeatureGroups, Features, Key, check_positions, read_groups
from .._losses import LOSSES, LossFunction, is_sklearn_scorer

PUBLISHED_RULES = ("permimp", "party")
MAX_FORCED_COLUMNS = 1000  # the index inverts a matrix of this size per feature


def check_number(value: Any, name: str, kind: type, **bounds: Any) -> None:
    """Act as `check_scalar`, but also refuse True and NaN."""
    if isinstance(value, bool):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    check_scalar(value, name, kind, **bounds)
    if value != value:
        raise ValueError(f"{name} must be a number, got NaN.")


def check_share(value: Any, name: str) -> None:
    """Check a level or an error rate, which must lie strictly between 0 and 1."""
    check_number(value, name, Real, min_val=0, max_val=1, include_boundaries="neither")


def draw_seed(random_state: int | np.random.RandomState | None) -> int:
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def name_scorers(scoring: Any) -> dict[Hashable, Any] | None:
    """Return several scorers by name, or None if `scoring` is a single one."""
    if not isinstance(scoring, Mapping | list | tuple | set):
        return None
    if not scoring:
        raise ValueError("scoring is empty. Name at least one scorer, or pass None.")
    if isinstance(scoring, Mapping):
        return dict(scoring)
    if not all(isinstance(name, str) for name in scoring):
        raise TypeError(
            "A list for scoring must hold names alone. Give scorers as a dict "
            "{name: scorer}."
        )
    if len(set(scoring)) < len(scoring):
        raise ValueError(f"scoring repeats a name: {scoring!r}. List each once.")
    return {
        name: name for name in (sorted if isinstance(scoring, set) else list)(scoring)
    }


def _check_choice(value: Any, name: str, choices: tuple[str | None, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}.")


@dataclass(frozen=True)
class Options:
    """The user's options, checked as far as is possible without model and data."""

    conditioning: str = "matched"
    association_threshold: float | None = None
    condition_on: Any = None
    conditioning_estimator: Any = None
    feature_groups: FeatureGroups | str | None = None
    scoring: Any = None
    loss: LossFunction | None = None
    aggregate: str | None = None
    n_repeats: int | None = None
    time_ordered: bool | str = "auto"
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0
    has_segments: bool = False  # the defaults must then suit any part of the rows

    @classmethod
    def pick(cls, options: Mapping[str, Any]) -> "Options":
        """Take the options from a call's arguments or an estimator's parameters."""
        names = [field.name for field in fields(cls)]
        return cls(**{name: options[name] for name in names if name in options})

    def __post_init__(self) -> None:
        rules = ("matched", *PUBLISHED_RULES, "none")
        _check_choice(self.conditioning, "conditioning", rules)
        _check_choice(self.aggregate, "aggregate", ("tree", "forest", None))
        if (threshold := self.association_threshold) is not None:
            check_number(threshold, "association_threshold", Real, min_val=0, max_val=1)
        if self.n_repeats is not None:
            check_number(self.n_repeats, "n_repeats", Integral, min_val=1)
        if not isinstance(order := self.time_ordered, bool | np.bool_) and not (
            isinstance(order, str) and order == "auto"
        ):
            raise ValueError(
                f"time_ordered must be True, False or 'auto', got {order!r}."
            )
        if self.n_jobs is not None:
            check_number(self.n_jobs, "n_jobs", Integral)
            if self.n_jobs == 0:
                raise ValueError("n_jobs=0 has no meaning. Use 1, or -1 for all cores.")
        check_scalar(self.verbose, "verbose", Integral, min_val=0)
        check_random_state(self.random_state)
        read_groups(self.feature_groups)
        self._check_scoring()
        self._check_loss()
        self._check_condition_on()
        self._check_conditioning_estimator()
        if self.aggregate == "forest" and self.conditioning in PUBLISHED_RULES:
            raise ValueError(
                f"conditioning={self.conditioning!r} is defined per tree, so it cannot "
                "take aggregate='forest'. Use aggregate='tree', or 'matched'."
            )

    def _check_scoring(self) -> None:
        if isinstance(self.scoring, str):
            if self.scoring not in [*LOSSES, *get_scorer_names()]:
                raise ValueError(
                    f"scoring={self.scoring!r} is not a known name. Use one from "
                    "sklearn.metrics.get_scorer_names(), or a scorer."
                )
        elif self.scoring is not None and not callable(self.scoring):
            raise TypeError(
                f"scoring must be one scorer or its name, got {self.scoring!r}. "
                "Only conditional_permutation_importance and make_importance_scorer "
                "take several, as a flat list or a dict."
            )
        elif getattr(self.scoring, "__module__", "").startswith("sklearn.metrics") and (
            hasattr(self.scoring, "__name__")
        ):
            raise TypeError(
                f"scoring={self.scoring.__name__} is a metric, not a scorer. "
                "Wrap it in sklearn.metrics.make_scorer."
            )

    def _check_loss(self) -> None:
        if self.loss is None:
            return
        if not callable(self.loss) or is_sklearn_scorer(self.loss):
            raise TypeError(
                "loss must be a function (y_true, y_pred) that gives a value per row, "
                f"got {self.loss!r}. Pass a scorer or its name as scoring."
            )
        if self.scoring is not None:
            raise ValueError("Pass either scoring or loss, but not both.")

    def _check_condition_on(self) -> None:
        value = self.condition_on
        if value is None:
            return
        if not isinstance(value, Mapping) and not (
            isinstance(value, str) and value == "all"
        ):
            raise ValueError(
                f"condition_on must be 'all' or a dict {{feature: [features]}}, got "
                f"{value!r}."
            )
        if self.conditioning == "none":
            raise ValueError(
                "condition_on contradicts conditioning='none'. Drop one of the two."
            )

    def _check_conditioning_estimator(self) -> None:
        if (value := self.conditioning_estimator) is None:
            return
        is_estimator = hasattr(value, "__sklearn_tags__") and not isinstance(
            value, type
        )
        if not (is_estimator and is_regressor(value)):
            raise TypeError(
                f"conditioning_estimator must be a regressor, got {value!r}. It "
                "predicts a category too, level by level."
            )
        if self.conditioning != "matched":
            raise ValueError(
                f"conditioning={self.conditioning!r} predicts no feature, so it cannot "
                "take a conditioning_estimator. Use conditioning='matched'."
            )

    def unconditional(self) -> "Options":
        """Return the options for plain permutation importance."""
        return replace(
            self, conditioning="none", condition_on=None, conditioning_estimator=None
        )

    def resolve_aggregate(self, is_bagged: bool, suits_single_trees: bool) -> str:
        """Choose "tree" or "forest", and refuse a rule that the model cannot take."""
        if not is_bagged and (
            self.aggregate == "tree" or self.conditioning in PUBLISHED_RULES
        ):
            raise ValueError(
                "aggregate='tree', conditioning='party' and conditioning='permimp' "
                "work per tree, and need a RandomForest, ExtraTrees or Bagging of "
                "trees that predicts their mean. For this model, leave aggregate and "
                "conditioning at their defaults."
            )
        if self.aggregate is not None:
            return self.aggregate
        # A tree's loss includes its own noise. Over all rows an exchange leaves that as
        # it is, but it moves a noisy segment's rows to quieter leaves, and so helps.
        is_whole = self.has_segments and self.conditioning not in PUBLISHED_RULES
        if is_bagged and suits_single_trees and not is_whole:
            return "tree"
        if self.conditioning in PUBLISHED_RULES:
            raise ValueError(
                f"conditioning={self.conditioning!r} is defined per tree, but this "
                "scoring suits the whole forest. Use conditioning='matched', or pass "
                "aggregate='tree' to score single trees all the same."
            )
        return "forest"

    def forced_sets(self, features: Features) -> dict[int, np.ndarray]:
        """Return `condition_on` by position. A column stands for its group."""
        if self.condition_on is None:
            return {}
        if isinstance(self.condition_on, str):
            _check_forced_size(len(features.column_names) - 1)
            everything = np.arange(len(features))
            return {j: np.delete(everything, j) for j in range(len(features))}
        forced = {}
        for key, others in self.condition_on.items():
            (feature,) = features.find([key], "condition_on")
            if feature in forced:
                raise ValueError(
                    f"condition_on has two entries for {features.names[feature]!r} (a "
                    "column stands for its group). Merge them into one."
                )
            forced[feature] = np.array(features.find(others, "condition_on"), np.intp)
            if feature in forced[feature]:
                raise ValueError(
                    f"condition_on conditions {features.names[feature]!r} on itself. "
                    "List only other features, outside its group."
                )
            _check_forced_size(sum(len(features.columns[j]) for j in forced[feature]))
        return forced


def _check_forced_size(n_columns: int) -> None:
    if n_columns > MAX_FORCED_COLUMNS:
        raise ValueError(
            f"condition_on takes at most {MAX_FORCED_COLUMNS} columns per feature, got "
            f"{n_columns}. Name fewer, or leave it None to choose them by association."
        )


@dataclass(frozen=True)
class Request:
    features: np.ndarray | None = None  # ascending positions; None: all
    segments: Segments | None = None  # over the rows as they were given
    per_row: bool = False
    needs_errors: bool = True  # if not, none is resampled for, and none is missed
    needs_tests: bool = True  # if not, a p-value is that of the importance by its error
    is_final: bool = False  # a user reads the result, so it has effects and joint tests
    will_select: bool = False  # so one of any copies will be kept anyway

    @classmethod
    def read(
        cls,
        data: Dataset,
        features: Sequence[Key] | None = None,
        segments: Any = None,
        per_row: bool = False,
    ) -> "Request":
        check_scalar(per_row, "per_row", (bool, np.bool_))
        check_positions(data.X, {"features": features})
        found = None if features is None else data.features.find(features, "features")
        if found == []:
            raise ValueError(
                "features is empty. Name at least one, or pass None for all."
            )
        positions = None if found is None else np.array(found)
        return cls(
            positions, Segments.read(segments, data.X.shape[0]), per_row, is_final=True
        )

    def wants_effects(self, options: Options) -> bool:
        """They need the learner's prediction of the feature."""
        return self.is_final and options.conditioning == "matched"
