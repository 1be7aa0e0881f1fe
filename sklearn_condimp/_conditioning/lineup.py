"""Line rows up so that neighbours are alike, in the arrays that the kernel reads."""

from dataclasses import dataclass

import numpy as np

from .index import Index

_OUT_OF_BAG = 0.37  # the usual share of the rows that one exchange draws on
_MIN_ROWS_TO_CUT = 40
_MAX_WINDOW = 6
_FAR = 4  # the few rows in the tails are always far from their neighbours


@dataclass(frozen=True)
class Lineup:
    """Rows in order. A key's high half is its stratum; equal keys are ties."""

    order: np.ndarray
    keys: np.ndarray
    window: int

    @property
    def n_strata(self) -> int:
        return int(self.keys[-1] >> 32) + 1

    @property
    def tied_share(self) -> float:
        return np.count_nonzero(self.keys[1:] == self.keys[:-1]) / len(self.keys)


class Lineups:
    """The line-ups of a block of features. A slot without one has order -1.

    A window of 0 permutes uniformly. Any other exchanges neighbours, in blocks of
    about that many, and leaves no row its own value.
    """

    def __init__(
        self,
        n_slots: int,
        n_own: int,
        n_rows: int,
        strata: np.ndarray | None,
        window: int,
    ) -> None:
        self.orders = np.empty((n_own + 1, n_rows), dtype=np.int32)
        self.keys = np.empty((n_own + 1, n_rows), dtype=np.int64)
        self.has_keys = np.ones(n_own + 1, dtype=np.uint8)
        self.order_of = np.full(n_slots, -1, dtype=np.int32)
        self.windows = np.full(n_slots, window, dtype=np.int32)
        self.is_paired = np.zeros(n_slots, dtype=bool)  # only with next neighbours
        self._n_filled = 0
        if strata is not None:
            order = np.argsort(strata, kind="stable")
            self.set(
                slice(None), Lineup(order, strata[order].astype(np.int64) << 32, window)
            )

    def set(self, slot: int | slice, lineup: Lineup) -> None:
        line = self._n_filled
        self.orders[line], self.keys[line] = lineup.order, lineup.keys
        self.has_keys[line] = lineup.n_strata > 1 or lineup.tied_share > 0.02
        self.order_of[slot], self.windows[slot] = line, lineup.window
        self.is_paired[slot] = lineup.window == 2 and lineup.tied_share < 0.5
        self._n_filled += 1

    def trim(self) -> None:
        """Give up the lines that no slot came to need."""
        self.orders, self.keys = (
            self.orders[: self._n_filled],
            self.keys[: self._n_filled],
        )


@dataclass(frozen=True)
class Search:
    """Where `GreedyGrid` looks for cuts that explain each slot's residual."""

    residuals: np.ndarray
    residual_of: np.ndarray  # -1 for a slot that is not searched
    starts: np.ndarray  # slot s searches columns[candidates[starts[s]:starts[s + 1]]]
    candidates: np.ndarray
    columns: np.ndarray
    min_cell: np.ndarray

    @classmethod
    def build(
        cls,
        residuals: np.ndarray,
        residual_of: np.ndarray,
        columns: list[np.ndarray],
        min_cell: np.ndarray,
    ) -> "Search":
        distinct, candidates = np.unique(np.concatenate(columns), return_inverse=True)
        starts = np.cumsum([0, *map(len, columns)])
        return cls(
            residuals,
            residual_of.astype(np.int32),
            starts.astype(np.int32),
            candidates.astype(np.int32),
            distinct.astype(np.int32),
            min_cell,
        )


def line_up(
    index: Index, strata: np.ndarray | None, subjects: np.ndarray | None
) -> Lineup:
    """Sort by the main component, within strata that are narrow in the others."""
    main = index.components[0]
    cells = np.zeros(len(main), dtype=np.intp) if strata is None else strata
    if subjects is not None and index.is_clustered:
        cells = _renumber(cells * len(main) + _layers(subjects))
    if len(index.components) > 1:
        cells = _cut(index.components, cells)
    order = np.argsort(main)
    keys = np.zeros(len(main), dtype=np.int64)
    if cells.any():
        order = order[np.argsort(cells[order], kind="stable")]
        keys += cells[order].astype(np.int64) << 32
    ordered = main[order]
    keys[1:] += np.cumsum(ordered[1:] != ordered[:-1])
    lineup = Lineup(order, keys, 2)
    # More neighbours mean less noise, if they are still close compared to the residual.
    affordable = _OUT_OF_BAG * len(main) / lineup.n_strata / (40 * (1 + main.var()))
    if lineup.tied_share > 0.25:
        return lineup
    return Lineup(order, keys, int(np.clip(affordable, 2, _MAX_WINDOW)))


def redundancy(index: Index, lineup: Lineup) -> float:
    """The share of the feature that its index explains."""
    if index.residual is None:
        return 1 - index.unexplained
    # Neighbours see a step or a curve that the regression only approximates.
    rows = ~np.isnan(index.targets[0, lineup.order])
    targets = index.targets[:, lineup.order[rows]]
    steps = np.diff(targets)[:, np.diff(lineup.keys[rows] >> 32) == 0]
    variance = targets.var(axis=1).sum() * (1 - index.fitted_share) ** 2
    if steps.size and variance > 0 and index.fitted_share < 0.5:
        left = float(np.mean(steps**2, axis=1).sum() / (2 * variance))
        if left * (1 + 5 / np.sqrt(steps.shape[1])) < index.unexplained:
            return 1 - left
    return 1 - index.unexplained


def mismatch(components: np.ndarray, lineup: Lineup, pool_share: float) -> float:
    """Half the squared distance to a donor: about the importance's relative excess."""
    lag = max(1, round(1 / max(pool_share, 1e-3)))
    at = np.arange(0, len(lineup.order) - lag, 1 + len(lineup.order) // 1024)
    at = at[lineup.keys[at] >> 32 == lineup.keys[at + lag] >> 32]
    if not len(at):
        return 0.0
    first, second = (components[:, lineup.order[at + k]] for k in (0, lag))
    return float(np.minimum((first - second) ** 2 / 2, _FAR).sum(axis=0).mean())


def _renumber(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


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
        means = np.array([np.bincount(cells, line) for line in components]) / counts
        squares = np.array([np.bincount(cells, line * line) for line in components])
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
