"""Make rows alike and uncorrelated, as least squares needs them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import fdtrc

from .._core.filters import filter_rows
from .._data.partition import Partition
from .._runtime.lazy import lazy
from .regression import less, orthonormal

# Per lag, the weights of means over the last 1, 4 and 16 rows: short and long memories.
_MEANS = np.array([[0] + [1 / k] * k + [0] * (16 - k) for k in (1, 4, 16)])
_SERIAL_LEVEL = 0.01  # for both x and y, so independent rows are all but never filtered
_ROWS_PER_LAG = 4  # autocorrelations are usually taken up to a quarter of a series
_N_SWEEPS = 10  # over crossed factors; each leaves a small share of the last's error


@dataclass(frozen=True)
class Transform:
    """Subtracts the factors' means and what earlier rows predict, and weighs."""

    weights: np.ndarray
    factors: list[Partition]
    by_lag: np.ndarray | None = None  # the filter's weights, from lag 0

    @lazy
    def _is_weighted(self) -> bool:
        return bool(np.ptp(self.weights))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """It may overwrite `values`."""
        values = np.ascontiguousarray(values)
        weights = self.weights.astype(values.dtype, copy=False)
        for chunk in in_chunks(values):
            chunk -= (chunk @ weights / len(weights))[:, np.newaxis]
            for factor in self.factors * (_N_SWEEPS if len(self.factors) > 1 else 1):
                totals = factor.sums(self.weights[np.newaxis])
                means = factor.sums(chunk * self.weights) / totals
                chunk -= means.astype(chunk.dtype).take(factor.labels, axis=1)
            if self.by_lag is not None:
                filter_rows(chunk, self.by_lag)
            if self._is_weighted:
                chunk *= np.sqrt(weights)
        return values

    def whitened(self, x: np.ndarray, y: np.ndarray) -> "Transform | None":
        """With a further filter, if x and y both still depend on earlier rows.

        It is that of the less dependent, since once one is white, their products are
        uncorrelated. Each is taken beyond the other, so that a table that is merely
        sorted by one of them is left alone.
        """
        fits = []
        for series, other in (y, x), (x, y):
            left = less(series, orthonormal(other * np.sqrt(series.shape[1])))
            share, pvalue, *slopes = max(map(_autoregression, left))
            # Taking out the mean of a run of rows makes them differ from each other.
            is_induced = self.factors and sum(slopes) < 0
            if pvalue * len(series) > _SERIAL_LEVEL or is_induced:
                return None
            fits.append((share, slopes))
        by_lag = -(min(fits)[1] @ _MEANS)
        by_lag[0] = 1
        if self.by_lag is not None:
            by_lag = np.convolve(self.by_lag, by_lag)
        return replace(self, by_lag=by_lag)


def autocorrelations(values: np.ndarray) -> np.ndarray:
    """Of all the variables together, from lag 1."""
    n_lags = values.shape[1] // _ROWS_PER_LAG
    size = next_fast_len(values.shape[1] + n_lags, real=True)
    spectra = rfft(values, size)
    sums = irfft((spectra * spectra.conj()).real.sum(axis=0), size)
    return sums[1 : n_lags + 1] / max(sums[0], 1e-300)


def in_chunks(values: np.ndarray) -> list[np.ndarray]:
    """Views of a few variables each, so that working on one takes little memory."""
    step = max(1, 2**23 // values.shape[1])
    return [values[start : start + step] for start in range(0, len(values), step)]


def _autoregression(values: np.ndarray) -> tuple[float, ...]:
    """The share that `_MEANS` explain, its p-value, and their slopes."""
    earlier = np.array([values] * (size := len(_MEANS)))
    for row, by_lag in zip(earlier[:, np.newaxis], _MEANS, strict=True):
        filter_rows(row, by_lag)
    earlier, values = earlier[:, 1:], values[1:]  # the first row has no past
    products, degrees = earlier @ values, len(values) - size
    slopes = np.linalg.solve(earlier @ earlier.T + 1e-12 * np.eye(size), products)
    share = min(slopes @ products / max(values @ values, 1e-12), 1 - 1e-12)
    ratio = share / (1 - share) * degrees / size
    return share, fdtrc(size, degrees, ratio) if degrees > 0 else 1.0, *slopes
