"""Signs that the model has seen the rows that judge it, or rows made from them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import pdtrc
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_array

from .._data.containers import (
    Container,
    Replacement,
    copy_table,
    exchange_together,
    take_columns,
    take_rows,
)
from .._data.table import Table
from .._data.target import Target
from .._holdout.study import Study
from .._losses import attempt
from .._models.estimators import is_bagged, members, unwrap
from .._models.model import Model
from .._models.response import Response, offers, respond
from .._runtime.exceptions import Finding

# A *nudge* moves one value past this share of the rows: two of a booster's bins. Over
# so short a distance, the true change in y is small beside the model's own steps.
_NUDGE = 0.008
_MIN_LEVELS = 20  # a coarser column has next to no cell to nudge, and is not sorted
# Nudged cells per round. The first round is cheap, and ends the search on most tables.
_ROUNDS = (500, 4000)
_MAX_NUDGED_COLUMNS = 32  # memorized rows show in any of them, and each costs a sort
_MAX_CELLS = 2**21  # in the rows of a round, which are held six times over: 100 MB
_N_TREES = 24  # of a forest: fewer miss some classifiers, and more only cost time
_N_INTERVALS = 16  # per column. A true step in y shows in just one of them.
# In standard errors: to go on to the next round, to see a true slope, and to warn.
_PROMISING, _STEADY, _CONCLUSIVE = 1, 2.5, 3.5
# Of the nudges that change the error: by this share, more may hurt than help among
# held-out rows, as real tables have rows that are much alike.
_ALLOWED_EXCESS = 0.04

_STORED_ROWS = "support_vectors_", "X_train_", "X_fit_"
_MAX_MEMBERS = 3  # those of a large ensemble are all alike
_FEW_SEEN = 0.02  # of the rows: so few move no importance by more than its noise

_N_PROBES, _N_NEIGHBOURS = 64, 24  # one row in ten that is interpolated shows in these
_N_PROBE_BATCHES = 8  # of probes, whose distances then take less memory than the table
_MAX_LINE_COLUMNS = 32  # a line in all columns is a line in some
_PARALLEL = 1e-9  # in 1 - cosine: what float32 leaves of a straight line
_MIN_LINES = 3
# In two columns, some rows are in line by chance. Their rate is estimated from the rows
# that are in line within an angle this many times wider, where none is interpolated.
_WIDER = 30
_LINES_PVALUE = 1e-5  # low, as the rate of chance is itself an estimate


def training_rows(study: Study) -> list[Finding]:
    """Check the rows that the user says are held out."""
    model, target = study.folds[0].model, study.loss.target
    # A model that only a scorer can call gives no sign.
    if study.is_out_of_bag or study.splits or target.is_opaque:
        return []
    signs = _leaves_hold_y, _nudges_hurt, _are_stored
    found = (attempt(sign, model, study.table, target) is True for sign in signs)
    if not (study.is_training_data or any(found)):
        return []
    has_bags = is_bagged(unwrap(model.estimator)[1])
    remedy = ", or judge the forest on its out-of-bag rows" if has_bags else ""
    message = (
        "X holds the rows that the model was fitted on, or some of them or their "
        "near-copies: it suits them better than it could suit held-out rows. So the "
        "importances show what it has memorized, and useless features get credit. "
        f"Pass other rows{remedy}."
    )
    return [Finding(message, ..., "the model was fitted on these rows")]


def _leaves_hold_y(model: Model, table: Table, target: Target) -> bool:
    """Tell whether trees predict, to the last digit, values that one row has."""
    if not model.trees or target.task != "regressor":
        return False
    y = target.values[:, 0]
    levels, first, counts = np.unique(y, return_index=True, return_counts=True)
    ranks = np.flatnonzero(counts[1:-1] == 1)[:: 1 + len(y) // _ROUNDS[1]] + 1
    rows, n_hits = np.sort(first[ranks]).astype(np.int32), np.zeros(3)
    for tree in model.trees[:_MAX_MEMBERS]:
        walked, leaves = model.route(tree, rows)
        # Where y is rounded, chance hits the values on either side as often.
        near = levels[np.searchsorted(levels, y[walked]) + np.array([[-1], [0], [1]])]
        n_hits += np.isclose(near, tree.values(target)[leaves, 0], 1e-14, 0).sum(axis=1)
    n_tries = len(rows) * len(model.trees[:_MAX_MEMBERS])
    by_chance = n_hits[0] + n_hits[2] + _MAX_MEMBERS
    return bool(n_hits[1] > _CONCLUSIVE * by_chance + _FEW_SEEN * n_tries)


def _nudges_hurt(model: Model, table: Table, target: Target) -> bool:
    """Tell whether rows are predicted better at their own values than at the next.

    To a model that never saw a row, the row's value is no better than its neighbour's,
    so a nudge helps as often as it hurts. That needs no calibration or symmetry.
    """
    values, rng = table.values, np.random.default_rng(0)
    if sparse.issparse(values):
        return False
    n_rows = len(values)
    some = np.sort(values[:: 1 + n_rows // 1000], axis=0)
    is_fine = (some[1:] > some[:-1]).sum(axis=0) >= _MIN_LEVELS
    visible = [j for k in model.visible for j in model.inputs.columns[k]]
    columns = np.intersect1d(np.flatnonzero(is_fine & ~table.unordered), visible)
    columns = rng.permutation(columns)[:_MAX_NUDGED_COLUMNS]
    values = values[:, columns].T
    # Ties are broken at random, as the rows may be sorted by y.
    mixed = rng.permutation(n_rows)
    orders = mixed[np.argsort(values[:, mixed])]
    step = max(1, round(_NUDGE * n_rows))
    # A value that many rows share may have a true effect of its own.
    ranked = np.take_along_axis(values, orders, axis=1)
    rises = ranked[:, step:] > ranked[:, :-step]
    cells = np.argwhere(rises[:, step:] & rises[:, :-step]) + np.array([0, step])
    if not len(cells):
        return False
    for size in _ROUNDS:
        size = min(size, len(cells), 1 + _MAX_CELLS // table.values.shape[1])
        slots, ranks = rng.choice(cells, size, replace=False).T
        rows = orders[slots, ranks + np.array([[0], [-step], [step]])]
        intervals = slots * _N_INTERVALS + ranks * _N_INTERVALS // n_rows
        change, errors = _nudge(model, target, columns[slots], rows)
        signs = -np.sign((np.sign(change) * errors).sum(axis=2))
        signs[:, _is_slope(np.sign(change), intervals)] = 0
        votes = signs.sum(axis=0)
        # Nudges of one row are alike, and so are those across one step.
        error = max(
            np.linalg.norm(np.bincount(labels, votes))
            for labels in (rows[0], intervals)
        )
        if votes.sum() <= _PROMISING * error:
            return False
    return bool(votes.sum() > _CONCLUSIVE * error + _ALLOWED_EXCESS * abs(signs).sum())


def _nudge(
    model: Model, target: Target, columns: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the change in prediction as cells move down and up, and the mid error.

    Both are (2, n_cells, n_outputs). `rows` is (3, n_cells): each cell's row, and the
    rows that hold the values below and above.
    """
    X = take_rows(model.inputs.X, np.append(np.tile(rows[0], 3), rows))
    each, moved = np.arange(X.shape[0]), np.tile(columns, 6)
    donors = each % rows.size + rows.size
    replacements = [
        Replacement([j], np.where(moved == j, donors, each))
        for j in np.unique(columns).tolist()
    ]
    X = exchange_together(X, each[: rows.size], replacements)
    before, *after = np.split(_predict(model, X, target), 3)
    y, change = target.values[rows[0]], np.array(after) - before
    # A risk is not on the scale of survival's residual, but goes with it.
    return change, y if target.is_survival else y - before - change / 2


def _predict(model: Model, X: Container, target: Target) -> np.ndarray:
    estimator, trees = model.estimator, model.trees[:_N_TREES]
    if model.is_walkable and not len(trees[0].categorical):
        X = model.inputs.transform(X)
        X = check_array(X, accept_sparse="csr", dtype="f4", ensure_all_finite=False)
        return np.mean([t.values(target)[t.apply_numbers(X)] for t in trees], axis=0)
    response: Response = "risks" if target.is_survival else "predict"
    if target.classes and offers(estimator, "probabilities"):
        response = "probabilities"
    return respond(estimator, X, target, response)


def _is_slope(moves: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Mask the nudges on a true slope, where any hurts if y has little noise."""
    down, up = moves
    rise = np.sign(up - down)[:, -1]
    net, n_moved = np.bincount(intervals, rise), np.bincount(intervals, abs(rise))
    is_steady = np.abs(net) > _STEADY * np.sqrt(n_moved)
    return ((down * up).sum(axis=1) < 0) | is_steady[intervals]


def _are_stored(model: Model, table: Table, target: Target) -> bool:
    """Tell whether a model of neighbours or kernels has stored these very rows."""
    rows = np.arange(len(table.values))[:: 1 + len(table.values) // _ROUNDS[0]]
    stores = _stores(model.estimator, take_rows(model.inputs.X, rows))
    for search, X in islice(stores, _MAX_MEMBERS):
        distances = search.kneighbors(X, 2)[0]
        # Distances come from dot products, so 0 is only nearly 0.
        n_found = np.count_nonzero(distances[:, 0] < 1e-5 * distances[:, 1])
        # Rows agree with those of the fit by chance as they do with each other.
        n_ties = len(rows) - len(np.unique(Table.encode(X).values, axis=0))
        by_chance = 2 * (n_ties + 1) * max(1, search.n_samples_fit_ / len(rows))
        if n_found > by_chance + _CONCLUSIVE * np.sqrt(by_chance):
            return True
    return False


def _stores(estimator: Any, X: Container) -> Iterator[tuple[Any, Container]]:
    """Yield a search among each part's training rows, and X as that part sees it."""
    steps, final = unwrap(estimator)
    stored = [getattr(final, name) for name in _STORED_ROWS if hasattr(final, name)]
    if not (stored or hasattr(final, "kneighbors") or members(final)):
        return
    for step in steps:
        X = step.transform(copy_table(X))  # it may have copy=False
    if hasattr(final, "kneighbors"):
        yield final, X
    elif stored:
        yield NearestNeighbors().fit(stored[0]), X
    for member, columns in members(final):
        yield from _stores(member, take_columns(X, np.arange(X.shape[1])[columns]))


def interpolated_rows(table: Table) -> list[Finding]:
    """Warn of rows on straight lines between others, as measured rows never are."""
    values, rng = table.values, np.random.default_rng(0)
    if sparse.issparse(values) or len(values) <= 2 * _N_NEIGHBOURS:
        return []
    some = values[:: 1 + len(values) // 256]
    # Whole numbers have been rounded off the line, if they ever were on one.
    is_real = (some != some.round()).any(axis=0) & np.isfinite(some).all(axis=0)
    columns = np.flatnonzero(is_real & (np.ptp(some, axis=0) > 0))[:_MAX_LINE_COLUMNS]
    if len(columns) < 2:
        return []
    points = values[:, columns].astype(np.float64)
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) <= 2 * _N_NEIGHBOURS:
        return []
    some = some[:, columns].astype(np.float64)
    points = (points - some.mean(axis=0)) / some.std(axis=0)
    probes = points[rng.permutation(len(points))[:_N_PROBES]]
    squares = np.einsum("ij,ij->i", points, points)
    nearest = np.array(
        [
            np.argpartition(distances, _N_NEIGHBOURS)[:_N_NEIGHBOURS].copy()
            for few in np.array_split(probes, _N_PROBE_BATCHES)
            for distances in squares - 2 * few @ points.T
        ]
    )
    n_lines, by_chance = _count_lines(points[nearest] - probes[:, np.newaxis])
    if n_lines < _MIN_LINES or pdtrc(n_lines - 1, by_chance) > _LINES_PVALUE:
        return []
    message = (
        "Many rows of X lie on straight lines between others, as after SMOTE or "
        "interpolation. The model has seen the rows that they were made from, so "
        "useless features get credit. Pass the measured rows alone: put a resampler "
        "in a Pipeline, and judge that on held-out rows or with cv=5."
    )
    return [Finding(message, ..., "rows were made from others")]


def _count_lines(offsets: np.ndarray) -> tuple[int, float]:
    """Count the directions in which a probe is in line with two neighbours.

    `offsets` has shape (n_probes, n_neighbours, n_columns). The second result is the
    count that chance would give.
    """
    lengths = np.linalg.norm(offsets, axis=2)
    # Rows that differ in one column alone are in line whatever they hold.
    is_oblique = np.count_nonzero(offsets, axis=2) > 1
    rays = offsets * (is_oblique / lengths.clip(1e-300))[..., np.newaxis]
    cosines = np.abs(rays @ rays.transpose(0, 2, 1))
    probe, a, b = np.nonzero(np.triu(cosines > 1 - _PARALLEL, 1))
    n_near = np.triu(cosines > 1 - _WIDER**2 * _PARALLEL, 1).sum() - len(probe)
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
    return int(np.count_nonzero(~is_repeat)), n_near / (_WIDER - 1)
