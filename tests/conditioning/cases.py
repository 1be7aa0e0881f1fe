"""The one place where the learner's tests build a `Fit`."""

import numpy as np

from sklearn_condimp._conditioning.learners.encoding import encode
from sklearn_condimp._conditioning.learners.problem import Problem
from sklearn_condimp._conditioning.learners.regression import Fit
from sklearn_condimp._conditioning.learners.scores import standardize
from sklearn_condimp._data.table import Table

OWN = np.array([0])


def empty_fit(feature, others, in_scores=False):
    """No terms yet, for `feature` as column 0 and each of `others` after it.

    The target keeps its own scale, on which the laws are stated, unless `in_scores`.
    """
    feature = np.atleast_2d(feature)
    table = Table.encode(np.column_stack([feature[0], *others]))
    columns = np.arange(1 + len(others))
    encoding = encode(table, columns, seed=0)
    targets = encoding.read(OWN) if in_scores else standardize(feature)
    return Fit.empty(Problem.pose(encoding, targets, None, columns > 0, 0.95))
