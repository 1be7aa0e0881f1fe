"""Columns that show the conditioning an order which only the model would see."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from .._data.containers import take_columns
from .._data.table import Table
from .model import Model
from .pipeline import (
    chain_sources,
    has_target_encoder,
    one_hot_inputs,
    supervised_steps,
)

_FEW_LEVELS = 12  # dummies describe these as well as any order could
_MAX_OUTPUTS = 6  # of one column, as the parts of a date. More are dummies or words.
_N_TOPICS = 8  # principal components of a text's words, which show what goes with it


def with_derived_columns(table: Table, model: Model) -> tuple[Table, np.ndarray]:
    """The table with more columns after its own, and the source of every column.

    A category of many levels gets its sorted order, as for dates in text, and any
    column gets what the model's steps make of it in another order.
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
    if source is None or supervised_steps(steps) or any(map(has_target_encoder, steps)):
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
