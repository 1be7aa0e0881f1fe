"""Checks of how each feature was conditioned."""

from dataclasses import dataclass, field, replace

from .._conditioning.sampler import Conditioning, Context
from .._data.features import list_names
from .._inference.verdicts import Doubt, Verdict, thin_categories
from .findings import Finding

MIN_PERMUTED_FRACTION = 0.5  # the importance falls in proportion
# A feature that others determine does add nothing to them, however far its donors.
_MAX_REDUNDANCY = 0.99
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
        light = replace(conditioning, mean=None, index=None)
        return cls(light, verdict, n_moved / max(n_rows, 1), n_rows > 0)


def check_features(
    measured: list[Measured], names: list[str], context: Context, rule: str
) -> list[Finding]:
    stuck, distant = [], []
    for j, own in enumerate(measured):
        # Only a feature that the model uses can have been misjudged.
        if not (own.was_exchanged and context.used[j]):
            continue
        if own.permuted_fraction < MIN_PERMUTED_FRACTION:
            stuck.append(j)
        elif (
            own.conditioning.mismatch > _MAX_MISMATCH
            and own.conditioning.redundancy <= _MAX_REDUNDANCY
        ):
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
            distant,
            "Too few rows are alike to condition {} well, so the importance is too "
            "high. Use smaller feature_groups, coarser "
            "strata, or more held-out groups.",
        ),
    ]
    findings = [
        Finding(message.format(list_names(names[j] for j in features)), features)
        for features, message in causes
        if features
    ]
    return findings + _doubts(measured, names, context)


def _doubts(
    measured: list[Measured], names: list[str], context: Context
) -> list[Finding]:
    by_cause: dict[Doubt, list[int]] = {}
    for j, own in enumerate(measured):
        if own.verdict.doubt:
            by_cause.setdefault(own.verdict.doubt, []).append(j)
    if not by_cause:
        return []
    opaque = list_names(names[j] for j in thin_categories(context))
    messages = {
        Doubt.STRUCTURE: "They may be mere proxies: they and y follow a pattern in "
        "other columns, as on a map or a calendar, of which some may have been "
        "missed. If you know the pattern, add it as a column, pass it as "
        "strata, or pass a conditioning_estimator that can fit it.",
        Doubt.ORDER: "They and y both resemble their neighbouring rows, as in a time "
        "series, and the effect does not show between neighbours. Judge the model on "
        "later rows, with cv=TimeSeriesSplit(), or pass batches of rows as groups.",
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
