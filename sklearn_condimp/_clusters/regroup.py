"""Join features of a `Study` without reading the model or encoding the table again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._conditioning.learners.learner import Learner
from .._conditioning.sampler import Context
from .._data.features import Features
from .._holdout.study import Study
from .._measure import Measurement, make_context, measure
from .._models.model import Model
from .._tally import Request

Groups = Sequence[Sequence[int]]  # disjoint lists of positions of features

_NAMED_MEMBERS = 4  # a longer name crowds a table or a plot


def joint_name(names: Sequence[str]) -> str:
    if len(names) > _NAMED_MEMBERS:
        names = [*names[:2], f"{len(names) - 2} more"]
    return " & ".join(names)


def join(features: Features, groups: Groups) -> Features:
    """One feature per group, at its first column, and the others as they are."""
    grouped = {j for group in groups for j in group}
    entries = [
        (columns, name)
        for j, (columns, name) in enumerate(
            zip(features.columns, features.names, strict=True)
        )
        if j not in grouped
    ]
    taken = set(features.names)
    for group in groups:
        name = joint_name([features.names[j] for j in sorted(group)])
        while len(group) > 1 and name in taken:
            name += "'"
        taken.add(name)
        entries.append((sorted(c for j in group for c in features.columns[j]), name))
    columns, names = zip(*sorted(entries), strict=True)
    return Features(features.column_names, list(names), list(columns))


def regroup(study: Study, features: Features) -> Study:
    """The study with `features`, each of which is a union of its own."""
    new_of_old = features.of_column[[own[0] for own in study.features.columns]]
    folds = [
        replace(fold, model=_regroup_model(fold.model, features, new_of_old))
        for fold in study.evaluation.folds
    ]
    evaluation = replace(study.evaluation, folds=folds)
    return replace(study, features=features, evaluation=evaluation)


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


def with_encoding_of(other: Context, context: Context) -> Context:
    """`context`, spared the encoding of a table that `other` has too."""
    vars(context)["encoding"] = replace(other.encoding, feature_of=context.feature_of)
    return context


class Joint(NamedTuple):
    measurement: Measurement  # whose result has the groups alone
    entries: np.ndarray  # of each group in that result
    features: np.ndarray  # each group's position among all features, as in a `Finding`


def measure_groups(
    study: Study, context: Context, groups: Groups, learner: Learner | None = None
) -> Joint:
    """Measure each group given all features outside it. `context` is the study's."""
    features = join(study.features, groups)
    positions = features.of_column[[study.features.columns[g[0]][0] for g in groups]]
    settings = study.settings
    if isinstance(settings.condition_on, Mapping):
        settings = replace(settings, condition_on=None)  # it is about single features
    joined = replace(regroup(study, features), settings=settings)
    own = make_context(joined, context.seed)
    own = with_encoding_of(context, replace(own, learner=learner or own.learner))

    request = Request(np.sort(positions))
    entries = np.argsort(np.argsort(positions))
    return Joint(measure(joined, context.seed, request, own), entries, positions)
