"""Predict a regression's missing inputs from its other inputs."""

import numpy as np

from .basis import Basis

_N_SWEEPS = 5


def fill_missing(
    design: np.ndarray, basis: Basis, blocks: list[int], sources: np.ndarray
) -> None:
    """Overwrite the missing scores in `design`, whose lines are those of `blocks`.

    Where one of several correlated columns is missing, the others must count for
    more; a flag alone cannot say so. This is EM for a normal law. It never sees the
    regression's target, so the index stays a function of the conditioning columns.
    Only the features in the mask `sources` take part.
    """
    if not basis.has_gaps(blocks):
        return
    sizes = basis.sizes[blocks]
    numeric = [
        (start, basis.is_incomplete[block])
        for block, start in zip(blocks, np.cumsum(sizes) - sizes, strict=True)
        if block < basis.n_columns
        and sources[basis.owner[block]]
        and not basis.table.unordered[block]
    ]
    gaps = {
        position: np.flatnonzero(design[start + 1] > 0)
        for position, (start, is_incomplete) in enumerate(numeric)
        if is_incomplete
    }
    if not gaps or len(numeric) < 2:
        return
    lines = [start for start, _ in numeric]
    scores, n_rows = design[lines], design.shape[1]
    unseen_variance = np.full(len(lines), 1e-3)
    for _ in range(_N_SWEEPS):
        scores -= scores.mean(axis=1, keepdims=True)
        precision = np.linalg.inv(scores @ scores.T / n_rows + np.diag(unseen_variance))
        for position, rows in gaps.items():
            slopes = precision[position] / precision[position, position]
            scores[position, rows] -= slopes.astype(np.float32) @ scores[:, rows]
            share = len(rows) / n_rows
            unseen_variance[position] = 1e-3 + share / precision[position, position]
    design[lines] = scores - scores.mean(axis=1, keepdims=True)
