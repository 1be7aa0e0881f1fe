"""The models and data that have no shares, and a warning where they are rough."""

from typing import Any

import numpy as np

from .._holdout.study import Study
from .._inputs.checks import check_estimator
from .._models.estimators import task_of
from .._models.objectives import Scale, gives_probabilities, objectives
from .._models.response import offers
from .._runtime.exceptions import Finding

_MIN_UNITS = 10  # with fewer, two thirds of them teach nothing about the others
# Of the model's R², at this confidence. With less, the part that the projection misses
# could reorder the shares.
_MIN_REPRODUCED, _CONFIDENCE = 0.8, 0.95
# Of the variance of its predictions, which hold no noise and so allow a finer check.
_MAX_MISSED = 0.1
_MAX_POOLED = 0.05  # of the total. Less hardly moves the other shares.
_INSTEAD = "Use conditional_permutation_importance, which takes other losses."


def choose_scoring(estimator: Any, y: Any) -> str:
    """Name the squared error of what the model predicts, which must be a mean of y."""
    estimator = check_estimator(estimator, None, oob=False)
    task = task_of(estimator)
    if task == "classifier":
        if not (offers(estimator, "probabilities") and gives_probabilities(estimator)):
            raise TypeError(
                "A classifier's shares are of its Brier skill, and this one gives no "
                "probabilities. Wrap it in CalibratedClassifierCV, and pass held-out "
                "rows with oob=False."
            )
        # The study needs a loss that it knows, and its Brier score is for one output.
        return "neg_brier_score" if np.shape(y)[1:] in [(), (1,)] else "accuracy"
    scales = {objective.scale for objective in objectives(estimator)}
    if task != "regressor" or not scales <= {Scale.TARGET, Scale.CUSTOM}:
        raise TypeError(
            "This model predicts a risk or a rank, and not y itself, so it has no R² "
            f"to share out. {_INSTEAD}"
        )
    return "neg_mean_squared_error"


def check_size(study: Study) -> None:
    """Refuse a table that is too small or too large for the shares."""
    subjects = study.subjects
    n_units = len(study.weights if subjects is None else np.unique(subjects))
    if n_units < _MIN_UNITS:
        raise ValueError(
            f"Shares need at least {_MIN_UNITS} distinct rows with weight, or as many "
            f"groups, got {n_units}. Pass more."
        )


def check_explains(r2: float, projected: float, score_name: str) -> None:
    """Refuse a model that explains nothing on the held-out rows."""
    if r2 <= 0:
        raise ValueError(
            f"The model's {score_name} on these rows is {r2:.3g}: it does no better "
            "than a constant, so there is nothing to share out. If it has learned "
            "noise, fit a smoother one, as with a larger min_samples_leaf."
        )
    if projected <= 0:
        raise ValueError(
            f"The model's {score_name} is {r2:.3g}, but among these rows the features "
            "explain none of it: the signal is too weak for so few rows, or lies in "
            f"text. Pass more rows. Otherwise: {_INSTEAD}"
        )


def shortfall(
    r2: np.ndarray, projected: np.ndarray, missed: float, score_name: str
) -> list[Finding]:
    """Warn if the projection on all features clearly explains less than the model.

    Both arrays are draws. `missed` is the part of the predictions that it misses.
    To miss much does no harm if it costs no R²: that was noise that the model learned.
    """
    needed = r2 if missed > _MAX_MISSED else _MIN_REPRODUCED * r2
    if np.mean(projected < needed) < _CONFIDENCE:
        return []
    message = (
        f"The model's {score_name} is {r2[0]:.3g}, but from these rows and columns "
        f"only {projected[0]:.3g} could be reproduced. The shares are of that part, "
        "scaled up, and may slight interactions. Pass more rows, or join the features "
        "that act together with feature_groups."
    )
    return [Finding(message)]


def crowding(pooled: np.ndarray, n_pooled: int) -> list[Finding]:
    """Warn if the weak features matter together. `pooled` is their fraction's draws."""
    if np.mean(pooled > _MAX_POOLED) < _CONFIDENCE:
        return []
    message = (
        f"The features are too many to compare one by one, so the {n_pooled} weakest "
        f"were taken as one. Together they get {pooled[0]:.0%} of the total, which is "
        "divided among them only roughly. Join related columns with feature_groups."
    )
    return [Finding(message)]
