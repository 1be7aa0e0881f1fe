"""The meta-estimator: fit a model, measure its features, and optionally select."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.containers import (
    Container,
    as_rows,
    copy_table,
    is_arrow,
    is_frame,
    is_pandas,
    take_columns,
)
from .._data.dataset import Dataset
from .._data.features import FeatureGroups, Key, check_positions, is_auto
from .._inputs.options import Options, Request, check_share
from .._losses import LossFunction
from .._method import measure
from .._migrations import upgraded
from .._models.estimators import unwrap_template
from .._models.routing import own_score, requested_fit_params
from .._runtime.exceptions import warn_of
from .._selection.elimination import Goal, check_goal, eliminate
from .training import Refits, Training


def _delegated(method: str) -> Any:
    """Offer `method` only where the wrapped model has it."""
    return available_if(
        lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)
    )


def _blank_row(table: Container) -> Container:
    return type(table).from_pydict({name: [0.0] for name in table.column_names})


class ConditionalPermutationImportance(
    SelectorMixin, MetaEstimatorMixin, BaseEstimator
):
    """Fit a model and measure how much each feature matters, given the others.

    It is a feature selector and, through the model that it wraps, a predictor.
    ``predict`` and its kin use exactly the columns that ``transform`` keeps, and a
    DataFrame stays a DataFrame, with its dtypes. ``set_output`` and metadata routing
    work as for scikit-learn's own selectors.

    Parameters
    ----------
    estimator : estimator
        A RandomForest, ExtraTrees, survival forest or Bagging of trees, or a Pipeline
        or search that ends in one. With ``cv``, any classifier, regressor or survival
        model. It is cloned.
    conditioning : {"matched", "permimp", "party", "none"}, default="matched"
        The rule for which rows are alike. This and the next eight parameters are those
        of :func:`conditional_permutation_importance`.
    association_threshold : float or None, default=None
        How associated a feature must be to be conditioned on, as ``1 - p``.
    condition_on : dict, "all" or None, default=None
        Conditioning sets that replace the automatic ones. Neither this nor
        ``feature_groups`` suits RFE, which drops the names and shifts the positions.
    conditioning_estimator : regressor or None, default=None
        Predicts a feature from the others, in place of the built-in learner.
    feature_groups : dict, "auto" or None, default=None
        ``{name: [features]}``: permuted, reported and selected together. "auto" joins
        near-copies, and totals with their parts.
    scoring : str, scorer or None, default=None
        None is the squared error, the misclassification rate (with a rare class or
        ``segments``, the Brier score) or the concordance index.
    loss : callable or None, default=None
        In place of ``scoring``: ``loss(y_true, y_pred)`` gives a value per row.
    aggregate : {"tree", "forest"} or None, default=None
        Average the trees' losses, or take the loss of their averaged prediction.
    n_repeats : int or None, default=None
        Exchanges per feature. None is 1 per tree, or 5 for "forest".
    cv : int, splitter, iterable or None, default=None
        None uses out-of-bag rows, or 5 folds where those cannot judge the model.
        With folds, the model is refitted for each and judged on the held-out rows,
        pooled. An int deals the rows at random, whatever their order, and keeps
        ``groups`` whole. For a time series, pass a splitter.
    n_features_to_select : int, float, "auto" or None, default=None
        How many features, or what fraction, backward elimination keeps; a group
        counts as one. "auto" keeps the significant ones, and those without which the
        model is clearly worse. None keeps all. See :doc:`/selection`.
    always_keep : list of str or int, or None, default=None
        Features that selection never drops, by name or position. They count towards
        ``n_features_to_select``, and a column stands for its group.
    alpha : float, default=0.05
        The false discovery rate for "auto".
    time_ordered : bool or "auto", default="auto"
        Whether the rows are consecutive in time. True removes their autocorrelation
        before the test. "auto" widens the errors if the rows look like a series, and is
        True for a ``cv`` that trains on earlier rows only. False takes the order to
        mean nothing.
    n_jobs : int or None, default=None
        The number of joblib workers. It never changes the result.
    random_state : int, RandomState or None, default=None
        Seeds the exchanges, and any nested ``random_state`` that is None.
    verbose : int, default=0
        If positive, show progress and the time left on standard error.

    Attributes
    ----------
    estimator_ : estimator
        The model fitted on all rows and columns.
    result_ : ImportanceResult
        The importances of all features, before any selection.
    feature_importances_ : ndarray of shape (n_features,)
        The importance of each column, or of its group, clipped at 0 because
        SelectFromModel and RFE ignore the sign.
    ranking_ : ndarray of shape (n_features,)
        1 for the kept columns. The earlier a column was dropped, the higher.
    selection_path_ : SelectionPath or None
        Each round's features and score. None if there was nothing to select.
    reduced_estimator_ : estimator
        The model fitted on the kept columns: ``estimator_`` if that is all of them.
        It takes what ``transform`` returns. A model that may refer to columns, as with
        a ColumnTransformer, constraints or a class of yours, is in a Pipeline whose
        first step puts constants in the places of the dropped ones.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had any.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import ConditionalPermutationImportance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> selector = ConditionalPermutationImportance(
    ...     RandomForestRegressor(), n_features_to_select="auto", random_state=0
    ... ).fit(X, y)
    >>> selector.get_feature_names_out().tolist()
    ['native_speaker', 'age']
    """

    def __init__(
        self,
        estimator: Any,
        *,
        conditioning: str = "matched",
        association_threshold: float | None = None,
        condition_on: Any = None,
        conditioning_estimator: Any = None,
        feature_groups: FeatureGroups | str | None = None,
        scoring: Any = None,
        loss: LossFunction | None = None,
        aggregate: str | None = None,
        n_repeats: int | None = None,
        cv: Any = None,
        n_features_to_select: int | float | str | None = None,
        always_keep: Sequence[Key] | None = None,
        alpha: float = 0.05,
        time_ordered: bool | str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.conditioning = conditioning
        self.association_threshold = association_threshold
        self.condition_on = condition_on
        self.conditioning_estimator = conditioning_estimator
        self.feature_groups = feature_groups
        self.scoring = scoring
        self.loss = loss
        self.aggregate = aggregate
        self.n_repeats = n_repeats
        self.cv = cv
        self.n_features_to_select = n_features_to_select
        self.always_keep = always_keep
        self.alpha = alpha
        self.time_ordered = time_ordered
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded(ConditionalPermutationImportance, state))

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        strata: Any = None,
        segments: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Fit the model, measure the importances and select features.

        Parameters
        ----------
        X : array, DataFrame, Arrow table or sparse matrix
            The data, of shape (n_samples, n_features), as the wrapped model takes it.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target. For survival, a structured array of events and times.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Weighs the loss, the fit of each model that predicts, and a search's scorer.
            With metadata routing, steps that request weights get them, and none that
            declines.
        groups : array-like of shape (n_samples,) or None, default=None
            A subject per row, for the splitter and as the unit of the standard
            errors. Needs ``cv``.
        strata : array-like of shape (n_samples,) or None, default=None
            A label per row. Rows are never exchanged across strata.
        segments : array-like of shape (n_samples,) or None, default=None
            A label per row. Each label's rows get a result in ``result_.segments``.
        **fit_params : dict
            Passed to every fit of the model: as ``step__name`` for a Pipeline, or with
            metadata routing as they are requested. One with a value per row follows
            the folds, and an ``eval_set`` follows the columns. See :doc:`/selection`.

        Returns
        -------
        self
            The fitted estimator.
        """
        options = Options.pick(
            self.get_params(deep=False) | {"has_segments": segments is not None}
        )
        check_share(self.alpha, "alpha")
        wanted = self.n_features_to_select
        training = Training.read(
            self.estimator,
            X,
            y,
            options,
            cv=self.cv,
            sample_weight=sample_weight,
            groups=groups,
            strata=strata,
            fit_params=fit_params,
            tested_by="n_features_to_select='auto'" if is_auto(wanted) else None,
        )
        X, y = training.data.X, training.data.y
        request = Request.read(training.data, segments=segments)
        self._check_selection(training.data)

        training, model, study = training.run()
        features = study.features
        goal = Goal.read(wanted, self.always_keep, self.alpha, features)
        selects = goal.n_features != len(features)
        (measurement,) = measure(
            [study], replace(request, will_select=wanted is not None)
        )
        result = measurement.result
        warn_of(measurement.findings)

        ranking, path, reduced = np.ones(len(features), dtype=int), None, model
        if selects:
            refits = Refits(training, model)
            ranking, path = eliminate(study, measurement, goal, refits.study)
            if len(kept := np.flatnonzero(ranking == 1)) < len(features):
                reduced = refits.fit(kept)

        # Last, so that a fit that fails leaves the previous one whole.
        validate_data(self, X, y, skip_check_array=True)
        self.estimator_, self.reduced_estimator_, self.result_ = model, reduced, result
        self.ranking_, self.selection_path_ = ranking[features.of_column], path
        clipped = np.maximum(result.importances_mean, 0)
        self.feature_importances_ = clipped[features.of_column]
        return self

    def _check_selection(self, data: Dataset) -> None:
        wanted = self.n_features_to_select
        check_positions(data.X, {"always_keep": self.always_keep})
        check_goal(wanted, self.always_keep, data.features)
        final = unwrap_template(self.estimator)[1]
        if wanted is not None and isinstance(final, FrozenEstimator):
            raise ValueError(
                "Selection refits the model on fewer columns, which a FrozenEstimator "
                "forbids. Unfreeze it, or leave n_features_to_select at None."
            )

    def get_metadata_routing(self) -> MetadataRequest:
        """Request what was set here, and whatever else the model's ``fit`` requests."""
        request = super().get_metadata_routing()
        for name in requested_fit_params(self.estimator) - set(request.fit.requests):
            request.fit.add_request(param=name, alias=True)
        return request

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ranking_")

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.ranking_ == 1

    def _kept_columns(self, X: Any) -> Any:
        kept = self.get_support(indices=True)
        X = as_rows(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        # pandas may give a view, through which a step with copy=False would write.
        return copy_table(X if len(kept) == X.shape[1] else take_columns(X, kept))

    def transform(self, X: Any) -> Any:
        """Reduce X to the kept columns.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
            The data, with the columns seen in ``fit``.

        Returns
        -------
        array, DataFrame or sparse matrix of shape (n_samples, n_kept)
            The kept columns. A DataFrame keeps its names and dtypes.
        """
        check_is_fitted(self)
        X = as_rows(X)
        if not is_frame(X):
            return super().transform(X)
        # As one array of objects, it would be of no use to `reduced_estimator_`.
        kept = self._kept_columns(X)
        # set_output("pandas") cannot convert Arrow. One row shows whether it is on.
        if is_arrow(X) and is_pandas(super().transform(_blank_row(X))):
            return kept.to_pandas()
        return kept

    @property
    def classes_(self) -> Any:
        """The class labels, if the model is a classifier."""
        return self.estimator_.classes_

    @_delegated("predict")
    def predict(self, X: Any) -> np.ndarray:
        """Predict from the kept columns of X."""
        X = self._kept_columns(X)
        return self.reduced_estimator_.predict(X)

    @_delegated("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities from the kept columns of X."""
        X = self._kept_columns(X)
        return self.reduced_estimator_.predict_proba(X)

    @_delegated("predict_log_proba")
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logs of class probabilities from the kept columns of X."""
        X = self._kept_columns(X)
        return self.reduced_estimator_.predict_log_proba(X)

    @_delegated("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the decision function from the kept columns of X."""
        X = self._kept_columns(X)
        return self.reduced_estimator_.decision_function(X)

    @_delegated("score")
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the model's own score on the kept columns of X."""
        X = self._kept_columns(X)
        return own_score(self.reduced_estimator_, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags = deepcopy(inner.classifier_tags)
        tags.regressor_tags = deepcopy(inner.regressor_tags)
        tags.target_tags = deepcopy(inner.target_tags)
        tags.target_tags.required = True
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.positive_only = inner.input_tags.positive_only
        # A Pipeline or a search does not say whether it takes NaN, so let it decide.
        is_composite = unwrap_template(self.estimator)[1] is not self.estimator
        tags.input_tags.allow_nan = inner.input_tags.allow_nan or is_composite
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
