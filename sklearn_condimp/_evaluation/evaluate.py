"""All exchanges of some features, over all folds, trees and repeats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._core.records import Sums
from .._losses import AnyLoss, Loss
from .._losses.per_row import MeanSquaredError
from .._samplers.sampler import Sampler
from .folds import Fold
from .per_tree import Job, Outcome, run_trees
from .whole import Judge, run_panel


@dataclass(frozen=True)
class Evaluation:
    """How models are judged. Arrays have an entry per row; no row has zero weight."""

    folds: list[Fold]
    loss: AnyLoss
    weights: np.ndarray
    coverage: np.ndarray | None  # trees per row; None where no row's weight needs it
    per_tree: bool  # the trees' losses are averaged, and not their predictions
    by_fold: bool  # the importance's parts are the folds, not the trees or repeats
    n_repeats: int
    n_jobs: int | None

    def run(
        self, sampler: Sampler, seed: int, advance: Callable[[float], None]
    ) -> Outcome:
        """The parts' mean is the importance. The same seed suits any features."""
        rng, shares = np.random.default_rng(seed), None
        if (coverage := self.coverage) is not None:
            # Average over each row's trees first, and weigh the rows afterwards.
            weights = self.loss.row_weights(self.weights * (coverage > 0))
            shares = weights / weights.sum() / np.maximum(coverage, 1)
        jobs = [self._job(fold, sampler, shares) for fold in self.folds]
        in_kernel = self.per_tree and self.loss.is_separable
        run = self._by_tree if in_kernel else self._by_panel
        n_parts = len(self.folds[0].model.trees) if self.per_tree else self.n_repeats
        n_slots = len(sampler.features)
        totals = np.zeros((n_slots, len(jobs) if self.by_fold else n_parts))
        sums, counts = None, 0
        for at, outcome in run(jobs, rng, advance):
            np.add.at(totals.T, at, outcome.totals.T)
            counts = counts + outcome.counts
            if sums is None:
                sums = outcome.sums
            else:
                sums.add(outcome.sums)
        assert sums is not None
        if shares is None:
            totals /= _normalize(sums)
        return Outcome(totals * totals.shape[1], sums, counts)

    def _job(self, fold: Fold, sampler: Sampler, shares: np.ndarray | None) -> Job:
        model, loss = fold.model, self.loss
        if not (self.per_tree and loss.is_separable):
            # The trees are asked for predictions alone, so the cheapest loss will do.
            loss = MeanSquaredError(loss.target, self.weights)
        assert isinstance(loss, Loss)
        inputs = None if model.is_walkable else model.inputs
        n_features, plan = len(model.inputs.columns), sampler.plan(model.space)
        return Job(model.space, inputs, n_features, fold.rows, plan, loss, shares)

    def _by_tree(
        self,
        jobs: list[Job],
        rng: np.random.Generator,
        advance: Callable[[float], None],
    ) -> Iterator[tuple[np.ndarray, Outcome]]:
        """Outcomes, each with the part of the importance that its own parts add to."""
        for k, (fold, job) in enumerate(zip(self.folds, jobs, strict=True)):
            trees = fold.model.trees
            yield (
                np.full(len(trees), k) if self.by_fold else np.arange(len(trees)),
                run_trees(
                    replace(job, n_repeats=self.n_repeats),
                    trees,
                    rng.integers(2**63, size=len(trees)).tolist(),
                    self.n_jobs,
                    lambda share: advance(share / len(jobs)),
                ),
            )

    def _by_panel(
        self,
        jobs: list[Job],
        rng: np.random.Generator,
        advance: Callable[[float], None],
    ) -> Iterator[tuple[np.ndarray, Outcome]]:
        """Likewise, where the loss needs all of a model's rows at once."""
        everyone = [
            (k, position, judge)
            for k, (fold, job) in enumerate(zip(self.folds, jobs, strict=True))
            for position, judge in enumerate(self._judges(fold, job))
            if len(judge.rows)
        ]
        size = 1 / (len(everyone) * self.n_repeats)
        for panel in [[one] for one in everyone] if self.per_tree else [everyone]:
            folds, trees, judges = map(list, zip(*panel, strict=True))
            for repeat in range(self.n_repeats):
                at = folds if self.by_fold else trees if self.per_tree else [repeat]
                seeds = rng.integers(2**63, size=len(judges)).tolist()
                yield (
                    np.array(at),
                    run_panel(
                        judges,
                        self.loss,
                        seeds,
                        self.n_jobs,
                        lambda s: advance(s * size),
                    ),
                )

    def _judges(self, fold: Fold, job: Job) -> Iterator[Judge]:
        """The fold's model, or for a loss that is taken per tree, each of its trees."""
        assert job.shares is not None
        assert self.coverage is not None
        shares, weights = job.shares / self.n_repeats, self.weights
        trees, has_unseen_rows = fold.model.trees, fold.rows.held_out is not None
        if self.per_tree:
            units = (([tree], fold.rows.judged(tree)) for tree in trees)
            if fold.rows.uneven:
                # A tree's rows stand in for the heavy ones that are seldom among them.
                weights = weights * self.coverage.mean() / np.maximum(self.coverage, 1)
        else:
            units = (unit for unit in [(trees, fold.rows.everyone())])
            shares *= fold.coverage(len(shares)) if self.by_fold else self.coverage
        for own, rows in units:
            pool, rows = fold.rows.pool(rows), rows[shares[rows] > 0]
            is_whole = has_unseen_rows and not self.per_tree
            yield Judge(
                fold, job, own, is_whole, rows, pool, shares[rows], weights[rows]
            )


def _normalize(sums: Sums) -> int:
    """Each tree that has rows gave its own mean. Average those, and count the trees."""
    n_trees = round(sums.shares[:, 0].sum())
    sums.changes[:, :, :2] /= n_trees
    sums.squares[:] /= n_trees**2
    sums.shares[:] /= n_trees
    return n_trees
