"""The two regressions for a feature's law given the others: its mean and its spread."""

from dataclasses import dataclass

import numpy as np

from .basis import Basis
from .levels import fit_levels
from .regression import DETERMINED, Regression, grow
from .scores import MAX_DUMMIES, standardize
from .totals import find_total

SETTLED = 0.01  # with less left unexplained, the spread cannot matter
_MAX_LEVEL_COLUMNS = 2
_MIN_GAIN = 0.03  # of the residual variance
_MIN_Z = 4
_MIN_PRESENT = 30


@dataclass(frozen=True)
class Request:
    """A feature to index. With `forced`, all `allowed` features enter untested."""

    feature: int
    allowed: np.ndarray
    forced: bool = False


def own_lines(basis: Basis, feature: int) -> np.ndarray:
    lines = basis.lines(basis.features.columns[feature])
    return lines[:: 1 + (len(lines) - 1) // MAX_DUMMIES]


def choose_targets(
    basis: Basis, feature: int, terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Which of a feature's own terms to predict, and on which rows (None: all)."""
    column, *others = basis.features.columns[feature]
    if others or not basis.is_incomplete[column] or column not in basis.curves:
        return terms, None
    present = terms[1] <= 0
    return (terms[:1], present) if present.sum() >= _MIN_PRESENT else (terms, None)


def start_location(basis: Basis, request: Request, threshold: float) -> Regression:
    terms = basis.on_sample(own_lines(basis, request.feature))
    targets, present = choose_targets(basis, request.feature, terms)
    location = Regression(basis, targets, request.allowed, threshold, present)
    if request.forced:
        location.add_blocks(np.flatnonzero(location.open[: basis.n_columns]).tolist())
    if location.blocks:
        location.refit()
        location.add_anchors(location.columns)
    return location


def grow_locations(requests: list[Request], locations: list[Regression]) -> None:
    grow(locations)
    extended = []
    for request, location in zip(requests, locations, strict=True):
        if location.errors.mean() > DETERMINED and (
            _add_partial(request, location)
            | location.screen_all_pairs()
            | _add_total(request, location)
        ):
            extended.append(location)
    grow(extended)
    for request, location in zip(requests, locations, strict=True):
        _add_all(request, location)
    _add_levels(locations)


def _add_levels(regressions: list[Regression]) -> None:
    """Give each regression the level means of the columns that its residual follows."""
    for _ in range(_MAX_LEVEL_COLUMNS):
        regressions = [r for r in regressions if r.errors.mean() > 10 * DETERMINED]
        if not regressions:
            return
        basis = regressions[0].basis
        probes = [standardize(r.residuals) for r in regressions]
        columns, chi_squared, degrees = basis.level_chi_squared(np.concatenate(probes))
        if not len(columns):
            return
        extended, start = [], 0
        for regression, own in zip(regressions, probes, strict=True):
            excess = chi_squared[start : start + len(own)].mean(axis=0)
            start += len(own)
            excess = excess / basis.design_effect(own) - degrees
            excess *= regression.allowed[basis.features.of_column[columns]]
            excess *= excess > _MIN_Z * np.sqrt(2 * degrees)
            # A larger regression makes the trial dearer, so it must promise more.
            least = _MIN_GAIN * regression.n_units + regression.n_terms
            if excess.max() > least and _try_levels(
                regression, columns[excess.argmax()]
            ):
                extended.append(regression)
        regressions = extended


def _try_levels(regression: Regression, column: int) -> bool:
    basis, present = regression.basis, regression.present
    rows = slice(None) if present is None else present
    design, targets = regression.design(all_rows=False), regression.targets
    values = basis.table.values[basis.sample, column][rows]
    if np.isnan(values).all():
        return False
    levels, error = fit_levels(
        int(column),
        values,
        basis.table.unordered[column],
        design[:, rows],
        targets[:, rows],
        regression.predicted[:, rows],
    )
    n_degrees = regression.n_level_degrees + levels.degrees
    error *= len(values) / basis.n_sample  # as in `fit`
    error /= (1 - regression.n_level_degrees / basis.n_sample) ** 2
    if error > (1 - _MIN_GAIN) * regression.errors.mean() or 2 * n_degrees > len(
        values
    ):
        return False
    regression.levels.append(levels)
    regression.refit()
    return True


def _add_partial(request: Request, location: Regression) -> bool:
    basis = location.basis
    if basis.partial_chi_squared is None:
        return False
    by_term = basis.partial_chi_squared[own_lines(basis, request.feature)].max(axis=0)
    by_column = np.maximum.reduceat(by_term, basis.starts[: basis.n_columns])
    excess = by_column - location.critical(1) - 4
    blocks = np.flatnonzero(location.open[: basis.n_columns] & (excess > 0))
    if not location.take_strongest(blocks, excess[blocks], location.room(2)):
        return False
    location.refit()
    return True


def _add_all(request: Request, location: Regression) -> None:
    """Take in every column where many help, each too little to be seen alone."""
    basis, lines = location.basis, own_lines(location.basis, request.feature)
    if basis.precision is None or len(lines) > 1:
        return
    share = basis.n_linear / location.n_units
    given_all = 1 / basis.precision[lines[0], lines[0]]
    gain = location.errors[0] * max(1 - share, 0) ** 2 - given_all
    if not gain > _MIN_GAIN * location.errors[0] > DETERMINED:
        return
    blocks = np.flatnonzero(location.open[: basis.n_columns])
    # Rare values correlate strongly with any that they meet by chance.
    is_rare = np.mean(location.targets**4) ** 2 > basis.n_sample
    if not is_rare and basis.sizes[blocks].sum() <= location.room(2):
        location.add_blocks(blocks.tolist())
        location.refit()


def _add_total(request: Request, location: Regression) -> bool:
    basis = location.basis
    column, *others = basis.features.columns[request.feature]
    if others or column not in basis.curves:
        return False
    total = find_total(basis, column, location.columns, location.errors[0])
    if total is not None:
        location.totals.append(total)
        location.refit()
    return total is not None


def grow_spreads(
    requests: list[Request], locations: list[Regression]
) -> list[Regression | None]:
    spreads = [_start_spread(*pair) for pair in zip(requests, locations, strict=True)]
    grow([spread for spread in spreads if spread is not None])
    _add_levels([spread for spread in spreads if spread and spread.n_terms])
    return [spread if spread and spread.n_terms else None for spread in spreads]


def _start_spread(request: Request, location: Regression) -> Regression | None:
    """A regression for the part of a column's law that its mean does not settle."""
    basis = location.basis
    column, *others = basis.features.columns[request.feature]
    if others or column not in basis.curves:
        return None
    present = location.present
    rows = slice(None) if present is None else present
    bins = narrow_bins(location.predicted[0, rows])
    if basis.curves[column].has_levels:
        shape = basis.on_sample(basis.lines([basis.curve_block[column]]))
    else:
        shape = location.residuals[:1]
        shape[:, rows] = np.abs(detrend(shape[:, rows], bins))
    shape[:, rows] = detrend(shape[:, rows], bins)
    shape = shape[: None if location.errors[0] > SETTLED else 0]
    if present is not None:
        shape = np.vstack([shape * present, present])
    if not len(shape):
        return None
    return Regression(basis, standardize(shape), request.allowed, location.threshold)


def narrow_bins(values: np.ndarray) -> np.ndarray:
    low = values.min()
    n_bins = 2 * len(values) ** (1 / 3)
    return ((values - low) * (n_bins / max(values.max() - low, 1e-3))).astype(np.intp)


def detrend(lines: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Subtract from each line its mean in each bin."""
    counts = np.maximum(np.bincount(bins), 1)
    means = np.array([np.bincount(bins, line) / counts for line in lines], np.float32)
    return lines - means.take(bins, axis=1)
