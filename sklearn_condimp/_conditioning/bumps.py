"""A local correction to an index, for clusters and interactions of a high order."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from .regression import Regression
from .ridge import fit

_MAX_COORDINATES = 10
_MAX_CENTRES = 64
_ROWS_PER_CENTRE = 20
_MAX_FINE_CENTRES, _ROWS_PER_FINE_CENTRE = 192, 12
_MIN_GAIN = 0.03
_CHUNK_ROWS = 8192
_TRUST = 10  # scales the prediction so far, so that the penalty spares it
_WIDTH = 1.5  # of the variance within a cell
_FINE_WIDTH = 4  # the same, per coordinate


@dataclass(frozen=True)
class Bumps:
    """Soft membership of k-means cells in a few of the basis's terms."""

    centres: np.ndarray
    width: float
    is_fine: bool  # overlapping enough to draw a smooth curve or surface

    @classmethod
    def place(cls, points: np.ndarray, n_centres: int, is_fine: bool) -> "Bumps":
        points = points[:, :: 1 + points.shape[1] // (32 * n_centres)]
        if is_fine:
            points = _even_out(points[:, np.argsort(points[0])])
        centres = points[:, np.arange(n_centres) * points.shape[1] // n_centres].T
        for _ in range(4):
            nearest = _closeness(centres, points).argmax(axis=0)
            counts = np.bincount(nearest, minlength=n_centres)
            sums = np.array([np.bincount(nearest, line, n_centres) for line in points])
            moved = (sums / np.maximum(counts, 1)).T.astype(np.float32)
            centres = np.where(counts[:, np.newaxis] > 0, moved, centres)
        width = float(np.mean((points - centres[nearest].T) ** 2))
        if is_fine:
            return cls(centres, _FINE_WIDTH ** len(points) * max(width, 1e-5), True)
        return cls(centres, _WIDTH * max(width, 0.01), False)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        shares = _closeness(self.centres, _even_out(points) if self.is_fine else points)
        shares -= shares.max(axis=0)
        shares /= self.width
        # The floor keeps clear of subnormal numbers, which are slow.
        np.exp(np.maximum(shares, -20, out=shares), out=shares)
        shares /= shares.sum(axis=0)
        return shares


def _even_out(scores: np.ndarray) -> np.ndarray:
    """Pull in the tails of normal scores, so that one width suits all cells."""
    return np.tanh(0.8 / len(scores) * scores)


def _closeness(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Minus half the squared distance, up to a constant for each point."""
    return centres @ points - 0.5 * np.sum(centres**2, axis=1, keepdims=True)


def correct(
    location: Regression,
    columns: list[int],
    pair: list[int],
    targets: np.ndarray,
    present: np.ndarray | None,
    predicted: np.ndarray,
    fitted_share: float,
) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Better predictions on all rows, if any, with errors and terms per row."""
    basis = location.basis
    so_far, wanted = predicted[:, basis.sample], targets[:, basis.sample]
    rows = None if present is None else present[basis.sample]
    left = (wanted - so_far) * (True if rows is None else rows)
    n_units = basis.n_sample / basis.design_effect(left)
    n_centres = min(_MAX_CENTRES, int(n_units // _ROWS_PER_CENTRE))
    # A noisy proxy stands in for what the index missed, so its slope is fitted again.
    straight = basis.lines(columns)[:_MAX_COORDINATES]
    if len(straight) < 2 or n_centres < 4:
        return None
    known = np.concatenate(
        [_TRUST * so_far, _TRUST * basis.within_strata(basis.on_sample(straight))]
    )
    trials = [(lines, n_centres, False) for lines in _coordinates(location, straight)]
    # In one or two columns that were seen to hold fine detail, more centres pay.
    n_fine = min(_MAX_FINE_CENTRES, int(n_units // _ROWS_PER_FINE_CENTRE))
    stepped = [[own.column] for own in location.levels if own.column in basis.curves]
    for detailed in filter(None, [pair, *stepped]):
        trials.append((basis.starts[detailed], n_fine * len(detailed) // 2, True))
    best, least = None, (1 - _MIN_GAIN) * np.mean(left**2)
    for lines, count, is_fine in trials:
        points = basis.on_sample(lines)
        bumps = Bumps.place(points, count, is_fine)
        shares = bumps(points)
        means = shares.mean(axis=1, keepdims=True)
        design = np.concatenate([known, count**0.5 * (shares - means)])
        coefficients, improved, errors = fit(design, wanted, rows)
        unseen = count / n_units - count / basis.n_sample
        if (error := errors.mean() / (1 - unseen) ** 2) < least:
            least = error
            best = lines, bumps, means, coefficients, improved, errors
    if best is None:
        return None
    lines, bumps, means, coefficients, improved, errors = best
    n_centres = len(means)
    if basis.n_sample < basis.n_rows:
        points = basis.on_all_rows(lines)
        known = _TRUST * np.concatenate(
            [predicted, basis.within_strata(basis.on_all_rows(straight))]
        )
        improved = coefficients[:, : len(known)] @ known
        for chunk in gen_batches(basis.n_rows, _CHUNK_ROWS):
            shares = n_centres**0.5 * (bumps(points[:, chunk]) - means)
            improved[:, chunk] += coefficients[:, len(known) :] @ shares
    return (
        improved,
        errors / (1 - fitted_share) ** 2,
        fitted_share + n_centres / basis.n_rows,
    )


def _coordinates(location: Regression, lines: np.ndarray) -> list[np.ndarray]:
    """All of `lines`, and the two or three that bend most: a surface needs few."""
    bent = location.basis.starts[location.bent_columns()]
    sizes = [size for size in (2, 3) if size <= len(bent) and size < len(lines)]
    return [lines] + [bent[:size] for size in sizes]
