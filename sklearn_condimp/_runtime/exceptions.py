"""The library's one kind of warning, and how it hides those that it provokes."""

import inspect
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any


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


_is_quiet = ContextVar("is_quiet", default=False)


class _WhileQuiet(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_quiet.get()


class _Provoked(Warning, metaclass=_WhileQuiet):
    """As a filter's category, it matches every warning of a quiet thread alone."""


@contextmanager
def ignoring_warnings(module: str | None = None) -> Iterator[None]:
    """Hide this thread's warnings, or those from the modules that match a pattern.

    `catch_warnings` swaps the filters of the whole process, so two threads that overlap
    can leave "ignore" there for good. This filter does nothing if it is left behind.
    """
    filters: Any = warnings.filters
    entry = "ignore", None, _Provoked, module and re.compile(module), 0
    token = _is_quiet.set(True)
    filters.insert(0, entry)
    try:
        yield
    finally:
        _is_quiet.reset(token)
        with suppress(ValueError):  # the user's code may have reset the filters
            filters.remove(entry)
