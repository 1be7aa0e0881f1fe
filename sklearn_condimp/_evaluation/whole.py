"""The loss of whole models' predictions after one exchange, by row and by segment."""

from dataclasses import dataclass

import numpy as np

from .._core.records import Sums
from .._data.dataset import Segments
from .._data.target import Target
from .._losses import AnyLoss, Loss, ScorerLoss, StoredScore, attempt
from .per_tree import Changes
from .predictions import Advance, DrawnDonors, Submodel, draw, predict, scores

Rows = np.ndarray | slice  # positions in a submodel's `rows`
_ALL = slice(None)
# Each costs two calls of the scorer per exchange. A t test on so many is 7% wider than
# one with a known variance.
_N_BATCHES = 20


@dataclass(frozen=True)
class ModelLoss:
    """The loss of some submodels, each of which gives a part of the importance."""

    submodels: list[Submodel]
    loss: AnyLoss
    segments: Segments | None
    batches: np.ndarray | None  # per row, if the loss is to be resampled
    n_jobs: int | None

    def run(self, seeds: list[int], advance: Advance, shared: dict) -> Changes:
        """Run one exchange of each feature, and return the changes in loss.

        `shared` holds the latest predictions, which another loss may need too.
        """
        loss, submodels = self.loss, self.submodels
        if isinstance(loss, ScorerLoss):
            drawn = draw(submodels, seeds)
            return self._score(loss, drawn, self._no_changes(drawn), advance)
        key = tuple(submodel.source(loss.response) for submodel in submodels)
        if key in shared and shared[key][0] == seeds:
            advance(len(submodels))
        else:
            shared.pop(key, None)  # before its successor is made
            drawn = draw(submodels, seeds)
            found = [
                predict(submodel, donors, loss, self.n_jobs, advance)
                for submodel, donors in zip(submodels, drawn.donors, strict=True)
            ]
            shared[key] = seeds, drawn, found
        _, drawn, predictions = shared[key]
        total = self._no_changes(drawn)
        rises = self._rises(loss, predictions, [_ALL] * len(submodels))
        for part, submodel in enumerate(submodels):
            exchange = submodel, drawn.donors[part], predictions[part]
            total.totals[:, part] = _add(total.sums, *exchange, rises[part])
            self._resample(total.sums.resampled[:, 0], *exchange, _ALL)
        for segment, rows in enumerate(self._rows_by_segment()):
            within = [rise[1:, at] for rise, at in zip(rises, rows, strict=True)]
            if not loss.is_separable:
                alone = attempt(self._rises, loss, predictions, rows)
                # It is NaN if the loss is undefined on these rows.
                is_defined = alone is not np.nan
                within = (
                    [r[1:] for r in alone]
                    if is_defined
                    else [alone * r for r in within]
                )
            self._add_segment(total, segment, rows, drawn, predictions, within)
        return total

    def _no_changes(self, drawn: DrawnDonors) -> Changes:
        n_slots, n_parts = len(drawn.n_moved), len(self.submodels)
        n_segments = len(self.segments.labels) if self.segments else 0
        n_batches = 0 if self.batches is None else self.batches.max() + 1
        n_rows, width = self.loss.target.values.shape
        sums = Sums.zeros(n_slots, n_rows, width, n_segments, n_batches)
        sums.n_moved[:] = drawn.n_moved
        return Changes.zeros(n_parts, sums, drawn.counts)

    def _rows_by_segment(self) -> list[list[Rows]]:
        if self.segments is None:
            return []
        codes = [self.segments.codes[submodel.rows] for submodel in self.submodels]
        return [
            [np.flatnonzero(labels == segment) for labels in codes]
            for segment in range(len(self.segments.labels))
        ]

    def _rises(
        self, loss: Loss, predictions: list[np.ndarray], rows: list[Rows]
    ) -> list[np.ndarray]:
        """Return each submodel's `_rise` on its `rows`."""
        is_pooled = loss.pools_folds and len(self.submodels) > 1
        parts = [
            (
                sub.rows[at],
                predicted[:, at],
                (sub.shares if is_pooled else sub.weights)[at],
            )
            for sub, predicted, at in zip(
                self.submodels, predictions, rows, strict=True
            )
        ]
        if not is_pooled:
            return [_rise(loss, *part) for part in parts]
        judged, found, weights = zip(*parts, strict=True)
        pooled = np.hstack(judged), np.concatenate(found, axis=1), np.hstack(weights)
        return np.hsplit(_rise(loss, *pooled), np.cumsum(list(map(len, judged)))[:-1])

    def _add_segment(
        self,
        total: Changes,
        segment: int,
        rows: list[Rows],
        drawn: DrawnDonors,
        predictions: list[np.ndarray],
        rises: list[np.ndarray],
    ) -> None:
        """Add the `rises` of one segment's rows to `total`."""
        sums = total.sums
        for part, (submodel, at) in enumerate(zip(self.submodels, rows, strict=True)):
            judged, shares = submodel.rows[at], submodel.shares[at]
            donors = drawn.donors[part]
            if not len(judged):
                continue
            changes = shares * rises[part]
            total.segment_totals[:, segment, part] = changes.sum(axis=1)
            sums.segment_squares[:, segment] += _squares(changes, shares)
            sums.segment_shares[segment, judged] += shares
            sums.segment_shares[segment, submodel.pool] += shares.sum() / len(
                submodel.pool
            )
            for slot, influence in enumerate(sums.segment_changes[:, segment]):
                influence[judged] += changes[slot]
                influence[donors[slot, judged]] += changes[slot]
            resampled = sums.resampled[:, 1 + segment]
            self._resample(resampled, submodel, donors, predictions[part], at)

    def _resample(
        self,
        resampled: np.ndarray,
        submodel: Submodel,
        donors: np.ndarray,
        predictions: np.ndarray,
        at: Rows,
    ) -> None:
        """Add the jackknife's rises to `resampled`, if the loss needs one."""
        if self.batches is None:
            return
        assert isinstance(self.loss, StoredScore)
        rows = submodel.rows[at]
        resampled += submodel.shares[at].sum() * leave_batches_out(
            self.loss,
            self.loss.target.take(rows),
            predictions[:, at],
            submodel.weights[at],
            self.batches,
            rows,
            donors[:, rows],
        )

    def _score(
        self, loss: ScorerLoss, drawn: DrawnDonors, total: Changes, advance: Advance
    ) -> Changes:
        """Add an opaque scorer's totals. It gives nothing per row."""
        by_segment = self._rows_by_segment()
        for part, submodel in enumerate(self.submodels):
            subsets = [np.arange(len(submodel.rows))[rows[part]] for rows in by_segment]
            found = scores(
                submodel, drawn.donors[part], loss, subsets, self.n_jobs, advance
            )
            weights = [
                submodel.shares.sum(),
                *(submodel.shares[at].sum() for at in subsets),
            ]
            totals = (found[0] - found[1:]) * weights
            total.totals[:, part] = totals[:, 0]
            total.segment_totals[:, :, part] = totals[:, 1:]
            total.sums.baseline[submodel.rows] -= found[0, 0] * submodel.shares
            total.sums.shares[submodel.rows, 0] += submodel.shares
        return total


def _rise(
    loss: Loss, rows: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the rows' loss before any exchange, and then its rise for each slot."""
    rises = np.zeros((len(predictions), len(rows)))
    if len(rows):
        target = loss.target.take(rows)
        rises[0] = before = loss.among(target, predictions[0], weights)
        for slot, after in enumerate(predictions[1:], 1):
            if loss.is_separable or not np.array_equal(after, predictions[0]):
                rises[slot] = loss.among(target, after, weights) - before
    return rises


def _squares(changes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return each slot's sum of squares about the rows' shares of its total change."""
    expected = np.outer(changes.sum(axis=1), shares / shares.sum())
    return np.square(changes - expected).sum(axis=1)


def _add(
    sums: Sums,
    submodel: Submodel,
    donors: np.ndarray,
    predictions: np.ndarray,
    rises: np.ndarray,
) -> np.ndarray:
    """Add the loss and its rises to `sums`, and return the total for each slot."""
    rows, shares = submodel.rows, submodel.shares
    before = predictions[0].astype(np.float64)
    changes = shares * rises[1:]
    sums.baseline[rows] += shares * rises[0]
    sums.n_judged[rows] += 1
    sums.predictions[rows] += before
    sums.shares[rows, 0] += shares
    sums.shares[submodel.pool, 1] += shares.sum() / len(submodel.pool)
    sums.squares[:] += _squares(changes, shares)
    for slot, by_row in enumerate(sums.changes):
        by_row[rows, 0] += changes[slot]
        by_row[donors[slot, rows], 1] += changes[slot]
        by_row[rows, 2:] += predictions[1 + slot] - before
    return changes.sum(axis=1)


def assign_batches(subjects: np.ndarray | None, is_judged: np.ndarray) -> np.ndarray:
    """Draw a batch for each row. Each has judged rows, and no subject is split."""
    units = np.arange(len(is_judged)) if subjects is None else subjects
    has_judged = np.bincount(units, is_judged) > 0
    order = np.lexsort((np.random.default_rng(0).random(len(has_judged)), ~has_judged))
    batches = np.empty(len(order), dtype=np.intp)
    batches[order] = np.arange(len(order)) % min(_N_BATCHES, has_judged.sum())
    return batches[units]


def leave_batches_out(
    loss: StoredScore,
    target: Target,
    predictions: np.ndarray,
    weights: np.ndarray,
    batches: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
) -> np.ndarray:
    """Return each slot's rise in loss without each batch, as (n_slots, n_batches).

    A batch takes with it the rows that it gave a value to, as it acts through them too.
    `target`, `predictions`, `weights` and `donors` are those of `rows`.
    """
    rises = np.zeros((len(donors), batches.max() + 1))
    for slot, after in enumerate(predictions[1:]):
        if np.array_equal(after, predictions[0]):
            continue
        for batch in range(rises.shape[1]):
            kept = (batches[rows] != batch) & (batches[donors[slot]] != batch)
            kept_target = target.take(kept)
            old, new = (
                attempt(loss.value, kept_target, predicted[kept], weights[kept])
                for predicted in (predictions[0], after)
            )
            rises[slot, batch] = new - old
    return rises
