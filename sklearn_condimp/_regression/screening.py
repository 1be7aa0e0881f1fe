"""Choose among the columns: those that predict a variable, and the leading few."""

import numpy as np
from scipy.special import chdtri

from .._core.bases import explained_by_cells
from .._data.dataset import Partition
from .design import MAX_TERMS, N_SAMPLED, Design
from .solver import DETERMINED, Regression, Rows, stack, standardize

DEFAULT_THRESHOLD = 0.95  # as in Debeer and Strobl (2020)
ROWS_PER_TERM = 4  # with fewer, a regression on chosen terms fits too much noise
MAX_FITTED = 0.7  # terms per row. More would leave too few degrees of freedom.
_MAX_SEARCHED = 2048  # columns. With more, the searches would outlast all else.
_N_ROUNDS = 4  # of selection. Later ones seldom find more.
N_LEADING = 20  # columns that the bases see; each costs a pass per tree
_N_PAIRED = 32  # columns, with which the search of pairs costs as much as the trees
_ROWS_PER_CELL = 10  # with fewer, the cells' means are mostly noise


def fits_all(design: Design, columns: np.ndarray, ranked: bool, rows: Rows) -> bool:
    """Tell whether least squares can take all these columns' `terms` at once."""
    n_free = np.count_nonzero(rows.weights_of(design.n_rows)) - rows.n_means
    most = min(MAX_FITTED * n_free, MAX_TERMS)
    # Each has a term at least, so those of a wide table need not be gathered.
    return len(columns) <= most and (
        sum(terms.shape[1] for terms in design.terms(columns, ranked)) <= most
    )


def shortlist(design: Design, targets: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Return the `allowed` columns that are searched for predictors of `targets`.

    Of thousands, those are the few hundred that go most with them alone. This is the
    sure independence screening of Fan and Lv (2008).
    """
    if len(allowed) <= _MAX_SEARCHED:
        return allowed
    return np.sort(_strongest(design, targets[design.sample], allowed, MAX_TERMS // 2))


def select_columns(
    design: Design,
    targets: np.ndarray,
    allowed: np.ndarray,
    threshold: float,
    rows: Rows,
    candidates: np.ndarray | None = None,
) -> tuple[np.ndarray, Regression, np.ndarray]:
    """Return the `allowed` columns that predict `targets` (n, k).

    With them come the fit on them, and its residuals. Each round takes the columns that
    go with the last round's residuals, the strongest first. `threshold` is the chance
    that a round takes none if none does. Only the `candidates` are tried, if given.
    """
    selected, n_rows = allowed[:0], design.n_rows
    room = min(max(2, (n_rows - rows.n_means) // ROWS_PER_TERM), MAX_TERMS)
    level = 1 - threshold ** (1 / max(len(allowed), 1))
    allowed = allowed if candidates is None else candidates
    fit, residuals = design.regression(selected, True, rows), rows.centre(targets)
    for _ in range(_N_ROUNDS):
        if (
            not len(allowed)
            or np.vdot(residuals, residuals) < DETERMINED * targets.size
        ):
            break
        excess = _excess_chi_squared(design, residuals, allowed, level, rows)
        found = _largest(excess, len(excess))
        found = found[design.sizes[allowed[found]] <= room]
        found = found[design.sizes[allowed[found]].cumsum() <= room]
        if not len(found):
            break
        room -= design.sizes[allowed[found]].sum()
        selected, allowed = (
            np.append(selected, allowed[found]),
            np.delete(allowed, found),
        )
        fit = design.regression(selected, True, rows)
        residuals = fit.residuals(targets)
    return selected, fit, residuals


def _largest(values: np.ndarray, most: int) -> np.ndarray:
    """Return the positions of the `most` largest positive values, in their order."""
    least = np.partition(values, -most)[-most] if most < len(values) else 0
    found = ((values >= least) & (values > 0)).nonzero()[0]
    return found[np.argsort(-values[found], kind="stable")[:most]]


def _excess_chi_squared(
    design: Design, residuals: np.ndarray, columns: np.ndarray, level: float, rows: Rows
) -> np.ndarray:
    """Return how far each column's association is beyond its critical value."""
    pooled = rows.weigh(np.square(residuals)).sum(axis=0) + 1e-300
    residuals = rows.weigh(residuals)
    terms, starts, at = design.take(design.ranked, columns)
    squares = np.square(terms.T @ residuals) @ (1 / pooled)
    critical = chdtri(np.arange(design.sizes.max() + 1) * residuals.shape[1], level)
    critical = critical[design.sizes[columns]]
    plain, excess = (
        np.add.reduceat(squares, starts)[at] - critical,
        np.zeros(len(columns)),
    )
    # Two rare values that meet by chance correlate strongly, and so do two traits of
    # few subjects. The robust variance sees both.
    if not len(passing := _largest(plain, min(design.n_rows, MAX_TERMS))):
        return excess
    sizes = design.sizes[columns[passing]]
    terms = stack(design.terms(columns[passing], ranked=True))
    if not (design.subjects and design.is_clustered):
        robust = np.square(terms.T) @ np.square(residuals)
    else:
        by_subject = (design.subjects.sums((terms.T * r).T) for r in residuals.T)
        robust = np.transpose([np.square(sums).sum(axis=0) for sums in by_subject])
    by_term = np.square(terms.T @ residuals) / np.maximum(robust, pooled)
    by_column = np.add.reduceat(by_term.sum(axis=1), sizes.cumsum() - sizes)
    # The robust statistic has a ceiling, so the plain one still sets the order.
    excess[passing] = plain[passing] * (by_column > critical[passing])
    return excess


def has_weak_predictors(
    design: Design, residuals: np.ndarray, columns: np.ndarray
) -> bool:
    """Tell whether many `columns` predict `residuals` together, if not one by one.

    This is the global test of Goeman et al. (2006), calibrated by random signs.
    """
    signs = np.ones((design.n_rows, 17))
    signs[design.order, 1:] = np.random.default_rng(0).choice([-1, 1], (len(signs), 16))
    is_given = np.repeat(np.isin(np.arange(len(design.sizes)), columns), design.sizes)
    sums = design.ranked.T @ (residuals[:, :1] * signs)
    observed, *by_chance = np.square(sums[is_given]).sum(axis=0)
    return bool(observed > np.mean(by_chance) + 2 * np.std(by_chance))


def leading_columns(
    design: Design, targets: np.ndarray, residuals: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """Return the `allowed` columns that go most with `targets` (n, k), even if bent.

    `residuals` are what a linear fit leaves of those.
    """
    # The factors of a product, and the causes of a spread, go with the absolute value.
    targets, residuals = targets[design.sample], residuals[design.sample]
    both = stack([targets, residuals, np.abs(residuals)])
    return _strongest(design, both, allowed, _N_PAIRED)


def _strongest(
    design: Design, values: np.ndarray, allowed: np.ndarray, most: int
) -> np.ndarray:
    """Return the columns whose terms or squares go most with `values` in the sample."""
    if not len(allowed):
        return allowed
    values, by_term = standardize(values).T, 0
    for matrix in design.screened:
        terms, starts, at = design.take(matrix, allowed)
        by_term = np.maximum(by_term, np.abs(values @ terms).max(axis=0))
    # Rounded, so that columns that are equally strong are in one order everywhere.
    strengths = np.maximum.reduceat(by_term, starts)[at].astype(np.float32)
    return allowed[_largest(strengths, most)]


def local_first(columns: np.ndarray, local: np.ndarray) -> np.ndarray:
    """Return the columns that the bases see: the `local` ones, and the first others."""
    return np.array(list(dict.fromkeys([*local, *columns]))[:N_LEADING], dtype=np.intp)


def local_columns(
    design: Design, columns: np.ndarray, target: np.ndarray, residual: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the column or the pair whose cells explain most, if that is significant.

    A map, a season or an exclusive or shows in no single cut, so no tree would find it.
    The second result is the share of the residual that the cells explain.
    """
    rows = design.sample[:N_SAMPLED]
    if not len(columns) or (side := int(np.sqrt(len(rows) / _ROWS_PER_CELL))) < 2:
        return columns[:0], 0
    cells = design.cells(columns, side**2, rows).astype(np.uint8)
    target, residual = standardize(stack([target[rows], residual[rows]])).T
    fitted = target - residual * np.mean(target * residual)
    fitted /= np.sqrt(np.mean(fitted**2) + DETERMINED)
    squares, n_cells = explained_by_cells(
        cells, side, np.column_stack([residual, fitted])
    )
    degrees = np.maximum(n_cells - 1, 1)
    z = ((squares - degrees) / np.sqrt(degrees)).astype(np.float32)
    pair = np.unravel_index(z.argmax(), z.shape)
    is_clear = squares[pair] > chdtri(degrees[pair], (1 - DEFAULT_THRESHOLD) / z.size)
    share = (squares[pair] - degrees[pair]) / len(rows)
    return (columns[np.unique(pair)], share) if is_clear else (columns[:0], 0)


def is_clear_gain(
    before: np.ndarray, after: np.ndarray, subjects: Partition | None, z: float
) -> bool:
    """Tell whether the rows' squared errors fall by over `z` standard errors."""
    gains = before - after if subjects is None else subjects.sums(before - after)
    return bool(gains.sum() > z * np.linalg.norm(gains - gains.mean()))
