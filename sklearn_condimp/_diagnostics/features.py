"""Checks of how each feature was conditioned."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._data.features import list_names
from .._inference.neighbours import FEW_ROWS_PER_LEVEL, Doubt
from .._inference.verdicts import Verdict
from .._learners.columns import unexplained
from .._samplers.sampler import Conditioning, Context
from .findings import Finding

MIN_PERMUTED_FRACTION = 0.5  # the importance falls in proportion
_MAX_REDUNDANCY = 0.999  # ordinary totals, rounded or with a remainder, stay below
_NEAR_COPY = 0.99  # worth a warning sooner: a copy is easily removed
_MAX_MISMATCH = 0.4  # beyond what chance does to the importance of a small table


@dataclass(frozen=True)
class Measured:
    """What remains of one feature once its rows have been summed up."""

    conditioning: Conditioning = field(default_factory=Conditioning)
    verdict: Verdict = field(default_factory=Verdict)
    permuted_fraction: float = 0.0
    was_exchanged: bool = False

    @classmethod
    def of(
        cls, conditioning: Conditioning, verdict: Verdict, n_moved: int, n_rows: int
    ) -> "Measured":
        light = replace(conditioning, mean=None, index=None, regressors=None)
        return cls(light, verdict, n_moved / max(n_rows, 1), n_rows > 0)


def _is_determined(feature: int, conditioning: Conditioning, context: Context) -> bool:
    if not _NEAR_COPY < conditioning.redundancy <= _MAX_REDUNDANCY:
        return conditioning.redundancy > _MAX_REDUNDANCY
    encoding = context.encoding
    own, *others = (
        encoding.read(encoding.terms_of(context.columns_of[j]))
        for j in [feature, *conditioning.conditioned_on]
    )
    return any(unexplained(terms, own).min() < 1 - _NEAR_COPY for terms in others)


def check_features(
    measured: list[Measured], names: list[str], context: Context, rule: str
) -> list[Finding]:
    stuck, determined, distant = [], [], []
    for j, own in enumerate(measured):
        # Only a feature that the model uses can have been misjudged.
        if not (own.was_exchanged and context.used[j]):
            continue
        if own.permuted_fraction < MIN_PERMUTED_FRACTION:
            stuck.append(j)
        if _is_determined(j, own.conditioning, context):
            determined.append(j)
        elif own.conditioning.mismatch > _MAX_MISMATCH and j not in stuck:
            distant.append(j)
    coarser = "Use coarser strata, or more rows per fold."
    if rule in ("party", "permimp"):
        coarser = (
            "Use conditioning='matched', shallower trees (min_samples_leaf), a "
            "higher association_threshold or coarser strata."
        )
    causes = [
        (
            stuck,
            "The grid is too fine for {}: most rows are alone in their cell and keep "
            f"their value, so the importance is too low. {coarser}",
        ),
        (
            determined,
            "The features {} are all but determined by others (copies, totals, one-hot "
            "columns or an ID) or by the strata, so each scores about 0 however much "
            "they matter together. Join them with feature_groups, or drop the "
            "redundant ones.",
        ),
        (
            distant,
            "Too few rows are alike to condition {} well, so the importance is too "
            "high and the p-value may be too low. Use smaller feature_groups, coarser "
            "strata, or more held-out groups.",
        ),
    ]
    findings = [
        # A feature that others determine does add nothing to them: its 0 is right.
        Finding(
            message.format(list_names(names[j] for j in features)),
            [] if features is determined else features,
        )
        for features, message in causes
        if features
    ]
    return findings + _doubts(measured, names, context)


def _doubts(
    measured: list[Measured], names: list[str], context: Context
) -> list[Finding]:
    doubted = [j for j, own in enumerate(measured) if own.verdict.doubt]
    if not doubted:
        return []
    encoding = context.encoding
    is_thin = encoding.n_levels * FEW_ROWS_PER_LEVEL > encoding.n_rows
    thin = np.unique(context.feature_of[encoding.table.unordered & is_thin])
    thin = thin[context.visible[thin]]
    by_cause: dict[Doubt | None, list[int]] = {}
    for j in doubted:
        doubt = measured[j].verdict.doubt
        # Structure that cannot be seen is the likeliest to have been missed.
        if doubt is Doubt.STRUCTURE and (thin != j).any():
            doubt = Doubt.LEVELS
        by_cause.setdefault(doubt, []).append(j)
    opaque = list_names(names[j] for j in thin)
    messages: dict[Doubt | None, str] = {
        Doubt.STRUCTURE: "They may be mere proxies: y follows what the other features "
        "predict of them far more than the rest, and a little more of that structure "
        "may have been missed. If you know it, pass a conditioning_estimator that can "
        "fit it, or add it as a column.",
        Doubt.ORDER: "They and y both resemble their neighbouring rows, as in a time "
        "series, and the effect does not show between neighbours. Judge the model on "
        "later rows, with cv=TimeSeriesSplit(), or pass batches of rows as groups.",
        Doubt.SPACE: "They and y both resemble the rows that are nearest in other "
        "columns, as on a map or a calendar, in ways that the conditioning missed. If "
        "you know the pattern, add it as a column or pass it as strata. Or hold out "
        "whole regions: pass them as groups, with cv=GroupKFold(5).",
        Doubt.LEVELS: f"They may be mere proxies for {opaque}, "
        "which has too few rows a level to condition on, as with IDs or free text. "
        "Pass a category as groups, with cv=GroupKFold(5). Turn text into columns "
        "first, or join it with them in feature_groups.",
    }
    return [
        Finding(
            f"The results for {list_names(names[j] for j in features)} are marked "
            f"unreliable. {messages[doubt]}",
            features,
        )
        for doubt, features in by_cause.items()
    ]
