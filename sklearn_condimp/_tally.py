"""Gather what each block of features came to, and make the result of it."""

from dataclasses import dataclass, replace

import numpy as np

from ._conditioning.learners.learner import Prediction
from ._conditioning.sampler import Context, Sampler
from ._data.segments import Segments
from ._diagnostics.features import MIN_PERMUTED_FRACTION, Measured, check_features
from ._diagnostics.findings import Finding
from ._diagnostics.fit import extreme_target, tiny_features, worse_than_constant
from ._diagnostics.folds import narrow_folds
from ._diagnostics.rows import rare_classes
from ._diagnostics.scores import undefined_segments, untested
from ._evaluation.per_tree import Outcome
from ._holdout.study import Study
from ._inference.verdicts import Inference, Verdict
from ._losses import ScorerLoss
from ._results.importance import ImportanceResult


@dataclass(frozen=True)
class Request:
    """What is wanted of a study besides each feature's importance and test."""

    features: np.ndarray | None = None  # ascending positions; None: all
    segments: Segments | None = None  # over the rows as they were given
    per_row: bool = False
    needs_errors: bool = True  # if not, none is resampled for, and none is missed
    keeps_means: bool = False  # the learner's predictions, for a later round


class Tally:
    """Lists by segment start with an entry for all rows."""

    def __init__(self, study: Study, context: Context, request: Request) -> None:
        self.study, self.context, self.request = study, context, request
        evaluation, n_features = study.evaluation, len(study.features)
        loss, self.kept = evaluation.loss, evaluation.folds[0].rows.kept
        if request.per_row and (isinstance(loss, ScorerLoss) or loss.is_resampled):
            raise ValueError(
                f"per_row needs a value per row, which {loss.name} does not have. Pass "
                "loss=, or another scoring."
            )
        segments = request.segments.take(self.kept) if request.segments else None
        self.evaluation = evaluation = replace(evaluation, segments=segments)
        if not request.needs_errors:
            self.evaluation = replace(evaluation, batches=None)
        self.inference = Inference(self.evaluation, context)
        self.labels = segments.labels if segments else []
        chosen = request.features
        self.wanted = np.arange(n_features) if chosen is None else chosen
        self.measured = [Measured()] * n_features
        self.verdicts = [[Verdict()] * n_features for _ in range(1 + len(self.labels))]
        self.degrees: list[int] = []
        # (1 + n_segments, len(wanted), n_parts)
        self.parts = np.zeros(
            (len(self.verdicts), len(self.wanted), evaluation.n_parts)
        )
        self.rows: np.ndarray | None = None
        self.means: dict[int, Prediction] = {}
        self.misfit: list[Finding] | None = None  # any block's predictions tell it

    def add(self, sampler: Sampler, outcome: Outcome) -> None:
        block, conditionings = sampler.features, sampler.describe(outcome.counts)
        if self.misfit is None:
            subjects = self.study.subjects
            self.misfit = worse_than_constant(self.evaluation, outcome.sums, subjects)
        self.degrees, verdicts = self.inference.run(outcome, block, conditionings)
        for slot, feature in enumerate(block):
            self.measured[feature] = Measured.of(
                conditionings[slot], verdicts[slot][0], *outcome.sums.n_moved[slot]
            )
            for own, verdict in zip(self.verdicts, verdicts[slot], strict=True):
                own[feature] = verdict
        if self.request.keeps_means and not self.means:  # one block's, to bound memory
            means = (own.index.mean if own.index else own.mean for own in conditionings)
            pairs = zip(block.tolist(), means, strict=True)
            self.means = {j: mean for j, mean in pairs if mean}
        at = np.searchsorted(self.wanted, block)
        unit = self.evaluation.unit
        self.parts[0, at] = unit * outcome.totals
        self.parts[1:, at] = unit * outcome.segment_totals.swapaxes(0, 1)
        if self.request.per_row:
            self._add_rows(at, outcome)

    def _add_rows(self, at: np.ndarray, outcome: Outcome) -> None:
        """Each row's change over its weight, so that they average to the importance."""
        is_judged = outcome.sums.n_judged > 0
        judged = np.flatnonzero(self.kept)[is_judged]
        if self.rows is None:
            self.rows = np.full((len(self.wanted), len(self.kept)), np.nan)
            self.rows[:, judged] = 0
        weights = self.evaluation.weights[is_judged]
        changes = self.evaluation.unit * outcome.sums.changes[:, is_judged, 0]
        self.rows[np.ix_(at, judged)] = changes * (weights.sum() / weights)

    def finish(self) -> tuple[ImportanceResult, list[Finding]]:
        findings, names = self._findings(), self.study.features.names
        is_reliable = np.ones(len(names), dtype=bool)
        for finding in findings:
            is_reliable[finding.unreliable] = False
        self._drop_undefined_segments()
        results = [self._result(k, is_reliable) for k in range(len(self.verdicts))]
        segments = dict(zip(self.labels, results[1:], strict=True))
        if self.request.needs_errors:
            findings += untested(self.evaluation.loss, results[0])
        findings += undefined_segments(self.evaluation.loss, segments)
        whole = replace(
            results[0], segments=segments or None, row_importances=self.rows
        )
        return whole, findings

    def _drop_undefined_segments(self) -> None:
        """On rows of one class, F1 and its kin may give 0 for whatever is predicted."""
        loss, codes = self.evaluation.loss, self.evaluation.segments
        for k, parts in enumerate(self.parts[1:]):
            assert codes is not None
            is_void = np.isnan(parts).any()
            if loss.target.classes and not (loss.is_separable or parts.any()):
                own = loss.target.values[codes.codes == k]
                is_void = bool(self.parts[0].any() and (own == own[:1]).all())
            if is_void:
                parts[:], self.degrees[1 + k] = np.nan, 0

    def _findings(self) -> list[Finding]:
        study, context, evaluation = self.study, self.context, self.evaluation
        names, settings = study.features.names, study.settings
        findings = study.findings + (self.misfit or [])
        is_ignored = ~context.used
        is_ignored[self.wanted] = ~self.parts[0].any(axis=1)
        findings += extreme_target(evaluation.loss.target, is_ignored)
        is_ignored &= context.visible
        findings += tiny_features(study.table, context.feature_of, is_ignored, names)
        if settings.scoring is None and settings.loss is None:
            findings += rare_classes(evaluation.loss.target, evaluation.weights)
        findings += check_features(self.measured, names, context, settings.conditioning)
        moved = np.array([m.permuted_fraction for m in self.measured])
        return findings + narrow_folds(
            study.splits,
            evaluation.folds,
            study.table,
            context.feature_of,
            names,
            moved >= MIN_PERMUTED_FRACTION,
        )

    def _result(self, k: int, is_reliable: np.ndarray) -> ImportanceResult:
        names, wanted = self.study.features.names, self.wanted
        measured = [self.measured[j] for j in wanted]
        verdicts = [self.verdicts[k][j] for j in wanted]
        has_test = 1.0 if self.degrees[k] else np.nan
        errors = self.evaluation.unit * np.array([v.error for v in verdicts])
        return ImportanceResult(
            feature_names=np.array(names, dtype=object)[wanted],
            importances_mean=self.parts[k].mean(axis=1),
            importances=self.parts[k],
            standard_errors=has_test * errors,
            pvalues=has_test * np.array([v.pvalue for v in verdicts]),
            conditioned_on={
                names[feature]: [names[j] for j in m.conditioning.conditioned_on]
                for feature, m in zip(wanted, measured, strict=True)
            },
            redundancy=np.array([m.conditioning.redundancy for m in measured]),
            permuted_fraction=np.array([m.permuted_fraction for m in measured]),
            is_reliable=is_reliable[wanted],
            feature_groups=self.study.features.groups,
            degrees_of_freedom=self.degrees[k],
            scoring=self.evaluation.loss.name,
            conditioning=self.study.settings.conditioning,
            aggregate="tree" if self.evaluation.per_tree else "forest",
        )
