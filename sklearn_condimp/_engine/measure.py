"""Run the exchanges of all features over all folds, and assemble the result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._conditioning.matched import MatchedRule
from .._conditioning.published import PublishedRule
from .._conditioning.rule import Context, Rule
from .._data.features import Features
from .._data.table import Table
from .._losses import Loss
from .._progress import Progress
from .._result import ImportanceResult
from .._settings import Settings
from .diagnostics import warn_about_result, warn_rare_classes
from .fold import Fold
from .inference import Inference
from .sums import Sums
from .trees import Job, run_trees
from .whole import run_whole

_BLOCK_CELLS = 2**23  # features x rows x (1 + outputs) that are added up at once
_MAX_IDLE_FEATURES = 1000  # with more features, those that no tree uses are skipped


@dataclass(frozen=True)
class Study:
    """Checked inputs, all over the same rows, none of which has zero weight."""

    X: Any
    table: Table
    features: Features
    folds: list[Fold]
    loss: Loss
    weights: np.ndarray
    strata: np.ndarray | None
    subjects: np.ndarray | None
    settings: Settings
    aggregate: str
    by_fold: bool  # one column of importances per fold, not per tree or repeat
    coverage: np.ndarray | None  # trees per row; None where no row's weight needs it
    pool_share: float  # of the rows: those that one exchange draws on


def measure(study: Study, seed: int, quiet: bool) -> ImportanceResult:
    features, settings = study.features, study.settings
    n_features = len(features)
    n_rows, width = study.loss.target.values.shape
    if settings.scoring is None and not quiet:
        warn_rare_classes(study.loss.target, study.weights)
    rule = _make_rule(study, seed)
    active = np.flatnonzero(rule.context.used | (n_features <= _MAX_IDLE_FEATURES))
    if not len(active):
        active = np.arange(1)
    n_blocks = min(len(active), -(-len(active) * n_rows * (1 + width) // _BLOCK_CELLS))
    runner = _Runner(study, seed, Progress(n_blocks, settings.verbose))
    inference = Inference(
        rule,
        study.loss,
        study.weights,
        study.subjects,
        has_fixed_pool=study.folds[0].rows.has_fixed_pool or not runner.per_tree,
        has_few_draws=not runner.per_tree and runner.n_repeats <= 2,
    )

    importances = None
    errors, pvalues = np.zeros(n_features), np.ones(n_features)
    redundancy, permuted, mismatch = np.zeros((3, n_features))
    exchanged = np.zeros(n_features, dtype=bool)
    conditioned_on: dict[str, list[str]] = {name: [] for name in features.names}
    for block in np.array_split(active.astype(np.int32), n_blocks):
        rule.start(block)
        mismatch[block] = rule.mismatch
        columns, sums = runner.run(rule)
        if importances is None:
            importances = np.zeros((n_features, columns.shape[1]))
        importances[block] = columns
        sets, redundancy[block] = rule.describe(sums.pairs)
        for feature, others in zip(block, sets, strict=True):
            conditioned_on[features.names[feature]] = [
                features.names[j] for j in others
            ]
        permuted[block] = sums.moved[:, 0] / np.maximum(sums.moved[:, 1], 1)
        exchanged[block] = sums.moved[:, 1] > 0
        errors[block], pvalues[block] = inference.run(sums, columns.mean(axis=1), sets)
        n_units = inference.n_units(sums.n_judged > 0)
        del sums
    assert importances is not None
    if n_units < 2:
        errors[:] = pvalues[:] = np.nan
    result = ImportanceResult(
        feature_names=np.array(features.names, dtype=object),
        importances_mean=importances.mean(axis=1),
        importances=importances,
        standard_errors=errors,
        pvalues=pvalues,
        conditioned_on=conditioned_on,
        redundancy=redundancy,
        permuted_fraction=permuted,
        degrees_of_freedom=max(n_units - 1, 0),
        scoring=study.loss.name,
        conditioning=settings.conditioning,
        aggregate=study.aggregate,
    )
    if not quiet:
        warn_about_result(result, exchanged & rule.context.used, mismatch, rule)
    return result


def _make_rule(study: Study, seed: int) -> Rule:
    n_features, settings = len(study.features), study.settings
    visible, used = np.zeros((2, n_features), dtype=bool)
    for fold in study.folds:
        visible[fold.model.visible] = True
        used |= fold.used_features(n_features)
    context = Context(
        table=study.table,
        features=study.features,
        visible=visible,
        used=used,
        threshold=settings.association_threshold,
        forced=settings.forced_sets(study.features),
        strata=study.strata,
        subjects=study.subjects,
        pool_share=study.pool_share,
        seed=seed,
    )
    if settings.conditioning == "none":
        return Rule(context)
    if settings.conditioning == "matched":
        return MatchedRule(context)
    return PublishedRule(context, settings.conditioning)


class _Runner:
    """Runs the rule's current block, with the same seeds for every block."""

    def __init__(self, study: Study, seed: int, progress: Progress) -> None:
        self.study, self.seed, self.progress = study, seed, progress
        self.per_tree = study.aggregate == "tree"
        self.n_repeats = study.settings.n_repeats or (1 if self.per_tree else 5)
        self.shares = None
        if (coverage := study.coverage) is not None:
            # Average over each row's trees first, and weigh the rows afterwards.
            weights = study.loss.row_weights(study.weights * (coverage > 0))
            self.shares = weights / weights.sum() / np.maximum(coverage, 1)

    def run(self, rule: Rule) -> tuple[np.ndarray, Sums]:
        """Importances with a column per tree, repeat or fold, and their sums."""
        study, sums, parts = self.study, None, []
        rng = np.random.default_rng(self.seed)
        for fold in study.folds:
            plan = rule.plan(fold.model)
            sums = sums or Sums.zeros(plan, *study.loss.target.values.shape)
            job = Job(
                fold.model,
                fold.rows,
                plan,
                study.loss,
                len(study.features),
                self.shares,
            )
            if self.per_tree and study.loss.in_kernel:
                totals = run_trees(
                    replace(job, n_repeats=self.n_repeats),
                    fold.trees,
                    rng.integers(2**63, size=len(fold.trees)),
                    sums,
                    study.settings.n_jobs,
                    self._advance(1),
                )
            else:
                totals = self._run_whole(job, fold, sums, rng)
            parts.append(totals.sum(axis=1, keepdims=True) if study.by_fold else totals)
        assert sums is not None
        totals = np.hstack(parts)
        if self.shares is None:
            # Each tree that has rows gave its own mean.
            n_judging = sums.shares.sum() / 2
            sums.changes[:, :, 0] /= n_judging
            sums.squares /= n_judging**2
            sums.shares /= n_judging
            totals /= round(n_judging)
        return totals * totals.shape[1], sums

    def _advance(self, n_passes: int) -> Callable[[float], None]:
        size = 1 / (n_passes * len(self.study.folds))
        return lambda share: self.progress.advance(share * size)

    def _run_whole(
        self, job: Job, fold: Fold, sums: Sums, rng: np.random.Generator
    ) -> np.ndarray:
        study = self.study
        assert self.shares is not None
        n_units = len(fold.trees) if self.per_tree else 1
        assert study.coverage is not None
        shares, weights = self.shares / self.n_repeats, study.weights
        if not self.per_tree:
            shares *= fold.coverage(len(shares)) if study.by_fold else study.coverage
        elif fold.rows.uneven:
            # A tree's rows must stand in for the heavy ones that are seldom among them.
            weights = weights * study.coverage.mean() / np.maximum(study.coverage, 1)
        totals = np.array(
            [
                [
                    run_whole(
                        replace(job, shares=shares),
                        unit,
                        study.X,
                        weights,
                        self.per_tree,
                        seed,
                        sums,
                        study.settings.n_jobs,
                        self._advance(n_units * self.n_repeats),
                    )
                    for seed in rng.integers(2**63, size=self.n_repeats).tolist()
                ]
                for unit in self._units(fold)
            ]
        )
        return totals.sum(axis=1).T if self.per_tree else totals[0].T

    def _units(self, fold: Fold) -> Iterator[Fold]:
        """The fold, or for a score that the kernel lacks, each tree as a model."""
        if not self.per_tree:
            is_held_out = fold.rows.held_out is not None
            yield fold if is_held_out else replace(fold, estimator=None)
            return
        for tree in fold.trees:
            yield Fold(None, fold.model, [tree], fold.rows)
