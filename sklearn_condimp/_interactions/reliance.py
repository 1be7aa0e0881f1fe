"""The loss that a model suffers without a pair's joint part.

The joint part is found by regressing the model's predictions, and so at the table's own
rows. No combination of values is made up, as it is for partial dependence.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, stdtrit

from .._holdout.study import Study
from .._inference.errors import Units
from .._inference.slopes import LEVEL
from .._losses import Loss
from .._models.response import respond
from .._regression.solver import spread
from .additive import Fit, Outcome
from .search import Search, free_directions
from .terms import Pair

# The joint part is estimated from the rows that judge it, so that each row's noise
# enters twice: in its own loss, and in that of the others.
_VARIANCE_FACTOR = 2
_MAX_LOG_ODDS = 30  # by which a chance is changed; more is lost in rounding
_NUDGE = 1e-4  # of the predictions' spread: the step that finds a link's slope


@dataclass(frozen=True)
class Predictions:
    """What each part of a model predicts for the rows that it has not seen.

    The parts are a forest's trees out of bag, and otherwise the one whole model.
    """

    rows: np.ndarray  # of all parts in turn
    starts: np.ndarray  # (n_parts + 1,): where each part's rows begin
    values: np.ndarray  # (len(rows), n_outputs)
    counts: np.ndarray  # (n_rows,): the parts that judge each row
    mean: np.ndarray  # (n_rows, n_outputs): the model's prediction

    @classmethod
    def of(cls, study: Study) -> "Predictions":
        (fold,), target, n_rows = study.folds, study.loss.target, len(study.weights)
        model = fold.model
        if study.is_out_of_bag:
            parts = []
            for tree in model.trees:
                if len(judged := fold.rows.judged(tree)):
                    walked, leaves = model.route(tree, judged)
                    parts.append((np.array(walked), tree.values(target)[leaves]))
        else:
            # A copy, as a step with copy=False would write into the caller's table.
            X = model.inputs.take(judged := np.arange(n_rows)).X
            kind = "probabilities" if target.classes else "predict"
            parts = [(judged, respond(model.estimator, X, target, kind))]  # type: ignore[arg-type]
        rows, values = map(np.concatenate, zip(*parts, strict=True))
        counts = np.bincount(rows, minlength=n_rows)
        sums = np.column_stack([np.bincount(rows, v, n_rows) for v in values.T])
        mean = sums / np.maximum(counts, 1)[:, np.newaxis]
        mean[counts == 0] = values.mean(axis=0)
        if fold.link:
            step = _NUDGE * spread(mean)
            slopes = (fold.link(mean + step) - fold.link(mean - step)) / (2 * step)
            deviations, mean = slopes[rows] * (values - mean[rows]), fold.link(mean)
            values = mean[rows] + deviations
        starts = np.cumsum([0, *(len(part[0]) for part in parts)])
        return cls(rows, starts, values.astype(np.float64), counts, mean)

    def by_part(self, values: np.ndarray) -> sparse.csr_array:
        """Arrange a value for each of `rows` as a matrix (n_parts, n_rows)."""
        shape = len(self.starts) - 1, len(self.counts)
        return sparse.csr_array((values, self.rows, self.starts), shape=shape)


@dataclass(frozen=True)
class Surrogate:
    """The regression of a search, fitted to the model's predictions in place of y."""

    search: Search
    predictions: Predictions
    full: Fit
    fitted: np.ndarray  # (n_rows,)
    errors: sparse.csr_array  # (n_parts, n_rows): their mean is the weighted residual
    unit: float

    @classmethod
    def of(
        cls,
        search: Search,
        predictions: Predictions,
        weights: np.ndarray,
        classes: tuple[int, int] | None,
    ) -> "Surrogate":
        """`classes` are the outputs of the log-odds: a class, and its reference."""
        rows, values, mean = predictions.rows, predictions.values, predictions.mean
        weights = weights * (predictions.counts > 0)
        weights, unit = weights / weights[weights > 0].mean(), 1.0
        if classes:
            both = mean[:, classes].sum(axis=1).clip(1e-12)
            outcome = Outcome(mean[:, classes[0]] / both, weights * both, True)
        else:
            centre, unit = mean.mean(), float(spread(mean)[0])
            y = (mean[:, 0] - centre) / unit
            outcome = search.full.outcome._replace(y=y, weights=weights)
        full = Fit.of(search.terms.design, outcome, search.full.blocks)
        if classes:
            fitted, totals = full.predictor, values[:, classes].sum(axis=1)
            errors = values[:, classes[0]] - expit(fitted)[rows] * totals
            errors /= (both * full.variances)[rows]
        else:
            fitted = y - full.regression.residuals(y)[:, 0]
            errors = (values[:, 0] - centre) / unit - fitted[rows]
        errors *= full.regression.rows.weights_of(len(weights))[rows]
        errors *= (len(predictions.starts) - 1) / predictions.counts[rows]
        return cls(search, predictions, full, fitted, predictions.by_part(errors), unit)

    def joint_part(self, pair: Pair) -> np.ndarray:
        """Return what the pair adds to the main effects and the other leading pairs."""
        search, predictions, null = self.search, self.predictions, self.full
        if pair in search.leading:
            null = null.only(search.additive.blocks)
        null, terms = null.plus(search.others(pair)), search.terms.surface(pair)
        rows, basis = null.regression.rows, null.regression.residuals(terms)
        basis = basis @ free_directions(null, terms, rows.scale(basis))
        slopes = rows.weigh(self.fitted) @ basis + self.errors @ basis
        # A row gets the slopes of the trees that never saw it, which its y cannot move.
        sums = predictions.by_part(np.ones(len(predictions.rows))).T @ slopes
        part = (basis * sums).sum(axis=1)
        # With a row's own error the slopes fit the model's noise, and without it they
        # add as much. Half its share in the whole model's slopes does neither.
        own = np.square(basis).sum(axis=1) * self.errors.sum(axis=0)
        part -= own * (1 - predictions.counts / len(slopes) / 2)
        return self.unit * part / np.maximum(predictions.counts, 1)


def importance(
    study: Study, predictions: Predictions, parts: dict[int, np.ndarray], units: Units
) -> np.ndarray:
    """Return the rise in loss without some outputs' joint `parts`, and its interval."""
    loss, without = study.loss, predictions.mean.copy()
    assert isinstance(loss, Loss)
    for k, part in parts.items():
        if loss.target.classes:
            without[:, k] *= np.exp(-part.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS))
        else:
            # A loss of amounts, such as a deviance, is undefined below 0.
            both = np.append(without, loss.target.values)
            floor = without.min() if both.min() >= 0 else -np.inf
            without[:, k] = np.maximum(without[:, k] - part, floor)
    if loss.target.classes:
        without /= without.sum(axis=1, keepdims=True)
    rows, rises = np.flatnonzero(units.weights), np.zeros(len(without))
    before, after = (
        loss.among(loss.target.take(rows), predicted[rows], study.weights[rows])
        for predicted in (predictions.mean, without)
    )
    rises[rows] = after - before
    if loss.is_resampled or units.count < 2:
        return np.array([rises @ units.weights, np.nan, np.nan])
    size = np.abs(rises).max() or 1  # so that no square overflows
    mean, error = units.mean(rises / size)
    margin = stdtrit(units.count - 1, (1 + LEVEL) / 2) * error * _VARIANCE_FACTOR**0.5
    return size * (mean + np.array([0, -margin, margin]))
