"""How well a round's model predicts rows that it has not seen."""

from dataclasses import dataclass, field

import numpy as np

from .._data.containers import take_rows
from .._data.dataset import Partition
from .._data.target import Target
from .._holdout.study import Fold, Study
from .._inference.units import Units
from .._losses import AnyLoss, Loss, StoredScore
from .._losses.per_row import BrierScore
from .._models.objectives import gives_probabilities
from .._models.response import offers, respond

_N_SHUFFLES = 8  # their mean adds little to the noise of the comparison
_SKILLED = 0.05  # the one-sided p-value at which a model has something to lose


@dataclass(frozen=True)
class Score:
    """How well one round's model predicts rows that it has not seen."""

    scoring: str
    value: float
    standard_error: float = np.nan
    # A scorer that can only be called has no loss per row, and so no units.
    losses: np.ndarray = field(default_factory=lambda: np.zeros(0))
    units: Units | None = None

    @property
    def loss(self) -> float:
        assert self.units
        return float(self.losses @ self.units.weights)

    def excess_over(self, other: "Score") -> tuple[float, float]:
        """Return the loss above another's, with its paired standard error."""
        assert self.units
        excess, error = self.units.mean(self.losses - other.losses)
        return float(excess), float(error)


def score(study: Study) -> Score:
    """Score the whole model as it will predict, even if importances are per tree."""
    loss = _loss(study)
    if isinstance(loss, Loss):
        return _score(study, loss, *_predict(study, loss))
    values, shares = [], []
    for fold in study.folds:
        if (rows := fold.rows.held_out) is None:
            rows, predicted = _out_of_bag(fold, loss.target)
            estimator = loss.stand_in(predicted)
            X = estimator.X
        else:
            estimator, X = fold.model.estimator, take_rows(fold.model.inputs.X, rows)
        values.append(
            loss.score(estimator, X, loss.target.y[rows], study.weights[rows])
        )
        shares.append(study.weights[rows].sum())
    return Score(loss.name, float(np.average(values, weights=shares)))


def _score(study: Study, loss: Loss, rows: np.ndarray, predicted: np.ndarray) -> Score:
    """Score the predictions of `rows`. One that several folds hold out counts once."""
    counts = np.bincount(rows, minlength=len(study.weights))
    weights = loss.row_weights(study.weights * (counts > 0))
    judged = loss.target.take(rows), predicted, weights[rows] / counts[rows]
    losses = np.bincount(rows, loss.among(*judged), len(weights)) / counts.clip(1)
    subjects = None if study.subjects is None else Partition(study.subjects)
    units = Units(weights / weights.sum(), subjects)
    value = loss.perfect_score - float(losses @ units.weights)
    if isinstance(loss, StoredScore):
        value = -loss.value(*judged)
    has_error = units.count > 1 and not loss.is_resampled
    error = float(units.mean(losses)[1]) if has_error else np.nan
    return Score(loss.name, value, error, losses, units)


def skill(study: Study) -> float | None:
    """Return the loss that the model saves, or None if it has nothing to lose.

    That is half of what its predictions lose when they are given to other rows. For a
    calibrated model under squared error, this is its gain on a constant. Unlike that
    gain, it stays positive for a model that ranks well but is overconfident or biased.
    """
    loss = _loss(study)
    assert isinstance(loss, Loss)
    rows, predicted = _predict(study, loss)
    actual, rng = (
        _score(study, loss, rows, predicted),
        np.random.default_rng(study.seed),
    )
    assert actual.units
    shuffled = [
        _score(study, loss, rows, rng.permutation(predicted)).losses
        for _ in range(_N_SHUFFLES)
    ]
    gains = np.array(shuffled).mean(axis=0) - actual.losses
    if actual.units.upper_tail(*actual.units.mean(gains)) > _SKILLED:
        return None
    return float(gains @ actual.units.weights) / 2


def _loss(study: Study) -> AnyLoss:
    """Return the loss by which rounds are compared."""
    loss = study.loss
    # The default of counting errors is too coarse to compare two models by.
    if (
        study.options.scoring is None
        and loss.name == "accuracy"
        and len(loss.target.classes) == 1
        and all(offers(f.model.estimator, "probabilities") for f in study.folds)
        and gives_probabilities(study.folds[0].model.estimator)
    ):
        return BrierScore(loss.target, study.weights)
    return loss


def _predict(study: Study, loss: Loss) -> tuple[np.ndarray, np.ndarray]:
    """Return the judged rows and their predictions, one fold after another."""
    if study.is_out_of_bag:
        return _out_of_bag(study.folds[0], loss.target)
    rows, predicted = [fold.rows.everyone() for fold in study.folds], []
    for fold, test in zip(study.folds, rows, strict=True):
        X = take_rows(fold.model.inputs.X, test)
        predicted.append(respond(fold.model.estimator, X, loss.target, loss.response))
    return np.concatenate(rows), np.concatenate(predicted)


def _out_of_bag(fold: Fold, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that are ever out-of-bag, and their mean over those trees."""
    sums, counts = np.zeros(target.values.shape), np.zeros(len(target.values))
    for tree in fold.model.trees:
        if len(judged := fold.rows.judged(tree)):
            rows, leaves = fold.model.route(tree, judged)
            sums[rows] += tree.values(target)[leaves]
            counts[rows] += 1
    rows = np.flatnonzero(counts)
    means = sums[rows] / counts[rows, np.newaxis]
    return rows, fold.link(means) if fold.link else means
