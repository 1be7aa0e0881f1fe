"""Censored times, as scikit-survival holds them: records of an event and a time."""

from typing import NamedTuple

import numpy as np

_HORIZON = 0.9  # a quantile of the times. Beyond it, too few rows are still at risk.
_MIN_AT_RISK = 3  # in a stratum. With fewer, its curve would end in a guess.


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


def restricted_times(
    y: np.ndarray, weights: np.ndarray, strata: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return pseudo-observations of the time survived, and their horizon.

    They are taken within `strata` of rows that are censored alike (Andersen and Perme
    2010). The horizon is one up to which each of those is still followed.
    """
    event, time = (y[name] for name in y.dtype.names or ())
    horizon = float(np.quantile(time, _HORIZON, method="lower"))
    sets = [np.flatnonzero(strata == label) for label in np.unique(strata)]
    for rows in sets:
        last = rows[np.lexsort((event[rows], time[rows]))[-_MIN_AT_RISK:]]
        if not event[last].all():
            horizon = min(horizon, float(time[last[0]]))
    values = np.empty(len(y))
    for rows in sets:
        values[rows] = _pseudo_observations(y[rows], weights[rows], horizon)
    return values, horizon


def _pseudo_observations(
    y: np.ndarray, weights: np.ndarray, horizon: float
) -> np.ndarray:
    """Return the area under the Kaplan-Meier curve, plus each row's influence on it.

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
