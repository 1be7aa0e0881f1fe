"""What the conditioning may see of a study: all but y."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from .._conditioning.sampler import Context
from .._data.containers import take_columns
from .._data.table import Table
from .._models.estimators import seeded
from .._models.model import Model
from .._models.pipeline import (
    chain_sources,
    has_target_encoder,
    one_hot_inputs,
    supervised_steps,
)
from .study import Study

_FEW_LEVELS = 12  # dummies describe these as well as any order could
_MAX_OUTPUTS = 6  # of one column, as the parts of a date. More are dummies or words.
_N_TOPICS = 8  # principal components of a text's words, which show what goes with it


def make_context(study: Study) -> Context:
    """Collect what the conditioning may see of a study, which is all but y."""
    options, seed = study.options, study.seed
    models = [fold.model for fold in study.folds]
    regressor = options.conditioning_estimator
    can_shift = _can_shift(study.table, models)
    table, source = with_derived_columns(study.table, models[0])
    return Context(
        table=table,
        feature_of=study.features.of_column[source],
        can_shift=np.pad(can_shift, (0, len(source) - len(can_shift))),
        visible=study.visible,
        used=study.used,
        threshold=options.association_threshold,
        forced=options.forced_sets(study.features),
        regressor=None if regressor is None else seeded(regressor, seed),
        strata=study.strata,
        subjects=study.subjects,
        has_groups=study.data.groups is not None,
        pool_share=1.0 if study.folds[0].rows.borrows else study.judged_share,
        seed=seed,
    )


def is_same(first: Context, second: Context) -> bool:
    """Tell whether two contexts agree, which differing losses may prevent.

    A loss decides how the model is read, and with that what a sampler is given.
    """

    def arrays(context: Context) -> list[Any]:
        table, X = context.table, context.table.values
        cells = [X.data, X.indices, X.indptr] if sparse.issparse(X) else [X]
        subjects: Any = [] if context.subjects is None else context.subjects
        masks = context.can_shift, context.visible, context.used, table.is_float
        return [
            len(cells),
            context.feature_of,
            subjects,
            table.unordered,
            *masks,
            *cells,
        ]

    pairs = zip(arrays(first), arrays(second), strict=False)
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)


def _can_shift(table: Table, models: list[Model]) -> np.ndarray:
    """Mask the complete measurements that reach the trees by a straight line."""
    if sparse.issparse(table.values):
        return table.is_float
    some = np.sort(table.values[:: 1 + len(table.values) // 256], axis=0)
    can_shift = table.is_float & np.isfinite(table.values).all(axis=0)
    can_shift &= (some != some.round()).any(axis=0)
    can_shift &= 2 * np.count_nonzero(some[1:] != some[:-1], axis=0) > len(some)
    for model in models:
        can_shift[model.space.source[np.isnan(model.space.slopes)]] = False
    if not all(model.space.is_traced for model in models):
        # Any other model may take a logarithm, so an amount must not drop below 0.
        amounts = some[:, can_shift].astype(np.float64)
        can_shift[can_shift] = (amounts[0] < 0) | (amounts[0] > 3 * amounts.std(axis=0))
    return can_shift


def with_derived_columns(table: Table, model: Model) -> tuple[Table, np.ndarray]:
    """Append columns that show the conditioning an order which the model sees.

    A category of many levels gets its sorted order, as for dates in text, and any
    column gets what the model's steps make of it in another order. The second result is
    the user's column behind every column.
    """
    source = np.arange(table.values.shape[1])
    if sparse.issparse(table.values):
        return table, source
    table = replace(table, unordered=table.unordered | _are_codes(table, model))
    long = [
        j
        for j in source[table.unordered]
        if len(np.unique(table.values[:, j])) > _FEW_LEVELS
    ]
    found = [(j, table.values[:, j]) for j in long]
    is_long = np.isin(source, long)
    is_text = is_long & ~np.isin(
        source, list(one_hot_inputs(model.inputs.steps, len(source)))
    )
    for j, values in _outputs(model, ~table.unordered | is_long, is_text):
        if not _is_monotone(values, table.values[:, j]):
            found.append((j, values))
    if not found:
        return table, source
    sources, columns = zip(*found, strict=True)
    values = np.column_stack([table.values, *columns])
    flags = (
        np.pad(mask, (0, len(found))) for mask in (table.unordered, table.is_float)
    )
    return Table(values, *flags), np.append(source, sources)


def _are_codes(table: Table, model: Model) -> np.ndarray:
    """Mask the numbers that the model's steps one-hot encode as they are."""
    is_code = np.zeros(len(table.unordered), dtype=bool)
    for j, levels in one_hot_inputs(model.inputs.steps, len(is_code)).items():
        if levels.dtype.kind in "iuf" and len(levels) > 2:
            # Not so the bins or the weekdays that an earlier step has made of them.
            is_code[j] = (
                np.isin(table.values[:, j], levels.astype(np.float32)).mean() > 0.5
            )
    return is_code


def _outputs(
    model: Model, is_wanted: np.ndarray, is_text: np.ndarray
) -> list[tuple[int, np.ndarray]]:
    """Return what the steps make of each wanted input column alone, if that is little.

    Of a text's many columns it returns the total and the principal components.
    """
    X, steps = model.inputs.X, model.inputs.steps
    source = chain_sources(steps, X.shape[1]) if steps else None
    # An order that was learned from y would put y among the conditions.
    if source is None or supervised_steps(steps) or has_target_encoder(steps):
        return []
    is_few = np.bincount(source)[source] <= _MAX_OUTPUTS
    columns = np.flatnonzero(is_wanted[source] & is_few | is_text[source])
    if not len(columns):
        return []
    if model.space.is_traced:
        outputs = model.space.table.values[:, columns]
    else:
        last = model.inputs.transformed()
        if np.shape(last)[1:] != source.shape:
            return []
        last = last.tocsr() if sparse.issparse(last) else last
        outputs = Table.encode(take_columns(last, columns)).values
    found = []
    for j in np.unique(source[columns]).tolist():
        values = outputs[:, np.flatnonzero(source[columns] == j)]
        if values.shape[1] > _MAX_OUTPUTS:
            size = min(_N_TOPICS, *values.shape)
            values = sparse.csr_array(values, dtype=np.float64)
            values.data = np.nan_to_num(values.data)
            axes = randomized_svd(values, size, transpose=False, random_state=0)[2]
            values = np.column_stack([values.sum(axis=1), values @ axes.T])
        values = values.toarray() if sparse.issparse(values) else values
        found += [(j, column) for column in values.astype(np.float32).T]
    return found


def _is_monotone(values: np.ndarray, source: np.ndarray) -> bool:
    rows = slice(None, None, 1 + len(values) // 4096)
    known = ~(np.isnan(source[rows]) | np.isnan(values[rows]))
    ordered = values[rows][known][np.argsort(source[rows][known])]
    earlier, later = ordered[:-1], ordered[1:]
    return bool((earlier <= later).all() or (earlier >= later).all())
