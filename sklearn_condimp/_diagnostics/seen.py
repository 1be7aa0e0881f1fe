"""Signs that the model has seen the rows that it is judged on, or their like."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from .._data.containers import Replacement, exchange_together, take_rows
from .._data.table import Table
from .._data.target import Target
from .._losses import attempt
from .._models.model import Model
from .._models.pipeline import unwrap
from .._models.response import Response, offers, respond
from .findings import Finding

# A nudge passes this share of the rows. What y truly does over so short a way is little
# beside the model's own steps.
_NUDGE = 0.002
_MIN_LEVELS = 20  # in a coarser column, even the next value is no small step away
# Nudged cells per round. The first round is cheap, and ends the search on most tables.
_ROUNDS = (500, 4000)
_N_STRETCHES = 16  # per column. A true step in y shows in just one of them.
_PROMISING, _CONCLUSIVE = 1, 3.5  # in standard errors
# Of the nudges that change the error: by this share, more may hurt than help among
# held-out rows, as real tables have rows that are much alike.
_ALLOWED_EXCESS = 0.04

_N_PROBES, _N_NEIGHBOURS = 64, 24  # one row in ten that is interpolated shows in these
_MAX_COLUMNS = 32  # a line in all columns is a line in some
_PARALLEL = 1e-9  # in 1 - cosine: what float32 leaves of a straight line
_MIN_LINES = 3  # one or two arise by chance in two columns


def training_rows(
    model: Model, table: Table, target: Target, is_proven: bool, has_bags: bool
) -> list[Finding]:
    """For rows that are said to be held out. `is_proven` if the trees' nodes tell."""
    # A model that only a scorer can call gives no sign.
    if not is_proven and (
        target.is_opaque
        or not any(
            attempt(sign, model, table, target) is True
            for sign in (_nudges_hurt, _are_stored)
        )
    ):
        return []
    remedy = ", or drop oob=False to judge each tree out-of-bag" if has_bags else ""
    message = (
        "X holds the rows that the model was fitted on, or some of them or their "
        "near-copies: it suits them better than it could suit held-out rows. So the "
        "importances show what it has memorized, and useless features get credit. "
        f"Pass other rows{remedy}."
    )
    return [Finding(message, ...)]


def _nudges_hurt(model: Model, table: Table, target: Target) -> bool:
    """Whether rows are predicted better at their own values than at the next ones.

    To a model that never saw a row, the row's value is no better than its neighbour's,
    so a nudge helps as often as it hurts. That needs no calibration or symmetry.
    """
    values, rng = table.values, np.random.default_rng(0)
    if sparse.issparse(values) or sparse.issparse(model.inputs.X):
        return False
    n_rows = len(values)
    some = np.sort(values[:: 1 + n_rows // 1000], axis=0)
    is_fine = (some[1:] > some[:-1]).sum(axis=0) >= _MIN_LEVELS
    columns = np.intersect1d(np.flatnonzero(is_fine & ~table.unordered), _seen(model))
    columns = rng.permutation(columns)[:_MAX_COLUMNS]
    # Ties are broken at random, as the rows may be sorted by y.
    mixed = rng.permutation(n_rows)
    orders = mixed[np.argsort(values[:, columns][mixed], axis=0)].T
    if not len(columns):
        return False
    for size in _ROUNDS:
        cells = rng.choice(orders.size, min(size, orders.size), replace=False)
        slots, ranks = np.divmod(cells, n_rows)
        signs = _nudge(model, target, columns, orders, slots, ranks)
        votes = signs.sum(axis=0)
        stretches = slots * _N_STRETCHES + ranks * _N_STRETCHES // n_rows
        # Nudges of one row are alike, and so are those across one step.
        error = max(
            np.linalg.norm(np.bincount(labels, votes))
            for labels in (orders[slots, ranks], stretches)
        )
        if votes.sum() <= _PROMISING * error:
            return False
    return bool(votes.sum() > _CONCLUSIVE * error + _ALLOWED_EXCESS * abs(signs).sum())


def _nudge(
    model: Model,
    target: Target,
    columns: np.ndarray,
    orders: np.ndarray,
    slots: np.ndarray,
    ranks: np.ndarray,
) -> np.ndarray:
    """The sign of the rise in error as each cell moves down, and up: (2, n_cells)."""
    n_rows = orders.shape[1]
    moved = ranks + max(1, round(_NUDGE * n_rows)) * np.array([[0], [-1], [1]])
    moved = np.where((moved >= 0) & (moved < n_rows), moved, ranks)
    rows, donors = np.tile(orders[slots, ranks], 3), orders[slots, moved].ravel()
    X, own = take_rows(model.inputs.X, np.append(rows, donors)), np.arange(len(rows))
    replacements = [
        Replacement([column], own + len(rows) * np.tile(slots == slot, 3))
        for slot, column in enumerate(columns.tolist())
    ]
    X = exchange_together(X, own, replacements)
    response: Response = "predict"
    if target.classes and offers(model.estimator, "probabilities"):
        response = "probabilities"
    before, *after = np.split(respond(model.estimator, X, target, response), 3)
    y, change = target.values[orders[slots, ranks]], np.array(after) - before
    # A risk is not on the scale of survival's residual, but goes with it.
    errors = y if target.is_survival else y - before - change / 2
    # On a true slope, both nudges hurt wherever y has less noise than they add.
    is_slope = (np.sign(change[0]) * change[1]).sum(axis=1) < 0
    return np.where(is_slope, 0, -np.sign((np.sign(change) * errors).sum(axis=2)))


def _seen(model: Model) -> np.ndarray:
    """The user's columns that reach the last step."""
    return np.array([j for k in model.visible for j in model.inputs.columns[k]], int)


def _are_stored(model: Model, table: Table, target: Target) -> bool:
    """Neighbours and kernels have no steps at a row, but they keep the rows."""
    search = _stored_rows(unwrap(model.estimator)[1])
    if search is None or sparse.issparse(table.values):
        return False
    rows = np.arange(len(table.values))[:: 1 + len(table.values) // _ROUNDS[0]]
    X = model.inputs.transform(take_rows(model.inputs.X, rows))
    distances = search.kneighbors(X, 2)[0]
    # Distances come from dot products, so 0 is only nearly 0.
    n_found = np.count_nonzero(distances[:, 0] < 1e-5 * distances[:, 1])
    # Rows agree with those of the fit by chance as they do with each other.
    n_ties = len(rows) - len(np.unique(table.values[rows][:, _seen(model)], axis=0))
    by_chance = 2 * (n_ties + 1) * max(1, search.n_samples_fit_ / len(rows))
    return bool(n_found > by_chance + _CONCLUSIVE * np.sqrt(by_chance))


def _stored_rows(final: Any) -> Any:
    """A search among the training rows that the model makes public, if any."""
    if hasattr(final, "kneighbors"):
        return final
    for name in "support_vectors_", "X_train_", "X_fit_":
        if (stored := getattr(final, name, None)) is not None:
            return NearestNeighbors().fit(stored)
    return None


def interpolated_rows(table: Table) -> list[Finding]:
    """Rows on straight lines between others, which measured rows never are."""
    values, rng = table.values, np.random.default_rng(0)
    if sparse.issparse(values) or len(values) <= 2 * _N_NEIGHBOURS:
        return []
    some = values[:: 1 + len(values) // 256]
    # Whole numbers have been rounded off the line, if they ever were on one.
    is_real = (some != some.round()).any(axis=0) & np.isfinite(some).all(axis=0)
    columns = np.flatnonzero(is_real & (np.ptp(some, axis=0) > 0))[:_MAX_COLUMNS]
    if len(columns) < 2:
        return []
    points = values[:, columns].astype(np.float64)
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) <= 2 * _N_NEIGHBOURS:
        return []
    some = some[:, columns].astype(np.float64)
    points = (points - some.mean(axis=0)) / some.std(axis=0)
    probes = points[rng.permutation(len(points))[:_N_PROBES]]
    distances = np.einsum("ij,ij->i", points, points) - 2 * probes @ points.T
    nearest = np.argpartition(distances, _N_NEIGHBOURS, axis=1)[:, :_N_NEIGHBOURS]
    if _count_lines(points[nearest] - probes[:, np.newaxis]) < _MIN_LINES:
        return []
    message = (
        "Many rows of X lie on straight lines between others, as after SMOTE or "
        "interpolation. The model has seen the rows that they were made from, so "
        "useless features get credit. Pass the measured rows alone: put a resampler "
        "in a Pipeline, and judge that on held-out rows or with cv=5."
    )
    return [Finding(message, ...)]


def _count_lines(offsets: np.ndarray) -> int:
    """In how many directions a probe is in line with two of its neighbours.

    `offsets` is (n_probes, n_neighbours, n_columns).
    """
    lengths = np.linalg.norm(offsets, axis=2)
    # Rows that differ in one column alone are in line whatever they hold.
    is_oblique = np.count_nonzero(offsets, axis=2) > 1
    rays = offsets * (is_oblique / lengths.clip(1e-300))[..., np.newaxis]
    cosines = np.abs(rays @ rays.transpose(0, 2, 1))
    probe, a, b = np.nonzero(np.triu(cosines > 1 - _PARALLEL, 1))
    # Points of a grid are in line by chance, at distances in a ratio of small integers.
    ends = np.sort([lengths[probe, a], lengths[probe, b]], axis=0)
    multiples = np.outer(ends[0] / ends[1], np.arange(1, 25))
    is_off_grid = np.abs(multiples - multiples.round()).min(axis=1) > 1e-3
    # Columns that are functions of one number form a curve, with no row beside it.
    is_off_curve = ((cosines[probe, a] < 0.9) & is_oblique[probe]).mean(axis=1) > 0.25
    is_line = is_off_grid & is_off_curve
    firsts = np.unique(probe[is_line], return_index=True)[1]
    lines = rays[probe[is_line][firsts], a[is_line][firsts]]
    is_repeat = np.triu(np.abs(lines @ lines.T) > 1 - 1e3 * _PARALLEL, 1).any(axis=0)
    return int(np.count_nonzero(~is_repeat))
