"""The loss of whole models' predictions after one exchange, by row and by segment."""

from dataclasses import dataclass

import numpy as np

from .._core.records import Sums
from .._data.segments import Segments
from .._losses import AnyLoss, Loss, ScorerLoss, StoredScore, attempt
from .per_tree import Outcome
from .resampling import leave_batches_out
from .whole import Advance, Drawn, Judge, draw, predict, scores

Rows = np.ndarray | slice  # of a judge's own
_ALL = slice(None)


@dataclass(frozen=True)
class Panel:
    """Judges, who are the parts of an importance, and what they are asked."""

    judges: list[Judge]
    loss: AnyLoss
    segments: Segments | None
    batches: np.ndarray | None  # per row, if the loss is to be resampled
    n_jobs: int | None

    def run(self, seeds: list[int], advance: Advance, shared: dict) -> Outcome:
        """`shared` holds the latest predictions, which another loss may need too."""
        loss, judges = self.loss, self.judges
        if isinstance(loss, ScorerLoss):
            drawn = draw(judges, seeds)
            return self._score(loss, drawn, self._blank(drawn), advance)
        key = tuple(judge.source(loss.response) for judge in judges)
        if key in shared and shared[key][0] == seeds:
            advance(len(judges))
        else:
            shared.pop(key, None)  # before its successor is made
            drawn = draw(judges, seeds)
            found = [
                predict(judge, donors, loss, self.n_jobs, advance)
                for judge, donors in zip(judges, drawn.donors, strict=True)
            ]
            shared[key] = seeds, drawn, found
        _, drawn, predictions = shared[key]
        outcome = self._blank(drawn)
        rises = self._rises(loss, predictions, [_ALL] * len(judges))
        for part, own in enumerate(zip(judges, drawn.donors, predictions, strict=True)):
            outcome.totals[:, part] = _add(outcome.sums, *own, rises[part])
            self._resample(outcome.sums.resampled[:, 0], *own, _ALL)
        for segment, rows in enumerate(self._rows_by_segment()):
            within = [own[:, at] for own, at in zip(rises, rows, strict=True)]
            if not loss.is_separable:
                alone = attempt(self._rises, loss, predictions, rows)
                # It is NaN if the loss is undefined on these rows.
                within = alone if alone is not np.nan else [alone * r for r in within]
            self._add_segment(outcome, segment, rows, drawn, predictions, within)
        return outcome

    def _blank(self, drawn: Drawn) -> Outcome:
        n_slots, n_parts = len(drawn.n_moved), len(self.judges)
        n_segments = len(self.segments.labels) if self.segments else 0
        n_batches = 0 if self.batches is None else self.batches.max() + 1
        n_rows, width = self.loss.target.values.shape
        sums = Sums.zeros(n_slots, n_rows, width, n_segments, n_batches)
        sums.n_moved[:] = drawn.n_moved
        return Outcome.zeros(n_parts, sums, drawn.counts)

    def _rows_by_segment(self) -> list[list[Rows]]:
        if self.segments is None:
            return []
        codes = [self.segments.codes[judge.rows] for judge in self.judges]
        return [
            [np.flatnonzero(own == segment) for own in codes]
            for segment in range(len(self.segments.labels))
        ]

    def _rises(
        self, loss: Loss, predictions: list[np.ndarray], rows: list[Rows]
    ) -> list[np.ndarray]:
        """For each judge, the rise in loss of those rows: (n_slots, n_rows)."""
        is_pooled = loss.pools_folds and len(self.judges) > 1
        parts = [
            (j.rows[at], own[:, at], (j.shares if is_pooled else j.weights)[at])
            for j, own, at in zip(self.judges, predictions, rows, strict=True)
        ]
        if not is_pooled:
            return [_rise(loss, *part) for part in parts]
        judged, found, weights = zip(*parts, strict=True)
        pooled = np.hstack(judged), np.concatenate(found, axis=1), np.hstack(weights)
        return np.hsplit(_rise(loss, *pooled), np.cumsum(list(map(len, judged)))[:-1])

    def _add_segment(
        self,
        outcome: Outcome,
        segment: int,
        rows: list[Rows],
        drawn: Drawn,
        predictions: list[np.ndarray],
        rises: list[np.ndarray],
    ) -> None:
        sums = outcome.sums
        for part, (judge, at) in enumerate(zip(self.judges, rows, strict=True)):
            own, shares, donors = judge.rows[at], judge.shares[at], drawn.donors[part]
            if not len(own):
                continue
            changes = shares * rises[part]
            outcome.segment_totals[:, segment, part] = changes.sum(axis=1)
            sums.segment_squares[:, segment] += _squares(changes, shares)
            sums.segment_shares[segment, own] += shares
            sums.segment_shares[segment, judge.pool] += shares.sum() / len(judge.pool)
            for slot, influence in enumerate(sums.segment_changes[:, segment]):
                influence[own] += changes[slot]
                influence[donors[slot, own]] += changes[slot]
            resampled = sums.resampled[:, 1 + segment]
            self._resample(resampled, judge, donors, predictions[part], at)

    def _resample(
        self,
        resampled: np.ndarray,
        judge: Judge,
        donors: np.ndarray,
        predictions: np.ndarray,
        at: Rows,
    ) -> None:
        if self.batches is None:
            return
        assert isinstance(self.loss, StoredScore)
        rows = judge.rows[at]
        resampled += judge.shares[at].sum() * leave_batches_out(
            self.loss,
            self.loss.target.take(rows),
            predictions[:, at],
            judge.weights[at],
            self.batches,
            rows,
            donors[:, rows],
        )

    def _score(
        self, loss: ScorerLoss, drawn: Drawn, outcome: Outcome, advance: Advance
    ) -> Outcome:
        """An opaque scorer gives totals, and nothing per row."""
        by_segment = self._rows_by_segment()
        for part, judge in enumerate(self.judges):
            subsets = [np.arange(len(judge.rows))[own[part]] for own in by_segment]
            found = scores(
                judge, drawn.donors[part], loss, subsets, self.n_jobs, advance
            )
            weights = [judge.shares.sum(), *(judge.shares[at].sum() for at in subsets)]
            totals = (found[0] - found[1:]) * weights
            outcome.totals[:, part] = totals[:, 0]
            outcome.segment_totals[:, :, part] = totals[:, 1:]
            outcome.sums.shares[judge.rows, 0] += judge.shares
        return outcome


def _rise(
    loss: Loss, rows: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    rises = np.zeros((len(predictions) - 1, len(rows)))
    if len(rows):
        target = loss.target.take(rows)
        before = loss.among(target, predictions[0], weights)
        for slot, after in enumerate(predictions[1:]):
            if loss.is_separable or not np.array_equal(after, predictions[0]):
                rises[slot] = loss.among(target, after, weights) - before
    return rises


def _squares(changes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    expected = np.outer(changes.sum(axis=1), shares / shares.sum())
    return np.square(changes - expected).sum(axis=1)


def _add(
    sums: Sums,
    judge: Judge,
    donors: np.ndarray,
    predictions: np.ndarray,
    rises: np.ndarray,
) -> np.ndarray:
    """Add the `rises` in loss (n_slots, len(rows)) to `sums`; return their totals."""
    rows, shares, before = judge.rows, judge.shares, predictions[0].astype(np.float64)
    changes = shares * rises
    sums.n_judged[rows] += 1
    sums.predictions[rows] += before
    sums.shares[rows, 0] += shares
    sums.shares[judge.pool, 1] += shares.sum() / len(judge.pool)
    sums.squares[:] += _squares(changes, shares)
    for slot, own in enumerate(sums.changes):
        own[rows, 0] += changes[slot]
        own[donors[slot, rows], 1] += changes[slot]
        own[rows, 2:] += predictions[1 + slot] - before
    return changes.sum(axis=1)
