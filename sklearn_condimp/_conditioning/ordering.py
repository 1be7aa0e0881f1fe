"""Put rows in an order in which neighbours are alike in an index."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._core.records import Orderings
from .._regression.solver import DETERMINED
from .index import Index, Prediction

_OUT_OF_BAG = 0.37  # the usual share of the rows that one exchange draws on
_MIN_ROWS_TO_CUT = 40  # each half then keeps about seven out-of-bag rows
_MAX_WINDOW = 6  # more donors a row no longer lessen the noise
_FAR = 4  # caps a squared distance: the few rows in the tails are always far apart


@dataclass(frozen=True)
class Ordering:
    """One order of `_core.records.Orderings`, with its window."""

    rows: np.ndarray
    keys: np.ndarray
    window: int

    @property
    def n_strata(self) -> int:
        return int(self.keys[-1] >> 32) + 1

    @property
    def tied_share(self) -> float:
        return np.count_nonzero(self.keys[1:] == self.keys[:-1]) / len(self.keys)

    def neighbours(self, lag: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of rows that stand `lag` apart in one stratum."""
        at = np.flatnonzero(self.keys[:-lag] >> 32 == self.keys[lag:] >> 32)
        return self.rows[at], self.rows[at + lag]


def pack_orderings(
    orderings: Sequence[Ordering | None], strata: np.ndarray | None, window: int
) -> Orderings:
    """Pack them for the kernel. A slot without one gets `window` and the strata."""
    distinct = [ordering for ordering in orderings if ordering]
    has_one = np.array([ordering is not None for ordering in orderings])
    order_of = np.where(has_one, np.cumsum(has_one) - 1, -1)
    if strata is not None:
        order_of[~has_one] = len(distinct)
        rows = np.argsort(strata, kind="stable")
        distinct.append(Ordering(rows, strata[rows].astype(np.int64) << 32, window))
    return Orderings(
        np.array([o.rows for o in distinct], dtype=np.int32, ndmin=2),
        np.array([o.keys for o in distinct], dtype=np.int64, ndmin=2),
        # A few ties are not worth the slower exchange that breaks them at random.
        np.array([o.n_strata > 1 or o.tied_share > 0.02 for o in distinct], np.uint8),
        order_of.astype(np.int32),
        np.array([o.window if o else window for o in orderings], dtype=np.int32),
    )


def order_rows(
    index: Index, strata: np.ndarray | None, subjects: np.ndarray | None
) -> Ordering:
    """Sort by the main component, within strata that are narrow in the others."""
    main = index.components[:, 0]
    cells = np.zeros(len(main), dtype=np.intp) if strata is None else strata
    if subjects is not None and index.is_clustered:
        cells = np.unique(cells * len(main) + _layers(subjects), return_inverse=True)[1]
    if index.components.shape[1] > 1:
        cells = _cut(index.components.T, cells)
    rows = np.argsort(main, kind="stable").astype(np.int32)
    keys = np.zeros(len(main), dtype=np.int64)
    if cells.any():
        rows = rows[np.argsort(cells[rows], kind="stable")]
        keys += cells[rows].astype(np.int64) << 32
    ordered = main[rows]
    keys[1:] += np.cumsum(ordered[1:] != ordered[:-1])
    in_pairs = Ordering(rows, keys, 2)
    if in_pairs.tied_share > 0.25:  # a tie is a run of its own already
        return in_pairs
    # More neighbours mean less noise, if they are still close compared to the residual:
    # a run may span a fortieth of a stratum's rows per unit of the index's variance.
    affordable = _OUT_OF_BAG * len(main) / in_pairs.n_strata / (40 * (1 + main.var()))
    return Ordering(rows, keys, int(np.clip(affordable, 2, _MAX_WINDOW)))


def mismatch(mean: Prediction, ordering: Ordering, pool_share: float) -> float:
    """Return how far donors' predictions are from a row's, in residual variances.

    It is about the share by which that distance inflates the importance.
    """
    first, second = ordering.neighbours(max(1, round(1 / max(pool_share, 1e-3))))
    if not len(first):
        return 0.0
    some = slice(None, None, 1 + len(first) // 1024)
    gaps = mean.predicted[first[some]] - mean.predicted[second[some]]
    relative = np.square(gaps).mean(axis=1) / (2 * max(mean.error, DETERMINED))
    return float(np.minimum(relative, _FAR).mean())


def _layers(subjects: np.ndarray) -> np.ndarray:
    """Part each subject's rows, which would otherwise be each other's only donors."""
    sizes = np.bincount(subjects)
    position = np.empty(len(subjects), dtype=np.intp)
    position[np.argsort(subjects, kind="stable")] = np.arange(len(subjects))
    return position % int(np.quantile(sizes[sizes > 0], 0.9))


def _cut(components: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Halve cells on the further components, until the main one is what limits."""
    rows = np.arange(len(cells))
    while True:
        sizes = np.bincount(cells)
        counts = np.maximum(sizes, 1)
        means = np.array([np.bincount(cells, c) for c in components]) / counts
        squares = np.array([np.bincount(cells, c * c) for c in components])
        variances = squares / counts - means**2
        widest = 1 + variances[1:].argmax(axis=0)
        # Neighbours in a cell of m rows differ by about 3 / m of its variance.
        tolerated = np.maximum(0.01, 3 * variances[0] / (_OUT_OF_BAG * counts))
        wanted = (variances[1:].max(axis=0) > tolerated) & (sizes >= _MIN_ROWS_TO_CUT)
        along = widest[cells]
        upper = components[along, rows] > means[along, cells]
        n_upper = np.bincount(cells, upper)
        wanted &= np.minimum(n_upper, sizes - n_upper) >= _MIN_ROWS_TO_CUT // 5
        if not wanted.any():
            return cells
        cells = (np.cumsum(1 + wanted) - 1 - wanted)[cells] + (upper & wanted[cells])
