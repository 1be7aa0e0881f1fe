"""The library's one kind of warning."""

import inspect
import warnings


class ImportanceWarning(UserWarning):
    """An importance was computed, but taken at face value it would mislead.

    The message names the cause, any features or classes concerned, and a remedy.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_condimp import ImportanceWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", ImportanceWarning)
    """


def warn(message: str) -> None:
    """Raise an `ImportanceWarning` at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("sklearn_condimp"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ImportanceWarning, stacklevel=level)
