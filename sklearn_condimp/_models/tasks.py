"""What kind of target a model predicts."""

import sys

from sklearn.base import is_classifier, is_regressor

from .pipeline import unwrap, unwrap_template


def is_instance(model: object, library: str, name: str) -> bool:
    """`isinstance` without an import: a library's model has loaded it already."""
    return isinstance(model, getattr(sys.modules.get(library), name, ()))


def task_of(model: object) -> str | None:
    """None for any other object, such as an outlier detector or a ranker."""
    if not hasattr(model, "__sklearn_tags__"):
        return None
    final = unwrap_template(unwrap(model)[1])[1]  # fitted or not
    if is_instance(final, "sksurv.base", "SurvivalAnalysisMixin"):
        return "survival model"
    if is_classifier(model):
        return "classifier"
    return "regressor" if is_regressor(model) else None
