"""From estimates and findings to an `ImportanceResult`."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from .._data.features import column_labels
from .._holdout.study import Study
from .._inference.estimates import Effect, Estimates
from .._inference.independence import NOTABLE
from .._inputs.options import Request
from .._losses import Loss, attempt
from .._runtime.exceptions import Finding
from .description import describe
from .effects import Effects
from .importance import ImportanceResult

_UNSETTLED = "a pattern in other features confounds it"
_MAX_CONSTANTS = 10  # classes that are each tried as the constant, the commonest first


def report(
    study: Study, request: Request, estimates: Estimates, findings: list[Finding]
) -> ImportanceResult:
    reasons = np.full(len(study.features), "", dtype=object)
    for finding in reversed(findings):  # the first is the most basic
        reasons[finding.unreliable] = finding.reason
    is_judged = study.coverage > 0
    whole = _result(study, estimates, 0, reasons, is_judged)
    names = study.features.names
    together = [
        [names[j] for j in group]
        for group, _ in estimates.together
        if all(estimates.by_feature[j].pvalues[0] >= NOTABLE for j in group)
    ]
    whole = replace(whole, together=together)
    has_effects = request.wants_effects(study.options) and estimates.degrees[0]
    if has_effects:
        whole = replace(whole, effects=_effects(study, estimates, 0, reasons))
    if request.segments:
        codes = request.segments.codes[study.data.rows]
        segments = {
            label: _result(study, estimates, 1 + k, reasons, is_judged & (codes == k))
            for k, label in enumerate(request.segments.labels)
        }
        if has_effects:
            for k, (label, one) in enumerate(segments.items(), 1):
                effects = _effects(study, estimates, k, reasons)
                segments[label] = replace(one, effects=effects)
        for label, one in segments.items():
            text = describe(study, estimates, one, repr(label))
            segments[label] = replace(one, description=text)
        pvalues = np.array([one.heterogeneity for one in estimates.by_feature.values()])
        whole = replace(whole, segments=segments, heterogeneity_pvalues=pvalues)
    if request.per_row:
        by_row = np.full((len(estimates.by_feature), len(study.data.weights)), np.nan)
        for row, estimate in zip(by_row, estimates.by_feature.values(), strict=True):
            row[study.data.rows[is_judged]] = estimate.by_row
        whole = replace(whole, row_importances=by_row)
    if request.is_final:
        whole = replace(whole, constant_score=_constant_score(study, is_judged))
    return replace(whole, description=describe(study, estimates, whole))


def _result(
    study: Study,
    estimates: Estimates,
    k: int,
    reasons: np.ndarray,
    is_judged: np.ndarray,
) -> ImportanceResult:
    """Of all rows if `k` is 0, and else of a segment."""
    names, wanted = study.features.names, list(estimates.by_feature)
    found = estimates.by_feature.values()
    parts = np.array([one.parts[k] for one in found])
    has_test = 1.0 if estimates.degrees[k] else np.nan
    return ImportanceResult(
        feature_names=np.array(names, dtype=object)[wanted],
        importances_mean=parts.mean(axis=1),
        importances=parts,
        standard_errors=has_test * np.array([one.errors[k] for one in found]),
        pvalues=has_test * np.array([one.pvalues[k] for one in found]),
        conditioned_on={
            names[feature]: [names[j] for j in one.conditioning.conditioned_on]
            for feature, one in estimates.by_feature.items()
        },
        redundancy=np.array([one.conditioning.redundancy for one in found]),
        permuted_fraction=np.array([one.permuted_fraction for one in found]),
        is_reliable=reasons[wanted] == "",
        reasons=reasons[wanted],
        together=[],
        effects=None,
        model_score=_model_score(study, estimates, k, is_judged),
        constant_score=np.nan,
        baseline_score=float(estimates.baseline[k]),
        n_rows=int(is_judged.sum()),
        judged_on=_kind_of_rows(study),
        description="",
        feature_groups=study.features.groups,
        degrees_of_freedom=int(estimates.degrees[k]),
        scoring=study.loss.name,
        conditioning=study.options.conditioning,
        aggregate="tree" if study.per_tree else "forest",
    )


def _kind_of_rows(study: Study) -> str:
    if study.splits:
        return f"held-out rows of {len(study.folds)} fold{'s' * (len(study.folds) > 1)}"
    if study.is_out_of_bag:
        return "out-of-bag rows"
    return "training rows" if study.is_training_data else "held-out rows"


def _score(study: Study, is_judged: np.ndarray, predicted: np.ndarray) -> float:
    """Score predictions of the judged rows. It is NaN where the loss is undefined."""
    loss, rows = study.loss, np.flatnonzero(is_judged)
    if not isinstance(loss, Loss) or not len(rows):
        return np.nan
    losses = attempt(loss.among, loss.target.take(rows), predicted, study.weights[rows])
    weights = loss.row_weights(study.weights * (study.coverage > 0))[rows]
    return float(loss.perfect_score - np.sum(losses * (weights / weights.sum())))


def _model_score(
    study: Study, estimates: Estimates, k: int, is_judged: np.ndarray
) -> float:
    """The trees' predictions were summed as they were walked, so none is made anew."""
    if not study.per_tree or np.isnan(estimates.baseline[k]):
        return float(estimates.baseline[k])
    predicted = estimates.predictions[is_judged]
    if study.loss.target.classes:  # so that rounding errors break no tie of votes
        predicted = predicted.round(12)
    return _score(study, is_judged, predicted)


def _constant_score(study: Study, is_judged: np.ndarray) -> float:
    """Return the best score among the constants that suit the usual losses."""
    loss = study.loss
    if not isinstance(loss, Loss) or not is_judged.any():
        return np.nan
    y = loss.target.values[is_judged]
    constants = [mean := np.average(y, 0, study.weights[is_judged])]
    if len(loss.target.classes) == 1 and loss.response == "predict":
        constants += list(np.eye(len(mean))[np.argsort(-mean)[:_MAX_CONSTANTS]])
    elif not loss.target.classes and not loss.follows_mean:
        constants += list(
            np.quantile(y, [0.1, 0.5, 0.9, getattr(loss, "alpha", 0.5)], 0)
        )
    return float(
        np.fmax.reduce(
            [_score(study, is_judged, np.tile(one, (len(y), 1))) for one in constants]
        )
    )


def _effects(study: Study, estimates: Estimates, k: int, marks: np.ndarray) -> Effects:
    """Of all rows if `k` is 0, and else of a segment."""
    features, (outputs, scale) = study.features, _outputs(study, estimates.horizon)
    unused = Effect(reason="the model does not use it")
    by_column = {
        j: [one.effects, *one.segment_effects][k].get(j, unused)
        if one.effects
        else unused
        for feature, one in estimates.by_feature.items()
        for j in features.columns[feature]
    }
    entries, numbers, curves, contrasts = [], [], {}, {}
    for j, effect in sorted(by_column.items()):
        name, mark = features.column_names[j], marks[features.of_column[j]]
        mark = mark or _UNSETTLED * effect.is_unsettled
        unknown = np.full((4, 1, len(outputs)), np.nan)
        numbers.append(unknown if effect.numbers is None else effect.numbers)
        for level, estimate in zip(effect.levels, numbers[-1][0], strict=True):
            entries.append(
                (
                    name,
                    level,
                    not mark,
                    effect.reason if np.isnan(estimate).any() else mark,
                )
            )
        if effect.slopes is not None and effect.levels[0] is not None:
            contrasts[name] = effect.slopes._asdict()
        if effect.curve is not None:
            curves[name] = {
                "values": effect.values,
                "band": effect.curve,
                "deciles": effect.deciles,
                "unit": effect.unit,
            }
    names, levels, is_reliable, reasons = (
        np.fromiter(column, object) for column in zip(*entries, strict=True)
    )
    estimate, errors, low, high = np.concatenate(numbers, axis=1)
    return Effects(
        features=names,
        levels=levels,
        outputs=outputs,
        estimates=estimate,
        standard_errors=errors,
        ci_low=low,
        ci_high=high,
        is_reliable=is_reliable.astype(bool),
        reasons=reasons,
        scale=scale,
        horizon=estimates.horizon,
        curves=curves,
        contrasts=contrasts,
    )


def _outputs(study: Study, horizon: float | None) -> tuple[list[Hashable], str]:
    """A label for each, and the name of their scale."""
    target, y = study.loss.target, study.data.y
    if horizon is not None:
        return [None], f"mean survival time up to {horizon:.4g}"
    n_targets = len(target.classes) or target.values.shape[1]
    names = column_labels(y) or list(range(n_targets))
    if not target.classes:
        name = getattr(y, "name", None)
        return ([None] if n_targets == 1 else names), name if name and isinstance(
            name, str
        ) else "y"
    labels: list[Hashable] = []
    for column in target.outputs.tolist():
        k, position = divmod(column, target.n_classes)
        label = target.classes[k].tolist()[position]
        labels.append(label if n_targets == 1 else f"{names[k]}={label}")
    return labels, "probability" + f" of {labels[0]}" * (len(labels) == 1)
