"""Features that stand in for one another, and so matter only together."""

from dataclasses import replace

import numpy as np

from .._conditioning.near_copies import near_copies
from .._conditioning.sampler import Conditioning
from .._runtime.parallel import one_blas_thread
from .estimates import Estimates, Joint
from .tester import Question, Tester

_SIGNIFICANT = 0.01  # strict, as several groups are tried
# Of a feature: copies explain the first share. Under the last, stand-ins do not even
# double its standard error.
_SHARES = 0.99, 0.9, 0.7
_MAX_FEATURES = 200  # the search takes their square


@one_blas_thread()
def with_joint_tests(
    tester: Tester, estimates: Estimates, n_jobs: int | None
) -> Estimates:
    """Test the closest groups of features without a clear finding, then wider ones."""
    context, by_feature = tester.context, estimates.by_feature
    silent = {
        j: one.conditioning
        for j, one in by_feature.items()
        if one.pvalues[0] >= _SIGNIFICANT
    }
    redundant = [
        j for j in silent if silent[j].redundancy > _SHARES[-1] and context.used[j]
    ]
    redundant.sort(key=lambda j: -silent[j].redundancy)
    stand_ins = [
        k for j in redundant for k in silent[j].conditioned_on.tolist() if k in silent
    ]
    candidates = np.sort(list(dict.fromkeys(redundant + stand_ins))[:_MAX_FEATURES])
    if not estimates.degrees[0]:
        return estimates
    found: list[Joint] = []
    tried: list[list[int]] = []
    closest: set[int] = set()

    def ask(group: list[int]) -> Question:
        return Question(group, Conditioning(covers_all=True), level=_SIGNIFICANT)

    for level, groups in enumerate(near_copies(context, candidates, _SHARES)):
        new = [
            group
            for group in groups
            if group not in tried and not any(one.features[0] in group for one in found)
        ]
        tried += new
        closest = closest if level else {j for group in groups for j in group}
        if not new:
            continue
        answers = tester.answers(ask, new, n_jobs)
        for group, (evidence, _) in zip(new, answers, strict=True):
            if evidence.pvalue < _SIGNIFICANT and not evidence.may_be_proxy:
                found.append(
                    Joint(group, are_copies=2 * len(closest & {*group}) > len(group))
                )
    return replace(estimates, together=found)
