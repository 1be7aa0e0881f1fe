"""One exchange per feature, judged by the loss of a whole model's prediction."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.parallel import delayed

from .._core.exchange import Exchange
from .._core.matrix import Matrix
from .._core.records import Sums
from .._data.containers import Container
from .._losses import AnyLoss, Loss, ScorerLoss
from .._models.inputs import Inputs
from .._models.response import respond
from .._models.trees import Tree
from .._parallel import in_order
from .folds import Fold
from .per_tree import Job, Outcome, batches, run_trees

Advance = Callable[[float], None]


@dataclass(frozen=True)
class Judge:
    """A fold's model, or else the mean of some of its trees, with its rows."""

    fold: Fold
    job: Job  # for the trees' predictions; its loss plays no part
    trees: list[Tree]
    is_whole_model: bool  # its `predict` may stand for the trees
    rows: np.ndarray
    pool: np.ndarray
    shares: np.ndarray  # beside `rows`: what each adds to the importance
    weights: np.ndarray  # beside `rows`: what each counts for in a score


def run_panel(
    judges: list[Judge],
    loss: AnyLoss,
    seeds: list[int],
    n_jobs: int | None,
    advance: Advance,
) -> Outcome:
    """One exchange for each judge, who are the parts. A `Loss` pools their rows."""
    n_slots = len(judges[0].job.plan.features)
    sums, counts = Sums.zeros(n_slots, *loss.target.values.shape), 0
    totals, drawn = np.zeros((n_slots, len(judges))), []
    for judge, seed in zip(judges, seeds, strict=True):
        plan, space = judge.job.plan, judge.job.space
        X = Matrix(space.table.values)
        grid, noted = plan.grid(space, X, judge.trees, judge.pool, seed)
        counts = counts + noted
        n_rows = len(sums.n_judged)
        exchange = Exchange(judge.pool, n_rows, plan.orderings, grid, sums.n_moved)
        drawn.append(
            np.array(
                [exchange.sample(s, j, seed, 0) for s, j in enumerate(plan.features)]
            )
        )
    if isinstance(loss, ScorerLoss):
        for part, (judge, donors) in enumerate(zip(judges, drawn, strict=True)):
            scores = _scores(judge, donors, loss, n_jobs, advance)
            totals[:, part] = (scores[0] - scores[1:]) * judge.shares.sum()
        return Outcome(totals, sums, counts)

    predictions = [
        _predictions(judge, donors, loss, n_jobs, advance)
        for judge, donors in zip(judges, drawn, strict=True)
    ]
    y = loss.target.values[np.concatenate([judge.rows for judge in judges])]
    weights = np.concatenate(
        [j.weights if len(judges) == 1 else j.shares for j in judges]
    )
    losses = np.array(
        [
            loss.among(y, np.concatenate(own), weights)
            for own in zip(*predictions, strict=True)
        ]
    )
    ends = np.cumsum([len(judge.rows) for judge in judges])
    for part, own in enumerate(np.split(losses[1:] - losses[0], ends[:-1], axis=1)):
        totals[:, part] = _add(sums, judges[part], drawn[part], predictions[part], own)
    return Outcome(totals, sums, counts)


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
    totals = changes.sum(axis=1)
    sums.n_judged[rows] += 1
    sums.predictions[rows] += before
    sums.shares[rows, 0] += shares
    sums.shares[judge.pool, 1] += shares.sum() / len(judge.pool)
    sums.squares[:] += np.square(changes - np.outer(totals, shares / shares.sum())).sum(
        1
    )
    for slot, own in enumerate(sums.changes):
        own[rows, 0] += changes[slot]
        own[donors[slot, rows], 1] += changes[slot]
        own[rows, 2:] += predictions[1 + slot] - before
    return totals


def _predictions(
    judge: Judge, donors: np.ndarray, loss: Loss, n_jobs: int | None, advance: Advance
) -> np.ndarray:
    """(1 + n_slots, len(rows), n_outputs): unchanged, and then after each exchange."""
    if booster := judge.fold.model.booster:
        plan = judge.job.plan
        exchanges = list(zip(plan.features.tolist(), donors, strict=True))
        predictions = booster.predictions(
            judge.rows, exchanges, plan.fitted, loss.target, loss.response, n_jobs
        )
        advance(1)
        return predictions
    if judge.is_whole_model and not judge.fold.model.is_walkable:
        return _call_model(judge, donors, loss, n_jobs, advance)
    return _average_trees(judge, donors, n_jobs, advance)


def _scores(
    judge: Judge,
    donors: np.ndarray,
    loss: ScorerLoss,
    n_jobs: int | None,
    advance: Advance,
) -> np.ndarray:
    if judge.is_whole_model:
        return _call_model(judge, donors, loss, n_jobs, advance)
    predictions = _average_trees(judge, donors, n_jobs, advance)
    return np.array(
        [loss.score_predictions(own, judge.rows, judge.weights) for own in predictions]
    )


def _average_trees(
    judge: Judge, donors: np.ndarray, n_jobs: int | None, advance: Advance
) -> np.ndarray:
    """Each row is predicted by the trees that judge it."""
    job, rows = replace(judge.job, donors=donors), judge.rows
    sums = run_trees(job, judge.trees, [0] * len(judge.trees), n_jobs, advance).sums
    predictions = np.zeros((1 + len(donors), len(rows), sums.predictions.shape[1]))
    predictions[1:] = sums.changes[:, rows, 2:]
    predictions += sums.predictions[rows]
    predictions /= sums.n_judged[rows, np.newaxis]
    if job.loss.target.classes:
        # Rounding error must not break ties, nor lift a probability of 0.
        predictions = np.maximum(predictions.round(12), 0)
    return predictions


def _call_model(
    judge: Judge,
    donors: np.ndarray,
    loss: AnyLoss,
    n_jobs: int | None,
    advance: Advance,
) -> np.ndarray:
    model, plan = judge.fold.model, judge.job.plan
    work = [None, *zip(plan.features, donors, strict=True)]
    shared = model.estimator, model.inputs, judge.rows, plan.fitted, loss, judge.weights
    calls = (
        delayed(_call_batch)(batch, *shared)
        for batch in batches(work, len(judge.rows), model.inputs.X)
    )
    results: list = []
    for batch in in_order(calls, n_jobs):
        results += batch
        advance(len(batch) / len(work))
    return np.array(results)


def _call_batch(
    exchanges: list,
    estimator: Any,
    inputs: Inputs,
    rows: np.ndarray,
    fitted: dict[int, np.ndarray],
    loss: AnyLoss,
    weights: np.ndarray,
) -> list:
    """The prediction, or else the score, after each of `exchanges`."""
    if isinstance(loss, ScorerLoss):
        tables = (inputs.exchange(rows, [exchange], fitted) for exchange in exchanges)
        return [loss.score(estimator, X, rows, weights) for X in tables]
    stacked: Container = inputs.exchange(rows, exchanges, fitted)
    return np.split(
        respond(estimator, stacked, loss.target, loss.response), len(exchanges)
    )
