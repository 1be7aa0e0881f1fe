"""How well a round's model predicts rows that it has not seen."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._data.containers import take_rows
from .._data.dataset import Partition
from .._holdout.study import Fold, Study
from .._inference.units import Units
from .._losses import LOSSES, AnyLoss, Loss, ScorerLoss, StoredScore
from .._losses.per_row import BrierScore
from .._models.objectives import gives_probabilities
from .._models.response import offers, respond

_N_SHUFFLES = 8  # their mean adds little to the noise of the comparison
_SKILLED = 0.05  # the one-sided p-value at which a model has something to lose


@dataclass(frozen=True)
class Score:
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
        """The loss above another's, with its paired standard error."""
        assert self.units
        excess, error = self.units.mean(self.losses - other.losses)
        return float(excess), float(error)


@dataclass(frozen=True)
class Predictions:
    """Out-of-bag or held-out, with the folds one after another."""

    study: Study
    loss: Loss
    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, study: Study, loss: Loss) -> "Predictions":
        parts = [_predict(fold, loss) for fold in study.folds]
        return cls(study, loss, *map(np.concatenate, zip(*parts, strict=True)))

    def score(self) -> Score:
        loss, rows, weights = self.loss, self.rows, self.study.weights
        counts = np.bincount(rows, minlength=len(weights))
        weights = loss.row_weights(weights * (counts > 0))
        judged = loss.target.take(rows), self.values, weights[rows] / counts[rows]
        each = loss.among(*judged)
        # A row that several folds hold out counts once.
        losses = np.bincount(rows, each, len(weights)) / np.maximum(counts, 1)
        subjects = self.study.subjects
        units = Units(
            weights / weights.sum(), None if subjects is None else Partition(subjects)
        )
        # Any score but minus a loss is a share, such as R² or AUC: 1 less its loss.
        value = (not loss.name.startswith("neg_")) - float(losses @ units.weights)
        if isinstance(loss, StoredScore):
            value = -loss.value(*judged)
        has_error = units.count > 1 and not loss.is_resampled
        error = float(units.mean(losses)[1]) if has_error else np.nan
        return Score(loss.name, value, error, losses, units)


def score(study: Study) -> Score:
    """Of the whole model, as it will predict, even if importances are per tree."""
    loss = _loss(study)
    if isinstance(loss, Loss):
        predictions = Predictions.of(study, loss)
        by_loss, scoring = predictions.score(), study.options.scoring
        if (
            not callable(scoring)
            or loss.name in LOSSES
            or isinstance(loss, StoredScore)
        ):
            return by_loss
        # The loss bears the scorer's name, which does not tell how the two differ.
        estimator = study.folds[0].model.estimator
        scorer = StoredScore(
            ScorerLoss.of(scoring, estimator, loss.target), loss.weights, loss.response
        )
        return replace(by_loss, value=replace(predictions, loss=scorer).score().value)
    weights, values, shares = study.weights, [], []
    for fold in study.folds:
        if (rows := fold.rows.held_out) is None:
            rows, predicted = _out_of_bag(fold, loss)
            values.append(
                loss.score_predictions(predicted, loss.target.y[rows], weights[rows])
            )
        else:
            X = take_rows(fold.model.inputs.X, rows)
            values.append(
                loss.score(fold.model.estimator, X, loss.target.y[rows], weights[rows])
            )
        shares.append(weights[rows].sum())
    return Score(loss.name, float(np.average(values, weights=shares)))


def skill(study: Study) -> float | None:
    """The loss that the model saves, or None if it has nothing to lose.

    That is half of what its predictions lose when they are given to other rows. For a
    calibrated model under squared error, this is its gain on a constant. Unlike that
    gain, it stays positive for a model that ranks well but is overconfident or biased.
    """
    loss = _loss(study)
    assert isinstance(loss, Loss)
    predictions, rng = Predictions.of(study, loss), np.random.default_rng(study.seed)
    actual, values = predictions.score(), predictions.values
    assert actual.units
    shuffled = [
        replace(predictions, values=rng.permutation(values)).score().losses
        for _ in range(_N_SHUFFLES)
    ]
    gains = np.array(shuffled).mean(axis=0) - actual.losses
    if actual.units.upper_tail(*actual.units.mean(gains)) > _SKILLED:
        return None
    return float(gains @ actual.units.weights) / 2


def _loss(study: Study) -> AnyLoss:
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


def _predict(fold: Fold, loss: Loss) -> tuple[np.ndarray, np.ndarray]:
    if (rows := fold.rows.held_out) is None:
        return _out_of_bag(fold, loss)
    X = take_rows(fold.model.inputs.X, rows)
    return rows, respond(fold.model.estimator, X, loss.target, loss.response)


def _out_of_bag(fold: Fold, loss: Loss | ScorerLoss) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are ever out-of-bag, and the mean of those trees' values."""
    sums, counts = np.zeros(loss.target.values.shape), np.zeros(len(loss.target.values))
    for tree in fold.model.trees:
        if len(judged := fold.rows.judged(tree)):
            rows, leaves = fold.model.route(tree, judged)
            sums[rows] += tree.values(loss.target)[leaves]
            counts[rows] += 1
    rows = np.flatnonzero(counts)
    means = sums[rows] / counts[rows, np.newaxis]
    return rows, fold.link(means) if fold.link else means
