"""Where an elimination is to stop, and what it may not drop."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._data.features import Features, is_auto, list_names

_ROUNDING = 1e-9  # or 0.29 of 100 features would be 28


@dataclass(frozen=True)
class Goal:
    n_features: int | None  # None stands for the significant ones
    is_protected: np.ndarray  # per feature, whether it is in `always_keep`
    alpha: float

    @classmethod
    def read(
        cls, wanted: Any, always_keep: Any, alpha: float, features: Features
    ) -> "Goal":
        """For arguments that have passed `check_goal`."""
        protected = np.isin(np.arange(len(features)), _find(always_keep, features))
        if is_auto(wanted):
            return cls(None, protected, alpha)
        if isinstance(wanted, Integral):
            # A count that suits the columns must not fail on the groups of one fold.
            count = min(int(wanted), len(features))
        else:
            count = int((wanted or 1) * len(features) + _ROUNDING)
        return cls(max(count, 1, int(protected.sum())), protected, alpha)

    @property
    def fewest(self) -> int:
        return self.n_features or max(1, int(self.is_protected.sum()))


def check_goal(wanted: Any, always_keep: Any, features: Features) -> None:
    """`wanted` is `n_features_to_select`."""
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
        names = list_names(features.names[j] for j in protected)
        raise ValueError(
            f"n_features_to_select={wanted} has no room for the {len(protected)} "
            f"features of always_keep: {names}. They count towards it, so raise it."
        )


def _find(always_keep: Any, features: Features) -> list[int]:
    return [] if always_keep is None else features.find(always_keep, "always_keep")
