"""Which values of the user's columns a model takes for missing, besides NaN."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from .._data.columns import is_missing
from .._data.containers import Container
from .._data.table import ABSENT, MissingCodes
from .adapters import lightgbm, xgboost
from .members import members
from .pipeline import is_identity, selected_columns, step_sources, unwrap
from .restore import RestoreColumns


def missing_codes(estimator: Any, X: Container) -> MissingCodes:
    columns = np.arange(X.shape[1])
    found: MissingCodes = defaultdict(lambda: np.zeros(len(columns), dtype=bool))
    absent = ABSENT if sparse.issparse(X) else None
    _visit_model(estimator, _Origins(np.array([columns, columns]), absent), found)
    return dict(found)


class _Origins(NamedTuple):
    """What a step's input has kept of the user's table."""

    # (2, n_columns): the user's column whose values are intact in each, and the one
    # whose zeros are. -1 stands for none.
    columns: np.ndarray
    absent: object  # the user's cells that it leaves out; None if it is dense

    def take(self, columns: Any) -> "_Origins":
        return self._replace(columns=self.columns[:, columns])

    def widened(self, reader: Any) -> "_Origins":
        """With made-up columns after them, as in a chain or behind an unknown step."""
        n_more = getattr(reader, "n_features_in_", 0) - self.columns.shape[1]
        more = np.full((2, max(n_more, 0)), -1)
        return self._replace(columns=np.hstack([self.columns, more]))

    def note(self, code: object, found: MissingCodes) -> None:
        if not is_missing(code):
            columns = self.columns[int(code is ABSENT or code == 0)]
            found[code][columns[columns >= 0]] = True


def _visit_model(model: Any, origins: _Origins, found: MissingCodes) -> None:
    steps, final = unwrap(model)
    for step in steps:
        origins = _visit_step(step, origins, found)
    if xgboost.is_xgboost(final):
        origins.note(getattr(final, "missing", None), found)
        origins.note(origins.absent, found)
    elif lightgbm.takes_zero_as_missing(final):
        origins.note(0, found)
    for member, columns in members(final):
        _visit_model(member, origins.widened(final).take(columns), found)


def _visit_step(step: Any, origins: _Origins, found: MissingCodes) -> _Origins:
    """The origins of its output."""
    if (origins.columns < 0).all():
        return origins.take(slice(0))
    if isinstance(step, FrozenEstimator):
        return _visit_step(step.estimator, origins, found)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            origins = _visit_step(inner, origins, found)
        return origins
    origins = origins.widened(step)
    if isinstance(step, ColumnTransformer | FeatureUnion):
        return _visit_branches(step, origins, found)
    # Other libraries use this name for options, such as "raise".
    if any(base.__module__.startswith("sklearn.impute") for base in type(step).__mro__):
        origins.note(step.missing_values, found)
    if isinstance(step, RestoreColumns):
        places = step.places(origins.columns.shape[1])
        restored = np.full((2, len(places)), -1)
        restored[:, places] = origins.columns
        return origins._replace(columns=restored)
    sources = step_sources(step, origins.columns.shape[1])
    if sources is None or (sources >= origins.columns.shape[1]).any():
        return origins.take(slice(0))
    outputs = origins.take(sources)  # a copy
    if not _keeps_values(step):
        outputs.columns[: 1 if _keeps_zeros(step) else 2] = -1
    return outputs


def _visit_branches(step: Any, origins: _Origins, found: MissingCodes) -> _Origins:
    if isinstance(step, FeatureUnion):
        branches = [inner for _, inner in step.transformer_list if inner != "drop"]
        parts = [_visit_step(inner, origins, found).columns for inner in branches]
        # Behind a branch of unknown width, no position is known.
        n_known = next((k for k, part in enumerate(parts) if not part.size), len(parts))
        return origins._replace(columns=np.hstack([parts[0][:, :0], *parts[:n_known]]))
    columns = np.full((2, max(at.stop for at in step.output_indices_.values())), -1)
    for name, inner, selection in step.transformers_:
        if (outputs := columns[:, step.output_indices_[name]]).size:
            inputs = origins.take(selected_columns(step, selection))
            traced = _visit_step(inner, inputs, found).columns
            outputs[:] = traced if traced.shape == outputs.shape else -1
    # A sparse output leaves out the zeros of a dense table.
    return _Origins(columns, (origins.absent or 0) if step.sparse_output_ else None)


def _keeps_values(step: Any) -> bool:
    if type(step) is preprocessing.FunctionTransformer:
        return step.func is None
    return is_identity(step) or isinstance(step, SelectorMixin | SimpleImputer)


def _keeps_zeros(step: Any) -> bool:
    if type(step) is preprocessing.FunctionTransformer:
        return step.func in (np.log1p, np.sqrt, np.cbrt, np.arcsinh)
    centres = getattr(step, "with_mean", getattr(step, "with_centering", True))
    return type(step) is preprocessing.MaxAbsScaler or not centres
