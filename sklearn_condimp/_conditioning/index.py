"""Sum up what the other columns say of a feature, in a few numbers per row."""

from dataclasses import dataclass, replace

import numpy as np

from .learners.encoding import Encoding
from .learners.learner import DEFAULT_THRESHOLD, DETERMINED, Prediction, Task
from .learners.scores import combine, standardize
from .learners.stagewise import ADDITIVE, regress

_MAX_COMPONENTS = 8  # cells in more dimensions would hold too few rows
_NEGLIGIBLE = 0.01  # of a target's variance: a component, or a spread, that is moot
_CLUSTERED = 1.5  # a design effect that chance does not reach with ten subjects


@dataclass(frozen=True)
class Index:
    """The feature is distributed alike in rows that are close in all `components`."""

    # (n_components, n_rows), strongest first, in units of what they leave unexplained.
    components: np.ndarray
    columns: np.ndarray  # what they are computed from
    mean: Prediction
    expected: np.ndarray  # (n_rows,): the feature's mean given the first component
    is_regular: bool  # a straight line says it all
    is_clustered: bool  # a subject's rows share what the index leaves unexplained


def fit_index(mean: Prediction, encoding: Encoding, task: Task) -> Index | None:
    """None where nothing is associated with the feature."""
    parts, predicted, residual = [], mean.predicted[0], mean.residuals[0]
    if mean.predicted.any():
        axes, _ = _principal(mean, 1)
        components, residuals = combine(axes, mean.predicted), axes @ mean.residuals
        left = np.mean(np.square(residuals), axis=1).clip(DETERMINED)
        parts.append(components / np.sqrt(left)[:, np.newaxis])
        predicted, residual = components[0], residuals[0]
    # The feature's mean need not be a straight line in its prediction.
    bins = _narrow_bins(predicted)
    correction = _bin_means(residual, bins, mean.present)
    columns = mean.columns
    if shape := _fit_shape(encoding, task, mean, residual - correction, bins):
        axes, variances = _principal(shape, not parts)
        left = np.maximum(1 - variances, 5 * _NEGLIGIBLE)
        parts.append(combine(axes, shape.predicted) / np.sqrt(left)[:, np.newaxis])
        columns = np.array(list(dict.fromkeys([*columns, *shape.columns])), np.intp)
    if not parts and encoding.strata is None:
        return None
    components = np.concatenate(parts or [mean.predicted[:1]])
    subjects = encoding.subjects
    return Index(
        components[np.argsort(-components.var(axis=1), kind="stable")],
        columns,
        mean,
        predicted + correction,
        is_regular=mean.nonlinear is None and shape is None,
        is_clustered=subjects is not None
        and bool(subjects.design_effects(mean.residuals).mean() > _CLUSTERED),
    )


def _principal(fit: Prediction, n_kept_anyway: int) -> tuple[np.ndarray, np.ndarray]:
    """The main directions of the predictions, and the share that each explains."""
    n_rows = fit.predicted.shape[1]
    variances, axes = np.linalg.eigh(fit.predicted @ fit.predicted.T / n_rows)
    variances, axes = variances[::-1], axes.T[::-1]
    n_clear = np.count_nonzero(variances > max(_NEGLIGIBLE, 2 * fit.degrees / n_rows))
    kept = slice(min(_MAX_COMPONENTS, max(n_kept_anyway, n_clear)))
    return axes[kept], variances[kept]


def _narrow_bins(values: np.ndarray) -> np.ndarray:
    low, n_bins = values.min(), 2 * len(values) ** (1 / 3)  # a histogram's usual rate
    return ((values - low) * (n_bins / max(values.max() - low, 1e-3))).astype(np.intp)


def _bin_means(
    values: np.ndarray, bins: np.ndarray, present: np.ndarray | None
) -> np.ndarray:
    """Each row's bin's mean, for `values` that are 0 where they are not `present`."""
    means = np.bincount(bins, values) / np.bincount(bins, present).clip(1)
    return means.astype(np.float32).take(bins)


def _fit_shape(
    encoding: Encoding,
    task: Task,
    mean: Prediction,
    residual: np.ndarray,
    bins: np.ndarray,
) -> Prediction | None:
    """Predict what a column's mean does not settle: its spread or levels, and gaps."""
    if len(task.feature) > 1 or task.feature[0] not in encoding.curves:
        return None
    present, shape = mean.present, [np.abs(residual)]
    if encoding.curves[task.feature[0]].has_levels:
        terms = encoding.terms_of(encoding.n_columns + task.feature)
        shape = list(encoding.read(terms, slice(None)))
    if mean.error < _NEGLIGIBLE:
        shape = []
    known = True if present is None else present
    shape = [(t - _bin_means(t * known, bins, present)) * known for t in shape]
    if present is not None:
        shape.append(present)
    if not shape:
        return None
    task = replace(task, threshold=task.threshold or DEFAULT_THRESHOLD)
    fit = regress(
        encoding, task, standardize(np.array(shape, np.float32)), None, ADDITIVE
    )
    return fit if fit.error < 1 - _NEGLIGIBLE / len(shape) else None
