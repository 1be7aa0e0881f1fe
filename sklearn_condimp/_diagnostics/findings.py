"""What a check found, and the one place where that becomes a warning."""

from collections.abc import Iterable
from dataclasses import dataclass

from .._exceptions import warn


@dataclass(frozen=True)
class Finding:
    message: str  # the cause, what it concerns, and a remedy


def report(findings: Iterable[Finding]) -> None:
    for finding in findings:
        warn(finding.message)
