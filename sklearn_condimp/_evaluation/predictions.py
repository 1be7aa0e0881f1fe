"""One exchange per feature, and what a whole model predicts or scores after it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.parallel import delayed

from .._core.exchange import Exchange
from .._core.matrix import Matrix
from .._data.containers import Container
from .._holdout.study import Fold
from .._losses import AnyLoss, Loss, ScorerLoss, attempt
from .._models.inputs import Inputs
from .._models.response import Response, respond
from .._models.trees import Tree
from .._runtime.parallel import in_order
from .per_tree import TreePass, batches, run_trees

Advance = Callable[[float], None]


@dataclass(frozen=True)
class Submodel:
    """A fold's model, or else the mean of some of its trees, with its rows."""

    fold: Fold
    tree_pass: TreePass  # for the trees' predictions; its loss plays no part
    trees: list[Tree]
    is_whole_model: bool  # its `predict` may stand for the trees
    rows: np.ndarray  # those that are judged
    pool: np.ndarray  # the rows that may be donors
    shares: np.ndarray  # beside `rows`: what each adds to the importance
    weights: np.ndarray  # beside `rows`: what each counts for in a score

    def source(self, response: Response) -> tuple:
        """Return a key that is equal for submodels that can share predictions."""
        model = self.fold.model
        by_trees = not model.booster and (model.is_walkable or not self.is_whole_model)
        reads = None if by_trees else response
        return (
            reads,
            len(self.trees),
            self.is_whole_model,
            model.is_walkable,
            not model.booster,
        )


class DrawnDonors(NamedTuple):
    donors: list[np.ndarray]  # per submodel: (n_slots, n_rows)
    n_moved: np.ndarray  # as in `Sums`
    counts: np.ndarray | int  # see `Plan.grid`


def draw(submodels: list[Submodel], seeds: list[int]) -> DrawnDonors:
    """Draw one exchange per submodel and feature."""
    n_moved = np.zeros((len(submodels[0].tree_pass.plan.features), 2), dtype=np.int64)
    donors, counts = [], 0
    for submodel, seed in zip(submodels, seeds, strict=True):
        plan, space = submodel.tree_pass.plan, submodel.tree_pass.space
        X = Matrix(space.table.values)
        grid, grid_counts = plan.grid(space, X, submodel.trees, submodel.pool, seed)
        counts = counts + grid_counts
        n_rows = len(submodel.tree_pass.loss.target.values)
        exchange = Exchange(submodel.pool, n_rows, plan.orderings, grid, n_moved)
        by_slot = [exchange.sample(s, j, seed, 0) for s, j in enumerate(plan.features)]
        donors.append(np.array(by_slot))
    return DrawnDonors(donors, n_moved, counts)


def predict(
    submodel: Submodel,
    donors: np.ndarray,
    loss: Loss,
    n_jobs: int | None,
    advance: Advance,
) -> np.ndarray:
    """Predict the rows unchanged, and then after each exchange.

    The result has shape (1 + n_slots, len(rows), n_outputs).
    """
    if booster := submodel.fold.model.booster:
        plan = submodel.tree_pass.plan
        exchanges = list(zip(plan.features.tolist(), donors, strict=True))
        predictions = booster.predictions(
            submodel.rows, exchanges, plan.fitted, loss.target, loss.response, n_jobs
        )
        advance(1)
        return predictions
    if submodel.is_whole_model and not submodel.fold.model.is_walkable:
        return _call_model(submodel, donors, loss, n_jobs, advance)
    return _average_trees(submodel, donors, n_jobs, advance)


def scores(
    submodel: Submodel,
    donors: np.ndarray,
    loss: ScorerLoss,
    subsets: list[np.ndarray],
    n_jobs: int | None,
    advance: Advance,
) -> np.ndarray:
    """Score the rows unchanged, and then after each exchange.

    The result has shape (1 + n_slots, 1 + len(subsets)), and its first column is for
    all the submodel's rows. A subset that the scorer fails on gets NaN, and an empty
    one 0.
    """
    if not submodel.is_whole_model:
        predictions = _average_trees(submodel, donors, n_jobs, advance)

    def score(at: np.ndarray | slice, advance: Advance) -> np.ndarray:
        subset = replace(submodel, rows=submodel.rows[at], weights=submodel.weights[at])
        if submodel.is_whole_model:
            return _call_model(subset, donors, loss, n_jobs, advance)
        y = loss.target.y[subset.rows]
        return np.array(
            [
                loss.score_predictions(each[at], y, subset.weights)
                for each in predictions
            ]
        )

    found = np.zeros((1 + len(donors), 1 + len(subsets)))
    found[:, 0] = score(slice(None), advance)
    for k, at in enumerate(subsets, 1):
        if len(at):
            found[:, k] = attempt(score, at, lambda _: None)
    return found


def _average_trees(
    submodel: Submodel, donors: np.ndarray, n_jobs: int | None, advance: Advance
) -> np.ndarray:
    """Predict each row by the trees that judge it."""
    tree_pass, rows = replace(submodel.tree_pass, donors=donors), submodel.rows
    sums = run_trees(
        tree_pass, submodel.trees, [0] * len(submodel.trees), n_jobs, advance
    ).sums
    predictions = np.zeros((1 + len(donors), len(rows), sums.predictions.shape[1]))
    predictions[1:] = sums.changes[:, rows, 2:]
    predictions += sums.predictions[rows]
    predictions /= sums.n_judged[rows, np.newaxis]
    if tree_pass.loss.target.classes:
        # Rounding error must not break ties, nor lift a probability of 0.
        predictions = np.maximum(predictions.round(12), 0)
    if link := submodel.fold.link:
        return np.array([link(predicted) for predicted in predictions])
    return predictions


def _call_model(
    submodel: Submodel,
    donors: np.ndarray,
    loss: AnyLoss,
    n_jobs: int | None,
    advance: Advance,
) -> np.ndarray:
    """Call the model itself on the rows, unchanged and after each exchange."""
    model, plan = submodel.fold.model, submodel.tree_pass.plan
    work = [None, *zip(plan.features, donors, strict=True)]
    shared = (
        model.estimator,
        model.inputs,
        submodel.rows,
        plan.fitted,
        loss,
        submodel.weights,
    )
    calls = (
        delayed(_call_batch)(batch, *shared)
        for batch in batches(work, len(submodel.rows), model.inputs.X)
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
    """Return the prediction, or else the score, after each of `exchanges`."""
    if isinstance(loss, ScorerLoss):
        tables = (inputs.exchange(rows, [exchange], fitted) for exchange in exchanges)
        return [
            loss.score(estimator, X, loss.target.take(rows).y, weights) for X in tables
        ]
    stacked: Container = inputs.exchange(rows, exchanges, fitted)
    return np.split(
        respond(estimator, stacked, loss.target, loss.response), len(exchanges)
    )
