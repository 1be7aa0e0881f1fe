"""scikit-learn's GradientBoosting, all of which is public."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import is_classifier
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from .. import links
from ..ensemble import Boosting, Term, TreeEnsemble
from ..trees import Tree
from .parts import validated


def accepts(model: Any) -> bool:
    return isinstance(model, GradientBoostingClassifier | GradientBoostingRegressor)


def read(model: Any) -> TreeEnsemble:
    trees = [Tree(tree, []) for tree in model.estimators_.ravel()]
    encode, n_outputs = partial(validated, model), model.estimators_.shape[1]
    # A model of the user's own as `init` may read any column.
    if model.init not in (None, "zero") or any(len(t.categorical) for t in trees):
        return TreeEnsemble(encode, trees)
    terms = [
        Term(
            tree.nodes,
            model.learning_rate * tree.estimator.tree_.value[:, 0, 0],
            position % n_outputs,
        )
        for position, tree in enumerate(trees)
    ]
    slope = 2.0 if model.loss == "exponential" else 1.0
    link: links.Link = links.identity
    if is_classifier(model):
        binary = partial(links.two_classes, slope=slope)
        link = binary if n_outputs == 1 else links.softmax
    offset = np.zeros(n_outputs) if model.init == "zero" else _start(model) / slope
    return TreeEnsemble(encode, trees, Boosting(terms, offset, link))


def _start(model: Any) -> np.ndarray:
    any_row = np.zeros((1, model.n_features_in_))
    if not is_classifier(model):
        return model.init_.predict(any_row).astype(np.float64)
    least = np.finfo(np.float64).eps
    shares = model.init_.predict_proba(any_row)[0].clip(least, 1 - least)
    if len(shares) == 2:
        return logit(shares[1:])
    return np.log(shares) - np.log(shares).mean()
