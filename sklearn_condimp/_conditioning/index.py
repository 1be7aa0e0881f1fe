"""A feature's index: what the other columns say about its value and its spread."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .basis import Basis
from .bumps import correct
from .laws import (
    SETTLED,
    Request,
    choose_targets,
    detrend,
    grow_locations,
    grow_spreads,
    narrow_bins,
    own_lines,
    start_location,
)
from .pairs import find_pairs
from .regression import DETERMINED, Regression, grow
from .ridge import fit

_BATCH_CELLS = 2**21
_MAX_COMPONENTS = 8
_MIN_COMPONENT = 0.01  # a further component must explain this share of a target
_CLUSTERED = 1.5  # a design effect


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
    locations = [start_location(basis, request, threshold) for request in requests]
    grow_locations(requests, locations)
    spreads = grow_spreads(requests, locations)
    # The factors of a product are uncorrelated with it, but show in its spread.
    again = []
    for i, (location, spread) in enumerate(zip(locations, spreads, strict=True)):
        if spread is not None and location.add_anchors(spread.columns):
            again.append((i, location.n_terms))
    grow([locations[i] for i, _ in again])
    changed = [i for i, n_terms in again if locations[i].n_terms > n_terms]
    redone = grow_spreads(
        [requests[i] for i in changed], [locations[i] for i in changed]
    )
    for i, spread in zip(changed, redone, strict=True):
        spreads[i] = spread
    for parts in zip(requests, locations, spreads, find_pairs(locations), strict=True):
        yield _finish(*parts)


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
    request: Request, location: Regression, spread: Regression | None, pair: list[int]
) -> Index | None:
    basis = location.basis
    if spread is not None and spread.errors.min() > 1 - _MIN_COMPONENT:
        spread = None
    if not (location.n_terms or pair) and spread is None and basis.strata is None:
        return None
    terms = basis.on_all_rows(own_lines(basis, request.feature))
    own, present = choose_targets(basis, request.feature, terms)
    targets = basis.within_strata(own, present)
    columns = location.columns + pair + (spread.columns if spread else [])
    columns = list(dict.fromkeys(columns))
    level_share = location.n_level_degrees / basis.n_rows
    fitted_share = location.n_terms / basis.n_rows + level_share
    predicted, errors = np.zeros_like(targets), location.errors
    if location.n_terms and basis.n_sample < basis.n_rows:
        _, predicted, errors = fit(location.design(all_rows=True), targets, present)
        errors /= (1 - level_share) ** 2
    elif location.n_terms:
        predicted = location.predicted
    # Normal columns show neither curves nor a varying spread, and are spared the cost.
    is_irregular = spread is not None or bool(pair) or not location.is_linear
    if is_irregular and errors.mean() > SETTLED and fitted_share < 0.5:
        corrected = correct(
            location, columns, pair, targets, present, predicted, fitted_share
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
            residual = detrend(residuals[:1], narrow_bins(components[0]))[0]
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
