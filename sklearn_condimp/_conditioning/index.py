"""Sum up what the other columns say of a feature, in a few numbers per row."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from .._core.records import SparseTerms
from .._data.dataset import Partition
from .._regression.bases import (
    LEAF_HEIGHT,
    MIN_LEAF,
    TALL,
    Trees,
    gaussians,
    most_centres,
)
from .._regression.design import MAX_DUMMIES, MAX_LEVELS, Design, encode_column
from .._regression.screening import (
    DEFAULT_THRESHOLD,
    fits_all,
    is_clear_gain,
    leading_columns,
    local_columns,
    local_first,
    select_columns,
    shortlist,
)
from .._regression.solver import DETERMINED, Regression, Rows, stack, standardize

N_TREES, N_CENTRES = 8, 96  # twice as many of either hardly lower the error
# The most local Gaussians, and the share that local cells must explain to get them all.
# A mild bend needs few, and a map needs all.
_N_LOCAL, _FULL_SHARE = 192, 0.125
_LOCAL_HEIGHT = 6  # at that of the other Gaussians, a map is too smooth
TRAINING_SHARE = 0.8  # of the units. The others choose among the penalties.
PENALTIES = (16, 3, 0.5)
_WORTH_BASES = 0.5  # standard errors. A stricter bar loses as much as a laxer overfits.
# As many as a table holds. Rows that are alike then get exactly equal predictions,
# whatever BLAS has rounded.
_DECIMALS = 7
_N_SHAPING = 8  # columns that may set a spread or the gaps. More seldom do.
_MIN_PRESENT = 30  # rows with a value; with fewer, the flag is most of the column
_MAX_COMPONENTS = 8  # cells in more dimensions would hold too few rows
_NEGLIGIBLE = 0.01  # of a target's variance: a component, or a spread, that is moot
_CLUSTERED = 1.5  # a design effect that chance does not reach with ten subjects


@dataclass(frozen=True)
class Task:
    """Predict the columns in `feature` from those in `allowed`."""

    design: Design
    feature: np.ndarray
    allowed: np.ndarray
    threshold: float  # the 1 - p at which a column is taken in. At 0, all are.
    strata: Partition | None
    candidates: np.ndarray | None = None  # those of `allowed` that are searched

    @property
    def searched(self) -> np.ndarray:
        return self.allowed if self.candidates is None else self.candidates

    @property
    def n_strata(self) -> int:
        return len(self.strata.sizes) if self.strata else 1

    def n_fitted(self, fit: Regression) -> int:
        """Count a fit's parameters, less the means of the strata."""
        return fit.n_parameters - self.n_strata + 1

    @property
    def factors(self) -> tuple[Partition, ...]:
        return (self.strata,) if self.strata else ()


@dataclass(frozen=True)
class Prediction:
    """Arrays are (n_rows, n_targets), in units of the targets' standard deviation."""

    predicted: np.ndarray  # less the strata's means
    residuals: np.ndarray  # 0 where the feature is not `present`
    present: np.ndarray | None  # (n_rows,): the rows that have a value. None: all.
    columns: np.ndarray  # those that `predicted` rests on, the weightiest first
    error: float  # the share of the targets that it would leave unexplained on new rows
    degrees: float  # of freedom: how far it has adapted to these rows
    nonlinear: np.ndarray | None = None  # what `predicted` adds to the linear fit
    # The one or two columns in whose cells the feature differs clearly, as on a map.
    local: np.ndarray = field(default_factory=lambda: np.arange(0))
    candidates: np.ndarray | None = None  # the columns' shortlist, in a very wide table

    @property
    def targets(self) -> np.ndarray:
        return self.predicted + self.residuals


@dataclass(frozen=True)
class Index:
    """The feature is distributed alike in rows that are close in all `components`."""

    # (n_rows, n_components), strongest first, in units of what they leave unexplained.
    components: np.ndarray
    columns: np.ndarray  # what they are computed from
    mean: Prediction
    is_clustered: bool  # a subject's rows share what the index leaves unexplained


def predict_feature(task: Task) -> Prediction:
    """Predict the feature's normal scores or dummies."""
    columns = [task.design[j] for j in task.feature]
    targets, present = stack([column.ranked for column in columns]), None
    raw = None
    if len(columns) == 1 and columns[0].is_number:
        raw, is_known = columns[0].linear[:, :1], targets[:, -1] < 0
        # A number's second term is its flag for NaN.
        if targets.shape[1] == 2 and is_known.sum() >= _MIN_PRESENT:
            targets, present = targets[:, :1], is_known
    step = 1 + (targets.shape[1] - 1) // MAX_DUMMIES
    return predict(task, targets[:, ::step], present, raw)


def predict(
    task: Task,
    targets: np.ndarray,
    present: np.ndarray | None = None,
    raw: np.ndarray | None = None,
) -> Prediction:
    """Fit `targets` on the `present` rows. `raw` is a number on its own scale."""
    rows = Rows(None if present is None else 1.0 * present, task.factors)
    candidates = shortlist(task.design, rows.centre(targets), task.allowed)
    if len(candidates) < len(task.allowed):
        task = replace(task, candidates=candidates)
    columns, fit, residuals = _fit_linear(task, targets, rows)
    found = _linear_prediction(task, targets, columns, fit, residuals)
    if found.error > DETERMINED and len(task.allowed):
        found = _add_bases(task, targets, found, fit.rows, raw)
    is_explained = targets.any() and (len(found.columns) or task.strata)
    return replace(
        found,
        residuals=rows.weigh(found.residuals),
        error=min(found.error, 1) if is_explained else 1.0,
        candidates=task.candidates,
    )


def _linear_prediction(
    task: Task,
    targets: np.ndarray,
    columns: np.ndarray,
    fit: Regression,
    residuals: np.ndarray,
) -> Prediction:
    """Describe the `fit` on `columns`, which leaves these `residuals`."""
    weights = fit.rows.weights
    present = None if weights is None else weights > 0
    predicted = Rows(weights, task.factors).centre(targets) - residuals
    error = _errors_on_new_rows(task, fit, residuals).sum()
    error /= max(np.vdot(targets, targets), 1)
    return Prediction(
        predicted.round(_DECIMALS),
        residuals,
        present,
        columns,
        error,
        task.n_fitted(fit),
    )


def _union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the columns of both, in the order in which they first appear."""
    return np.fromiter(dict.fromkeys([*first.tolist(), *second.tolist()]), np.intp)


def _errors_on_new_rows(
    task: Task, fit: Regression, residuals: np.ndarray
) -> np.ndarray:
    """Return each row's squared error, by generalized cross-validation."""
    weights = fit.rows.weights_of(len(residuals))
    n_free = max(weights.sum() - task.n_strata + 1, 1)
    kept = max(1 - task.n_fitted(fit) / n_free, 0.1)
    return weights * np.square(residuals).sum(axis=1) * weights.sum() / n_free / kept**2


def _fit_linear(
    task: Task, targets: np.ndarray, rows: Rows
) -> tuple[np.ndarray, Regression, np.ndarray]:
    """Return the columns that predict `targets`, least squares on them, and residuals.

    Some columns show only together: the levels of a large category, or the parts of a
    long sum. Each such set is taken in if it clearly lowers the error.
    """
    design, allowed = task.design, task.allowed
    columns, fit, residuals = select_columns(
        design,
        targets,
        allowed,
        task.threshold or DEFAULT_THRESHOLD,
        rows,
        task.searched,
    )
    large = allowed[design.table.unordered[allowed]][:, np.newaxis]
    sets = [(one, factors) for one in large if (factors := design.factors(one))]
    if len(columns) < len(allowed) and fits_all(design, allowed, True, rows):
        sets.append((allowed, []))
    for new, factors in sets:
        more = _union(columns, new)
        rows = Rows(rows.weights, (*fit.rows.factors, *factors))
        wider = design.regression(more, True, rows)
        left = wider.residuals(targets)
        errors = (
            _errors_on_new_rows(task, fit, residuals),
            _errors_on_new_rows(task, wider, left),
        )
        z = ndtri(max(task.threshold, 0.5))
        is_forced = not (task.threshold or factors)
        if is_forced or is_clear_gain(*errors, design.subjects, z):
            columns, fit, residuals = more, wider, left
    return columns, fit, residuals


def _add_bases(
    task: Task,
    targets: np.ndarray,
    linear: Prediction,
    rows: Rows,
    raw: np.ndarray | None,
) -> Prediction:
    """Add bases to the linear fit, if they lower its error on held-out units."""
    design, subjects, residuals = task.design, task.design.subjects, linear.residuals
    order = design.order[rows.weights_of(design.n_rows)[design.order] > 0]
    n_train = int(TRAINING_SHARE * len(order))
    if subjects is not None:
        n_train = int(
            np.argmax(subjects.labels[order] == subjects.labels[order[n_train]])
        )
    training, held_out = order[:n_train], np.sort(order[n_train:])
    known = rows.weigh(linear.targets), rows.weigh(residuals)
    leading = leading_columns(design, *known, task.searched)
    local, share = local_columns(design, leading, *(values[:, 0] for values in known))
    leading = local_first(leading, local)
    if n_train < 2 * MIN_LEAF or not len(leading):
        return linear
    columns = [design[j] for j in leading]
    if raw is not None and len(linear.columns) > 1:
        # A total is linear on the raw scale, and its score is that of this prediction.
        on_raw = design.regression(linear.columns, False, rows)
        columns.append(
            encode_column((raw - on_raw.residuals(raw))[:, 0].round(_DECIMALS))
        )
    trees = Trees.grow(columns, residuals, N_TREES, training)
    is_clear = trees.relevance(trees.is_clear) > 0
    is_clear[: len(local)] = True
    # In a large table, chance alone gives no cut a share that is worth the bases.
    is_curved = len(local) or trees.gains.max() > _NEGLIGIBLE * len(trees.bins)
    if not (is_curved and (is_clear.any() or len(linear.columns))):
        return linear

    most = most_centres(targets, training)
    n_local = _N_LOCAL * min(share / _FULL_SHARE, 1)
    sizes = min(N_CENTRES, most), min(int(n_local) + 2, most)
    relevance = trees.relevance()
    radial = gaussians(columns, relevance, len(local), sizes, training, _LOCAL_HEIGHT)
    # The linear fit is one term, but beside bases the leading slopes may change.
    lines = stack([one.scores if one.factor else one.ranked for one in columns])
    lines *= TALL
    fit = Regression.linear([linear.predicted], design.n_rows, rows).with_bases(
        lines, SparseTerms.join([trees.leaves(LEAF_HEIGHT), *radial])
    )
    errors = np.square(fit.held_out_residuals(residuals, held_out, PENALTIES)).sum(
        axis=2
    )
    best = int(errors.sum(axis=1).argmin())
    before = np.square(residuals[held_out]).sum(axis=1)
    units = subjects and Partition(subjects.labels[held_out])
    z = _WORTH_BASES if len(linear.columns) else ndtri(DEFAULT_THRESHOLD)
    # Rows that lack a rare value gain from any fit, but hold none of the variance.
    least = _NEGLIGIBLE * np.square(residuals[order]).sum(axis=1).mean()
    if (before - errors[best]).mean() < least or not is_clear_gain(
        before, errors[best], units, z
    ):
        return replace(linear, local=local)
    curved = residuals - fit.residuals(residuals, PENALTIES[best])
    ranking = np.argsort(-relevance[: len(leading)], kind="stable")
    clear = leading[ranking[is_clear[ranking]]]
    return replace(
        linear,
        predicted=(linear.predicted + curved).round(_DECIMALS),
        residuals=residuals - curved,
        columns=_union(clear, linear.columns),
        error=linear.error * errors[best].sum() / before.sum(),
        nonlinear=curved,
        local=local,
    )


def make_index(task: Task, mean: Prediction) -> Index | None:
    """Return None where nothing is associated with the feature."""
    parts, columns = [], mean.columns
    if is_predicted := len(columns) or mean.nonlinear is not None:
        axes, _ = _principal(mean, 1)
        left = np.square(mean.residuals @ axes).mean(axis=0).clip(DETERMINED)
        parts.append(mean.predicted @ axes / np.sqrt(left))
    if shape := _predict_shape(task, mean, bool(is_predicted)):
        axes, variances = _principal(shape, not parts)
        left = np.maximum(1 - variances, 5 * _NEGLIGIBLE)
        parts.append(shape.predicted @ axes / np.sqrt(left))
        columns = _union(columns, shape.columns)
    if not parts and task.strata is None:
        return None
    components = stack(parts or [np.zeros(task.design.n_rows)]).astype(np.float32)
    subjects = task.design.subjects
    return Index(
        components[:, np.argsort(-components.var(axis=0), kind="stable")],
        columns,
        mean,
        is_clustered=subjects is not None
        and np.square(subjects.sums(mean.residuals)).sum()
        > _CLUSTERED * np.square(mean.residuals).sum(),
    )


def _principal(fit: Prediction, n_kept_anyway: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictions' main directions, and the share that each explains."""
    n_rows = len(fit.predicted)
    variances, axes = np.linalg.eigh(fit.predicted.T @ fit.predicted / n_rows)
    variances, axes = variances[::-1], axes[:, ::-1]
    n_clear = np.count_nonzero(variances > max(_NEGLIGIBLE, 2 * fit.degrees / n_rows))
    n_kept = min(_MAX_COMPONENTS, max(n_kept_anyway, n_clear))
    return axes[:, :n_kept], variances[:n_kept]


def _predict_shape(
    task: Task, mean: Prediction, is_predicted: bool
) -> Prediction | None:
    """Predict what a number's mean does not settle: its spread or levels, and gaps."""
    column, present = task.design[task.feature[0]], mean.present
    if len(task.feature) > 1 or not column.is_number:
        return None
    n_rows = len(column.bins)
    known = np.ones(n_rows) if present is None else 1.0 * present
    predicted = mean.predicted[:, 0] * is_predicted
    n_bins = 2 * n_rows ** (1 / 3)  # a histogram's usual rate
    alike = Partition(
        (predicted - predicted.min()) * n_bins / max(np.ptp(predicted), 1e-3)
    )
    shape = np.abs(mean.residuals - alike.means(mean.residuals, known))
    if column.n_levels <= min(MAX_LEVELS, n_rows // 8):
        counts = np.bincount(column.bins, known)
        shape = 1.0 * (column.bins[:, np.newaxis] == np.flatnonzero(counts >= 4))
    parts = [(shape - alike.means(shape, known)) * known[:, np.newaxis]] * int(
        mean.error > _NEGLIGIBLE
    )
    parts += [known] * (present is not None)
    if not parts or not stack(parts).size:
        return None
    targets = standardize(stack(parts))
    searched = task.allowed if mean.candidates is None else mean.candidates
    leading = leading_columns(task.design, targets, targets[:, :0], searched)
    # They were chosen among all, so each must pass the bar that it would among all.
    share = len(leading := leading[:_N_SHAPING]) / max(len(task.allowed), 1)
    threshold = (task.threshold or DEFAULT_THRESHOLD) ** share
    design, rows = task.design, Rows(factors=task.factors)
    columns, fit, residuals = select_columns(design, targets, leading, threshold, rows)
    fits = []
    if len(columns):
        fits.append(_linear_prediction(task, targets, columns, fit, residuals))
    # No line shows that a factor of a product is uncertain where the other is near 0.
    if len(mean.local) and mean.nonlinear is not None:
        rows = Rows(factors=(*task.factors, design.local_cells(mean.local)))
        fit = design.regression(columns, True, rows)
        columns = _union(columns, mean.local)
        fits.append(
            _linear_prediction(task, targets, columns, fit, fit.residuals(targets))
        )
    useful = (one for one in fits if one.error < 1 - _NEGLIGIBLE / targets.shape[1])
    return min(useful, key=lambda one: one.error, default=None)


def fit_shifts(task: Task, index: Index) -> np.ndarray:
    """Return the feature's raw columns less their residuals: (n_columns, n_rows)."""
    design, values = task.design, task.design.raw(task.feature)
    columns = index.columns[: design.n_rows // 2]
    terms = [*design.terms(columns, False), standardize(index.components.astype(float))]
    if len(task.feature) == 1:
        # The index predicts normal scores. This takes them back to the raw scale.
        knots = np.sort(index.mean.targets[:, 0]), np.sort(values[:, 0])
        terms.append(standardize(np.interp(index.mean.predicted[:, 0], *knots)))
    fit = Regression.linear(terms, design.n_rows, Rows(factors=task.factors))
    # Fitting has shrunk the residuals.
    n_fitted = max(task.n_fitted(fit), index.mean.degrees)
    kept = max(1 - n_fitted / (design.n_rows - task.n_strata + 1), 0.1)
    return (values - fit.residuals(values - values.mean(axis=0)) / np.sqrt(kept)).T
