"""Checks of how each feature was conditioned."""

from .._conditioning.sampler import Context
from .._data.features import list_names
from .._inference.estimates import Caveat, Estimate
from .._inference.infer import opaque_features
from .._runtime.findings import Finding

MIN_PERMUTED_FRACTION = 0.5  # the importance falls in proportion
# A feature that others determine does add nothing to them, however far its donors.
_MAX_REDUNDANCY = 0.99
_MAX_MISMATCH = 0.4  # beyond what chance does to the importance of a small table


def check_features(
    estimates: dict[int, Estimate], names: list[str], context: Context, rule: str
) -> list[Finding]:
    stuck, distant = [], []
    for j, estimate in estimates.items():
        # Only a feature that the model uses can have been misjudged.
        if not (estimate.n_exchanged and context.used[j]):
            continue
        if estimate.permuted_fraction < MIN_PERMUTED_FRACTION:
            stuck.append(j)
        elif (
            estimate.conditioning.mismatch > _MAX_MISMATCH
            and estimate.conditioning.redundancy <= _MAX_REDUNDANCY
        ):
            distant.append(j)
    has_strata = context.strata is not None
    finer = ["more rows per fold"] + ["coarser strata"] * has_strata
    if rule in ("party", "permimp"):
        finer[0] = (
            "conditioning='matched', shallower trees (min_samples_leaf) or a higher "
            "association_threshold"
        )
    has_sets = any(len(context.columns_of[j]) > 1 for j in distant)
    closer = ["more held-out groups" if context.has_groups else "more rows"]
    closer += ["smaller feature_groups"] * has_sets + ["coarser strata"] * has_strata
    causes = [
        (
            stuck,
            "the grid is too fine",
            "The grid is too fine for {}: most rows are alone in their cell and keep "
            f"their value, so the importance is too low. Use {', or '.join(finer)}.",
        ),
        (
            distant,
            "too few rows are alike",
            "Too few rows are alike to condition {} well, so the importance is too "
            f"high. Use {', or '.join(closer)}.",
        ),
    ]
    findings = [
        Finding(
            message.format(list_names(names[j] for j in features)), features, reason
        )
        for features, reason, message in causes
        if features
    ]
    return findings + _caveats(estimates, names, context)


def _caveats(
    estimates: dict[int, Estimate], names: list[str], context: Context
) -> list[Finding]:
    by_cause: dict[Caveat, list[int]] = {}
    for j, estimate in estimates.items():
        if estimate.caveat:
            by_cause.setdefault(estimate.caveat, []).append(j)
    if not by_cause:
        return []
    opaque = list_names(names[j] for j in opaque_features(context))
    messages = {
        Caveat.STRUCTURE: "They may be mere proxies: they and y follow a pattern in "
        "other columns, as on a map or a calendar, from which the test cannot part "
        "them. If you know the pattern, add it as a column, pass it as strata or "
        "groups, or pass a conditioning_estimator that can fit it.",
        Caveat.ORDER: "They and y both resemble their neighbouring rows, as in a time "
        "series, and the effect does not show between neighbours. Judge the model on "
        "later rows, with cv=TimeSeriesSplit(), or pass batches of rows as groups.",
        Caveat.LEVELS: f"They may be mere proxies for {opaque}, "
        "which has too few rows a level to condition on, as with IDs or free text. "
        "Pass a category as groups, with cv=GroupKFold(5). Turn text into columns "
        "first, or join it with them in feature_groups.",
    }
    return [
        Finding(
            f"The results for {list_names(names[j] for j in features)} are marked "
            f"unreliable. {messages[caveat]}",
            features,
            caveat.value,
        )
        for caveat, features in by_cause.items()
    ]
