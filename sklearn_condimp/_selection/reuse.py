"""Carry a feature's conditioning into the next round, if its columns all stay."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._conditioning.sampler import Context
from .._holdout.context import make_context
from .._holdout.study import Study
from .._inputs.request import Request
from .._method import Measurement, measure

_FULLY_SEARCHED = 32  # columns. With more, the learner's searches begin to thin out.


def measure_again(
    study: Study, last: Measurement, kept: np.ndarray, needs_tests: bool
) -> Measurement:
    """`study` has the features at the positions `kept` in the `last` round."""
    context = make_context(study)
    new_of_old, known = _match_columns(last.context, context, kept), {}
    # Among far fewer columns, the learner may find what it missed.
    reusable = (
        last.predictions if _doublings(last.context) == _doublings(context) else {}
    )
    for feature, old in enumerate(kept.tolist()):
        if (mean := reusable.get(old)) is not None:
            covariates, columns = new_of_old[mean.columns], last.context.columns_of[old]
            if (covariates >= 0).all() and (new_of_old[columns] >= 0).all():
                known[feature] = replace(mean, columns=covariates)
    request = Request(needs_tests=needs_tests, will_select=True)
    return measure([study], request, replace(context, known=known))[0]


def _doublings(context: Context) -> int:
    return (max(len(context.feature_of), _FULLY_SEARCHED) - 1).bit_length()


def _match_columns(old: Context, new: Context, kept: np.ndarray) -> np.ndarray:
    """Each old column's new position, or -1.

    A refitted Pipeline may derive other columns, or pass other ones on.
    """
    before, after = old.table.values, new.table.values
    new_of_old = np.full(before.shape[1], -1)
    if sparse.issparse(before) or sparse.issparse(after):
        return new_of_old
    if not np.array_equal(old.visible[kept], new.visible):
        return new_of_old
    for feature, position in enumerate(kept.tolist()):
        theirs, ours = old.columns_of[position], new.columns_of[feature]
        if np.array_equal(before[:, theirs], after[:, ours], equal_nan=True):
            new_of_old[theirs] = ours
    return new_of_old
