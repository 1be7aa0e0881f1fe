"""A feature's index: what the other columns say about its value and its spread."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .basis import Basis
from .bumps import correct
from .levels import fit_levels
from .regression import DETERMINED, Regression, grow
from .ridge import fit
from .scores import MAX_DUMMIES, standardize
from .totals import find_total

_BATCH_CELLS = 2**21
_MAX_COMPONENTS = 8
_MIN_COMPONENT = 0.01  # a further component must explain this share of a target
_MAX_LEVEL_COLUMNS = 2
_MIN_GAIN = 0.03  # of the residual variance
_MIN_Z = 4
_CLUSTERED = 1.5  # a design effect
_SETTLED = 0.01  # with less left unexplained, the spread cannot matter
_MIN_PRESENT = 30


@dataclass(frozen=True)
class Request:
    """A feature to index. With `forced`, all `allowed` features enter untested."""

    feature: int
    allowed: np.ndarray
    forced: bool = False


@dataclass(frozen=True)
class Index:
    """Rows that are close in all `components` have the same law of the feature."""

    components: np.ndarray  # strongest first, in units of what they leave unexplained
    columns: list[int]  # what they are computed from
    targets: np.ndarray  # the feature's own terms, NaN where it is missing
    unexplained: float
    fitted_share: float  # terms per row: how far in-sample errors flatter
    residual: np.ndarray | None  # None where a straight line says it all
    is_clustered: bool  # a subject's rows share what the index leaves unexplained


def fit_indices(
    basis: Basis, requests: Iterator[Request], threshold: float
) -> Iterator[Index | None]:
    """An index per request, or None where nothing is associated with the feature."""
    batch: list[Request] = []
    n_targets = 0
    for request in requests:
        batch.append(request)
        n_targets += basis.sizes[basis.features.columns[request.feature]].sum()
        if n_targets * (basis.n_sample + basis.starts[-1]) > _BATCH_CELLS:
            yield from _fit_batch(basis, batch, threshold)
            batch, n_targets = [], 0
    yield from _fit_batch(basis, batch, threshold)


def _fit_batch(
    basis: Basis, requests: list[Request], threshold: float
) -> Iterator[Index | None]:
    locations = [_start_location(basis, request, threshold) for request in requests]
    _grow_locations(requests, locations)
    spreads = _grow_spreads(requests, locations)
    # The factors of a product are uncorrelated with it, but show in its spread.
    again = []
    for i, (location, spread) in enumerate(zip(locations, spreads, strict=True)):
        if spread is not None and location.add_anchors(spread.columns):
            again.append((i, location.n_terms))
    grow([locations[i] for i, _ in again])
    changed = [i for i, n_terms in again if locations[i].n_terms > n_terms]
    redone = _grow_spreads(
        [requests[i] for i in changed], [locations[i] for i in changed]
    )
    for i, spread in zip(changed, redone, strict=True):
        spreads[i] = spread
    for request, location, spread in zip(requests, locations, spreads, strict=True):
        yield _finish(request, location, spread)


def _own_lines(basis: Basis, feature: int) -> np.ndarray:
    lines = basis.lines(basis.features.columns[feature])
    return lines[:: 1 + (len(lines) - 1) // MAX_DUMMIES]


def _targets(
    basis: Basis, feature: int, terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Which of a feature's own terms to predict, and on which rows (None: all)."""
    column, *others = basis.features.columns[feature]
    if others or not basis.is_incomplete[column] or column not in basis.curves:
        return terms, None
    present = terms[1] <= 0
    return (terms[:1], present) if present.sum() >= _MIN_PRESENT else (terms, None)


def _start_location(basis: Basis, request: Request, threshold: float) -> Regression:
    terms = basis.on_sample(_own_lines(basis, request.feature))
    targets, present = _targets(basis, request.feature, terms)
    location = Regression(basis, targets, request.allowed, threshold, present)
    if request.forced:
        location.add_blocks(np.flatnonzero(location.open[: basis.n_columns]).tolist())
    if location.blocks:
        location.refit()
        location.add_anchors(location.columns)
    return location


def _grow_locations(requests: list[Request], locations: list[Regression]) -> None:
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
            if excess.max() > _MIN_GAIN * regression.n_units and _try_levels(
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
    by_term = basis.partial_chi_squared[_own_lines(basis, request.feature)].max(axis=0)
    by_column = np.maximum.reduceat(by_term, basis.starts[: basis.n_columns])
    excess = by_column - location.critical(1) - 4
    blocks = np.flatnonzero(location.open[: basis.n_columns] & (excess > 0))
    if not location.take_strongest(blocks, excess[blocks], location.room(2)):
        return False
    location.refit()
    return True


def _add_all(request: Request, location: Regression) -> None:
    """Take in every column where many help, each too little to be seen alone."""
    basis, lines = location.basis, _own_lines(location.basis, request.feature)
    if basis.precision is None or len(lines) > 1:
        return
    share = basis.n_linear / location.n_units
    given_all = 1 / basis.precision[lines[0], lines[0]]
    gain = location.errors[0] * max(1 - share, 0) ** 2 - given_all
    blocks = np.flatnonzero(location.open[: basis.n_columns])
    is_clear = gain > _MIN_GAIN * location.errors[0] > DETERMINED
    if is_clear and basis.sizes[blocks].sum() <= location.room(2):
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


def _grow_spreads(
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
    bins = _narrow_bins(location.predicted[0, rows])
    if basis.curves[column].has_levels:
        shape = basis.on_sample(basis.lines([basis.curve_block[column]]))
    else:
        shape = location.residuals[:1]
        shape[:, rows] = np.abs(_detrend(shape[:, rows], bins))
    shape[:, rows] = _detrend(shape[:, rows], bins)
    shape = shape[: None if location.errors[0] > _SETTLED else 0]
    if present is not None:
        shape = np.vstack([shape * present, present])
    if not len(shape):
        return None
    return Regression(basis, standardize(shape), request.allowed, location.threshold)


def _narrow_bins(values: np.ndarray) -> np.ndarray:
    low = values.min()
    n_bins = 2 * len(values) ** (1 / 3)
    return ((values - low) * (n_bins / max(values.max() - low, 1e-3))).astype(np.intp)


def _detrend(lines: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Subtract from each line its mean in each bin."""
    counts = np.maximum(np.bincount(bins), 1)
    means = np.array([np.bincount(bins, line) / counts for line in lines], np.float32)
    return lines - means.take(bins, axis=1)


def _principal(
    predicted: np.ndarray, fitted_share: float, n_kept_anyway: int
) -> tuple[np.ndarray, np.ndarray]:
    """The main directions of the predictions, and the share that each explains."""
    variances, axes = np.linalg.eigh(predicted @ predicted.T / predicted.shape[1])
    variances, axes = variances[::-1], axes.T[::-1]
    n_clear = np.count_nonzero(variances > max(_MIN_COMPONENT, 2 * fitted_share))
    kept = slice(min(_MAX_COMPONENTS, max(n_kept_anyway, n_clear)))
    return axes[kept], variances[kept]


def _finish(
    request: Request, location: Regression, spread: Regression | None
) -> Index | None:
    basis = location.basis
    if spread is not None and spread.errors.min() > 1 - _MIN_COMPONENT:
        spread = None
    if not location.n_terms and spread is None and basis.strata is None:
        return None
    terms = basis.on_all_rows(_own_lines(basis, request.feature))
    own, present = _targets(basis, request.feature, terms)
    targets = basis.within_strata(own, present)
    columns = list(dict.fromkeys(location.columns + (spread.columns if spread else [])))
    level_share = location.n_level_degrees / basis.n_rows
    fitted_share = location.n_terms / basis.n_rows + level_share
    predicted, errors = np.zeros_like(targets), location.errors
    if location.n_terms and basis.n_sample < basis.n_rows:
        _, predicted, errors = fit(location.design(all_rows=True), targets, present)
        errors /= (1 - level_share) ** 2
    elif location.n_terms:
        predicted = location.predicted
    # Normal columns show neither curves nor a varying spread, and are spared the cost.
    is_irregular = spread is not None or not location.is_linear
    if is_irregular and errors.mean() > _SETTLED and fitted_share < 0.5:
        corrected = correct(
            location, columns, targets, present, predicted, fitted_share
        )
        predicted, errors, fitted_share = corrected or (predicted, errors, fitted_share)

    parts, residual = [], targets[0] if is_irregular else None
    if predicted.any():
        axes, variances = _principal(predicted, fitted_share, 1)
        components = axes @ predicted
        residuals = (axes @ targets - components) * (
            True if present is None else present
        )
        left = np.maximum(np.mean(residuals**2, axis=1), DETERMINED)
        parts.append(components / np.sqrt(left)[:, np.newaxis])
        if is_irregular:
            residual = _detrend(residuals[:1], _narrow_bins(components[0]))[0]
    if spread is not None:
        predicted = spread.coefficients @ spread.design(all_rows=True)
        axes, variances = _principal(
            predicted,
            (spread.n_terms + spread.n_level_degrees) / basis.n_sample,
            not parts,
        )
        parts.append(
            axes @ predicted / np.sqrt(np.maximum(1 - variances, 0.05))[:, None]
        )
    if not parts and basis.strata is None:
        return None
    components, varying = np.concatenate(parts or [predicted[:1]]), own.any(axis=1)
    is_clustered = basis.design_effect(location.residuals) > _CLUSTERED
    return Index(
        components=components[np.argsort(-components.var(axis=1), kind="stable")],
        columns=columns,
        targets=own if present is None else np.where(present, own, np.nan),
        unexplained=min(1.0, float(errors[varying].mean())) if varying.any() else 1.0,
        fitted_share=fitted_share,
        # A grid would find nothing in a clustered residual but the subjects.
        residual=None if is_clustered else residual,
        is_clustered=is_clustered,
    )
