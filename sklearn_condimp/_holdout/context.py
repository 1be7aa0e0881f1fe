"""What the conditioning may see of a study: all but y."""

import numpy as np
from scipy import sparse

from .._conditioning.sampler import Context
from .._data.table import Table
from .._models.derived import with_derived_columns
from .._models.model import Model
from .._models.refit import seeded
from .study import Study


def make_context(study: Study) -> Context:
    options, loss, seed = study.options, study.loss, study.seed
    models = [fold.model for fold in study.folds]
    visible, used = np.zeros((2, len(study.features)), dtype=bool)
    for model in models:
        visible[model.visible] = True
        used |= model.used_features(loss.target, loss.response)
    regressor = options.conditioning_estimator
    can_shift = _can_shift(study.table, models)
    table, source = with_derived_columns(study.table, models[0])
    return Context(
        table=table,
        feature_of=study.features.of_column[source],
        can_shift=np.pad(can_shift, (0, len(source) - len(can_shift))),
        visible=visible,
        used=used,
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
    """A loss decides how the model is read, and with that what a sampler is given."""
    pairs = [
        (getattr(a, name), getattr(b, name))
        for a, b, names in [
            (first, second, ("feature_of", "can_shift", "visible", "used")),
            (first.table, second.table, ("unordered", "is_float")),
        ]
        for name in names
    ]
    a, b = first.table.values, second.table.values
    if sparse.issparse(a) and sparse.issparse(b):
        pairs += [(a.data, b.data), (a.indices, b.indices), (a.indptr, b.indptr)]
    elif sparse.issparse(a) or sparse.issparse(b):
        return False
    else:
        pairs.append((a, b))
    return np.array_equal(first.subjects, second.subjects) and all(  # type: ignore[arg-type]
        np.array_equal(*pair, equal_nan=True) for pair in pairs
    )


def _can_shift(table: Table, models: list[Model]) -> np.ndarray:
    """Complete measurements, of which the trees see nothing but a straight line."""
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
