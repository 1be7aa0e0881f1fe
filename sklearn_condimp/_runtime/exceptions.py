"""What the library tells its user: findings, warnings and missing extras."""

import importlib
import inspect
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import EllipsisType, ModuleType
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


@dataclass(frozen=True)
class Finding:
    message: str  # the cause, what it concerns, and a remedy
    # The features to mark, as their importance and p-value may be far off. ... is all.
    unreliable: list[int] | EllipsisType = field(default_factory=list)
    reason: str = "unreliable"  # the cause in a few words, for the table


def warn_of(findings: Iterable[Finding]) -> None:
    for message in dict.fromkeys(finding.message for finding in findings):
        warn(message)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with the '{extra}' "
            f"extra: install sklearn_condimp[{extra}]."
        ) from error
