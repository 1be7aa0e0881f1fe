"""All exchanges of some features, over all folds, trees and repeats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from .._conditioning.sampler import Sampler
from .._core.records import Sums
from .._data.dataset import Segments
from .._holdout.study import Fold, Study
from .._inputs.options import Request
from .._losses import AnyLoss, Loss, attempt
from .._losses.per_row import MeanSquaredError
from .per_tree import Changes, TreePass, run_trees
from .predictions import Advance, Submodel
from .whole import ModelLoss, assign_batches

_FOREST_REPEATS = 5  # as in scikit-learn's permutation_importance
_EXTREME = 1e30  # in y. A variance of squared errors has its fourth power.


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
    batches: np.ndarray | None  # per row, for a loss that is resampled
    segments: Segments | None
    unit: float  # of the losses in `Changes`: see `loss_unit`

    @classmethod
    def of(cls, study: Study, request: Request) -> "Evaluation":
        loss, weights, unit = study.loss, study.weights, loss_unit(study.loss)
        if request.per_row and (not isinstance(loss, Loss) or loss.is_resampled):
            raise ValueError(
                f"per_row needs a value per row, which {loss.name} does not have. Pass "
                "loss=, or another scoring."
            )
        is_plain = study.is_out_of_bag and study.per_tree and loss.is_separable
        is_weighed = study.is_uneven or np.ptp(loss.row_weights(weights)) or unit != 1
        needs_coverage = not is_plain or study.folds[0].link or is_weighed
        batches = None
        if loss.is_resampled and request.needs_errors:
            batches = assign_batches(study.subjects, study.coverage > 0)
        return cls(
            study.folds,
            loss,
            weights,
            study.coverage if needs_coverage else None,
            study.per_tree,
            bool(study.splits),
            study.options.n_repeats or (1 if study.per_tree else _FOREST_REPEATS),
            study.options.n_jobs,
            batches,
            request.segments.take(study.data.rows) if request.segments else None,
            unit,
        )

    @property
    def n_parts(self) -> int:
        if self.by_fold:
            return len(self.folds)
        return len(self.folds[0].model.trees) if self.per_tree else self.n_repeats

    @property
    def in_kernel(self) -> bool:
        """Whether the loss is taken of each leaf as the tree is walked."""
        return self.per_tree and self.loss.is_separable and not self.folds[0].link

    def changes(
        self, sampler: Sampler, seed: int, advance: Advance, shared: dict
    ) -> Iterator[tuple[np.ndarray, Changes]]:
        """Yield changes in loss, each with its trees, folds or repeats."""
        rng, shares = np.random.default_rng(seed), None
        if (coverage := self.coverage) is not None:
            # Average over each row's trees first, and weigh the rows afterwards.
            weights = self.loss.row_weights(self.weights * (coverage > 0))
            shares = weights / weights.sum() / np.maximum(coverage, 1) / self.unit
        passes = [self._tree_pass(fold, sampler, shares) for fold in self.folds]
        if self.in_kernel:
            return self._by_tree(passes, rng, advance)
        return self._by_prediction(passes, rng, advance, shared)

    def finish(self, total: Changes) -> Changes:
        """Scale the sum of the changes, so that an importance is its parts' mean."""
        totals, sums, _, by_segment = total
        if self.coverage is None:
            n_trees = _normalize(sums)
            totals /= n_trees
            by_segment /= n_trees
        for shares in sums.shares, sums.segment_shares, sums.baseline:
            shares *= self.unit
        totals *= self.n_parts
        if self.segments:
            size = len(self.segments.labels)
            weights = np.bincount(self.segments.codes, sums.shares[:, 0], size)
            scales = 1 / np.where(weights > 0, weights, np.nan)[:, np.newaxis]
            by_segment *= self.n_parts * scales
            for part in (
                sums.segment_changes,
                sums.segment_shares,
                sums.resampled[:, 1:],
            ):
                part *= scales
            sums.segment_squares[:] *= scales.T**2
        return total

    def baseline_scores(self, sums: Sums) -> np.ndarray:
        """Return the score of all rows and of each segment, before any exchange.

        A segment's is NaN unless the loss is a sum over rows.
        """
        losses = [sums.baseline.sum() / sums.shares[:, 0].sum()]
        for k, _ in enumerate(self.segments.labels if self.segments else []):
            assert self.segments is not None
            rows = self.segments.codes == k
            weight = sums.shares[rows, 0].sum() * self.loss.is_separable
            losses.append(sums.baseline[rows].sum() / weight if weight else np.nan)
        return self.loss.perfect_score - np.array(losses)

    def _tree_pass(
        self, fold: Fold, sampler: Sampler, shares: np.ndarray | None
    ) -> TreePass:
        model, loss = fold.model, self.loss
        if not self.in_kernel:
            # The trees are asked for predictions alone, so the cheapest loss will do.
            loss = MeanSquaredError(loss.target, self.weights)
        assert isinstance(loss, Loss)
        inputs = None if model.is_walkable else model.inputs
        n_features, plan = len(model.inputs.columns), sampler.plan(model.space)
        return TreePass(model.space, inputs, n_features, fold.rows, plan, loss, shares)

    def _by_tree(
        self,
        passes: list[TreePass],
        rng: np.random.Generator,
        advance: Advance,
    ) -> Iterator[tuple[np.ndarray, Changes]]:
        """Yield each fold's changes, for a loss that the kernel takes of each leaf."""
        for k, (fold, tree_pass) in enumerate(zip(self.folds, passes, strict=True)):
            trees = fold.model.trees
            yield (
                np.full(len(trees), k) if self.by_fold else np.arange(len(trees)),
                run_trees(
                    replace(
                        tree_pass, n_repeats=self.n_repeats, segments=self.segments
                    ),
                    trees,
                    rng.integers(2**63, size=len(trees)).tolist(),
                    self.n_jobs,
                    lambda share: advance(share / len(passes)),
                ),
            )

    def _by_prediction(
        self,
        passes: list[TreePass],
        rng: np.random.Generator,
        advance: Advance,
        shared: dict,
    ) -> Iterator[tuple[np.ndarray, Changes]]:
        """Yield each repeat's changes, for a loss that needs all rows at once."""
        all_submodels = [
            (k, position, submodel)
            for k, (fold, tree_pass) in enumerate(zip(self.folds, passes, strict=True))
            for position, submodel in enumerate(self._submodels(fold, tree_pass))
            if len(submodel.rows)
        ]
        size = 1 / (len(all_submodels) * self.n_repeats)
        sets = [[one] for one in all_submodels] if self.per_tree else [all_submodels]
        for members in sets:
            folds, trees, submodels = map(list, zip(*members, strict=True))
            model_loss = ModelLoss(
                submodels, self.loss, self.segments, self.batches, self.n_jobs
            )
            for repeat in range(self.n_repeats):
                at = folds if self.by_fold else trees if self.per_tree else [repeat]
                seeds = rng.integers(2**63, size=len(submodels)).tolist()
                yield (
                    np.array(at),
                    model_loss.run(seeds, lambda s: advance(s * size), shared),
                )

    def _submodels(self, fold: Fold, tree_pass: TreePass) -> Iterator[Submodel]:
        """Yield the fold's model, or its trees if the loss is taken of each."""
        assert tree_pass.shares is not None
        assert self.coverage is not None
        shares, weights = tree_pass.shares / self.n_repeats, self.weights
        trees, has_unseen_rows = fold.model.trees, fold.rows.held_out is not None
        if self.per_tree:
            units = (([tree], fold.rows.judged(tree)) for tree in trees)
            if fold.rows.uneven:
                # A tree's rows stand in for the heavy ones that are seldom among them.
                weights = weights * self.coverage.mean() / np.maximum(self.coverage, 1)
        else:
            units = (unit for unit in [(trees, fold.rows.everyone())])
            shares *= fold.coverage(len(shares)) if self.by_fold else self.coverage
        for members, rows in units:
            pool, rows = fold.rows.pool(rows), rows[shares[rows] > 0]
            is_whole = has_unseen_rows and not self.per_tree
            yield Submodel(
                fold,
                tree_pass,
                members,
                is_whole,
                rows,
                pool,
                shares[rows],
                weights[rows],
            )


def loss_unit(loss: AnyLoss) -> float:
    """Return about a constant's loss if its square would overflow, and otherwise 1."""
    y = loss.target.values
    if not isinstance(loss, Loss) or 1 / _EXTREME < np.abs(y).max() < _EXTREME:
        return 1.0
    constant = np.tile(y.mean(axis=0), (len(y), 1))
    size = np.abs(attempt(loss.among, loss.target, constant, loss.weights)).mean()
    return float(size) if 0 < size < np.inf else 1.0


def evaluate(
    evaluations: Sequence[Evaluation], sampler: Sampler, seed: int, advance: Advance
) -> list[Changes]:
    """Return each evaluation's changes in loss, as if it had run alone.

    The evaluations advance together, so that they share each exchange's predictions and
    none need be stored.
    """
    shared: dict = {}
    streams = [
        evaluation.changes(
            sampler, seed, lambda s: advance(s / len(evaluations)), shared
        )
        for evaluation in evaluations
    ]
    found: dict[int, Changes] = {}
    for steps in zip_longest(*streams):
        for k, step in enumerate(steps):
            if step is not None:
                found[k] = _add(found.get(k), evaluations[k].n_parts, *step)
    return [evaluation.finish(found[k]) for k, evaluation in enumerate(evaluations)]


def _add(total: Changes | None, n_parts: int, at: np.ndarray, new: Changes) -> Changes:
    """Add the `new` changes, whose parts belong at the positions `at`."""
    if total is None:
        total = Changes.zeros(n_parts, new.sums, 0)
    else:
        total.sums.add(new.sums)
    np.add.at(total.totals.T, at, new.totals.T)
    np.add.at(total.segment_totals.T, at, new.segment_totals.T)
    return total._replace(counts=total.counts + new.counts)


def _normalize(sums: Sums) -> int:
    """Average the means that the trees with rows gave, and count those trees."""
    n_trees = round(sums.shares[:, 0].sum())
    sums.changes[:, :, :2] /= n_trees
    for array in sums.shares, sums.baseline, sums.segment_shares, sums.segment_changes:
        array /= n_trees
    for array in sums.squares, sums.segment_squares:
        array /= n_trees**2
    return n_trees
