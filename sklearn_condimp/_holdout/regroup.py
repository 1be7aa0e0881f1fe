"""Join features of a `Study` without reading the model again."""

from dataclasses import replace

import numpy as np

from .._data.features import Features
from .._models.model import Model
from .study import Study


def regroup(study: Study, features: Features) -> Study:
    """The study with `features`, each of which is a union of its own."""
    new_of_old = features.of_column[[columns[0] for columns in study.features.columns]]
    folds = [
        replace(fold, model=_regroup_model(fold.model, features, new_of_old))
        for fold in study.folds
    ]
    return replace(study, data=replace(study.data, features=features), folds=folds)


def _regroup_model(model: Model, features: Features, new_of_old: np.ndarray) -> Model:
    inputs, booster = replace(model.inputs, columns=features.columns), model.booster
    if booster:
        feature_of = new_of_old[booster.feature_of]
        booster = replace(booster, inputs=inputs, feature_of=feature_of)
    return replace(
        model,
        inputs=inputs,
        space=replace(model.space, feature_of=new_of_old[model.space.feature_of]),
        visible=np.unique(new_of_old[model.visible]),
        booster=booster,
    )
