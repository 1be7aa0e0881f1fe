"""Find out what a scorer reads and computes, by calling it on made-up predictions."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from .._data.containers import Container
from .._data.target import Target
from .._models.response import Response, respond
from .custom import LabelScore, Multiple, StoredScore
from .loss import LOSSES, Loss
from .per_row import BrierScore, LogLoss, MeanSquaredError, Pinball
from .scorer import ScorerLoss

TakeRows = Callable[[np.ndarray], Container]

_PROBED_ROWS = 512  # a rule that touches 1% of the rows shows in these
_MAX_CLASSES = (
    10  # with more, the confusion matrix has more cells than resampling calls
)
_TOLERANCE = 1e-7  # far above rounding, and far below any error of an importance
_FLOAT32_TOLERANCE = 1e-5  # a metric may work in the precision of the model


@contextmanager
def quietly() -> Iterator[None]:
    """For rows and predictions of our making, which the user need not hear about."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """What a call that runs the user's code returns, or NaN if it fails."""
    try:
        with quietly():
            return function(*arguments)
    except Exception:
        return np.nan


@dataclass(frozen=True)
class Probe:
    """A scorer on some of the rows."""

    scorer: ScorerLoss
    weights: np.ndarray  # of all rows
    is_thorough: bool = False  # on all rows, and with certain predictions too

    @cached_property
    def rows(self) -> np.ndarray:
        """At first not all, so that a scorer's own array per row gives it away."""
        target = self.scorer.target
        order = np.random.default_rng(0).permutation(len(self.weights))
        # The first of each class, then any.
        first = target.values[order].argmax(axis=0) if target.classes else order[:0]
        first = np.unique(first)
        order = np.append(order[first], np.delete(order, first))
        return order if self.is_thorough else order[: min(_PROBED_ROWS, len(order) - 1)]

    @cached_property
    def thorough(self) -> "Probe":
        """For a loss that is to replace the scorer: one row may set the two apart."""
        return replace(self, is_thorough=True)

    @cached_property
    def target(self) -> Target:
        return self.scorer.target.take(self.rows)

    @cached_property
    def predictions(self) -> list[np.ndarray]:
        """Good and very bad ones. The first is valid for any metric."""
        y, rng = self.target.values, np.random.default_rng(0)
        if self.target.classes:
            sizes = np.array([len(labels) for labels in self.target.classes])
            exists = np.arange(self.target.n_classes) < sizes[:, np.newaxis]
            made = []
            for skill, sharpness in [(1, 1), (0, 1), (3, 1), (1, 4), (0, 4)]:
                odds = np.exp(sharpness * (skill * y + rng.normal(size=y.shape)))
                odds = odds.reshape(len(y), *exists.shape) * exists
                made.append((odds / odds.sum(axis=2, keepdims=True)).reshape(y.shape))
            if self.is_thorough:
                # Forests give exact zeros and ties, which each metric treats its way.
                shares = made[0].reshape(len(y), *exists.shape)
                is_top = shares == shares.max(axis=2, keepdims=True)
                made.append(is_top.reshape(y.shape).astype(np.float64))
            return made
        spread = y.std(axis=0) + (np.ptp(y, axis=0) == 0)
        noise = rng.normal(size=(6, *y.shape))
        positive = (np.abs(y) + spread / 10) * np.exp(noise[:3].T * [0.3, 1, 2]).T
        return [*positive, *(y + spread * (noise[3:].T * [0.01, 1, 100]).T)]

    def score(self, predicted: np.ndarray) -> float:
        arguments = predicted, self.target.y, self.weights[self.rows]
        return attempt(self.scorer.score_predictions, *arguments)

    @cached_property
    def scores(self) -> np.ndarray:
        return np.array([self.score(predicted) for predicted in self.predictions])

    def _matches(self, loss: Loss) -> bool:
        """Whether it is minus the score plus a constant, wherever there is a score."""
        scores = [-self._value(loss, own) for own in self.predictions]
        known = np.isfinite(self.scores)
        theirs, ours = self.scores[known], np.array(scores)[known]
        if len(np.unique(theirs)) < 3:
            return False
        return np.allclose(ours - ours[0], theirs - theirs[0], _TOLERANCE, 0)

    def sklearn_name(self) -> str | None:
        """The name of the scorer of scikit-learn's that this one is, if any."""
        for name in get_scorer_names():
            if repr(named := get_scorer(name)) == repr(self.scorer.scorer):
                own = self.thorough
                other = replace(own, scorer=replace(self.scorer, scorer=named))
                # A metric of the user's may bear the same name.
                if np.array_equal(other.scores, own.scores, equal_nan=True):
                    return name
        return None

    def response(self) -> Response | None:
        """What it reads, or None if that is more than predictions in any order."""
        predicted, weights = self.predictions[0], self.weights[self.rows]
        stand_in, y = self.scorer.stand_in(predicted), self.target.y
        score = attempt(self.scorer.score, stand_in, stand_in.X, y, weights)
        order = np.random.default_rng(1).permutation(len(y))
        shuffled = predicted[order], y[order], weights[order]
        again = attempt(self.scorer.score_predictions, *shuffled)
        if not np.isclose(score, again, _TOLERANCE, 0):
            return None
        responses: dict[tuple[str, ...], Response] = {
            ("predict",): "predict",
            ("predict_proba",): "probabilities",
            ("predict", "predict_proba"): "probabilities",
            ("decision_function",): "ranks",
        }
        return responses.get(tuple(sorted(stand_in.called)))

    def is_faithful(
        self, estimator: Any, take_rows: TakeRows, response: Response
    ) -> bool:
        """Whether the model itself scores as its stored predictions do."""
        # Each call gets its own rows, as a step with copy=False writes into them.
        X = take_rows(self.rows)
        predicted = attempt(respond, estimator, X, self.target, response)
        arguments = (
            estimator,
            take_rows(self.rows),
            self.target.y,
            self.weights[self.rows],
        )
        own = attempt(self.scorer.score, *arguments)
        return bool(np.isclose(own, self.score(predicted), _FLOAT32_TOLERANCE, 1e-12))

    def form(self, estimator: Any, response: Response) -> Loss:
        """The most exact loss that computes what the scorer does."""
        target, weights = self.scorer.target, self.weights
        for loss in self._candidates(estimator, response):
            if self._matches(loss) and self.thorough._matches(loss):
                # It stays the user's scorer, which is taken of each whole model.
                loss.name = self.scorer.name
                loss.suits_single_trees = loss.pools_folds = False
                return loss
        for loss in self._candidates(estimator, response):
            if type(loss) in (MeanSquaredError, Pinball, BrierScore, LogLoss):
                multiple = Multiple(self.scorer, loss)
                if self._has_factor(multiple) and self.thorough._has_factor(multiple):
                    return multiple
        has_few_cells = len(target.classes) == 1 and target.n_classes <= _MAX_CLASSES
        kind = LabelScore if response == "predict" and has_few_cells else StoredScore
        return kind(self.scorer, weights, response)

    def _has_factor(self, multiple: Multiple) -> bool:
        factors = [
            attempt(multiple.factor, self.target, own, self.weights[self.rows])
            for own in self.predictions
        ]
        return factors[0] > 0 and np.allclose(factors, factors[0], _TOLERANCE, 0)

    def _value(self, loss: Loss, predicted: np.ndarray) -> float:
        weights = self.weights[self.rows]
        values = attempt(loss.among, self.target, predicted, weights)
        return float(np.sum(values * weights) / weights.sum())

    def _candidates(self, estimator: Any, response: Response) -> Iterator[Loss]:
        target, weights = self.scorer.target, self.weights
        reads = {response}
        if response == "probabilities" and not hasattr(estimator, "decision_function"):
            reads.add("ranks")
        for kind in LOSSES.values():
            loss = kind(target, weights)
            if loss.response in reads and attempt(loss.check, estimator) is None:
                yield loss
        if target.task == "regressor":
            y, step = self.target.values, self.target.values.std() or 1.0
            exact = self.score(y)
            under, over = exact - self.score(y - step), exact - self.score(y + step)
            if under > 0 and over > 0:
                yield Pinball(target, weights, round(under / (under + over), 10))
