"""Refuse before the fit, which may take hours, whatever can be known without it."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets

from .._data.dataset import Dataset
from .._inputs.checks import check_estimator_type, check_predicts
from .._inputs.options import Options
from .._losses import AnyLoss, ScorerLoss, resolve_loss
from .._models.bags import check_has_bags
from .._models.estimators import (
    check_keeps_rows,
    is_bagged,
    is_search,
    is_settled,
    layers,
    resamplers,
    task_of,
    transforms_target,
    unwrap_template,
)
from .._models.response import read_target
from .._models.routing import declines_weights

_BAG_PARAMETERS = ("bootstrap", "max_samples")
USE_CV = "pass cv=5 to judge it on held-out rows"


def check_refittable(estimator: Any, cv: Any, groups: Any) -> None:
    """Refuse a model that cannot be fitted and judged with this `cv`."""
    check_estimator_type(estimator)
    if groups is not None and cv is None:
        raise ValueError(
            "groups needs cv: out-of-bag rows share their subjects with the bag, "
            "and no standard error repairs that. Pass cv=GroupKFold(5), for one."
        )
    models = [layer.model for layer in layers(estimator, fitted=False)]
    if any(is_search(model) and not model.refit for model in models):
        raise ValueError(
            "A search with refit=False leaves no model to measure. Set refit=True."
        )
    final = unwrap_template(estimator)[1]
    if cv is not None and isinstance(final, FrozenEstimator):
        raise ValueError(
            "cv refits the model, which a FrozenEstimator forbids. Unfreeze it, or "
            "call conditional_permutation_importance with held-out rows and "
            "oob=False."
        )


def check_target(y: Any, X: Any, estimator: Any) -> Any:
    """Check y, and return it in a form whose rows can be taken."""
    if y is None:
        raise ValueError("The model requires y to be passed, but the target y is None.")
    if sparse.issparse(y) and is_classifier(estimator):
        y = y.toarray()  # an indicator of labels
    if task_of(estimator) == "survival model":
        return read_target(y, X.shape[0], estimator).y
    values = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    check_consistent_length(X, values)
    if is_classifier(estimator):
        check_classification_targets(values)
    return y if hasattr(y, "iloc") else values


def check_template(
    template: Any,
    data: Dataset,
    options: Options,
    has_folds: bool,
    tested_by: str | None,
) -> None:
    """Refuse an unfitted model that will not suit the data or the options.

    `tested_by` names what needs p-values, if anything does.
    """
    final = unwrap_template(template)[1]
    if not is_settled(template, ()):
        return
    check_predicts(final)
    if not has_folds:
        check_keeps_rows(template, USE_CV)
    loss = _loss(final, data, options)
    if tested_by:
        check_has_pvalues(loss, tested_by)
    if isinstance(final, FrozenEstimator):
        return  # there is no fit to wait for
    if transforms_target(final) and not has_folds:
        return  # what it holds is checked once it is fitted
    if not has_folds and is_settled(template, _BAG_PARAMETERS):
        _check_has_bags(final)
    options.resolve_aggregate(is_bagged(final), loss.suits_single_trees)


def check_has_pvalues(loss: AnyLoss, tested_by: str) -> None:
    if isinstance(loss, ScorerLoss):
        raise ValueError(
            f"{tested_by} needs p-values, which the scoring {loss.name} does not give. "
            "Use a scoring with a loss per row, such as the default."
        )


def check_weights_fit_rows(template: Any) -> None:
    names, final = resamplers(template), unwrap_template(template)[1]
    if names and is_settled(template, ()) and not declines_weights(final, "fit"):
        raise ValueError(
            f"The rows are resampled by {' and '.join(names)}, so sample_weight "
            "does not match those that the last step is fitted on. To weigh only "
            "the loss, enable metadata routing and call "
            "set_fit_request(sample_weight=False) on that step."
        )


def _loss(final: Any, data: Dataset, options: Options) -> AnyLoss:
    """Resolve the loss for a last step that is not yet fitted."""
    n_rows, weights, y, reader = data.X.shape[0], data.weights, data.y, final
    if task_of(final) != "survival model":
        # A dummy learns the classes as the model will.
        y = check_array(y, ensure_2d=False, dtype=None)
        reader = DummyClassifier() if is_classifier(final) else DummyRegressor()
        reader.fit(np.empty((n_rows, 1)), y)
    target = read_target(y, n_rows, reader)
    if target.classes and not np.ptp(target.values[weights > 0], axis=0).any():
        raise ValueError(
            "y has only one class among the rows with weight, so no feature can "
            "matter. Pass rows of at least two classes."
        )
    return resolve_loss(options.scoring, final, target, weights, options.loss)


def _check_has_bags(final: Any) -> None:
    check_has_bags(final, USE_CV)
    size = final.max_samples
    subsamples = size is not None and (isinstance(size, Integral) or size != 1)
    if not (final.bootstrap or subsamples):
        raise ValueError(
            "The model has no out-of-bag rows: with bootstrap=False every tree sees "
            f"every row. Set bootstrap=True, or {USE_CV}."
        )
