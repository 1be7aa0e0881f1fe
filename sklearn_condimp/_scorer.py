"""Importances on each held-out fold of `cross_validate`."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRequest

from ._data.containers import copy_table
from ._data.dataset import read_weights
from ._data.features import is_auto
from ._importance import conditional_permutation_importance
from ._inputs.options import Options, Request, name_scorers
from ._losses import resolve_loss
from ._losses.rankings import Concordance
from ._method import measure, study_model
from ._models.response import read_target, respond
from ._models.routing import call_scorer, declines_weights
from ._runtime.exceptions import warn_of

_SET_BY_THE_FOLD = ("estimator", "X", "y", "oob")
_PER_ROW = ("strata", "groups", "sample_weight", "segments", "per_row")


def _score(scoring: Any, estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    if scoring != Concordance.name:
        scorer = check_scoring(estimator, scoring)
        weights = None if declines_weights(scorer, "score") else sample_weight
        return call_scorer(scorer, estimator, X, y, weights)
    # scikit-learn has no such name, and the model's own score may be another measure.
    weights = read_weights(sample_weight, len(y))
    loss = resolve_loss(scoring, estimator, read_target(y, len(y), estimator), weights)
    assert isinstance(loss, Concordance)
    risks = respond(estimator, X, loss.target, loss.response)
    return 1 - np.average(loss.among(loss.target, risks, weights), weights=weights)


def _by_scoring(options: dict[str, Any]) -> dict[str | None, Options]:
    """Return the options for each named scorer, or under None for a single one."""
    if (scorers := name_scorers(options.get("scoring"))) is None:
        return {None: Options.pick(options)}
    return {
        str(name): Options.pick(options | {"scoring": scoring})
        for name, scoring in scorers.items()
    }


class _ImportanceScorer:
    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None
    ) -> dict[str, float]:
        options = _by_scoring(self.options)
        each = list(options.values())
        studies = study_model(
            estimator, X, y, each, oob=False, sample_weight=sample_weight
        )
        request = Request.read(studies[0].data, self.options.get("features"))
        measurements = measure(
            studies, replace(request, needs_errors=False, is_final=False)
        )
        warn_of(finding for one in measurements for finding in one.findings)
        scores = {}
        for (key, one), (result, *_) in zip(options.items(), measurements, strict=True):
            # The next scorer gets the same X, which a step with copy=False would alter.
            score = _score(one.scoring, estimator, copy_table(X), y, sample_weight)
            scores["score" if key is None else key] = float(score)
            prefix = "" if key is None else f"{key}_"
            for kind, values in [
                ("importance", result.importances_mean),
                ("is_reliable", result.is_reliable),
            ]:
                for name, value in zip(result.feature_names, values, strict=True):
                    scores[f"{prefix}{kind}_{name}"] = float(value)
        return scores

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for the fold's weights, which routing would otherwise withhold."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in self.options.items())
        return f"make_importance_scorer({options})"


def make_importance_scorer(**options: Any) -> _ImportanceScorer:
    """Make a scorer that reports each feature's importance on the held-out fold.

    Parameters
    ----------
    **options : dict
        Options of :func:`conditional_permutation_importance`, apart from ``oob`` and
        those with a value per row.

    Returns
    -------
    callable
        A scorer that returns a dict. ``"score"`` is by ``scoring``, or else the model's
        own ``score``. Each feature has ``"importance_<name>"``, and
        ``"is_reliable_<name>"``, which is 0 where it is marked and otherwise 1. If
        ``scoring`` is a list or a dict, each score has its own name as its key, and
        that name leads the other keys, as in ``"r2_importance_<name>"``. With metadata
        routing on, the scorer requests ``sample_weight``.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn.model_selection import cross_validate
    >>> from sklearn_condimp import make_importance_scorer
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(n_estimators=30, random_state=0)
    >>> scores = cross_validate(forest, X, y, scoring=make_importance_scorer())
    >>> scores["test_importance_age"].shape
    (5,)
    """
    # cross_validate turns an error inside a scorer into NaN, so check here.
    parameters = inspect.signature(conditional_permutation_importance).parameters
    allowed = [name for name in parameters if name not in _SET_BY_THE_FOLD + _PER_ROW]
    if refused := [name for name in options if name not in allowed]:
        raise TypeError(
            f"make_importance_scorer does not take {refused}; its options are "
            f"{allowed}. For values per row, use ConditionalPermutationImportance "
            "with cv=."
        )
    if any(is_auto(one.feature_groups) for one in _by_scoring(options).values()):
        raise ValueError(
            "feature_groups='auto' may give each fold other groups, and so other keys. "
            "Pass a dict, such as the feature_groups of a result on all rows."
        )
    return _ImportanceScorer(options)
