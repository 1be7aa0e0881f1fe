"""Censored times, as scikit-survival holds them: records of an event and a time."""

from typing import NamedTuple

import numpy as np


class Times(NamedTuple):
    event: np.ndarray  # bool: False if the row was censored
    rank: np.ndarray  # of its time among the distinct ones

    @classmethod
    def read(cls, y: np.ndarray) -> "Times":
        names = y.dtype.names or ()
        kinds = "".join(y.dtype[name].kind for name in names)
        if y.ndim != 1 or kinds not in ("bf", "bi", "bu"):
            raise ValueError(
                "A survival model's y must be a structured array of a boolean event "
                "and a time. Make it with sksurv.util.Surv.from_arrays."
            )
        if not np.isfinite(y[names[1]]).all():
            raise ValueError("The times in y contain NaN or infinity. Drop those rows.")
        return cls(y[names[0]], np.unique(y[names[1]], return_inverse=True)[1])

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of `values` over those that lasted at least as long."""
        return np.cumsum(np.bincount(self.rank, values)[::-1])[::-1][self.rank]

    def residuals(
        self, weights: np.ndarray, hazards: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Events less those expected at these relative hazards (Breslow's estimate)."""
        jumps = weights * self.event / self.at_risk(weights * hazards).clip(1e-300)
        return (
            self.event - hazards * np.cumsum(np.bincount(self.rank, jumps))[self.rank]
        )


def restricted_times(y: np.ndarray, weights: np.ndarray, horizon: float) -> np.ndarray:
    """Pseudo-observations of the time survived up to `horizon` (Andersen et al. 2004).

    Each is the area under the Kaplan-Meier curve, plus the row's influence on it.
    Without censoring, that is the lesser of the row's time and the horizon.
    """
    times, names = Times.read(y), y.dtype.names or ()
    ends = np.minimum(np.unique(y[names[1]]), horizon)
    at_risk = np.cumsum(np.bincount(times.rank, weights)[::-1])[::-1]
    events = np.bincount(times.rank, weights * times.event)
    hazards = events / at_risk
    # The area under the curve after each time.
    areas = np.cumsum((np.cumprod(1 - hazards) * np.diff(ends, append=horizon))[::-1])[
        ::-1
    ]
    jumps = areas / np.where(at_risk > events, at_risk - events, np.inf)
    influence = np.cumsum(jumps * hazards)[times.rank] - times.event * jumps[times.rank]
    return ends[0] + areas[0] + weights.sum() * influence
