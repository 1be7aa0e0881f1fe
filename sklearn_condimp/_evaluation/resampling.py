"""A jackknife of stored predictions, for a score that has no value per row."""

import numpy as np

from .._data.target import Target
from .._losses import StoredScore, attempt

# Each costs two calls of the scorer per exchange. A t test on so many is 7% wider than
# one with a known variance.
_N_BATCHES = 20


def assign_batches(subjects: np.ndarray | None, is_judged: np.ndarray) -> np.ndarray:
    """A batch per row, at random. Each has judged rows, and no subject is split."""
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
    """Each slot's rise in loss without each batch: (n_slots, n_batches).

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
