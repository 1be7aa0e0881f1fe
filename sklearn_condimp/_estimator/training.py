"""Steps 1 and 2 for a model that is yet to be fitted: on all rows, and per fold."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.parallel import Parallel, delayed

from .._data.containers import Container, as_rows, take_rows
from .._data.dataset import Dataset
from .._data.features import column_names
from .._data.table import Table
from .._diagnostics.diagnose import check_out_of_bag, check_rows
from .._holdout.choose import held_out, out_of_bag, with_copies
from .._holdout.splits import Splits, keep_together, make_splits
from .._holdout.study import Study
from .._inputs.checks import check_model, read_data
from .._inputs.options import Options, draw_seed
from .._method import with_auto_groups
from .._models.bags import OutOfBagError
from .._models.estimators import seeded, unwrap, walk
from .._models.response import read_target
from .checks import (
    USE_CV,
    check_refittable,
    check_target,
    check_template,
    check_weights_fit_rows,
)
from .fitting import FitParams, fit_clone
from .subset import Filling, Subset, column_references, inner_widths, runs_unknown_code

_N_FOLDS = 5  # as in scikit-learn

T = TypeVar("T")


@dataclass(frozen=True)
class Training:
    """An unfitted model, with the data that it is to be fitted and judged on."""

    template: Any
    data: Dataset
    sample_weight: np.ndarray | None  # these two as the model's `fit` is given them
    groups: np.ndarray | None
    fit_params: FitParams
    splits: Splits
    options: Options
    seed: int  # of the exchanges
    split_seed: int
    subset: Subset | None = None  # where `data` has only some of the model's columns

    @classmethod
    def read(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        options: Options,
        *,
        cv: Any,
        fit_params: Mapping[str, Any],
        tested_by: str | None,
        **rows: Any,
    ) -> "Training":
        """Check the input, of which `rows` are `sample_weight`, `strata` and `groups`.

        `tested_by` names what needs p-values, if anything does.
        """
        groups = None if rows["groups"] is None else np.asarray(rows["groups"])
        check_refittable(estimator, cv, groups)
        X = as_rows(X)
        y = check_target(y, X, estimator)
        data = read_data(X, y, column_names(X, X.shape[1]), options, **rows)
        weights = None if rows["sample_weight"] is None else data.weights
        options.forced_sets(data.features)  # a wrong name should not wait for the fit
        rng = check_random_state(options.random_state)
        seed, nested_seed = draw_seed(rng), draw_seed(rng)
        template = clone(estimator)
        if options.random_state is not None:
            template = seeded(template, nested_seed)
        splits = make_splits(cv, template, X, y, groups, nested_seed)
        check_template(template, data, options, bool(splits), tested_by)
        if weights is not None:
            check_weights_fit_rows(template)
        params = FitParams.read(fit_params, template, X, y)
        return cls(
            template, data, weights, groups, params, splits, options, seed, nested_seed
        )

    def run(self) -> tuple["Training", Any, Study]:
        """Fit on all rows, and settle the folds and the features for any later fit."""
        model = self.fit()
        check_model(model)
        training, study = self._choose_rows(model)
        (study,) = with_auto_groups([study])
        data = replace(training.data, features=study.features)
        return replace(training, data=data), model, study

    def fit(self, rows: np.ndarray | None = None) -> Any:
        """Fit a clone of the template on `rows`, or else on all."""
        per_row = [self.data.y, self.sample_weight, self.groups]
        params = self.fit_params
        if rows is not None:
            per_row = [None if a is None else _safe_indexing(a, rows) for a in per_row]
            params = params.take(rows)
        y, weights, groups = per_row

        def fit(X: Container, keywords: dict[str, Any]) -> Any:
            return fit_clone(self.template, X, y, weights, groups, keywords)

        if self.subset:
            return self.subset.fit(fit, rows, params)
        X = self.data.X if rows is None else take_rows(self.data.X, rows)
        return fit(X, params.keywords())

    def _choose_rows(self, model: Any) -> tuple["Training", Study]:
        """Judge `model`, with folds if out-of-bag rows turn out not to serve."""
        X, y = self.data.X, self.data.y
        target = read_target(y, X.shape[0], unwrap(model)[1])
        # Found once in all columns: in fewer, they would pass for agreeing by chance.
        data = with_copies(self.data, model, Table.encode(X), target)
        splits = keep_together(self.splits, data.copies, self.groups is not None)
        training = replace(self, data=data, splits=splits)
        # A frozen part would come to the folds with what it has learned of their rows.
        parts = walk(self.template)
        is_frozen = any(isinstance(part, FrozenEstimator) for part in parts)
        if self.splits or is_frozen or X.shape[0] < 2 * _N_FOLDS:
            return training, training.study(model)
        with suppress(OutOfBagError):
            if not check_out_of_bag(study := training.study(model)):
                return training, study
        splits = make_splits(_N_FOLDS, self.template, X, y, None, self.split_seed)
        training = replace(
            training, splits=keep_together(splits, data.copies, has_groups=False)
        )
        return training, training.study(model)

    def study(self, model: Any) -> Study:
        """Judge `model` out-of-bag. With folds it lends only its classes to theirs."""
        shared = self.data, self.options, self.seed
        if self.splits:
            # The folds share any callback, and one that stops early keeps a state.
            n_jobs = 1 if self.fit_params.has_callbacks else self.options.n_jobs
            refits = Parallel(n_jobs, prefer="threads")(
                delayed(self.fit)(train) for train, _ in self.splits
            )
            study = held_out(model, *shared, self.splits, refits)
        else:
            is_shuffled = self.subset and self.subset.filling is Filling.SHUFFLED
            study = out_of_bag(model, *shared, USE_CV, replays=not is_shuffled)
        return check_rows([study])[0]


class Refits:
    """The fitted `model` of `training`, refitted for the rounds of a selection.

    Each `kept` holds the positions of the features that stay.
    """

    def __init__(self, training: Training, model: Any) -> None:
        self.training, self.model = training, model
        classes = getattr(model, "classes_", None)
        self.classes = classes.tolist() if isinstance(classes, np.ndarray) else []
        self.is_fit_positional = self._refers_to_columns(training.fit_params.settings())
        self.widths = self._widths(model)
        self.fillings = list(Filling)
        if self.is_fit_positional or self._refers_to_columns([training.template]):
            self.fillings.remove(Filling.NOTHING)
        # The latest round's model, which often is that of the selection.
        self._latest: dict[bytes, Any] = {}

    def study(self, kept: np.ndarray) -> Study:
        """Refit the model on the kept features, and choose the rows that judge it."""

        def judge(training: Training) -> Study:
            # Folds need no fit on all rows, unless it is to show shifted positions.
            if training.splits and not self.widths:
                return training.study(self.model)
            study = training.study(model := self._fit(training))
            self._latest = {kept.tobytes(): model}
            return study

        return self._on_features(kept, judge)

    def fit(self, kept: np.ndarray) -> Any:
        if kept.tobytes() in self._latest:
            return self._latest[kept.tobytes()]
        return self._on_features(kept, self._fit)

    def _refers_to_columns(self, values: list[Any]) -> bool:
        return any(list(column_references(value, self.classes)) for value in values)

    def _widths(self, model: Any) -> list[Any]:
        return inner_widths(model, self.classes, self.is_fit_positional)

    def _fit(self, training: Training) -> Any:
        model = training.fit()
        assert training.subset
        if self.widths and training.subset.filling is Filling.CONSTANTS:
            is_wrapped = type(model) is not type(self.model)
            if self._widths(model[-1] if is_wrapped else model[1:]) != self.widths:
                raise ValueError("Constants have shifted the columns of a later step.")
        return model

    def _on_features(self, kept: np.ndarray, work: Callable[[Training], T]) -> T:
        """Do `work` with the first filling of the dropped columns that the model takes.

        Only trying can tell: a count may exceed the columns, or a step need a spread.
        """
        data, features = self.training.data, self.training.data.features
        mask = np.isin(features.of_column, kept)
        options = self._options(kept)
        traps_nan = runs_unknown_code(self.training.template)
        for filling in self.fillings:
            subset = Subset(data.X, mask, filling, traps_nan)
            fewer = replace(data, X=subset.take(data.X), features=features.subset(kept))
            training = replace(
                self.training, data=fewer, options=options, subset=subset
            )
            try:
                with subset.quietly():
                    return work(training)
            except Exception as error:  # one of another cause comes again in the end
                failure = error
        failure.add_note(
            "n_features_to_select was refitting the model on just "
            f"{features.quote(kept)}, with constants or "
            "shuffled values in place of the others. If a step needs certain columns, "
            "name them in always_keep."
        )
        raise failure

    def _options(self, kept: np.ndarray) -> Options:
        """Return the options without the dropped features in `condition_on`."""
        options, features = self.training.options, self.training.data.features
        if not isinstance(options.condition_on, Mapping):
            return options
        forced = {
            features.names[feature]: [features.names[j] for j in others if j in kept]
            for feature, others in options.forced_sets(features).items()
            if feature in kept
        }
        return replace(options, condition_on=forced)
