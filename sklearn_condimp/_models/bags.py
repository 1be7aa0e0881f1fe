"""Check that X and y are the training data, so that out-of-bag rows really are."""

from dataclasses import replace
from typing import Any

import numpy as np
import sklearn
from scipy import sparse

from .._core.subtrees import sum_subtrees
from .._data.features import list_names
from .._data.target import Target, Times
from .estimators import is_bagged
from .model import Model
from .pipeline import supervised_steps
from .trees import Tree, attach_bags

_N_CHECKED_TREES = 4  # one deep tree is proof enough, and four stumps
_N_CHECKED_INEXACT = 16  # where each tree's evidence is weaker
# Other rows match the fit's counts at one split in ten at most, so these are proof.
_CONCLUSIVE_SPLITS = 7
HELD_OUT = "pass held-out rows with oob=False, or set cv= on the estimator"

# Until 1.8, a split on a column with NaN could put a row or two on the wrong side.
_MISPLACES_ROWS = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 8)
_MISPLACED_PER_SPLIT = 2


class OutOfBagError(ValueError):
    """Out-of-bag rows cannot judge this model, though held-out rows could."""


def out_of_bag(tree: Tree, n_rows: int, copies: np.ndarray | None) -> np.ndarray:
    """Mask the rows of which the tree saw no copy."""
    assert tree.bag is not None
    bag, mask = tree.bag.astype(np.intp), np.ones(n_rows, dtype=bool)
    mask[bag if copies is None else copies[bag]] = False
    return mask if copies is None else mask[copies]


def check_has_bags(final: Any, remedy: str) -> None:
    """Refuse a model, fitted or not, whose kind leaves no row unseen."""
    if hasattr(final, "reduced_estimator_"):
        raise TypeError(
            "The selector only holds a model. Pass its estimator_ with X, or its "
            "reduced_estimator_ with transform(X)."
        )
    if not is_bagged(final):
        raise TypeError(
            f"{type(final).__name__} has no out-of-bag rows: only RandomForest, "
            f"ExtraTrees and Bagging of trees do. For other models, {remedy}."
        )


def check_training_data(
    final: Any,
    model: Model,
    target: Target,
    weights: np.ndarray,
    remedy: str,
    replays: bool = True,
) -> bool:
    """Refuse other data than the fit saw. True if rows were drawn unevenly."""
    n_rows, trees = len(weights), model.trees
    if not model.is_average:
        raise TypeError(
            f"{type(model.estimator).__name__} does not predict the mean of its trees, "
            f"so their out-of-bag rows say nothing about it. Instead, {remedy}."
        )
    inexact = may_be_misplaced(model.space.table.values)
    n_checked = min(len(trees), _N_CHECKED_INEXACT if inexact else _N_CHECKED_TREES)
    if final.warm_start:
        n_checked = len(trees)  # any of them may have been grown on other rows
    # Only a forest's full-sized bag tells how many rows the fit saw.
    is_whole = final.max_samples is None and trees[0].in_forest
    draws, highest, n_misfits = np.zeros(n_rows), 0, 0
    for index in np.linspace(0, len(trees) - 1, n_checked).astype(int):
        tree = trees[index]
        bag = tree.bag
        assert bag is not None
        highest = max(highest, bag.max())
        if highest >= n_rows or (is_whole and len(bag) != n_rows):
            raise _not_training_rows(f"the model was not fitted on {n_rows} rows")
        counts = np.bincount(bag, minlength=n_rows)
        if not final.bootstrap and counts.all():
            raise ValueError(
                "The model has no out-of-bag rows: with bootstrap=False every tree saw "
                f"every row. Fit it with bootstrap=True, or {remedy}."
            )
        draws += counts
        if not replays:
            continue
        rows, leaves = model.route(tree, np.flatnonzero(counts))
        replay = Replay(tree, rows, leaves, counts[rows], inexact)
        if not replay.fits_rows():
            raise _not_reproduced(model.inputs.steps, remedy)
        values = tree.values(target)
        n_misfits += not replay.fits_target(target, values, weights)
    # In one small tree, unknown weights can add up just as a wrong guess does.
    if n_misfits >= (1 if final.warm_start else n_checked / 2):
        raise ValueError(
            "y is not the target that the model was fitted on, in the same order: the "
            "trees' values do not match it. Pass the training y, or oob=False."
        )
    undrawn_tail = weights[highest + 1 :].sum() / weights.sum()
    if not is_whole and undrawn_tail * draws.sum() > 25:  # by chance: exp(-25)
        raise _not_training_rows(
            f"no tree drew a row past row {highest} (if those rows had no weight in "
            "the fit, pass its sample_weight)"
        )
    return _is_uneven(draws[weights > 0], n_checked, final.bootstrap)


def are_training_rows(
    final: Any, model: Model, target: Target, weights: np.ndarray
) -> bool:
    """Tell whether the trees plainly were grown on these rows, in this order."""
    n_rows, n_splits = len(weights), 0
    try:
        # Most test sets are plainly too small, and the bags take long to draw.
        first = model.trees[0].estimator.tree_ if model.trees else None
        if first is None or first.n_node_samples[0] > n_rows:
            return False
        trees = attach_bags(final, model.trees) if is_bagged(final) else model.trees
        for tree in trees[:_N_CHECKED_INEXACT]:
            nodes = tree.estimator.tree_
            bag = np.arange(nodes.n_node_samples[0]) if tree.bag is None else tree.bag
            if bag.max() >= n_rows:
                return False
            counts = np.bincount(bag, minlength=n_rows)
            if nodes.n_node_samples[0] not in (np.count_nonzero(counts), len(bag)):
                return False
            rows, leaves = model.route(tree, np.flatnonzero(counts))
            replay = Replay(tree, rows, leaves, counts[rows], False)
            # A designed experiment may be repeated with the same X, and a new y.
            values = tree.values(target)
            if not (replay.fits_rows() and replay.fits_target(target, values, weights)):
                return False
            if (n_splits := n_splits + nodes.node_count // 2) >= _CONCLUSIVE_SPLITS:
                return True
    except (AttributeError, ValueError):  # the model does not tell its bags
        pass
    return False


def with_bags(final: Any, model: Model, remedy: str) -> Model:
    try:
        return replace(model, trees=attach_bags(final, model.trees))
    except AttributeError as error:
        raise TypeError(
            f"{type(final).__name__} does not tell its out-of-bag rows through "
            f"estimators_samples_. Instead, {remedy}."
        ) from error


def _not_training_rows(evidence: str) -> ValueError:
    return ValueError(
        f"X is not the model's training rows in their original order: {evidence}. "
        "Out-of-bag importance needs exactly the data of the fit, and one fit (no "
        "warm_start on other rows). For any other rows, pass oob=False."
    )


def _not_reproduced(steps: list[Any], remedy: str) -> ValueError:
    """Explain a failed replay, which behind a step may be due to the encoding."""
    evidence = "in-bag rows do not reach the leaves they were fitted to"
    if not steps:
        return _not_training_rows(evidence)
    names = sorted(supervised_steps(steps) or {type(step).__name__ for step in steps})
    return OutOfBagError(
        f"The trees were grown on other values than these: {evidence}. Either X is not "
        "the model's training rows in their original order, or a step's fit_transform "
        f"differs from its transform (see {list_names(names)}), as where an encoder "
        f"leaves out each row's own y. In that case, {remedy}."
    )


def _is_uneven(draws: np.ndarray, n_trees: int, with_replacement: bool) -> bool:
    """Tell whether the draws per row vary more than if all rows were alike."""
    mean = draws.mean()
    variance = mean if with_replacement else mean * (1 - mean / n_trees)
    spread = np.sqrt((2 + 1 / max(mean, 1e-9)) / len(draws))
    return bool(draws.var() > variance * (1 + 6 * spread))


def may_be_misplaced(values: np.ndarray) -> bool:
    """Tell whether a fit on these values may disagree with its own `predict`."""
    if not _MISPLACES_ROWS or sparse.issparse(values):
        return False
    return bool(np.isnan(values).any())


def _slack(nodes: Any) -> np.ndarray:
    """Bound the number of rows by which each node may differ from the fit's."""
    slack = _MISPLACED_PER_SPLIT * (nodes.compute_node_depths() - 1.0)
    # The same fault can leave a threshold of NaN, below which any row may stray.
    lost = np.flatnonzero(np.isnan(nodes.threshold))
    while len(lost := lost[nodes.children_left[lost] >= 0]):
        lost = np.append(nodes.children_left[lost], nodes.children_right[lost])
        slack[lost] = nodes.n_node_samples[0]
    return slack


class Replay:
    """A tree's own bag, sent down it again to compare with what the fit left.

    `rows` are the distinct in-bag rows, each drawn `counts` times and ending in
    `leaves`.
    """

    def __init__(
        self,
        tree: Tree,
        rows: np.ndarray,
        leaves: np.ndarray,
        counts: np.ndarray,
        inexact: bool,
    ) -> None:
        self.tree, self.rows, self.leaves = tree, rows, leaves
        self.counts, self.inexact = counts.astype(np.float64), inexact
        self.nodes = tree.estimator.tree_
        # The rows by which each node may differ from the fit's.
        self.slack = _slack(self.nodes) if inexact else np.zeros(self.nodes.node_count)

    def _sums(self, per_row: np.ndarray) -> np.ndarray:
        nodes = self.nodes
        columns = np.ascontiguousarray(per_row.reshape(len(self.rows), -1))
        return sum_subtrees(
            nodes.children_left, nodes.children_right, self.leaves, columns
        )

    def fits_rows(self) -> bool:
        """Tell whether each node gets at least as many rows as it did in the fit."""
        expected = self.nodes.n_node_samples
        # Bagging may hand a tree its bag as repeated rows instead of as weights.
        repeated = expected[0] == self.counts.sum()
        counted = self.counts if repeated else np.ones(len(self.rows))
        # Zero-weight rows in the bag were not counted, so a surplus proves nothing.
        shortfall = expected - self._sums(counted)[:, 0]
        return bool((shortfall <= self.slack * counted.max()).all())

    def fits_target(
        self, target: Target, values: np.ndarray, weights: np.ndarray
    ) -> bool:
        """Tell whether the nodes' `values` come from `target`, as far as is known."""
        if target.is_survival:
            return self._fits_risks(Times.read(target.y), values[:, 0], weights)
        y, grown = target.values[self.rows], self.tree.estimator
        tolerance = 1e-6 * np.ptp(y, axis=0) + 1e-9 * np.abs(y).max(axis=0)
        is_clipped = grown.monotonic_cst is not None
        # The fit's weights are not public, but the nodes' weights confirm a guess.
        guesses = self.counts, self.counts * weights[self.rows]
        is_known = self.tree.holds_means or grown.criterion == "absolute_error"
        if is_known and (confirmed := list(filter(self._is_weighed_by, guesses))):
            return any(
                self._fits_moments(y, values, weighed, tolerance, is_clipped)
                for weighed in confirmed
            )
        if is_clipped:
            return True
        if len(target.classes) == 1 and not self.inexact:
            fitted = self._class_counts(values)
            if fitted is not None:
                return np.array_equal(fitted, self._sums(self.counts[:, None] * y))
        return self._is_in_range(y, values, tolerance)

    def _fits_risks(self, times: Times, risks: np.ndarray, weights: np.ndarray) -> bool:
        """Compare each leaf's risk with the sum of its Nelson-Aalen estimate."""
        event, rank = times.event[self.rows], times.rank[self.rows]
        event_times = np.unique(times.rank[times.event])
        n_later = len(event_times) - np.searchsorted(event_times, rank)
        # In this order a leaf's rows are together, so its own are a difference of sums.
        keys = self.leaves.astype(np.int64) * len(times.rank) + rank
        order = np.argsort(keys)
        starts, ends = np.searchsorted(
            keys[order], [keys, keys - rank + len(times.rank)]
        )
        guesses = self.counts, self.counts * weights[self.rows]
        fits = []
        for weighed in filter(self._is_weighed_by, guesses):
            sums = np.append(0, np.cumsum(weighed[order]))
            jumps = weighed * event / (sums[ends] - sums[starts]).clip(1e-300)
            found = np.bincount(self.leaves, jumps * n_later)[self.leaves]
            fits.append(np.allclose(found, risks[self.leaves], 1e-6, 1e-9))
        return any(fits) or not fits or self.inexact

    def _is_weighed_by(self, weighed: np.ndarray) -> bool:
        if self.tree.class_weight == "balanced_subsample":
            return False  # those weights add up to the bag's size too
        expected = self.nodes.weighted_n_node_samples
        tolerance = self.slack * weighed.max() + 1e-9 * expected[0]
        return bool((np.abs(self._sums(weighed)[:, 0] - expected) <= tolerance).all())

    def _fits_moments(
        self,
        y: np.ndarray,
        values: np.ndarray,
        weighed: np.ndarray,
        tolerance: np.ndarray,
        is_clipped: bool,
    ) -> bool:
        """Compare the nodes' means, or the root's absolute error, with those of y."""
        total = weighed.sum()
        if self.tree.estimator.criterion == "absolute_error":
            deviation = weighed @ np.abs(y - values[0]).mean(axis=1) / total
            return abs(deviation - self.nodes.impurity[0]) <= tolerance.max()
        errors = self._sums(weighed[:, None] * y) - values * self._sums(weighed)
        allowed = total * tolerance + np.outer(
            2 * self.slack * weighed.max(), np.ptp(y, axis=0)
        )
        # Monotonic constraints clip every node but the root.
        return bool((np.abs(errors) <= allowed)[: 1 if is_clipped else None].all())

    def _class_counts(self, values: np.ndarray) -> np.ndarray | None:
        """Recover each node's draws per class, if weights went by class alone."""
        mass = values * self.nodes.weighted_n_node_samples[:, None]
        draws = self._sums(self.counts)[:, 0]
        shares = mass / np.where(mass[0] > 0, mass[0], 1)
        per_class, _, rank, _ = np.linalg.lstsq(shares, draws, rcond=1e-9)
        counts = shares * per_class
        is_known = (
            rank == np.count_nonzero(mass[0])
            and np.allclose(counts, counts.round(), rtol=0, atol=1e-6)
            and np.array_equal(counts.round().sum(axis=1), draws)
            # Otherwise some rows had no weight, and their draws are in no class.
            and self.nodes.n_node_samples[0] == len(self.rows)
        )
        return counts.round() if is_known else None

    def _is_in_range(
        self, y: np.ndarray, values: np.ndarray, tolerance: np.ndarray
    ) -> bool:
        """Tell whether leaves lie between their rows' y, as any weights imply."""
        leaves = self.leaves
        above, below = np.zeros((2, *values.shape), dtype=bool)
        for reached, side in ((above, 1), (below, -1)):
            row, column = np.nonzero(side * (y - values[leaves]) >= -tolerance)
            reached[leaves[row], column] = True
        is_wrong = ~(above & below).all(axis=1)[np.unique(leaves)]
        return is_wrong.sum() <= (2 + len(is_wrong) / 4 if self.inexact else 0)
