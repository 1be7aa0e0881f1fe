"""XGBoost, read from the public JSON of its model."""

import json
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import is_classifier

from ..._core.records import Nodes
from ..._data.containers import Container, is_frame
from ..._data.table import cast
from ..estimators import is_instance
from ..trees import Boosting, Link, Term, TreeEnsemble, UnreadableError
from .common import (
    NativeBooster,
    category_columns,
    frame_numbers,
    identity,
    logistic,
    map_cells,
    pack_sets,
    softmax,
    two_classes,
)

Json = dict[str, Any]

_PLAIN = ("squared", "squaredlog", "pseudohuber", "absolute", "quantile")
_OF_AMOUNTS = ("count:poisson", "reg:gamma", "reg:tweedie")
# Each objective's link, and its inverse, which takes `base_score` to the raw scale.
_REGRESSORS: dict[str, tuple[Link, Link]] = {
    **{f"reg:{name}error": (identity, identity) for name in _PLAIN},
    **dict.fromkeys((*_OF_AMOUNTS, "survival:cox"), (np.exp, np.log)),
    "reg:logistic": (logistic, logit),
}
_CLASSIFIERS: dict[str, tuple[Link, Link]] = {
    "binary:logistic": (two_classes, logit),
    "binary:logitraw": (two_classes, identity),
    "multi:softprob": (softmax, identity),
    "multi:softmax": (softmax, identity),
}


class XGBoostBooster(NativeBooster):
    @staticmethod
    def accepts(model: object) -> bool:
        return is_instance(model, "xgboost", "Booster")

    def describe(self) -> tuple[str, int | None, int, list[str] | None]:
        booster = self.booster
        learner = json.loads(booster.save_config())["learner"]
        objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
        n_classes = 0 if objective in _REGRESSORS else None
        if objective in _CLASSIFIERS and sizes["num_target"] == "1":
            n_classes = max(2, int(sizes["num_class"]))
        return objective, n_classes, booster.num_features(), booster.feature_names

    def output(self, X: Container) -> np.ndarray:
        import xgboost

        # These two predict margins and labels, and not probabilities.
        is_raw = self.objective in ("binary:logitraw", "multi:softmax")
        output = self.booster.predict(
            xgboost.DMatrix(X, enable_categorical=True),
            output_margin=is_raw,
            validate_features=is_frame(X),
        )
        if is_raw:
            return _CLASSIFIERS[self.objective][0](output.reshape(len(output), -1))
        return output


def accepts(model: Any) -> bool:
    return isinstance(model, XGBoostBooster) or is_instance(
        model, "xgboost", "XGBModel"
    )


def is_xgboost(model: Any) -> bool:
    """Tell whether it is a model of XGBoost in any form, even a bare Booster."""
    return accepts(model) or XGBoostBooster.accepts(model)


def skips_mean(model: Any) -> bool:
    """Tell whether its first tree shifts all rows, as after `base_margin`."""
    booster = model.booster if isinstance(model, NativeBooster) else model.get_booster()
    learner = json.loads(booster[:1].save_raw("json"))["learner"]
    tree = learner["gradient_booster"]["model"]["trees"][0]
    gain = tree["base_weights"][0] ** 2 * tree["sum_hessian"][0]
    return (
        learner["objective"]["name"] in ("reg:squarederror", *_OF_AMOUNTS)
        and learner["learner_model_param"]["boost_from_average"] == "1"
        # From the mean, a shift gains nothing, or by subsampling far less than a split.
        and gain > 0.1 * tree["loss_changes"][0]
    )


def read(model: Any) -> TreeEnsemble:
    """Read the trees from the JSON of the model."""
    is_native = isinstance(model, NativeBooster)
    booster = model.booster if is_native else model.get_booster()
    learner = json.loads(booster.save_raw("json"))["learner"]
    outer, sizes = learner["gradient_booster"], learner["learner_model_param"]
    inner = outer.get("gbtree", outer)["model"]  # dart wraps it
    trees = inner["trees"]
    # A Booster's own `predict` goes on past the best round.
    if not is_native and (best := learner["attributes"].get("best_iteration")):
        trees = trees[: inner["iteration_indptr"][int(best) + 1]]
    weights = outer.get("weight_drop", [1.0] * len(trees))
    terms = []
    for tree, output, weight in zip(trees, inner["tree_info"], weights, strict=False):
        nodes, values = _read_tree(tree)
        terms += [Term(nodes, weight * v, output + k) for k, v in enumerate(values.T)]
    known = _CLASSIFIERS if is_classifier(model) else _REGRESSORS
    link, inverse = known[learner["objective"]["name"]]
    n_outputs = max(int(sizes["num_class"]), int(sizes["num_target"]))
    offset = inverse(np.array(json.loads(sizes["base_score"]), dtype=np.float32))
    missing = np.nan if is_native or model.missing is None else model.missing
    return TreeEnsemble(
        partial(_encode, inner.get("cats", {}).get("enc"), missing),
        boosting=Boosting(
            terms, np.broadcast_to(offset, n_outputs), link, np.float32, np.nan
        ),
    )


def _read_tree(tree: Json) -> tuple[Nodes, np.ndarray]:
    """Return the nodes, and their values of shape (n_nodes, n_outputs)."""
    left, right = np.array([tree["left_children"], tree["right_children"]], np.intp)
    conditions = np.array(tree["split_conditions"], dtype=np.float32)
    missing_left, is_leaf = np.array(tree["default_left"], dtype=np.uint8), left < 0
    values = conditions[:, np.newaxis]
    if (width := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        leaves = np.array(tree["leaf_weights"], dtype=np.float32).reshape(-1, width)
        values = leaves[np.where(is_leaf, right, 0)]
    cuts = (tree[f"categories_{name}"] for name in ("nodes", "segments", "sizes"))
    sets = {
        node: np.array(tree["categories"][start : start + size], dtype=np.intp)
        for node, start, size in zip(*cuts, strict=True)
        if not is_leaf[node]
    }
    # The listed codes go right, so these nodes are mirrored.
    at = list(sets)
    left[at], right[at], missing_left[at] = right[at], left[at], 1 - missing_left[at]
    nodes = Nodes(
        left,
        right,
        np.where(is_leaf, -1, tree["split_indices"]),
        np.nextafter(conditions.astype(np.float64), -np.inf),  # left is x < t
        missing_left,
        pack_sets(len(left), sets),
    )
    return nodes, values.astype(np.float64)


def _levels(stored: Json, given: list) -> list:
    """Return the levels of the fit, which must include those `given` now."""
    levels = stored["values"]
    if "offsets" in stored:
        text, offsets = bytes(byte % 256 for byte in levels), stored["offsets"]
        # It cuts the bytes by counts of characters, which garbles all but ASCII: the
        # decoding then fails, and `predict` is used.
        levels = [text[start:end].decode("ascii") for start, end in pairwise(offsets)]
    if not set(given) <= set(levels):
        raise UnreadableError("A category has levels that the fit did not have.")
    return levels


def _encode(stored: list[Json] | None, missing: float, X: Container) -> Container:
    """Convert X to the numbers that XGBoost's nodes compare."""
    if is_frame(X):
        levels = {j: X.iloc[:, j].cat.categories.tolist() for j in category_columns(X)}
        if stored:
            levels = {j: _levels(stored[j], given) for j, given in levels.items()}
        X = frame_numbers(X, levels)

    def rule(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = cast(values)
        return np.where(values == np.float32(missing), np.nan, values)

    return map_cells(X, rule)
