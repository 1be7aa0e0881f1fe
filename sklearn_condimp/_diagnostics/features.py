"""Checks of each feature's estimates: its conditioning, its copies and its NaNs."""

from collections.abc import Hashable

import numpy as np

from .._conditioning.sampler import Context
from .._data.features import join, list_names
from .._holdout.study import Study
from .._inference.estimates import Caveat, Estimates
from .._inference.infer import opaque_features
from .._inputs.options import PUBLISHED_RULES
from .._losses import ScorerLoss
from .._regression.solver import stack
from .._runtime.exceptions import Finding

MIN_PERMUTED_FRACTION = 0.5  # the importance falls in proportion
# A feature that others determine does add nothing to them, however far its donors.
_MAX_REDUNDANCY = 0.99
_MAX_MISMATCH = 0.4  # beyond what chance does to the importance of a small table
DISTANT_DONORS = "too few rows are alike"

_DETERMINED = 0.999  # leaves nothing but rounding error
_PASTED_COLUMNS = 24  # more would bury the message


def poor_donors(study: Study, estimates: Estimates, context: Context) -> list[Finding]:
    """Find the features whose rows had no donor, or only distant ones."""
    stuck, distant, findings = [], [], []
    for j, estimate in estimates.by_feature.items():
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
    coarser = [] if context.strata is None else ["coarser strata"]
    if stuck:
        remedy = "more rows per fold"
        if study.options.conditioning in PUBLISHED_RULES:
            remedy = (
                "conditioning='matched', shallower trees (min_samples_leaf) or a "
                "higher association_threshold"
            )
        message = (
            f"The grid is too fine for {study.features.quote(stuck)}: most rows are "
            "alone in their cell and keep their value, so the importance is too low. "
            f"Use {', or '.join([remedy, *coarser])}."
        )
        findings.append(Finding(message, stuck, "the grid is too fine"))
    if distant:
        remedies = ["more held-out groups" if context.has_groups else "more rows"]
        if any(len(context.columns_of[j]) > 1 for j in distant):
            remedies.append("smaller feature_groups")
        message = (
            f"Too few rows are alike to condition {study.features.quote(distant)} "
            "well, so the importance is too high. "
            f"Use {', or '.join(remedies + coarser)}."
        )
        findings.append(Finding(message, distant, DISTANT_DONORS))
    return findings


def caveats(study: Study, estimates: Estimates, context: Context) -> list[Finding]:
    """Explain the doubts that the tests have raised."""
    by_cause: dict[Caveat, list[int]] = {}
    for j, estimate in estimates.by_feature.items():
        if estimate.caveat:
            by_cause.setdefault(estimate.caveat, []).append(j)
    if not by_cause:
        return []
    opaque = study.features.quote(opaque_features(context))
    messages = {
        Caveat.STRUCTURE: "They may be mere proxies: they follow a pattern in other "
        "columns, such as a step, a map or a calendar, and the test cannot tell "
        "whether y follows them or that pattern. If you know the pattern, add it as a "
        "column, pass it as strata or groups, or pass a conditioning_estimator that "
        "can fit it. If they are made from other columns, join them with those in "
        "feature_groups.",
        Caveat.ORDER: "They and y both resemble their neighbouring rows, as in a time "
        "series, and the effect does not show between neighbours. So they may help "
        "to predict y although their p-values are large. Trust their importances only "
        "on later rows, as with cv=TimeSeriesSplit(), or with batches of rows as "
        "groups.",
        Caveat.LEVELS: f"They may be mere proxies for {opaque}, "
        "which has too few rows a level to condition on, as with IDs or free text. "
        "Pass a category as groups, with cv=GroupKFold(5). Turn text into columns "
        "first, or join it with them in feature_groups.",
    }
    return [
        Finding(
            f"The results for {study.features.quote(features)} are marked "
            f"unreliable. {messages[caveat]}",
            features,
            caveat.value,
        )
        for caveat, features in by_cause.items()
    ]


def hidden_copies(study: Study, estimates: Estimates) -> list[Finding]:
    """Warn of near-copies that matter only together.

    They are not marked, as each does add nothing to the rest. Looser groups are usual
    among correlated features, so the result only names those.
    """
    features = study.features
    groups = [one.features for one in estimates.together if one.are_copies]
    if not groups:
        return []
    # The user's own groups are in it too, as it replaces their argument.
    pasted = join(features, groups).groups
    is_short = sum(map(len, pasted.values())) <= _PASTED_COLUMNS
    names = features.quote(j for group in groups for j in group)
    message = (
        f"The features {names} are all but determined by one another (copies, totals, "
        "one-hot columns or an ID), so their own importances hide that they matter "
        "together. Use cluster_importance, or measure them jointly with "
        f"feature_groups={pasted if is_short else 'auto'!r}"
    )
    return [Finding(message)]


def fixed_by_strata(
    study: Study, estimates: Estimates, context: Context
) -> list[Finding]:
    """Warn of the features that are all but constant within the strata."""
    if (strata := context.strata_partition) is None:
        return []
    fixed = []
    for j, estimate in estimates.by_feature.items():
        if estimate.conditioning.redundancy > _DETERMINED and context.used[j]:
            values = stack(context.design.terms(context.columns_of[j], ranked=True))
            if np.var(values - strata.means(values)) < 1 - _DETERMINED:
                fixed.append(study.features.names[j])
    message = (
        f"The features {list_names(fixed)} are all but determined by the strata, so "
        "each scores about 0 however much it matters. Use coarser strata."
    )
    return [Finding(message)] if fixed else []


def untested(study: Study, estimates: Estimates) -> list[Finding]:
    """Say why a result has no standard errors, if it has none."""
    loss, units = study.loss, "rows" if study.data.groups is None else "groups"
    if loss.target.is_opaque:
        cause = "as the model is no classifier, regressor or survival model."
    elif isinstance(loss, ScorerLoss):
        cause = (
            "as it depends on more than y and the predictions: on X, the model or the "
            "order of the rows. For a test, pass loss=, or a scorer of predictions "
            "alone."
        )
    elif loss.is_resampled and _lacks_errors(estimates, 0):
        cause = f"as it fails when some rows are left out. Use more {units}."
        return [Finding(f"The scorer {loss.name} gives no standard errors, {cause}")]
    else:
        return []
    return [Finding(f"The scorer {loss.name} gives no errors or p-values, {cause}")]


def _lacks_errors(estimates: Estimates, k: int) -> bool:
    errors = [estimate.errors[k] for estimate in estimates.by_feature.values()]
    return not estimates.degrees[k] or bool(np.isnan(errors).any())


def undefined_segments(
    study: Study, labels: list[Hashable], estimates: Estimates
) -> list[Finding]:
    """Say why some segments have NaN for their importances or p-values."""
    loss, units = study.loss, "rows" if study.data.groups is None else "groups"
    undefined, few = [], []
    for k, label in enumerate(labels, 1):
        if any(np.isnan(one.parts[k]).any() for one in estimates.by_feature.values()):
            undefined.append(label)
        elif _lacks_errors(estimates, k) and not isinstance(loss, ScorerLoss):
            few.append(label)
    causes = [
        (
            undefined,
            "have NaN for importances: none of their rows was judged, or the scoring "
            "is undefined on them, as one that compares classes is within a class. "
            "Merge them, or use a loss per row, such as 'neg_brier_score'.",
        ),
        (few, f"have too few {units} for a p-value. Merge them with others."),
    ]
    return [
        Finding(f"For {loss.name}, the segments {list_names(labels)} {cause}")
        for labels, cause in causes
        if labels
    ]
