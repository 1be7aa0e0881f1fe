"""LightGBM, read from the public text of its model."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..._core.records import Nodes
from ..._data.containers import Container, is_frame, is_pandas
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
    signed_square,
    softmax,
    softplus,
    two_classes,
)

_ZERO = float(np.float32(1e-35))  # LightGBM takes anything smaller for 0
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of `decision_type`
_NONE_MISSING, _ZERO_MISSING = 0, 1  # its next two bits
_PLAIN = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
_REGRESSION_LINKS: dict[str, Link] = {
    **dict.fromkeys(_PLAIN, identity),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), np.exp),
    "cross_entropy": logistic,
    "cross_entropy_lambda": softplus,
}
_CLASSIFIERS = ("binary", "multiclass", "multiclassova")


class LightGBMBooster(NativeBooster):
    @staticmethod
    def accepts(model: object) -> bool:
        return is_instance(model, "lightgbm", "Booster")

    def describe(self) -> tuple[str, int | None, int, list[str] | None]:
        header = _sections(self.booster.model_to_string(num_iteration=1))[0]
        objective, n_classes = header.get("objective", "custom").split()[0], None
        if objective in _CLASSIFIERS:
            n_classes = max(2, int(header["num_class"]))
        elif objective in _REGRESSION_LINKS:
            n_classes = 0
        names = self.booster.feature_name()
        return objective, n_classes, len(names), names

    def output(self, X: Container) -> np.ndarray:
        return self.booster.predict(X)


def accepts(model: Any) -> bool:
    return isinstance(model, LightGBMBooster) or is_instance(
        model, "lightgbm", "LGBMModel"
    )


def _booster(model: Any) -> Any:
    if LightGBMBooster.accepts(model):
        return model
    return model.booster if isinstance(model, NativeBooster) else model.booster_


def takes_zero_as_missing(model: Any) -> bool:
    if not (accepts(model) or LightGBMBooster.accepts(model)):
        return False
    # The text has the settings in one spelling, however they were given.
    text = _booster(model).model_to_string(num_iteration=1)
    return "[zero_as_missing: 1]" in text and "[use_missing: 0]" not in text


def skips_mean(model: Any) -> bool:
    """Tell whether its first tree lacks the mean of y, as after `init_score`."""
    text = _booster(model).model_to_string(num_iteration=1)
    header, first = _sections(text)[:2]
    return (
        header["objective"].split()[0] in ("regression", "poisson", "gamma", "tweedie")
        and "[boost_from_average: 1]" in text
        and "[boosting: gbdt]" in text
        and first["shrinkage"] != "1"  # adding the mean to the leaves resets it
    )


def read(model: Any) -> TreeEnsemble:
    """Read the trees from the text of the model."""
    booster = _booster(model)
    # With this, `predict` leaves out the later trees for some rows only.
    if getattr(model, "pred_early_stop", False):
        raise UnreadableError("The prediction stops early.")
    header, *trees = _sections(booster.model_to_string())
    n_outputs = int(header["num_tree_per_iteration"])
    scale = n_outputs / len(trees) if "average_output" in header else 1.0
    terms, decisions = [], []
    for position, tree in enumerate(trees):
        nodes, values, decision = _read_tree(tree)
        terms.append(Term(nodes, scale * values, position % n_outputs))
        decisions.append(decision)
    columns = np.concatenate([t.nodes.column[t.nodes.column >= 0] for t in terms])
    decision, n_columns = np.concatenate(decisions), booster.num_feature()
    by_set = decision & _CATEGORICAL > 0
    is_category = _column_flags(columns, by_set, n_columns)
    drops_zero = _column_flags(
        columns, ~by_set & (decision >> 2 == _ZERO_MISSING), n_columns
    )
    return TreeEnsemble(
        partial(_encode, booster.pandas_categorical, is_category, drops_zero),
        boosting=Boosting(
            terms,
            np.zeros(n_outputs),
            _link(*header["objective"].split()),
            absent=np.where(drops_zero, np.nan, 0),
        ),
    )


def _sections(text: str) -> list[dict[str, str]]:
    """Parse the fields of the header, and then those of each tree."""
    return [
        dict(line.partition("=")[::2] for line in section.split("\n"))
        for section in text.partition("\nend of trees")[0].split("\nTree=")
    ]


def _link(objective: str, *options: str) -> Link:
    settings = dict(option.partition(":")[::2] for option in options)
    if objective == "multiclass":
        return softmax
    if objective in _CLASSIFIERS:
        link = two_classes if objective == "binary" else logistic
        return partial(link, slope=float(settings["sigmoid"]))
    return signed_square if "sqrt" in settings else _REGRESSION_LINKS[objective]


def _read_tree(tree: dict[str, str]) -> tuple[Nodes, np.ndarray, np.ndarray]:
    """Return the nodes (splits first), their values, and each `decision_type`."""

    def field(name: str, dtype: type = np.int64) -> np.ndarray:
        return np.array(tree.get(name, "").split(), dtype=dtype)

    if tree.get("is_linear", "0") != "0":
        raise UnreadableError("The leaves are linear models.")
    leaves, decision = field("leaf_value", float), field("decision_type")
    thresholds, n_splits = field("threshold", float), len(decision)
    by_set = decision & _CATEGORICAL > 0
    # Where the fit saw no missing value, NaN counts as 0.
    missing_left = np.where(
        decision >> 2 == _NONE_MISSING, thresholds >= 0, decision & _DEFAULT_LEFT > 0
    )
    sets, ends = {}, 32 * field("cat_boundaries")
    words = field("cat_threshold").astype("<u4")
    bits = np.unpackbits(words.view(np.uint8), bitorder="little")
    for node in np.flatnonzero(by_set).tolist():
        k = int(thresholds[node])
        sets[node] = np.flatnonzero(bits[ends[k] : ends[k + 1]])
    left, right = (
        np.where(child < 0, n_splits + ~child, child)
        for child in (field("left_child"), field("right_child"))
    )
    nothing = np.full(len(leaves), -1)
    nodes = Nodes(
        np.concatenate([left, nothing]),
        np.concatenate([right, nothing]),
        np.concatenate([field("split_feature"), nothing]),
        np.concatenate([thresholds, nothing]),
        np.concatenate([missing_left & ~by_set, nothing > 0]).view(np.uint8),
        pack_sets(n_splits + len(leaves), sets),
    )
    return nodes, np.concatenate([np.zeros(n_splits), leaves]), decision


def _column_flags(columns: np.ndarray, flags: np.ndarray, n_columns: int) -> np.ndarray:
    """Reduce a flag per split to one per column, on which the splits must agree."""
    per_column = np.zeros(n_columns, dtype=bool)
    per_column[columns] = flags
    if (per_column[columns] != flags).any():
        raise UnreadableError("The trees read one column in different ways.")
    return per_column


def _encode(
    levels: list[list] | None,
    is_category: np.ndarray,
    drops_zero: np.ndarray,
    X: Container,
) -> Container:
    """Convert X to the numbers that LightGBM's nodes compare."""
    if is_frame(X):
        columns = category_columns(X)
        if levels is None or not is_pandas(X):
            levels = [X.iloc[:, j].cat.categories for j in columns]
        X = frame_numbers(X, dict(zip(columns, levels, strict=True)))
    elif X.dtype == object:
        raise UnreadableError("A Booster and its wrapper round objects differently.")
    elif X.dtype != np.float64:
        X = X.astype(np.float32)

    def rule(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        is_zero = np.abs(values) <= _ZERO
        if not sparse.issparse(X):
            values = np.where(is_zero, 0, values)
        values = np.where(is_zero & drops_zero[columns], np.nan, values)
        return np.where(is_category[columns], np.trunc(values), values)

    return map_cells(X, rule)
