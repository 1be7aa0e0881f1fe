"""The model refitted on fewer features, for the rounds of a selection."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from .._data.features import list_names
from .._holdout.study import Study
from .._inputs.options import Options
from .._models.positions import column_references, inner_widths, runs_unknown_code
from .._models.subset import Filling, Subset
from .training import Training

T = TypeVar("T")


class Refits:
    """`model` is the fit of `training`. Each `kept` holds positions of its features."""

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
        traps_nan = runs_unknown_code(self.training.template)
        for filling in self.fillings:
            subset = Subset(data.X, mask, filling, traps_nan)
            training = replace(
                self.training,
                data=replace(
                    data, X=subset.take(data.X), features=features.subset(kept)
                ),
                options=self._options(kept),
                subset=subset,
            )
            try:
                with subset.quietly():
                    return work(training)
            except Exception as error:  # one of another cause comes again in the end
                failure = error
        failure.add_note(
            "n_features_to_select was refitting the model on just "
            f"{list_names(features.names[j] for j in kept)}, with constants or "
            "shuffled values in place of the others. If a step needs certain columns, "
            "name them in always_keep."
        )
        raise failure

    def _options(self, kept: np.ndarray) -> Options:
        options, features = self.training.options, self.training.data.features
        if not isinstance(options.condition_on, Mapping):
            return options
        forced = {
            features.names[feature]: [features.names[j] for j in others if j in kept]
            for feature, others in options.forced_sets(features).items()
            if feature in kept
        }
        return replace(options, condition_on=forced)
