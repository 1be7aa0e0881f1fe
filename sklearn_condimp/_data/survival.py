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
