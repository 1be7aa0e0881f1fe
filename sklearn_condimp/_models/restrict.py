"""An unfitted model for fewer columns, whose settings stay with their columns.

A step is rewritten if all that it says about columns is understood. Any other is left
as it is, behind a `RestoreColumns` that gives it its columns in their old positions.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from .._data.containers import Container, as_rows, copy_table, is_frame, take_columns
from .._data.features import column_names
from .parameters import (
    NeedsPositions,
    column_parameters,
    ignores_columns,
    is_plain_number,
    library_of,
    rewritten,
)
from .pipeline import is_search, selected_columns, step_sources
from .refit import search_grids
from .restore import RestoreColumns, sample_rows, typical_row

# Parameters that hold a model which is given its wrapper's own columns.
_WRAPPED = ("estimator", "regressor")
FROZEN_SELECTION = (
    "Selection refits the model on fewer columns, which a FrozenEstimator forbids. "
    "Unfreeze it, or leave n_features_to_select at None."
)

Steps = list[tuple[str, Any]]


@dataclass(frozen=True)
class _Inputs:
    """What a step is given with all features, and what it is given with fewer."""

    full: Container
    reduced: Container
    y: Any
    keep: np.ndarray | None  # the columns of `full` in `reduced`; None if unknown
    # Even at full width, a constant may change the width of a later step's output.
    has_constants: bool = False
    shuffles: bool = False  # restored columns vary while the model is fitted

    @property
    def names(self) -> list[str]:
        return column_names(self.full, self.full.shape[1])

    @property
    def is_whole(self) -> bool:
        return self.keep is not None and bool(self.keep.all())

    @property
    def is_unchanged(self) -> bool:
        return self.is_whole and not self.has_constants

    def mask(self) -> np.ndarray:
        if self.keep is None:
            raise NeedsPositions
        return self.keep

    def positions(self, columns: np.ndarray) -> np.ndarray:
        """Where in `reduced` the surviving ones of these columns of `full` are."""
        return (np.cumsum(self.mask()) - 1)[columns[self.mask()[columns]]]

    def take(self, columns: np.ndarray) -> "_Inputs":
        return replace(
            self,
            full=take_columns(self.full, columns),
            reduced=take_columns(self.reduced, self.positions(columns)),
            keep=self.mask()[columns],
        )


def restrict(
    model: Any, X: Container, y: Any, keep: np.ndarray, shuffles: bool = False
) -> Any:
    """An unfitted `model` that takes only the columns of X in the mask `keep`.

    It looks at the data and not at a fitted model, which would show neither the
    candidates that a search rejected nor the parts of an arbitrary wrapper.
    """
    reduced = take_columns(X, np.flatnonzero(keep))
    return _as_one(model, _Inputs(X, reduced, y, keep, shuffles=shuffles))


def restores_columns(model: Any) -> bool:
    return bool(_restores(model))


def _as_one(model: Any, inputs: _Inputs) -> Any:
    steps = _as_steps("model", model, inputs)
    return steps[0][1] if len(steps) == 1 else Pipeline(steps)


def _as_steps(name: str, model: Any, inputs: _Inputs) -> Steps:
    """The model rewritten, or else preceded by a step that restores the positions."""
    try:
        return [(name, _rewrite(model, inputs))]
    except NeedsPositions:
        pass
    try:
        restore, restored = _restored(inputs)
        return [
            (f"restore_columns_for_{name}", restore),
            (name, _rewrite(model, restored)),
        ]
    except NeedsPositions:
        remedy = (
            "Run the search first and pass its best_estimator_"
            if is_search(model)
            else "Take out the earlier step that chooses or makes columns from the data"
        )
        raise ValueError(
            f"{type(model).__name__} may refer to columns by position, and selection "
            f"cannot keep them in their positions. {remedy}, or leave "
            "n_features_to_select at None."
        ) from None


def _restored(inputs: _Inputs) -> tuple[RestoreColumns, _Inputs]:
    sample = sample_rows(inputs.full) if inputs.shuffles else None
    restore = RestoreColumns(typical_row(inputs.full), inputs.mask(), sample)
    padded = clone(restore).fit_transform(inputs.reduced)
    whole = np.ones_like(inputs.mask())
    return restore, replace(inputs, reduced=padded, keep=whole, has_constants=True)


def _rewrite(model: Any, inputs: _Inputs) -> Any:
    if inputs.is_unchanged or ignores_columns(model):
        return model
    if isinstance(model, FrozenEstimator):
        if inputs.is_whole:
            return model
        raise ValueError(FROZEN_SELECTION)
    if column_parameters(model) is None and not inputs.is_whole:
        raise NeedsPositions
    if isinstance(model, Pipeline):
        changes = {"steps": _rewrite_steps(model, inputs)}
    elif isinstance(model, ColumnTransformer):
        changes = _rewrite_branches(model, inputs)
    elif isinstance(model, FeatureUnion):
        changes = {
            "transformer_list": [
                (name, _as_one(branch, inputs) if _is_fed(branch, inputs) else "drop")
                for name, branch in model.transformer_list
            ]
        }
    elif is_search(model) and search_grids(model):
        changes = _rewrite_search(model, inputs)
    else:
        changes = _rewrite_parameters(model, inputs)
    return clone(model).set_params(**changes) if changes else model


def _rewrite_parameters(model: Any, inputs: _Inputs) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    names, width = inputs.names, inputs.reduced.shape[1]
    wraps = library_of(model) == "sklearn"
    for name, value in (column_parameters(model) or {}).items():
        if wraps and name in _WRAPPED:
            changes[name] = _rewrite(value, inputs)
        elif wraps and name == "estimators":
            changes[name] = [(n, _rewrite(one, inputs)) for n, one in value]
        else:
            changes[name] = rewritten(model, name, value, names, inputs.keep, width)
    return changes


def _rewrite_steps(model: Pipeline, inputs: _Inputs) -> Steps:
    steps: Steps = []
    for at, (name, step) in enumerate(model.steps):
        steps += _as_steps(name, step, inputs)
        later = model.steps[at + 1 :]
        if inputs.is_unchanged or all(ignores_columns(inner) for _, inner in later):
            return steps + list(later)
        inputs = _outputs(step, inputs)
    return steps


def _outputs(step: Any, inputs: _Inputs) -> _Inputs:
    """What `step` makes of all features, and what it makes of fewer once rewritten."""
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            inputs = _outputs(inner, inputs)
        return inputs
    *restore, (_, cut) = _as_steps("step", step, inputs)
    if restore:
        inputs = _restored(inputs)[1]
    if not hasattr(step, "transform"):
        return inputs  # "passthrough", or a resampler
    done, cut = clone(step), clone(cut)
    full = done.fit_transform(copy_table(inputs.full), inputs.y)
    reduced = cut.fit_transform(copy_table(inputs.reduced), inputs.y)
    if len(getattr(full, "shape", ())) != 2:
        # Texts, for one: there are no columns left for a later step to confuse.
        return _Inputs(
            full, reduced, inputs.y, np.ones(0, dtype=bool), shuffles=inputs.shuffles
        )
    full, reduced = as_rows(full), as_rows(reduced)
    keep: np.ndarray | None
    if inputs.is_unchanged:
        keep = np.ones(full.shape[1], dtype=bool)
    elif inputs.keep is None:
        keep = None
    elif isinstance(step, ColumnTransformer):
        keep = _join(_branch_masks(step, done, cut, inputs))
    elif isinstance(step, FeatureUnion):
        keep = _join(
            [_union_mask(b, inputs) for _, b in step.transformer_list if b != "drop"]
        )
    else:
        keep = _surviving(done, cut, inputs, full, reduced)
    widths = full.shape[1], reduced.shape[1]
    if keep is not None and (len(keep), keep.sum()) != widths:
        keep = None
    return replace(inputs, full=full, reduced=reduced, keep=keep)


def _surviving(
    done: Any, cut: Any, inputs: _Inputs, full: Container, reduced: Container
) -> np.ndarray | None:
    """Which of the outputs `full` of one step are still there in `reduced`."""
    kept = np.flatnonzero(inputs.mask())
    before, after = (
        step_sources(done, inputs.full.shape[1]),
        step_sources(cut, len(kept)),
    )
    if before is not None and after is not None:
        return _match(_numbered(before), _numbered(kept[after]))
    if inputs.is_whole and full.shape[1] == reduced.shape[1]:
        return np.ones(full.shape[1], dtype=bool)
    if column_parameters(done) is not None and hasattr(done, "get_feature_names_out"):
        # Mixed outputs belong to no column, but their names tell them apart.
        names = np.array(inputs.names, dtype=object)
        own = getattr(cut, "feature_names_in_", names[kept])
        return _match(
            list(done.get_feature_names_out(names)),
            list(cut.get_feature_names_out(own)),
        )
    if is_frame(full) and is_frame(reduced):
        labels = [column_names(X, X.shape[1]) for X in (full, reduced)]
        # Without names of its own, a frame's labels are only positions.
        return (
            _match(*labels) if labels[0] != column_names(None, full.shape[1]) else None
        )
    return None


def _numbered(sources: np.ndarray) -> list[tuple[int, int]]:
    """Each output as its source and its number among the outputs of that source."""
    counts: dict[int, int] = {}
    numbered = []
    for source in sources.tolist():
        counts[source] = counts.get(source, 0) + 1
        numbered.append((source, counts[source]))
    return numbered


def _match(before: list[Any], after: list[Any]) -> np.ndarray | None:
    """The mask that takes `after` out of `before`, if any does."""
    wanted = set(after)
    if [item for item in before if item in wanted] != after:
        return None
    return np.array([item in wanted for item in before], dtype=bool)


def _join(masks: list[np.ndarray | None]) -> np.ndarray | None:
    known = [mask for mask in masks if mask is not None]
    return np.concatenate(known) if len(known) == len(masks) else None


def _union_mask(branch: Any, inputs: _Inputs) -> np.ndarray | None:
    if _is_fed(branch, inputs):
        return _outputs(branch, inputs).keep
    output = clone(branch).fit_transform(copy_table(inputs.full), inputs.y)
    return np.zeros(output.shape[1], dtype=bool)


def _branch_masks(
    step: ColumnTransformer, done: Any, cut: Any, inputs: _Inputs
) -> list[np.ndarray | None]:
    masks = []
    for name, branch, columns, _ in _branches(step, inputs.full):
        spans = done.output_indices_[name], cut.output_indices_[name]
        before, after = (span.stop - span.start for span in spans)
        if after and len(columns) > 1:
            masks.append(_outputs(branch, inputs.take(columns)).keep)
        else:
            masks.append(np.arange(before) < after)
    return masks


def _branches(
    model: ColumnTransformer, X: Container
) -> list[tuple[str, Any, np.ndarray, bool]]:
    """Each branch's name, step and columns, and whether it takes one as a 1D array."""
    steps = {name: step for name, step, _ in model.transformers}
    hollow = ColumnTransformer([(n, "drop", s) for n, _, s in model.transformers])
    return [
        (
            name,
            steps.get(name, model.remainder),
            selected_columns(hollow, selection),
            isinstance(selection, str | Integral),
        )
        for name, _, selection in hollow.set_output(transform="default")
        .fit(X)
        .transformers_
    ]


def _is_fed(step: Any, inputs: _Inputs) -> bool:
    """False for a step that begins by picking only columns that are gone."""
    while isinstance(step, Pipeline):
        step = step.steps[0][1]
    return not isinstance(step, ColumnTransformer) or any(
        branch != "drop" and inputs.mask()[columns].any()
        for _, branch, columns, _ in _branches(step, inputs.full)
    )


def _rewrite_branches(model: ColumnTransformer, inputs: _Inputs) -> dict[str, Any]:
    changes: dict[str, Any] = {"transformers": []}
    for name, step, columns, is_1d in _branches(model, inputs.full):
        kept = inputs.positions(columns).tolist()
        if kept and len(columns) > 1:
            step = _as_one(step, inputs.take(columns))
        if len(changes["transformers"]) == len(model.transformers):
            changes["remainder"] = step
        else:
            selection = kept[0] if kept and is_1d else kept
            changes["transformers"].append((name, step, selection))
    return changes


def _rewrite_search(search: Any, inputs: _Inputs) -> dict[str, Any]:
    ((name, grids),) = search_grids(search).items()
    # What every candidate replaces may be a placeholder that cannot be fitted.
    replaced = {
        key: values[0]
        for key, values in _listed(grids[0]).items()
        if all(key in grid for grid in grids)
    }
    model = _rewrite(_with(search.estimator, replaced), inputs)
    return {
        "estimator": model,
        name: [_rewrite_grid(search.estimator, model, g, inputs) for g in grids],
    }


def _listed(grid: Mapping[str, Any]) -> dict[str, Any]:
    """A grid without its distributions."""
    return {key: values for key, values in grid.items() if hasattr(values, "__len__")}


def _with(model: Any, settings: dict[str, Any]) -> Any:
    return clone(model).set_params(**clone(settings, safe=False))


def _rewrite_grid(
    model: Any, cut_model: Any, grid: Mapping[str, Any], inputs: _Inputs
) -> dict[str, Any]:
    # One key may put in place the step that another key belongs to.
    first = {key: values[0] for key, values in _listed(grid).items()}
    cuts = {
        key: [_rewrite(_with(model, first | {key: v}), inputs) for v in values]
        for key, values in _listed(grid).items()
        if not all(is_plain_number(key.rpartition("__")[2], v) for v in values)
    }
    try:
        found = {key: [cut.get_params()[key] for cut in cuts[key]] for key in cuts}
        # A candidate can replace a step, but cannot put another in front of it.
        base = first | {key: values[0] for key, values in found.items()}
        for key, values in found.items():
            for value, cut in zip(values, cuts[key], strict=True):
                # What belongs to a step that is replaced is cut down with that step.
                others = {k: v for k, v in base.items() if not k.startswith(f"{key}__")}
                if _restores(_with(cut_model, others | {key: value})) != _restores(cut):
                    raise NeedsPositions
    except KeyError:  # the key names a branch that is now dropped or wrapped
        raise NeedsPositions from None
    return dict(grid) | found


def _restores(model: Any) -> dict[str, list[bool]]:
    """Where the model restores columns, and which."""
    return {
        key: step.kept.tolist()
        for key, step in model.get_params().items()
        if isinstance(step, RestoreColumns)
    }
