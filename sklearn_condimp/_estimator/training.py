"""The estimator's fits: on all rows, per fold, and on subsets of the features."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.tree import BaseDecisionTree
from sklearn.utils import _safe_indexing, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed

from .._data.containers import take_columns, take_rows
from .._data.dataset import Dataset
from .._data.table import Table
from .._diagnostics.diagnose import check_out_of_bag, check_rows
from .._holdout.choose import OutOfBagError, cross_validated, out_of_bag, with_copies
from .._holdout.splits import Splits, keep_together, make_splits
from .._holdout.study import Study
from .._inputs.options import Options
from .._losses import AnyLoss, ScorerLoss, resolve_loss
from .._models.bags import check_has_bags
from .._models.checks import check_predicts
from .._models.pipeline import check_keeps_rows, resamplers, unwrap, unwrap_template
from .._models.refit import fit_clone, is_settled
from .._models.restrict import restores_columns, restrict
from .._models.routing import declines_weights
from .._models.target import read_target
from .._models.tasks import task_of
from .._models.transformed import transforms_target
from .._models.trees import is_bagged

T = TypeVar("T")

_BAG_PARAMETERS = ("bootstrap", "max_samples")
_N_FOLDS = 5  # as in scikit-learn
_USE_CV = "pass cv=5 to judge it on held-out rows"


def check_target(y: Any, X: Any, estimator: Any) -> Any:
    """y, checked, in a form whose rows can be taken."""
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


def _check_has_bags(final: Any, steps: list[Any], bagged: bool) -> None:
    check_has_bags(final, steps, bagged, _USE_CV)
    size = final.max_samples
    subsamples = size is not None and (isinstance(size, Integral) or size != 1)
    if not (final.bootstrap or subsamples):
        raise ValueError(
            "The model has no out-of-bag rows: with bootstrap=False every tree sees "
            f"every row. Set bootstrap=True, or {_USE_CV}."
        )


def _will_be_bagged(final: Any) -> bool:
    if isinstance(final, BaggingClassifier | BaggingRegressor):
        return final.estimator is None or isinstance(final.estimator, BaseDecisionTree)
    return is_bagged(final)


@dataclass(frozen=True)
class Training:
    """An unfitted model, with the data that it is to be fitted and judged on."""

    template: Any
    data: Dataset
    sample_weight: np.ndarray | None  # these two as the model's `fit` is given them
    groups: np.ndarray | None
    splits: Splits
    options: Options
    seed: int
    shuffles: bool = False  # the fit sees other dropped columns than `predict` does

    def check(self, needs_pvalues: bool) -> None:
        """Refuse now whatever can be known without the fit, which may take hours."""
        steps, final = unwrap_template(self.template)
        if not is_settled(self.template, ()):
            return
        check_predicts(final)
        self._check_resamplers(final)
        loss = self._loss(final)
        if needs_pvalues and isinstance(loss, ScorerLoss):
            raise ValueError(
                "n_features_to_select='auto' needs p-values, which the scoring "
                f"{loss.name} does not give. Pass a number of features, or a scoring "
                "with a loss per row, such as the default."
            )
        if isinstance(final, FrozenEstimator):
            return  # there is no fit to wait for
        if transforms_target(final) and not self.splits:
            return  # what it holds is checked once it is fitted
        bagged = _will_be_bagged(final)
        if not self.splits and is_settled(self.template, _BAG_PARAMETERS):
            _check_has_bags(final, steps, bagged)
        self.options.resolve_aggregate(bagged, loss.suits_single_trees)

    def _check_resamplers(self, final: Any) -> None:
        if not self.splits:
            check_keeps_rows(self.template, _USE_CV)
        is_weighted = self.sample_weight is not None
        names = resamplers(self.template)
        if names and is_weighted and not declines_weights(final, "fit"):
            raise ValueError(
                f"The rows are resampled by {' and '.join(names)}, so sample_weight "
                "does not match those that the last step is fitted on. To weigh only "
                "the loss, enable metadata routing and call "
                "set_fit_request(sample_weight=False) on that step."
            )

    def _loss(self, final: Any) -> AnyLoss:
        n_rows, weights = self.data.X.shape[0], self.data.weights
        scoring, function = self.options.scoring, self.options.loss
        if task_of(final) == "survival model":
            target = read_target(self.data.y, n_rows, final)
            return resolve_loss(scoring, final, target, weights, function)
        # A dummy learns the classes as the model will.
        dummy = DummyClassifier() if is_classifier(final) else DummyRegressor()
        y = check_array(self.data.y, ensure_2d=False, dtype=None)
        target = read_target(y, n_rows, dummy.fit(np.empty((n_rows, 1)), y))
        if target.classes and not np.ptp(target.values[weights > 0], axis=0).any():
            raise ValueError(
                "y has only one class among the rows with weight, so no feature can "
                "matter. Pass rows of at least two classes."
            )
        return resolve_loss(scoring, final, target, weights, function)

    def fit(self, rows: np.ndarray | None = None) -> Any:
        X, others = self.data.X, [self.data.y, self.sample_weight, self.groups]
        if rows is not None:
            X = take_rows(X, rows)
            others = [None if a is None else _safe_indexing(a, rows) for a in others]
        return fit_clone(self.template, X, *others)

    def first_study(self, model: Any, seed: int) -> tuple["Training", Study]:
        """Settle which rows judge the fitted `model`. `seed` is for new folds.

        Where out-of-bag rows will not do, folds take their place.
        """
        X, y = self.data.X, self.data.y
        target = read_target(y, X.shape[0], unwrap(model)[1])
        # Found once in all columns: in fewer, they would pass for agreeing by chance.
        data = with_copies(self.data, model, Table.encode(X), target)
        splits = keep_together(self.splits, data.copies, self.groups is not None)
        training = replace(self, data=data, splits=splits)
        # A frozen part would come to the folds with what it has learned of their rows.
        parts = [self.template, *self.template.get_params().values()]
        is_frozen = any(isinstance(part, FrozenEstimator) for part in parts)
        if self.splits or is_frozen or X.shape[0] < 2 * _N_FOLDS:
            return training, training.study(model)
        with suppress(OutOfBagError):
            if not check_out_of_bag(study := training.study(model)):
                return training, study
        splits = make_splits(_N_FOLDS, self.template, X, y, None, seed)
        training = replace(
            training, splits=keep_together(splits, data.copies, has_groups=False)
        )
        return training, training.study(model)

    def study(self, model: Any) -> Study:
        """Judge `model` out-of-bag. With folds it lends only its classes to theirs."""
        shared = self.data, self.options, self.seed
        if self.splits:
            refits = Parallel(self.options.n_jobs, prefer="threads")(
                delayed(self.fit)(train) for train, _ in self.splits
            )
            study = cross_validated(model, refits, self.splits, *shared)
        else:
            study = out_of_bag(model, *shared, _USE_CV, replays=not self.shuffles)
        return check_rows([study])[0]

    def refit(self, full_model: Any) -> Study:
        """Fit and judge again. With folds, `full_model` spares the fit on all rows."""
        return self.study(full_model if self.splits else self.fit())

    def on_features(self, kept: np.ndarray, work: Callable[["Training"], T]) -> T:
        """Do `work` with the model and the data cut down to these features.

        A step that keeps its columns' positions gets constants for the dropped ones.
        One that cannot be fitted on a constant gets shuffled values to learn from.
        """
        try:
            with np.errstate(divide="raise", invalid="raise"):
                cut = self._cut(kept, shuffles=False)
                if restores_columns(cut.template):
                    return work(cut)
        except Exception:  # whatever else is wrong will be raised again
            cut = self._cut(kept, shuffles=True)
        return work(cut)

    def _cut(self, kept: np.ndarray, shuffles: bool) -> "Training":
        data, features, options = self.data, self.data.features, self.options
        keep = np.isin(features.of_column, kept)
        if isinstance(options.condition_on, Mapping):
            forced = {
                features.names[feature]: [
                    features.names[j] for j in others if j in kept
                ]
                for feature, others in options.forced_sets(features).items()
                if feature in kept
            }
            options = replace(options, condition_on=forced)
        return replace(
            self,
            template=restrict(self.template, self.data.X, self.data.y, keep, shuffles),
            data=replace(
                data,
                X=take_columns(data.X, np.flatnonzero(keep)),
                features=features.subset(kept),
            ),
            options=options,
            shuffles=shuffles,
        )
