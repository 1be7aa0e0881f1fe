"""Losses of how the rows are ordered, with each row's influence in closed form."""

from itertools import permutations
from typing import Any

import numpy as np

from .._core.concordance import weight_before
from .._data.target import Target, Times
from .loss import Loss

_TIED_RISKS = 1e-8  # as in scikit-survival


class _Ranking(Loss):
    perfect_score = 1.0
    task, is_separable = "classifier", False

    def auc_loss(
        self, positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return 1 - AUC plus each row's influence, from DeLong's placements."""
        if positive.all() or not positive.any():
            raise self.undefined()
        levels, level = np.unique(scores, return_inverse=True)
        below = []
        for in_class in (~positive, positive):
            mass = np.bincount(level, weights * in_class, len(levels))
            below.append(((np.cumsum(mass) - mass / 2) / mass.sum())[level])
        placement = np.where(positive, below[0], 1 - below[1])
        share = np.average(positive, weights=weights)
        auc = np.average(placement[positive], weights=weights[positive])
        return 1 - auc - (placement - auc) / np.where(positive, share, 1 - share)

    def undefined(self) -> ValueError:
        return ValueError(
            f"{self.name} is undefined on rows of a single class, or that lack a "
            "class, as do those that are judged. Use more rows, and aggregate='forest'."
        )


class RocAuc(_Ranking):
    name, label = "roc_auc", "Decrease in ROC AUC"
    response, pools_folds = "ranks", True

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return self.auc_loss(target.values[:, 1] > 0, predicted[:, 1], weights)

    def check(self, estimator: Any) -> None:
        if len(self.target.classes) == 1 and self.target.n_classes != 2:
            raise ValueError("scoring='roc_auc' needs two classes. Use 'roc_auc_ovr'.")
        super().check(estimator)


class OneVsRestAuc(_Ranking):
    name, label = "roc_auc_ovr", "Decrease in ROC AUC, one class against the rest"
    response = "probabilities"
    by_prevalence = False

    def binary_problems(
        self, labels: np.ndarray
    ) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Return each problem's positive class, its rows, and those that weigh it."""
        all_rows = np.ones(len(labels), dtype=bool)
        return [(k, all_rows, labels == k) for k in range(self.target.n_classes)]

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        labels, weights = target.values.argmax(axis=1), weights / weights.sum()
        binary_problems = self.binary_problems(labels)
        # The loss is a ratio of two sums over the binary problems.
        total, count = np.zeros((2, len(labels)))
        for k, rows, prevalent in binary_problems:
            by_row = self.auc_loss(labels[rows] == k, predicted[rows, k], weights[rows])
            loss = np.average(by_row, weights=weights[rows])
            counts = prevalent if self.by_prevalence else np.ones(len(labels))
            total[rows] += (weights @ counts) * (by_row - loss) / weights[rows].sum()
            total += counts * loss
            count += counts
        loss = (weights @ total) / (weights @ count)
        return loss + (total - loss * count) / (weights @ count)


class WeightedOneVsRestAuc(OneVsRestAuc):
    name, by_prevalence = "roc_auc_ovr_weighted", True
    label = "Decrease in weighted ROC AUC, one class against the rest"


class OneVsOneAuc(OneVsRestAuc):
    name, label = "roc_auc_ovo", "Decrease in ROC AUC, over pairs of classes"

    def binary_problems(
        self, labels: np.ndarray
    ) -> list[tuple[int, np.ndarray, np.ndarray]]:
        pairs = permutations(range(self.target.n_classes), 2)
        return [(a, rows := (labels == a) | (labels == b), rows) for a, b in pairs]


class WeightedOneVsOneAuc(OneVsOneAuc):
    name, by_prevalence = "roc_auc_ovo_weighted", True
    label = "Decrease in weighted ROC AUC, over pairs of classes"


class AveragePrecision(_Ranking):
    name, label = "average_precision", "Decrease in average precision"
    response = "ranks"

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        positive, weights = target.values[:, 1], weights / weights.sum()
        if not positive.any():
            raise self.undefined()
        level = np.unique(-predicted[:, 1], return_inverse=True)[1]
        hits = np.bincount(level, weights * positive)
        chosen = np.cumsum(np.bincount(level, weights))
        precision = np.cumsum(hits) / chosen
        average = hits @ precision / hits.sum()
        # A row also counts in the precision of every positive row that it outranks.
        gained, lost = (
            np.cumsum((hits * factor / chosen)[::-1])[::-1][level]
            for factor in (1, precision)
        )
        influence = positive * (precision[level] - average + gained) - lost
        return 1 - average - influence / hits.sum()

    def check(self, estimator: Any) -> None:
        super().check(estimator)
        if self.target.n_classes != 2 or self.target.classes[0].tolist()[1] != 1:
            raise ValueError("average_precision ranks the class 1 above one other.")


class Concordance(Loss):
    name, label = "concordance_index", "Decrease in concordance index"
    perfect_score = 1.0
    task, response, is_separable = "survival model", "risks", False

    def among(
        self, target: Target, predicted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Use Harrell's index, in which a pair counts for its weights' product."""
        event, rank = Times.read(target.y)
        # At the same time, a censored row has outlasted an event.
        keys, risks = 2 * rank + ~event, predicted[:, 0]
        weights = weights / weights.sum()
        pairs = _outranked(keys, -risks, weights * event)
        pairs += event * _outranked(-keys, risks, weights)
        concordant, comparable = pairs
        if not (total := weights @ comparable):
            raise ValueError(
                "The concordance index is undefined, as none of the rows that are "
                "judged outlasts another's event. Use more rows, and "
                "aggregate='forest'."
            )
        index = weights @ concordant / total
        return 1 - index - 2 * (concordant - index * comparable) / total


def _outranked(keys: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weigh, for each row, the rows with a smaller key.

    The result has shape (2, n_rows): the weight of those with a lower value, and that
    of all of them.
    """
    order = np.argsort(keys, kind="stable")
    keys, values, weights = keys[order].astype(np.int64), values[order], weights[order]
    ascending = np.sort(values)
    below, up_to, positions = np.array(
        [
            np.searchsorted(ascending, values - _TIED_RISKS),
            np.searchsorted(ascending, values + _TIED_RISKS, "right"),
            np.searchsorted(ascending, values),
        ],
        dtype=np.int64,
    )
    found = np.empty((2, len(keys)))
    found[0, order] = weight_before(keys, below, up_to, positions, weights)
    found[1, order] = np.append(0, np.cumsum(weights))[np.searchsorted(keys, keys)]
    return found
