"""What a check found, and the one place where that becomes a warning."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from types import EllipsisType

from .exceptions import warn


@dataclass(frozen=True)
class Finding:
    message: str  # the cause, what it concerns, and a remedy
    # The features to mark, as their importance and p-value may be far off. ... is all.
    unreliable: list[int] | EllipsisType = field(default_factory=list)
    reason: str = "unreliable"  # the cause in a few words, for the table


def warn_of(findings: Iterable[Finding]) -> None:
    for message in dict.fromkeys(finding.message for finding in findings):
        warn(message)
