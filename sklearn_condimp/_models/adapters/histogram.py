"""scikit-learn's HistGradientBoosting, whose trees are private."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier

from ..._core.records import BY_SET, Categories, Nodes
from ..._data.containers import Container
from .. import links
from ..ensemble import Boosting, Term, TreeEnsemble

_REGRESSION_LINKS: dict[str, links.Link] = {
    "squared_error": links.identity,
    "absolute_error": links.identity,
    "quantile": links.identity,
    "poisson": np.exp,
    "gamma": np.exp,
}


def accepts(model: Any) -> bool:
    return isinstance(
        model,
        ensemble.HistGradientBoostingClassifier
        | ensemble.HistGradientBoostingRegressor,
    )


def read(model: Any) -> TreeEnsemble:
    # The model moves its categorical columns to the front.
    order = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:
        order = np.argsort(~model.is_categorical_, kind="stable")
    terms = [
        Term(_nodes(tree, order), tree.nodes["value"], output)
        for iteration in model._predictors
        for output, tree in enumerate(iteration)
    ]
    offset = np.ravel(model._baseline_prediction)
    link: links.Link
    if is_classifier(model):
        link = links.two_classes if len(offset) == 1 else links.softmax
    else:
        link = _REGRESSION_LINKS[model.loss]
    encode = partial(_encode, model, np.argsort(order))
    return TreeEnsemble(encode, boosting=Boosting(terms, offset, link))


def _nodes(tree: Any, order: np.ndarray) -> Nodes:
    nodes, categories = tree.nodes, None
    is_leaf = nodes["is_leaf"] > 0
    if (by_set := (nodes["is_categorical"] > 0) & ~is_leaf).any():
        sets = tree.raw_left_cat_bitsets
        words = np.zeros((len(nodes), sets.shape[1]), dtype=np.uint32)
        words[by_set] = sets[nodes["bitset_idx"][by_set]]
        categories = Categories((BY_SET * by_set).astype(np.int8), words)
    return Nodes(
        np.where(is_leaf, -1, nodes["left"].astype(np.intp)),
        nodes["right"].astype(np.intp),
        np.where(is_leaf, -1, order[nodes["feature_idx"]]),
        nodes["num_threshold"],
        nodes["missing_go_to_left"],
        categories,
    )


def _encode(model: Any, positions: np.ndarray, X: Container) -> np.ndarray:
    return model._preprocess_X(X, reset=False)[:, positions]
