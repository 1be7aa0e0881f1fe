"""One exchange per feature, judged by the loss of the model as a whole."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from .._core.exchange import Exchange
from .._core.matrix import Matrix
from .._data.table import stack_exchanges
from .._losses import Loss
from .._models.model import respond
from .fold import Fold
from .sums import Sums
from .trees import Job, batches, run_trees


def run_whole(
    job: Job,
    fold: Fold,
    X: np.ndarray,
    weights: np.ndarray,
    per_tree: bool,
    seed: int,
    sums: Sums,
    n_jobs: int | None,
    advance: Callable[[float], None],
) -> np.ndarray:
    """Add to `sums`, and return the weighted change in loss, per slot.

    With `per_tree`, the fold holds one tree, which stands for the whole.
    """
    plan, loss, shares = job.plan, job.loss, job.shares
    assert shares is not None
    rows = fold.rows.judged(fold.trees[0]) if per_tree else fold.rows.everyone()
    pool = fold.rows.pool(rows)
    rows = rows[shares[rows] > 0]
    if not len(rows):
        advance(1)
        return np.zeros(len(plan.features))
    matrix = Matrix(fold.model.space.values)
    grid = plan.grid(fold.model, matrix, fold.trees, pool, seed, sums.pairs)
    exchange = Exchange(pool, len(shares), plan.lineups, grid, sums.moved)
    donors = np.array(
        [exchange.sample(slot, f, seed, 0) for slot, f in enumerate(plan.features)]
    )
    exchanges = [
        (fold.model.input_columns[feature], own)
        for feature, own in zip(plan.features, donors, strict=True)
    ]
    # `predict` would count trees that were grown on the row, or are not the fold's.
    by_predict = fold.estimator is not None
    if by_predict and loss.scorer is not None:
        scores = _map(
            _score, fold, X, rows, exchanges, n_jobs, advance, loss, weights[rows]
        )
        return (scores[0] - scores[1:]) * shares[rows].sum()
    if by_predict and not fold.model.walkable:
        predictions = _map(_predict, fold, X, rows, exchanges, n_jobs, advance, loss)
    else:
        job = replace(job, donors=donors)
        predictions = _average_trees(job, fold, rows, n_jobs, advance)
    before, *after = predictions
    if loss.scorer is not None:
        scores = np.array(
            [loss.score_predictions(p, rows, weights[rows]) for p in predictions]
        )
        return (scores[0] - scores[1:]) * shares[rows].sum()

    sums.n_judged[rows] += 1
    sums.predictions[rows] += before
    sums.shares[rows] += shares[rows]
    sums.shares[pool] += shares[rows].sum() / len(pool)
    baseline = loss.per_row(before, rows, weights[rows])
    totals, relative = np.empty(len(after)), shares[rows] / shares[rows].sum()
    for slot, predicted in enumerate(after):
        change = shares[rows] * (
            loss.per_row(predicted, rows, weights[rows]) - baseline
        )
        totals[slot] = change.sum()
        sums.squares[slot] += np.sum((change - totals[slot] * relative) ** 2)
        sums.changes[slot, rows, 0] += change
        sums.changes[slot, donors[slot, rows], 0] += change
        sums.changes[slot, rows, 1:] += predicted - before
    return totals


def _average_trees(
    job: Job,
    fold: Fold,
    rows: np.ndarray,
    n_jobs: int | None,
    advance: Callable[[float], None],
) -> np.ndarray:
    """The mean prediction of each row's trees, before and then after each exchange."""
    sums = Sums.zeros(job.plan, *job.loss.target.values.shape)
    run_trees(job, fold.trees, np.zeros(len(fold.trees), int), sums, n_jobs, advance)
    predictions = np.zeros(
        (1 + len(sums.changes), len(rows), sums.predictions.shape[1])
    )
    predictions[1:] = sums.changes[:, rows, 1:]
    predictions += sums.predictions[rows]
    predictions /= sums.n_judged[rows, np.newaxis]
    if job.loss.target.classes:
        # Rounding error must not break ties, nor lift a probability of 0.
        predictions = np.maximum(predictions.round(12), 0)
    return predictions


def _map(
    function: Callable[..., list],
    fold: Fold,
    X: np.ndarray,
    rows: np.ndarray,
    exchanges: list,
    n_jobs: int | None,
    advance: Callable[[float], None],
    *arguments: object,
) -> np.ndarray:
    """The results of `function` with nothing exchanged, and then for each exchange."""
    work: list = [([], np.arange(X.shape[0])), *exchanges]
    results: list = []
    for batch in Parallel(n_jobs, prefer="threads", return_as="generator")(
        delayed(function)(fold.estimator, X, rows, batch, *arguments)
        for batch in batches(work, len(rows), X)
    ):
        results += batch
        advance(len(batch) / len(work))
    return np.array(results)


def _predict(
    estimator: object, X: np.ndarray, rows: np.ndarray, exchanges: list, loss: Loss
) -> list[np.ndarray]:
    stacked = stack_exchanges(X, rows, exchanges)
    return np.split(
        respond(estimator, stacked, loss.target, loss.by_label), len(exchanges)
    )


def _score(
    estimator: object,
    X: np.ndarray,
    rows: np.ndarray,
    exchanges: list,
    loss: Loss,
    weights: np.ndarray,
) -> list[float]:
    return [
        loss.score(estimator, stack_exchanges(X, rows, [exchange]), rows, weights)
        for exchange in exchanges
    ]
