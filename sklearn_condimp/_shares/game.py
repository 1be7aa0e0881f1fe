"""v(S), the R² of a subset of the features, with its bootstrap replicates.

A subset is an integer with bit j set if it holds feature j. Every array of values has
a last axis of draws: first the estimate itself, and then the replicates.
"""

import threading
from collections.abc import Callable

import numpy as np

from .._runtime.parallel import Progress, in_threads
from ..linear._subsets import count_features

# Up to here all subsets are evaluated. Sampling would take about as many.
MAX_EXACT = 10
# In standard errors: the least gain that keeps a feature where some must make room.
CLEAR = 2.0
_N_REPLICATES = 499  # puts a dozen beyond each end of a 95% interval
# More units are resampled in this many random batches, which bounds time and memory.
_MAX_BATCHES = 1000


def bootstrap_weights(n_units: int, rng: np.random.Generator) -> np.ndarray:
    """Return Bayesian bootstrap weights (n_units, n_draws), which are never 0."""
    return np.column_stack(
        [np.ones(n_units), rng.exponential(size=(n_units, _N_REPLICATES))]
    )


def standard_errors(draws: np.ndarray) -> np.ndarray:
    """Return the standard deviation of the replicates."""
    return draws[..., 1:].std(axis=-1)


def best_within(table: np.ndarray, by_draw: bool = False) -> np.ndarray:
    """Let each subset of a table (n_subsets, n_draws) ignore features that harm it.

    Noise dilutes the cuts, and would else get a share below 0. Unless `by_draw`, the
    estimate makes the choice for the replicates too, or no interval could hold 0.
    """
    table, deciding = table.copy(), slice(None if by_draw else 1)
    for j in range(count_features(table)):
        without, with_it = table.reshape(-1, 2, 2**j, table.shape[1]).swapaxes(0, 1)
        harms = without[..., deciding] > with_it[..., deciding]
        np.copyto(with_it, without, where=harms)
    return table


class Bootstrap:
    """The same resamples of the `units` for all losses, so that gains are paired."""

    def __init__(self, units: np.ndarray, rng: np.random.Generator) -> None:
        self._batches = rng.permutation(units.max() + 1)[units] % _MAX_BATCHES
        self._weights = bootstrap_weights(self._batches.max() + 1, rng)

    def total(self, losses: np.ndarray) -> np.ndarray:
        """Return the draws of the sum of the rows' `losses`."""
        return np.bincount(self._batches, losses) @ self._weights


def pool_weak_features(
    r2: Callable[[np.ndarray], np.ndarray],
    n_features: int,
    max_players: int,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Join the features that explain nothing clear into one player, the last.

    A feature plays alone if it clearly adds to those found so far: first to none, so
    that proxies are found, and then to all of them, until a round finds no more.
    Return each feature's player, and its fraction (n_features, n_draws) of that
    player's value. The pool is divided by what its features explain alone.
    """
    features, rounds = np.arange(n_features), []
    is_found, n_new = np.zeros(n_features, dtype=bool), 1
    while n_new:
        others = features[~is_found]
        masks = [is_found | (features == j) for j in others]
        gains = np.zeros((n_features, 1 + _N_REPLICATES))
        gains[others] = np.array(in_threads(r2, masks, n_jobs)) - r2(is_found)
        rounds.append(gains)
        clear = features[gains[:, 0] > CLEAR * standard_errors(gains)]
        best = clear[np.argsort(-gains[clear, 0], kind="stable")]
        n_new = len(best := best[: max_players - 1 - is_found.sum()])
        is_found[best] = True
    fractions = np.ones_like(rounds[0])
    alone = rounds[0][~is_found].clip(1e-300)
    fractions[~is_found] = alone / alone.sum(axis=0)
    return np.where(is_found, np.cumsum(is_found) - 1, is_found.sum()), fractions


class Game:
    """`r2` maps a mask of known features to draws. It is called once per subset.

    `resolution` gives the largest gap between two values that may be the estimator's
    own doing. `originals` holds, for each feature, the first of its exact copies.
    """

    def __init__(
        self,
        r2: Callable[[np.ndarray], np.ndarray],
        n_features: int,
        n_jobs: int | None = None,
        verbose: int = 0,
        resolution: Callable[[], float] = lambda: 0.0,
        originals: np.ndarray | None = None,
    ) -> None:
        self.resolution = resolution
        self.originals = np.arange(n_features) if originals is None else originals
        self.bits = 1 << np.arange(n_features, dtype=np.int64)
        self.full = int(self.bits.sum())
        self._r2, self._n_jobs, self._verbose = r2, n_jobs, verbose
        # An out-of-bag mean scores a little below 0, and so does every other subset.
        self._empty = r2(np.zeros(n_features, dtype=bool))
        self._known = {0: np.zeros_like(self._empty)}
        self._lock = threading.Lock()
        self._progress, self._n_expected = Progress(1, 0), 0

    @property
    def n_evaluated(self) -> int:
        return len(self._known)

    def expect(self, n_subsets: int) -> None:
        """End any stage of the progress, and start one of at most so many subsets."""
        self._advance(self._n_expected)
        self._progress = Progress(n_subsets, self._verbose)
        self._n_expected = n_subsets

    def __call__(self, subsets: np.ndarray | int) -> np.ndarray:
        listed = np.ravel(subsets).tolist()
        new = sorted(set(listed) - self._known.keys())
        if new:
            found = in_threads(self._evaluate, new, self._n_jobs)
            self._known.update(zip(new, found, strict=True))
        self._advance(len(listed) - len(new))
        values = np.array([self._known[subset] for subset in listed])
        return values.reshape(*np.shape(subsets), len(self._empty))

    def unique_fractions(self, shares: np.ndarray) -> np.ndarray:
        """Return the fraction of the best subset's value that needs each feature.

        The full set would not do: all its noise features lower its value. Where the
        subsets are too many to list, the `shares` guide a search.
        """
        if len(self.bits) <= MAX_EXACT:
            self(np.arange(self.full + 1))
        else:
            self(np.cumsum(self.bits[np.argsort(-shares, kind="stable")]))
        best = max(self._known, key=lambda subset: self._known[subset][0])
        spare = self.bits[self.bits & best == 0]
        for subset in best ^ self.bits[self.bits & best > 0]:
            # Others may stand in: each alone, and then the best 1, 2, 4, ... and all.
            ranked = spare[np.argsort(-self(subset | spare)[:, 0], kind="stable")]
            counts = [0, *2 ** np.arange(len(spare).bit_length() + 1)]
            self(np.array([subset | ranked[:count].sum() for count in counts]))
        subsets = np.array(list(self._known))
        values = np.array([draws[0] for draws in self._known.values()])
        without = np.array([values[subsets & bit == 0].max() for bit in self.bits])
        return np.maximum(1 - without / self._known[best][0], 0)

    def _evaluate(self, subset: int) -> np.ndarray:
        value = self._r2(subset & self.bits > 0) - self._empty
        self._advance(1)
        return value

    def _advance(self, n_subsets: int) -> None:
        with self._lock:
            if n_subsets := min(n_subsets, self._n_expected):
                self._n_expected -= n_subsets
                self._progress.advance(n_subsets)
