"""Features that score about 0 because something else determines them.

Nothing is marked: such a feature does add nothing to the rest.
"""

import numpy as np

from .._conditioning.sampler import Context
from .._data.features import join, list_names
from .._holdout.study import Study
from .._inference.estimates import Estimates
from .._regression.solver import stack
from .._runtime.findings import Finding

_DETERMINED = 0.999  # leaves nothing but rounding error
_PASTED_COLUMNS = 24  # more would bury the message


def hidden_copies(study: Study, estimates: Estimates) -> list[Finding]:
    """Looser groups are usual among correlated features. The result names those."""
    features = study.features
    groups = [one.features for one in estimates.together if one.are_copies]
    if not groups:
        return []
    # The user's own groups are in it too, as it replaces their argument.
    pasted = join(features, groups).groups
    is_short = sum(map(len, pasted.values())) <= _PASTED_COLUMNS
    names = list_names(features.names[j] for group in groups for j in group)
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
