"""Make rows alike and uncorrelated, as least squares needs them."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve1d
from scipy.special import fdtrc

from .._data.partition import Partition
from .regression import less, orthonormal

LAGS = (1, 4, 16)  # means over so many earlier rows follow short and long memories
_SERIAL_LEVEL = 0.01  # for both x and y, so independent rows are all but never filtered
_N_SWEEPS = (
    10  # over crossed factors; each leaves a small share of the last one's error
)
_CHUNK_CELLS = 2**20  # bounds the memory


@dataclass(frozen=True)
class Transform:
    """Subtracts the factors' means and what earlier rows predict, and weighs."""

    weights: np.ndarray
    factors: list[Partition]
    memory: np.ndarray | None = None  # a coefficient for each of `LAGS`

    @property
    def n_absorbed(self) -> int:
        return 1 + sum(len(factor.sizes) - 1 for factor in self.factors)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """In place."""
        weights = self.weights.astype(values.dtype)
        values -= (values @ weights / len(weights))[:, np.newaxis]
        for own in np.array_split(values, 1 + values.size // _CHUNK_CELLS):
            for factor in self.factors * (_N_SWEEPS if len(self.factors) > 1 else 1):
                means = factor.sums(own * weights) / factor.sums(weights[np.newaxis])
                own -= means.astype(own.dtype).take(factor.labels, axis=1)
            if self.memory is not None:
                by_lag = np.less.outer(np.arange(LAGS[-1]), LAGS) @ (self.memory / LAGS)
                own[:] = _filter(own, np.append(1, -by_lag))
        if np.ptp(weights):
            values *= np.sqrt(weights)
        return values


def _filter(values: np.ndarray, by_lag: np.ndarray) -> np.ndarray:
    """Weigh each row and those before it. The first stands in for any earlier ones."""
    origin = -(len(by_lag) // 2)
    return convolve1d(values, by_lag, mode="nearest", origin=origin)


def shared_memory(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """If x and y both depend on earlier rows: the autoregression of the lesser.

    Once one of them is white, their products are uncorrelated. Each is taken beyond the
    other, so that a table that is merely sorted by one of them is left alone.
    """
    fits = []
    for own, other in (y, x), (x, y):
        left = less(own, orthonormal(other * np.sqrt(own.shape[1])))
        pvalue, share, slopes = max(map(_autoregression, left), key=lambda fit: fit[1])
        if pvalue * len(own) > _SERIAL_LEVEL:
            return None
        fits.append((share, slopes))
    return min(fits, key=lambda fit: fit[0])[1]


def _autoregression(values: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Its p-value, the share that it explains, and its coefficients."""
    earlier = np.array([_filter(values, np.r_[0, [1 / k] * k]) for k in LAGS])
    # The first row has no past.
    earlier, values = earlier[:, 1:], values[1:]
    products, degrees = earlier @ values, len(values) - len(LAGS)
    slopes = np.linalg.solve(earlier @ earlier.T + 1e-12 * np.eye(len(LAGS)), products)
    share = min(slopes @ products / max(values @ values, 1e-12), 1 - 1e-12)
    ratio = share / (1 - share) * degrees / len(LAGS)
    return (fdtrc(len(LAGS), degrees, ratio) if degrees > 0 else 1.0), share, slopes
